"""Groups a queue's late events into incidents, and finds each one's cause."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from monitor.analysis.investigation.comparing import attribution_in, calm_hours
from monitor.analysis.investigation.queues import Queue, delays_of, due_of, wait_of
from monitor.analysis.investigation.record import Record
from monitor.analysis.rollup import Span
from monitor.causes.cause import Cause, culprits_of
from monitor.model.events import EventFigures, EventRow
from monitor.model.message import message
from monitor.util.clock import Seconds, Timestamp

QUIET: Seconds = 900  # with no late event waiting, which ends an incident
_NO_EVIDENCE = message("No cause is named, since events are missing or their times cannot be trusted.")


@dataclass(frozen=True, kw_only=True)
class RowIncident:
    queue: str
    start: Timestamp  # when the first late event was due
    end: Timestamp | None  # when the last one started; None while some still wait
    last_seen: Timestamp  # its end, or else when its events were last known to wait
    affected: list[EventFigures]  # the events that started late, by name, the commonest first
    waiting: list[EventFigures]  # those that are late and have not started, with their wait so far
    causes: Sequence[Cause] = ()  # the largest first
    remark: str = ""  # what can be said in place of a cause
    # The edges of the covered time that it touches. It may be larger than the rows show.
    cut_before: Timestamp | None = None
    cut_after: Timestamp | None = None

    @property
    def culprits(self) -> list[str]:
        return culprits_of(self.causes)

    @property
    def is_partial(self) -> bool:
        return self.cut_before is not None or self.cut_after is not None

    @property
    def lost_processors(self) -> bool:
        return any(each.kind == "no_processor" for each in self.causes)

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


def incidents_of(queue: Queue, record: Record, late_after: Seconds) -> list[RowIncident]:
    incidents, troubles = [], []
    for group in _groups(queue, late_after):
        late = [row for row in group if row.processed is not None]
        overdue = [row for row in group if row.processed is None]
        waits = [*delays_of(late), *(wait_of(row, record.as_of) for row in overdue)]
        ends = [due_of(row) + wait for row, wait in zip([*late, *overdue], waits, strict=True)]
        incident = RowIncident(
            queue=queue.name,
            start=due_of(group[0]),
            end=None if overdue else max(ends),
            last_seen=max(ends),
            affected=_by_name(late, waits[: len(late)]),
            waiting=_by_name(overdue, waits[len(late) :]),
        )
        incidents.append(_with_edges(incident, record, late_after))
        # Past the period, new events are missing, and the processors would look idle.
        until = max(min(incident.last_seen, record.period.until), incident.start)
        # A few claims that a dead node left behind last for ever, and must not take in later trouble.
        if overdue and all(row.claimed for row in overdue):
            until = min(until, max([*ends[: len(late)], due_of(group[-1]) + QUIET + 1]))
        troubles.append(Span(incident.start, until))
    if not record.shows_causes:
        return [replace(incident, remark=_NO_EVIDENCE) for incident in incidents]
    hours = calm_hours(queue, record, troubles) if incidents else {}
    attributions = (attribution_in(queue, record, each, hours, late_after) for each in troubles)
    return [
        replace(incident, causes=found.causes, remark=found.remark)
        for incident, found in zip(incidents, attributions, strict=True)
    ]


def _with_edges(incident: RowIncident, record: Record, late_after: Seconds) -> RowIncident:
    start, last_seen = incident.start, incident.last_seen
    before = (first for first, _ in record.spans if start - late_after <= first <= last_seen)
    after = (last for _, last in reversed(record.spans) if start <= last <= last_seen)
    return replace(incident, cut_before=next(before, None), cut_after=next(after, None))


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
