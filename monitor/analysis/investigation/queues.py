"""Each queue's figures for the whole period, and its late events."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from operator import attrgetter
from typing import NamedTuple

from monitor.analysis.investigation.record import Record, delays_of
from monitor.model.events import EventRow
from monitor.model.snapshot import DEFAULT_QUEUE
from monitor.util.clock import Seconds, Timestamp


class EventFigures(NamedTuple):
    queue: str
    name: str
    events: int
    errors: int
    busy_time: Seconds
    mean: Seconds
    longest: Seconds


@dataclass
class Queue:
    name: str
    rows: list[EventRow] = field(default_factory=list)
    names: list[EventFigures] = field(default_factory=list)
    delays: Counter[Seconds] = field(default_factory=Counter)  # how many events started after each delay
    processors: set[str] = field(default_factory=set)  # that ran an event
    late: list[EventRow] = field(default_factory=list)  # started late
    overdue: list[EventRow] = field(default_factory=list)  # late already, and not started

    @property
    def errors(self) -> int:
        return sum(each.errors for each in self.names)

    @property
    def busy_time(self) -> Seconds:
        return sum(each.busy_time for each in self.names)

    def percentile(self, percent: float) -> Seconds | None:
        """Of the delay, by nearest rank; None if no event started."""
        delays = sorted(self.delays)
        ranks = list(accumulate(self.delays[delay] for delay in delays))
        return delays[bisect_left(ranks, math.ceil(ranks[-1] * percent / 100))] if delays else None

    def due_between(self, first: Timestamp, last: Timestamp) -> list[EventRow]:
        """In order of due time, both ends included."""
        rows = self._by_due
        return rows[bisect_left(rows, first, key=due_of) : bisect_right(rows, last, key=due_of)]

    @cached_property
    def _by_due(self) -> list[EventRow]:
        return sorted(self.rows, key=due_of)


def due_of(row: EventRow) -> Timestamp:
    """`EventRow.due` as a sort key."""
    process_on, created = row.process_on or 0, row.created or 0
    return process_on if process_on > created else created


def wait_of(row: EventRow, as_of: Timestamp) -> Seconds:
    """How long an event that has not started is known to have waited."""
    return ((row.updated or 0) if row.transferred else as_of) - due_of(row)


def queues_of(record: Record, late_after: Seconds) -> dict[str, Queue]:
    """The default queue first, then by name."""
    grouped: dict[str, dict[str, list[EventRow]]] = defaultdict(lambda: defaultdict(list))
    for row in record.rows:
        grouped[row.queue][row.name].append(row)
    queues = {name: Queue(name) for name in sorted(grouped, key=lambda name: (name != DEFAULT_QUEUE, name))}
    for queue in queues.values():
        for name, rows in sorted(grouped.pop(queue.name).items()):
            _add(queue, name, rows, record.as_of, late_after)
    return queues


def _add(queue: Queue, name: str, rows: list[EventRow], as_of: Timestamp, late_after: Seconds) -> None:
    started = [row for row in rows if row.processed is not None]
    delays = delays_of(started)
    durations = [row.duration for row in started if row.duration]
    busy_time = sum(durations)
    errors = list(map(attrgetter("state"), rows)).count("error")
    mean, longest = busy_time / max(len(started), 1), max(durations, default=0)
    queue.names.append(EventFigures(queue.name, name, len(rows), errors, busy_time, mean, longest))
    queue.rows += rows
    queue.delays.update(delays)
    queue.processors.update(filter(None, map(attrgetter("claimed_by"), started)))
    if max(delays, default=0) > late_after:
        queue.late += (row for row, delay in zip(started, delays, strict=True) if delay > late_after)
    if len(started) < len(rows):
        unstarted = (row for row in rows if row.processed is None and not row.finished)
        queue.overdue += (row for row in unstarted if wait_of(row, as_of) > late_after)
