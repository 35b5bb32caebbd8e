"""`run`: the daemon."""

import time
from enum import StrEnum
from functools import partial
from typing import Annotated

import typer

from monitor.cli.options import ConfigOption
from monitor.cli.output import ExitStatus
from monitor.daemon import logs, service
from monitor.service.runtime import Runtime, load_setup
from monitor.store import checks, outbox


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def run(
    config: ConfigOption = None,
    once: Annotated[
        bool, typer.Option("--once", help="Make one full cycle, stored and delivered, and exit.")
    ] = False,
    log_format: Annotated[
        LogFormat,
        typer.Option(envvar="SYSEVENT_LOG_FORMAT", case_sensitive=False, help="For people or for machines."),
    ] = LogFormat.TEXT,
    log_level: Annotated[
        LogLevel,
        typer.Option(envvar="SYSEVENT_LOG_LEVEL", case_sensitive=False, help="The least that is logged."),
    ] = LogLevel.INFO,
) -> None:
    """Watch the instances: check, record, notify, and serve metrics and pages.

    SIGHUP reloads the configuration, and SIGTERM stops the daemon.

    Example: sysevent-monitor run --config monitor.yaml --log-format json
    """
    logs.set_up_logging(as_json=log_format is LogFormat.JSON, level=log_level)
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
    return (
        ExitStatus.OK if judged and not (undelivered or lost or runtime.health.fault) else ExitStatus.UNKNOWN
    )
