"""Since when each name's events have waited.

A group's least `process_on` and least `sys_created_on` can come from different rows: a back-dated event
and one that has only just come due look, together, like an event that has waited for days.
"""

import re
from collections.abc import Callable, Iterable
from operator import attrgetter

from monitor.queries.query import UNFINISHED
from monitor.servicenow.api.client import Client
from monitor.servicenow.api.groups import (
    CREATED,
    PROCESS_ON,
    UPDATED,
    EventGroup,
    Key,
    ask,
    by_key,
    least_of,
    require_within,
    term,
)
from monitor.servicenow.collect.questions import due_by
from monitor.util.clock import Timestamp

NOTICEABLE = 60  # a shorter wait pages nobody

_MOST_CONFIRMED = 16  # what fits one URL
_PLAIN_NAME = re.compile(r"[\w.-]{1,100}", re.ASCII)


def waiting_since(client: Client, backlog: list[EventGroup], now: Timestamp) -> dict[Key, Timestamp]:
    """Makes no request if nothing is in doubt, one as a rule, and a second if an estimate was wrong."""
    waiting = [group for group in backlog if group.waiting]
    estimates = _earliest((group.key, group.due) for group in waiting)
    doubted = _first_in_line(group for group in waiting if _in_doubt(group, now))
    suspects = [group for group in waiting if group.key in doubted]
    confirmed = _earliest_due(client, suspects, attrgetter("due"), now)
    wrong = [group for group in suspects if group.key not in confirmed]
    return estimates | confirmed | _earliest_due(client, wrong, _due_at_last, now)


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
    client: Client, suspects: list[EventGroup], edge_of: Callable[[EventGroup], Timestamp], now: Timestamp
) -> dict[Key, Timestamp]:
    """The exact due time of each name's first event, for the names that have one due by their edge.

    Grouping by `process_on` ties the two times to one row. An event that was taken since `now` still counts.
    """
    if not suspects:
        return {}
    edges = _earliest((group.key, min(edge_of(group), now)) for group in suspects)
    parts = (
        f"{_named(groups)}{UNFINISHED}^OR{term(UPDATED, '>=', now)}^{due_by(edges[key])}"
        f"^{term(CREATED, '>=', least_of(groups, CREATED, now))}^{term(CREATED, '<=', edges[key])}"
        for key, groups in by_key(suspects).items()
    )
    by = ("queue", "name", "state", PROCESS_ON)
    groups = ask(client, "^NQ".join(parts), by, least=(CREATED,), greatest=(UPDATED,))
    require_within(groups, CREATED, least_of(suspects, CREATED, now), max(edges.values()))
    found = []
    for group in groups:
        due = max(group.least[CREATED], group.by.get(PROCESS_ON, 0))
        if group.key in edges and due <= edges[group.key]:
            if group.waiting:
                found.append((group.key, due))
            elif group.greatest.get(UPDATED, 0) >= now:
                found.append((group.key, edges[group.key]))
    return _earliest(found)


def _named(groups: list[EventGroup]) -> str:
    """A name that the platform could read as something else is left out: that only widens the reply."""
    name, *others = {group.spelling[1] for group in groups}
    plain = not others and _PLAIN_NAME.fullmatch(name) and name.upper() not in ("NULL", "NIL")
    return f"name={name}^" if plain else ""


def _earliest(times: Iterable[tuple[Key, Timestamp]]) -> dict[Key, Timestamp]:
    earliest: dict[Key, Timestamp] = {}
    for key, time in times:
        earliest[key] = min(time, earliest.get(key, time))
    return earliest
