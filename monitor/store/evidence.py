"""The longest-running events of the window in which an alert fired, which the instance keeps only days."""

from collections.abc import Collection, Sequence

from sqlalchemy import Connection, select

from monitor.model.events import EventRow
from monitor.store.codec import Codec
from monitor.store.database import upsert
from monitor.store.tables import evidence

EVENTS = Codec(
    list[EventRow],
    {EventRow: "sys_id name state queue claimed_by process_on created processed duration updated"},
)


def keep(connection: Connection, alert_id: int, events: Sequence[EventRow]) -> None:
    upsert(connection, evidence, {"alert_id": alert_id, "record": EVENTS.pack(list(events))})


def kept_for(connection: Connection, alert_id: int) -> list[EventRow] | None:
    stored = connection.scalar(select(evidence.c.record).filter_by(alert_id=alert_id))
    return EVENTS.unpack(stored, f"list of the events of alert {alert_id}")


def having(connection: Connection, alert_ids: Collection[int]) -> set[int]:
    return set(connection.scalars(select(evidence.c.alert_id).where(evidence.c.alert_id.in_(alert_ids))))
