"""One message that the monitor owes a channel."""

import uuid
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from monitor.alerts.alert import Alert
from monitor.incidents.incident import Incident
from monitor.model.message import Text
from monitor.util.clock import Seconds, Timestamp

Reason: TypeAlias = Literal[
    "firing",  # at least one of its alerts is news to the receiver
    "new_cause",
    "reminder",
    "eased",  # the gravest alert that people were told of has ended, and its incident goes on
    "resolved",
    "report",  # about the monitor itself, such as an undelivered notice; its alert has no record
    "test",
    "usual",  # a warning that people were told of is now usual, or is back to usual
    "digest",
]


class Destination(NamedTuple):
    channel: str
    recipient: str = ""  # only email has recipients


@dataclass(frozen=True, kw_only=True)
class Trend:
    """A usual warning's week."""

    measure: str = ""
    peaks: tuple[float | None, ...] = ()  # for each day, the latest last; None if it did not fire
    start: Timestamp | None = None  # of the last occurrence, as is `lasted`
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
    worse: bool = False  # a firing, of an incident that the receiver knows of
    why: Text = ""  # the particulars of the reason
    incidents: tuple[Incident, ...] = ()  # those of its alerts, for people; in a digest, those that it lists
    by_incident: bool = False  # False: it tells of single alerts, whatever the state of their incidents
    ongoing: tuple[Alert, ...] = ()  # with an incident's end, its alerts that wait out `keep_firing_for`
    # Of a digest's usual warnings, which are the first of `alerts`; changes come last.
    trends: tuple[Trend, ...] = ()

    @property
    def is_digest(self) -> bool:
        return self.reason == "digest" or bool(self.trends)  # a test of one has another reason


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
