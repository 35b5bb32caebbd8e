"""The events of a period, made ready for analysis, and what is known of how complete they are."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from math import inf
from operator import attrgetter

from monitor.model.events import CREATED, PART_OF_THE_PERIOD, EventRow, join_transferred
from monitor.model.message import message
from monitor.model.tallying import unfinished_after
from monitor.util import grouped
from monitor.util.clock import Seconds, Timestamp
from monitor.util.times import Period


@dataclass(frozen=True, kw_only=True)
class Record:
    rows: list[EventRow]  # in order of creation
    period: Period
    as_of: Timestamp  # when the rows were read, which may be after the period
    spans: Sequence[tuple[Timestamp, Timestamp]]  # the stretches in which no event is known to be left out
    missing: frozenset[str] = frozenset()  # columns
    left_out: str = ""  # what the rows are known to lack
    misread: bool = False  # some of their times are impossible
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what a reader should know, and is no gap in the rows
    instance: str = ""  # and its address, if the rows came from there
    url: str = ""
    files: tuple[str, ...] = ()
    assumed_zone: str = ""  # in which the files' times were read, if they named none

    @property
    def shows_causes(self) -> bool:
        """Whether the rows can be trusted to hold all the work that the processors did."""
        return not self.misread and self.left_out in ("", PART_OF_THE_PERIOD)

    def narrowed(self, since: Timestamp | None, until: Timestamp | None, queue: str | None) -> "Record":
        """The rows that reading this period and queue from the instance would give."""
        first = self.period.since if since is None else max(since, self.period.since)
        last = self.period.until if until is None else min(until, self.period.until)
        rows = self.rows
        if until is not None:
            rows = rows[: bisect_left(rows, until, key=CREATED)]
        if since is not None:
            rows = unfinished_after(rows, since - 0.5)  # times are whole seconds, and `since` is included
            rows = [row for row in rows if CREATED(row) >= since or (row.process_on or 0) < last]
        if queue is not None:
            rows = [row for row in rows if row.queue.casefold() == queue.casefold()]
        spans = [(max(start, first), min(end, last)) for start, end in self.spans]
        spans = [(start, end) for start, end in spans if start <= end] or [(first, first)]
        return replace(self, rows=rows, period=Period(first, last), spans=spans)


def prepared(record: Record, late_after: Seconds) -> Record:
    """Gives each event one row and each name one spelling. It changes the rows in place."""
    rows = record.rows
    for field in ("queue", "name"):
        _unify_case(rows, field)
    if "transferred" in map(attrgetter("state"), rows):
        rows = sorted(join_transferred(rows), key=CREATED)
    problems = _set_aside_scheduled(rows, record, late_after) if record.missing else []
    period, last_created = record.period, record.spans[-1][1]
    if period.until - last_created > late_after:
        # An export also shows late and scheduled events that ran long after the time that it covers.
        ends = (end for row in rows if (end := row.ended or 0) <= last_created + late_after)
        period = Period(period.since, max(last_created, max(ends, default=0)))
    return replace(record, rows=rows, period=period, problems=(*record.problems, *problems))


def _unify_case(rows: list[EventRow], field: str) -> None:
    """Gives each name one spelling, since the platform compares names without regard to case."""
    spellings = set(map(attrgetter(field), rows))
    usual = {name.lower(): name for name in sorted(spellings)}
    if len(usual) < len(spellings):
        for row in rows:
            setattr(row, field, usual[getattr(row, field).lower()])


def _set_aside_scheduled(rows: list[EventRow], record: Record, late_after: Seconds) -> list[str]:
    """Keeps a missing `process_on` or `state` from making late events of those that were not due.

    A queue runs its oldest event first. So one that was overtaken, by a much later one that started on time,
    was probably not due. A slow batch is overtaken too, but its names are otherwise punctual.
    """
    if record.missing.isdisjoint({"process_on", "state"}):
        return []
    scheduled: set[str] = set()
    unexplained = 0
    for same in grouped(rows, attrgetter("queue")).values():
        overtaken, punctual = _overtaken(same, late_after)
        counts = Counter(row.name for row in overtaken)
        names = {name for name in counts if counts[name] > punctual[name] and "process_on" in record.missing}
        scheduled |= names
        for row in same:
            if row.name in names:
                row.process_on = row.processed or inf
        for row in overtaken:
            if row.processed is None and row.name not in names and "state" in record.missing:
                row.process_on = inf
                unexplained += 1
    problems: list[str] = []
    if scheduled:
        listed = ", ".join(sorted(scheduled)[:20])
        problems.append(message("These events seem to be scheduled for later: %(names)s.", names=listed))
    if unexplained:
        problems.append(
            message(
                "Events that never started although later ones did: %(count)s. "
                "They may be stuck, or scheduled for later.",
                count=unexplained,
            )
        )
    return problems


def _overtaken(rows: list[EventRow], late_after: Seconds) -> tuple[list[EventRow], Counter[str]]:
    """Those of a queue's rows that were overtaken, and how many of each name started on time."""
    punctual: list[EventRow] = []
    others: list[EventRow] = []
    for row in rows:
        on_time = row.processed is not None and row.processed - (row.process_on or 0) <= late_after
        (punctual if on_time else others).append(row)
    dues = list(accumulate((min(row.process_on or 0, row.created or 0) for row in punctual), max))
    # For each punctual row, the earliest start among it and those after it.
    starts = [*reversed(list(accumulate((row.processed or 0 for row in reversed(punctual)), min))), inf]
    overtaken = [
        row
        for row in others
        if starts[bisect_right(dues, (row.due or 0) + late_after)] < (row.processed or inf)
    ]
    return overtaken, Counter(map(attrgetter("name"), punctual))
