"""Since when each name's events have waited.

A group's least `process_on` and least `sys_created_on` can come from different rows: a back-dated event
and one that has only just come due look, together, like an event that has waited for days.
"""

import re
from collections.abc import Iterable

from monitor.clock import Timestamp
from monitor.servicenow.client import Client
from monitor.servicenow.groups import (
    CREATED,
    PROCESS_ON,
    UPDATED,
    EventGroup,
    Key,
    ask,
    require_within,
    term,
)
from monitor.servicenow.query import UNFINISHED
from monitor.servicenow.questions import due_by

NOTICEABLE = 60  # a shorter wait pages nobody

_MOST_CONFIRMED = 16  # what fits one URL
_PLAIN_NAME = re.compile(r"[\w.-]{1,100}", re.ASCII)


def waiting_since(client: Client, backlog: list[EventGroup], now: Timestamp) -> dict[Key, Timestamp]:
    """Makes no request if nothing is in doubt, one as a rule, and a second if an estimate was wrong."""
    waiting = [group for group in backlog if group.waiting]
    doubted = _first_in_line(group for group in waiting if _in_doubt(group, now))
    since = _earliest((group.key, group.due) for group in waiting if group.key not in doubted)
    suspects = [group for group in waiting if group.key in doubted]
    floors = _earliest((group.key, group.least.get(CREATED, now)) for group in suspects)

    since |= _earliest_due(client, floors, _earliest((g.key, min(g.due, now)) for g in suspects), now)
    wrong = [group for group in suspects if group.key not in since]
    since |= _earliest_due(client, floors, _earliest((g.key, min(_due_at_last(g), now)) for g in wrong), now)
    # A row can be deleted, or updated without a trace, between two requests.
    return _earliest((group.key, _due_at_last(group)) for group in wrong) | since


def _in_doubt(group: EventGroup, now: Timestamp) -> bool:
    if group.count == 1 or CREATED not in group.least or PROCESS_ON not in group.least:
        return False
    created = group.least[CREATED]
    return now - created > NOTICEABLE and group.greatest[PROCESS_ON] > created


def _due_at_last(group: EventGroup) -> Timestamp:
    """A time by which one of the group's events was surely due."""
    if CREATED not in group.least or PROCESS_ON not in group.least:
        return group.due
    return min(
        max(group.least[PROCESS_ON], group.greatest[CREATED]),
        max(group.least[CREATED], group.greatest[PROCESS_ON]),
    )


def _first_in_line(groups: Iterable[EventGroup]) -> set[Key]:
    """Times that lie apart are the likeliest to come from two rows; after that, the longest wait."""
    ranked = sorted(groups, key=lambda g: (abs(g.least[PROCESS_ON] - g.least[CREATED]) <= 1, g.due))
    return set(list(dict.fromkeys(group.key for group in ranked))[:_MOST_CONFIRMED])


def _earliest_due(
    client: Client, floors: dict[Key, Timestamp], edges: dict[Key, Timestamp], now: Timestamp
) -> dict[Key, Timestamp]:
    """The exact due time of each name's first event, for the names that have one due by their edge.

    Grouping by `process_on` ties the two times to one row. An event that was taken since `now` still counts.
    """
    if not edges:
        return {}
    parts = (
        f"{_named(name)}{UNFINISHED}^OR{term(UPDATED, '>=', now)}^{due_by(edge)}"
        f"^{term(CREATED, '>=', floors[queue, name])}^{term(CREATED, '<=', edge)}"
        for (queue, name), edge in edges.items()
    )
    by = ("queue", "name", "state", PROCESS_ON)
    groups = ask(client, "^NQ".join(parts), by, least=(CREATED,), greatest=(UPDATED,))
    require_within(groups, CREATED, min(floors.values()), max(edges.values()))
    found = []
    for group in groups:
        due = max(group.least[CREATED], group.by.get(PROCESS_ON, 0))
        if group.key in edges and due <= edges[group.key]:
            if group.waiting:
                found.append((group.key, due))
            elif group.greatest.get(UPDATED, 0) >= now:
                found.append((group.key, edges[group.key]))
    return _earliest(found)


def _named(name: str) -> str:
    """A name that the platform could read as something else is left out: that only widens the reply."""
    return f"name={name}^" if _PLAIN_NAME.fullmatch(name) and name not in ("null", "nil") else ""


def _earliest(times: Iterable[tuple[Key, Timestamp]]) -> dict[Key, Timestamp]:
    earliest: dict[Key, Timestamp] = {}
    for key, time in times:
        earliest[key] = min(time, earliest.get(key, time))
    return earliest
