"""Storing snapshots of the past, beside those of real checks."""

from collections.abc import Iterable

from sqlalchemy import Connection, select

from monitor.config.settings import Settings
from monitor.model.snapshot import Snapshot
from monitor.store import checks, rollups, state
from monitor.store.tables import snapshots
from monitor.util.clock import Timestamp


def stored_slots(connection: Connection, instance: str, since: Timestamp, until: Timestamp) -> set[Timestamp]:
    slots = select(snapshots.c.slot).filter_by(instance=instance)
    return set(connection.scalars(slots.where(snapshots.c.slot.between(since, until))))


def add(
    connection: Connection, settings: Settings, instance: str, snapshot: Snapshot, queues: Iterable[str]
) -> bool:
    """Stores a snapshot in its time's slot, unless that has one. The caller holds the instance's lease."""
    slot = snapshot.time
    if stored_slots(connection, instance, slot, slot):
        return False
    values = {queue: snapshot.queue_values(queue) for queue in queues}
    checks.save_snapshot(connection, instance, slot, snapshot, values)
    rollups.add(connection, instance, slot, snapshot, settings.interval, settings.timezone)
    state.ask_to_relearn(connection, instance)
    return True
