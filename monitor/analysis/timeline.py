"""A timeline with what is said of it: the ranking, the percentiles and the figure's data."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from monitor.model.events import EventRow, Timeline
from monitor.queries import links
from monitor.util.clock import Seconds, Timestamp
from monitor.util.times import Period

_NO_PROCESSOR = "(no processor named)"
_NOTHING = Timeline((), 0, truncated=False)


class Rank(NamedTuple):
    name: str
    events: int
    errors: int
    busy_time: Seconds
    share: float
    longest: Seconds


def delay_of(event: EventRow) -> Seconds | None:
    """From due to start. A back-dated event is due when it is created, so it has not waited."""
    due = max((time for time in (event.process_on, event.created) if time is not None), default=None)
    return None if due is None or event.processed is None else max(event.processed - due, 0)


@dataclass(frozen=True, kw_only=True)
class Report:
    instance: str
    url: str  # the instance's; empty if it is no longer configured
    queue: str
    event: str = ""
    period: Period
    read_at: Timestamp
    timeline: Timeline = _NOTHING
    kept: bool = False  # the events are those that alerts kept, and not all that ran

    @property
    def events(self) -> tuple[EventRow, ...]:
        return self.timeline.events

    @property
    def is_partial(self) -> bool:
        return self.kept or len(self.events) < self.timeline.total

    @cached_property
    def ranking(self) -> list[Rank]:
        """By processor time."""
        by_name = defaultdict(list)
        for event in self.events:
            by_name[event.name].append(event)
        whole = sum(map(_duration, self.events))
        ranks = [
            Rank(
                name=name,
                events=len(events),
                errors=sum(event.state == "error" for event in events),
                busy_time=(busy := sum(map(_duration, events))),
                share=busy / whole if whole else 0,
                longest=max(map(_duration, events)),
            )
            for name, events in by_name.items()
        ]
        return sorted(ranks, key=lambda rank: (-rank.busy_time, -rank.events, rank.name))

    @cached_property
    def lanes(self) -> list[str]:
        return sorted({event.claimed_by or _NO_PROCESSOR for event in self.events})

    @cached_property
    def percentiles(self) -> dict[str, Seconds]:
        """Of the delay, by nearest rank; empty if no event has one."""
        delays = sorted(delay for event in self.events if (delay := delay_of(event)) is not None)
        wanted = {"Median": 50, "90th": 90, "99th": 99, "Worst": 100} if delays else {}
        return {name: delays[math.ceil(len(delays) * percent / 100) - 1] for name, percent in wanted.items()}

    @property
    def longest(self) -> list[EventRow]:
        timed = [event for event in self.events if event.finished and event.duration is not None]
        return sorted(timed, key=_duration, reverse=True)[:10]

    @property
    def unfinished(self) -> list[EventRow]:
        return [event for event in self.events if not event.finished]

    def or_kept(self, kept: Iterable[EventRow]) -> "Report":
        """With the events that alerts kept in place of its own, if the instance has fewer left."""
        events = tuple(each for each in kept if self.event.casefold() in ("", each.name.casefold()))
        if len(events) <= self.timeline.total:
            return self
        return replace(self, timeline=Timeline(events, len(events), truncated=True), kept=True)

    def link(self, sys_id: str) -> str:
        return self.url and links.record(self.url, "sysevent", sys_id)

    def figure(self) -> dict[str, Any]:
        """For the page's script. Names are in the ranking's order, which decides their colours."""
        names = {rank.name: place for place, rank in enumerate(self.ranking)}
        lanes = {lane: place for place, lane in enumerate(self.lanes)}
        return {
            "range": [self.period.since, self.period.until],
            "readAt": self.read_at,
            "link": self.link(""),
            "names": list(names),
            "lanes": list(lanes),
            "events": [
                (
                    event.sys_id,
                    names[event.name],
                    lanes[event.claimed_by or _NO_PROCESSOR],
                    event.started or self.period.since,
                    event.duration,
                    delay_of(event),
                    event.state if event.finished else "claimed",
                )
                for event in self.events
            ],
        }


def _duration(event: EventRow) -> Seconds:
    return max(event.duration or 0, 0) if event.finished else 0
