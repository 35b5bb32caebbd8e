"""Reads single events, on demand, for the timeline. Times are on the instance's clock."""

import math
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from monitor.model.events import EventRow, Timeline
from monitor.model.snapshot import DEFAULT_QUEUE
from monitor.queries.query import CLAIMED, CLAIMED_PREFIXES, FINISHED, bounded, equals, in_queue, literal
from monitor.servicenow.api.client import Client, Group, ReadError, Row
from monitor.servicenow.api.memory import ProcessMemory
from monitor.servicenow.api.paging import Order, hidden_rows, pages, require_fields
from monitor.servicenow.api.results import number_in, time_in
from monitor.servicenow.verify import proofs
from monitor.servicenow.verify.probes import prove
from monitor.util.clock import Clock, Seconds, Timestamp

STATES = ("ready", "claimed", "processed", "error", "transferred")

_TABLE = "sysevent"
_COLUMNS = (
    *("sys_id", "name", "state", "queue", "claimed_by"),
    *("process_on", "sys_created_on", "processed", "processing_duration", "sys_updated_on"),
)
_RETENTION: Seconds = 7 * 86400  # the daily shards
_LOOKBACK: Seconds = 25 * 3600  # rotation gives every waiting event a new creation time each day
_OLDEST_FIRST = Order("sys_created_on")
_LONGEST_FIRST = Order("processing_duration", descending=True)
_TIMED = f"{FINISHED}^processing_durationISNOTEMPTY"


@dataclass(frozen=True)
class _Ran:
    """The events that ran, or were claimed, at some time from `since` until just before `until`."""

    queue: str
    event: str | None
    since: int
    until: int

    def query(self, created_from: Timestamp, states: str = f"{FINISHED}^OR{CLAIMED}") -> str:
        since, until = literal(self.since), literal(self.until)
        return bounded(
            f"sys_created_on>={literal(created_from)}^sys_created_on<{until}",
            _selection(self.queue, self.event),
            states,
            f"processed<{until}^ORprocessedISEMPTY^processedISNOTEMPTY^ORsys_updated_on<{until}",
            # A finished event was last updated when it ended, so this keeps one that ran into the period.
            f"sys_updated_on>={since}^ORprocessed>={since}^ORstateNOT INprocessed,error",
        )

    def events(self, rows: Sequence[Row]) -> list[EventRow]:
        require_fields(_TABLE, rows, _COLUMNS)
        events = [_event(row) for row in rows]
        if not all(map(self._holds, events)):
            raise _ignored_filter()
        return events

    def _holds(self, event: EventRow) -> bool:
        ended = max(event.updated or 0, event.processed or 0)
        return (
            _same(event.queue, self.queue or DEFAULT_QUEUE)
            and (self.event is None or _same(event.name, self.event))
            and (event.started or 0) < self.until
            and (ended >= self.since if event.finished else event.state.startswith(CLAIMED_PREFIXES))
        )


def proven_time(client: Client, clock: Clock) -> Timestamp:
    """The instance's time, once the account is seen to find events and to get their times in UTC."""
    return proofs.prove(client, ProcessMemory(), clock)


def read_timeline(
    client: Client,
    queue: str,
    since: Timestamp,
    until: Timestamp,
    limit: int,
    progress: Callable[[int, int], object] | None = None,
    event: str | None = None,
) -> Timeline:
    """For after `proven_time`. `progress` is told, after each page, how many events are read and will be."""
    ran = _Ran(queue, event, math.floor(since), math.ceil(until))
    everything = ran.query(ran.since - _RETENTION)
    prove(client, _TABLE, everything, (), until)  # the rows cannot show that a term left others out
    # Only this request opens every shard. It finds the oldest creation time, which bounds the pages.
    states = client.stats(_TABLE, everything, group_by=["state"], min_fields=["sys_created_on"])
    total = sum(group.count for group in states)
    if not total:
        return Timeline((), 0, truncated=False)

    found: dict[str, EventRow] = {}

    def read(groups: Sequence[Group], which: str, order: Order, up_to: int) -> None:
        if not groups:
            return
        query = ran.query(min(group.time("min", "sys_created_on") or 0 for group in groups), which)
        expected, room = sum(group.count for group in groups), up_to - len(found)
        for rows in pages(client, _TABLE, query, fields=_COLUMNS, order=order, expected=expected, limit=room):
            found.update((each.sys_id, each) for each in ran.events(rows))
            if progress:
                progress(len(found), max(min(total, limit), len(found)))

    if total <= limit:
        read(states, f"{FINISHED}^OR{CLAIMED}", _OLDEST_FIRST, limit)
    else:
        claimed = [group for group in states if _kind_of(group) == "claimed"]
        finished = [group for group in states if _kind_of(group) != "claimed"]
        # The culprit may not have finished, so claims keep a tenth of the places, and any that are left.
        places = max((limit + 8) // 10, limit - sum(group.count for group in finished))
        read(claimed, CLAIMED, _OLDEST_FIRST, places)
        read(finished, _TIMED, _LONGEST_FIRST, limit)
        read(finished, f"{FINISHED}^processing_durationISEMPTY", _OLDEST_FIRST, limit)
    if limit and not found:
        raise hidden_rows(_TABLE)
    events = sorted(found.values(), key=lambda each: (each.started or 0, each.sys_id))
    return Timeline(tuple(events), max(total, len(events)), truncated=total > limit)


def longest_running(
    client: Client, queue: str, since: Timestamp, until: Timestamp, count: int = 200
) -> list[EventRow]:
    """The finished events of the period that took longest, longest first, in one request."""
    ran = _Ran(queue, None, math.floor(since), math.ceil(until))
    query = f"{ran.query(ran.since - _LOOKBACK, _TIMED)}^{_LONGEST_FIRST}"
    rows = client.rows(_TABLE, query, fields=_COLUMNS, limit=count, count=False).rows
    events = ran.events(rows)
    _LONGEST_FIRST.check(_TABLE, rows)
    return events


def totals_by_state(
    client: Client, since: Timestamp, until: Timestamp, queue: str | None = None, event: str | None = None
) -> dict[str, int]:
    """How many of the events created in the period are now in each of `STATES`, in one request."""
    first, end, created = math.floor(since), math.ceil(until), "sys_created_on"
    query = bounded(f"{created}>={literal(first)}^{created}<{literal(end)}", _selection(queue, event))
    totals = dict.fromkeys(STATES, 0)
    for group in client.stats(_TABLE, query, group_by=["state"], min_fields=[created], max_fields=[created]):
        if (group.time("min", created) or 0) < first or (group.time("max", created) or 0) >= end:
            raise _ignored_filter()
        totals[_kind_of(group)] += group.count
    return totals


def _selection(queue: str | None, event: str | None) -> str:
    terms = ["" if queue is None else in_queue(queue), "" if event is None else equals("name", event)]
    return "^".join(filter(None, terms))


def _kind_of(group: Group) -> str:
    state = group.by["state"].lower()
    return "claimed" if state.startswith(CLAIMED_PREFIXES) else state if state in STATES else "ready"


def _event(row: Row) -> EventRow:
    milliseconds = number_in(row["processing_duration"], "processing_duration")
    return EventRow(
        sys_id=row["sys_id"],
        # A few distinct values repeat over thousands of rows.
        name=sys.intern(row["name"]),
        state=sys.intern(row["state"].lower()),
        queue=DEFAULT_QUEUE if row["queue"].lower() in ("", DEFAULT_QUEUE) else sys.intern(row["queue"]),
        claimed_by=sys.intern(row["claimed_by"]) or None,
        process_on=time_in(row["process_on"], "process_on"),
        created=time_in(row["sys_created_on"], "sys_created_on"),
        processed=time_in(row["processed"], "processed"),
        duration=None if milliseconds is None else milliseconds / 1000,
        updated=time_in(row["sys_updated_on"], "sys_updated_on"),
    )


def _same(one: str, other: str) -> bool:
    return one.strip().casefold() == other.strip().casefold()


def _ignored_filter() -> ReadError:
    mend = "Grant the account's role query_range on sysevent.*, and run doctor."
    return ReadError.of("unproven", "The instance returned events that lie outside the filter.", mend)
