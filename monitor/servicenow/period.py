"""Reads the events of a period, as counts or as rows. Times are on the instance's clock."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, TypeAlias

from monitor.model.events import CLAIMED_PREFIXES, EventRow
from monitor.model.message import duration, message
from monitor.queries.query import CLAIMED, FINISHED, UNFINISHED, bounded, equals, escape, in_queue
from monitor.servicenow.api.client import Client, ReadError, Row
from monitor.servicenow.api.events import (
    COLUMNS,
    CREATED,
    ESSENTIAL,
    PROCESS_ON,
    STARTED,
    TABLE,
    UPDATED,
    read_event,
)
from monitor.servicenow.api.groups import FINAL_STATES, EventGroup, ask, queue_key, term
from monitor.servicenow.api.replies import REFUSALS, ignoring, range_acl
from monitor.servicenow.api.results import hidden_rows, number_in, require_fields, time_in, uncounted
from monitor.servicenow.verify.probes import prove, prove_none_hidden
from monitor.util.clock import DAY, Seconds, Timestamp
from monitor.util.times import Period

PAGE_SIZE = 1000
_MOST_EMPTY_PAGES = 20
OnProgress: TypeAlias = Callable[[int, int], object]  # takes how much is done, and how much there is

_COLUMNS = (*COLUMNS, "claimed_by")
RETENTION: Seconds = 7 * DAY  # the daily shards
SURELY_KEPT: Seconds = 6 * DAY  # the oldest shard may just have been emptied
_NAME_SAMPLE = 1000
LEAST_REST: Seconds = 0.1
_STRAINED: Seconds = 20  # for one page; the platform cancels a query at 60 s


@dataclass(frozen=True)
class Order:
    """A sort order, made unique by sys_id."""

    field: str  # a date-time or a number that is never empty among the rows read
    descending: bool = False

    def __str__(self) -> str:
        return f"ORDERBY{'DESC' if self.descending else ''}{self.field}^ORDERBYsys_id"

    def after(self, row: Row) -> str:
        sign, value = "<" if self.descending else ">", row[self.field].replace(",", "")
        return f"{self.field}{sign}={value}^{self.field}{sign}{value}^ORsys_id>{escape(row['sys_id'])}"

    def check(self, rows: Sequence[Row]) -> None:
        """Raises unless the rows are in order. An ACL can disable a sort, and pages then leave gaps."""
        keys = [(self._rank(row[self.field]), row["sys_id"].lower()) for row in rows]
        plain = [key for key in keys if key[1].isalnum()]  # databases differ on how punctuation sorts
        ranks = [rank for rank, _ in keys]
        if ranks != sorted(ranks) or plain != sorted(plain) or len(set(keys)) < len(keys):
            text = message("The instance did not sort %(table)s by %(field)s.", table=TABLE, field=self.field)
            raise ReadError.of("unproven", text, range_acl(TABLE))

    def _rank(self, text: str) -> float:
        value = (time_in if ":" in text else number_in)(text, self.field) or 0
        return -value if self.descending else value


OLDEST_FIRST = Order(CREATED)


class States(NamedTuple):
    """Some states of events, as a query's terms and as the beginnings of their names."""

    terms: str
    prefixes: tuple[str, ...]


ANY_STATE = States("", ("",))
CLAIMED_STATES = States(CLAIMED, CLAIMED_PREFIXES)
FINISHED_STATES = States(FINISHED, ("processed", "error"))


class RowCount(NamedTuple):
    rows: int
    oldest: Timestamp | None  # none was created earlier; None if there are no rows
    groups: Sequence[EventGroup] = ()  # if the Aggregate API counted them


@dataclass(frozen=True)
class PeriodReader:
    """Selects events from `period.since` until just before `period.until`. Prove the instance first."""

    client: Client
    period: Period
    scope: Literal[
        "created",  # in the period
        "ran",  # or were claimed, at some time in it
        "active",  # were created, waited or ran in it
    ]
    queue: str | None = None  # None: all
    event: str | None = None
    created_from: Timestamp | None = None  # a later bound than the retention spares the older shards

    @property
    def start_column(self) -> str:
        """The column that stands for an event's start: the best that the instance can compare."""
        profile = self.client.profile
        if profile.compares(STARTED):
            return STARTED
        return UPDATED if profile.compares(UPDATED) and profile.finish_updates is not False else CREATED

    def query(self, terms: str = "") -> str:
        return bounded(
            f"{term(CREATED, '>=', self._first_created)}^{term(CREATED, '<', self._until)}",
            "" if self.queue is None else in_queue(self.queue),
            "" if self.event is None else equals("name", self.event),
            terms,
            *(self._ran() if self.scope == "ran" else self._active() if self.scope == "active" else ()),
        )

    def count(self, *parts: States, by_name: bool = False) -> list[RowCount]:
        """Proves the filter, and counts the events in each of some states, however many there are."""
        prove(self.client, TABLE, self.query(), ["state"], self.period.until)  # a count shows no dropped term
        groups = self.groups(["name", "state"] if by_name else ["state"], durations=by_name)
        if groups is None:
            return [self._count_rows(part) for part in parts]
        counts = []
        for part in parts:
            own = [group for group in groups if group.state.startswith(part.prefixes)]
            oldest = min((group.least.get(CREATED, self._first_created) for group in own), default=None)
            counts.append(RowCount(sum(group.count for group in own), oldest, own))
        return counts

    def groups(
        self, by: Sequence[str], terms: str = "", *, durations: bool = False
    ) -> list[EventGroup] | None:
        """Groups the events through the Aggregate API. Returns None if that cannot be used."""
        if self.client.profile.aggregates:
            with ignoring(*REFUSALS):
                return ask(self.client, self.query(terms), by, least=[CREATED], durations=durations)
        return None

    def first(
        self, terms: str, order: Order | str, limit: int, *, count: bool = True
    ) -> tuple[list[EventRow], int | None]:
        """Returns the first events in one request, and how many match, with those that an ACL hides."""
        query = "^".join(filter(None, (self.query(terms), str(order))))
        page = self.client.rows(TABLE, query, fields=_COLUMNS, limit=limit, count=count)
        events = self._checked(page.rows)
        if isinstance(order, Order):
            order.check(page.rows)
        return events, page.total

    def pages(self, terms: str, order: Order, expected: int, limit: int) -> Iterator[list[EventRow]]:
        """Yields up to `limit` events, a page at a time. Knowing how many are `expected` spares counts.

        Each page starts after the last row of the one before. Offsets would skip rows, since the set changes.
        """
        last: list[Row] = []
        read = offset = empty_pages = 0
        counting = False
        while read < limit and empty_pages < _MOST_EMPTY_PAGES:
            size = PAGE_SIZE if counting else min(PAGE_SIZE, limit - read)
            rest = f"{bounded(self.query(terms), *map(order.after, last))}^{order}"
            page = self.client.rows(TABLE, rest, fields=_COLUMNS, limit=size, offset=offset, count=counting)
            require_fields(TABLE, page.rows, ["sys_id", order.field])
            order.check([*last, *page.rows])
            yield self._checked(page.rows[: limit - read])
            read += len(page.rows)
            if len(page.rows) < size:  # the end, or rows that an ACL removed: only a count can tell
                if read >= expected or (counting and page.total is None and not page.rows):
                    return
                if page.total is not None and page.total <= offset + size:
                    return
                counting = True
            if page.rows:
                last, offset, empty_pages = [page.rows[-1]], 0, 0
            else:
                offset, empty_pages = offset + size, empty_pages + 1
        if read < limit:
            raise hidden_rows(TABLE)

    def names(self) -> set[tuple[str, str]]:
        """Returns the queue and name of the events, or of a sample if they cannot be grouped."""
        if (groups := self.groups(["queue", "name"])) is not None:
            return {(group.spelling[0] or group.queue, group.spelling[1]) for group in groups}
        return {(event.queue, event.name) for event in self.first("", "", _NAME_SAMPLE, count=False)[0]}

    @property
    def _first_created(self) -> Timestamp:
        usual = self.period.since - (0 if self.scope == "created" else RETENTION)
        return math.floor(usual if self.created_from is None else self.created_from)

    @property
    def _until(self) -> Timestamp:
        return math.ceil(self.period.until)

    def _ran(self) -> Iterator[str]:
        since, start = self.period.since, self.start_column
        lasted = f"{term(start, '>=', since)}^ORstateNOT INprocessed,error"
        yield f"{FINISHED}^OR{CLAIMED}"
        yield f"{term(start, '<', self._until)}^OR{start}ISEMPTY"
        if start == STARTED and self.client.profile.compares(UPDATED):
            yield f"{STARTED}ISNOTEMPTY^OR{term(UPDATED, '<', self._until)}"  # for a claim, when it was made
            lasted += f"^OR{term(UPDATED, '>=', since)}"  # keeps a finished event that ran into the period
        yield lasted

    def _active(self) -> Iterator[str]:
        since, profile = self.period.since, self.client.profile
        readable = [name for name in (UPDATED, STARTED) if name not in profile.hidden]
        times = list(filter(profile.compares, readable)) or readable  # if neither works, the proof says so
        yield "^OR".join([*(term(name, ">=", since) for name in (CREATED, *times)), UNFINISHED])
        if profile.compares(PROCESS_ON):  # leaves out older events that are scheduled for later
            yield f"{term(CREATED, '>=', since)}^OR{term(PROCESS_ON, '<', self._until)}^OR{PROCESS_ON}ISEMPTY"

    def _count_rows(self, part: States) -> RowCount:
        events, total = self.first(part.terms, OLDEST_FIRST, 1)
        if total is None:
            raise uncounted(TABLE)
        return RowCount(total, events[0].created if events else self._first_created if total else None)

    def _checked(self, rows: Sequence[Row]) -> list[EventRow]:
        require_fields(TABLE, rows, ESSENTIAL)
        events = list(map(read_event, rows))
        if not all(map(self._selects, events)):
            text = message("The instance returned events that lie outside the filter.")
            raise ReadError.of("unproven", text, range_acl(TABLE))
        return events

    def _selects(self, event: EventRow) -> bool:
        if self.scope == "ran":
            ended = max(event.updated or 0, event.processed or 0, event.created or 0)
            has_begun = self.start_column != STARTED or (event.processed or 0) < self._until
            if not has_begun or not (ended >= self.period.since // 1 if event.finished else event.claimed):
                return False
        return (
            self._first_created <= (event.created or 0) < self._until
            and (self.queue is None or queue_key(event.queue) == queue_key(self.queue))
            and (self.event is None or event.name.casefold() == self.event.strip().casefold())
        )


def totals_by_state(reader: PeriodReader) -> dict[str, int]:
    """Returns how many of the events are now in each state."""
    # Final states first, so that an event that finishes between two requests is not counted twice.
    states = {state: States(f"state={state}", (state,)) for state in FINAL_STATES}
    states["claimed"] = CLAIMED_STATES
    *counts, whole = (each.rows for each in reader.count(*states.values(), ANY_STATE))
    prove_none_hidden(reader.client, TABLE, reader.query(), whole)
    found = dict(zip(states, counts, strict=True))
    return {"ready": max(whole - sum(counts), 0), "claimed": found["claimed"]} | found


class Download:
    """Every event that was active in a period. They are counted at once, and fetched on request."""

    def __init__(
        self,
        client: Client,
        period: Period,
        queue: str | None = None,
        event: str | None = None,
        created_from: Timestamp | None = None,
    ) -> None:
        some = client.rows(TABLE, "", fields=_COLUMNS, limit=20, count=False).rows
        self.missing = frozenset(name for name in _COLUMNS if some and not any(name in row for row in some))
        reader = PeriodReader(client, period, "active", queue, event, created_from)
        [(self.rows, self.oldest, _)] = reader.count(ANY_STATE)  # the one request that may open every shard
        self.reader = replace(reader, created_from=min(self.oldest or math.inf, period.since))
        prove_none_hidden(client, TABLE, self.reader.query(), self.rows)

    @property
    def requests(self) -> int:
        return self.rows // PAGE_SIZE + 1 if self.rows else 0

    def fetch(
        self, progress: OnProgress = lambda *_: None, rest: Callable[[Seconds], object] = time.sleep
    ) -> Iterator[EventRow]:
        """Yields the events in order of creation, and after each page rests as long as the page took.

        It raises ReadError once the instance throttles it, cancels a query or grows slow.
        """
        room = 2 * self.rows + PAGE_SIZE if self.rows else 0  # some may come while it reads
        read, began = 0, time.monotonic()
        for events in self.reader.pages("", OLDEST_FIRST, self.rows, room):
            took = time.monotonic() - began
            read += len(events)
            yield from events
            progress(read, max(self.rows, read))
            if read < self.rows:
                if took > _STRAINED:
                    text = message(
                        "The instance took %(duration)s for one page of events, so reading stopped.",
                        duration=duration(took),
                    )
                    raise ReadError.of("cancelled", text, message("Try again when it is less busy."))
                rest(max(took, LEAST_REST))
            began = time.monotonic()
        # Rotation may have emptied a shard meanwhile, so only a new count shows that rows are hidden.
        if read < self.rows and read < self.reader.client.count(TABLE, self.reader.query()):
            raise hidden_rows(TABLE)
