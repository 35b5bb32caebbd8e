"""Corrects waits and counts for rotation, which copies each waiting event with a new creation time."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import inf

from monitor.model.events import COPYING
from monitor.servicenow.api.events import CREATED, PROCESS_ON, UPDATED
from monitor.servicenow.api.groups import Cohort, EventGroup, EventKey, by_cohort, by_key, least_of
from monitor.servicenow.collect.waits import NOTICEABLE
from monitor.util.clock import DAY, Timestamp

_MOST_REMEMBERED = 100


@dataclass(frozen=True)
class Waits:
    """The longest waits that a check saw, each as a queue, an event name and when the wait began."""

    at: Timestamp = 0
    waits: tuple[tuple[str, str, Timestamp], ...] = ()
    claims: tuple[tuple[str, str, Timestamp], ...] = ()
    others: Timestamp | None = None  # no wait that is left out began earlier
    copied: tuple[Timestamp, Timestamp] | None = None  # the creation times of the copies among them


def carry_waits(
    since: dict[Cohort, Timestamp],
    backlog: list[EventGroup],
    ended: list[EventGroup] | None,
    now: Timestamp,
    last: Waits,
    transferred_since: Callable[[Timestamp], list[EventGroup] | None],
) -> tuple[dict[Cohort, Timestamp], Waits] | None:
    """Dates the wait of copied events from their originals, and returns what the next check needs as `last`.

    `transferred_since` costs a request, so it is called only if a long wait is in doubt. If it returns None,
    so does this.
    """
    waits, claims = ({(queue, name): due for queue, name, due in each} for each in (last.waits, last.claims))
    ended_by_key = by_key(ended or [])
    carried = dict(since)
    copied = []
    doubted: dict[Cohort, tuple[Timestamp, Timestamp]] = {}
    for cohort, groups in by_cohort(backlog).items():
        key, claimed = cohort
        due, created = waits.get(key, last.others), least_of(groups, CREATED, now)
        if claimed and key in claims:  # it may have been waiting then, or claimed already
            due = min(claims[key], due or inf)
        process_on = least_of(groups, PROCESS_ON, -inf)
        if due is None or max(due, process_on) >= created:
            continue
        first, final = last.copied or (inf, -inf)
        if first <= created <= final:
            origin: Timestamp | None = due
        elif created >= last.at - COPYING:
            origin = _origin(ended_by_key.get(key, []), due, created, process_on, last.at)
        else:
            origin = None
        if origin is not None:
            carried[cohort] = min(since[cohort], max(origin, process_on))
            copied.append(created)
        elif min(last.at - due, created - process_on) > NOTICEABLE and process_on <= last.at:
            doubted[cohort] = due, process_on
    if doubted:
        # A row that waits is copied daily, so none was created over a day before it came due.
        originals = transferred_since(min(due for due, _ in doubted.values()) - DAY)
        if originals is None:
            return None
        for cohort, origin in _origins(by_key(originals), doubted):
            carried[cohort] = min(carried[cohort], origin)
    return carried, _to_remember(carried, copied, now)


def _origins(
    originals: dict[EventKey, list[EventGroup]], doubted: dict[Cohort, tuple[Timestamp, Timestamp]]
) -> Iterator[tuple[Cohort, Timestamp]]:
    for cohort, (due, process_on) in doubted.items():
        for group in originals.get(cohort[0], []):
            if _holds_original(group, process_on):
                yield cohort, max(due, process_on, group.least[CREATED])


def _origin(
    ended: list[EventGroup], due: Timestamp, created: Timestamp, process_on: Timestamp, seen_at: Timestamp
) -> Timestamp | None:
    """Returns when the originals began to wait, or None if these rows are new, back-dated events."""
    for group in ended:
        if _was_moved_at(group, created):
            return max(due, group.least[CREATED])
    # With no trace of the originals, trust only a real wait whose event cannot have finished.
    could_be_it = (g.least[CREATED] <= due and g.greatest[UPDATED] >= seen_at for g in ended if g.finished)
    return due if seen_at - due > NOTICEABLE and process_on <= due and not any(could_be_it) else None


def _was_moved_at(group: EventGroup, time: Timestamp) -> bool:
    """Whether rotation transferred the group at this time. A row that was never updated cannot show it."""
    if not group.transferred or group.least[UPDATED] == group.least[CREATED]:
        return False
    return group.least[UPDATED] - COPYING <= time <= group.greatest[UPDATED] + COPYING


def _holds_original(group: EventGroup, process_on: Timestamp) -> bool:
    return group.least.get(PROCESS_ON, inf) <= process_on <= group.greatest.get(PROCESS_ON, -inf)


def _to_remember(since: dict[Cohort, Timestamp], copied: list[Timestamp], now: Timestamp) -> Waits:
    ranked = sorted(since.items(), key=lambda item: item[1])
    longest = ranked[:_MOST_REMEMBERED]
    return Waits(
        at=now,
        waits=tuple((*key, due) for (key, claimed), due in longest if not claimed),
        claims=tuple((*key, due) for (key, claimed), due in longest if claimed),
        others=ranked[_MOST_REMEMBERED][1] if len(ranked) > _MOST_REMEMBERED else None,
        copied=(min(copied), max(copied) + COPYING) if copied else None,
    )


def count_created(created: list[EventGroup], ended: list[EventGroup]) -> Counter[EventKey]:
    """Counts new events, without transferred rows and the copies of events from before the window."""
    moved = by_key(group for group in ended if group.transferred)
    counts: Counter[EventKey] = Counter()
    for key, groups in by_key(created).items():
        live = [group for group in groups if not group.transferred]
        counts[key] = sum(group.count for group in live)
        originals = moved.get(key, [])
        if _process_on_limits(live) & _process_on_limits(originals):
            older = sum(g.count for g in originals) - sum(g.count for g in groups if g.transferred)
            counts[key] -= min(max(older, 0), counts[key])
    return counts


def _process_on_limits(groups: list[EventGroup]) -> set[Timestamp]:
    """Returns the groups' first and last `process_on`. Copies keep it, so it ties them to their originals."""
    return {ends[PROCESS_ON] for g in groups for ends in (g.least, g.greatest) if PROCESS_ON in ends}
