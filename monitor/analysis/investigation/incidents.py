"""Groups a queue's late events into incidents, and finds each one's cause."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from monitor.alerts.alert import Cause
from monitor.alerts.causes import cause_of
from monitor.analysis.investigation.queues import Queue, delays_of, due_of, wait_of
from monitor.analysis.investigation.record import CREATED
from monitor.model.events import EventFigures, EventRow
from monitor.model.message import duration, message
from monitor.model.snapshot import Snapshot
from monitor.model.tallying import sweep
from monitor.util.clock import Seconds, Timestamp
from monitor.util.locale import N_

QUIET: Seconds = 900  # with no late event waiting, which ends an incident
_SAMPLES = 5


@dataclass(frozen=True, kw_only=True)
class RowIncident:
    queue: str
    start: Timestamp  # when the first late event was due
    end: Timestamp | None  # when the last one started; None while some still wait
    last_seen: Timestamp  # its end, or else when its events were last known to wait
    affected: list[EventFigures]  # the events that started late, by name, the commonest first
    waiting: list[EventFigures]  # those that are late and have not started, with their wait so far
    cause: Cause | None
    cause_at: Timestamp | None  # the moment that its evidence describes

    @property
    def late(self) -> int:
        return sum(each.events for each in self.affected)

    @property
    def overdue(self) -> int:
        return sum(each.events for each in self.waiting)

    @property
    def max_delay(self) -> Seconds | None:
        return max((each.max_delay for each in self.affected), default=None)

    @property
    def longest_wait(self) -> Seconds | None:
        return max((each.max_delay for each in self.waiting), default=None)


def incidents_of(
    queue: Queue, as_of: Timestamp, window: Seconds, late_after: Seconds
) -> Iterator[RowIncident]:
    # An event that was due earlier than this had ended before the first window that is looked at.
    lead = window + late_after + max(each.longest for each in queue.names)
    for group in _groups(queue, late_after):
        late = [row for row in group if row.processed is not None]
        overdue = [row for row in group if row.processed is None]
        waits = [*delays_of(late), *(wait_of(row, as_of) for row in overdue)]
        ends = [due_of(row) + wait for row, wait in zip([*late, *overdue], waits, strict=True)]
        # A few events that a dead node left behind must not hide the trouble that the others met.
        most = slice(len(late)) if len(late) > len(overdue) else slice(len(late), None)
        start, peak = due_of(group[0]), max(zip(waits[most], ends[most], strict=True))[1]
        # The cause shows while the delay builds up. While it drains, the commonest event looks like a flood.
        first = start + late_after
        times = [first + (peak - 1 - first) * (step + 1) / _SAMPLES for step in range(_SAMPLES)]
        times += [peak] if peak < as_of else []
        rows = sorted(queue.due_between(start - lead, peak), key=CREATED)
        snapshots = list(sweep(rows, times, window, late_after=late_after))
        cause, cause_at = _cause(queue.name, snapshots, late_after, over=not overdue)
        yield RowIncident(
            queue=queue.name,
            start=start,
            end=None if overdue else max(ends),
            last_seen=max(ends),
            affected=_by_name(late, waits[: len(late)]),
            waiting=_by_name(overdue, waits[len(late) :]),
            cause=cause,
            cause_at=cause_at,
        )


def _groups(queue: Queue, late_after: Seconds) -> list[list[EventRow]]:
    """Groups late events by time. One that never starts counts only until it is late, not for ever."""
    groups: list[list[EventRow]] = []
    until = 0.0
    for row in sorted([*queue.late, *queue.overdue], key=due_of):
        due, start = due_of(row), row.processed
        if not groups or (due - until >= QUIET and not _both_stuck(groups[-1][-1], row)):
            groups.append([])
        groups[-1].append(row)
        until = max(until, start or due + late_after)
    return groups


def _both_stuck(one: EventRow, other: EventRow) -> bool:
    """Whether neither has started, for the same reason. Such events are one incident even hours apart."""
    return one.processed is None and other.processed is None and one.claimed == other.claimed


def _by_name(rows: list[EventRow], waits: Iterable[Seconds]) -> list[EventFigures]:
    by_name = defaultdict(list)
    for row, wait in zip(rows, waits, strict=True):
        by_name[row.name].append(wait)
    found = (EventFigures(name, events=len(each), max_delay=max(each)) for name, each in by_name.items())
    return sorted(found, key=lambda each: (-each.events, each.name))


def _cause(
    queue: str, snapshots: list[Snapshot], late_after: Seconds, *, over: bool
) -> tuple[Cause | None, Timestamp | None]:
    """The cause that checks would have named most often, with its evidence at the largest backlog."""
    found = []
    for snapshot in snapshots:
        values = snapshot.queue_values(queue)
        only_claims = (values["oldest_wait"] or 0) <= late_after and not values["late"]
        grounds = "oldest_claim" if only_claims and (values["oldest_claim"] or 0) > QUIET else "oldest_wait"
        cause = cause_of(snapshot, queue, frozenset({grounds}))
        # In rows that have all finished, a claim is an event that ran for long, not one that was stuck.
        if cause and not (over and cause.kind == "stuck_claims"):
            found.append((values["backlog"] or 0, snapshot.time, cause))
    if not found:
        return _passed_over(queue, snapshots[_SAMPLES - 2]) if over else (None, None)  # before the release
    ((usual, _votes),) = Counter((cause.kind, cause.event) for *_, cause in found).most_common(1)
    _, at, cause = max(
        (each for each in found if (each[2].kind, each[2].event) == usual), key=lambda x: x[:2]
    )
    return cause, at


def _passed_over(queue: str, snapshot: Snapshot) -> tuple[Cause | None, Timestamp | None]:
    """Blames a lost claim, since released, if processors with time to spare left waiting events alone."""
    values = {name: value or 0 for name, value in snapshot.queue_values(queue).items()}
    at_ease = values["finished"] and not values["late"] and values["busy_time"] < snapshot.window / 2
    if not at_ease or values["oldest_wait"] <= QUIET or "busy_time" in snapshot.absent:
        return None, None
    text = N_(
        "Events were passed over for %(wait)s while the processors had time to spare and started "
        "%(count)s others on time. They were probably claimed by a node that had gone."
    )
    cause = Cause(
        kind="stuck_claims",
        text=message(text, wait=duration(values["oldest_wait"]), count=values["finished"]),
        mend=message("Look for a node that restarted or went offline when the incident began."),
    )
    return cause, snapshot.time
