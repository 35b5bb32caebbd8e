"""Each instance's history of warnings, and how far each channel's digests have got."""

import uuid
from dataclasses import dataclass

from sqlalchemy import Connection

from monitor.alerts.digest import Cursor
from monitor.alerts.ledger import Ledger
from monitor.store import memory
from monitor.util.memory import MemoryKey


@dataclass(frozen=True)
class _Relearning:
    request: str = ""


def ledger(connection: Connection, instance: str) -> Ledger:
    return memory.within(connection, "ledger").recall(MemoryKey(instance, Ledger))


def save_ledger(connection: Connection, instance: str, new: Ledger) -> None:
    memory.within(connection, "ledger").remember(MemoryKey(instance, Ledger), new)


def ask_to_relearn(connection: Connection, instance: str) -> None:
    """Has the daemon learn what is usual from the stored snapshots again, since some were added."""
    memory.within(connection, "relearn").remember(
        MemoryKey(instance, _Relearning), _Relearning(uuid.uuid4().hex)
    )


def request_to_relearn(connection: Connection, instance: str) -> str:
    return memory.within(connection, "relearn").recall(MemoryKey(instance, _Relearning)).request


def cursor(connection: Connection, channel: str) -> Cursor:
    return memory.within(connection, "digest").recall(MemoryKey(channel, Cursor))


def save_cursor(connection: Connection, channel: str, new: Cursor) -> None:
    memory.within(connection, "digest").remember(MemoryKey(channel, Cursor), new)
