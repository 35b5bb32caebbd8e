"""Fetches and stores the longest-running events of the window in which an alert fired."""

import logging
from collections import defaultdict
from collections.abc import Iterable

from monitor.alerts.alert import Alert
from monitor.alerts.judging import is_about_a_queue
from monitor.daemon.recording import Reading
from monitor.service.runtime import Runtime
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.collect.reader import MOST_REQUESTS
from monitor.servicenow.timeline import longest_running
from monitor.store import evidence
from monitor.util.times import Period

log = logging.getLogger(__name__)

_MOST_AT_FIRST = 30  # an instance's first check also makes its proofs
_PASSING = ("network", "throttled")


class EvidenceKeeper:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        # By instance. A query that was cancelled or refused would only burden it again at every check.
        self._given_up: dict[str, set[int]] = defaultdict(set)

    def keep(self, client: Client, reading: Reading, alerts: Iterable[Alert], *, first: bool) -> None:
        """Stores events for the firing alerts that have none, as far as the request budget allows."""
        runtime, instance, snapshot = self._runtime, reading.instance, reading.snapshot
        firing = {alert.id: alert for alert in alerts if alert.state == "firing" and is_about_a_queue(alert)}
        given_up = self._given_up[instance]
        given_up.intersection_update(firing)
        if not firing:
            return
        with runtime.database.reading() as connection:
            settled = given_up | evidence.having(connection, firing.keys())
        wanted = defaultdict(list)
        for alert in firing.values():
            if alert.id not in settled:
                wanted[alert.labels["queue"], alert.fired_at or 0].append(alert.id)

        budget = (_MOST_AT_FIRST if first else MOST_REQUESTS) + len(snapshot.tables)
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
                    evidence.keep(connection, alert_id, events)
