"""Memories that are kept in the database, so that they outlast a restart and reach every replica."""

from functools import partial

from sqlalchemy import Connection, delete, select

from monitor.store.database import Database, upsert
from monitor.store.tables import memory
from monitor.util.memory import Memory


def instance_scope(instance: str) -> str:
    return f"instance {instance}"


def within(connection: Connection, scope: str) -> Memory:
    """Returns a memory that reads and writes within the caller's transaction."""
    return Memory(partial(_read, connection, scope), partial(_write, connection, scope))


def stored(database: Database, scope: str) -> Memory:
    """Returns a memory that commits each write at once: a login must be on record before it is tried."""

    def read(key: str) -> str | None:
        with database.reading() as connection:
            return _read(connection, scope, key)

    def write(key: str, value: str) -> None:
        with database.writing() as connection:
            _write(connection, scope, key, value)

    return Memory(read, write)


def texts(connection: Connection, scope: str) -> dict[str, str]:
    """Returns all the records of a scope as they are stored, by key."""
    rows = connection.execute(select(memory.c.key, memory.c.value).filter_by(scope=scope))
    return {row.key: row.value for row in rows}


def forget(connection: Connection, scope: str, key: str) -> None:
    connection.execute(delete(memory).filter_by(scope=scope, key=key))


def _read(connection: Connection, scope: str, key: str) -> str | None:
    value: str | None = connection.scalar(select(memory.c.value).filter_by(scope=scope, key=key))
    return value


def _write(connection: Connection, scope: str, key: str, value: str) -> None:
    upsert(connection, memory, {"scope": scope, "key": key, "value": value})
