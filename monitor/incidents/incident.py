"""The incident record: the alerts that people are told of together."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from monitor.alerts.alert import Alert
from monitor.alerts.story import at_worst
from monitor.causes.cause import Cause
from monitor.model.measures import Values
from monitor.model.severity import RANK, Severity
from monitor.util.clock import Seconds, Timestamp

LATE_RULES = ("queue_stalled", "queue_delayed")  # their alerts say that a whole queue is late


@dataclass(frozen=True, kw_only=True)
class Acknowledgement:
    by: str
    at: Timestamp
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Delay:
    """How late a queue has run, summed over the checks since it fell behind."""

    since: Timestamp
    until: Timestamp  # the last slot that was counted
    worst: Seconds
    late: float  # events that started late


@dataclass(frozen=True, kw_only=True)
class Incident:
    """A queue's health alerts with the event alerts of its culprits, or any other alert by itself."""

    id: int = 0
    instance: str
    queue: str | None = None
    rule: str  # of its first alert, as are `labels`; together they are its title
    labels: Mapping[str, str] = field(default_factory=dict)
    severity: Severity  # the highest so far
    state: Literal["open", "recovering", "closed"] = "open"
    alerts: tuple[int, ...] = ()
    causes: tuple[Cause, ...] = ()
    delay: Delay | None = None

    start: Timestamp
    opened_at: Timestamp  # later than `start` if it came back after it was over
    cleared_at: Timestamp | None = None  # since when nothing has matched
    is_over: bool = False  # it may still hold event alerts that wait out `keep_firing_for`
    holds_queue: bool = False  # whether the queue's next health alert joins it
    merged_into: int | None = None

    threads: tuple[str, ...] = ()  # its mail thread, then those of the incidents that it took in
    news_at: Timestamp | None = None  # the last slot at which it was neither silenced nor usual
    acknowledged: Acknowledgement | None = None
    lapsed: Acknowledgement | None = None  # one after which it got worse

    @property
    def end(self) -> Timestamp | None:
        return self.cleared_at if self.state == "closed" else None

    @property
    def stops_reminders(self) -> bool:
        return self.acknowledged not in (None, self.lapsed)


def gravity(alert: Alert) -> tuple[int, bool]:
    """Orders alerts by severity, and then by whether they say that a whole queue is late."""
    return RANK[alert.severity], alert.rule in LATE_RULES


def gravest_first(alerts: Iterable[Alert]) -> list[Alert]:
    return sorted(alerts, key=lambda alert: (gravity(alert), -alert.id), reverse=True)


def causes_in(alerts: Iterable[Alert]) -> tuple[Cause, ...]:
    """Returns the causes that the alerts last named, those of the gravest first."""
    named = (alert.diagnosis.causes or at_worst(alert).diagnosis.causes for alert in gravest_first(alerts))
    return joined_causes(*named)


def joined_causes(*lists: Iterable[Cause]) -> tuple[Cause, ...]:
    """Lists each cause once. Only those of the first list keep their shares, which are of one whole."""
    found: dict[str, Cause] = {}
    for causes in lists:
        new = {each.key: each for each in causes if each.key not in found}
        found |= {key: replace(each, share=None) for key, each in new.items()} if found else new
    return tuple(found.values())


def worst_wait(values: Values) -> Seconds:
    """Returns the longest that an event has waited, or waited in the window."""
    return max(values.get(name) or 0 for name in ("oldest_wait", "longest_wait", "max_delay"))
