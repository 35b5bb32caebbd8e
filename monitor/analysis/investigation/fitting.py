"""Finds the queue model whose start times are closest to the recorded ones."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise, product
from operator import sub
from statistics import median
from typing import Any, get_args

from monitor.analysis.investigation.queue_model import QueueModel, Schedule
from monitor.analysis.investigation.queues import due_of
from monitor.model.events import EventRow
from monitor.util.clock import Seconds

_BATCHES = (1, 10, 20, 50, 100, 200, 500, 1_000_000)  # tried besides those that the rows suggest
_POLLS = (1, 5, 10, 30)
_PAUSE: Seconds = 2  # a shorter gap may be no more than times cut to the second
_BUCKET: Seconds = 60
_ROUNDS = 3
_CLOSE: Seconds = 2  # a mean error in start times that is not worth improving


@dataclass
class _Clues:
    """What the pauses of each processor show."""

    batches: Counter[int] = field(default_factory=Counter)  # events between pauses, while others waited
    pauses: list[Seconds] = field(default_factory=list)  # while events waited
    intervals: Counter[Seconds] = field(default_factory=Counter)  # from one batch's start to the next's
    slack: Seconds = 0  # time within batches that no duration accounts for
    events: int = 0


def fit(rows: Sequence[EventRow]) -> QueueModel:
    """`rows` have started, are in order of due time, and begin when the queue was calm."""
    dues, starts = [due_of(row) for row in rows], [(row.processed or 0) + 0.5 for row in rows]
    durations = [row.duration or 0 for row in rows]

    @cache
    def error(model: QueueModel) -> float:
        return math.fsum(map(abs, map(sub, model.starts(dues, durations), starts)))

    clues = _clues(rows)
    batches = [size for size, _count in clues.batches.most_common(2)]
    polls = [interval for interval, _count in clues.intervals.most_common(1)]
    if clues.pauses:
        polls += {round(median(clues.pauses)), round(sorted(clues.pauses)[len(clues.pauses) * 9 // 10])}
    polls = [poll for poll in polls if poll <= 300]  # any longer, and the queue's job was not running
    counts = _processor_counts(rows)
    overhead = round(max(clues.slack, 0) / max(clues.events, 1), 3)
    choices: list[list[dict[str, Any]]] = [
        [{"processors": count} for count in counts],
        _each(schedule=get_args(Schedule), poll=polls or _POLLS),
        _each(shared=(True, False), overhead=(0, overhead)),
        _each(batch=(*batches, *_BATCHES), schedule=get_args(Schedule)),
        _each(poll=(*polls, *_POLLS)),
    ]
    best = QueueModel(counts[0], batch=next(iter(batches), 100), poll=next(iter(polls), 10))
    for changes in choices * _ROUNDS:
        if error(best) <= _CLOSE * len(rows):
            break
        best = min([best, *(replace(best, **change) for change in changes)], key=error)
    return best


def _each(**options: Iterable[Any]) -> list[dict[str, Any]]:
    return [dict(zip(options, values, strict=True)) for values in product(*options.values())]


def _processor_counts(rows: Sequence[EventRow]) -> list[int]:
    """As many as are named, unless more were at work at once: one name may stand for a whole node."""
    work: dict[float, Seconds] = defaultdict(float)
    for row in rows:
        start = row.processed or 0
        end = start + min(row.duration or 0, 86400)
        while start < end:
            edge = min((start // _BUCKET + 1) * _BUCKET, end)
            work[start // _BUCKET] += edge - start
            start = edge
    at_once = max(math.ceil(0.95 * max(work.values(), default=0) / _BUCKET), 1)
    named = len({row.claimed_by for row in rows} - {None})
    # Processors that pause between short batches never all show as busy.
    return [named] if named >= at_once else [at_once, at_once + 1, at_once + 2, 2 * at_once]


def _clues(rows: Sequence[EventRow]) -> _Clues:
    lanes: dict[str | None, dict[float, list[EventRow]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        lanes[row.claimed_by][row.processed or 0].append(row)
    clues = _Clues()
    for by_second in lanes.values():
        began, size = min(by_second), 0
        for (second, ran), (following, next_rows) in pairwise(sorted(by_second.items())):
            size += len(ran)
            ended = second + sum(row.duration or 0 for row in ran)
            if following - ended < _PAUSE:
                clues.slack += following - ended
                clues.events += len(ran)
                continue
            if due_of(next_rows[0]) < began:  # it was left behind, so the batch was full
                clues.batches[size] += 1
            if due_of(next_rows[0]) < ended:
                clues.pauses.append(following - ended)
            clues.intervals[following - began] += 1
            began, size = following, 0
    return clues
