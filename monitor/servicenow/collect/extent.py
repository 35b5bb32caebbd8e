"""How far back in creation time a check reads, so that most checks open only the newest shards.

An event's creation time never moves back, so what one scan of the whole table found holds until the next.
The exception is an old event that is set back to ready, which the next scan finds.
"""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple

from monitor.servicenow.api.events import CREATED
from monitor.servicenow.api.groups import EventGroup, least_of, term
from monitor.util import grouped
from monitor.util.clock import DAY, Seconds, Timestamp

SCAN_EVERY: Seconds = 4 * 3600
_AT_LEAST: Seconds = 6 * 3600  # a margin that costs little
_SHARDS = 7
_MOST_COUNTS = 100


class CreatedRange(NamedTuple):
    """A range of creation times, both ends included. None means no limit."""

    first: Timestamp | None = None
    last: Timestamp | None = None

    @property
    def terms(self) -> str:
        """The terms to append to a query. A range with no end also selects rows with no creation time."""
        after = "" if self.first is None else f"^{term(CREATED, '>=', self.first)}"
        if self.last is None:
            return after and f"{after}^OR{CREATED}ISEMPTY"
        return f"{after}^{term(CREATED, '<=', self.last)}"

    def by_day(self, now: Timestamp) -> list["CreatedRange"]:
        """Splits the range into days, oldest first, so that an event which rotation moves is not missed."""
        cuts = [now - days * DAY for days in range(_SHARDS - 1, 0, -1)]
        cuts = [cut for cut in cuts if (self.first or 0) < cut <= (self.last or now)]
        return list(map(CreatedRange, [self.first, *cuts], [*(cut - 1 for cut in cuts), self.last]))


@dataclass(frozen=True, slots=True)
class Extent:
    """The creation times at which the last scan of the whole table found unfinished events."""

    scanned_at: Timestamp | None = None  # None: never scanned, so they may lie anywhere
    recent: Timestamp = 0  # the first creation time of those within the lookback
    old: tuple[Timestamp, Timestamp] | None = None  # the first and last of the others
    recent_before: Timestamp = 0  # as the scan before found it

    def is_due(self, now: Timestamp) -> bool:
        return self.scanned_at is None or not 0 <= now - self.scanned_at < SCAN_EVERY

    def after_scan(
        self, found: Iterable[tuple[Timestamp, Timestamp]], now: Timestamp, cut: Timestamp
    ) -> "Extent":
        """Returns the extent of a scan, which `found` the first and last creation time of each group."""
        groups = list(found)
        old = [(first, min(last, cut - 1)) for first, last in groups if first < cut]
        recent = min([now - 60, *(max(first, cut) for first, last in groups if last >= cut)])
        span = (min(first for first, _ in old), max(last for _, last in old)) if old else None
        return Extent(now, recent, span, self.recent)

    def spans(self, now: Timestamp) -> list[CreatedRange]:
        if self.scanned_at is None:
            return [CreatedRange()]
        recent = min(self.recent, now - _AT_LEAST)
        if self.old is None:
            return [CreatedRange(recent)]
        first, last = self.old
        if last + _AT_LEAST >= recent:
            return [CreatedRange(min(first, recent))]
        return [CreatedRange(first, last), CreatedRange(recent)]

    def finished_since(self, window_first: Timestamp) -> Timestamp:
        """Returns the earliest creation time of an event that finished in the window, old ones apart."""
        is_before_scan = self.scanned_at is None or window_first <= self.scanned_at
        known = min(self.recent, self.recent_before) if is_before_scan else self.recent
        return min(known, window_first - _AT_LEAST)


@dataclass(frozen=True, slots=True)
class OldBacklog:
    """The unfinished events that are older than the lookback, or will be by the next check.

    When they change, some may have finished, so the search for finished events must reach back to them.
    """

    first_created: Timestamp | None = None
    mark: str = ""  # changes when a group's oldest event does
    counts: Sequence[int] = ()  # the lowest yet of each group, since new events come and go in it too
    draining_since: Timestamp | None = None  # the first creation time among old events that finished

    def followed_by(self, backlog: list[EventGroup], before: Timestamp) -> "OldBacklog":
        alike = grouped(backlog, attrgetter("key", "state"))  # read a day at a time, a group comes in pieces
        old = sorted(
            (first, *label, sum(group.count for group in groups))
            for label, groups in alike.items()
            if (first := least_of(groups, CREATED, before)) < before
        )
        if not old:
            return OldBacklog()
        mark = hashlib.sha256(ascii([facts[:3] for facts in old]).encode()).hexdigest()[:16]
        counts = [facts[3] for facts in old[:_MOST_COUNTS]]
        if mark == self.mark:
            counts = list(map(min, counts, self.counts))
        return OldBacklog(old[0][0], mark, counts)

    def widen(self, usual: Timestamp, last: "OldBacklog") -> Timestamp:
        """Returns the creation time from which to search for finished events."""
        moved = self.mark != last.mark or list(self.counts) != list(last.counts)
        if not moved and last.draining_since is None:
            return usual
        earlier = last.first_created
        if earlier is None and self.first_created is not None:
            earlier = self.first_created - DAY  # the oldest go first, so what has finished is older still
        bounds = (usual, last.draining_since, self.first_created, earlier)
        return min(bound for bound in bounds if bound is not None)

    def after(self, ended: list[EventGroup], before: Timestamp) -> "OldBacklog":
        """Records the oldest finished event, so that the search reaches it while it is in the window."""
        first = least_of([group for group in ended if group.finished], CREATED, before)
        return replace(self, draining_since=first if first < before else None)
