"""Each instance's history of warnings, and how far each channel's digests have got."""

import uuid

from pydantic import TypeAdapter
from sqlalchemy import Connection

from monitor.alerts.digest import Cursor
from monitor.alerts.ledger import Ledger
from monitor.store import memory

_LEDGER = TypeAdapter(Ledger)
_CURSOR = TypeAdapter(Cursor)


def ledger(connection: Connection, instance: str) -> Ledger:
    return _LEDGER.validate_python(memory.recall(connection, "ledger", instance))


def save_ledger(connection: Connection, instance: str, new: Ledger) -> None:
    if new != ledger(connection, instance):
        memory.remember(connection, "ledger", instance, _LEDGER.dump_python(new, mode="json"))


def ask_to_relearn(connection: Connection, instance: str) -> None:
    """Has the daemon learn what is usual from the stored snapshots again, since some were added."""
    memory.remember(connection, "relearn", instance, {"request": uuid.uuid4().hex})


def request_to_relearn(connection: Connection, instance: str) -> str:
    return str(memory.recall(connection, "relearn", instance).get("request", ""))


def cursor(connection: Connection, channel: str) -> Cursor | None:
    stored = memory.recall(connection, "digest", channel)
    return _CURSOR.validate_python(stored) if stored else None


def save_cursor(connection: Connection, channel: str, new: Cursor) -> None:
    memory.remember(connection, "digest", channel, _CURSOR.dump_python(new, mode="json"))
