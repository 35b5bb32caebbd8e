"""Deletes what is past its retention, but never an open alert or an undelivered notice."""

from dataclasses import dataclass

from sqlalchemy import Connection, delete, exists, func, select, union, update

from monitor.config.settings import Retention, Settings
from monitor.store import memory
from monitor.store.checks import snapshot_before
from monitor.store.tables import (
    alerts,
    checks,
    deliveries,
    event_rollups,
    incidents,
    notice_alerts,
    notices,
    observed_spans,
    queue_rollups,
    queue_samples,
    silences,
    snapshots,
)
from monitor.util.clock import DAY, HOUR, Timestamp, slot_of
from monitor.util.memory import MemoryKey


@dataclass(frozen=True)
class _ClockReading:
    read_at: Timestamp = 0
    steady_since: Timestamp = 0  # the last jump


_CLOCK = MemoryKey("clock", _ClockReading)


def is_clock_trusted(connection: Connection, settings: Settings, now: Timestamp) -> bool:
    """Records this reading of the clock, and says whether it is safe to delete by.

    After a jump, which looks like a long stop, the clock must run for a day, or for the shortest retention if
    that is less. And an instance's latest check must have found about the same time, to within a day.
    """
    kept, interval = settings.retention, settings.interval
    shortest = min(kept.snapshots, kept.alerts, kept.history)
    stored = memory.within(connection, "monitor")
    last = stored.recall(_CLOCK)
    since = last.steady_since if abs(now - last.read_at) <= max(3 * interval, shortest / 20) else now
    stored.remember(_CLOCK, _ClockReading(now, since))
    latest = (snapshot_before(connection, instance, now + interval) for instance in settings.instances)
    return now - since >= min(shortest, DAY) and any(
        each and not each.failure and now - each.time < DAY + interval for each in latest
    )


def prune(connection: Connection, retention: Retention, now: Timestamp) -> None:
    # Instance by instance, so that the primary key finds the old rows.
    instances = union(select(checks.c.instance), select(observed_spans.c.instance))
    for instance in connection.scalars(instances).all():
        for table in (snapshots, queue_samples):
            connection.execute(
                delete(table).filter_by(instance=instance).where(table.c.slot < now - retention.snapshots)
            )
        _prune_rollups(connection, instance, slot_of(now - retention.history, HOUR))

    limit = now - retention.alerts
    connection.execute(delete(alerts).where(alerts.c.resolved_at < limit))
    kept = select(alerts.c.incident_id).where(alerts.c.incident_id.is_not(None))
    is_empty = func.coalesce(incidents.c.merged_into, incidents.c.id).not_in(kept)
    connection.execute(
        delete(incidents).where(incidents.c.state == "closed", incidents.c.start < limit, is_empty)
    )
    connection.execute(delete(silences).where(silences.c.ends_at < limit))
    unfinished = exists().where(
        deliveries.c.notice == notices.c.number, deliveries.c.state.in_(["waiting", "unreported"])
    )
    has_alert = exists().where(
        notice_alerts.c.notice == notices.c.number, notice_alerts.c.alert_id == alerts.c.id
    )
    connection.execute(delete(notices).where(notices.c.created_at < limit, ~unfinished, ~has_alert))


def _prune_rollups(connection: Connection, instance: str, limit: Timestamp) -> None:
    """Deletes the hours and days that ended before the limit, and trims the observed spans to match."""
    connection.execute(
        delete(queue_rollups).filter_by(instance=instance).where(queue_rollups.c.start <= limit - HOUR)
    )
    for length in (HOUR, DAY):
        events = delete(event_rollups).filter_by(instance=instance, length=length)
        connection.execute(events.where(event_rollups.c.start <= limit - length))
    spans = observed_spans.c
    connection.execute(delete(observed_spans).where(spans.instance == instance, spans.until <= limit))
    straddling = update(observed_spans).where(spans.instance == instance, spans.since < limit)
    connection.execute(straddling.values(since=limit))
