"""Who watches the monitor: a heartbeat while it works, and an alarm when it cannot."""

import logging
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import replace

from monitor.alerts.alert import Alert
from monitor.alerts.announcing import report
from monitor.alerts.notice import Notice, Reason
from monitor.config.channels import ChannelSettings
from monitor.http import HttpError, Session
from monitor.service.runtime import Runtime
from monitor.store import checks
from monitor.store.errors import StoreError
from monitor.util.clock import Timestamp

log = logging.getLogger(__name__)

_ALARM_AFTER = 120  # a database that restarts or fails over is back before this
_ALARM_REPEAT = 4 * 3600
_RETRY = 60


class Heartbeat:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._owed = False
        self._slot: Timestamp | None = None
        self._failed_at: Timestamp = 0

    def note_check(self) -> None:
        self._owed = True

    def beat(self) -> None:
        """Ping once for each slot that every instance has committed, but not while any work is failing."""
        settings, now = self._runtime.setup.settings, self._runtime.clock()
        resting = abs(now - self._failed_at) < min(_RETRY, settings.interval)
        if settings.heartbeat_url is None or not self._owed or resting or self._runtime.health.fault:
            return
        self._owed = False
        try:
            with self._runtime.database.reading() as connection:
                progress = checks.progress(connection)
        except StoreError:  # the checks report that
            self._owed = True
            return
        slot = min(progress[name].slot if name in progress else 0 for name in settings.instances)
        if slot == self._slot or now - slot > max(2 * settings.interval, 60):
            return
        if trouble := _ping(settings.heartbeat_url.get_secret_value()):
            self._owed, self._failed_at = True, now
            log.warning("The heartbeat failed: %s", trouble)
        else:
            self._slot = slot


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

    def __init__(self, runtime: Runtime, send: Callable[[Notice], bool]) -> None:
        self._runtime = runtime
        self._send = send
        self._since: Timestamp | None = None
        self._raised: list[Alert] = []
        self._raised_at: Timestamp = 0
        self._owed: list[Notice] = []  # an outbox in memory
        self._tried_at: Timestamp = 0

    def review(self) -> None:
        now, fault = self._runtime.clock(), self._runtime.health.fault
        channels = self._runtime.setup.settings.channels
        if not fault:
            ended = [replace(alert, state="resolved", resolved_at=now) for alert in self._raised]
            self._since, self._raised = None, []
            self._owe(ended, "resolved", channels)
        elif self._since is None:
            self._since = now
        elif not self._raised and abs(now - self._since) >= _ALARM_AFTER:
            self._raised, self._raised_at = self._alerts(fault, self._since), now
            self._owe(self._raised, "firing", channels)
        elif self._raised and abs(now - self._raised_at) >= _ALARM_REPEAT:
            self._raised_at = now
            self._owe(self._raised, "reminder", channels)
        if abs(now - self._tried_at) >= _RETRY:
            forgetful = {name: channel for name, channel in channels.items() if channel.needs_resending}
            self._owe(self._raised, "reminder", forgetful)
            self._tried_at = now
            self._deliver()

    def _owe(self, alerts: Iterable[Alert], reason: Reason, channels: Mapping[str, ChannelSettings]) -> None:
        waiting = {notice.channel for notice in self._owed}
        for alert in alerts:
            self._tried_at = 0
            for notice in report(alert, channels, self._runtime.clock()):
                if reason != "reminder" or notice.channel not in waiting:
                    # Not as a report, which a receiver could not match with its end.
                    self._owed.append(replace(notice, reason=reason))

    def _deliver(self) -> None:
        """In order for each channel."""
        left: list[Notice] = []
        for notice in self._owed:
            if any(each.channel == notice.channel for each in left) or not self._send(notice):
                left.append(notice)
        self._owed = left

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
                summary=f"The monitor cannot do its work, so it may raise no alert. {fault}.",
            )
            for instance in instances
        ]
