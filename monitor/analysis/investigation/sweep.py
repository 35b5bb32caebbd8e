"""Snapshots of past moments from event rows, in one pass over them."""

import heapq
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import count
from operator import attrgetter

from monitor.model.events import EventRow, join_transferred
from monitor.model.measure import measure
from monitor.model.measures import measures_needing
from monitor.model.snapshot import Snapshot
from monitor.util.clock import Seconds, Timestamp

_FINAL = frozenset({"processed", "error", "transferred"})


def sweep(
    rows: Iterable[EventRow],
    times: Iterable[Timestamp],
    window: Seconds,
    *,
    late_after: Seconds,
    missing: Collection[str] = (),
) -> Iterator[Snapshot]:
    """What `measure` gives at each of the rising `times`, less the measures that need a `missing` column.

    The rows must come in order of creation. They are taken as they are needed, and only those that are
    unfinished or lie in the window are held.
    """
    absent = frozenset(measures_needing(*missing))
    coming = iter(rows)
    upcoming = next(coming, None)
    held: list[EventRow] = []
    not_due: list[tuple[Timestamp, int, EventRow]] = []  # set aside, or every step would go through them
    serials = count()
    for at in times:
        since = at - window
        if "transferred" in map(attrgetter("state"), held):
            held = join_transferred(held)  # before the originals are dropped
        earlier, held = unfinished_after(held, since), []
        for row in earlier:
            if (row.created or 0) <= since and (row.process_on or 0) > at and not row.transferred:
                heapq.heappush(not_due, (row.process_on or 0, next(serials), row))
            else:
                held.append(row)
        while not_due and not_due[0][0] <= at:
            held.append(heapq.heappop(not_due)[2])
        while upcoming is not None and (upcoming.created or 0) <= at:
            held.append(upcoming)
            upcoming = next(coming, None)
        snapshot = measure(held, at, window, late_after=late_after)
        yield replace(snapshot, absent=snapshot.absent | absent)


def unfinished_after(rows: Iterable[EventRow], time: Timestamp) -> list[EventRow]:
    """The rows that had not ended by `time`."""
    return [
        row
        for row in rows
        if (row.updated or 0) > time
        or (row.processed or 0) + (row.duration or 0) > time
        or row.state not in _FINAL
        or (row.created or 0) > time
    ]
