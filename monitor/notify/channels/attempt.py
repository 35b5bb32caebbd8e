"""What an attempt at delivery needs on any channel."""

from collections.abc import Iterable

from monitor.alerts.alert import Alert
from monitor.alerts.notice import Notice
from monitor.notify.view import one_line
from monitor.util.clock import Seconds

DEADLINE: Seconds = 20  # for an HTTP request, or to connect to a mail server


def record_key(alert: Alert, notice: Notice) -> str:
    """Identifies an alert to a receiver: the same in all its notices, and another for a recurrence."""
    if notice.reason == "report":  # it has no record, and two in one slot can look alike
        return f"sysevent-{notice.id}"
    return f"sysevent-{alert.fingerprint}-{alert.started_at:.0f}"


def quote(said: str, secrets: Iterable[str]) -> str:
    """A receiver's reply on one line, with the secrets masked, since many repeat what they were sent."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        said = said.replace(secret, "***")
    return one_line(said)
