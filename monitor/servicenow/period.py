"""Reads every event of a period, gently: it counts them first, and rests between pages."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from monitor.model.events import EventRow
from monitor.queries.query import UNFINISHED, bounded, in_queue, literal
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.api.paging import PAGE_SIZE, Order, hidden_rows, pages, require_fields
from monitor.servicenow.rows import _COLUMNS, _RETENTION, _event, _ignored_filter
from monitor.servicenow.verify.probes import prove, prove_none_hidden
from monitor.util.clock import Seconds, Timestamp
from monitor.util.units import format_duration

_TABLE = "sysevent"
_OLDEST_FIRST = Order("sys_created_on")
_LEAST_REST: Seconds = 0.1
_STRAINED: Seconds = 20  # for one page; the platform cancels a query at 60 s


@dataclass(frozen=True)
class Selection:
    """The events that were created from `since` until just before `until`, or were unfinished at `since`."""

    since: Timestamp
    until: Timestamp
    queue: str | None = None  # None: all

    def query(self, created_from: Timestamp | None = None) -> str:
        since = literal(self.since)
        first = self.since - _RETENTION if created_from is None else created_from
        return bounded(
            f"sys_created_on>={literal(first)}^sys_created_on<{literal(math.ceil(self.until))}",
            "" if self.queue is None else in_queue(self.queue),
            f"sys_created_on>={since}^ORsys_updated_on>={since}^ORprocessed>={since}^OR{UNFINISHED}",
        )


@dataclass(frozen=True)
class Count:
    selection: Selection
    rows: int
    oldest: Timestamp | None  # the first creation time among them

    @property
    def requests(self) -> int:
        """How many it takes to read them."""
        return self.rows // PAGE_SIZE + 1 if self.rows else 0


def count_period(client: Client, selection: Selection) -> Count:
    """For after `proven_time`. It also proves that the instance honours the filter and hides no rows."""
    query = selection.query()
    prove(client, _TABLE, query, (), selection.until)
    # Only this request opens every shard. The oldest creation time then bounds the pages.
    groups = client.stats(_TABLE, query, min_fields=["sys_created_on"])
    rows = sum(group.count for group in groups)
    oldest = groups[0].time("min", "sys_created_on") if groups else None
    prove_none_hidden(client, _TABLE, selection.query(min(oldest or math.inf, selection.since)), rows)
    return Count(selection, rows, oldest)


def read_period(
    client: Client,
    count: Count,
    progress: Callable[[int, int], object] | None = None,
    rest: Callable[[Seconds], object] = time.sleep,
) -> Iterator[EventRow]:
    """The counted rows in order of creation, fetched a page at a time as they are taken.

    After each page it rests as long as the page took. It raises ReadError once the instance throttles it,
    cancels a query or grows slow. `progress` is told how many rows are read and will be.
    """
    if not count.rows:
        return
    query, read = count.selection.query(count.oldest), 0
    room = 2 * count.rows + PAGE_SIZE  # some may come while it reads
    began = time.monotonic()
    for page in pages(
        client, _TABLE, query, fields=_COLUMNS, order=_OLDEST_FIRST, expected=count.rows, limit=room
    ):
        took = time.monotonic() - began
        require_fields(_TABLE, page, _COLUMNS)
        events = list(map(_event, page))
        if not all(_belongs(event, count) for event in events):
            raise _ignored_filter()
        read += len(events)
        yield from events
        if progress:
            progress(read, max(count.rows, read))
        if read < count.rows:
            if took > _STRAINED:
                text = (
                    f"The instance took {format_duration(took)} for one page of events, so reading stopped."
                )
                raise ReadError.of("cancelled", text, "Try again when it is less busy.")
            rest(max(took, _LEAST_REST))
        began = time.monotonic()
    # Rotation may have emptied the oldest shard meanwhile, so only a new count shows that rows are hidden.
    if read < count.rows and read < client.count(_TABLE, query):
        raise hidden_rows(_TABLE)


def _belongs(event: EventRow, count: Count) -> bool:
    queue = count.selection.queue
    in_time = (count.oldest or 0) <= (event.created or 0) < math.ceil(count.selection.until)
    return in_time and (queue is None or event.queue.strip().casefold() == queue.casefold())
