"""One message that the monitor owes a channel."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from monitor.alerts.alert import Alert, Destination
from monitor.util.clock import Timestamp

Reason: TypeAlias = Literal[
    "firing",  # at least one of its alerts is news to the receiver
    "new_cause",
    "reminder",
    "resolved",
    "report",  # about the monitor itself, such as an undelivered notice; its alert has no record
    "test",
]


@dataclass(frozen=True, kw_only=True)
class Notice:
    """It holds its alerts as they were when it was written, so that every attempt says the same."""

    id: str  # unique, without dots, and the same on every attempt
    channel: str
    instance: str
    reason: Reason
    created_at: Timestamp
    alerts: tuple[Alert, ...]  # all firing or all resolved; the most severe first
    recipients: tuple[str, ...] = ("",)  # only email has real ones


class Offer(NamedTuple):
    """An alert's firing, as one receiver took it or was given up on."""

    destination: Destination
    target: str  # where the channel then led
    taken: bool
