"""Works out which time some rows really cover, and whether their times are possible at all."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from math import inf
from operator import attrgetter
from typing import NamedTuple

from monitor.model.events import COPYING, CREATED, EventRow
from monitor.util.clock import DAY, Seconds, Timestamp

LONGEST_KEPT: Seconds = 8 * DAY  # seven daily shards, and a day to spare
_LONGEST_LULL: Seconds = 900  # between the events of a backlog
_SKEW: Seconds = 60  # between the clocks of two nodes


class Impossible(NamedTuple):
    """How many rows have times that the platform cannot give."""

    early: int  # started before they were created
    late: int  # waited for longer than an event is kept


def impossible_in(rows: Sequence[EventRow]) -> Impossible:
    soonest, latest = -_SKEW, LONGEST_KEPT
    odd = [
        row for row in rows if row.processed and not soonest <= row.processed - (row.created or 0) <= latest
    ]
    early = sum((row.processed or 0) < (row.created or 0) for row in odd)
    return Impossible(early, sum((row.delay or 0) > LONGEST_KEPT for row in odd))


def spans_of(rows: Sequence[EventRow]) -> Iterator[tuple[Timestamp, Timestamp]]:
    """Yields the stretches of creation time that one file's sorted rows cover. No day is without events."""
    first = last = _first_covered(rows)
    while True:
        place = bisect_right(rows, last + DAY, key=CREATED)
        if (latest := CREATED(rows[place - 1])) > last:
            last = latest
            continue
        yield first, last
        if place == len(rows):
            return
        first = last = CREATED(rows[place])


def _first_covered(rows: Sequence[EventRow]) -> Timestamp:
    """Returns when the file begins to hold every event.

    Before the first event started, it holds only those that were still to run. A backlog among them is whole,
    but a scheduled or stranded event says nothing of the others of its time.
    """
    began = min(filter(None, map(attrgetter("processed"), rows)), default=inf)
    earlier = rows[: bisect_right(rows, began, key=CREATED)]
    waiting = {row.created or 0 for row in earlier if (row.process_on or 0) <= (row.created or 0) + COPYING}
    first, *others = sorted(waiting, reverse=True) or [min(began, CREATED(rows[-1]))]
    for time in others:
        if first - time > _LONGEST_LULL:
            break
        first = time
    return first
