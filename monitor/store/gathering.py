"""Notices that are set aside for a moment, so that like ones about other instances can join them."""

from base64 import b64decode, b64encode
from collections.abc import Iterable

from sqlalchemy import Connection, delete

from monitor.alerts.notice import Notice
from monitor.store.memory import texts
from monitor.store.outbox import NOTICE
from monitor.store.tables import memory
from monitor.util.memory import skip_if_damaged

_SCOPE = "gathering"


def set_aside(connection: Connection, notice: Notice) -> None:
    value = b64encode(NOTICE.pack(notice)).decode()
    connection.execute(memory.insert(), {"scope": _SCOPE, "key": notice.id, "value": value})


def waiting(connection: Connection) -> list[Notice]:
    """The oldest first."""
    notices: list[Notice] = []
    for notice_id, text in texts(connection, _SCOPE).items():
        with skip_if_damaged(what := f"notice {notice_id}", text):
            notices += filter(None, [NOTICE.unpack(b64decode(text), what)])
    return sorted(notices, key=lambda notice: (notice.created_at, notice.reason == "resolved"))


def remove(connection: Connection, notices: Iterable[Notice]) -> None:
    for notice in notices:
        connection.execute(delete(memory).filter_by(scope=_SCOPE, key=notice.id))
