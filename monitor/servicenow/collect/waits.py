"""Finds how long each name's events have waited, and whether the ages of claims can be trusted.

A group's least `process_on` and least `sys_created_on` can come from different rows: a back-dated event and
one that has only just come due look, together, like an event that has waited for days.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import NamedTuple, TypeVar

from monitor.model.snapshot import Snapshot
from monitor.queries.query import UNFINISHED
from monitor.servicenow.api.client import Client
from monitor.servicenow.api.events import CREATED, PROCESS_ON, UPDATED
from monitor.servicenow.api.groups import (
    BY_STATE,
    Cohort,
    EventGroup,
    ask,
    by_cohort,
    due_by,
    least_of,
    require_within,
    term,
)
from monitor.util.clock import Seconds, Timestamp

Key = TypeVar("Key")

NOTICEABLE = 60  # a shorter wait pages nobody

_MOST_CONFIRMED = 16  # what fits one URL
_PLAIN = re.compile(r"[\w.-]([\w .-]{0,98}[\w.-])?", re.ASCII)
_HARMLESS: Seconds = 30


def is_plain(value: str) -> bool:
    """Whether a value is safe in a query: the platform cannot read it as an operator or a keyword."""
    return bool(_PLAIN.fullmatch(value)) and value.upper() not in ("NULL", "NIL")


def estimates(backlog: list[EventGroup]) -> dict[Cohort, Timestamp]:
    """Estimates when each cohort's first event was due, as if its least times came from one row."""
    return _earliest((group.cohort, group.due) for group in backlog)


def confirmed(client: Client, backlog: list[EventGroup], now: Timestamp) -> dict[Cohort, Timestamp]:
    """Reads the exact due time of the cohorts whose estimate is in doubt, usually in one request."""
    doubted = _most_doubted(group for group in backlog if _in_doubt(group, now))
    suspects = [group for group in backlog if group.cohort in doubted]
    exact = _earliest_due(client, suspects, attrgetter("due"), now)
    wrong = [group for group in suspects if group.cohort not in exact]
    return exact | _earliest_due(client, wrong, _due_at_last, now)


def _in_doubt(group: EventGroup, now: Timestamp) -> bool:
    if group.count == 1 or CREATED not in group.least or PROCESS_ON not in group.least:
        return False
    created = group.least[CREATED]
    is_long = now - created > NOTICEABLE and group.greatest[PROCESS_ON] > created
    return is_long and (group.may_mix_rows or not group.claimed)


def _due_at_last(group: EventGroup) -> Timestamp:
    """Returns a time by which one of the group's events was surely due."""
    if CREATED not in group.least or PROCESS_ON not in group.least:
        return group.due
    return min(
        max(group.least[PROCESS_ON], group.greatest[CREATED]),
        max(group.least[CREATED], group.greatest[PROCESS_ON]),
    )


def _most_doubted(groups: Iterable[EventGroup]) -> set[Cohort]:
    """Picks the cohorts to confirm: first those whose times may be from two rows, then the longest waits."""
    ranked = sorted(groups, key=lambda group: (not group.may_mix_rows, group.due))
    return set(list(dict.fromkeys(group.cohort for group in ranked))[:_MOST_CONFIRMED])


def _earliest_due(
    client: Client, suspects: list[EventGroup], edge_of: Callable[[EventGroup], Timestamp], now: Timestamp
) -> dict[Cohort, Timestamp]:
    """Reads when each cohort's first event was due, if that was no later than `edge_of` gives.

    Grouping by `process_on` ties the two times to one row. An event that was taken since `now` still counts.
    """
    cohorts = by_cohort(suspects)
    edges = _earliest((group.cohort, min(edge_of(group), now)) for group in suspects)
    by = [*BY_STATE, *([] if client.profile.groups_times is False else [PROCESS_ON])]

    def query(batch: Sequence[Cohort]) -> str:
        return "^NQ".join(
            f"{_named(cohorts[cohort])}{UNFINISHED}^OR{term(UPDATED, '>=', now)}^{due_by(edges[cohort])}"
            f"^{term(CREATED, '>=', least_of(cohorts[cohort], CREATED, now))}"
            f"^{term(CREATED, '<=', edges[cohort])}"
            for cohort in batch
        )

    def first_events(batch: Sequence[Cohort]) -> list[tuple[Cohort, Timestamp]]:
        groups = ask(client, query(batch), by, least=(CREATED, PROCESS_ON), greatest=(UPDATED,))
        require_within(groups, CREATED, least_of(suspects, CREATED, now), max(edges.values()))
        found = []
        for group in groups:
            for cohort in batch:
                if cohort[0] == group.key and group.due <= edges[cohort]:
                    if group.unfinished and group.cohort == cohort:
                        found.append((cohort, group.due))
                    elif group.greatest.get(UPDATED, 0) >= now:
                        found.append((cohort, edges[cohort]))
        return found

    keys = list(cohorts)
    if client.profile.unions:
        answers = client.in_batches(keys, query, first_events)
    else:  # a request each, so only for those that are likely to be wrong
        answers = [first_events([cohort]) for cohort in keys if any(g.may_mix_rows for g in cohorts[cohort])]
    return _earliest(each for answer in answers for each in answer)


def _named(groups: list[EventGroup]) -> str:
    """Writes a term for the name if it is safe in a query. Without it the reply only has more groups."""
    name, *others = {group.spelling[1] for group in groups}
    return f"name={name}^" if not others and is_plain(name) else ""


def _earliest(times: Iterable[tuple[Key, Timestamp]]) -> dict[Key, Timestamp]:
    earliest: dict[Key, Timestamp] = {}
    for key, time in times:
        earliest[key] = min(time, earliest.get(key, time))
    return earliest


class Claim(NamedTuple):
    """A claimed event, or the oldest of a group of them."""

    queue: str
    state: str
    created: Timestamp | None
    updated: Timestamp | None


def ages_may_be_waits(claims: list[Claim], snapshot: Snapshot) -> bool:
    """Whether claiming seems not to update a row, so that a claim's age may only be the event's wait."""
    # Only the claims that a processor made can tell. An event that is bound to a node is created as claimed.
    made = [claim for claim in claims if claim.updated and not claim.state.startswith("ready.")]
    if any((claim.updated or 0) > (claim.created or 0) for claim in made):
        return False
    for queue, updated in _earliest((claim.queue, claim.updated or 0) for claim in made).items():
        values, age = snapshot.queue_values(queue), snapshot.time - updated
        if values["max_delay"] is not None:
            explained = 2 * values["max_delay"]
        else:  # in a queue that moves, the claimed events are just ahead of the waiting ones
            explained = (values["oldest_wait"] or 0) + snapshot.window if values["finished"] != 0 else 0
        if _HARMLESS < age <= explained:
            return True
    return False
