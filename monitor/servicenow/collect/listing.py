"""Lists events through the Table API within a check's budget, and estimates those that are left unread.

Where a query has too many rows, its largest part is counted and not read whole. Of that part it reads the
rows that matter most, such as the oldest, and a fair sample, which stands for the others.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from monitor.model.events import COPYING, EventRow
from monitor.model.measures import Tally, combined
from monitor.model.snapshot import DEFAULT_QUEUE, Snapshot
from monitor.model.tallying import tally_rows
from monitor.queries.query import in_queue
from monitor.servicenow.api.client import MOST_ROWS
from monitor.servicenow.api.events import COLUMNS, CREATED, PROCESS_ON, TABLE, read_event
from monitor.servicenow.api.groups import queue_key, term
from monitor.servicenow.api.results import hidden_rows, require_fields, uncounted
from monitor.servicenow.collect.reading import Reading
from monitor.servicenow.collect.waits import is_plain
from monitor.util import grouped
from monitor.util.clock import Seconds

Key = TypeVar("Key")

_ROWS = 17_500  # of 20,000 a check; the proof and the scan may take the others
_LIGHT_ROWS = 6000
_KEPT_FOR_SAMPLES = 4000
_REQUESTS = 30  # of 40 a check; the smaller listings, jobs, nodes and the last proof take the others
_SAMPLE = 500
_EXTREMES = 200
_COMMON = 10  # rows of a sample, from which a name's count is a fair estimate
_RARE = 3  # rows of a sample, below which a name may be far commoner than it seems
_MOST_NAMES = 12  # in one URL


class Extreme(NamedTuple):
    """The rows that matter most: the first in this order, among those that these terms select."""

    order: str  # a column, after `DESC` if it is descending
    terms: str = ""


@dataclass(frozen=True, slots=True)
class Listing:
    rows: Sequence[EventRow]  # all that were read
    total: int
    sample: Sequence[EventRow] = ()  # those of them that stand for the unread ones
    is_fair: bool = True  # false if the instance did not sort the sample by sys_id
    created: int = 0  # how many of the total were created in the window

    @property
    def is_whole(self) -> bool:
        return len(self.rows) >= self.total

    @property
    def is_known(self) -> bool:
        return self.is_whole or bool(self.sample)


class _Part(NamedTuple):
    """The events of some queues that have one of these names or, if `but`, none of them."""

    queues: Sequence[str]  # none if the account cannot read that column
    names: Sequence[str]
    but: bool

    def holds(self, row: EventRow) -> bool:
        is_named = row.name.lower() in self.names
        return (not self.queues or queue_key(row.queue) in self.queues) and is_named != self.but

    @property
    def terms(self) -> str:
        return _all_of([map(in_queue, self.queues), self._names(negated=self.but)])

    @property
    def others(self) -> str:
        """The terms for all other events; empty if there are none. `NOT IN` alone leaves out empty values."""
        other_queue = [[f"queueNOT IN{','.join(self.queues)}", "queueISEMPTY"] if self.queues else []]
        if DEFAULT_QUEUE in self.queues:
            other_queue.append(["queueISNOTEMPTY"])
        return _all_of([*terms, *self._names(negated=not self.but)] for terms in other_queue)

    def _names(self, *, negated: bool) -> list[str]:
        if not self.names:
            return []
        listed = ",".join(self.names)
        return [f"nameNOT IN{listed}", "nameISEMPTY"] if negated else [f"nameIN{listed}"]


def _all_of(clauses: Iterable[Iterable[str]]) -> str:
    """Writes the terms to append to a query, in which one term of each clause must hold."""
    return "".join(f"^{clause}" for clause in map("^OR".join, clauses) if clause)


class Lister:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._profile = reading.client.profile
        self._rows_left = _LIGHT_ROWS if reading.pace.light else _ROWS
        self.reserve = _KEPT_FOR_SAMPLES  # rows for later listings, which no whole one may take

    def split(
        self, query: str, extremes: Sequence[Extreme], wanted: Collection[str] = (), *, merge: bool = False
    ) -> list[Listing]:
        """Reads a query's rows, after counting and sampling its largest parts if there are too many.

        The first of the `extremes` must have no terms. `wanted` names are read whole if they are rare. With
        `merge`, the last part that the budget allows takes all the large queues, whose counts are then
        estimates.
        """
        listings: list[Listing] = []
        while True:
            # An event's id says nothing of its name or time. Sorting needs the same right as comparing.
            rest = self.first(query, "sys_id" if self._profile.compares(CREATED) else CREATED)
            parts_left = min(
                (_REQUESTS + 1 - self._reading.requests) // (len(extremes) + 2),
                self._rows_left // (len(extremes) * _EXTREMES + _SAMPLE),
            )
            if rest.is_whole or parts_left < 1:
                return [*listings, rest]
            if not (part := self._largest_part(rest, wanted, merge=merge and parts_left == 1)):
                return [*listings, rest]
            listings.append(self._count(query, part, rest.rows, extremes))
            if not part.others:
                return listings
            query += part.others

    def first(self, query: str, order: str) -> Listing:
        """Reads every row if the budget allows, and otherwise the first page."""
        listing = self._page(query, order, _SAMPLE)
        if listing.is_whole or _SAMPLE < listing.total > self._room:
            return listing
        size = min(max(min(2 * listing.total, self._room), _SAMPLE), self._rows_left)
        again = self._page(query, order, size)
        if again.is_whole or again.total > size:
            return again
        # Rows change between the count and the read, but never most of them, nor twice by the same number.
        short = again.total - len(again.rows)
        if short > len(again.rows) or short == listing.total - len(listing.rows):
            raise hidden_rows(TABLE)
        return replace(again, total=len(again.rows))

    @property
    def _room(self) -> int:
        return min(self._rows_left - self.reserve, MOST_ROWS)

    def _largest_part(self, listing: Listing, wanted: Collection[str], *, merge: bool) -> _Part | None:
        """Picks the fewest names of the largest queue that leave few enough rows, or else whole queues."""
        sizes = Counter(queue_key(row.queue) for row in listing.rows)
        queues = [queue for queue, _ in sizes.most_common(_MOST_NAMES) if is_plain(queue)]
        if not queues:
            return None
        queues = [queues[0], *(queue for queue in queues[1:] if merge and sizes[queue] >= _COMMON)]
        counts = Counter(row.name.lower() for row in listing.rows if queue_key(row.queue) in queues)
        queues = [] if "queue" in self._profile.hidden else queues
        room = self._room / 2 * len(listing.rows) / listing.total  # in rows of the sample
        common = [name for name, n in counts.most_common(_MOST_NAMES) if n >= _COMMON and is_plain(name)]
        for end in range(1, len(common) + 1):
            if len(listing.rows) - sum(counts[name] for name in common[:end]) <= room:
                return _Part(queues, common[:end], but=False)
        rare = [name for name in wanted if counts[name] < _RARE and is_plain(name)]
        return _Part(queues, rare[: min(max(int(room / _RARE), 1), _MOST_NAMES)], but=True)

    def _count(
        self, query: str, part: _Part, sampled: Sequence[EventRow], extremes: Sequence[Extreme]
    ) -> Listing:
        query, since = query + part.terms, self._reading.window.first
        pages = [self._page(query + terms, order, _EXTREMES) for order, terms in extremes]
        rows = {row.sys_id: row for page in pages for row in page.rows}
        sample = [row for row in sampled if part.holds(row) and row.sys_id not in rows]
        ids = [row.sys_id.lower() for row in sampled if row.sys_id.isalnum()]
        listing = Listing([*rows.values(), *sample], pages[0].total, sample, is_fair=ids == sorted(ids))
        if not (self._profile.compares(CREATED) and self._profile.compares(PROCESS_ON)):
            return listing
        # A copy that rotation made is not new, and was due before it was created.
        new = f"{term(CREATED, '>=', since)}^{term(PROCESS_ON, '>=', since - COPYING)}"
        return replace(listing, created=self._page(f"{query}^{new}", "sys_id", 1).total)

    def _page(self, query: str, order: str, size: int) -> Listing:
        if self._profile.compares(order.removeprefix("DESC")):
            query += f"^ORDERBY{order}"
        fields = [name for name in COLUMNS if name not in self._profile.hidden]
        page = self._reading.client.rows(
            TABLE, query, fields=fields, limit=max(min(size, self._rows_left), 1)
        )
        self._rows_left -= len(page.rows)
        require_fields(TABLE, page.rows, fields)
        if page.total is None:
            raise uncounted(TABLE)
        if page.total > size and not page.rows:
            raise hidden_rows(TABLE)
        return Listing([*map(read_event, page.rows)], page.total)


def with_unread(snapshot: Snapshot, listing: Listing, late_after: Seconds) -> Snapshot:
    """Adds a listing's unread rows to a snapshot of the rows that were read, as more of its sample."""
    since = snapshot.time - snapshot.window
    sample = grouped(listing.sample, lambda row: (queue_key(row.queue), row.name.lower()))
    sizes = {key: len(rows) for key, rows in sample.items()}
    new = {key: sum((row.created or 0) > since for row in rows) for key, rows in sample.items()}
    created = listing.created - sum((row.created or 0) > since for row in listing.rows)
    unread = dict(_shares(listing.total - len(listing.rows), sizes))
    unread_new = dict(_shares(created, new if any(new.values()) else sizes))
    events = {queue: dict(tallies) for queue, tallies in snapshot.events.items()}
    spelt = {(queue_key(queue), name.lower()): (queue, name) for queue in events for name in events[queue]}
    for key in sample.keys() & spelt.keys():
        seen = tally_rows(sample[key], snapshot.time, snapshot.window, late_after).events
        own = combined(Tally, [tally for tallies in seen.values() for tally in tallies.values()])
        more = replace(_scaled(own, unread[key] / sizes[key]), created=unread_new[key])
        queue, name = spelt[key]
        events[queue][name] = combined(Tally, [events[queue][name], more])
    return replace(snapshot, events=events)


def _shares(total: int, weights: Mapping[Key, int]) -> Iterator[tuple[Key, int]]:
    """Divides a count in proportion to the weights, in whole numbers that add up to it."""
    total, left = max(total, 0), sum(weights.values())
    for key, weight in weights.items():
        share = total * weight // left if weight else 0
        total, left = total - share, left - weight
        yield key, share


def _scaled(tally: Tally, factor: float) -> Tally:
    counts = ("backlog", "claimed", "finished", "errors", "timed", "late")
    scaled = {name: round(getattr(tally, name) * factor) for name in counts}
    return Tally(**scaled, busy_time=round(tally.busy_time * factor, 3))
