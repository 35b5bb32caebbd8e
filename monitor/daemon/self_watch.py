"""Who watches the monitor: a heartbeat while it works, and an alarm when it cannot."""

import logging
import threading
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace

from monitor.alerts.alert import Alert
from monitor.clock import Timestamp
from monitor.http import HttpError, Session
from monitor.runtime import Runtime
from monitor.store import checks

log = logging.getLogger(__name__)

_ALARM_AFTER = 120  # a database that restarts or fails over is back before this
_ALARM_REPEAT = 4 * 3600


class Heartbeat:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._lock = threading.Lock()
        self._slot: Timestamp | None = None

    def beat(self) -> None:
        """Ping once for each slot that every instance has committed."""
        settings = self._runtime.setup.settings
        if settings.heartbeat_url is None:
            return
        with self._lock:
            with self._runtime.database.reading() as connection:
                progress = checks.progress(connection)
            slot = min(progress[name].slot if name in progress else 0 for name in settings.instances)
            if slot == self._slot or self._runtime.clock() - slot > max(2 * settings.interval, 60):
                return
            self._slot = slot
            if trouble := _ping(settings.heartbeat_url.get_secret_value()):
                self._slot = None
                log.warning("The heartbeat failed: %s", trouble)


def _ping(url: str) -> str:
    """Returns what went wrong, if anything did."""
    try:
        with closing(Session(url)) as session:
            status = session.request("GET", url, deadline=10).status
    except HttpError as error:
        return str(error)
    return "" if 200 <= status < 300 else f"HTTP {status}"


class FaultAlarm:
    """With its database full or gone the daemon can record no alert, so it says that much directly."""

    def __init__(self, runtime: Runtime, send: Callable[[Alert], None]) -> None:
        self._runtime = runtime
        self._send = send
        self._since: Timestamp | None = None
        self._sent_at: Timestamp = 0
        self._raised: list[Alert] = []

    def review(self) -> None:
        now, fault = self._runtime.clock(), self._runtime.vitals.fault
        if not fault:
            for alert in self._raised:
                self._send(replace(alert, state="resolved", resolved_at=now))
            self._since, self._sent_at, self._raised = None, 0, []
            return
        if self._since is None:
            self._since = now
        if now - self._since >= _ALARM_AFTER and now - self._sent_at >= _ALARM_REPEAT:
            self._sent_at, self._raised = now, self._alerts(fault, self._since)
            for alert in self._raised:
                self._send(alert)

    def _alerts(self, fault: str, since: Timestamp) -> list[Alert]:
        """Channels take alerts by instance: name just enough instances to reach every channel."""
        settings = self._runtime.setup.settings
        instances: list[str] = []
        for channel in sorted(settings.channels.values(), key=lambda channel: not channel.instances):
            served = channel.instances or tuple(settings.instances)
            if not set(served) & set(instances):
                instances.append(served[0])
        return [
            Alert(
                instance=instance,
                rule="monitor_failing",
                labels={},
                severity="critical",
                state="firing",
                active_at=since,
                fired_at=since,
                summary=f"The monitor cannot record its checks, so it may raise no alert. {fault}.",
            )
            for instance in instances
        ]
