"""A small model of a queue, and how it is fitted to recorded events.

Its processors poll, claim a batch of the oldest events and run them in turn. How a queue polls shows in their
pauses. What those leave open is chosen by trial, as the value that gives the closest start times.
"""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate, groupby, pairwise
from operator import add, attrgetter, mul, sub
from statistics import fmean, median, mode
from typing import Any, Literal, NamedTuple, TypeAlias

from monitor.analysis.investigation.queues import MOST_NAMED, due_of
from monitor.analysis.rollup import Span
from monitor.model.events import EventRow
from monitor.util import grouped
from monitor.util.clock import Seconds, Timestamp

# When a processor that has finished a batch polls again: at the next tick of a steady clock,
# one interval after it last began, one interval after it finished, or at once.
Schedule: TypeAlias = Literal["clock", "from_start", "from_end", "at_once"]
_BATCHES = (100, 1, 10, 20, 35, 50, 200, 500, 1_000_000)
_POLLS = (1, 2, 5, 10, 30)
_LONGEST_POLL = 300  # any longer, and the queue's job was not running
_PAUSE: Seconds = 2  # a shorter gap may be no more than times cut to the second
_BUCKET: Seconds = 60
_FEWEST, _MOST = 5, 0.8  # of the runs, that must agree to show a pattern
_SHORTEST_STREAK = 8  # shorter ones come about by chance
_APART = 2**20  # more seconds than any event waits
_CLOSE = 0.005  # a mean error that is not worth improving


@dataclass(frozen=True)
class QueueModel:
    processors: int
    batch: int = 100
    poll: Seconds = 10
    schedule: Schedule = "clock"
    phase: Seconds | None = None  # of polls by the clock, if the processors are in step
    shared: bool = (
        False  # processors that poll together share the events out, or else the first takes a batch
    )
    overhead: Seconds = 0  # for each event, beyond its recorded duration
    outages: tuple[tuple[Span, ...], ...] = ()  # of each processor in turn: when it claimed nothing

    def starts(
        self,
        dues: Sequence[Timestamp],
        durations: Sequence[Seconds],
        *,
        stagger: float = 0,
        duration_at: Callable[[int, Timestamp], Seconds] | None = None,
    ) -> list[Timestamp]:
        """When each event would start. They must be in order of due time.

        Unless they are in step, the processors' first polls are `stagger` intervals apart. `duration_at`
        overrides the durations with ones that depend on an event's place and start.
        """
        if self.overhead:
            durations = [duration + self.overhead for duration in durations]
        starts, taken, poll = [0.0] * len(dues), 0, self.poll
        origin = (min(dues[:1], default=0) // poll - 1) * poll + (self.phase or 0)
        stagger = stagger if self.phase is None else 0
        polls = [origin + number * stagger % 1 * poll for number in range(1, self.processors + 1)]  # the next
        while taken < len(dues):
            due = dues[taken] + 0.5  # a recorded time is cut to the second
            polls = [at if at >= due else at + math.ceil((due - at) / poll) * poll for at in polls]
            if self.outages:
                polls = [self._after_outages(number, at) for number, at in enumerate(polls)]
            now = min(polls)
            takers = [number for number, at in enumerate(polls) if at == now][: None if self.shared else 1]
            step = len(takers)
            end = max(
                bisect_right(dues, now - 0.5, taken, min(len(dues), taken + self.batch * step)), taken + 1
            )
            for first, number in zip(range(taken, end), takers, strict=False):
                if duration_at:
                    times = [now]
                    for place in range(first, end, step):
                        times.append(times[-1] + duration_at(place, times[-1]) + self.overhead)
                else:
                    times = list(accumulate(durations[first:end:step], initial=now))
                polls[number] = self._next_poll(now, times.pop())
                starts[first:end:step] = times
            taken = end
        return starts

    def _after_outages(self, processor: int, poll: Timestamp) -> Timestamp:
        outages = self.outages[processor % len(self.outages)]
        return next((until for since, until in outages if since < poll < until), poll)

    def _next_poll(self, began: Timestamp, ended: Timestamp) -> Timestamp:
        if self.schedule == "clock":
            return began + ((ended - began) // self.poll + 1) * self.poll
        if self.schedule == "from_start":
            return max(ended, began + self.poll)
        return ended + self.poll if self.schedule == "from_end" else ended


class _Run(NamedTuple):
    """Events that one processor ran without a pause: a batch, or several."""

    processor: str | None
    began: Timestamp
    ended: Timestamp
    size: int
    slack: Seconds  # time between its events that no duration accounts for
    following: Timestamp  # when the processor began again
    following_due: Timestamp  # of the event that it began with, at the latest


def outages_in(rows: Sequence[EventRow], until: Timestamp) -> tuple[tuple[Span, ...], ...]:
    """Returns the times in which each processor ran none of the started rows, for longer than any poll."""
    found = []
    for own in grouped(rows, attrgetter("claimed_by")).values():
        runs = sorted((row.processed or 0, (row.processed or 0) + (row.duration or 0)) for row in own)
        ends = accumulate((end for _start, end in runs), max)
        gaps = map(Span, ends, [*(start for start, _end in runs[1:]), until])
        found.append(tuple(gap for gap in gaps if gap.length > _LONGEST_POLL))
    return tuple(found)


def fit(rows: Sequence[EventRow], outages: tuple[tuple[Span, ...], ...] = ()) -> QueueModel:
    """Fits a model to started rows, which are in order of due time and begin when the queue was calm."""
    dues, starts = [due_of(row) for row in rows], [(row.processed or 0) + 0.5 for row in rows]
    durations = [row.duration or 0 for row in rows]
    # Each start counts relative to its delay, so that calm times, which show how the queue polls, count too.
    weights = [1 / (max(start - due, 0) + 30) / len(rows) for due, start in zip(dues, starts, strict=True)]

    # Starts are compared in order within each second of due time, since the order of those events is unknown.
    offsets = [(due - dues[0]) * _APART for due in dues]
    recorded = sorted(map(add, offsets, starts))
    runs = list(_runs(rows))
    overhead = max(sum(run.slack for run in runs), 0) / max(sum(run.size for run in runs), 1)

    @cache
    def error(model: QueueModel) -> float:
        replayed = sorted(map(add, offsets, model.starts(dues, durations, stagger=1 / model.processors)))
        return math.fsum(map(mul, weights, map(abs, map(sub, replayed, recorded))))

    def improved(processors: int, pollings: list[dict[str, Any]], batches: Sequence[int]) -> QueueModel:
        model = QueueModel(processors, batch=batches[0], outages=outages, **pollings[0])
        choices: list[list[dict[str, Any]]] = [
            pollings,
            [{"batch": batch} for batch in batches],
            [{"overhead": round(overhead, 3)}, {"overhead": 0}],
        ]
        for changes in choices * 2:
            if error(model) > _CLOSE:
                model = min([model, *(replace(model, **change) for change in changes)], key=error)
        return model

    pollings = _pollings(runs)
    families = [
        (pollings, _batches(runs) if len(pollings) == 1 and runs[0].processor else _batches_in_turn(rows))
    ]
    if pollings[0]["schedule"] == "clock":
        # One that polls at once after overrunning its interval also keeps time while the queue is calm.
        families.append(([{"schedule": "from_start", "poll": pollings[0]["poll"]}], _batches_in_turn(rows)))
    found: QueueModel | None = None
    for count in _processor_counts(rows):
        best = improved(count, *families[0])
        for family in families[1:]:
            if error(best) > _CLOSE and error(other := improved(count, *family)) < error(best) / 2:
                best = other
        if found and error(best) > error(found) / 2:  # with more processors, it must be far better
            break
        found = best
    return found or QueueModel(1)


def _pollings(runs: list[_Run]) -> list[dict[str, Any]]:
    """The ways of polling that the runs allow, the likeliest first."""
    beginnings = defaultdict(list)
    for run in runs:
        beginnings[run.processor].append(run.following)
    for poll in range(_LONGEST_POLL, 2, -1) if len(runs) >= 2 * _FEWEST else ():
        phases = [Counter(time % poll for time in times).most_common(1)[0] for times in beginnings.values()]
        if sum(count for _phase, count in phases) >= _MOST * len(runs):
            if len({phase for phase, _count in phases}) > 1:
                return [{"schedule": "clock", "poll": poll}]
            # Processors that are in step either begin small batches together, or leave them to one.
            small = Counter(run.began for run in runs if run.size < 4 and run.processor)
            shared = not small or sum(count > 1 for count in small.values()) > len(small) / 50
            return [{"schedule": "clock", "poll": poll, "phase": phases[0][0], "shared": shared}]
    pauses = [run.following - run.ended for run in runs if run.following_due < run.ended]
    middle = median(pauses or [0])
    usual = [pause for pause in pauses if abs(pause - middle) < _PAUSE]
    if len(usual) >= max(_FEWEST, _MOST * len(pauses)) and middle < _LONGEST_POLL:
        return [{"schedule": "from_end", "poll": round(fmean(usual))}]
    intervals = Counter(run.following - run.began for run in runs)
    polls = [*(poll for poll, _count in intervals.most_common(2) if poll < _LONGEST_POLL), *_POLLS]
    unpaused = [{"schedule": each, "poll": poll} for poll in polls for each in ("at_once", "from_start")]
    return unpaused + [
        {"schedule": "from_end", "poll": poll}
        for poll in sorted({1, 2, round(middle) or 1})
        if poll < _LONGEST_POLL
    ]


def _batches(runs: list[_Run]) -> Sequence[int]:
    """The sizes that are possible, where a processor pauses after nearly every batch."""
    full = Counter(run.size for run in runs if run.following_due < run.began)  # it left an older event behind
    usual = [size for size, count in full.most_common(1) if count > 2]
    largest = max(run.size for run in runs)
    return usual or [*full, *(size for size in _BATCHES if size >= largest / 2)]


def _batches_in_turn(rows: Sequence[EventRow]) -> Sequence[int]:
    """Estimates batch sizes from runs of waiting events that went to the same processor."""
    waited = (row for row in rows if (row.delay or 0) > _BUCKET)
    streaks = [len(list(same)) for _processor, same in groupby(waited, attrgetter("claimed_by"))]
    if not (long := [size for size in streaks if size >= _SHORTEST_STREAK]):
        return _BATCHES
    usual = mode(long)
    # Events of one second blur its edges, and one processor may claim twice running.
    alike = [size for size in long if min(abs(size - usual), abs(size - 2 * usual)) <= size / 10]
    # One very long streak, while the other processors were held up, says nothing against that size.
    if len(alike) < _FEWEST or sum(alike) < sum(min(size, 2 * usual) for size in streaks) / 2:
        return _BATCHES
    return [usual, *(size for size in _BATCHES if usual < size <= 1.5 * usual)]


def _processor_counts(rows: Sequence[EventRow]) -> list[int]:
    """Lists plausible numbers of processors: those named, or more if one name covers a whole node."""
    work: dict[float, Seconds] = defaultdict(float)
    for row in rows:
        start = row.processed or 0
        end = start + min(row.duration or 0, 86400)
        while start < end:
            edge = min((start // _BUCKET + 1) * _BUCKET, end)
            work[start // _BUCKET] += edge - start
            start = edge
    at_once = min(max(math.ceil(0.95 * max(work.values(), default=0) / _BUCKET), 1), MOST_NAMED)
    named = len({row.claimed_by for row in rows} - {None})
    # Processors that pause between short batches never all show as busy.
    return [named] if named >= at_once else list(range(at_once, 2 * at_once + 2))


def _runs(rows: Sequence[EventRow]) -> Iterator[_Run]:
    """Splits the events into runs, taking together those that began in the same second."""
    for processor, own in grouped(rows, attrgetter("claimed_by")).items():
        by_second = grouped(own, lambda row: row.processed or 0)
        began, size, slack = min(by_second), 0, 0.0
        for (second, ran), (following, next_rows) in pairwise(sorted(by_second.items())):
            size += len(ran)
            ended = second + sum(row.duration or 0 for row in ran)
            if following - ended < _PAUSE:
                slack += following - ended
            else:
                yield _Run(processor, began, ended, size, slack, following, due_of(next_rows[0]) + 1)
                began, size, slack = following, 0, 0.0
