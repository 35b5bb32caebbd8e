"""Measures some finished events and the backlog both ways: from rows, and through the Aggregate API."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf
from typing import NamedTuple

from monitor.model.events import EventRow
from monitor.model.message import message
from monitor.model.tallying import measure
from monitor.queries.query import FINISHED, UNFINISHED
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.api.events import COLUMNS, CREATED, PROCESS_ON, STARTED, TABLE, UPDATED, read_event
from monitor.servicenow.api.groups import (
    BY_STATE,
    EventGroup,
    EventKey,
    ask,
    by_key,
    due_by,
    least_of,
    queue_key,
    term,
)
from monitor.servicenow.api.profile import Profile
from monitor.util.clock import HOUR, Seconds, Timestamp

SAMPLE = 200
SETTLED: Seconds = 60  # by this age an event's row is surely committed
_MOST_ROWS = 1500
_LONGEST_STRETCH: Seconds = HOUR
_BACKLOG_REACH: Seconds = 6 * HOUR  # no further than every check reads


def finish_updates(rows: Sequence[EventRow]) -> bool | None:
    """Whether a finish sets `sys_updated_on`. None if every event ended in the second of its claim."""
    changes = [row.updated - row.processed for row in rows if row.finished and row.updated and row.processed]
    if sum(change < 0 for change in changes) > 1:  # one row may have been written by a script
        return False
    return True if any(change > 0 for change in changes) else None


def compare(client: Client, newest: Sequence[EventRow], read_at: Timestamp) -> Profile:
    """The client's profile with what the comparison showed. `newest` are finished events, just read."""
    profile = replace(client.profile, compared_backlog=_compare_backlog(client, read_at))
    times = [row.created for row in newest if row.finished and row.created is not None]
    if not times:
        return profile
    # A full sample may end within its oldest second, and an event that finished since is not in it.
    last = max(times)
    first = max(min(min(times) + (len(newest) >= SAMPLE), last), last - _LONGEST_STRETCH)
    query = (
        f"{FINISHED}^{term(CREATED, '>=', first)}^{term(CREATED, '<=', last)}^{term(UPDATED, '<', read_at)}"
    )
    rows = [
        row
        for row in newest
        if row.finished and first <= (row.created or 0) and 0 < (row.updated or 0) < read_at
    ]
    groups = ask(client, query, BY_STATE, least=(CREATED, PROCESS_ON), durations=True)
    counted = sum(group.count for group in groups)
    if not _agree(groups, rows):
        page = client.rows(TABLE, query, fields=COLUMNS, limit=_MOST_ROWS)
        rows = list(map(read_event, page.rows))
        # An ACL may hide rows that both APIs count. Then the counts are all that can be compared.
        if not (_agree(groups, rows) or len(rows) < counted == page.total):
            text = message(
                "The Aggregate API's figures for %(counted)s events differ from their %(rows)s rows.",
                counted=counted,
                rows=len(rows),
            )
            raise ReadError.of("unproven", text)
    return replace(profile, compared=counted, groups_times=_groups_times(client, query) if counted else None)


def _agree(groups: list[EventGroup], rows: Sequence[EventRow]) -> bool:
    end = max((row.ended or 0 for row in rows), default=0)
    from_rows: dict[EventKey, tuple[float, ...]] = {
        (queue_key(queue), name.lower()): (each.finished, each.errors, each.busy_time, each.max_duration)
        for queue, names in measure(rows, end, end).events.items()
        for name, each in names.items()
    }
    aggregated: dict[EventKey, tuple[float, ...]] = {
        key: (
            sum(group.count for group in same),
            sum(group.count for group in same if group.state == "error"),
            round(sum(group.busy_time for group in same), 3),
            max(group.max_duration for group in same),
        )
        for key, same in by_key(groups).items()
    }
    # A sum cannot leave out a negative duration, as the rows do. Of such names only the counts are compared.
    for key in {(queue_key(row.queue), row.name.lower()) for row in rows if (row.duration or 0) < 0}:
        from_rows[key], aggregated[key] = from_rows.get(key, ())[:2], aggregated.get(key, ())[:2]
    least = {time for group in groups for time in group.least.values()}
    return aggregated == from_rows and least <= {
        time for row in rows for time in (row.created, row.process_on)
    }


class _Backlog(NamedTuple):
    """What the backlog and the oldest wait are worked out from."""

    events: int
    first_created: Timestamp
    first_process_on: Timestamp | None  # None: not all rows were read


def _compare_backlog(client: Client, read_at: Timestamp) -> int:
    """Raises unless both APIs find the same backlog. Returns the number of events that were compared."""
    settled = read_at - SETTLED
    created = f"{term(CREATED, '>=', read_at - _BACKLOG_REACH)}^{term(CREATED, '<=', settled)}"
    query = f"{UNFINISHED}^{due_by(settled)}^{created}"
    before = _listed_backlog(client, query)
    if before is None or not before.events:
        return 0
    groups = ask(client, query, BY_STATE, least=(CREATED, PROCESS_ON))
    counted = _Backlog(
        sum(group.count for group in groups), *(least_of(groups, name, inf) for name in (CREATED, PROCESS_ON))
    )
    if not _lies_between(before, counted, before):
        # These events can only finish, so a true answer lies between the rows before it and those after it.
        after = _listed_backlog(client, query)
        if after is None:
            return 0
        if not _lies_between(before, counted, after):
            text = message(
                "The Aggregate API's backlog or oldest wait differs from that of the %(rows)s rows.",
                rows=before.events,
            )
            raise ReadError.of("unproven", text)
    return counted.events


def _listed_backlog(client: Client, query: str) -> _Backlog | None:
    """Reads the backlog's count and its oldest rows. Returns None if an ACL hides some of those."""
    page = client.rows(TABLE, f"{query}^ORDERBY{CREATED}", fields=COLUMNS, limit=SAMPLE)
    if page.total is None or len(page.rows) < min(page.total, SAMPLE):
        return None
    rows = list(map(read_event, page.rows))
    created, process_on = (
        min(filter(None, times), default=inf)
        for times in ([row.created for row in rows], [row.process_on for row in rows])
    )
    return _Backlog(page.total, created, process_on if page.total <= SAMPLE else None)


def _lies_between(before: _Backlog, counted: _Backlog, after: _Backlog) -> bool:
    return all(
        one is None or other is None or min(one, other) <= (value or 0) <= max(one, other)
        for one, value, other in zip(before, counted, after, strict=True)
    )


def _groups_times(client: Client, query: str) -> bool | None:
    if STARTED in client.profile.hidden:
        return None
    try:
        groups = ask(client, query, (STARTED,), least=(STARTED,), greatest=(STARTED,))
    except ReadError as error:
        if error.is_refusal or error.is_garbled:
            return False
        raise
    exact = [
        group.by.get(STARTED) == group.least[STARTED] == group.greatest[STARTED]
        for group in groups
        if STARTED in group.least
    ]
    return all(exact) if exact else None
