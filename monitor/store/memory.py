"""Small facts that must outlast a restart and reach every replica, such as a login's back-off."""

import json
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, bindparam, select

from monitor.store.database import Database, upsert
from monitor.store.tables import memory

# Built once, since a check runs it some thirty times.
_RECALL = select(memory.c.value).filter_by(scope=bindparam("scope"), key=bindparam("key"))


def recall(connection: Connection, scope: str, key: str) -> dict[str, Any]:
    value = connection.scalar(_RECALL, {"scope": scope, "key": key})
    return dict(json.loads(value or "{}"))


def remember(connection: Connection, scope: str, key: str, value: Mapping[str, Any]) -> None:
    upsert(connection, memory, {"scope": scope, "key": key, "value": json.dumps(value)})


class InstanceMemory:
    """What the client and the read plan know of one instance."""

    def __init__(self, database: Database, instance: str) -> None:
        self._database = database
        self._scope = f"instance {instance}"

    def recall(self, key: str) -> dict[str, Any]:
        with self._database.reading() as connection:
            return recall(connection, self._scope, key)

    def remember(self, key: str, value: Mapping[str, Any]) -> None:
        with self._database.writing() as connection:
            remember(connection, self._scope, key, value)
