"""What an attempt at delivery needs on any channel."""

from collections.abc import Iterable

from monitor.alerts.alert import Alert
from monitor.alerts.notice import Notice
from monitor.notify.view import one_line, started_at
from monitor.util.clock import Seconds

DEADLINE: Seconds = 20
# A login, at the receiver or at a proxy, can be mended, and the rest ask for patience.
_WORTH_RETRYING = (401, 407, 408, 425, 429)


def is_permanent(status: int) -> bool:
    return 400 <= status < 500 and status not in _WORTH_RETRYING


def record_key(alert: Alert, notice: Notice) -> str:
    """The same in every notice about one alert record, and another for a recurrence."""
    if notice.reason == "report":  # it has no record, and two in one slot can look alike
        return f"sysevent-{notice.id}"
    return f"sysevent-{alert.fingerprint}-{started_at(alert):.0f}"


def quote(said: str, secrets: Iterable[str]) -> str:
    """A receiver's words, fit to store. Many repeat the address or the login that they were given."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        said = said.replace(secret, "***")
    return one_line(said)
