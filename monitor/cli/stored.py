"""The database, for the commands that look at what the daemon recorded."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from monitor.cli.output import console
from monitor.config.settings import Settings
from monitor.store.database import Database
from monitor.store.opening import missing_file, open_database
from monitor.util.problems import InputError, Problem


@contextmanager
def database_of(settings: Settings) -> Iterator[Database]:
    with closing(open_database(settings.database.get_secret_value())) as database:
        yield database


def require_instances(settings: Settings) -> None:
    """For a command that needs the instances' names, but not their logins."""
    if not settings.instances:
        raise InputError(
            Problem("No instance is configured.", "Add one under `instances`, or give --config.")
        )


def has_database(settings: Settings) -> bool:
    """Whether it exists, saying so if not. One made here might have the wrong place or owner."""
    if path := missing_file(settings.database.get_secret_value()):
        console(stderr=True).print(
            f"There is no database at {path}: the daemon has not run with this configuration."
        )
    return path is None
