"""The Aggregate API requests of a check. Each reply is checked against the bounds that were sent."""

from dataclasses import dataclass, replace

from monitor.model.message import message
from monitor.queries.query import FINISHED, UNFINISHED
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.api.events import CREATED, PROCESS_ON, STARTED, UPDATED
from monitor.servicenow.api.groups import (
    BY_STATE,
    FINAL_STATES,
    EventGroup,
    ask,
    due_by,
    not_honoured,
    require_within,
    term,
)
from monitor.servicenow.collect.extent import CreatedRange
from monitor.util.clock import Seconds, Timestamp

_LEAST = (PROCESS_ON, CREATED, UPDATED)  # of the backlog


@dataclass(frozen=True, slots=True)
class Window:
    """A range of whole seconds on the instance's clock, both ends included."""

    first: Timestamp
    last: Timestamp

    @classmethod
    def ending(cls, now: Timestamp, length: Seconds) -> "Window":
        return cls(now - max(round(length), 1) + 1, now)

    def on(self, field: str) -> str:
        return f"{term(field, '>=', self.first)}^{term(field, '<=', self.last)}"


def ended_in(client: Client, window: Window) -> str:
    """Writes the terms for events updated or started in the window, since a finish may not update a row."""
    started = f"^OR{term(STARTED, '>=', window.first)}" if client.profile.compares(STARTED) else ""
    return f"{term(UPDATED, '>=', window.first)}{started}^{term(UPDATED, '<=', window.last)}"


def scan(client: Client, span: CreatedRange) -> list[tuple[Timestamp, Timestamp]]:
    """Reads the first and last creation time of each group of unfinished events, due or not."""
    groups = ask(client, UNFINISHED + span.terms, BY_STATE, least=(CREATED,), greatest=(CREATED,))
    _require_unfinished(groups, span)
    return [(group.least[CREATED], group.greatest[CREATED]) for group in groups if CREATED in group.least]


def unfinished(client: Client, now: Timestamp, span: CreatedRange) -> list[EventGroup]:
    query = f"{UNFINISHED}^{due_by(now)}{span.terms}"
    groups = ask(client, query, BY_STATE, least=_LEAST, greatest=(PROCESS_ON, CREATED))
    require_within(groups, PROCESS_ON, None, now, or_empty=True)
    _require_unfinished(groups, span)
    return groups


def not_started_at(client: Client, time: Timestamp, span: CreatedRange) -> list[EventGroup]:
    """Reads the events that were due and had not started at a past time, in the states that they then had."""
    query = (
        f"{UNFINISHED}^OR{term(UPDATED, '>', time)}^{due_by(time)}{span.terms}^{term(CREATED, '<=', time)}"
    )
    if client.profile.compares(STARTED):
        query += f"^{term(STARTED, '>', time)}^OR{STARTED}ISEMPTY^ORstateNOT INprocessed,error"
    groups = ask(client, query, BY_STATE, least=_LEAST, greatest=(PROCESS_ON, CREATED))
    require_within(groups, PROCESS_ON, None, time, or_empty=True)
    require_within(groups, CREATED, span.first, time)
    return [
        group if group.claimed and group.least.get(UPDATED, 0) <= time else replace(group, state="ready")
        for group in groups
    ]


def running_at(client: Client, time: Timestamp, created_since: Timestamp) -> list[EventGroup]:
    """Reads the events that had started at a past time and finished later, as claimed since their start."""
    if not client.profile.compares(STARTED):
        return []
    created = Window(created_since, time).on(CREATED)
    query = f"{FINISHED}^{term(STARTED, '<=', time)}^{term(UPDATED, '>', time)}^{created}"
    groups = ask(client, query, BY_STATE, least=(*_LEAST, STARTED), greatest=(PROCESS_ON, CREATED))
    require_within(groups, STARTED, None, time)
    return [replace(g, state="queued", least={**g.least, UPDATED: g.least[STARTED]}) for g in groups]


def _require_unfinished(groups: list[EventGroup], span: CreatedRange) -> None:
    require_within(groups, CREATED, span.first, span.last, or_empty=span.last is None)
    if not all(group.unfinished for group in groups):
        raise not_honoured("state")


def ended(client: Client, window: Window, created_since: Timestamp) -> list[EventGroup]:
    """Reads the events that finished in the window, and those that rotation transferred in it."""
    times = (CREATED, UPDATED, PROCESS_ON)
    created = Window(created_since, window.last).on(CREATED)
    query = f"stateIN{','.join(FINAL_STATES)}^{ended_in(client, window)}^{created}"
    groups = ask(
        client, query, BY_STATE, least=times, greatest=(UPDATED, PROCESS_ON, STARTED), durations=True
    )
    require_within(groups, UPDATED, window.first, window.last)
    require_within(groups, CREATED, created_since, None)
    if any(group.unfinished for group in groups):
        raise not_honoured("state")
    if any(group.greatest.get(STARTED, 0) > group.greatest[UPDATED] for group in groups):
        raise ReadError.of("unproven", message("A finished event was last updated before it started."))
    return groups


def transferred(client: Client, now: Timestamp, created_since: Timestamp) -> list[EventGroup]:
    """Reads the originals of due copies. `ended` may miss them, as rotation may not set their update time."""
    query = f"state=transferred^{term(PROCESS_ON, '<=', now)}^{term(CREATED, '>=', created_since)}"
    groups = ask(client, query, BY_STATE, least=(CREATED, PROCESS_ON), greatest=(PROCESS_ON,))
    require_within(groups, CREATED, created_since, None)
    if not all(group.transferred for group in groups):
        raise not_honoured("state")
    return groups


def created(client: Client, window: Window) -> list[EventGroup]:
    times = (CREATED, PROCESS_ON)
    groups = ask(client, window.on(CREATED), BY_STATE, least=times, greatest=times)
    require_within(groups, CREATED, window.first, window.last)
    return groups


def finished_query(window: Window, finished: list[EventGroup]) -> str:
    """Writes the query for these finished events, with the tightest bound on their creation time."""
    return f"{FINISHED}^{window.on(UPDATED)}^{Window(_first_created(finished), window.last).on(CREATED)}"


def starts(client: Client, window: Window, finished: list[EventGroup]) -> list[EventGroup]:
    """Reads the finished events by queue and, where the instance can, by the second in which they started."""
    query, times = finished_query(window, finished), (STARTED, PROCESS_ON, CREATED)
    if client.profile.groups_times is False:
        groups = ask(client, query, ("queue",), least=times, greatest=(STARTED,))
    else:
        groups = ask(client, query, ("queue", STARTED), least=times)
        if any(group.by.get(STARTED) != group.least.get(STARTED) for group in groups):
            text = message("The instance does not group events by the second of their start.")
            raise ReadError.of("unproven", text)
    require_within(groups, CREATED, _first_created(finished), None)
    return groups


def _first_created(groups: list[EventGroup]) -> Timestamp:
    return min(group.least[CREATED] for group in groups)
