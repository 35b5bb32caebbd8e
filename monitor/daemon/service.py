"""The daemon as a process: its port, its database, its signals and its supervisor."""

import logging
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from monitor import __version__
from monitor.clock import Clock
from monitor.daemon import systemd
from monitor.daemon.loop import Loop
from monitor.runtime import Runtime, Setup
from monitor.store.opening import open_database
from monitor.units import format_duration

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Daemon:
    runtime: Runtime
    loop: Loop
    url: str


@contextmanager
def started(load: Callable[[], Setup], clock: Clock) -> Iterator[Daemon]:
    """Serving, and ready for `loop.run()`."""
    from monitor.web.server import listen, serving

    setup = load()
    with listen(*setup.settings.address) as listener:
        host, port = listener.getsockname()[:2]
        runtime = _open(setup, clock)
        # Holding the port proves that whoever had this name before is gone.
        loop = Loop(runtime, load, owner=f"{socket.gethostname()} {host}:{port}")
        with serving(runtime, listener):
            yield Daemon(runtime, loop, f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")


def run(load: Callable[[], Setup], clock: Clock) -> None:
    with started(load, clock) as daemon:
        _handle_signals(daemon.loop)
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
    _handle_signals(loop)
    loop.run_once()
    return runtime


def _open(setup: Setup, clock: Clock) -> Runtime:
    settings = setup.settings
    for warning in settings.warnings:
        log.warning("%s", warning)
    if not settings.channels:
        log.warning("No channel is configured, so alerts are recorded but nobody is told")
    return Runtime(setup, open_database(settings.database.get_secret_value(), verify=True), clock)


def _handle_signals(loop: Loop) -> None:
    def stop(*_: object) -> None:
        systemd.notify("STOPPING=1")
        # Not set from here: the interrupted thread may be holding the event's lock.
        threading.Thread(target=loop.stopping.set).start()

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: loop.ask_to_reload())
