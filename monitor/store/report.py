"""Makes a report from the stored roll-ups and alerts. It asks nothing of an instance."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime, tzinfo
from functools import cache
from itertools import pairwise
from math import ceil
from typing import Any

from sqlalchemy import (
    BigInteger,
    ColumnElement,
    Connection,
    Select,
    case,
    cast,
    func,
    literal,
    or_,
    select,
    union_all,
)

from monitor.analysis.criteria import HOURS_A_WEEK, Criteria
from monitor.analysis.headroom import LOOKS_BACK, Headroom, headroom_of
from monitor.analysis.report import (
    EventTotals,
    Figures,
    IncidentRow,
    InstanceReport,
    Report,
    ReportPeriod,
    Totals,
    hour_of_week,
    report_on,
    total_of,
    worst_first,
)
from monitor.analysis.rollup import Span
from monitor.causes.baseline import Runs
from monitor.config.settings import Settings
from monitor.incidents.grouping import members
from monitor.rules.rule import OWN_RULES
from monitor.store import alerts, checks, incidents, rollups, tables
from monitor.util.clock import DAY, HOUR, Seconds, Timestamp, slot_of

DEFAULT_LENGTH = 30 * 86400
_MONDAY = 4 * DAY  # the first after the epoch


def make_report(
    connection: Connection,
    settings: Settings,
    instances: Iterable[str],
    period: ReportPeriod,
    criteria: Criteria,
    now: Timestamp,
) -> Report:
    def of_instance(name: str) -> InstanceReport:
        zone, latest = settings.timezone, checks.latest(connection, [name]).get(name)
        processors = {queue: values.get("jobs") for queue, values in latest.queues.items()} if latest else {}
        found = figures(connection, name, period.span, zone, criteria)
        seen = Span(period.span.since, max((each.until for each in found.observed), default=0))
        return report_on(
            name,
            replace(found, waiting=_waiting(connection, name, found, settings, criteria)),
            figures(connection, name, period.before, zone, criteria),
            _incidents(connection, name, period.span, now),
            processors,
            _headroom(connection, name, seen, processors),
            zone,
        )

    reports = [of_instance(name) for name in instances]
    return Report(
        period=period, made_at=now, late_after=settings.late_after, criteria=criteria, instances=reports
    )


def figures(connection: Connection, instance: str, period: Span, zone: tzinfo, criteria: Criteria) -> Figures:
    """Sums a period's roll-ups. An hour that the period cuts counts by its observed time inside."""
    observed = rollups.observed(connection, instance, Span(period.since - HOUR, period.until + HOUR))
    shares = _cut_hours(connection, instance, period, observed)
    table = tables.queue_rollups.c
    sums = [func.sum(_weighted(table[name], table.start, shares)) for name in Totals._fields]
    within = (table.instance == instance, table.start > period.since - HOUR, table.start < period.until)

    hour = _hour_of_week(table.start, period, zone).label("hour")
    by_queue = select(table.queue, hour, *sums).where(*within).group_by(table.queue, "hour")
    queues: dict[str, dict[int, Totals]] = defaultdict(dict)
    for queue, cell, *totals in connection.execute(by_queue):
        whole = Totals(*totals)
        queues[queue][cell] = whole if cell in criteria.week else whole._replace(finished=0, late=0)
    by_hour = connection.execute(select(table.start, *sums[:2]).where(*within).group_by(table.start))
    found = Figures(
        period=period,
        observed=period.overlaps(observed),
        queues=queues if period.overlaps(observed) else {},
        events=_events(connection, instance, period, shares),
        hours={
            start: Totals(*totals) for start, *totals in by_hour if hour_of_week(start, zone) in criteria.week
        },
    )
    if not criteria.is_narrowed:
        return found
    counted = _chosen_hours(found.observed, zone, criteria)
    if criteria.is_by_name:
        stored = rollups.measured(connection, instance, Span(period.since - HOUR, period.until))
        named = {start: seconds for start, seconds in stored.items() if start in found.hours}
        found = _by_name(connection, instance, found, named, shares, zone, criteria)
        counted = [(start, seconds) for start, seconds in counted if start in named]
    whole_time = sum(seconds for _, seconds in _chosen_hours([period], zone, criteria))
    return replace(found, counted=whole_time and sum(seconds for _, seconds in counted) / whole_time)


def _chosen_hours(spans: Iterable[Span], zone: tzinfo, criteria: Criteria) -> list[tuple[Timestamp, Seconds]]:
    hours = (part for span in spans for part in span.by_hour(zone))
    return [(start, seconds) for start, seconds in hours if hour_of_week(start, zone) in criteria.week]


def _waiting(
    connection: Connection, instance: str, found: Figures, settings: Settings, criteria: Criteria
) -> Counter[str]:
    """Counts each queue's overdue backlog where the observed time ends, while that snapshot is kept."""
    waiting = Counter[str]()
    if not found.observed:
        return waiting
    end = found.observed[-1].until
    for (queue, event), tally in checks.waiting_at(connection, instance, end, settings.late_after).items():
        waited = Span(max(end - tally.longest_wait, found.period.since), end)
        if criteria.counts(event) and _chosen_hours([waited], settings.timezone, criteria):
            waiting[queue] += tally.backlog
    return waiting


def _by_name(
    connection: Connection,
    instance: str,
    whole: Figures,
    named: Mapping[Timestamp, Seconds],
    shares: Mapping[Timestamp, float],
    zone: tzinfo,
    criteria: Criteria,
) -> Figures:
    """Counts `finished` and `late` again, from the events that the criteria name in the `named` hours."""
    queues = {
        queue: {cell: totals._replace(finished=0, late=0) for cell, totals in cells.items()}
        for queue, cells in whole.queues.items()
    }
    hours, counts = defaultdict[Timestamp, Totals](Totals), cache(criteria.counts)
    unnamed = sum(each.finished for each in whole.hours.values())
    for queue in queues:
        for start, hour in rollups.hours_of(connection, instance, queue, named):
            share, cell = shares.get(start, 1), hour_of_week(start, zone)
            own = [runs for event, runs in hour.events.items() if counts(event)]
            counted = Totals(
                share * sum(each.finished for each in own), share * sum(each.late for each in own)
            )
            queues[queue][cell] = total_of([queues[queue].get(cell, Totals()), counted])
            hours[start] = total_of([hours[start], counted])
            unnamed -= share * sum(each.finished for each in hour.events.values())
    return replace(whole, queues=queues, hours=hours, unnamed=round(unnamed))


def _headroom(
    connection: Connection, instance: str, period: Span, processors: Mapping[str, float | None]
) -> dict[str, Headroom | None]:
    table, hours = tables.queue_rollups.c, defaultdict[str, dict[Timestamp, float]](dict)
    seconds = func.coalesce(table.seconds, HOUR)
    stored = select(
        table.queue, table.start, table.used / func.nullif(table.capacity, 0), table.busy_time / seconds
    )
    within = (table.start > period.until - LOOKS_BACK, table.start < period.until, seconds >= HOUR / 4)
    for queue, start, utilization, load in connection.execute(
        stored.where(table.instance == instance, *within)
    ):
        if load is not None:
            hours[queue][start] = min(utilization or load / (processors.get(queue) or 1), 1)
    return {queue: headroom_of(own, period) for queue, own in hours.items()}


def _incidents(connection: Connection, instance: str, period: Span, now: Timestamp) -> list[IncidentRow]:
    """Returns the incidents of the period, except those about the monitor itself."""
    table = tables.incidents.c
    within = (
        table.instance == instance,
        table.rule.not_in(OWN_RULES),
        table.start < period.until,
        or_(table.cleared_at.is_(None), table.cleared_at >= period.since),
    )
    held = alerts.find(connection, tables.alerts.c.incident_id.in_(select(table.id).where(*within)))
    by_id = {alert.id: alert for alert in held}
    rows = (IncidentRow(each, members(each, by_id), now) for each in incidents.find(connection, *within))
    # One that ended while the daemon was off may have been cleared long after it was last seen.
    return worst_first(row for row in rows if row.span.until >= period.since)


def first_observed(connection: Connection) -> Timestamp | None:
    first: Timestamp | None = connection.scalar(select(func.min(tables.observed_spans.c.since)))
    return first


def _cut_hours(
    connection: Connection, instance: str, period: Span, observed: list[Span]
) -> dict[Timestamp, float]:
    """The stored hours that reach past either end of the period, each with the share that lies within."""
    shares, start = {}, tables.queue_rollups.c.start
    for edge in period:
        cut = select(start).distinct().filter_by(instance=instance).where(start > edge - HOUR, start < edge)
        for hour in connection.scalars(cut):
            whole = Span(hour, hour + HOUR).overlaps(observed)
            inside = sum(part.length for part in period.overlaps(whole))
            shares[hour] = inside and inside / sum(part.length for part in whole)
    return shares


def _weighted(
    column: ColumnElement[Any], start: ColumnElement[Any], shares: dict[Timestamp, float]
) -> ColumnElement[Any]:
    return column * case(shares, value=start, else_=1.0) if shares else column


def _hour_of_week(start: ColumnElement[Any], period: Span, zone: tzinfo) -> ColumnElement[int]:
    """Computes the hour of the week in SQL, from Monday 00:00 in the zone. SQLite knows no zones."""

    def offset_at(time: Timestamp) -> int:
        offset = datetime.fromtimestamp(time, zone).utcoffset()
        return int(offset.total_seconds()) if offset else 0

    days = range(int(slot_of(period.since - HOUR, DAY)), int(period.until) + DAY, DAY)
    changes = []
    for day, later in pairwise(days):
        if (before := offset_at(day)) != offset_at(later):
            moment = next(time for time in range(day, later + 1, 900) if offset_at(time) != before)
            changes.append((start < moment, before))
    offset = case(*changes, else_=offset_at(days[-1])) if changes else literal(offset_at(days[-1]))
    return (cast(start, BigInteger) + offset - _MONDAY) // HOUR % HOURS_A_WEEK


def _events(
    connection: Connection, instance: str, period: Span, shares: dict[Timestamp, float]
) -> dict[str, list[EventTotals]]:
    """Sums each event's figures, from daily roll-ups and from hourly ones at the period's ends."""
    table = tables.event_rollups.c
    first = min(ceil(period.since / DAY) * DAY, period.until)
    last = max(slot_of(period.until - HOUR, DAY), first)  # a day's last hour may end in the next

    def stored(length: int, cut: dict[Timestamp, float], *within: ColumnElement[bool]) -> Select[Any]:
        values = [_weighted(table[name], table.start, cut).label(name) for name in Runs._fields]
        chosen = select(table.queue, table.event, *values)
        return chosen.where(table.instance == instance, table.length == length, *within)

    rows = union_all(
        stored(HOUR, shares, table.start > period.since - HOUR, table.start < first),
        stored(DAY, {}, table.start >= first, table.start < last),
        stored(HOUR, shares, table.start >= last, table.start < period.until),
    ).subquery()
    sums = (func.coalesce(func.sum(rows.c[name]), 0) for name in Runs._fields)
    events = defaultdict(list)
    for queue, *totals in connection.execute(
        select(rows.c.queue, rows.c.event, *sums).group_by(rows.c.queue, rows.c.event)
    ):
        events[queue].append(EventTotals(*totals))
    return events
