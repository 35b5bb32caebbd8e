"""Reads the events through the Table API, where the Aggregate API is refused or cannot be trusted.

Where there are too many rows, the names or queues that have most are counted instead, and only their oldest
rows are read.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

from monitor.model.events import COPYING, EventRow
from monitor.model.measures import Read, Tally, measures_from
from monitor.model.message import message
from monitor.model.snapshot import DEFAULT_QUEUE, Snapshot
from monitor.model.tallying import tally_rows
from monitor.queries.query import FINISHED, UNFINISHED, in_queue
from monitor.servicenow.api.client import MOST_ROWS, Client, ReadError
from monitor.servicenow.api.events import (
    COLUMNS,
    CREATED,
    DURATION,
    PROCESS_ON,
    STARTED,
    TABLE,
    UPDATED,
    read_event,
)
from monitor.servicenow.api.groups import due_by, queue_key, term
from monitor.servicenow.api.results import hidden_rows, require_fields, time_in, uncounted
from monitor.servicenow.collect.extent import CreatedRange
from monitor.servicenow.collect.questions import ended_in
from monitor.servicenow.collect.reading import Reading
from monitor.servicenow.collect.waits import Claim, is_plain
from monitor.servicenow.verify.proofs import prove_again
from monitor.util.clock import DAY, Timestamp

_ROWS = 17_500  # of 20,000 a check; the proof and the scan may take the others
_LIGHT_ROWS = 6000
_KEPT_FOR_SAMPLES = 4000
_REQUESTS = 32  # of 40 a check; jobs, nodes and the last proof take the others
_REQUESTS_TO_COUNT = 4
_FIRST_PAGE = 500
_SAMPLE = 100
_MOST_NAMES = 2
_SCANNED = 500
_RUN_LENGTHS = (10, 100, 1000, 10_000)  # seconds


class StateFilter(NamedTuple):
    condition: str
    orders: tuple[str, ...]  # each a column, after `DESC` if it is descending


# By exact states, since STARTSWITH needs query_range.
_WAITING = StateFilter("stateINready,encore-ready^ORstateISEMPTY", (CREATED, PROCESS_ON))
_CLAIMED = StateFilter("stateNOT INready,encore-ready", (UPDATED,))


@dataclass(frozen=True, slots=True)
class Listing:
    """The rows of a query: all of them, or a sample and the counts of one queue or event name."""

    rows: Sequence[EventRow]
    total: int
    queue: str = ""
    name: str = ""
    subtotal: int = 0  # the part that is claimed, or that failed

    @property
    def is_whole(self) -> bool:
        return len(self.rows) >= self.total and not self.queue

    @property
    def is_known(self) -> bool:
        return self.is_whole or bool(self.queue)


class Lister:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._profile = reading.client.profile
        self._rows_left = _LIGHT_ROWS if reading.pace.light else _ROWS

    def split(self, query: str, main: StateFilter, other: StateFilter) -> list[Listing]:
        """Reads a query's rows, after counting apart its commonest names or queues if there are too many.

        Each name or queue is counted and sampled under both filters, such as waiting and claimed.
        """
        counted: list[Listing] = []
        while True:
            rest = self.first(query, main.orders[0], _SAMPLE if counted else _FIRST_PAGE)
            if rest.is_whole or self._reading.requests + _REQUESTS_TO_COUNT > _REQUESTS:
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
        """Reads every row if the budget allows, and otherwise the first `size`."""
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

    def _due(self, sample: Listing) -> int:
        """Counts the due events, by their share of the sample if the query could not select them."""
        if self._profile.compares(PROCESS_ON) or not sample.rows:
            return sample.total
        due = sum((row.due or 0) <= self._reading.now for row in sample.rows)
        return round(sample.total * due / len(sample.rows))


def add_counts(snapshot: Snapshot, listing: Listing, fields: Sequence[str]) -> Snapshot:
    """Adds the listing's unread rows to two fields of the tallies: its total and its subtotal.

    A queue's count is divided among its names as its sample is, which is an estimate for each name.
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
    """Returns the commonest queue that is safe in a query, and the name that most rows share, if any."""
    keys = Counter((row.queue, row.name) for row in rows if is_plain(row.queue))
    if not keys:
        return "", ""
    (queue, name), count = keys.most_common(1)[0]
    if by_name and is_plain(name) and 2 * count > len(rows):
        return queue, name
    return Counter(queue for queue, _ in keys.elements()).most_common(1)[0][0], ""


def _all_but(queue: str, name: str) -> str:
    """Writes the terms that exclude a queue or name. `!=` alone would also exclude empty values."""
    other_name = [f"name!={name}", "nameISEMPTY"] if name else []
    other_queue = [[f"queue!={queue}", "queueISEMPTY"] if queue else []]
    if queue == DEFAULT_QUEUE:
        other_queue.append(["queueISNOTEMPTY"])
    return "^".join("^OR".join([*terms, *other_name]) for terms in other_queue)


def scan(client: Client, now: Timestamp, span: CreatedRange) -> list[tuple[Timestamp, Timestamp]]:
    """Returns the creation times of unfinished events as ranges. Rows past the limit make one range."""
    query = f"{UNFINISHED}{span.terms}^{CREATED}ISNOTEMPTY^ORDERBY{CREATED}"
    page = client.rows(TABLE, query, fields=[CREATED], limit=_SCANNED)
    times = [time for row in page.rows if (time := time_in(row.get(CREATED, ""), CREATED)) is not None]
    found = [(time, time) for time in times]
    if page.total != len(times):
        found.append((max(times, default=span.first or 0), span.last or now))
    return found


def read(reading: Reading) -> tuple[Snapshot, list[Claim]]:
    """Reads the events: unfinished ones first, so that one which finishes meanwhile is not missed."""
    reader = _Reader(reading)
    reader.read_backlog()
    reader.read_finished()
    reader.read_created()
    if not reading.ask("Proof, again", partial(prove_again, reading.client)) and not reader.rows:
        reader.unknown.update(measures_from("unfinished", "finished", "created"))
    claims = [row for row in reader.rows.values() if row.claimed]
    return reader.snapshot(), [Claim(queue_key(r.queue), r.state, r.created, r.updated) for r in claims]


class _Reader:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._compares = reading.client.profile.compares
        self._lister = Lister(reading)
        self._counted: list[tuple[Listing, tuple[str, ...]]] = []  # and the fields of a tally that it adds to
        self._absent: set[str] = set()
        self._by_queue_only: set[str] = set()
        self.rows: dict[str, EventRow] = {}
        self.unknown: set[str] = set()

    def read_backlog(self) -> None:
        reading, now = self._reading, self._reading.now
        due = f"^{due_by(now)}" if self._compares(PROCESS_ON) else ""
        spans = reading.extent.spans(now)

        def unfinished(span: CreatedRange) -> list[Listing]:
            return self._lister.split(f"{UNFINISHED}{due}{span.terms}", _WAITING, _CLAIMED)

        listings = reading.ask_over("Unfinished", spans, unfinished)
        self._keep(listings, ("backlog", "claimed"), "unfinished")
        if listings is not None and not all(each.is_known for each in listings):
            text = message("The backlog lies in too many queues to count through the Table API.")
            raise ReadError.of("forbidden", text, message("Let the account use the Aggregate API."))
        # A copy that rotation made looks back-dated. Its original tells since when it has waited.
        due_times = [
            row.process_on
            for row in self.rows.values()
            if row.process_on and row.process_on < (row.created or 0) - COPYING
        ]
        if due_times:
            query = "state=transferred" + self._terms(
                (PROCESS_ON, ">=", min(due_times)),
                (PROCESS_ON, "<=", max(due_times)),
                (CREATED, ">=", min(due_times) - DAY),
            )
            if self._add("Originals", query, PROCESS_ON) is None:
                self.unknown.update(measures_from("waits"))

    def read_finished(self) -> None:
        reading, profile = self._reading, self._reading.client.profile
        window, since = reading.window, self._terms((CREATED, ">=", self._finished_since()))
        by_update = self._compares(UPDATED) and profile.finish_updates is not False
        if not (by_update or self._compares(STARTED)):
            self._absent.update(measures_from("finished"))
            return
        query = f"{FINISHED}^{ended_in(reading.client, window) if by_update else window.on(STARTED)}{since}"
        latest = (f"DESC{UPDATED if by_update else STARTED}",)
        kinds = StateFilter("state=processed", latest), StateFilter("state=error", latest)
        listings = reading.ask("Finished", partial(self._lister.split, query, *kinds))
        self._keep(listings, ("finished", "errors"), "finished")
        if listings is not None and not all(each.is_whole for each in listings):
            self._absent.update(measures_from("runs"))
        if self._compares(STARTED) and not (by_update and profile.finish_updates):
            query = f"{FINISHED}^{'^'.join(self._ran_into(window.first))}{since}"
            if self._add("Long runs", query, f"DESC{STARTED}") is None:
                self.unknown.update(measures_from("finished"))

    def read_created(self) -> None:
        """Reads the new events that no other question finds, and the originals of copies."""
        reading, now = self._reading, self._reading.now
        if self._counted or "finished" in self._absent:
            self._absent.update(measures_from("created"))
            return
        if reading.pace.light or self.unknown:  # the other questions find most of them
            self.unknown.update(measures_from("created"))
            return
        first = reading.window.first
        queries = []
        if self._compares(PROCESS_ON):
            queries.append(UNFINISHED + self._terms((PROCESS_ON, ">", now), (CREATED, ">=", first)))
        if self._compares(UPDATED):
            since = self._finished_since()
            queries.append("state=transferred" + self._terms((UPDATED, ">=", first), (CREATED, ">=", since)))
        for query in queries:
            if not (is_whole := self._add("Created", query, CREATED)):
                (self.unknown if is_whole is None else self._absent).update(measures_from("created"))

    def snapshot(self) -> Snapshot:
        reading, settings = self._reading, self._reading.settings
        snapshot = tally_rows(self.rows.values(), reading.now, settings.window, settings.late_after)
        for listing, fields in self._counted:
            snapshot = add_counts(snapshot, listing, fields)
        return replace(
            snapshot,
            unknown=frozenset(self.unknown),
            absent=snapshot.absent | self._absent,
            by_queue_only=frozenset(self._by_queue_only),
            method="counts" if self._counted else "rows",
        )

    def _keep(self, listings: list[Listing] | None, fields: tuple[str, ...], read: Read) -> None:
        measures = measures_from(read)
        if listings is None:
            self.unknown.update(measures)
        for listing in listings or []:
            self.rows.update((row.sys_id, row) for row in listing.rows)
            if not listing.is_known:
                self._absent.update(measures)
            elif not listing.is_whole:
                self._counted.append((listing, fields))
                self._by_queue_only.update(() if listing.name else measures)

    def _add(self, name: str, query: str, order: str) -> bool | None:
        """Reads more rows, and returns whether it got them all, or None if the request failed."""
        listing = self._reading.ask(name, partial(self._lister.first, query, order))
        if listing is None:
            return None
        self.rows.update((row.sys_id, row) for row in listing.rows)
        return listing.is_whole

    def _finished_since(self) -> Timestamp:
        """Returns the earliest creation time to search. It passes the lookback only while old events wait."""
        reading = self._reading
        waiting = [
            row.created for row in self.rows.values() if row.created and not (row.claimed or row.transferred)
        ]
        if waiting and min(waiting) < reading.lookback:
            return min(waiting) - DAY
        return max(reading.lookback, reading.extent.finished_since(reading.window.first))

    def _ran_into(self, time: Timestamp) -> Iterator[str]:
        """Writes the terms for events that started before this time and may have ended after it."""
        yield term(STARTED, "<", time)
        if not self._compares(DURATION):
            yield term(STARTED, ">=", time - self._reading.settings.window)
            return
        for seconds in _RUN_LENGTHS:
            yield f"{term(STARTED, '>=', time - seconds)}^OR{DURATION}>={seconds * 1000}"

    def _terms(self, *comparisons: tuple[str, str, Timestamp]) -> str:
        """Writes the comparisons that the instance honours. Leaving one out only lets in more rows."""
        return "".join(f"^{term(*each)}" for each in comparisons if self._compares(each[0]))
