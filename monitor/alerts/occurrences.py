"""When each warning of an instance fired in the last week, how badly, and what it blamed."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from monitor.alerts.alert import Alert
from monitor.model.measures import Values
from monitor.rules.rule import Rule
from monitor.util.clock import DAY, Seconds, Timestamp

WEEK = 7  # days
USUAL_FROM = 3  # days of the week
KEPT_FOR = (WEEK + 1) * DAY
_ABOUT = 90 * 60  # either side of the time of day; more than the hour by which daylight saving shifts a job
# A check sees these at one instant and may miss their peak. The second of each pair covers the whole window.
OVER_THE_WINDOW = {"oldest_wait": "max_delay", "longest_wait": "max_delay", "backlog": "late"}
_MANY_CHECKS = 10  # among so many, the single worst is likely to be chance


@dataclass(frozen=True, kw_only=True)
class Occurrence:
    """An alert's checks that matched. One that fires for longer than a day has an occurrence for each day."""

    start: Timestamp
    end: Timestamp
    checks: int = 0
    lasted: Seconds = 0
    culprits: frozenset[str] = frozenset()
    peaks: Values = field(default_factory=dict)
    sustained: Values = field(default_factory=dict)  # the worst that two checks in a row both reached
    latest: Values = field(default_factory=dict)

    @property
    def level(self) -> Values:
        """How bad it was: a short occurrence's peaks, and what a long one sustained."""
        return {**self.peaks, **self.sustained} if self.checks >= _MANY_CHECKS else self.peaks

    def days_before(self, time: Timestamp) -> int | None:
        """How many days before `time` it fired at about that time of day, if it did."""
        ago = int((time - self.start + _ABOUT) // DAY)
        return ago if time - ago * DAY <= self.end + _ABOUT else None


class Held(NamedTuple):
    """The last check at which a warning was left for the digest."""

    alert_id: int
    slot: Timestamp


@dataclass
class History:
    occurrences: dict[str, list[Occurrence]] = field(default_factory=dict)  # by fingerprint, the oldest first
    held: dict[str, Held] = field(default_factory=dict)  # by fingerprint and culprit

    def of(self, alert: Alert) -> list[Occurrence]:
        return self.occurrences.get(alert.fingerprint, [])

    def record(self, alert: Alert, rule: Rule, slot: Timestamp, interval: Seconds) -> None:
        """Adds a check at which the alert matched."""
        # What lies ahead was recorded before the clock was set back.
        known = [each for each in self.of(alert) if each.start <= slot]
        if not known or not continues(known[-1], alert, interval) or slot - known[-1].start >= DAY:
            known.append(Occurrence(start=slot, end=slot))
        known[-1] = _extended(known[-1], alert, rule, slot, interval)
        self.occurrences[alert.fingerprint] = known

    def copy(self) -> "History":
        return History(dict(self.occurrences), dict(self.held))

    def with_held(self, alerts: Iterable[Alert], slot: Timestamp) -> "History":
        held = {f"{alert.fingerprint} {alert.blamed}": Held(alert.id, slot) for alert in alerts}
        return replace(self, held=self.held | held)

    def forget_old(self, slot: Timestamp) -> None:
        since = slot - KEPT_FOR
        recent = {key: [each for each in own if each.end >= since] for key, own in self.occurrences.items()}
        self.occurrences = {key: own for key, own in recent.items() if own}
        self.held = {key: held for key, held in self.held.items() if held.slot >= since}

    def with_replayed(self, replayed: "History", since: Timestamp) -> "History":
        """Puts what a replay of the stored snapshots found in the place of what is known of that period."""
        merged = {
            key: [each for each in self.occurrences.get(key, []) if each.start < since] + found
            for key, found in replayed.occurrences.items()
        }
        return replace(self, occurrences=self.occurrences | merged)


def continues(occurrence: Occurrence, alert: Alert, interval: Seconds) -> bool:
    """Whether the occurrence is part of this alert, and not of an earlier one."""
    return occurrence.end + interval >= alert.started_at


def _extended(old: Occurrence, alert: Alert, rule: Rule, slot: Timestamp, interval: Seconds) -> Occurrence:
    if old.checks and slot <= old.end:  # a second try within the slot
        return old
    names = {*alert.watches, *(OVER_THE_WINDOW[name] for name in alert.watches if name in OVER_THE_WINDOW)}
    latest = {name: value for name in sorted(names) if (value := alert.values.get(name)) is not None}
    twice = {
        name: (max if name in rule.falling else min)(value, before)
        for name, value in latest.items()
        if (before := old.latest.get(name)) is not None
    }
    return replace(
        old,
        end=slot,
        checks=old.checks + 1,
        lasted=old.lasted + interval,
        culprits=old.culprits | alert.all_blamed,
        peaks=rule.worst_of([old.peaks, latest]),
        sustained=rule.worst_of([old.sustained, twice]),
        latest=latest,
    )
