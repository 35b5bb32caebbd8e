"""`demo`: the daemon against the simulator, with nothing to configure."""

import os
import shlex
import signal
import socket
import threading
import time
from pathlib import Path
from typing import Annotated

import typer

from monitor.cli import options
from monitor.cli.output import say
from monitor.daemon.logs import set_up_logging
from monitor.demo.narrator import Narrator
from monitor.demo.running import running_demo
from monitor.demo.sample import sample_export
from monitor.util.problems import InputError

_USUAL_PORT = 9863


def demo(
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="For the pages and metrics. Default: 9863, or any free one."),
    ] = None,
    export: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Only write a sample export, as CSV, to try `analyze` on."),
    ] = None,
) -> None:
    """Watch the real daemon handle incidents on a simulated instance. Contacts nothing off this machine.

    Example: sysevent-monitor demo --port 8080
    """
    if export:
        _write_sample(export)
        return
    port = _free_port(port)
    stopping = threading.Event()

    def stop(*_: object) -> None:
        threading.Thread(target=stopping.set).start()  # the interrupted thread may hold the event's lock

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    set_up_logging(as_json=False, level="error")
    say("sysevent-monitor demo. All data is simulated, and nothing leaves this machine.", "bold")
    say("Making a day of history with the real checks...")
    with running_demo(port) as running:
        links = f"\n  Pages    {running.daemon.url}/\n  Metrics  {running.daemon.url}/metrics\n"
        say(links)
        say("The clock now runs fast: each check is 15 minutes on. Times are UTC.\n")
        narrator = Narrator(running, say, stopping)
        narrator.first_incident()
        if not stopping.is_set():
            say("\nThat was one incident, from the flood to the recovery. Have a look around:", "bold")
            say(f"{links}  Try      sysevent-monitor incidents list --all --config {running.config}\n")
            say("More incidents follow, at a slower pace. Ctrl-C stops the demo.\n")
        narrator.later_incidents()


def _write_sample(path: Path) -> None:
    output = options.choose_output(path, html_name="", as_csv=True)
    output.write(sample_export(time.time()))
    if output.path:
        command = f"sysevent-monitor analyze {shlex.quote(str(path))}"
        say(f"Wrote a morning of simulated events. Now try: {command}")


def _free_port(asked: int | None) -> int:
    port = _USUAL_PORT if asked is None else asked
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError as error:
        if asked is None:
            return 0
        cause = f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}."
        raise InputError.of(cause, "Give --port another, or leave it out to take a free one.") from None
    return port
