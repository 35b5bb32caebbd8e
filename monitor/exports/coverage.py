"""Works out which time some rows really cover, and whether their times are possible at all."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import inf
from typing import NamedTuple

from monitor.model.events import COPYING, EventRow
from monitor.util.clock import DAY, Seconds, Timestamp

LONGEST_KEPT: Seconds = 8 * DAY  # seven daily shards, and a day to spare
_LONGEST_LULL: Seconds = 900  # between the events of a backlog
_SKEW: Seconds = 60  # between the clocks of two nodes


class Impossible(NamedTuple):
    """How many rows have times that the platform cannot give."""

    early: int  # started before they were created
    late: int  # waited for longer than an event is kept


def impossible_in(rows: Sequence[EventRow]) -> Impossible:
    odd = [
        row
        for row in rows
        if row.processed and not -_SKEW <= row.processed - (row.created or 0) <= LONGEST_KEPT
    ]
    early = sum((row.processed or 0) < (row.created or 0) for row in odd)
    return Impossible(early, sum((row.delay or 0) > LONGEST_KEPT for row in odd))


def spans_of(rows: Sequence[EventRow]) -> Iterator[tuple[Timestamp, Timestamp]]:
    """Yields the stretches of creation time that one file covers. No instance is idle for a day."""
    first = _first_covered(rows)
    times = sorted(time for time in {row.created or 0 for row in rows} if time >= first)
    for time, following in pairwise([*times, inf]):
        if following - time > DAY:
            yield first, time
            first = following


def _first_covered(rows: Sequence[EventRow]) -> Timestamp:
    """Returns when the file begins to hold every event.

    Before the first event started, it holds only those that were still to run. A backlog among them is whole,
    but a scheduled or stranded event says nothing of the others of its time.
    """
    began = min((row.processed for row in rows if row.processed), default=inf)
    earlier = (row for row in rows if (row.created or 0) <= began)
    waiting = {row.created or 0 for row in earlier if (row.process_on or 0) <= (row.created or 0) + COPYING}
    first, *others = sorted(waiting, reverse=True) or [min(began, max(row.created or 0 for row in rows))]
    for time in others:
        if first - time > _LONGEST_LULL:
            break
        first = time
    return first
