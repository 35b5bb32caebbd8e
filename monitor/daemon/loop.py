"""The daemon's main loop: starts checks, deliveries and upkeep when they are due."""

import logging
import math
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

import schedule

from monitor.daemon import systemd
from monitor.daemon.checking import Checker
from monitor.daemon.digests import Digests
from monitor.daemon.dispatch import Dispatcher
from monitor.daemon.recording import declare_newest, is_newest, lease_of, retire_instance
from monitor.daemon.reloading import Reloader
from monitor.daemon.self_watch import FaultAlarm, Heartbeat
from monitor.daemon.tasks import Tasks
from monitor.service.runtime import Runtime, Setup
from monitor.store import alerts, checks, retention
from monitor.store.checks import Progress
from monitor.store.errors import StoreError
from monitor.store.leases import RENEW_EVERY, Leases
from monitor.util.clock import Timestamp, slot_of

log = logging.getLogger(__name__)

_TICK = 0.1
_LOCAL_TIME_LIMIT = 300  # for tasks that wait for nothing but the database and the disk
_GRACE = 6  # for work in hand at a stop; what is cut off is done again at the next start


class Upkeep:
    """Records the newest setup, retires removed instances and applies retention."""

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


class Loop:
    """Starts what is due as tasks on other threads, so that nothing that hangs or raises can stop it."""

    def __init__(
        self, runtime: Runtime, load: Callable[[], Setup], owner: str, loaded_at: Timestamp = math.inf
    ) -> None:
        self.stopping = threading.Event()
        self._runtime = runtime
        self._leases = Leases(runtime.database, runtime.clock, owner)
        self._tasks = Tasks(runtime.health, self.stopping)
        self.checker = Checker(runtime, self._leases)
        self.dispatcher = Dispatcher(runtime, self._leases, self._tasks, self.stopping)
        self.upkeep = Upkeep(runtime, self._leases, self._tasks)
        self._digests = Digests(runtime, self._leases)
        self._reloader = Reloader(runtime, load, loaded_at)
        self._heartbeat = Heartbeat(runtime)
        self._alarm = FaultAlarm(runtime, self.dispatcher.send_unrecorded)
        self._progress: dict[str, Progress] = {}  # as last read, which spares most ticks a query
        self._to_retry = set(runtime.setup.settings.instances)
        self._reload_asked = self._stop_asked = False

    def run(self) -> None:
        """Runs until `stopping` is set."""
        scheduler = schedule.Scheduler()
        jobs = {
            "slots": (_TICK, self._start_due_checks),
            "digests": (1, self._digests.write_due),
            "outbox": (1, self.dispatcher.dispatch),
            "leases": (RENEW_EVERY, self._leases.renew),
            "files": (1, self._watch_files),
            "upkeep": (RENEW_EVERY, self.upkeep.tidy),
        }
        for name, (period, work) in jobs.items():
            scheduler.every(period).seconds.do(self._tasks.start, name, work, _LOCAL_TIME_LIMIT)  # type: ignore[arg-type]
        scheduler.every().second.do(self._tasks.start, "heartbeat", self._heartbeat.beat)
        scheduler.every().second.do(self._tasks.start, "alarm", self._alarm.review)
        scheduler.every(min(1, systemd.watchdog_period() or 1)).seconds.do(self._note_progress)  # type: ignore[arg-type]
        scheduler.run_all()
        while not (self.stopping.wait(_TICK / 2) or self._stop_asked):
            tick(scheduler)
        self._wind_down()

    def step(self) -> None:
        """Does what is due at the clock's time (checks, upkeep, digests, delivery), and waits for it.

        It is for a caller that moves the clock, such as a test or the demo, in place of `run`.
        """
        self._tasks.allow_retries()
        self._cycle(once=False)

    def run_once(self) -> None:
        """Checks each instance, makes one attempt at each notice, and stops."""
        finished = threading.Event()
        threading.Thread(target=self._renew_until, args=(finished,), daemon=True).start()
        try:
            self._cycle(once=True)
        finally:
            finished.set()
            self._wind_down()

    def reload(self, *, asked: bool = False) -> None:
        """Loads the files again. If an operator asked for that, every refused login is tried again too."""
        before = self._runtime.setup.settings.instances
        reloaded = self._reloader.reload()
        systemd.notify("STATUS=" + ("Watching" if reloaded else "Watching; the last reload failed"))
        for name, instance in self._runtime.setup.settings.instances.items():
            if asked:
                self._runtime.client(name).allow_login()
            if asked or instance != before.get(name):  # a change to anything else mends no read
                self.retry_failed_checks([name])

    def retry_failed_checks(self, instances: Iterable[str]) -> None:
        """Repeats this slot's check of each instance if it failed, without waiting for its back-off."""
        self._to_retry.update(instances)

    def ask_to_reload(self) -> None:
        """Asks for a reload. Safe in a signal handler."""
        self._reload_asked = True

    def ask_to_stop(self) -> None:
        """Asks for a stop. Safe in a signal handler, where `stopping.set` could wait for its own lock."""
        self._stop_asked = True

    def _note_progress(self) -> None:
        health = self._runtime.health
        if trouble := self._tasks.trouble():
            if health.note_fault("loop", trouble):
                log.error("%s", trouble)
            return
        health.clear_fault("loop")
        health.note_progress()
        if systemd.watchdog_period():
            systemd.notify("WATCHDOG=1")

    def _start_due_checks(self) -> None:
        self.upkeep.declare()
        for instance in self._read_due() if self._due() else ():
            self._tasks.start(lease_of(instance), partial(self._check_and_send, instance), pool="checks")

    def _cycle(self, *, once: bool) -> None:
        """Does each kind of work in turn. With `once` there is no later cycle to leave anything to."""
        self.upkeep.declare()
        check = self._check_now if once else self._check
        for instance in self._runtime.setup.settings.instances if once else self._read_due():
            self._tasks.start(lease_of(instance), partial(check, instance), pool="checks")
        self._finish_tasks()
        for name, work in (
            ("upkeep", self.upkeep.tidy),
            ("digests", self._digests.write_due),
            ("outbox", partial(self.dispatcher.dispatch, until_done=once)),
            ("outbox", self.dispatcher.dispatch),  # the reports of what could not be delivered
            ("heartbeat", self._heartbeat.beat),
        ):
            self._tasks.start(name, work)
            self._finish_tasks()

    def _read_due(self) -> list[str]:
        with self._runtime.database.reading() as connection:
            self._progress = checks.progress(connection)
        return self._due()

    def _due(self) -> list[str]:
        return [
            instance
            for instance in self._runtime.setup.settings.instances
            if not self._tasks.is_busy(lease_of(instance))
            and (instance in self._to_retry or self.checker.is_due(instance, self._progress.get(instance)))
        ]

    def _check(self, instance: str) -> bool:
        mended = instance in self._to_retry
        self._to_retry.discard(instance)
        ours = self.checker.check(instance, mended=mended)
        if ours:
            self._heartbeat.note_check()
        return ours

    def _check_and_send(self, instance: str) -> bool:
        if not self._check(instance):
            return False
        self._tasks.start("heartbeat", self._heartbeat.beat)
        self._tasks.start("outbox", self.dispatcher.dispatch, _LOCAL_TIME_LIMIT)
        return True

    def _check_now(self, instance: str) -> None:
        while not self.checker.check(instance, mended=True) and not self.stopping.wait(0.5):
            pass
        self._heartbeat.note_check()

    def _watch_files(self) -> None:
        asked, self._reload_asked = self._reload_asked, False
        if self._reloader.has_changed() or asked:
            self.reload(asked=asked)

    def _renew_until(self, finished: threading.Event) -> None:
        while not finished.wait(RENEW_EVERY):
            with suppress(StoreError):  # the work itself will meet the same fault, and report it
                self._leases.renew()

    def _finish_tasks(self) -> None:
        while not self._tasks.wait(_TICK) and not self.stopping.is_set():
            if self._stop_asked:
                self.stopping.set()

    def _wind_down(self) -> None:
        self.stopping.set()
        if self._tasks.wait(_GRACE):
            self._runtime.close()
            return
        log.warning("Stopping with work in hand; it will be done again")
        # On a thread of its own, since a database that hangs must not hold up the exit either.
        releasing = threading.Thread(target=self._release, daemon=True)
        releasing.start()
        releasing.join(1)

    def _release(self) -> None:
        with suppress(StoreError):
            self._leases.give_up()


def tick(scheduler: schedule.Scheduler) -> None:
    """Runs the jobs that are due, or all of them if local time was set back, as it is each autumn."""
    if (scheduler.idle_seconds or 0) > 2 * _TICK:
        scheduler.run_all()
    else:
        scheduler.run_pending()
