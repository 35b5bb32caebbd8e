"""Events: when each was due, started and ended, and figures about those of one name."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from operator import attrgetter

from monitor.util.clock import Seconds, Timestamp

CLAIMED_PREFIXES = ("queued", "resumed", "ready.")
COPYING: Seconds = 60  # how far apart rotation may write a copy and its original
CREATED = attrgetter("created")  # the key by which rows are sorted


class HasState:
    """Tells what the `state` of an event, or of a group of events, means."""

    __slots__ = ()
    state: str

    @property
    def finished(self) -> bool:
        return self.state in ("processed", "error")

    @property
    def claimed(self) -> bool:
        return self.state.startswith(CLAIMED_PREFIXES)

    @property
    def transferred(self) -> bool:
        return self.state == "transferred"


@dataclass(slots=True, unsafe_hash=True)  # a frozen one takes five times as long to make
class EventRow(HasState):
    """One row of `sysevent`. A column that is empty is None."""

    sys_id: str
    name: str
    state: str
    queue: str  # "default" for the queue that has no name
    claimed_by: str | None = None
    process_on: Timestamp | None = None
    created: Timestamp | None = None
    processed: Timestamp | None = None  # when processing started
    duration: Seconds | None = None
    updated: Timestamp | None = None

    @property
    def due(self) -> Timestamp | None:
        """When it could first have run. A back-dated event is due when it is created."""
        if self.process_on is None or self.created is None:
            return self.created if self.process_on is None else self.process_on
        return max(self.process_on, self.created)

    @property
    def delay(self) -> Seconds | None:
        """The time from due to start, if the row records both."""
        due = self.due
        return None if due is None or self.processed is None else max(self.processed - due, 0)

    @property
    def ended(self) -> Timestamp | None:
        """The second in which it finished. Not every instance records that as its last change."""
        if not self.finished:
            return None
        if self.processed is None:
            return self.updated
        return max((self.processed + (self.duration or 0)) // 1, self.updated or 0, self.processed)

    @property
    def started(self) -> Timestamp | None:
        """When it started or, if that is not recorded, last changed: for an unfinished event, its claim."""
        return self.updated if self.processed is None else self.processed


@dataclass(frozen=True)
class MailRow:
    """One outbound row of `sys_email`."""

    sys_id: str
    type: str
    created: Timestamp
    updated: Timestamp
    is_sms: bool = False

    @property
    def sent(self) -> Timestamp | None:
        """The table has no time of sending, so its last change stands for it."""
        return self.updated if self.type == "sent" else None

    @property
    def is_waiting(self) -> bool:
        return self.type not in ("sent", "send-ignored", "send-failed")


def join_transferred(rows: Iterable[EventRow]) -> list[EventRow]:
    """One row for each event: a copy made by shard rotation takes its original's place and creation time.

    A copy keeps the queue, name and `process_on` of its original. An original whose copy is not among the
    rows stays as it is.
    """
    every = list(rows)
    moved = {_kept_by_copy(row) for row in every if row.state == "transferred"}
    if not moved:
        return every
    joined: list[EventRow] = []
    alike: dict[object, list[EventRow]] = defaultdict(list)
    for row in every:
        key = _kept_by_copy(row)
        (alike[key] if key in moved and row.created is not None else joined).append(row)
    for same in alike.values():
        originals: list[EventRow] = []
        for row in sorted(same, key=lambda row: row.created or 0):
            event = row
            if originals and _could_be_copy(row, originals[0]):
                event = replace(row, created=originals.pop(0).created)
            (originals if event.transferred else joined).append(event)
        joined += originals
    return joined


def _kept_by_copy(row: EventRow) -> tuple[str, str, Timestamp | None]:
    return row.queue, row.name, row.process_on


def _could_be_copy(row: EventRow, original: EventRow) -> bool:
    created = row.created or 0
    return created > (original.created or 0) and created >= (original.updated or 0) - COPYING


@dataclass(frozen=True, slots=True)
class EventFigures:
    """Figures about some events of one name. Whoever makes it says which events, and which figures."""

    name: str
    queue: str = ""
    events: int = 0
    errors: int = 0
    late: int = 0
    waiting: int = 0  # late, and not started
    backlog: int | None = None  # None: unknown
    created: int | None = None
    busy_time: Seconds | None = None
    mean: Seconds = 0  # processing time, as is `longest`
    longest: Seconds = 0
    max_delay: Seconds = 0

    def as_json(self, *fields: str) -> dict[str, object]:
        return {name: getattr(self, name) for name in fields}


def total_busy_time(figures: Iterable[EventFigures]) -> Seconds:
    """Adds up the processing time that is known."""
    return sum(each.busy_time or 0 for each in figures)


def by_busy_time(figures: Iterable[EventFigures]) -> list[EventFigures]:
    """Sorts by processing time and then by the number of events, the most first."""
    return sorted(figures, key=lambda each: (-(each.busy_time or 0), -each.events, each.name))


# What a CSV that the monitor writes can lack. Without all events of a time, no cause can be told.
PART_OF_THE_PERIOD, SOME_EVENTS, OTHER_NAMES = "part of the period", "some events", "other event names"
