"""The events that ran in one queue in a period: those that are plotted, and figures about them all."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise

from monitor.model.events import EventRow
from monitor.util.clock import Seconds, Timestamp

SLICES = 20  # reading an instance takes one request for each


@dataclass(frozen=True, slots=True)
class Usage:
    """How much the events of one name used the processors."""

    name: str
    events: int
    errors: int = 0
    busy_time: Seconds = 0
    longest: Seconds = 0


@dataclass(frozen=True, slots=True)
class Slice:
    """How many events of each name started from `since` until just before `until`."""

    since: Timestamp
    until: Timestamp
    starts: Mapping[str, int]


@dataclass(frozen=True, slots=True)
class Timeline:
    """`usage` and `slices` cover all that ran. They are given only if `events` does not."""

    events: tuple[EventRow, ...] = ()  # in order of start
    total: int = 0  # all that ran in the period, with any that an ACL hides from the account
    hidden: bool = False  # an ACL, and not the limit, left events out
    by_duration: bool = True  # the limit kept the longest-running, and not the first
    usage: tuple[Usage, ...] = ()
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
        slice_of(first, end, usage_of(finished[bisect_left(starts, first) : bisect_left(starts, end)]))
        for first, end in slice_bounds(since, until)
    )
    return replace(whole, events=tuple(plotted), usage=tuple(usage_of(events)), slices=slices)


def places_for_claims(limit: int, finished: int) -> int:
    """The culprit may not have finished, so claims keep a tenth of the places, and any that are left."""
    return max((limit + 8) // 10, limit - finished)


def slice_bounds(since: Timestamp, until: Timestamp) -> list[tuple[int, int]]:
    first, end = math.floor(since), math.ceil(until)
    return list(pairwise(sorted({first + (end - first) * step // SLICES for step in range(SLICES + 1)})))


def slice_of(since: Timestamp, until: Timestamp, started: Iterable[Usage]) -> Slice:
    return Slice(since, until, {each.name: each.events for each in by_name(started)})


def usage_of(events: Iterable[EventRow]) -> list[Usage]:
    names = defaultdict(list)
    for event in events:
        names[event.name].append(event)
    parts = []
    for name, same in names.items():
        durations = [max(each.duration or 0, 0) for each in same if each.finished]
        errors = sum(each.state == "error" for each in same)
        parts.append(Usage(name, len(same), errors, sum(durations), max(durations, default=0)))
    return by_name(parts)


def by_name(parts: Iterable[Usage]) -> list[Usage]:
    """Adds up the parts that share a name, which the platform compares without regard to case."""
    names = defaultdict(list)
    for part in parts:
        names[part.name.casefold()].append(part)
    return [
        Usage(
            name=same[0].name,
            events=sum(part.events for part in same),
            errors=sum(part.errors for part in same),
            busy_time=sum(part.busy_time for part in same),
            longest=max(part.longest for part in same),
        )
        for same in names.values()
    ]
