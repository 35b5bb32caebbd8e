"""Reads every event of a period, gently: it counts them first, and rests between pages."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from monitor.model.events import EventRow
from monitor.model.message import duration, message
from monitor.queries.query import UNFINISHED, bounded, in_queue, literal
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.api.events import COLUMNS, CREATED, ESSENTIAL, STARTED, TABLE, UPDATED, read_event
from monitor.servicenow.api.paging import PAGE_SIZE, Order, hidden_rows, pages, require_fields
from monitor.servicenow.verify.probes import prove, prove_none_hidden
from monitor.util.clock import Seconds, Timestamp

_COLUMNS = (*COLUMNS, "claimed_by")
_RETENTION: Seconds = 7 * 86400  # the daily shards
_OLDEST_FIRST = Order(CREATED)
_LEAST_REST: Seconds = 0.1
_STRAINED: Seconds = 20  # for one page; the platform cancels a query at 60 s


@dataclass(frozen=True)
class Selection:
    """The events that were created, waited or ran from `since` until just before `until`."""

    since: Timestamp
    until: Timestamp
    queue: str | None = None  # None: all

    def query(self, missing: frozenset[str], created_from: Timestamp | None = None) -> str:
        since, until = literal(self.since), literal(math.ceil(self.until))
        touched = (f"{name}>={since}" for name in (CREATED, UPDATED, STARTED) if name not in missing)
        first = self.since - _RETENTION if created_from is None else created_from
        return bounded(
            f"sys_created_on>={literal(first)}^sys_created_on<{until}",
            "" if self.queue is None else in_queue(self.queue),
            "^OR".join([*touched, UNFINISHED]),
            f"{CREATED}>={since}^ORprocess_on<{until}^ORprocess_onISEMPTY",
        )


@dataclass(frozen=True)
class Count:
    selection: Selection
    rows: int
    oldest: Timestamp | None  # the first creation time among them
    missing: frozenset[str]  # the columns that the account may not read

    @property
    def requests(self) -> int:
        """How many it takes to read them."""
        return self.rows // PAGE_SIZE + 1 if self.rows else 0


def count_period(client: Client, selection: Selection) -> Count:
    """For after `proven_time`. It also proves that the instance honours the filter and hides no rows."""
    some = client.rows(TABLE, "", fields=_COLUMNS, limit=20, count=False).rows
    missing = frozenset(name for name in _COLUMNS if some and not any(name in row for row in some))
    require_fields(TABLE, some, (*ESSENTIAL, *(["queue"] if selection.queue else [])))
    query = selection.query(missing)
    prove(client, TABLE, query, (), selection.until)
    # Only this request opens every shard. The oldest creation time then bounds the pages.
    groups = client.stats(TABLE, query, min_fields=[CREATED])
    rows = sum(group.count for group in groups)
    oldest = groups[0].time("min", CREATED) if groups else None
    prove_none_hidden(client, TABLE, selection.query(missing, min(oldest or math.inf, selection.since)), rows)
    return Count(selection, rows, oldest, missing)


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
    query, read = count.selection.query(count.missing, count.oldest), 0
    room = 2 * count.rows + PAGE_SIZE  # some may come while it reads
    began = time.monotonic()
    for page in pages(
        client, TABLE, query, fields=_COLUMNS, order=_OLDEST_FIRST, expected=count.rows, limit=room
    ):
        took = time.monotonic() - began
        require_fields(TABLE, page, ESSENTIAL)
        events = list(map(read_event, page))
        if not all(_belongs(event, count) for event in events):
            mend = message("Grant the account's role query_range on sysevent.*, and run doctor.")
            raise ReadError.of(
                "unproven", message("The instance returned events that lie outside the filter."), mend
            )
        read += len(events)
        yield from events
        if progress:
            progress(read, max(count.rows, read))
        if read < count.rows:
            if took > _STRAINED:
                text = message(
                    "The instance took %(duration)s for one page of events, so reading stopped.",
                    duration=duration(took),
                )
                raise ReadError.of("cancelled", text, message("Try again when it is less busy."))
            rest(max(took, _LEAST_REST))
        began = time.monotonic()
    # Rotation may have emptied the oldest shard meanwhile, so only a new count shows that rows are hidden.
    if read < count.rows and read < client.count(TABLE, query):
        raise hidden_rows(TABLE)


def _belongs(event: EventRow, count: Count) -> bool:
    queue = count.selection.queue
    in_time = (count.oldest or 0) <= (event.created or 0) < math.ceil(count.selection.until)
    return in_time and (queue is None or event.queue.strip().casefold() == queue.casefold())
