"""Starts an outbox worker for each channel that has something to send."""

import logging
import threading
from functools import partial

from monitor.config.settings import Settings
from monitor.daemon.recording import is_newest
from monitor.daemon.tasks import Tasks
from monitor.incidents.notice import Notice
from monitor.notify.channel import Channel, DeliveryError
from monitor.notify.channels import open_channel
from monitor.notify.worker import OutboxWorker
from monitor.service.runtime import Runtime, Setup
from monitor.store import checks, outages, outbox
from monitor.store.leases import Leases
from monitor.util.clock import Timestamp, slot_of

log = logging.getLogger(__name__)

_RESEND_EVERY = 60


class Dispatcher:
    def __init__(self, runtime: Runtime, leases: Leases, tasks: Tasks, stopping: threading.Event) -> None:
        self._runtime = runtime
        self._leases = leases
        self._tasks = tasks
        self._stopping = stopping
        self._open: dict[str, tuple[Setup, Channel]] = {}  # kept between notices for the sake of their tokens
        self._resent_at: dict[str, Timestamp] = {}
        self._resend_failing: set[str] = set()

    def dispatch(self, *, until_done: bool = False) -> None:
        """Starts the workers. With `until_done`, they wait for leases and not back-offs."""
        setup = self._runtime.setup
        with self._runtime.database.reading() as connection:
            names = outbox.channels_with_work(connection) | outages.told_of(connection).keys()
            if not names <= setup.settings.channels.keys() and not is_newest(connection, setup):
                names &= setup.settings.channels.keys()
        for name in names | {name for name in setup.settings.channels if self._is_resend_due(setup, name)}:
            self._tasks.start(
                f"channel {name}", partial(self._work, setup, name, until_done), pool="channels"
            )

    def send_unrecorded(self, notice: Notice) -> bool:
        """Makes one attempt without the outbox, for when the database fails. Returns False to be retried."""
        setup = self._runtime.setup
        if notice.channel not in setup.settings.channels:
            return True
        try:
            self._open_channel(setup, notice.channel).send(notice, notice.recipients)
        except Exception as error:
            cause = error if isinstance(error, DeliveryError) else type(error).__name__
            log.error(
                "Could not send %s: %s", notice.alerts[0].rule, cause, extra={"channel": notice.channel}
            )
            return isinstance(error, DeliveryError) and error.permanent
        return True

    def _work(self, setup: Setup, name: str, until_done: bool) -> None:
        runtime = self._runtime
        worker = OutboxWorker(
            name=name,
            channel=self._channel(setup, name),
            channels=setup.settings.channels,
            others_are_checking=partial(self._others_are_checking, setup.settings),
            database=runtime.database,
            leases=self._leases,
            clock=runtime.clock,
            health=runtime.health,
            stopping=self._stopping,
            is_reloaded=lambda: runtime.setup is not setup,
        )
        while not worker.deliver(skip_backoff=until_done) and until_done and not self._stopping.wait(0.5):
            pass
        if self._is_resend_due(setup, name):
            self._resent_at[name] = runtime.clock()
            self._log_resend(name, worker.resend())

    def _others_are_checking(self, settings: Settings, since: Timestamp) -> bool:
        """Whether an instance has yet to finish its check of the slot in which that time lies."""
        with self._runtime.database.reading() as connection:
            done = checks.progress(connection)
        slot = slot_of(since, settings.interval)
        return any(name not in done or done[name].slot < slot for name in settings.instances)

    def _log_resend(self, name: str, error: DeliveryError | None) -> None:
        """Logs a failure once for each outage, not once a minute."""
        if error is None:
            self._resend_failing.discard(name)
        elif name not in self._resend_failing:
            self._resend_failing.add(name)
            log.warning("Could not resend the firing alerts: %s", error, extra={"channel": name})

    def _is_resend_due(self, setup: Setup, name: str) -> bool:
        channel = setup.settings.channels.get(name)
        since = abs(self._runtime.clock() - self._resent_at.get(name, 0))
        is_time = since >= min(_RESEND_EVERY, setup.settings.interval)
        return bool(channel and channel.needs_resending and is_time)

    def _channel(self, setup: Setup, name: str) -> Channel | None:
        if name not in setup.settings.channels:
            return None
        if name not in self._open or self._open[name][0] is not setup:
            self._open[name] = (setup, self._open_channel(setup, name))
        return self._open[name][1]

    def _open_channel(self, setup: Setup, name: str) -> Channel:
        writer = partial(self._runtime.client, writing=True)
        return open_channel(name, setup.settings, setup.templates, self._runtime.clock, writer)
