"""Since when each name's events have waited.

A group's least `process_on` and least `sys_created_on` can come from different rows: a back-dated event
and one that has only just come due look, together, like an event that has waited for days.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple

from monitor.model.snapshot import Snapshot
from monitor.queries.query import UNFINISHED
from monitor.servicenow.api.client import Client
from monitor.servicenow.api.events import CREATED, PROCESS_ON, UPDATED
from monitor.servicenow.api.groups import EventGroup, Line, ask, by_line, least_of, require_within, term
from monitor.servicenow.collect.questions import due_by
from monitor.util.clock import Seconds, Timestamp

NOTICEABLE = 60  # a shorter wait pages nobody

_MOST_CONFIRMED = 16  # what fits one URL
_PLAIN = re.compile(r"[\w.-]([\w .-]{0,98}[\w.-])?", re.ASCII)
_HARMLESS: Seconds = 30


def is_plain(value: str) -> bool:
    """Whether it can stand in a query, and the platform cannot read it as something else."""
    return bool(_PLAIN.fullmatch(value)) and value.upper() not in ("NULL", "NIL")


def estimates(backlog: list[EventGroup]) -> dict[Line, Timestamp]:
    """When the first event of each line was due, if its least times come from one row."""
    return _earliest((group.line, group.due) for group in backlog)


def confirmed(client: Client, backlog: list[EventGroup], now: Timestamp) -> dict[Line, Timestamp]:
    """Makes no request if no estimate is in doubt, one as a rule, and a second if one was wrong."""
    doubted = _first_in_line(group for group in backlog if _in_doubt(group, now))
    suspects = [group for group in backlog if group.line in doubted]
    exact = _earliest_due(client, suspects, attrgetter("due"), now)
    wrong = [group for group in suspects if group.line not in exact]
    return exact | _earliest_due(client, wrong, _due_at_last, now)


def _in_doubt(group: EventGroup, now: Timestamp) -> bool:
    if group.count == 1 or CREATED not in group.least or PROCESS_ON not in group.least:
        return False
    created = group.least[CREATED]
    is_long = now - created > NOTICEABLE and group.greatest[PROCESS_ON] > created
    return is_long and (group.may_mix_rows or not group.claimed)


def _due_at_last(group: EventGroup) -> Timestamp:
    """A time by which one of the group's events was surely due."""
    if CREATED not in group.least or PROCESS_ON not in group.least:
        return group.due
    return min(
        max(group.least[PROCESS_ON], group.greatest[CREATED]),
        max(group.least[CREATED], group.greatest[PROCESS_ON]),
    )


def _first_in_line(groups: Iterable[EventGroup]) -> set[Line]:
    """Times that lie apart are the likeliest to come from two rows; after that, the longest wait."""
    ranked = sorted(groups, key=lambda group: (not group.may_mix_rows, group.due))
    return set(list(dict.fromkeys(group.line for group in ranked))[:_MOST_CONFIRMED])


def _earliest_due(
    client: Client, suspects: list[EventGroup], edge_of: Callable[[EventGroup], Timestamp], now: Timestamp
) -> dict[Line, Timestamp]:
    """The exact due time of each line's first event, for the lines that have one due by their edge.

    Grouping by `process_on` ties the two times to one row. An event that was taken since `now` still counts.
    """
    lines = by_line(suspects)
    edges = _earliest((group.line, min(edge_of(group), now)) for group in suspects)
    by = ["queue", "name", "state", *([] if client.profile.groups_times is False else [PROCESS_ON])]

    def query(batch: Sequence[Line]) -> str:
        return "^NQ".join(
            f"{_named(lines[line])}{UNFINISHED}^OR{term(UPDATED, '>=', now)}^{due_by(edges[line])}"
            f"^{term(CREATED, '>=', least_of(lines[line], CREATED, now))}^{term(CREATED, '<=', edges[line])}"
            for line in batch
        )

    def first_events(batch: Sequence[Line]) -> list[tuple[Line, Timestamp]]:
        groups = ask(client, query(batch), by, least=(CREATED, PROCESS_ON), greatest=(UPDATED,))
        require_within(groups, CREATED, least_of(suspects, CREATED, now), max(edges.values()))
        found = []
        for group in groups:
            for line in batch:
                if line[0] == group.key and group.due <= edges[line]:
                    if group.unfinished and group.line == line:
                        found.append((line, group.due))
                    elif group.greatest.get(UPDATED, 0) >= now:
                        found.append((line, edges[line]))
        return found

    keys = list(lines)
    if client.profile.unions:
        answers = client.in_batches(keys, query, first_events)
    else:  # a request each, so only for those that are likely to be wrong
        answers = [first_events([line]) for line in keys if any(g.may_mix_rows for g in lines[line])]
    return _earliest(each for answer in answers for each in answer)


def _named(groups: list[EventGroup]) -> str:
    """A name that is not plain is left out, which only widens the reply."""
    name, *others = {group.spelling[1] for group in groups}
    return f"name={name}^" if not others and is_plain(name) else ""


def _earliest(times: Iterable[tuple[Line, Timestamp]]) -> dict[Line, Timestamp]:
    earliest: dict[Line, Timestamp] = {}
    for line, time in times:
        earliest[line] = min(time, earliest.get(line, time))
    return earliest


class Claim(NamedTuple):
    """A claimed event, or the first of a group."""

    queue: str
    state: str
    created: Timestamp | None
    updated: Timestamp | None


def by_processors(claims: Iterable[Claim]) -> list[Claim]:
    """An event that is bound to a node is created so."""
    return [claim for claim in claims if claim.updated and not claim.state.startswith("ready.")]


def any_updated(claims: Iterable[Claim]) -> bool:
    return any((claim.updated or 0) > (claim.created or 0) for claim in by_processors(claims))


def ages_may_be_waits(claims: list[Claim], snapshot: Snapshot) -> bool:
    """Whether no claim has a time of its own, and one is no older than waiting would explain."""
    if any_updated(claims):
        return False
    first: dict[str, Timestamp] = {}
    for claim in by_processors(claims):
        first[claim.queue] = min(claim.updated or 0, first.get(claim.queue, snapshot.time))
    for queue, updated in first.items():
        values, age = snapshot.queue_values(queue), snapshot.time - updated
        if values["max_delay"] is not None:
            explained = 2 * values["max_delay"]
        else:  # in a queue that moves, the claimed events are just ahead of the waiting ones
            explained = (values["oldest_wait"] or 0) + snapshot.window if values["finished"] != 0 else 0
        if _HARMLESS < age <= explained:
            return True
    return False
