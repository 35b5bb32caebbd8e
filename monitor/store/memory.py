"""Small facts that must outlast a restart and reach every replica, such as a login's back-off."""

import json
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, select

from monitor.store.database import Database, upsert
from monitor.store.tables import memory


def recall(connection: Connection, scope: str, key: str) -> dict[str, Any]:
    value = connection.scalar(select(memory.c.value).filter_by(scope=scope, key=key))
    return dict(json.loads(value or "{}"))


def remember(connection: Connection, scope: str, key: str, value: Mapping[str, Any]) -> None:
    upsert(connection, memory, {"scope": scope, "key": key, "value": json.dumps(value)})


class StoredMemory:
    """What is known of one instance, written at once: a login must be on record before it is tried."""

    def __init__(self, database: Database, instance: str) -> None:
        self._database = database
        self._scope = _scope_of(instance)

    def recall(self, key: str) -> dict[str, Any]:
        with self._database.reading() as connection:
            return recall(connection, self._scope, key)

    def remember(self, key: str, value: Mapping[str, Any]) -> None:
        with self._database.writing() as connection:
            remember(connection, self._scope, key, value)


class PendingMemory:
    """What the read plan knows of one instance. It is saved with the check, so a full disk spoils no read."""

    def __init__(self, connection: Connection, instance: str) -> None:
        self._scope = _scope_of(instance)
        rows = connection.execute(select(memory.c.key, memory.c.value).filter_by(scope=self._scope))
        self._stored: dict[str, str] = {row.key: row.value for row in rows}
        self._known = dict(self._stored)

    def recall(self, key: str) -> dict[str, Any]:
        return dict(json.loads(self._known.get(key, "{}")))

    def remember(self, key: str, value: Mapping[str, Any]) -> None:
        self._known[key] = json.dumps(value)

    def save(self, connection: Connection) -> None:
        for key, value in self._known.items():
            if value != self._stored.get(key):
                upsert(connection, memory, {"scope": self._scope, "key": key, "value": value})


def _scope_of(instance: str) -> str:
    return f"instance {instance}"
