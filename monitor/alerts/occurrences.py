"""When each warning of an instance fired in the last week, how badly, and what it blamed."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from monitor.alerts.alert import Alert
from monitor.model.measures import Values
from monitor.rules.rule import Rule
from monitor.util.clock import Seconds, Timestamp

DAY = 86400
KEPT_FOR = 8 * DAY
# A check sees these at one instant and may miss their peak. The second of each pair covers the whole window.
OVER_THE_WINDOW = {"oldest_wait": "max_delay", "longest_wait": "max_delay", "backlog": "late"}
_WORST_KEPT = 10


@dataclass(frozen=True, kw_only=True)
class Occurrence:
    """An alert's checks that matched. One that fires for longer than a day has an occurrence for each day."""

    start: Timestamp
    end: Timestamp
    checks: int = 0
    lasted: Seconds = 0
    culprits: frozenset[str] = frozenset()
    worst: dict[str, list[float]] = field(default_factory=dict)  # by measure, the worst value first
    latest: Values = field(default_factory=dict)

    @property
    def peaks(self) -> dict[str, float]:
        return {name: values[0] for name, values in self.worst.items()}

    @property
    def highs(self) -> dict[str, float]:
        """The peaks without the worst tenth of the checks, which in a long occurrence are flukes."""
        return {name: values[: self.checks // 10 + 1][-1] for name, values in self.worst.items()}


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

    def note_held(self, alerts: Iterable[Alert], slot: Timestamp) -> None:
        self.held |= {f"{alert.fingerprint} {alert.blamed}": Held(alert.id, slot) for alert in alerts}

    def forget_old(self, slot: Timestamp) -> None:
        since = slot - KEPT_FOR
        recent = {key: [each for each in own if each.end >= since] for key, own in self.occurrences.items()}
        self.occurrences = {key: own for key, own in recent.items() if own}
        self.held = {key: held for key, held in self.held.items() if held.slot >= since}

    def adopt(self, replayed: "History", since: Timestamp) -> None:
        """Takes what a replay of the stored snapshots found, in place of what is known of that period."""
        for key, found in replayed.occurrences.items():
            earlier = [each for each in self.occurrences.get(key, []) if each.start < since]
            self.occurrences[key] = earlier + found


def continues(occurrence: Occurrence, alert: Alert, interval: Seconds) -> bool:
    """Whether the occurrence is part of this alert, and not of an earlier one."""
    return occurrence.end + interval >= alert.started_at


def _extended(old: Occurrence, alert: Alert, rule: Rule, slot: Timestamp, interval: Seconds) -> Occurrence:
    if old.checks and slot <= old.end:  # a second try within the slot
        return old
    names = {*alert.watches, *(OVER_THE_WINDOW[name] for name in alert.watches if name in OVER_THE_WINDOW)}
    latest = {name: value for name in sorted(names) if (value := alert.values.get(name)) is not None}
    worst = {
        name: sorted([*old.worst.get(name, []), value], reverse=name not in rule.falling)[:_WORST_KEPT]
        for name, value in latest.items()
    }
    return replace(
        old,
        end=slot,
        checks=old.checks + 1,
        lasted=old.lasted + interval,
        culprits=old.culprits | {alert.blamed},
        worst=old.worst | worst,
        latest=latest,
    )
