"""Signs of the monitor's own health: a heartbeat while it works, and an alarm when it cannot."""

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import replace

from monitor.alerts.alert import Alert, firing_alert
from monitor.config.channels import ChannelSettings
from monitor.config.settings import Settings
from monitor.http.errors import HttpError
from monitor.http.session import Session
from monitor.incidents.notice import Notice, Reason
from monitor.model.message import message
from monitor.notify.failures import notices_about
from monitor.service.runtime import Runtime
from monitor.store import checks
from monitor.store.errors import StoreError
from monitor.util.clock import Timestamp

log = logging.getLogger(__name__)

_ALARM_AFTER = 120  # a database that restarts or fails over is back before this
_ALARM_REPEAT = 4 * 3600
_RETRY = 60
# Healthchecks answers 200 to a ping that it ignores, and says so only in the body.
_IGNORED = {
    b"OK (not found)": "the service knows no such check. Correct heartbeat_url.",
    b"OK (rate limited)": "the service ignored it, since it is pinged too often.",
}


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
        waiting = abs(now - self._failed_at) < min(_RETRY, settings.interval)
        if settings.heartbeat_url is None or not self._owed or waiting or self._runtime.health.fault:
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
        if trouble := _ping(settings.heartbeat_url.get_secret_value(), settings):
            self._owed, self._failed_at = True, now
            log.warning("The heartbeat failed: %s", trouble)
        else:
            self._slot = slot


def _ping(url: str, settings: Settings) -> str:
    """Returns what went wrong, if anything did."""
    proxy = settings.heartbeat_proxy.get_secret_value() if settings.heartbeat_proxy else None
    try:
        with closing(Session(url, ca_file=settings.heartbeat_ca_file, proxy=proxy)) as session:
            reply = session.request("GET", url, deadline=10)
    except HttpError as error:
        return re.sub(r"\bca_file\b", "heartbeat_ca_file", str(error))
    return _IGNORED.get(reply.body.strip(), "") if 200 <= reply.status < 300 else f"HTTP {reply.status}"


class FaultAlarm:
    """Tells the channels directly when the daemon can record no alert, as with a full or lost database."""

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
            expiring = {name: channel for name, channel in channels.items() if channel.needs_resending}
            self._owe(self._raised, "reminder", expiring)
            self._tried_at = now
            self._deliver()

    def _owe(self, alerts: Iterable[Alert], reason: Reason, channels: Mapping[str, ChannelSettings]) -> None:
        waiting = {notice.channel for notice in self._owed}
        for alert in alerts:
            self._tried_at = 0
            for notice in notices_about(alert, reason, channels, self._runtime.clock()):
                if reason != "reminder" or notice.channel not in waiting:
                    self._owed.append(notice)

    def _deliver(self) -> None:
        """Sends what is owed, in order for each channel. Mail goes last: its server may take minutes."""
        left: list[Notice] = []
        for notice in sorted(self._owed, key=lambda notice: any(notice.recipients)):
            if any(each.channel == notice.channel for each in left) or not self._send(notice):
                left.append(notice)
        self._owed = left

    def _alerts(self, fault: str, since: Timestamp) -> list[Alert]:
        """An alert for each of just enough instances to reach every channel."""
        settings = self._runtime.setup.settings
        instances: list[str] = []
        for channel in sorted(settings.channels.values(), key=lambda channel: not channel.instances):
            served = channel.instances or tuple(settings.instances)
            if not set(served) & set(instances):
                instances.append(served[0])
        summary = message("The monitor cannot do its work, so it may raise no alert. %(fault)s.", fault=fault)
        return [firing_alert(each, "monitor_failing", "critical", since, summary) for each in instances]
