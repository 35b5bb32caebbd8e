"""`run`: the daemon."""

import time
from functools import partial
from typing import Annotated, Literal

import typer

from monitor.cli import options
from monitor.cli.output import ExitStatus
from monitor.daemon import logs, service
from monitor.service.runtime import Runtime, load_setup
from monitor.store import checks, outbox


def run(
    config: options.Config = None,
    once: Annotated[
        bool, typer.Option("--once", help="Make one full cycle, stored and delivered, and exit.")
    ] = False,
    log_format: Annotated[
        Literal["text", "json"],
        typer.Option(envvar="SYSEVENT_LOG_FORMAT", case_sensitive=False, help="For people or for machines."),
    ] = "text",
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"],
        typer.Option(envvar="SYSEVENT_LOG_LEVEL", case_sensitive=False, help="The least that is logged."),
    ] = "info",
) -> None:
    """Watch the instances: check, record, notify, and serve metrics and pages.

    SIGHUP reloads the configuration, and SIGTERM stops the daemon.

    Example: sysevent-monitor run --config monitor.yaml --log-format json
    """
    logs.set_up_logging(as_json=log_format == "json", level=log_level)
    load = partial(load_setup, config)
    try:
        if once:
            raise typer.Exit(_status(service.run_once(load, time.time)))
        service.run(load, time.time)
    finally:
        logs.flush_logs()


def _status(runtime: Runtime) -> ExitStatus:
    settings = runtime.setup.settings
    with runtime.database.reading() as connection:
        latest = checks.latest(connection, settings.instances.keys()).values()
        undelivered = outbox.backlogs(connection)
    runtime.close()
    lost = any(runtime.health.total("notices_lost", name) for name in settings.channels)
    judged = sum(check.complete and not check.broken_rules for check in latest) == len(settings.instances)
    troubled = undelivered or lost or runtime.health.fault
    return ExitStatus.OK if judged and not troubled else ExitStatus.UNKNOWN
