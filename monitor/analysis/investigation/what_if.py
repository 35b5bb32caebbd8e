"""Replays recorded events through the queue model, to show what a change would have done."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import compress, pairwise
from math import inf
from statistics import fmean
from typing import NamedTuple

from monitor.analysis.investigation.incidents import QUIET, RowIncident
from monitor.analysis.investigation.queue_model import QueueModel, fit, outages_in
from monitor.analysis.investigation.queues import Queue, delays_of, due_of, wait_of
from monitor.causes.advice import can_move
from monitor.model.events import EventRow
from monitor.util.clock import Seconds, Timestamp

MOST_PROCESSORS = 64
_CALM_DELAY: Seconds = 60
_STEP: Seconds = 120
_LONGEST_BUILD_UP: Seconds = 6 * 3600
_CALM_ROWS = 300  # fitted on too, from before the delay built up
_FITTED_ON = (3000, 30_000)  # rows; the larger number is tried if the smaller gives no fit
_FEW, _RUNS = 10_000, 9
_COUNT_TOLERANCE, _DELAY_TOLERANCE = 0.1, 0.25
_HELPFUL = 0.75  # of the late events may be left, at most, by a change that helps
_CONTRAST = 10  # an event is slow if the longest of its name took less than this many times as long
_EVENTS_PER_SPELL = 5


class Delays(NamedTuple):
    late: int
    max_delay: Seconds
    waiting: int = 0  # late, and not started when the rows were read


@dataclass(frozen=True)
class Forecast:
    queue: str
    processors: int
    after: Delays
    before: Delays | None = None  # None: the queue is new


@dataclass(frozen=True, kw_only=True)
class Change:
    moved: tuple[str, ...]  # events, each to a queue of its own
    processors: int | None  # of the queue that they leave, if the number changes
    restores: bool  # the processors that were lost
    forecasts: list[Forecast]  # for that queue first
    helps: bool  # clearly fewer of the events that stay are late


class Trial:
    """Some of a queue's rows, the model that fits them best, and how well it does."""

    def __init__(
        self,
        queue: Queue,
        rows: list[EventRow],
        fit_from: Timestamp,
        as_of: Timestamp,
        late_after: Seconds,
        *,
        lost_processors: bool = False,
    ) -> None:
        self.queue = queue.name
        self._late_after = late_after
        rows = [row for row in rows if row.processed is not None or not (row.finished or row.transferred)]
        rows.sort(key=lambda row: (due_of(row), row.processed or inf))  # whatever the order in the files
        started = [row for row in rows if row.processed is not None]
        usual = {each.name: each.mean for each in queue.names}
        self._names = [row.name for row in rows]
        self._dues = list(map(due_of, rows))
        self._durations = [usual[row.name] if row.processed is None else row.duration or 0 for row in rows]
        delays = delays_of(started)
        overdue = [row for row in rows if row.processed is None and wait_of(row, as_of) > late_after]
        waiting = len(overdue)
        late = [row for row in started if (row.delay or 0) > late_after]
        self._late = Counter(row.name for row in late + overdue)
        # Of an incident that is not over, the rows show only what had happened when they were read.
        self._horizon = as_of if waiting else inf
        self.recorded = Delays(len(late), max(delays, default=0), waiting)
        self.slow_spells = slow_spells(started)
        sample = started[max(bisect_left(started, fit_from, key=due_of) - _CALM_ROWS, 0) :]
        last = as_of + 1 if waiting else max((row.processed or 0 for row in started), default=0)
        outages = outages_in(started, last) if lost_processors else ()
        for size in _FITTED_ON:
            self.model = fit(sample[:size], outages)
            self.replayed = self._replay(self.model, [True] * len(rows))
            if self.fits or len(sample) <= size:
                break

    @property
    def fits(self) -> bool:
        real, model = self.recorded, self.replayed
        slack = max(_COUNT_TOLERANCE * (real.late + real.waiting), 2)
        return (
            any(self._durations)
            and abs(model.late - real.late) + abs(model.waiting - real.waiting) <= slack
            and abs(model.max_delay - real.max_delay) <= max(_DELAY_TOLERANCE * real.max_delay, _CALM_DELAY)
        )

    def change(
        self,
        moved: Sequence[str] = (),
        processors: int | None = None,
        *,
        own: int = 1,
        restores: bool = False,
    ) -> Change:
        """Forecasts a change, in which each new queue has `own` processors and polls as this one does."""
        outages = () if restores else self.model.outages
        model = replace(self.model, processors=processors or self.model.processors, outages=outages)
        staying = self._replay(model, [name not in moved for name in self._names])
        forecasts = [Forecast(self.queue, model.processors, staying, self.recorded)]
        forecasts += (self._own_queue(event, own) for event in moved)
        before = sum(count for name, count in self._late.items() if name not in moved)
        helps = staying.late + staying.waiting < _HELPFUL * before
        return Change(
            moved=tuple(moved), processors=processors, restores=restores, forecasts=forecasts, helps=helps
        )

    def processors_needed(self, event: str) -> int | None:
        """The fewest with which none of that name would be late in a queue of its own."""

        def enough(count: int) -> bool:
            after = self._own_queue(event, count).after
            return not after.late + after.waiting

        doubled = next((count for count in (1, 2, 4, 8, 16) if enough(count)), None)
        return doubled and next(filter(enough, range(doubled // 2 + 1, doubled)), doubled)

    def _own_queue(self, event: str, processors: int) -> Forecast:
        model = replace(self.model, processors=processors, outages=())
        outcome = self._replay(model, [name == event for name in self._names])
        return Forecast(queue_name_for(event, [self.queue]), processors, outcome)

    def _replay(self, model: QueueModel, chosen: list[bool]) -> Delays:
        """Averages several runs, since among few events it matters who happens to claim a slow one."""
        dues, durations = list(compress(self._dues, chosen)), list(compress(self._durations, chosen))
        names = list(compress(self._names, chosen))
        runs = _RUNS if len(dues) <= _FEW and model.phase is None else 1
        outcomes = [self._run(model, dues, durations, names, (run + 0.5) / runs) for run in range(runs)]
        late, max_delay, waiting = (round(fmean(figures)) for figures in zip(*outcomes, strict=True))
        return Delays(late, max_delay, waiting)

    def _run(
        self, model: QueueModel, dues: list[float], durations: list[float], names: list[str], stagger: float
    ) -> Delays:
        spells = self.slow_spells

        def duration_at(place: int, start: Timestamp) -> Seconds:
            recorded = durations[place]
            return spells.duration(recorded, start) if spells and names[place] == spells.name else recorded

        starts = model.starts(dues, durations, stagger=stagger, duration_at=duration_at if spells else None)
        delays, waiting = [], 0
        for due, start, duration in zip(dues, starts, durations, strict=True):
            if start + duration <= self._horizon:
                delays.append(start // 1 - due)
            else:
                waiting += self._horizon - due > self._late_after
        return Delays(sum(delay > self._late_after for delay in delays), max(delays, default=0), waiting)


def trial_of_incident(queue: Queue, incident: RowIncident, as_of: Timestamp, late_after: Seconds) -> Trial:
    calm = _calm_before(queue, incident.start)
    rows = queue.due_between(calm - QUIET / 2, incident.last_seen)
    return Trial(queue, rows, calm, as_of, late_after, lost_processors=incident.lost_processors)


def trial_of_period(
    queue: Queue, incidents: list[RowIncident], as_of: Timestamp, late_after: Seconds
) -> Trial:
    """Fits the model to the largest incident, since only a full queue shows the size of its batches."""
    largest = max(incidents, key=lambda each: each.late, default=None)
    fit_from = _calm_before(queue, largest.start) if largest else -inf
    return Trial(queue, queue.due_between(-inf, as_of), fit_from, as_of, late_after)


def remedies(trial: Trial, incident: RowIncident) -> list[Change]:
    """Tries a remedy for each cause, then all of them together, and more processors unless some were lost."""
    if not trial.fits:
        return []
    movable, lost = list(filter(can_move, incident.culprits)), incident.lost_processors
    changes = [trial.change(restores=True)] if lost else []
    for event in movable:
        changes.append(trial.change([event]))
        if changes[-1].helps and (needed := trial.processors_needed(event) or 1) > 1:
            changes.append(trial.change([event], own=needed))
    if len(movable) + lost > 1:
        changes.append(trial.change(movable, restores=lost))
    now = trial.model.processors
    return changes + [
        trial.change(processors=count) for count in dict.fromkeys([now + 1, 2 * now]) if not lost
    ]


def queue_name_for(event: str, taken: Collection[str] = ()) -> str:
    """Makes a queue name of lower-case letters and underscores, as the platform requires."""
    name = re.sub(r"[\W_]+", "_", event.lower()).strip("_")
    return name if name and name not in taken else f"{name}_queue"


def scoped_queue_for(event: str) -> tuple[str, str] | None:
    """Returns the application of a scoped event and a suffix for its queue, which is named `scope.suffix`."""
    scope, _dot, rest = event.partition(".")
    return (scope, queue_name_for(rest)) if rest and scope.startswith(("x_", "sn_")) else None


def _calm_before(queue: Queue, start: Timestamp) -> Timestamp:
    """A time before the delay began to build up, from which an empty model can start."""
    time = start
    while start - time < _LONGEST_BUILD_UP:
        time -= _STEP
        rows = queue.due_between(time, time + _STEP - 1)
        running = any(
            (row.processed or 0) + (row.duration or 0) > time + _CALM_DELAY
            for row in queue.due_between(time - 5 * _STEP, time)
        )
        if not running and max(delays_of(rows), default=0) <= _CALM_DELAY:
            break
    return time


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
    """Finds when the name that took most time ran slowly, in started rows in order of due time."""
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
