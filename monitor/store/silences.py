"""Stores and finds silences."""

import json
from dataclasses import replace

from pydantic import TypeAdapter
from sqlalchemy import Connection, select, update

from monitor.incidents.silences import Silence
from monitor.store.database import insert_row
from monitor.store.tables import silences
from monitor.util.clock import Seconds, Timestamp
from monitor.util.memory import skip_if_damaged

_DOUBLE_TAP: Seconds = 60
_MATCHERS = TypeAdapter(dict[str, list[str]])


def add(connection: Connection, silence: Silence) -> Silence:
    columns = {
        "matchers": json.dumps(dict(silence.matchers)),
        "starts_at": silence.starts_at,
        "ends_at": silence.ends_at,
        "comment": silence.comment,
    }
    return replace(silence, id=insert_row(connection, silences, columns))


def add_once(connection: Connection, silence: Silence) -> Silence:
    """Adds it unless the same was asked for a moment ago, as by a double tap."""
    for other in ending_after(connection, silence.starts_at):
        gaps = (other.starts_at - silence.starts_at, other.ends_at - silence.ends_at)
        is_alike = (other.matchers, other.comment) == (silence.matchers, silence.comment)
        if is_alike and max(map(abs, gaps)) < _DOUBLE_TAP:
            return other
    return add(connection, silence)


def ending_after(connection: Connection, time: Timestamp) -> list[Silence]:
    rows = connection.execute(select(silences).where(silences.c.ends_at > time).order_by(silences.c.id))
    found = []
    for row in rows.mappings():
        with skip_if_damaged(f"silence {row['id']}", row["matchers"]):
            found.append(Silence(**{**row, "matchers": _MATCHERS.validate_json(row["matchers"])}))
    return found


def end(connection: Connection, silence_id: int, now: Timestamp) -> bool:
    """Ends a silence, and returns whether there was one. Its row stays, since suppressions name it."""
    if all(silence.id != silence_id for silence in ending_after(connection, now)):
        return False
    connection.execute(update(silences).where(silences.c.id == silence_id).values(ends_at=now))
    return True
