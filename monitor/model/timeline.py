"""The events that ran in one queue in a period: those that are plotted, and figures about them all."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from operator import attrgetter

from monitor.model.events import EventFigures, EventRow, total_busy_time
from monitor.util import grouped
from monitor.util.clock import Timestamp
from monitor.util.times import Period

SLICES = 20  # reading an instance takes one request for each


@dataclass(frozen=True, slots=True)
class Slice:
    """How many events of each name started from `since` until just before `until`."""

    since: Timestamp
    until: Timestamp
    starts: Mapping[str, int]


@dataclass(frozen=True, slots=True)
class Timeline:
    """The plotted events. If they are not all that ran, `usage` and `slices` describe them all."""

    events: tuple[EventRow, ...] = ()  # in order of start
    total: int = 0  # all that ran in the period, with any that an ACL hides from the account
    hidden: bool = False  # an ACL, and not the limit, left events out
    by_duration: bool = True  # the limit kept the longest-running, and not the first
    usage: tuple[EventFigures, ...] = ()
    slices: tuple[Slice, ...] = ()
    estimated: bool = False  # the names in `usage` and `slices` come from samples

    @property
    def truncated(self) -> bool:
        return len(self.events) < self.total


def timeline_of(ran: Iterable[EventRow], since: Timestamp, until: Timestamp, limit: int) -> Timeline:
    """The timeline of the finished and claimed events that are at hand, cut as an instance's would be."""
    events = tuple(sorted(ran, key=lambda each: each.started or 0))
    whole = Timeline(events, len(events))
    if whole.total <= limit:
        return whole
    finished = [each for each in events if each.finished]
    longest = sorted(finished, key=lambda each: -(each.duration or 0))
    claimed = [each for each in events if not each.finished][: places_for_claims(limit, len(finished))]
    plotted = sorted([*claimed, *longest[: limit - len(claimed)]], key=lambda each: each.started or 0)
    starts = [each.started or 0 for each in finished]
    slices = tuple(
        slice_of(part, usage_of(finished[bisect_left(starts, part.since) : bisect_left(starts, part.until)]))
        for part in slice_bounds(since, until)
    )
    return replace(whole, events=tuple(plotted), usage=tuple(usage_of(events)), slices=slices)


def places_for_claims(limit: int, finished: int) -> int:
    """Returns how many claimed events to plot: at least a tenth, since the culprit may be unfinished."""
    return max((limit + 8) // 10, limit - finished)


def slice_bounds(since: Timestamp, until: Timestamp) -> list[Period]:
    first, end = math.floor(since), math.ceil(until)
    edges = sorted({first + (end - first) * step // SLICES for step in range(SLICES + 1)})
    return [Period(*pair) for pair in pairwise(edges)]


def slice_of(period: Period, started: Iterable[EventFigures]) -> Slice:
    return Slice(period.since, period.until, {each.name: each.events for each in by_name(started)})


def usage_of(events: Iterable[EventRow], scale: float = 1) -> list[EventFigures]:
    """Returns how much each name used the processors. Each event of a sample stands for `scale` events."""
    parts = []
    for name, same in grouped(events, attrgetter("name")).items():
        durations = [max(each.duration or 0, 0) for each in same if each.finished]
        figures = EventFigures(
            name,
            events=round(scale * len(same)),
            errors=round(scale * sum(each.state == "error" for each in same)),
            busy_time=scale * sum(durations),
            longest=max(durations, default=0),
        )
        parts.append(figures)
    return by_name(parts)


def by_name(parts: Iterable[EventFigures]) -> list[EventFigures]:
    """Adds up the parts that share a name, which the platform compares without regard to case."""
    return [
        EventFigures(
            name=same[0].name,
            events=sum(part.events for part in same),
            errors=sum(part.errors for part in same),
            busy_time=total_busy_time(same),
            longest=max(part.longest for part in same),
        )
        for same in grouped(parts, lambda part: part.name.casefold()).values()
    ]
