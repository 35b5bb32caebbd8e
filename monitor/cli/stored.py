"""The database, for the commands that look at what the daemon recorded."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from sqlalchemy import Connection

from monitor.alerts.alert import Alert
from monitor.cli.output import say
from monitor.config.settings import Settings
from monitor.store import alerts, checks
from monitor.store.database import Database
from monitor.store.opening import missing_file, open_database
from monitor.util.problems import InputError


@contextmanager
def database_of(settings: Settings) -> Iterator[Database]:
    with closing(open_database(settings.database.get_secret_value())) as database:
        yield database


def has_database(settings: Settings) -> bool:
    """Whether it exists, saying so if not. One made here might have the wrong place or owner."""
    if path := missing_file(settings.database.get_secret_value()):
        say(f"There is no database at {path}: the daemon has not run with this configuration.", stderr=True)
    return path is None


def warn_if_stale(connection: Connection, settings: Settings) -> None:
    latest = checks.latest(connection, settings.instances.keys())
    for name in settings.instances:
        check = latest.get(name)
        if not (check and check.complete and check.is_fresh(time.time(), settings.interval)):
            say(f"Instance {name} has no fresh, complete check, so this may be out of date.", stderr=True)


def alert_by_id(settings: Settings, alert_id: int) -> Alert:
    if has_database(settings):
        with database_of(settings) as database, database.reading() as connection:
            if found := alerts.get(connection, alert_id):
                return found
    raise InputError.of(f"There is no alert {alert_id}.", "`alerts list --all` shows those on record.")
