"""Finds an incident's causes in rows: the time outside incidents is the baseline, and checks are replayed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC
from functools import cached_property
from itertools import starmap
from math import ceil

from monitor.analysis.investigation.queues import Queue, due_of
from monitor.analysis.investigation.record import Record
from monitor.analysis.rollup import Span
from monitor.causes.attribution import Attribution, causes_of
from monitor.causes.baseline import LONG_WAIT, Hour, Runs, baseline_of
from monitor.causes.shortfall import followed
from monitor.causes.window import Seen, window_of
from monitor.model.events import CREATED, EventRow
from monitor.model.tallying import sweep
from monitor.util.clock import HOUR, Seconds, Timestamp

_WINDOW: Seconds = 900
_MOST_WINDOWS = 12  # longer ones are used for a long incident, since each goes through the whole backlog


class CalmHour(Hour):
    """The calm parts of an hour. Their events are added up on first use, since few hours are compared."""

    def __init__(self, queue: Queue, parts: Sequence[Span]) -> None:
        self.seconds = sum(part.length for part in parts)
        self._queue, self._parts = queue, parts

    @cached_property
    def events(self) -> dict[str, Runs]:  # type: ignore[override]
        durations = defaultdict(list)
        for part in self._parts:
            for row in self._queue.due_between(part.since, part.until - 0.5):
                if row.processed is not None:
                    durations[row.name].append(row.duration or 0)
        return {name: Runs(len(each), sum(each)) for name, each in durations.items()}


def calm_hours(queue: Queue, record: Record, troubles: Iterable[Span]) -> dict[Timestamp, Hour]:
    """Divides the time outside the troubles and their build-up into hours."""
    apart: list[Span] = []
    for since, until in troubles:
        # A short lull between two troubles is no calm: their cause is probably still at work.
        start = apart[-1].until if apart and since - _WINDOW - apart[-1].until < HOUR else since - _WINDOW
        apart.append(Span(start, max(start, until)))
    covered = Span(CREATED(record.rows[0]), CREATED(record.rows[-1])).overlaps(starmap(Span, record.spans))
    parts = defaultdict(list)
    for calm in (gap for span in covered for gap in span.gaps(apart)):
        for start, seconds in calm.by_hour(UTC):
            since = max(start, calm.since)
            parts[start].append(Span(since, since + seconds))
    return {start: CalmHour(queue, own) for start, own in parts.items()}


def attribution_in(
    queue: Queue, record: Record, trouble: Span, hours: Mapping[Timestamp, Hour], late_after: Seconds
) -> Attribution:
    """Replays checks from the moment that the first event was late until the trouble ended."""
    first = min(trouble.since + late_after + 1, trouble.until)
    length = max(_WINDOW, (trouble.until - first) / _MOST_WINDOWS)
    count = ceil((trouble.until - first) / length)
    times = sorted({min(first + step * length, trouble.until) for step in range(count + 1)})
    # An event that was due earlier than this had ended before the first window.
    lead = length + late_after + max(each.longest for each in queue.names)
    rows = queue.due_between(first - lead, trouble.until)
    usual = _usual_processors(queue, trouble.since)
    missing = record.missing & {"processing_duration"}
    shortfall = None
    for snapshot in sweep(sorted(rows, key=CREATED), times, length, late_after=late_after, missing=missing):
        now = snapshot.time
        seen = _seen(rows, now, usual)
        window = window_of(snapshot, queue.name, baseline_of(hours, trouble.since, now), seen)
        shortfall = followed(shortfall, window, waited=0)
    return causes_of(shortfall, window) if shortfall else Attribution()


def _usual_processors(queue: Queue, began: Timestamp) -> int:
    """Returns the most that ran events in one of the hours before, since a loss can take hours to show."""
    hours = (queue.due_between(began - ago * HOUR, began - (ago - 1) * HOUR) for ago in range(1, 5))
    named = ({row.claimed_by for row in rows if row.claimed_by and row.finished} for rows in hours)
    return max(map(len, named)) or len(queue.processors)


def _seen(rows: Sequence[EventRow], now: Timestamp, usual: int) -> Seen:
    """Counts the processors that worked in the last minutes, if there was work for each to take."""
    if not usual:
        return Seen(0, 0)
    since, working, was_work = now - LONG_WAIT, set(), False
    for row in rows:
        if (start := row.processed) is not None and start <= now:
            if start + (row.duration or 0) >= since:
                working.add(row.claimed_by)
        elif row.claimed and (row.updated or 0) <= now:
            working.add(row.claimed_by)
        elif since - _WINDOW < due_of(row) <= since:
            was_work = True
    return Seen(usual, len(working) if was_work else usual)
