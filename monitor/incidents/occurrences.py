"""When each warning of an instance fired in the last week, how badly, and what it blamed."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from monitor.alerts.alert import Alert
from monitor.model.measures import Values
from monitor.rules.rule import Rule
from monitor.util.clock import DAY, Seconds, Timestamp

WEEK = 7  # days
KEPT_FOR = (WEEK + 1) * DAY


@dataclass(frozen=True, kw_only=True)
class Occurrence:
    """An alert's checks that matched. One that fires for longer than a day has an occurrence for each day."""

    start: Timestamp
    end: Timestamp
    lasted: Seconds = 0
    culprits: frozenset[str] = frozenset()
    peaks: Values = field(default_factory=dict)
    began: Timestamp | None = None  # the start of the first day, if this is a later one
    bounds: Values = field(default_factory=dict)  # its usual peaks and `lasted`; empty if it was not usual
    has_doubled: bool = False


@dataclass
class History:
    occurrences: dict[str, list[Occurrence]] = field(default_factory=dict)  # by fingerprint, the oldest first

    def of(self, alert: Alert) -> list[Occurrence]:
        return self.occurrences.get(alert.fingerprint, [])

    def since(self, time: Timestamp) -> "History":
        """Returns a copy without what ended before that time."""
        recent = {key: [each for each in own if each.end >= time] for key, own in self.occurrences.items()}
        return History({key: own for key, own in recent.items() if own})

    def with_replayed(self, replayed: "History", since: Timestamp) -> "History":
        """Puts what a replay of the stored snapshots found in the place of what is known of that period."""
        merged = {
            key: [each for each in self.occurrences.get(key, []) if each.start < since] + found
            for key, found in replayed.occurrences.items()
        }
        return replace(self, occurrences=self.occurrences | merged)


def with_check(
    known: Iterable[Occurrence],
    alert: Alert,
    rule: Rule,
    since: Timestamp,
    slot: Timestamp,
    interval: Seconds,
) -> list[Occurrence]:
    """Adds a check at which the alert matched. `since` is when the present trouble began."""
    # What lies ahead was recorded before the clock was set back.
    earlier = [each for each in known if each.start <= slot]
    if not earlier or earlier[-1].end + interval < since:
        last = Occurrence(start=slot, end=slot)
    elif slot - earlier[-1].start >= DAY:
        last = Occurrence(start=slot, end=slot, began=earlier[-1].began or earlier[-1].start)
    else:
        last = earlier.pop()
    is_second_try = last.lasted and slot <= last.end
    # A check may miss the peak of a wait, but the worst delay covers its whole window.
    values = {name: alert.values.get(name) for name in (*alert.watches, "max_delay")}
    last = replace(
        last,
        end=slot,
        lasted=last.lasted + (0 if is_second_try else interval),
        culprits=(last.culprits | alert.all_blamed) - {""} or frozenset({""}),
        peaks=rule.worst_of([last.peaks, values]),
    )
    return [*earlier, last]
