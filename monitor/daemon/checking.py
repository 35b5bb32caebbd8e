"""One check of one instance: when it is due, the read, and the evidence that a new alert keeps."""

import logging
import time
from collections import defaultdict
from collections.abc import Iterable

from monitor.alerts.alert import Alert
from monitor.alerts.judging import is_about_a_queue
from monitor.clock import Seconds, Timestamp, slot_of
from monitor.daemon.recording import Reading, lease_of, record
from monitor.runtime import Runtime, Setup
from monitor.servicenow.client import ReadError
from monitor.servicenow.reader import read_snapshot
from monitor.servicenow.rows import longest_running
from monitor.snapshot import Failure, Snapshot, failed_snapshot
from monitor.store import checks, evidence
from monitor.store.checks import Check, Progress
from monitor.store.errors import StoreError
from monitor.store.leases import Leases
from monitor.store.memory import InstanceMemory

log = logging.getLogger(__name__)

_REQUEST_BUDGET = 12
_CLOCK_SKEW = 60  # between replicas; a slot further ahead means that our clock was set back


def is_due(progress: Progress | None, now: Timestamp, interval: Seconds) -> bool:
    slot = slot_of(now, interval)
    if progress is None or progress.slot < slot or progress.slot > now + _CLOCK_SKEW:
        return True
    return progress.slot == slot and progress.retry_at is not None and progress.retry_at <= now


class Checker:
    def __init__(self, runtime: Runtime, leases: Leases) -> None:
        self._runtime = runtime
        self._leases = leases
        # The instance is not asked twice because our own database failed.
        self._unrecorded: dict[str, Reading] = {}

    def check(self, instance: str, *, mended: bool = False) -> bool:
        """Read, judge and record, if that is due. Returns False if another replica is at it.

        `mended`: a start or a reload may have mended what failed this slot's check, so try again now.
        """
        setup = self._runtime.setup
        with self._leases.claim(lease_of(instance)) as ours:
            if not ours:
                return False
            with self._runtime.database.reading() as connection:
                last = checks.latest(connection, [instance]).get(instance)
            now, interval = self._runtime.clock(), setup.settings.interval
            if not is_due(last.progress if last else None, now, interval) and not (
                mended and _is_mendable(last)
            ):
                return True
            reading = self._unrecorded.get(instance)
            if reading is None or reading.slot != slot_of(now, interval):
                reading = self._unrecorded[instance] = self._read(setup, instance, slot_of(now, interval))
            alerts = record(self._runtime, self._leases, setup, reading, last)
            del self._unrecorded[instance]
            if reading.snapshot.complete:
                self._keep_evidence(instance, reading.snapshot, alerts)
        return True

    def _read(self, setup: Setup, instance: str, slot: Timestamp) -> Reading:
        runtime, settings = self._runtime, setup.settings
        began = time.monotonic()
        try:
            memory = InstanceMemory(runtime.database, instance)
            snapshot = read_snapshot(
                runtime.client(instance), memory, settings, runtime.clock, setup.rules.questions(instance)
            )
        except StoreError as error:
            failure = Failure("bad_reply", f"The monitor's database failed during the check: {error}.")
            snapshot = failed_snapshot(runtime.clock(), settings.window, failure)
        except Exception as error:
            # Blind is blind, whoever is to blame: it must raise the same alert.
            log.exception("The check failed unexpectedly", extra={"instance": instance})
            failure = Failure(
                "bad_reply", f"The monitor failed to read the reply ({type(error).__name__}).", "See its log."
            )
            snapshot = failed_snapshot(runtime.clock(), settings.window, failure)
        runtime.vitals.count("checks", instance)
        runtime.vitals.count("requests", instance, snapshot.requests)
        return Reading(instance, slot, snapshot, time.monotonic() - began)

    def _keep_evidence(self, instance: str, snapshot: Snapshot, alerts: Iterable[Alert]) -> None:
        """One request for each queue. What does not fit in this check's budget waits for the next."""
        firing = [alert for alert in alerts if alert.state == "firing" and is_about_a_queue(alert)]
        if not firing:
            return
        with self._runtime.database.reading() as connection:
            kept = evidence.having(connection, [alert.id for alert in firing])
        wanted = defaultdict(list)
        for alert in firing:
            if alert.id not in kept:
                wanted[alert.labels["queue"], alert.fired_at or 0].append(alert.id)

        slot = slot_of(self._runtime.clock(), self._runtime.setup.settings.interval)
        for (queue, fired_at), ids in list(wanted.items())[: max(1, _REQUEST_BUDGET - snapshot.requests)]:
            until = snapshot.time - (slot - fired_at)  # on the instance's clock
            self._runtime.vitals.count("requests", instance)
            try:
                events = longest_running(
                    self._runtime.client(instance), queue, until - snapshot.window, until
                )
            except ReadError as error:
                log.warning(
                    "Could not keep the alert's events: %s", error.failure, extra={"instance": instance}
                )
                return
            with self._runtime.database.writing() as connection:
                for alert_id in ids:
                    evidence.keep(connection, alert_id, events)


def _is_mendable(last: Check | None) -> bool:
    """An instance that is short of breath is not mended by anything that we load."""
    return (
        last is not None and last.failure is not None and last.failure.kind not in ("throttled", "cancelled")
    )
