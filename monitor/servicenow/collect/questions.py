"""The questions that a check asks about events. Each reply is held against the bounds that were sent."""

from dataclasses import dataclass

from monitor.queries.query import FINISHED, UNFINISHED
from monitor.servicenow.api.client import Client
from monitor.servicenow.api.groups import (
    CREATED,
    DAY,
    FINAL_STATES,
    PROCESS_ON,
    STARTED,
    UPDATED,
    EventGroup,
    ask,
    not_honoured,
    require_within,
    term,
)
from monitor.util.clock import Seconds, Timestamp

_BY_STATE = ("queue", "name", "state")
_SHARDS = 7


@dataclass(frozen=True, slots=True)
class Window:
    """Whole seconds on the instance's clock, both ends included."""

    first: Timestamp
    last: Timestamp

    @classmethod
    def ending(cls, now: Timestamp, length: Seconds) -> "Window":
        return cls(now - max(round(length), 1) + 1, now)

    def on(self, field: str) -> str:
        return f"{term(field, '>=', self.first)}^{term(field, '<=', self.last)}"


def due_by(time: Timestamp) -> str:
    return f"{term(PROCESS_ON, '<=', time)}^OR{PROCESS_ON}ISEMPTY"


def unfinished(client: Client, now: Timestamp) -> list[EventGroup]:
    """Has no bound on creation, since stuck claims stay in old shards."""
    return _unfinished(client, now, "")


def unfinished_by_day(client: Client, now: Timestamp) -> list[EventGroup]:
    """The same rows, in requests that each scan about one shard.

    Oldest first, so that an event which rotation moves meanwhile is met twice rather than never.
    """
    cuts = [now - days * DAY for days in range(_SHARDS - 1, 0, -1)]
    groups = []
    for first, end in zip([None, *cuts], [*cuts, None], strict=True):
        bound = "" if first is None else f"^{term(CREATED, '>=', first)}"
        bound += "" if end is None else f"^{term(CREATED, '<', end)}"
        day = _unfinished(client, now, bound + (f"^OR{CREATED}ISEMPTY" if first is None else ""))
        require_within(day, CREATED, first, None if end is None else end - 1, or_empty=first is None)
        groups += day
    return groups


def _unfinished(client: Client, now: Timestamp, bound: str) -> list[EventGroup]:
    groups = ask(
        client,
        f"{UNFINISHED}^{due_by(now)}{bound}",
        _BY_STATE,
        least=(PROCESS_ON, CREATED, UPDATED),
        greatest=(PROCESS_ON, CREATED),
    )
    require_within(groups, PROCESS_ON, None, now, or_empty=True)
    if any(group.state in FINAL_STATES for group in groups):
        raise not_honoured("state")
    return groups


def ended(client: Client, window: Window, created_since: Timestamp) -> list[EventGroup]:
    """Finished events, and beside them the transferred ones, which tell of a rotation."""
    times = (CREATED, UPDATED, PROCESS_ON)
    query = f"stateIN{','.join(FINAL_STATES)}^{window.on(UPDATED)}^{term(CREATED, '>=', created_since)}"
    groups = ask(client, query, _BY_STATE, least=times, greatest=(UPDATED, PROCESS_ON), durations=True)
    require_within(groups, UPDATED, window.first, window.last)
    require_within(groups, CREATED, created_since, None)
    if any(group.state not in FINAL_STATES for group in groups):
        raise not_honoured("state")
    return groups


def transferred(client: Client, now: Timestamp, created_since: Timestamp) -> list[EventGroup]:
    """The originals of due copies. Nothing says that rotation sets their update time, as `ended` needs."""
    query = f"state=transferred^{term(PROCESS_ON, '<=', now)}^{term(CREATED, '>=', created_since)}"
    groups = ask(client, query, _BY_STATE, least=(CREATED, PROCESS_ON), greatest=(PROCESS_ON,))
    require_within(groups, CREATED, created_since, None)
    if not all(group.transferred for group in groups):
        raise not_honoured("state")
    return groups


def created(client: Client, window: Window) -> list[EventGroup]:
    times = (CREATED, PROCESS_ON)
    groups = ask(client, window.on(CREATED), _BY_STATE, least=times, greatest=times)
    require_within(groups, CREATED, window.first, window.last)
    return groups


def finished_query(window: Window, finished: list[EventGroup]) -> str:
    """The finished events again, under the tightest bound on creation that holds them all."""
    return f"{FINISHED}^{window.on(UPDATED)}^{term(CREATED, '>=', _first_created(finished))}"


def starts(client: Client, window: Window, finished: list[EventGroup]) -> list[EventGroup]:
    """The finished events by the second in which they started."""
    groups = ask(client, finished_query(window, finished), ("queue", STARTED), least=(PROCESS_ON, CREATED))
    require_within(groups, CREATED, _first_created(finished), None)
    return groups


def _first_created(groups: list[EventGroup]) -> Timestamp:
    return min(group.least[CREATED] for group in groups)
