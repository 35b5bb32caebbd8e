"""Lists the events that a query finds, within a check's budget of rows and requests."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from monitor.model.events import EventRow
from monitor.model.measures import Tally
from monitor.model.snapshot import DEFAULT_QUEUE, Snapshot
from monitor.queries.query import in_queue
from monitor.servicenow.api.client import MOST_ROWS
from monitor.servicenow.api.events import COLUMNS, PROCESS_ON, TABLE, read_event
from monitor.servicenow.api.groups import queue_key
from monitor.servicenow.api.results import hidden_rows, require_fields, uncounted
from monitor.servicenow.collect.attempt import Attempt
from monitor.servicenow.collect.waits import is_plain

_ROWS = 17_500  # of 20,000 a check; the proof and the scan may take the others
_LIGHT_ROWS = 6000
_KEPT_FOR_SAMPLES = 4000
_REQUESTS = 32  # of 40 a check; jobs, nodes and the last proof take the others
_REQUESTS_TO_COUNT = 4
_FIRST_PAGE = 500
_SAMPLE = 100
_MOST_NAMES = 2


class Kind(NamedTuple):
    condition: str
    orders: tuple[str, ...]  # each a column, after `DESC` if it is descending


@dataclass(frozen=True, slots=True)
class Listing:
    """All the rows of a query, or some rows and the counts of one of its queues or names."""

    rows: Sequence[EventRow]
    total: int
    queue: str = ""
    name: str = ""
    subtotal: int = 0  # of the other kind

    @property
    def is_whole(self) -> bool:
        return len(self.rows) >= self.total and not self.queue

    @property
    def is_known(self) -> bool:
        return self.is_whole or bool(self.queue)


class Lister:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._profile = attempt.client.profile
        self._rows_left = _LIGHT_ROWS if attempt.pace.light else _ROWS

    def split(self, query: str, main: Kind, other: Kind) -> list[Listing]:
        """Sets the commonest name or queue aside and counts it, until the other rows are few enough to read.

        What is set aside is counted as two kinds, such as waiting and claimed, and each kind's first rows are
        read in each of its orders.
        """
        counted: list[Listing] = []
        while True:
            rest = self.first(query, main.orders[0], _SAMPLE if counted else _FIRST_PAGE)
            if rest.is_whole or self._attempt.requests + _REQUESTS_TO_COUNT > _REQUESTS:
                return [*counted, rest]
            queue, name = _commonest(rest.rows, by_name=len(counted) < _MOST_NAMES)
            if not queue:
                return [*counted, rest]
            only = query if "queue" in self._profile.hidden else f"{query}^{in_queue(queue)}"
            only += name and f"^name={name}"
            samples, others = (
                [self._page(f"{only}^{kind.condition}", order, _SAMPLE) for order in kind.orders]
                for kind in (main, other)
            )
            rows = {row.sys_id: row for sample in (*samples, *others) for row in sample.rows}
            subtotal = others[0].total
            counted.append(Listing([*rows.values()], self._due(samples[0]) + subtotal, queue, name, subtotal))
            if only == query:
                return counted
            query += f"^{_all_but('' if 'queue' in self._profile.hidden else queue, name)}"

    def first(self, query: str, order: str, size: int = _FIRST_PAGE) -> Listing:
        """Every row, if the budget allows. Otherwise the first `size`."""
        listing = self._page(query, order, size)
        room = min(self._rows_left - _KEPT_FOR_SAMPLES, MOST_ROWS)
        if listing.is_whole or size < listing.total > room:
            return listing
        size = max(min(2 * listing.total, room), size)
        again = self._page(query, order, size)
        if again.is_whole or again.total > size:
            return again
        # Rows change between the count and the read, but never most of them, nor twice by the same number.
        short = again.total - len(again.rows)
        if short > len(again.rows) or short == listing.total - len(listing.rows):
            raise hidden_rows(TABLE)
        return replace(again, total=len(again.rows))

    def _page(self, query: str, order: str, size: int) -> Listing:
        if self._profile.compares(order.removeprefix("DESC")):
            query += f"^ORDERBY{order}"
        fields = [name for name in COLUMNS if name not in self._profile.hidden]
        page = self._attempt.client.rows(
            TABLE, query, fields=fields, limit=max(min(size, self._rows_left), 1)
        )
        self._rows_left -= len(page.rows)
        require_fields(TABLE, page.rows, fields)
        if page.total is None:
            raise uncounted(TABLE)
        if page.total > size and not page.rows:
            raise hidden_rows(TABLE)
        return Listing([*map(read_event, page.rows)], page.total)

    def _due(self, sample: Listing) -> int:
        """Its total, or the sample's share of it where the query could not leave out events not yet due."""
        if self._profile.compares(PROCESS_ON) or not sample.rows:
            return sample.total
        due = sum((row.due or 0) <= self._attempt.now for row in sample.rows)
        return round(sample.total * due / len(sample.rows))


def add_counts(snapshot: Snapshot, listing: Listing, fields: Sequence[str]) -> Snapshot:
    """Raises two fields of the tallies to the listing's total and subtotal.

    A queue's count is shared among its names as its rows are, which is an estimate for each name.
    """
    queue = next(
        (each for each in snapshot.events if queue_key(each) == queue_key(listing.queue)), listing.queue
    )
    tallies = dict(snapshot.events.get(queue, {}))
    spelt = {name.lower(): name for name in tallies}
    rows = [row for row in listing.rows if row.finished or (row.due or 0) <= snapshot.time]
    apart = [row for row in rows if row.claimed or row.state == "error"]
    for field, total, seen in zip(fields, (listing.total, listing.subtotal), (rows, apart), strict=True):
        unread, left = max(total - len(seen), 0), len(seen)
        for name, count in Counter(spelt.get(row.name.lower(), row.name) for row in seen).items():
            share = unread * count // left
            unread, left = unread - share, left - count
            tally = tallies.get(name, Tally())
            tallies[name] = replace(tally, **{field: getattr(tally, field) + share})
    return replace(snapshot, events={**snapshot.events, queue: tallies})


def _commonest(rows: Sequence[EventRow], *, by_name: bool) -> tuple[str, str]:
    """A queue and, if most of the rows share one, a name. Neither, if no queue can stand in a query."""
    keys = Counter((row.queue, row.name) for row in rows if is_plain(row.queue))
    if not keys:
        return "", ""
    (queue, name), count = keys.most_common(1)[0]
    if by_name and is_plain(name) and 2 * count > len(rows):
        return queue, name
    return Counter(queue for queue, _ in keys.elements()).most_common(1)[0][0], ""


def _all_but(queue: str, name: str) -> str:
    """`!=` leaves out the rows in which the column is empty."""
    other_name = [f"name!={name}", "nameISEMPTY"] if name else []
    other_queue = [[f"queue!={queue}", "queueISEMPTY"] if queue else []]
    if queue == DEFAULT_QUEUE:
        other_queue.append(["queueISNOTEMPTY"])
    return "^".join("^OR".join([*terms, *other_name]) for terms in other_queue)
