"""The daemon's housekeeping: records the newest setup, retires removed instances, applies retention."""

from functools import partial

from monitor.daemon.recording import declare_newest, is_newest, lease_of, retire_instance
from monitor.daemon.tasks import Tasks
from monitor.service.runtime import Runtime, Setup
from monitor.store import alerts, retention
from monitor.store.leases import Leases
from monitor.util.clock import Timestamp, slot_of


class Upkeep:
    def __init__(self, runtime: Runtime, leases: Leases, tasks: Tasks) -> None:
        self._runtime = runtime
        self._leases = leases
        self._tasks = tasks
        self._declared: Setup | None = None
        self._pruned_slot: Timestamp = 0

    def declare(self) -> None:
        """Records this process's setup as the newest, once after each start or reload."""
        setup = self._runtime.setup
        if self._declared is None:
            self._leases.take_back()
        if self._declared is not setup:
            with self._runtime.database.writing() as connection:
                declare_newest(connection, setup)
            self._declared = setup

    def tidy(self) -> None:
        runtime, setup = self._runtime, self._runtime.setup
        with runtime.database.reading() as connection:
            removed = alerts.instances_with_open_alerts(connection) - setup.settings.instances.keys()
            may_retire = is_newest(connection, setup)
        for instance in removed if may_retire else ():
            self._tasks.start(
                lease_of(instance), partial(retire_instance, runtime, self._leases, setup, instance)
            )
        settings, now = setup.settings, runtime.clock()
        slot = slot_of(now, settings.interval)
        if slot != self._pruned_slot:
            with runtime.database.writing() as connection:
                if retention.is_clock_trusted(connection, settings, now):
                    retention.prune(connection, settings.retention, now)
            self._pruned_slot = slot
