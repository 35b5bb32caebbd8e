"""Sees through shard rotation, which copies each waiting event to a row with a new creation time."""

from collections import Counter
from collections.abc import Callable
from math import inf
from typing import Any

from monitor.servicenow.api.groups import CREATED, DAY, PROCESS_ON, UPDATED, EventGroup, Key, by_key, least_of
from monitor.servicenow.collect.waits import NOTICEABLE
from monitor.util.clock import Timestamp

_MOST_REMEMBERED = 100
_COPYING = 60  # how far apart the copies of one rotation may be made


def carry_waits(
    since: dict[Key, Timestamp],
    backlog: list[EventGroup],
    ended: list[EventGroup] | None,
    now: Timestamp,
    last: dict[str, Any],
    transferred_since: Callable[[Timestamp], list[EventGroup] | None],
) -> tuple[dict[Key, Timestamp], dict[str, Any]] | None:
    """Lets a wait that the last check saw go on counting. Also gives what the next check needs as `last`.

    `transferred_since` costs a request, so it is called only if a real wait is left in doubt. If it has no
    answer, neither has this.
    """
    seen = {(queue, name): due for queue, name, due in last.get("waits", [])}
    ended_by_key = by_key(ended or [])
    carried = dict(since)
    copied = []
    doubted: dict[Key, tuple[Timestamp, Timestamp]] = {}
    for key, groups in by_key(group for group in backlog if group.waiting).items():
        due, created = seen.get(key, last.get("others")), least_of(groups, CREATED, now)
        process_on = least_of(groups, PROCESS_ON, -inf)
        if due is None or max(due, process_on) >= created:
            continue
        first, final = last["copied"] or (inf, -inf)
        if first <= created <= final:
            origin: Timestamp | None = due
        elif created >= last["at"] - _COPYING:
            origin = _origin(ended_by_key.get(key, []), due, created, process_on, last["at"])
        else:
            origin = None
        if origin is not None:
            carried[key] = min(since[key], max(origin, process_on))
            copied.append(created)
        elif min(last["at"] - due, created - process_on) > NOTICEABLE and process_on <= last["at"]:
            doubted[key] = due, process_on
    if doubted:
        # A row that waits is copied daily, so none was created over a day before it came due.
        originals = transferred_since(min(due for due, _ in doubted.values()) - DAY)
        if originals is None:
            return None
        for group in originals:
            if group.key in doubted and _holds_original(group, doubted[group.key][1]):
                origin = max(*doubted[group.key], group.least[CREATED])
                carried[group.key] = min(carried[group.key], origin)
    return carried, _to_remember(carried, copied, now)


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
    return group.transferred and group.least[UPDATED] - _COPYING <= time <= group.greatest[UPDATED] + _COPYING


def _holds_original(group: EventGroup, process_on: Timestamp) -> bool:
    return group.least.get(PROCESS_ON, inf) <= process_on <= group.greatest.get(PROCESS_ON, -inf)


def _to_remember(since: dict[Key, Timestamp], copied: list[Timestamp], now: Timestamp) -> dict[str, Any]:
    """The longest waits by name; the others began no earlier than `others`."""
    ranked = sorted(since.items(), key=lambda item: item[1])
    return {
        "at": now,
        "waits": [[*key, due] for key, due in ranked[:_MOST_REMEMBERED]],
        "others": ranked[_MOST_REMEMBERED][1] if len(ranked) > _MOST_REMEMBERED else None,
        "copied": [min(copied), max(copied) + _COPYING] if copied else None,
    }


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
