"""Sees through shard rotation, which copies each waiting event to a row with a new creation time."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import inf

from monitor.model.events import COPYING
from monitor.servicenow.api.events import CREATED, PROCESS_ON, UPDATED
from monitor.servicenow.api.groups import EventGroup, Key, Line, by_key, by_line, least_of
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
    since: dict[Line, Timestamp],
    backlog: list[EventGroup],
    ended: list[EventGroup] | None,
    now: Timestamp,
    last: Waits,
    transferred_since: Callable[[Timestamp], list[EventGroup] | None],
) -> tuple[dict[Line, Timestamp], Waits] | None:
    """Lets a wait that the last check saw go on counting. Also gives what the next check needs as `last`.

    `transferred_since` costs a request, so it is called only if a real wait is left in doubt. If it has no
    answer, neither has this.
    """
    waits, claims = ({(queue, name): due for queue, name, due in each} for each in (last.waits, last.claims))
    ended_by_key = by_key(ended or [])
    carried = dict(since)
    copied = []
    doubted: dict[Line, tuple[Timestamp, Timestamp]] = {}
    for line, groups in by_line(backlog).items():
        key, claimed = line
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
            carried[line] = min(since[line], max(origin, process_on))
            copied.append(created)
        elif min(last.at - due, created - process_on) > NOTICEABLE and process_on <= last.at:
            doubted[line] = due, process_on
    if doubted:
        # A row that waits is copied daily, so none was created over a day before it came due.
        originals = transferred_since(min(due for due, _ in doubted.values()) - DAY)
        if originals is None:
            return None
        for line, origin in _origins(by_key(originals), doubted):
            carried[line] = min(carried[line], origin)
    return carried, _to_remember(carried, copied, now)


def _origins(
    originals: dict[Key, list[EventGroup]], doubted: dict[Line, tuple[Timestamp, Timestamp]]
) -> Iterator[tuple[Line, Timestamp]]:
    for line, (due, process_on) in doubted.items():
        for group in originals.get(line[0], []):
            if _holds_original(group, process_on):
                yield line, max(due, process_on, group.least[CREATED])


def _origin(
    ended: list[EventGroup], due: Timestamp, created: Timestamp, process_on: Timestamp, seen_at: Timestamp
) -> Timestamp | None:
    """Since when the originals waited, or None if these rows are no copies but new, back-dated events."""
    for group in ended:
        if _was_moved_at(group, created):
            return max(due, group.least[CREATED])
    # With no trace of the originals, trust only a real wait whose event cannot have finished.
    could_be_it = (g.least[CREATED] <= due and g.greatest[UPDATED] >= seen_at for g in ended if g.finished)
    return due if seen_at - due > NOTICEABLE and process_on <= due and not any(could_be_it) else None


def _was_moved_at(group: EventGroup, time: Timestamp) -> bool:
    """An original whose update time is still its creation time does not say when it was moved."""
    if not group.transferred or group.least[UPDATED] == group.least[CREATED]:
        return False
    return group.least[UPDATED] - COPYING <= time <= group.greatest[UPDATED] + COPYING


def _holds_original(group: EventGroup, process_on: Timestamp) -> bool:
    return group.least.get(PROCESS_ON, inf) <= process_on <= group.greatest.get(PROCESS_ON, -inf)


def _to_remember(since: dict[Line, Timestamp], copied: list[Timestamp], now: Timestamp) -> Waits:
    ranked = sorted(since.items(), key=lambda item: item[1])
    longest = ranked[:_MOST_REMEMBERED]
    return Waits(
        at=now,
        waits=tuple((*key, due) for (key, claimed), due in longest if not claimed),
        claims=tuple((*key, due) for (key, claimed), due in longest if claimed),
        others=ranked[_MOST_REMEMBERED][1] if len(ranked) > _MOST_REMEMBERED else None,
        copied=(min(copied), max(copied) + COPYING) if copied else None,
    )


def count_created(created: list[EventGroup], ended: list[EventGroup]) -> Counter[Key]:
    """New events: neither transferred rows, nor the copies of events from before the window."""
    moved = by_key(group for group in ended if group.transferred)
    counts: Counter[Key] = Counter()
    for key, groups in by_key(created).items():
        live = [group for group in groups if not group.transferred]
        counts[key] = sum(group.count for group in live)
        originals = moved.get(key, [])
        if _marks(live) & _marks(originals):
            older = sum(g.count for g in originals) - sum(g.count for g in groups if g.transferred)
            counts[key] -= min(max(older, 0), counts[key])
    return counts


def _marks(groups: list[EventGroup]) -> set[Timestamp]:
    """A copy keeps its `process_on`, so the originals' first or last one shows again among the copies."""
    return {ends[PROCESS_ON] for g in groups for ends in (g.least, g.greatest) if PROCESS_ON in ends}
