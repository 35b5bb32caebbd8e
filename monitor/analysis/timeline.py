"""A timeline with what is said of it: the ranking, the percentiles and the figure's data."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

from monitor.model.events import EventFigures, EventRow, by_busy_time, total_busy_time
from monitor.model.timeline import Timeline, usage_of
from monitor.queries import links
from monitor.util.clock import Seconds, Timestamp
from monitor.util.locale import _
from monitor.util.times import Period


@dataclass(frozen=True)
class UnknownName:
    """A queue or event name that was asked for, and that no event of the period has."""

    kind: Literal["queue", "event"]
    name: str
    nearest: str | None


@dataclass(frozen=True, kw_only=True)
class TimelineReport:
    instance: str
    url: str  # the instance's; empty if it is no longer configured
    queue: str
    event: str = ""
    period: Period
    read_at: Timestamp
    timeline: Timeline = field(default_factory=Timeline)
    kept: bool = False  # the events are those that alerts kept, and not all that ran
    unknown: UnknownName | None = None

    @property
    def events(self) -> tuple[EventRow, ...]:
        return self.timeline.events

    @property
    def truncated(self) -> bool:
        return self.kept or self.timeline.truncated

    @cached_property
    def ranking(self) -> list[EventFigures]:
        """The names by processor time: over all that ran, unless only the plotted events are known."""
        return by_busy_time(self.timeline.usage or usage_of(self.events))

    @cached_property
    def busy_time(self) -> Seconds:
        return total_busy_time(self.ranking)

    @cached_property
    def has_durations(self) -> bool:
        return bool(self.busy_time) or any(event.duration is not None for event in self.events)

    def share(self, usage: EventFigures) -> float:
        return usage.busy_time / self.busy_time if usage.busy_time else 0

    @property
    def unplotted(self) -> list[tuple[str, int]]:
        """How many events of each name are not plotted, the most first."""
        plotted = Counter(event.name.casefold() for event in self.events)
        left = Counter({u.name: u.events - plotted[u.name.casefold()] for u in self.timeline.usage})
        return (+left).most_common()

    @cached_property
    def lanes(self) -> list[str]:
        return sorted({event.claimed_by or "" for event in self.events})

    @property
    def percentiles(self) -> dict[str, Seconds]:
        """The delay of the plotted events, by nearest rank; empty if none has one."""
        delays = sorted(delay for event in self.events if (delay := event.delay) is not None)
        wanted = {_("Median"): 50, _("90th"): 90, _("99th"): 99, _("Worst"): 100} if delays else {}
        return {name: delays[math.ceil(len(delays) * percent / 100) - 1] for name, percent in wanted.items()}

    @property
    def longest(self) -> list[EventRow]:
        timed = [event for event in self.events if event.finished and event.duration is not None]
        return sorted(timed, key=lambda event: event.duration or 0, reverse=True)[:10]

    @property
    def unfinished(self) -> list[EventRow]:
        return [event for event in self.events if not event.finished]

    def or_kept(self, kept: Iterable[EventRow]) -> "TimelineReport":
        """With the events that alerts kept in place of its own, if the instance has fewer left."""
        events = tuple(each for each in kept if self.event.casefold() in ("", each.name.casefold()))
        if len(events) <= self.timeline.total:
            return self
        return replace(self, timeline=Timeline(events, len(events)), kept=True, unknown=None)

    def link(self, sys_id: str) -> str:
        return self.url and links.record(self.url, "sysevent", sys_id)

    def figure(self) -> dict[str, Any]:
        """The data for timeline.js. Names are in the ranking's order, which decides their colours."""
        names = {each.name.casefold(): each.name for each in self.ranking}
        for name in (*(e.name for e in self.events), *(n for s in self.timeline.slices for n in s.starts)):
            names.setdefault(name.casefold(), name)  # one that came after the ranking was counted
        places = {name: place for place, name in enumerate(names)}
        lanes = {lane: place for place, lane in enumerate(self.lanes)}
        return {
            "range": [self.period.since, self.period.until],
            "readAt": self.read_at,
            "link": self.link(""),
            "names": list(names.values()),
            "lanes": [lane or _("(no processor named)") for lane in lanes],
            "events": [
                (
                    event.sys_id,
                    places[event.name.casefold()],
                    lanes[event.claimed_by or ""],
                    event.started or self.period.since,
                    event.duration,
                    event.delay,
                    event.state if event.finished else "claimed",
                )
                for event in self.events
            ],
            "unplotted": list(self._density(places)),
        }

    def _density(self, places: dict[str, int]) -> Iterator[tuple[Timestamp, Timestamp, list[Any]]]:
        """For each slice, how many events of each name started in it and are not plotted."""
        plotted = sorted((e.started or 0, places[e.name.casefold()]) for e in self.events if e.finished)
        for part in self.timeline.slices:
            left = Counter({places[name.casefold()]: count for name, count in part.starts.items()})
            first, end = (bisect_left(plotted, (time,)) for time in (part.since, part.until))
            left -= Counter(place for _, place in plotted[first:end])
            if left:
                yield part.since, part.until, sorted(left.items())
