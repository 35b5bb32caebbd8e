"""Writing the hourly roll-ups, which outlast the snapshots and feed the report."""

from datetime import UTC, tzinfo
from itertools import pairwise
from math import inf

from sqlalchemy import Connection, delete, insert, select

from monitor.analysis.rollup import Rollup, Span, is_countable
from monitor.model.snapshot import Snapshot
from monitor.store.checks import find_snapshots
from monitor.store.database import accumulate
from monitor.store.tables import event_rollups, observed_spans, queue_rollups, queue_samples, snapshots
from monitor.util.clock import Seconds, Timestamp


def add(
    connection: Connection,
    instance: str,
    slot: Timestamp,
    snapshot: Snapshot,
    interval: Seconds,
    zone: tzinfo,
) -> None:
    """Counts what a stored snapshot adds, in whatever order and however often it is given.

    The caller holds the instance's lease.
    """
    if not is_countable(snapshot):
        return
    previous = _countable_before(connection, instance, slot)
    both = [snapshot, previous[1]] if previous else [snapshot]
    since, until = min(each.time - each.window for each in both), max(each.time for each in both)
    nearby = observed(connection, instance, Span(since - interval, until + interval))
    rollup = Rollup(nearby, zone)
    rollup.add(slot, snapshot, interval, previous)
    save(connection, instance, rollup, nearby)


def fill(connection: Connection) -> None:
    """Makes the first roll-ups, in UTC's hours, from the snapshots that were stored before there were any."""
    for instance in connection.scalars(select(snapshots.c.instance).distinct()).all():
        slots = select(snapshots.c.slot).filter_by(instance=instance).order_by(snapshots.c.slot)
        # The interval was not stored. The last snapshot has none, and so counts whatever its slot.
        intervals = {slot: later - slot for slot, later in pairwise(connection.scalars(slots))}
        rollup, previous = Rollup([], UTC), None
        for slot, snapshot in find_snapshots(connection, instance):
            if is_countable(snapshot):
                rollup.add(slot, snapshot, min(intervals.get(slot, inf), snapshot.window), previous)
                previous = slot, snapshot
        save(connection, instance, rollup, [])


def observed(connection: Connection, instance: str, period: Span) -> list[Span]:
    """The observed spans that touch a period, whole and in order."""
    columns = observed_spans.c
    touching = select(columns.since, columns.until).where(
        columns.instance == instance, columns.until >= period.since, columns.since <= period.until
    )
    return [Span(*row) for row in connection.execute(touching.order_by(columns.until))]


def _countable_before(
    connection: Connection, instance: str, slot: Timestamp
) -> tuple[Timestamp, Snapshot] | None:
    samples = queue_samples.c
    measured = select(samples.slot).where(
        samples.instance == instance, samples.slot < slot, samples.late.is_not(None)
    )
    last = measured.order_by(samples.slot.desc()).limit(1).scalar_subquery()
    found = dict(find_snapshots(connection, instance, snapshots.c.slot == last))
    return next((each for each in found.items() if is_countable(each[1])), None)


def save(connection: Connection, instance: str, rollup: Rollup, before: list[Span]) -> None:
    """Stores a roll-up. `before` are the observed spans that it started from."""
    for span in {*before} - {*rollup.observed}:
        connection.execute(delete(observed_spans).filter_by(instance=instance, until=span.until))
    for span in {*rollup.observed} - {*before}:
        connection.execute(insert(observed_spans), {"instance": instance, **span._asdict()})
    for table, added in ((queue_rollups, rollup.queues), (event_rollups, rollup.events)):
        keys, empty = table.primary_key.columns.keys(), dict.fromkeys(table.columns.keys())
        rows = [empty | dict(zip(keys, (instance, *key), strict=True)) | sums for key, sums in added.items()]
        accumulate(connection, table, rows)
