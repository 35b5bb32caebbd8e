"""Recognises a handler that was slow for a time, as when a service that it calls is down.

Its events took long because of when they ran, not because of what they held. A replay that starts one of them
at another time must give it the duration of that time.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from monitor.analysis.investigation.queues import due_of
from monitor.model.events import EventRow
from monitor.util.clock import Seconds, Timestamp

_CONTRAST = 10  # an event is slow if the longest of its name took less than this many times as long
_EVENTS_PER_SPELL = 5


@dataclass(frozen=True)
class SlowSpells:
    name: str
    threshold: Seconds
    changes: list[Timestamp]  # when it turned slow, quick again, slow again and so on
    means: tuple[Seconds, Seconds]  # quick and slow

    def duration(self, recorded: Seconds, start: Timestamp) -> Seconds:
        slow = bisect_right(self.changes, start) % 2 == 1
        return recorded if slow == (recorded > self.threshold) else self.means[slow]


def slow_spells(rows: Sequence[EventRow]) -> SlowSpells | None:
    """Of the name that took most time, if it had any. `rows` have started, and are in order of due time."""
    busy: Counter[str] = Counter()
    for row in rows:
        busy[row.name] += round(1000 * (row.duration or 0))
    name = max(busy, key=busy.__getitem__, default="")
    by_due = [row for row in rows if row.name == name]
    threshold = max((row.duration or 0 for row in by_due), default=0) / _CONTRAST

    def is_slow(row: EventRow) -> bool:
        return (row.duration or 0) > threshold

    def turns(ordered: list[EventRow]) -> list[EventRow]:
        return [row for before, row in pairwise(ordered) if is_slow(before) != is_slow(row)]

    by_start = sorted(by_due, key=lambda row: row.processed or 0)
    changes, by_arrival = [row.processed or 0 for row in turns(by_start)], len(turns(by_due))
    if not changes or len(changes) * _EVENTS_PER_SPELL > len(by_due) or len(changes) > by_arrival:
        return None
    # Run strictly in order, both explain the rows. Then only a mend that also ended the arrivals tells.
    if len(changes) == by_arrival and due_of(by_due[-1]) > changes[-1]:
        return None
    quick, slow = ([row.duration or 0 for row in by_due if is_slow(row) == each] for each in (False, True))
    changes = [0, *changes] if is_slow(by_start[0]) else changes
    return SlowSpells(name, threshold, changes, (fmean(quick), fmean(slow)))
