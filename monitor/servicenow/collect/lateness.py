"""How late events started, from an instance that cannot subtract one field from another in minutes.

The time axis is cut into steps. An event that started within a step is surely late if it was due more than
`late_after` before the step began. One clause a step says so, and the clauses are joined by AND: those of
earlier steps hold because the event started after them, and those of later steps are only looser.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from math import floor

from monitor.queries.query import LONGEST_QUERY, encoded_length
from monitor.servicenow.api.client import Client
from monitor.servicenow.api.groups import (
    CREATED,
    PROCESS_ON,
    STARTED,
    EventGroup,
    Key,
    ask,
    require_within,
    term,
)
from monitor.util.clock import Seconds, Timestamp

STEP = 30


def worst_delays(starts: list[EventGroup]) -> dict[str, Seconds]:
    worst: dict[str, Seconds] = {}
    for group in starts:
        if STARTED in group.by:
            worst[group.queue] = max(worst.get(group.queue, 0), group.by[STARTED] - group.due)
    return worst


def any_late(starts: list[EventGroup], late_after: Seconds) -> bool:
    return any(delay > late_after for delay in worst_delays(starts).values())


def count_late(client: Client, finished: str, starts: list[EventGroup], late_after: Seconds) -> Counter[Key]:
    """For when `any_late`. Never too many: it misses only events that were late by less than a step."""
    late: Counter[Key] = Counter()
    limit = floor(late_after)  # delays are whole seconds
    for cuts in _flights(finished, _cuts(starts, limit), limit):
        query = f"{finished}^{staircase(cuts, limit)}"
        groups = ask(client, query, ("queue", "name"), least=(STARTED,), greatest=(STARTED, CREATED))
        require_within(groups, STARTED, cuts[0], cuts[-1] - 1)
        require_within(groups, CREATED, None, cuts[-2] - limit - 1)
        for group in groups:
            late[group.key] += group.count
    return late


def staircase(cuts: list[Timestamp], late_after: Seconds) -> str:
    """The late events among those that started from the first cut until the last."""
    clauses = [term(STARTED, ">=", cuts[0]), term(STARTED, "<", cuts[-1])]
    for cut, following in pairwise(cuts):
        later = term(STARTED, ">=", following)
        clauses.append(f"{term(PROCESS_ON, '<', cut - late_after)}^OR{PROCESS_ON}ISEMPTY^OR{later}")
        clauses.append(f"{term(CREATED, '<', cut - late_after)}^OR{later}")
    return "^".join(clauses)


def _cuts(starts: list[EventGroup], late_after: Seconds) -> list[Timestamp]:
    """Steps begin only where a late event may have started, which includes times before the window."""
    seconds = {
        group.by[STARTED]
        for group in starts
        if STARTED in group.by and group.by[STARTED] - group.least[CREATED] > late_after
    }
    cuts: list[Timestamp] = []
    for second in sorted(seconds):
        if not cuts or second >= cuts[-1] + STEP:
            cuts.append(second)
    return [*cuts, cuts[-1] + STEP]


def _flights(finished: str, cuts: list[Timestamp], late_after: Seconds) -> Iterator[list[Timestamp]]:
    """The cuts in runs that each fit a URL. A run begins where the one before it ends."""
    one, two = (encoded_length(f"{finished}^{staircase([cuts[0]] * count, late_after)}") for count in (2, 3))
    steps = 1 + (LONGEST_QUERY - one) // (two - one)
    for first in range(0, len(cuts) - 1, steps):
        yield cuts[first : first + steps + 1]
