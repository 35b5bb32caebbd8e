"""One message that the monitor owes a channel."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from monitor.alerts.alert import Alert, Destination
from monitor.util.clock import Seconds, Timestamp

Reason: TypeAlias = Literal[
    "firing",  # at least one of its alerts is news to the receiver
    "new_cause",
    "reminder",
    "resolved",
    "report",  # about the monitor itself, such as an undelivered notice; its alert has no record
    "test",
    "usual",  # a warning that people were told of is now usual, or is back to usual
    "digest",
]
News: TypeAlias = Reason | Literal["worse"]  # what one alert owes one receiver


@dataclass(frozen=True, kw_only=True)
class Trend:
    """A usual warning's week."""

    measure: str = ""
    peaks: tuple[float | None, ...] = ()  # for each day, the latest last; None if it did not fire
    start: Timestamp | None = None  # on the latest day
    lasted: Seconds = 0


@dataclass(frozen=True, kw_only=True)
class Notice:
    """A message to one channel. It keeps its alerts as they were, so that every attempt says the same."""

    id: str = field(default_factory=lambda: uuid.uuid4().hex)  # without dots, and the same on every attempt
    channel: str
    instance: str  # that of its first alert
    reason: Reason
    created_at: Timestamp
    alerts: tuple[Alert, ...]  # the most severe first; except in a digest, all firing or all resolved
    recipients: tuple[str, ...] = ("",)  # only email has real ones
    worse: bool = False  # a firing, of a trouble that the receiver knows of
    ongoing: tuple[Alert, ...] = ()  # with an end, the alerts of the same troubles that are still open
    trends: tuple[Trend, ...] = ()  # a digest has one for each alert


def notice_of(
    reason: Reason, alerts: Sequence[Alert], now: Timestamp, channel: str, recipients: Iterable[str] = ("",)
) -> Notice:
    return Notice(
        channel=channel,
        instance=alerts[0].instance,
        reason=reason,
        created_at=now,
        alerts=tuple(alerts),
        recipients=tuple(recipients),
    )


class Offer(NamedTuple):
    """The outcome of sending an alert's firing notice to one receiver."""

    destination: Destination
    target: str  # where the channel then led
    taken: bool
