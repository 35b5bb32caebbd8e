"""What every channel offers the outbox, and what each needs for an attempt at delivery."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from monitor.alerts.alert import Alert
from monitor.incidents.notice import Notice
from monitor.model.message import message
from monitor.notify.view import one_line
from monitor.util.clock import Seconds

DEADLINE: Seconds = 20  # for an HTTP request, or to connect to a mail server


class DeliveryError(Exception):
    """A notice did not go. The text is stored and shown, so it holds no secret, and may be a `Message`."""

    def __init__(self, text: str, *, permanent: bool = False, retry_after: Seconds | None = None) -> None:
        super().__init__(text)
        self.text = text
        self.permanent = permanent
        self.retry_after = retry_after


@dataclass(frozen=True)
class Receipt:
    detail: str = ""  # what the receiver said, such as a record's number
    refused: Mapping[str, DeliveryError] = field(default_factory=dict)  # by recipient; the others have it
    template_error: str = ""  # why the built-in template stood in for the user's


class Channel(Protocol):
    def send(self, notice: Notice, recipients: Sequence[str]) -> Receipt:
        """Makes one attempt, within a deadline, for those of the notice's recipients that still lack it.

        Raises `DeliveryError`, and nothing else, when it reached nobody.
        """

    def preview(self, notice: Notice) -> str:
        """Returns what `send` would say, without any secret."""


def as_preview(data: object) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False)


def listed(texts: Sequence[str]) -> str:
    """Joins texts with semicolons. By halves, since a message that is nested too deeply cannot be stored."""
    if half := len(texts) // 2:
        return message("%(first)s; %(rest)s", first=listed(texts[:half]), rest=listed(texts[half:]))
    return texts[0]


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
