"""Reads the events through the Table API, where the Aggregate API is refused or cannot be trusted.

The rows go through `measure`. Where there are too many, the names or queues that have most are counted
instead, and only their oldest rows are read.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from monitor.model.events import COPYING, EventRow
from monitor.model.measure import tally_rows
from monitor.model.measures import Read, measures_from
from monitor.model.message import message
from monitor.model.snapshot import Snapshot
from monitor.queries.query import FINISHED, UNFINISHED
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.api.events import CREATED, DURATION, PROCESS_ON, STARTED, TABLE, UPDATED
from monitor.servicenow.api.groups import queue_key, term
from monitor.servicenow.api.results import time_in
from monitor.servicenow.collect.attempt import Attempt
from monitor.servicenow.collect.extent import Span
from monitor.servicenow.collect.listing import Kind, Lister, Listing, add_counts
from monitor.servicenow.collect.questions import due_by, ended_in
from monitor.servicenow.collect.waits import Claim
from monitor.servicenow.verify.proofs import prove_again
from monitor.util.clock import DAY, Timestamp

_SCANNED = 500
# By exact states, since STARTSWITH needs query_range.
_WAITING = Kind("stateINready,encore-ready^ORstateISEMPTY", (CREATED, PROCESS_ON))
_CLAIMED = Kind("stateNOT INready,encore-ready", (UPDATED,))
_RUN_LENGTHS = (10, 100, 1000, 10_000)  # seconds


def scan(client: Client, now: Timestamp, span: Span) -> list[tuple[Timestamp, Timestamp]]:
    """As `questions.scan`. If the oldest rows are all that is read, the others lie between them and now."""
    query = f"{UNFINISHED}{span.terms}^{CREATED}ISNOTEMPTY^ORDERBY{CREATED}"
    page = client.rows(TABLE, query, fields=[CREATED], limit=_SCANNED)
    times = [time for row in page.rows if (time := time_in(row.get(CREATED, ""), CREATED)) is not None]
    found = [(time, time) for time in times]
    return (
        found
        if page.total == len(times)
        else [*found, (max(times, default=span.first or 0), span.last or now)]
    )


def read(attempt: Attempt) -> tuple[Snapshot, list[Claim]]:
    """Unfinished events first, so that one which finishes meanwhile is met twice rather than never."""
    reader = _Reader(attempt)
    reader.read_backlog()
    reader.read_finished()
    reader.read_created()
    if not attempt.ask("Proof, again", partial(prove_again, attempt.client)) and not reader.rows:
        reader.unknown.update(measures_from("unfinished", "finished", "created"))
    claims = [row for row in reader.rows.values() if row.claimed]
    return reader.snapshot(), [Claim(queue_key(r.queue), r.state, r.created, r.updated) for r in claims]


class _Reader:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._compares = attempt.client.profile.compares
        self._lister = Lister(attempt)
        self._counted: list[tuple[Listing, tuple[str, ...]]] = []  # and the fields of a tally that it adds to
        self._absent: set[str] = set()
        self._by_queue_only: set[str] = set()
        self.rows: dict[str, EventRow] = {}
        self.unknown: set[str] = set()

    def read_backlog(self) -> None:
        attempt, now = self._attempt, self._attempt.now
        due = f"^{due_by(now)}" if self._compares(PROCESS_ON) else ""
        spans = attempt.extent.spans(now)

        def unfinished(span: Span) -> list[Listing]:
            return self._lister.split(f"{UNFINISHED}{due}{span.terms}", _WAITING, _CLAIMED)

        listings = attempt.ask_over("Unfinished", spans, unfinished)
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
        attempt, profile = self._attempt, self._attempt.client.profile
        window, since = attempt.window, self._terms((CREATED, ">=", self._finished_since()))
        by_update = self._compares(UPDATED) and profile.finish_updates is not False
        if not (by_update or self._compares(STARTED)):
            self._absent.update(measures_from("finished"))
            return
        query = f"{FINISHED}^{ended_in(attempt.client, window) if by_update else window.on(STARTED)}{since}"
        latest = (f"DESC{UPDATED if by_update else STARTED}",)
        kinds = Kind("state=processed", latest), Kind("state=error", latest)
        listings = attempt.ask("Finished", partial(self._lister.split, query, *kinds))
        self._keep(listings, ("finished", "errors"), "finished")
        if listings is not None and not all(each.is_whole for each in listings):
            self._absent.update(measures_from("runs"))
        if self._compares(STARTED) and not (by_update and profile.finish_updates):
            query = f"{FINISHED}^{'^'.join(self._ran_into(window.first))}{since}"
            if self._add("Long runs", query, f"DESC{STARTED}") is None:
                self.unknown.update(measures_from("finished"))

    def read_created(self) -> None:
        """The new events that no other question finds, and the originals of those that are only copies."""
        attempt, now = self._attempt, self._attempt.now
        if self._counted or "finished" in self._absent:
            self._absent.update(measures_from("created"))
            return
        if attempt.pace.light or self.unknown:  # the other questions find most of them
            self.unknown.update(measures_from("created"))
            return
        first = attempt.window.first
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
        attempt, settings = self._attempt, self._attempt.settings
        snapshot = tally_rows(self.rows.values(), attempt.now, settings.window, settings.late_after)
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
        """Reads rows that complete the others. Says whether it got them all; None if the request failed."""
        listing = self._attempt.ask(name, partial(self._lister.first, query, order))
        if listing is None:
            return None
        self.rows.update((row.sys_id, row) for row in listing.rows)
        return listing.is_whole

    def _finished_since(self) -> Timestamp:
        """Past the lookback only while older events wait, since still older ones may just have run."""
        attempt = self._attempt
        waiting = [
            row.created for row in self.rows.values() if row.created and not (row.claimed or row.transferred)
        ]
        if waiting and min(waiting) < attempt.lookback:
            return min(waiting) - DAY
        return max(attempt.lookback, attempt.extent.finished_since(attempt.window.first))

    def _ran_into(self, time: Timestamp) -> Iterator[str]:
        """Terms for the events that started before this time and may have ended after it."""
        yield term(STARTED, "<", time)
        if not self._compares(DURATION):
            yield term(STARTED, ">=", time - self._attempt.settings.window)
            return
        for seconds in _RUN_LENGTHS:
            yield f"{term(STARTED, '>=', time - seconds)}^OR{DURATION}>={seconds * 1000}"

    def _terms(self, *comparisons: tuple[str, str, Timestamp]) -> str:
        """To be appended to a query: those that the instance honours. The others only let in more rows."""
        return "".join(f"^{term(*each)}" for each in comparisons if self._compares(each[0]))
