"""Snapshots for past slots that have none, measured from the instance's rows or from exports."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from monitor.analysis.investigation.sweep import sweep
from monitor.config.settings import Settings
from monitor.exports.reading import Export
from monitor.model.snapshot import Snapshot
from monitor.servicenow.api.client import Client
from monitor.servicenow.api.paging import Order
from monitor.servicenow.period import Download, PeriodReader
from monitor.store import checks, rollups, state
from monitor.store.database import Database
from monitor.store.leases import Leases
from monitor.util.clock import Seconds, Timestamp
from monitor.util.times import Period

SURELY_KEPT: Seconds = 6 * 86400  # the instance empties one of seven daily shards each day
_WORTH_A_NEW_READ: Seconds = 3600  # a shorter stretch of stored slots is cheaper to read through
_LEASE_POLL: Seconds = 0.2


@dataclass(frozen=True)
class Stretch:
    """Slots to fill, and the rows that one read fetches for them."""

    slots: Sequence[Timestamp]
    download: Download


class Backfill:
    """Each snapshot is a transaction of its own, so a stop loses nothing and the daemon never waits long."""

    def __init__(self, database: Database, settings: Settings, instance: str, lease: str) -> None:
        """`lease` names the one that the daemon takes to check the instance."""
        self._database, self._settings, self._instance, self._lease = database, settings, instance, lease
        self._leases = Leases(database, time.time, "backfill")
        self._queues: set[str] = set()  # one that was seen reads zero from then on, as in a check
        self.stored = 0

    def empty_slots(self, since: Timestamp, until: Timestamp) -> list[Timestamp]:
        """Those without a snapshot whose whole window lies in the period."""
        interval = self._settings.interval
        with self._database.reading() as connection:
            taken = checks.stored_slots(connection, self._instance, since, until)
        numbers = range(math.ceil((since + self._settings.window) / interval), int(until // interval) + 1)
        return [slot for number in numbers if (slot := number * interval) not in taken]

    def plan(self, client: Client, since: Timestamp, now: Timestamp) -> list[Stretch]:
        """Counts the rows to fetch. Time of which the instance holds none is left out, not taken as calm."""
        if since < now - SURELY_KEPT:
            since = max(since, min(_first_start(client, since, now), now - SURELY_KEPT))
        window, stretches = self._settings.window, []
        for slots in _runs(self.empty_slots(since, now), window + _WORTH_A_NEW_READ):
            download = Download(client, Period(slots[0] - window, slots[-1] + 1))
            if download.oldest is not None:
                stretches.append(Stretch([slot for slot in slots if slot >= download.oldest], download))
        return [stretch for stretch in stretches if stretch.slots]

    def of_instance(self, stretches: Sequence[Stretch]) -> Iterator[Snapshot]:
        """Reads a page at a time, and raises ReadError once the instance strains."""
        window, late_after = self._settings.window, self._settings.late_after
        for each in stretches:
            rows = each.download.fetch()
            yield from sweep(rows, each.slots, window, late_after=late_after, missing=each.download.missing)

    def of_export(self, export: Export, slots: Sequence[Timestamp]) -> Iterator[Snapshot]:
        window, late_after = self._settings.window, self._settings.late_after
        return sweep(export.rows, slots, window, late_after=late_after, missing=export.missing)

    def store(self, snapshot: Snapshot) -> None:
        """Waits while the daemon is checking the instance."""
        self._queues |= snapshot.queues
        while True:
            with self._leases.claim(self._lease) as ours:
                if ours:
                    with self._database.writing() as connection:
                        self._leases.verify(connection, self._lease)
                        added = self._add(connection, snapshot)
                    self.stored += added
                    return
            time.sleep(_LEASE_POLL)

    def _add(self, connection: Connection, snapshot: Snapshot) -> bool:
        """Stores a snapshot in its time's slot, unless that has one."""
        instance, slot, settings = self._instance, snapshot.time, self._settings
        if checks.stored_slots(connection, instance, slot, slot):
            return False
        values = {queue: snapshot.queue_values(queue) for queue in self._queues}
        checks.save_snapshot(connection, instance, slot, snapshot, values)
        rollups.add(connection, instance, slot, snapshot, settings.interval, settings.timezone)
        state.ask_to_relearn(connection, instance)
        return True


def _first_start(client: Client, since: Timestamp, now: Timestamp) -> Timestamp:
    """Returns when the instance's record begins. Creation would mislead: rotation copies waiting events."""
    reader = PeriodReader(client, Period(since - 86400, now), "created")
    column = reader.start_column
    events, _ = reader.first(f"state=processed^{column}ISNOTEMPTY", Order(column), 1, count=False)
    return (events[0].started if events else None) or now


def _runs(slots: Sequence[Timestamp], longest_gap: Seconds) -> list[list[Timestamp]]:
    runs: list[list[Timestamp]] = []
    for slot in slots:
        if not runs or slot - runs[-1][-1] > longest_gap:
            runs.append([])
        runs[-1].append(slot)
    return runs
