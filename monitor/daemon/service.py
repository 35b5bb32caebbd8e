"""The daemon as a process: its port, its database, its signals and its supervisor."""

import logging
import os
import signal
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from monitor import __version__
from monitor.daemon import systemd
from monitor.daemon.loop import Loop
from monitor.service.runtime import Runtime, Setup
from monitor.service.warnings import setup_warnings
from monitor.store.database import Database
from monitor.store.errors import StoreError
from monitor.store.opening import open_database
from monitor.util.clock import Clock, Seconds
from monitor.util.locale import format_duration
from monitor.web.server import listen, serving

log = logging.getLogger(__name__)

_DATABASE_PATIENCE = 30  # after this the supervisor takes over, and shows the failure


@dataclass(frozen=True)
class Daemon:
    runtime: Runtime
    loop: Loop
    url: str


@contextmanager
def started(load: Callable[[], Setup], clock: Clock) -> Iterator[Daemon]:
    """Opens the database and serves the pages. The caller runs the loop."""
    loaded_at, setup = time.time(), load()
    with listen(*setup.settings.address) as listener:
        host, port = listener.getsockname()[:2]
        runtime = _open(setup, clock, _DATABASE_PATIENCE)
        # Holding the port proves that whoever had this name before is gone.
        loop = Loop(runtime, load, f"{socket.gethostname()} {host}:{port}", loaded_at)
        with serving(runtime, listener):
            yield Daemon(runtime, loop, f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")


def run(load: Callable[[], Setup], clock: Clock) -> None:
    signals = _Signals()
    with started(load, clock) as daemon:
        signals.pass_to(daemon.loop)
        settings = daemon.runtime.setup.settings
        every = format_duration(settings.interval)
        log.info(
            "Watching %s every %s",
            ", ".join(settings.instances),
            every,
            extra={"url": daemon.url, "version": __version__},
        )
        systemd.notify("READY=1", "STATUS=Watching")
        daemon.loop.run()
    log.info("Stopped")


def run_once(load: Callable[[], Setup], clock: Clock) -> Runtime:
    runtime = _open(load(), clock)
    loop = Loop(runtime, load, owner=f"{socket.gethostname()} process {os.getpid()}")
    _Signals().pass_to(loop)
    loop.run_once()
    return runtime


def _open(setup: Setup, clock: Clock, patience: Seconds = 0) -> Runtime:
    settings = setup.settings
    for warning in setup_warnings(settings, setup.rules):
        log.warning("%s", warning)
    if not settings.channels:
        log.warning("No channel is configured, so alerts are recorded but nobody is told")
    return Runtime(setup, _await_database(settings.database.get_secret_value(), patience), clock)


def _await_database(address: str, patience: Seconds) -> Database:
    """Opens the database, waiting for a server that starts together with the daemon."""
    deadline, said = time.monotonic() + patience, ""
    while True:
        try:
            return open_database(address, verify=True)
        except StoreError as error:
            if address.startswith("sqlite") or time.monotonic() >= deadline:
                raise
            if str(error) != said:
                said = str(error)
                log.warning("Waiting for the database: %s", said)
        time.sleep(1)


class _Signals:
    """Handles stop and reload signals, also during the start, when by default either would kill."""

    def __init__(self) -> None:
        self._loop: Loop | None = None
        self._reload_asked = False
        signal.signal(signal.SIGTERM, self._stop)
        signal.signal(signal.SIGINT, self._stop)
        if hasattr(signal, "SIGHUP"):
            signal.signal(signal.SIGHUP, self._reload)

    def pass_to(self, loop: Loop) -> None:
        self._loop = loop
        if self._reload_asked:
            loop.ask_to_reload()

    def _stop(self, *_: object) -> None:
        systemd.notify("STOPPING=1")
        if self._loop is None:
            raise SystemExit(0)  # nothing is in hand, and a migration is all or nothing
        self._loop.ask_to_stop()

    def _reload(self, *_: object) -> None:
        self._reload_asked = True
        if self._loop:
            self._loop.ask_to_reload()
