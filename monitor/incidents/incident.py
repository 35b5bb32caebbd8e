"""The incident record: the alerts that people are told of together."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from monitor.alerts.alert import Alert
from monitor.causes.cause import Cause
from monitor.incidents.figures import LATE_RULES, Delay
from monitor.model.severity import RANK, Severity
from monitor.util.clock import Seconds, Timestamp


@dataclass(frozen=True, kw_only=True)
class Acknowledgement:
    by: str
    at: Timestamp
    note: str = ""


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
    seen_until: Timestamp | None = None  # the latest of its alerts
    unseen: Seconds = 0  # between its checks, while the daemon was off or could not read
    is_over: bool = False  # it may still hold event alerts that wait out `keep_firing_for`
    holds_queue: bool = False  # whether the queue's next health alert joins it
    merged_into: int | None = None

    threads: tuple[str, ...] = ()  # its mail thread, then those of the incidents that it took in
    news_at: Timestamp | None = None  # the last slot at which it was neither silenced nor usual
    usual_at: Timestamp | None = None  # and the last at which an alert was left for the digest
    acknowledged: Acknowledgement | None = None
    lapsed: Acknowledgement | None = None  # one after which it got worse

    @property
    def end(self) -> Timestamp | None:
        return self.last_seen(self.cleared_at) if self.state == "closed" and self.cleared_at else None

    def last_seen(self, now: Timestamp) -> Timestamp:
        """When it cleared, or the checks stopped; else now."""
        return max(min(self.cleared_at or now, self.seen_until or now), self.start)

    def lasted(self, now: Timestamp) -> Seconds:
        return max(self.last_seen(now) - self.start - self.unseen, 0)

    @property
    def stops_reminders(self) -> bool:
        return self.acknowledged not in (None, self.lapsed)


def gravity(alert: Alert) -> tuple[int, bool]:
    """Orders alerts by severity, and then by whether they say that a whole queue is late."""
    return RANK[alert.severity], alert.rule in LATE_RULES


def gravest_first(alerts: Iterable[Alert]) -> list[Alert]:
    return sorted(alerts, key=lambda alert: (gravity(alert), -alert.id), reverse=True)
