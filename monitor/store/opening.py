"""Opens and migrates the database. One that is damaged, newer or another program's is refused."""

import importlib.util
import sqlite3
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import URL, Connection, inspect, make_url, text
from sqlalchemy.exc import ArgumentError

from monitor.config.yaml import kind_of
from monitor.store import migrations, rollups, upgrade
from monitor.store.database import Database, upsert
from monitor.store.errors import StoreError
from monitor.store.tables import memory
from monitor.util.problems import InputError

_MIGRATION_LOCK = 0x73797365  # any number that replicas agree on
_TO_FILL = ("0001", "0002")  # these have no incidents, and the totals of few events
_OLDEST_SQLITE = (3, 24)  # the first with ON CONFLICT DO UPDATE
_RESTORE = "It was left untouched. Restore a backup, or move it aside to start afresh."


def open_database(address: str, *, verify: bool = False) -> Database:
    """Opens the database, migrating it if needed. `verify` first checks a whole SQLite file for damage."""
    database = _connect(address, verify)
    try:
        with database.reading() as connection:
            current = _vetted_revision(connection)
        if current != migrations.REVISIONS[-1]:
            with database.writing() as connection:
                _migrate(connection)
    except (InputError, StoreError):
        database.close()
        raise
    return database


def try_database(address: str) -> str:
    """Migrates and writes as the daemon would, keeps none of it, and describes the database.

    Raises InputError or StoreError if the daemon could not use it.
    """
    if path := missing_file(address):
        _vet_file(path, verify=False)
        try:
            with TemporaryDirectory(dir=path.parent) as folder:
                return f"{_try_writing(f'sqlite:///{folder}/{path.name}')}; the daemon will make {path}"
        except OSError as error:
            raise StoreError(f"{path.parent}: {error.strerror}") from None
    return _try_writing(address)


def _try_writing(address: str) -> str:
    with closing(_connect(address, verify=True)) as database, database.writing() as connection:
        _migrate(connection)
        upsert(connection, memory, {"scope": "doctor", "key": "キュー", "value": "{}"})
        connection.rollback()
        version = ".".join(map(str, connection.dialect.server_version_info or ()))
        return f"{'SQLite' if database.is_sqlite else 'PostgreSQL'} {version}, writable"


def missing_file(address: str) -> Path | None:
    """The SQLite file, if it does not exist yet."""
    url = _parse(address)
    path = Path(url.database or "")
    return path if url.get_backend_name() == "sqlite" and not _exists(path) else None


def _connect(address: str, verify: bool) -> Database:
    url = _parse(address)
    if url.get_backend_name() == "sqlite":
        if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
            cause = f"This Python has SQLite {sqlite3.sqlite_version}, and 3.24 or later is needed."
            raise InputError.of(cause, "Use a newer Python build, or PostgreSQL.")
        _vet_file(Path(url.database or ""), verify)
    elif importlib.util.find_spec("psycopg") is None:
        raise InputError.of("PostgreSQL needs its driver.", 'Install it with: pip install ".[postgresql]"')
    return Database(url)


def _exists(path: Path) -> bool:
    try:
        kind = kind_of(path)
    except InputError as error:
        raise StoreError(str(error)) from None
    if kind == "folder":
        mend = f"Set `database` to a file, such as {path / 'monitor.db'}."
        raise InputError.of(f"The database {path} is a folder.", mend)
    return kind == "file"


def _parse(address: str) -> URL:
    if address.startswith("sqlite:///"):  # a path, in which ? and % are only characters
        return URL.create("sqlite", database=address.removeprefix("sqlite:///"))
    try:
        return make_url(address)
    except (ArgumentError, ValueError):
        mend = "Write postgresql://USER:PASSWORD@HOST/NAME, with special characters percent-encoded."
        raise InputError.of("The database's address cannot be read.", mend) from None


def _vet_file(path: Path, verify: bool) -> None:
    """Checks a SQLite file through a read-only connection: an ordinary one changes it as it opens."""
    if not _exists(path):
        if not path.parent.is_dir():
            raise InputError.of(f"The database's folder {path.parent} does not exist.", "Create it.")
        return
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as connection:
            tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
            finding = connection.execute("PRAGMA quick_check(1)").fetchone()[0] if verify else "ok"
            if finding != "ok":
                raise sqlite3.DatabaseError(finding.splitlines()[-1])
            if "alembic_version" in tables:
                _refuse_newer(
                    connection.execute("SELECT max(version_num) FROM alembic_version").fetchone()[0]
                )
            elif tables:
                raise InputError.of(f"{path} is another program's database.", "Set `database` to a new file.")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorname != "SQLITE_READONLY_ROLLBACK":  # a crash in the very first moment
            raise StoreError(f"{path}: {error}") from None
    except sqlite3.DatabaseError as error:
        raise InputError.of(f"The database {path} is damaged: {error}.", _RESTORE) from None


def _require_utf8(connection: Connection) -> None:
    """Refuses any other encoding, in which one Japanese name could fail every check's commit."""
    encoding = connection.scalar(text("SHOW server_encoding"))
    if encoding != "UTF8":
        mend = (
            "Make one with: createdb --encoding=UTF8 --locale=C --template=template0 NAME. "
            "pg_dump and pg_restore carry any records over."
        )
        raise InputError.of(f"The PostgreSQL database's encoding is {encoding}, not UTF-8.", mend)


def _vetted_revision(connection: Connection) -> str | None:
    if connection.dialect.name == "postgresql":
        _require_utf8(connection)
    if not inspect(connection).has_table("alembic_version"):
        return None
    revision: str | None = connection.scalar(text("SELECT max(version_num) FROM alembic_version"))
    _refuse_newer(revision)
    return revision


def _refuse_newer(revision: str | None) -> None:
    if revision is not None and revision not in migrations.REVISIONS:
        cause = f"The database was written by a newer version (its schema is {revision})."
        raise InputError.of(cause, "It was left untouched. Upgrade sysevent-monitor, or restore a backup.")


def _migrate(connection: Connection) -> None:
    if connection.dialect.name == "postgresql":
        # Replicas that start together take turns, and the later ones find nothing to do.
        connection.execute(text("SET LOCAL lock_timeout = 0"))
        connection.execute(text("SET LOCAL idle_in_transaction_session_timeout = 0"))
        connection.execute(text("SELECT pg_advisory_xact_lock(:key)"), {"key": _MIGRATION_LOCK})
    current = _vetted_revision(connection)
    migrations.upgrade(connection, migrations.REVISIONS[-1])
    # After the last migration and not in one, so that today's code meets only today's tables.
    if current in _TO_FILL:
        rollups.fill(connection)
        upgrade.make_incidents(connection)
