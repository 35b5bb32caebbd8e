"""One check of one instance: when it is due, the read, and the events that a new alert keeps as evidence."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable

from monitor.alerts.alert import Alert, is_about_a_queue
from monitor.daemon.recording import FinishedRead, lease_of, record
from monitor.model.message import message
from monitor.model.snapshot import Failure, failed_snapshot
from monitor.service.runtime import Runtime, Setup
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.collect.reader import MOST_REQUESTS, MOST_REQUESTS_AT_FIRST, read_snapshot
from monitor.servicenow.timeline import longest_running
from monitor.store import alerts, checks, memory
from monitor.store.checks import Check, Progress
from monitor.store.errors import StoreError
from monitor.store.leases import CLOCK_SKEW, Leases
from monitor.util.clock import Seconds, Timestamp, slot_of
from monitor.util.memory import Memory
from monitor.util.times import Period

log = logging.getLogger(__name__)

_PASSING = ("network", "throttled")


def is_due(progress: Progress | None, now: Timestamp, interval: Seconds) -> bool:
    if progress is None or progress.slot != _slot_after(progress, now, interval):
        return True
    return progress.retry_at is not None and progress.retry_at <= now


def _slot_after(progress: Progress | None, now: Timestamp, interval: Seconds) -> Timestamp:
    """Returns the slot to check. It is not before the last one checked, unless the clock was set back."""
    slot = slot_of(now, interval)
    return max(slot, progress.slot) if progress and progress.slot <= now + CLOCK_SKEW else slot


class Checker:
    def __init__(self, runtime: Runtime, leases: Leases) -> None:
        self._runtime = runtime
        self._leases = leases
        # The instance is not asked twice because our own database failed.
        self._unrecorded: dict[str, FinishedRead] = {}
        # Nor because replicas whose clocks disagree each take the other's slot for a wrong one.
        self._own: dict[str, Progress] = {}
        # Alerts, by instance. A query for evidence that was cancelled or refused would only burden it again.
        self._given_up: dict[str, set[int]] = defaultdict(set)

    def is_due(self, instance: str, stored: Progress | None) -> bool:
        now, interval = self._runtime.clock(), self._runtime.setup.settings.interval
        return is_due(stored, now, interval) and is_due(self._own.get(instance), now, interval)

    def check(self, instance: str, *, mended: bool = False) -> bool:
        """Read, judge and record, if that is due. Returns False if another replica is at it.

        `mended`: a start or a reload may have mended what failed this slot's check, so try again now.
        """
        with self._leases.claim(lease_of(instance)) as ours:
            if ours:
                self._check(instance, mended)
        return ours

    def _check(self, instance: str, mended: bool) -> None:
        runtime = self._runtime
        with runtime.database.reading() as connection:
            last = checks.latest(connection, [instance]).get(instance)
        progress = last.progress if last else None
        setup, client = runtime.setup_and_client(instance)
        if client is None or not (self.is_due(instance, progress) or (mended and _is_mendable(last))):
            self._unrecorded.pop(instance, None)
            return
        slot = _slot_after(progress, runtime.clock(), setup.settings.interval)
        reading = self._unrecorded.get(instance)
        if reading is None or reading.slot != slot:
            reading = self._unrecorded[instance] = self._read(setup, client, instance, slot)
        check, judged = record(runtime, self._leases, reading, last)
        del self._unrecorded[instance]
        self._own[instance] = check.progress
        if reading.snapshot.complete:
            self._keep_evidence(client, reading, judged, first=last is None)

    def _read(self, setup: Setup, client: Client, instance: str, slot: Timestamp) -> FinishedRead:
        runtime, settings = self._runtime, setup.settings
        with runtime.database.reading() as connection:
            # Its changes are saved with the check, so that a full disk spoils no read.
            learned = Memory(memory.texts(connection, memory.instance_scope(instance)).get)
        began = time.monotonic()
        try:
            snapshot = read_snapshot(
                client, learned, settings, runtime.clock, setup.rules.questions(instance)
            )
        except StoreError as error:
            text = message("The monitor's database failed during the check: %(error)s.", error=str(error))
            snapshot = failed_snapshot(runtime.clock(), settings.window, Failure("bad_reply", text))
        except Exception as error:
            # A fault of our own must raise the same alert as an instance that cannot be read.
            log.exception("The check failed unexpectedly", extra={"instance": instance})
            text = message("The monitor failed to read the reply (%(error)s).", error=type(error).__name__)
            failure = Failure("bad_reply", text, message("See its log."))
            snapshot = failed_snapshot(runtime.clock(), settings.window, failure)
        runtime.health.count("checks", instance)
        runtime.health.count("requests", instance, snapshot.requests)
        return FinishedRead(
            instance, slot, setup, snapshot, learned, runtime.clock(), time.monotonic() - began
        )

    def _keep_evidence(
        self, client: Client, reading: FinishedRead, judged: Iterable[Alert], *, first: bool
    ) -> None:
        """Stores the longest-running events of the window in which each alert fired, within the budget."""
        runtime, instance, snapshot = self._runtime, reading.instance, reading.snapshot
        firing = {alert.id: alert for alert in judged if alert.state == "firing" and is_about_a_queue(alert)}
        given_up = self._given_up[instance]
        given_up.intersection_update(firing)
        if not firing:
            return
        with runtime.database.reading() as connection:
            settled = given_up | alerts.with_events(connection, firing.keys())
        wanted = defaultdict(list)
        for alert in firing.values():
            if alert.id not in settled:
                wanted[alert.labels["queue"], alert.fired_at or 0].append(alert.id)

        budget = (MOST_REQUESTS_AT_FIRST if first else MOST_REQUESTS) + len(snapshot.tables)
        spare = max(0, budget - snapshot.requests)
        for (queue, fired_at), ids in list(wanted.items())[:spare]:
            until = snapshot.time - (reading.slot - fired_at)  # on the instance's clock
            runtime.health.count("requests", instance)
            try:
                events = longest_running(client, queue, Period(until - snapshot.window, until))
            except ReadError as error:
                log.warning(
                    "Could not keep the alert's events: %s", error.failure, extra={"instance": instance}
                )
                if error.failure.kind not in _PASSING:
                    given_up.update(ids)
                return
            with runtime.database.writing() as connection:
                for alert_id in ids:
                    alerts.keep_events(connection, alert_id, events)


def _is_mendable(last: Check | None) -> bool:
    """Whether a reload may mend what failed the check. It cannot mend an overloaded instance."""
    return (
        last is not None and last.failure is not None and last.failure.kind not in ("throttled", "cancelled")
    )
