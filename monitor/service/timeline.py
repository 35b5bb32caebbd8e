"""Fetches a timeline or the totals by state, for the commands and the pages alike."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from monitor.analysis.timeline import TimelineReport, UnknownName
from monitor.model.snapshot import DEFAULT_QUEUE
from monitor.servicenow.api.client import Client
from monitor.servicenow.period import OnProgress, PeriodReader, totals_by_state
from monitor.servicenow.timeline import read_timeline
from monitor.servicenow.verify.proofs import proven_time
from monitor.store import history
from monitor.util.clock import Clock, Timestamp
from monitor.util.problems import nearest
from monitor.util.times import Period

PeriodAt = Callable[[Timestamp], Period]  # "the last hour" counts back from the instance's own time


@dataclass(frozen=True)
class StateTotals:
    period: Period
    read_at: Timestamp
    by_state: dict[str, int]
    unknown: UnknownName | None


def fetch_timeline(
    client: Client,
    clock: Clock,
    asked: TimelineReport,
    period_at: PeriodAt,
    limit: int,
    progress: OnProgress,
    known_queues: Collection[str] = (),
) -> TimelineReport:
    """Fills in the report that was asked for. Raises `ReadError`."""
    now = proven_time(client, clock)
    period, event = period_at(now), asked.event or None
    # Events that start during the read are left out, or the counts and the rows would differ.
    found = read_timeline(
        client, asked.queue, Period(period.since, min(period.until, now)), limit, progress, event
    )
    unknown = None if found.total else _unknown_name(client, period, asked.queue, asked.event, known_queues)
    return replace(asked, period=period, read_at=now, timeline=found, unknown=unknown)


def or_kept(connection: Connection, report: TimelineReport, limit: int) -> TimelineReport:
    """The report with the events that alerts kept, if the instance has forgotten them."""
    where = (report.instance, report.queue, report.period.since, report.period.until)
    return report.or_kept(history.kept_events(connection, *where, limit))


def fetch_totals(
    client: Client, clock: Clock, queue: str, event: str, period_at: PeriodAt, known_queues: Collection[str]
) -> StateTotals:
    """Counts events by state, or raises `ReadError`. An empty queue or event means all."""
    now = proven_time(client, clock)
    period = period_at(now)
    by_state = totals_by_state(PeriodReader(client, period, "created", queue or None, event or None))
    unknown = None if any(by_state.values()) else _unknown_name(client, period, queue, event, known_queues)
    return StateTotals(period, now, by_state, unknown)


def _unknown_name(
    client: Client, period: Period, queue: str, event: str, known_queues: Collection[str]
) -> UnknownName | None:
    """For an empty result: the queue or event name, if no event of the period has it."""
    if not event and (not queue or _is_among(queue, [DEFAULT_QUEUE, *known_queues])):
        return None
    pairs = PeriodReader(client, period, "created").names()
    queues, events = {DEFAULT_QUEUE, *known_queues, *(q for q, _ in pairs)}, {name for _, name in pairs}
    if queue and not _is_among(queue, queues):
        return UnknownName("queue", queue, nearest(queue, queues))
    if event and not _is_among(event, events):
        return UnknownName("event", event, nearest(event, events))
    return None


def _is_among(name: str, names: Collection[str]) -> bool:
    return any(name.casefold() == each.casefold() for each in names)
