"""Connections and transactions, alike on SQLite and PostgreSQL."""

import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from importlib import import_module
from typing import Any

from sqlalchemy import URL, ColumnElement, Connection, Engine, Table, create_engine, event, func
from sqlalchemy.exc import DBAPIError, SQLAlchemyError

from monitor.store.errors import StoreError

_LOCK_WAIT = 5  # seconds, for another process
_POOL_WAIT = 120  # for our own threads, of which hundreds may be in line at the start of a slot


class Database:
    def __init__(self, url: URL) -> None:
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self._readers = _sqlite_engine(url) if self.is_sqlite else _postgresql_engine(url)
        # SQLite has one writer, which must not hold up the others while it waits behind the readers.
        self._writers = _sqlite_engine(url) if self.is_sqlite else self._readers
        # SQLite polls for its write lock, which starves some of many threads, so ours queue here.
        self._write_lock = threading.Lock() if self.is_sqlite else nullcontext()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        with self._transaction(self._readers, "BEGIN") as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """Commits if the block ends normally, and otherwise rolls back."""
        with self._write_lock, self._transaction(self._writers, "BEGIN IMMEDIATE") as connection:
            yield connection

    def close(self) -> None:
        self._readers.dispose()
        self._writers.dispose()

    @contextmanager
    def _transaction(self, engine: Engine, sqlite_begin: str) -> Iterator[Connection]:
        try:
            with engine.begin() as connection:
                if self.is_sqlite:
                    connection.exec_driver_sql(sqlite_begin)
                yield connection
        except SQLAlchemyError as error:
            # The driver's message: SQLAlchemy's add the statement and its values.
            cause = error.orig if isinstance(error, DBAPIError) else error
            raise StoreError(str(cause).strip().partition("\n")[0]) from None


def insert_row(connection: Connection, table: Table, columns: Mapping[str, Any]) -> int:
    """Inserts a row and returns its new id, without the RETURNING that SQLite lacks before 3.35."""
    key: Any = connection.execute(table.insert(), columns).inserted_primary_key
    return int(key[0])


def upsert(
    connection: Connection, table: Table, values: Mapping[str, Any], where: ColumnElement[bool] | None = None
) -> bool:
    """Insert a row, or replace the one with its key if that meets `where`. Says whether it wrote."""
    build = _replacing if where is None else partial(_replacing.__wrapped__, where=where)
    return connection.execute(build(connection.dialect.name, table, tuple(values)), values).rowcount > 0


def accumulate(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Inserts each row, or adds its figures to those of the row with its key. NULL adds nothing."""
    if rows:
        connection.execute(_adding(connection.dialect.name, table), rows)


@cache  # building a statement costs more than running it, and every check runs several
def _replacing(
    dialect: str, table: Table, names: tuple[str, ...], where: ColumnElement[bool] | None = None
) -> Any:
    statement = _insert(dialect, table).execution_options(preserve_rowcount=True)
    changes = {name: statement.excluded[name] for name in names}
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=changes, where=where)


@cache
def _adding(dialect: str, table: Table) -> Any:
    statement = _insert(dialect, table)
    pairs = [(column, statement.excluded[column.name]) for column in table.c if not column.primary_key]
    sums = {old.name: func.coalesce(old + new, old, new) for old, new in pairs}
    return statement.on_conflict_do_update(index_elements=table.primary_key, set_=sums)


def _insert(dialect: str, table: Table) -> Any:
    return import_module(f"sqlalchemy.dialects.{dialect}").insert(table)


def _sqlite_engine(url: URL) -> Engine:
    engine = create_engine(
        url, connect_args={"timeout": _LOCK_WAIT, "isolation_level": None}, pool_timeout=_POOL_WAIT
    )

    @event.listens_for(engine, "connect")
    def prepare(connection: sqlite3.Connection, _: object) -> None:
        _switch_to_wal(connection)
        # FULL: in WAL mode anything less can lose a commit, and with it a notice, to a power cut.
        for pragma in ("synchronous=FULL", "foreign_keys=ON", "journal_size_limit=8000000"):
            connection.execute(f"PRAGMA {pragma}")
        connection.execute("PRAGMA cache_size=-256")  # KiB for each connection; the system caches the file

    return engine


def _switch_to_wal(connection: sqlite3.Connection) -> None:
    """Turns on write-ahead logging, waiting for other processes: here SQLite ignores its own timeout."""
    deadline = time.monotonic() + _LOCK_WAIT
    while True:
        try:
            connection.execute("PRAGMA journal_mode=WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorname != "SQLITE_BUSY" or time.monotonic() > deadline:
                raise
            time.sleep(0.02)


def _postgresql_engine(url: URL) -> Engine:
    # Without these, a server that vanishes holds a thread for a quarter of an hour.
    timeouts = {
        "connect_timeout": "5",
        "keepalives_idle": "10",
        "keepalives_interval": "5",
        "tcp_user_timeout": "15000",
    }
    engine = create_engine(
        url.set(drivername="postgresql+psycopg", query={**timeouts, **url.query}),
        client_encoding="utf8",  # whatever the environment or the role's defaults say
        pool_pre_ping=True,
        pool_timeout=_POOL_WAIT,
    )

    @event.listens_for(engine, "connect")
    def prepare(connection: Any, _: object) -> None:
        # A replica that freezes inside a transaction must not keep its locks from the others.
        connection.execute("SET idle_in_transaction_session_timeout = '20s'")
        connection.execute("SET lock_timeout = '25s'")
        connection.commit()

    return engine
