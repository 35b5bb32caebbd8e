"""Adds snapshots up by the hour, counting each stretch of time once however their windows overlap."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, tzinfo
from typing import NamedTuple, TypeAlias

from monitor.causes.baseline import Hour, Runs, is_behind
from monitor.model.snapshot import Snapshot
from monitor.util.clock import HOUR, Seconds, Timestamp

_JITTER = 1 / 30  # of the interval; windows that miss each other by less are taken to meet

Sums: TypeAlias = dict[str, float]  # by column; an absent measure has no key


class Span(NamedTuple):
    since: Timestamp
    until: Timestamp

    @property
    def length(self) -> Seconds:
        return self.until - self.since

    def overlaps(self, spans: Iterable["Span"]) -> list["Span"]:
        """The parts of the spans that lie within this one."""
        parts = (Span(max(self.since, each.since), min(self.until, each.until)) for each in spans)
        return [part for part in parts if part.length > 0]

    def gaps(self, spans: Iterable["Span"]) -> list["Span"]:
        """The parts of this one that the spans leave out. They must be in order and not overlap."""
        edges = [self.since, *(edge for part in self.overlaps(spans) for edge in part), self.until]
        return [Span(*pair) for pair in zip(edges[::2], edges[1::2], strict=True) if pair[0] < pair[1]]

    def by_hour(self, zone: tzinfo) -> Iterator[tuple[Timestamp, Seconds]]:
        """The start of each of the zone's hours that it touches, and how much of it lies there."""
        time = self.since
        while time < self.until:
            start = hour_of(time, zone)
            yield start, min(start + HOUR, self.until) - time
            time = start + HOUR


def hour_of(time: Timestamp, zone: tzinfo) -> Timestamp:
    """The start of the zone's hour, which in India or Nepal is not that of UTC's."""
    local = datetime.fromtimestamp(time // 1, zone)
    return time // 1 - local.minute * 60 - local.second


def is_countable(snapshot: Snapshot) -> bool:
    """Whether its window counts as observed. An unknown figure must not pass for zero."""
    missing = snapshot.unknown | (snapshot.absent & {"finished", "late"})
    return missing.isdisjoint({"finished", "late", "errors", "busy_time"})


class Rollup:
    """What snapshots add to an instance's hours, given the time that is already observed.

    Where the window is several intervals long, only every so many snapshots count, so that their windows
    meet end to end. A window that overlaps observed time all the same counts in proportion to what is new.
    """

    def __init__(
        self, observed: Iterable[Span], zone: tzinfo, previous: tuple[Timestamp, Snapshot] | None = None
    ) -> None:
        self.observed = sorted(observed)
        self.queues: dict[tuple[Timestamp, str], Sums] = defaultdict(dict)  # by hour and queue
        self.hours: dict[str, dict[Timestamp, Hour]] = defaultdict(dict)  # by queue and start
        self._zone, self._previous = zone, previous

    def add(self, slot: Timestamp, snapshot: Snapshot, interval: Seconds) -> None:
        """Adds a snapshot, if it is countable. The previous one fills the time before this one's window."""
        if not is_countable(snapshot):
            return
        previous, self._previous = self._previous, (slot, snapshot)
        window = self._window(slot, snapshot, interval)
        if previous:
            earlier = self._window(*previous, interval)
            self._count(previous[1], earlier, until=min(earlier.until, window.since))
        # Time that the next window will cover too is left to it, since a whole window counts exactly.
        if any(gap.since - window.since < interval * (1 - _JITTER) for gap in window.gaps(self.observed)):
            self._count(snapshot, window, until=window.until)

    def forget(self, before: Timestamp) -> None:
        """Drops the hours that began before a time."""
        for hour, queue in [key for key in self.queues if key[0] < before]:
            del self.queues[hour, queue], self.hours[queue][hour]

    def _window(self, slot: Timestamp, snapshot: Snapshot, interval: Seconds) -> Span:
        def snap(time: Timestamp, edges: Iterable[Timestamp]) -> Timestamp:
            return next((edge for edge in edges if abs(edge - time) <= interval * _JITTER), time)

        until = snap(snapshot.time, [slot])
        edges = [edge for span in self.observed for edge in span]
        return Span(snap(until - snapshot.window, edges), snap(until, edges))

    def _count(self, snapshot: Snapshot, window: Span, until: Timestamp) -> None:
        for gap in Span(window.since, until).gaps(self.observed):
            self._observe(gap)
            for hour, seconds in gap.by_hour(self._zone):
                for queue in snapshot.queues:
                    self._count_queue(snapshot, queue, hour, seconds / window.length, seconds)

    def _count_queue(
        self, snapshot: Snapshot, queue: str, hour: Timestamp, share: float, seconds: Seconds
    ) -> None:
        values, sums = snapshot.queue_values(queue), self.queues[hour, queue]
        _add(sums, {name: values[name] for name in ("finished", "late", "errors", "busy_time")}, share)
        if values["utilization"] is not None:
            _add(sums, {"used": values["busy_time"]}, share)
            _add(sums, {"capacity": values["jobs"]}, seconds)
        totals = self.hours[queue].setdefault(hour, Hour())
        totals.seconds += seconds
        totals.is_calm &= not is_behind(snapshot, queue) and "finished" not in snapshot.by_queue_only
        for event, tally in snapshot.events.get(queue, {}).items():
            if tally.finished:
                totals.add(event, Runs(share * tally.finished, share * tally.busy_time, share * tally.late))

    def _observe(self, gap: Span) -> None:
        touching = [span for span in self.observed if span.until == gap.since or span.since == gap.until]
        edges = [edge for span in (gap, *touching) for edge in span]
        self.observed = sorted({*self.observed} - {*touching} | {Span(min(edges), max(edges))})


def _add(sums: Sums, values: Mapping[str, float | None], factor: float) -> None:
    for name, value in values.items():
        if value is not None:
            sums[name] = sums.get(name, 0) + value * factor
