"""Measures one short stretch of finished events both ways: from their rows, and through the Aggregate API."""

from collections.abc import Sequence
from dataclasses import replace

from monitor.model.events import EventRow
from monitor.model.message import message
from monitor.model.tallying import measure
from monitor.queries.query import FINISHED
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.api.events import COLUMNS, CREATED, PROCESS_ON, STARTED, TABLE, UPDATED, read_event
from monitor.servicenow.api.groups import EventGroup, ask, by_key, queue_key, term
from monitor.servicenow.api.profile import Profile
from monitor.util.clock import Seconds, Timestamp

SAMPLE = 200
_MOST_ROWS = 1500
_LONGEST_STRETCH: Seconds = 3600


def finish_updates(rows: Sequence[EventRow]) -> bool | None:
    """Whether a finish sets `sys_updated_on`. None if every event ended in the second of its claim."""
    changes = [row.updated - row.processed for row in rows if row.finished and row.updated and row.processed]
    if sum(change < 0 for change in changes) > 1:  # one row may have been written by a script
        return False
    return True if any(change > 0 for change in changes) else None


def compare(client: Client, newest: Sequence[EventRow], read_at: Timestamp) -> Profile:
    """The client's profile with what the comparison showed. `newest` are finished events, just read."""
    profile = client.profile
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
    groups = ask(client, query, ("queue", "name", "state"), least=(CREATED, PROCESS_ON), durations=True)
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
    from_rows = {
        (queue_key(queue), name.lower()): (each.finished, each.errors, each.busy_time, each.max_duration)
        for queue, names in measure(rows, end, end).events.items()
        for name, each in names.items()
    }
    aggregated = {
        key: (
            sum(group.count for group in same),
            sum(group.count for group in same if group.state == "error"),
            round(sum(group.busy_time for group in same), 3),
            max(group.max_duration for group in same),
        )
        for key, same in by_key(groups).items()
    }
    least = {time for group in groups for time in group.least.values()}
    return aggregated == from_rows and least <= {
        time for row in rows for time in (row.created, row.process_on)
    }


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
