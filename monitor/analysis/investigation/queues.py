"""Each queue's figures for the whole period, and its late events."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from itertools import accumulate
from operator import attrgetter

from monitor.analysis.investigation.record import Record
from monitor.model.events import CREATED, EventFigures, EventRow, total_busy_time
from monitor.model.snapshot import DEFAULT_QUEUE
from monitor.util import grouped
from monitor.util.clock import Seconds, Timestamp

MOST_NAMED = 64  # with more values than this, `claimed_by` names something other than processors


@dataclass
class Queue:
    name: str
    rows: list[EventRow] = field(default_factory=list)  # in order of creation
    scheduled: list[EventRow] = field(default_factory=list)  # due after their creation, in that order
    names: list[EventFigures] = field(default_factory=list)
    delays: Counter[Seconds] = field(default_factory=Counter)  # how many events started after each delay
    processors: set[str] = field(default_factory=set)  # that ran an event
    late: list[EventRow] = field(default_factory=list)  # started late
    overdue: list[EventRow] = field(default_factory=list)  # late already, and not started
    names_processors: bool = True

    @property
    def errors(self) -> int:
        return sum(each.errors for each in self.names)

    @property
    def busy_time(self) -> Seconds:
        return total_busy_time(self.names)

    def percentile(self, percent: float) -> Seconds | None:
        """Returns a percentile of the delay, by nearest rank; None if no event started."""
        delays = sorted(self.delays)
        ranks = list(accumulate(self.delays[delay] for delay in delays))
        return delays[bisect_left(ranks, math.ceil(ranks[-1] * percent / 100))] if delays else None

    def due_between(self, first: Timestamp, last: Timestamp) -> list[EventRow]:
        """Returns the rows that were due in a range, both ends included, in order of due time."""
        created, ahead = (
            rows[bisect_left(rows, first, key=key) : bisect_right(rows, last, key=key)]
            for rows, key in ((self.rows, CREATED), (self.scheduled, due_of))
        )
        return sorted([row for row in created if due_of(row) == row.created] + ahead, key=due_of)


def due_of(row: EventRow) -> Timestamp:
    """`EventRow.due` as a sort key."""
    process_on, created = row.process_on or 0, row.created or 0
    return process_on if process_on > created else created


def delays_of(rows: list[EventRow]) -> list[Seconds]:
    """Returns the delays of the rows that have started."""
    return [delay for row in rows if (delay := row.delay) is not None]


def wait_of(row: EventRow, as_of: Timestamp) -> Seconds:
    """How long an event that has not started is known to have waited."""
    return ((row.updated or 0) if row.transferred else as_of) - due_of(row)


def queues_of(record: Record, late_after: Seconds) -> dict[str, Queue]:
    """Splits a record by queue: the default queue first, then by name."""
    rows = grouped(record.rows, attrgetter("queue"))
    names = sorted(rows, key=lambda name: (name != DEFAULT_QUEUE, name))
    return {name: _queue(name, rows[name], record.as_of, late_after) for name in names}


def _queue(name: str, rows: list[EventRow], as_of: Timestamp, late_after: Seconds) -> Queue:
    """Works out a queue's figures in one pass, since each pass over a million rows is slow."""
    queue = Queue(name, rows)
    durations: dict[str, list[Seconds]] = defaultdict(list)
    delays, errors, unstarted, processors = [], [], [], set()
    for row in rows:
        due = row.created or 0
        if row.process_on and row.process_on > due:
            due = row.process_on
            queue.scheduled.append(row)
        if row.state == "error":
            errors.append(row.name)
        if (start := row.processed) is None:
            unstarted.append(row)
            continue
        delays.append(delay := start - due)
        if delay > late_after:
            queue.late.append(row)
        durations[row.name].append(row.duration or 0)
        processors.add(row.claimed_by)
    if len(processors) > MOST_NAMED:
        unnamed = _queue(name, [replace(row, claimed_by=None) for row in rows], as_of, late_after)
        return replace(unnamed, names_processors=False)
    queue.scheduled.sort(key=due_of)
    for delay, count in Counter(delays).items():
        queue.delays[max(delay, 0)] += count
    queue.processors = set(filter(None, processors))
    queue.overdue = [row for row in unstarted if not row.finished and wait_of(row, as_of) > late_after]
    failed, others = Counter(errors), Counter(row.name for row in unstarted)
    for event in sorted({*durations, *others}):
        timed, busy_time = len(durations[event]), sum(durations[event])
        queue.names.append(
            EventFigures(
                event,
                queue=name,
                events=timed + others[event],
                errors=failed[event],
                busy_time=busy_time,
                mean=busy_time / max(timed, 1),
                longest=max(durations[event], default=0),
            )
        )
    return queue
