"""Reads the events that ran in a queue, for the timeline. Times are on the instance's clock."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from monitor.model.events import CLAIMED_PREFIXES, EventRow
from monitor.model.message import message
from monitor.model.snapshot import DEFAULT_QUEUE
from monitor.model.timeline import (
    Slice,
    Timeline,
    Usage,
    by_name,
    places_for_claims,
    slice_bounds,
    slice_of,
    usage_of,
)
from monitor.queries.query import CLAIMED, FINISHED, bounded, equals, in_queue, literal
from monitor.servicenow.api.client import Client, Group, ReadError, Row
from monitor.servicenow.api.events import (
    COLUMNS,
    CREATED,
    DURATION,
    ESSENTIAL,
    STARTED,
    TABLE,
    UPDATED,
    read_event,
)
from monitor.servicenow.api.paging import Order, hidden_rows, pages, require_fields
from monitor.servicenow.api.profile import Profile
from monitor.servicenow.verify.probes import prove
from monitor.util.clock import Seconds, Timestamp

Progress = Callable[[int, int], object]

_FIELDS = (*COLUMNS, "claimed_by")
_RETENTION: Seconds = 7 * 86400  # the daily shards
_SAMPLE = 100  # rows of each slice, where there are no aggregates
_LOOKBACK: Seconds = 25 * 3600  # rotation gives every waiting event a new creation time each day
_OLDEST_FIRST = Order(CREATED)
_LONGEST_FIRST = Order(DURATION, descending=True)
_RAN = f"{FINISHED}^OR{CLAIMED}"
_TIMED = f"{FINISHED}^{DURATION}ISNOTEMPTY"


@dataclass(frozen=True)
class _Ran:
    """The events that ran, or were claimed, at some time from `since` until just before `until`."""

    queue: str
    event: str | None
    since: int
    until: int
    profile: Profile

    @property
    def start_column(self) -> str:
        """The column that stands for an event's start: the best that the instance can compare."""
        if self.profile.compares(STARTED):
            return STARTED
        usable = self.profile.compares(UPDATED) and self.profile.finish_updates is not False
        return UPDATED if usable else CREATED

    def query(self, created_from: Timestamp, states: str = _RAN) -> str:
        since, until, start = literal(self.since), literal(self.until), self.start_column
        began, lasted = f"{start}<{until}^OR{start}ISEMPTY", f"{start}>={since}^ORstateNOT INprocessed,error"
        if start == STARTED and self.profile.compares(UPDATED):
            began += f"^{STARTED}ISNOTEMPTY^OR{UPDATED}<{until}"  # for a claim, when it was made
            lasted += f"^OR{UPDATED}>={since}"  # keeps a finished event that ran into the period
        return bounded(
            f"sys_created_on>={literal(created_from)}^sys_created_on<{until}",
            in_queue(self.queue),
            "" if self.event is None else equals("name", self.event),
            states,
            began,
            lasted,
        )

    def events(self, rows: Sequence[Row]) -> list[EventRow]:
        require_fields(TABLE, rows, ESSENTIAL)
        events = [read_event(row) for row in rows]
        if not all(map(self._holds, events)):
            mend = message("Grant the account's role query_range on sysevent.*, and run doctor.")
            raise ReadError.of(
                "unproven", message("The instance returned events that lie outside the filter."), mend
            )
        return events

    def _holds(self, event: EventRow) -> bool:
        ended = max(event.updated or 0, event.processed or 0, event.created or 0)
        return (
            _same(event.queue, self.queue or DEFAULT_QUEUE)
            and (self.event is None or _same(event.name, self.event))
            and (self.start_column != STARTED or (event.processed or 0) < self.until)
            and (ended >= self.since if event.finished else event.claimed)
        )


@dataclass(frozen=True)
class _Part:
    """The claimed or the finished events of the period."""

    count: int
    oldest: Timestamp  # no event was created earlier, which spares the older shards


def read_timeline(
    client: Client,
    queue: str,
    since: Timestamp,
    until: Timestamp,
    limit: int,
    progress: Progress = lambda done, wanted: None,
    event: str | None = None,
) -> Timeline:
    """Reads up to `limit` events, and figures about them all if there are more. Prove the instance first.

    `progress` is told, after each page, how many events are read and will be; then the same of the slices.
    """
    ran = _Ran(queue, event, math.floor(since), math.ceil(until), client.profile)
    prove(
        client, TABLE, ran.query(ran.since - _RETENTION), (), until
    )  # rows cannot show what a term left out
    claimed, finished, usage = (_count if client.profile.without_aggregates else _aggregate)(client, ran)
    by_duration = client.profile.compares(DURATION)
    total, oldest = claimed.count + finished.count, min(claimed.oldest, finished.oldest)
    found: dict[str, EventRow] = {}

    def read(part: _Part, which: str, order: Order, up_to: int) -> None:
        query, room = ran.query(part.oldest, which), up_to - len(found) if part.count else 0
        for rows in pages(client, TABLE, query, fields=_FIELDS, order=order, expected=part.count, limit=room):
            found.update((each.sys_id, each) for each in ran.events(rows))
            progress(len(found), max(min(total, limit), len(found)))

    if total <= limit:
        read(_Part(total, oldest), _RAN, _OLDEST_FIRST, limit)
        # Only the Table API's count is sure to include the rows that an ACL hides.
        total = _counted(client, ran.query(oldest)) or len(found)
    else:
        read(claimed, CLAIMED, _OLDEST_FIRST, places_for_claims(limit, finished.count))
        if by_duration:
            read(finished, _TIMED, _LONGEST_FIRST, limit)
        read(finished, f"{FINISHED}^{DURATION}ISEMPTY" if by_duration else FINISHED, _OLDEST_FIRST, limit)
    if total and not found:
        raise hidden_rows(TABLE)
    events = tuple(sorted(found.values(), key=lambda each: (each.started or 0, each.sys_id)))
    timeline = Timeline(
        events, max(total, len(events)), hidden=len(events) < min(total, limit), by_duration=by_duration
    )
    if not timeline.truncated:
        return timeline
    parts = _slice_queries(ran, finished.oldest, progress)
    if usage:
        return replace(timeline, usage=usage, slices=tuple(_slice(client, *part) for part in parts))
    return _estimated(client, ran, parts, timeline)


def _aggregate(client: Client, ran: _Ran) -> tuple[_Part, _Part, tuple[Usage, ...]]:
    """The claimed events, the finished ones and each name's usage. Only this request opens every shard."""
    durations = [] if DURATION in client.profile.hidden else [DURATION]
    groups = client.stats(
        TABLE,
        ran.query(ran.since - _RETENTION),
        group_by=["name", "state"],
        min_fields=[CREATED],
        max_fields=durations,
        sum_fields=durations,
    )

    def part(claimed: bool) -> _Part:
        own = [group for group in groups if _is_claimed(group) == claimed]
        oldest = min((group.time("min", CREATED) or 0 for group in own), default=ran.since)
        return _Part(sum(group.count for group in own), oldest)

    return part(claimed=True), part(claimed=False), tuple(by_name(map(_usage, groups)))


def _is_claimed(group: Group) -> bool:
    return group.by["state"].lower().startswith(CLAIMED_PREFIXES)


def _usage(group: Group) -> Usage:
    if _is_claimed(group):
        return Usage(group.by["name"], group.count)
    errors = group.count if group.by["state"].lower() == "error" else 0
    busy, longest = group.number("sum", DURATION) or 0, group.number("max", DURATION) or 0
    return Usage(group.by["name"], group.count, errors, max(busy, 0) / 1000, max(longest, 0) / 1000)


def _count(client: Client, ran: _Ran) -> tuple[_Part, _Part, tuple[Usage, ...]]:
    """As `_aggregate`, from the Table API, which cannot add up durations."""

    def part(which: str) -> _Part:
        query = f"{ran.query(ran.since - _RETENTION, which)}^{_OLDEST_FIRST}"
        page = client.rows(TABLE, query, fields=_FIELDS, limit=1)
        oldest = ran.events(page.rows)[0].created if page.rows else None
        count = len(page.rows) if page.total is None else page.total
        return _Part(count, oldest or ran.since - (_RETENTION if count else 0))

    return part(CLAIMED), part(FINISHED), ()


def _counted(client: Client, query: str) -> int | None:
    return client.rows(TABLE, query, fields=["sys_id"], limit=1).total


def _slice_queries(ran: _Ran, oldest: Timestamp, progress: Progress) -> Iterator[tuple[int, int, str]]:
    """Each slice's bounds, and the query for the finished events that started in it."""
    bounds = slice_bounds(max(ran.since, oldest), ran.until)
    for done, (since, until) in enumerate(bounds):
        progress(done, len(bounds))
        started = f"{FINISHED}^{ran.start_column}>={literal(since)}"
        yield since, until, replace(ran, since=since, until=until).query(oldest, started)


def _slice(client: Client, since: int, until: int, query: str) -> Slice:
    groups = client.stats(TABLE, query, group_by=["name"])
    return slice_of(since, until, (Usage(group.by["name"], group.count) for group in groups))


def _estimated(
    client: Client, ran: _Ran, parts: Iterable[tuple[int, int, str]], timeline: Timeline
) -> Timeline:
    """Counts each slice, and shares out what is not plotted among the names in a sample of it."""
    plotted = {event.sys_id for event in timeline.events}
    usage, slices = usage_of(timeline.events), []
    for since, until, query in parts:
        # An event's id says nothing of its name or time, so this order gives a fair sample.
        page = client.rows(TABLE, f"{query}^ORDERBYsys_id", fields=_FIELDS, limit=_SAMPLE)
        sample = [event for event in ran.events(page.rows) if event.sys_id not in plotted]
        shown = [each for each in timeline.events if each.finished and since <= (each.started or 0) < until]
        scale = max((page.total or 0) - len(shown), 0) / max(len(sample), 1)
        rest = [
            Usage(u.name, round(u.events * scale), round(u.errors * scale), u.busy_time * scale, u.longest)
            for u in usage_of(sample)
        ]
        usage += rest
        slices.append(slice_of(since, until, [*usage_of(shown), *rest]))
    return replace(timeline, usage=tuple(by_name(usage)), slices=tuple(slices), estimated=True)


def longest_running(
    client: Client, queue: str, since: Timestamp, until: Timestamp, count: int = 200
) -> list[EventRow]:
    """The finished events of the period that took longest, longest first, in one request."""
    if not client.profile.compares(DURATION):
        return []
    ran = _Ran(queue, None, math.floor(since), math.ceil(until), client.profile)
    query = f"{ran.query(ran.since - _LOOKBACK, _TIMED)}^{_LONGEST_FIRST}"
    rows = client.rows(TABLE, query, fields=_FIELDS, limit=count, count=False).rows
    events = ran.events(rows)
    _LONGEST_FIRST.check(TABLE, rows)
    return events


def _same(one: str, other: str) -> bool:
    return one.strip().casefold() == other.strip().casefold()
