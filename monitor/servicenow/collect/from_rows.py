"""Reads the events through the Table API, where the Aggregate API is refused or cannot be trusted."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from monitor.model.events import COPYING, EventRow
from monitor.model.measures import Read, measures_from
from monitor.model.message import message
from monitor.model.snapshot import Snapshot
from monitor.model.tallying import tally_rows
from monitor.queries.query import FINISHED, UNFINISHED
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.api.events import CREATED, DURATION, PROCESS_ON, STARTED, TABLE, UPDATED
from monitor.servicenow.api.groups import due_by, queue_key, term
from monitor.servicenow.api.results import time_in
from monitor.servicenow.collect.extent import CreatedRange
from monitor.servicenow.collect.listing import Extreme, Lister, Listing, with_unread
from monitor.servicenow.collect.questions import ended_in
from monitor.servicenow.collect.reading import Reading
from monitor.servicenow.collect.waits import Claim
from monitor.servicenow.verify.proofs import prove_again
from monitor.util.clock import DAY, Timestamp

_SCANNED = 500
_KEPT_FOR_CREATED = 1000  # rows
_RUN_LENGTHS = (10, 100, 1000, 10_000)  # seconds
_LATE_STEPS = 8  # as many as fit a short URL
# By exact states, since STARTSWITH needs query_range.
_WAITING = "stateINready,encore-ready^ORstateISEMPTY"
_CLAIMED = "stateNOT INready,encore-ready"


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
        self._sampled: list[Listing] = []
        self._absent: set[str] = set()
        self.rows: dict[str, EventRow] = {}
        self.unknown: set[str] = set()

    def read_backlog(self) -> None:
        reading, now = self._reading, self._reading.now
        due = f"^{due_by(now)}" if self._compares(PROCESS_ON) else ""
        spans = reading.extent.spans(now)

        def unfinished(span: CreatedRange) -> list[Listing]:
            query = f"{UNFINISHED}{due}{span.terms}"
            if (listing := self._lister.first(query, CREATED)).is_whole:
                return [listing]
            waiting = self._lister.split(f"{query}^{_WAITING}", [Extreme(CREATED), Extreme(PROCESS_ON)])
            return waiting + self._lister.split(f"{query}^{_CLAIMED}", [Extreme(UPDATED)])

        listings = reading.ask_over("Unfinished", spans, unfinished)
        self._keep(listings, "unfinished")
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
        latest = f"DESC{UPDATED if by_update else STARTED}"
        listings = reading.ask("Finished", partial(self._finished, query, latest))
        self._keep(listings, "finished")
        if any(each.sample and not (each.is_fair and self._compares(DURATION)) for each in listings or []):
            self.unknown.update(measures_from("runs"))
        if self._compares(STARTED) and not (by_update and profile.finish_updates):
            query = f"{FINISHED}^{'^'.join(self._ran_into(window.first))}{since}"
            if self._add("Long runs", query, f"DESC{STARTED}") is None:
                self.unknown.update(measures_from("finished"))

    def _finished(self, query: str, latest: str) -> list[Listing]:
        """Lists the finished events. Where there are too many, the failed and the longest are still read."""
        if (listing := self._lister.first(query, latest)).is_whole:
            return [listing]
        longest = Extreme(f"DESC{DURATION}")
        extremes = [Extreme(latest), longest]
        if self._compares(STARTED) and self._compares(PROCESS_ON):
            extremes.append(Extreme(PROCESS_ON, self._may_be_late()))
        failed = self._lister.split(f"{query}^state=error", [longest], merge=True)
        # The error ratio of a rare name would be 100% if its successes were left to a sample.
        failing = Counter(row.name.lower() for each in failed for row in each.rows)
        wanted = [name for name, _ in failing.most_common()]
        self._lister.reserve = _KEPT_FOR_CREATED
        return failed + self._lister.split(f"{query}^state=processed", extremes, wanted, merge=True)

    def read_created(self) -> None:
        """Reads the new events that no other question finds, and the originals of copies."""
        reading, now, first = self._reading, self._reading.now, self._reading.window.first
        if "finished" in self._absent:
            self._absent.update(measures_from("created"))
            return
        is_uncounted = self._sampled and not (self._compares(CREATED) and self._compares(PROCESS_ON))
        if reading.pace.light or self.unknown or is_uncounted:  # the other questions find most of them
            self.unknown.update(measures_from("created"))
            return
        self._lister.reserve = 0  # these are the last listings
        if self._compares(PROCESS_ON):
            query = UNFINISHED + self._terms((PROCESS_ON, ">", now), (CREATED, ">=", first))
            self._keep(
                reading.ask("Created", partial(self._lister.split, query, [Extreme(CREATED)])), "created"
            )
        if self._compares(UPDATED):
            terms = self._terms((UPDATED, ">=", first), (CREATED, ">=", self._finished_since()))
            if not self._add("Created", f"state=transferred{terms}", CREATED):
                self.unknown.update(measures_from("created"))

    def snapshot(self) -> Snapshot:
        reading, settings = self._reading, self._reading.settings
        snapshot = tally_rows(self.rows.values(), reading.now, settings.window, settings.late_after)
        for listing in self._sampled:
            snapshot = with_unread(snapshot, listing, settings.late_after)
        return replace(
            snapshot,
            unknown=frozenset(self.unknown),
            absent=snapshot.absent | self._absent,
            method="counts" if self._sampled else "rows",
        )

    def _keep(self, listings: list[Listing] | None, read: Read) -> None:
        if listings is None or not all(each.is_known for each in listings):
            self.unknown.update(measures_from(read))
        for listing in listings or []:
            self.rows.update((row.sys_id, row) for row in listing.rows)
            if listing.sample:
                self._sampled.append(listing)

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

    def _may_be_late(self) -> str:
        """Writes terms that every late event meets, with a clause for each step, as `lateness` does."""
        window, late_after = self._reading.window, self._reading.settings.late_after
        length = (window.last + 1 - window.first) / _LATE_STEPS
        ends = (window.first + length * (step + 1) for step in range(_LATE_STEPS))
        return "".join(
            f"^{term(PROCESS_ON, '<', end - late_after)}^OR{term(STARTED, '>=', end)}" for end in ends
        )

    def _terms(self, *comparisons: tuple[str, str, Timestamp]) -> str:
        """Writes the comparisons that the instance honours. Leaving one out only lets in more rows."""
        return "".join(f"^{term(*each)}" for each in comparisons if self._compares(each[0]))
