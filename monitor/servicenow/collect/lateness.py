"""Finds how late events started, although a query cannot subtract one field from another.

Time is cut into steps. An event that started within a step is surely late if it was due more than
`late_after` before the step began. The query has one clause for each step, joined by AND: those of earlier
steps hold because the event started after them, and those of later steps are only looser.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from math import floor

from monitor.servicenow.api.client import Client
from monitor.servicenow.api.events import CREATED, PROCESS_ON, STARTED
from monitor.servicenow.api.groups import EventGroup, EventKey, ask, require_within, term
from monitor.servicenow.collect.questions import Window
from monitor.servicenow.collect.waits import NOTICEABLE
from monitor.util.clock import Seconds, Timestamp

STEP = 30

_MOST_CONFIRMED = 30
_Step = tuple[Timestamp, Timestamp]


def worst_delays(starts: list[EventGroup]) -> dict[str, Seconds]:
    """Returns each queue's longest delay, from groups of events that started in the same second."""
    worst: dict[str, Seconds] = {}
    for group in starts:
        worst[group.queue] = max(worst.get(group.queue, 0), _delay(group))
    return worst


def confirm_starts(client: Client, finished: str, starts: list[EventGroup]) -> list[EventGroup]:
    """Splits by `process_on` the groups that could give a false worst delay.

    A back-dated and a future-dated event that start together look like one that was hours late. It makes a
    request only if such a group would be its queue's worst.
    """
    sure = worst_delays([group for group in starts if not group.may_mix_rows])
    doubted = [g for g in starts if g.may_mix_rows and _delay(g) > max(sure.get(g.queue, 0), NOTICEABLE)]
    ranked = dict.fromkeys(group.by[STARTED] for group in sorted(doubted, key=_delay, reverse=True))
    seconds = list(ranked)[:_MOST_CONFIRMED]

    def query(batch: Sequence[Timestamp]) -> str:
        return f"{finished}^" + "^OR".join(term(STARTED, "=", second) for second in batch)

    def split(batch: Sequence[Timestamp]) -> list[EventGroup]:
        groups = ask(client, query(batch), ("queue", STARTED, PROCESS_ON), least=(PROCESS_ON, CREATED))
        return [group for group in groups if group.by.get(STARTED) in batch]

    exact = [group for batch in client.in_batches(seconds, query, split) for group in batch]
    answered = {group.by[STARTED] for group in exact}
    return exact + [group for group in starts if group.by.get(STARTED) not in answered]


def _delay(group: EventGroup) -> Seconds:
    return group.by[STARTED] - group.due if STARTED in group.by else 0


def any_late(starts: list[EventGroup], late_after: Seconds) -> bool:
    return any(_delay(group) > late_after for group in starts)


def count_late(
    client: Client, finished: str, starts: list[EventGroup], window: Window, late_after: Seconds
) -> Counter[EventKey]:
    """Counts late events by queue and name. It misses those that were late by less than a step."""
    limit = floor(late_after)  # delays are whole seconds

    def query(steps: Sequence[_Step]) -> str:
        return f"{finished}^{late_query([steps[0][0], *(end for _, end in steps)], limit)}"

    def count(steps: Sequence[_Step]) -> list[EventGroup]:
        groups = ask(client, query(steps), ("queue", "name"), least=(STARTED,), greatest=(STARTED, CREATED))
        require_within(groups, STARTED, steps[0][0], steps[-1][1] - 1)
        require_within(groups, CREATED, None, steps[-1][0] - limit - 1)
        return groups

    late: Counter[EventKey] = Counter()
    for groups in client.in_batches(list(pairwise(_cuts(starts, window, limit))), query, count):
        for group in groups:
            late[group.key] += group.count
    return late


def late_query(cuts: list[Timestamp], late_after: Seconds) -> str:
    """Writes the query for the late events that started between the first cut and the last."""
    clauses = [term(STARTED, ">=", cuts[0]), term(STARTED, "<", cuts[-1])]
    for cut, following in pairwise(cuts):
        later = term(STARTED, ">=", following)
        clauses.append(f"{term(PROCESS_ON, '<', cut - late_after)}^OR{PROCESS_ON}ISEMPTY^OR{later}")
        clauses.append(f"{term(CREATED, '<', cut - late_after)}^OR{later}")
    return "^".join(clauses)


def _cuts(starts: list[EventGroup], window: Window, late_after: Seconds) -> list[Timestamp]:
    """Returns the edges of the steps. One begins only where a late event may have started."""
    seconds = {
        second
        for group in starts
        for second in _seconds(group, window)
        if second - group.least[CREATED] > late_after
    }
    cuts: list[Timestamp] = []
    for second in sorted(seconds):
        if not cuts or second >= cuts[-1] + STEP:
            cuts.append(second)
    return [*cuts, cuts[-1] + STEP] if cuts else []


def _seconds(group: EventGroup, window: Window) -> list[Timestamp]:
    """Lists the seconds in which the group's events may have started: its first, and those in the window."""
    if STARTED in group.by or STARTED not in group.least:
        return [group.by[STARTED]] if STARTED in group.by else []
    first, last = group.least[STARTED], min(group.greatest.get(STARTED, 0), window.last)
    return [first, *range(int(max(first, window.first - STEP)), int(last) + 1)]
