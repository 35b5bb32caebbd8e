"""Incident records, their acknowledgements, and what each recipient was last told."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, insert, or_, select, update

from monitor.incidents.figures import Delay
from monitor.incidents.incident import Acknowledgement, Incident
from monitor.incidents.news import Told
from monitor.incidents.notice import Destination
from monitor.store.alerts import UNSAVED_ID
from monitor.store.codec import Codec
from monitor.store.database import insert_row
from monitor.store.tables import acknowledgements, alerts, incidents, told
from monitor.util.clock import Timestamp

INCIDENT = Codec(
    Incident,
    {
        Incident: "id instance queue rule labels severity state alerts causes delay start "
        "opened_at cleared_at seen_until unseen is_over holds_queue merged_into threads news_at usual_at "
        "acknowledged lapsed",
        Delay: "since until worst late late_before causes",
        Acknowledgement: "by at note",
    },
)
TOLD = Codec(Told, {Told: "at causes peaks is_usual"})
_COLUMNS = ("instance", "queue", "rule", "severity", "state", "start", "cleared_at", "merged_into")

IS_NOT_CLOSED = incidents.c.state != "closed"


def find(connection: Connection, *conditions: ColumnElement[bool]) -> list[Incident]:
    """Returns the matching incidents, the newest first, without those that another has taken in."""
    chosen = select(incidents).where(incidents.c.merged_into.is_(None), *conditions)
    ids = chosen.with_only_columns(incidents.c.id)
    rows = connection.execute(chosen.order_by(incidents.c.id.desc())).all()
    if not rows:
        return []
    held = defaultdict(list)
    own = select(alerts.c.incident_id, alerts.c.id).where(alerts.c.incident_id.in_(ids)).order_by(alerts.c.id)
    for incident_id, alert_id in connection.execute(own):
        held[incident_id].append(alert_id)
    latest = dict(_acknowledgements(connection, acknowledgements.c.incident_id.in_(ids)))
    return [
        replace(_read(row), id=row.id, alerts=tuple(held[row.id]), acknowledged=latest.get(row.id))
        for row in rows
    ]


def _read(row: Row[Any]) -> Incident:
    """Unpacks an incident. A damaged one is made anew from its columns, so that its end is still told."""
    return INCIDENT.unpack(row.record, f"record of incident {row.id}") or Incident(
        **{name: getattr(row, name) for name in _COLUMNS}, opened_at=row.start, is_over=row.state == "closed"
    )


def get(connection: Connection, incident_id: int) -> Incident | None:
    """Returns the incident, or the one that has taken it in."""
    chosen = select(incidents.c.merged_into).filter_by(id=incident_id)
    if not 0 < incident_id < UNSAVED_ID:
        return None
    if merged_into := connection.scalar(chosen):
        return get(connection, merged_into)
    return next(iter(find(connection, incidents.c.id == incident_id)), None)


def with_alerts(*conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    """Makes the condition that an incident holds such an alert."""
    return incidents.c.id.in_(select(alerts.c.incident_id).where(*conditions))


def going_on(connection: Connection, instance: str) -> list[Incident]:
    """Returns those that are not closed, or whose end someone has yet to be told."""
    is_owed = with_alerts(alerts.c.id.in_(select(told.c.alert_id)))
    return find(connection, incidents.c.instance == instance, or_(IS_NOT_CLOSED, is_owed))


def of_instance(connection: Connection, instance: str, since: Timestamp) -> list[Incident]:
    """Returns those that have matched since that time."""
    is_recent = incidents.c.cleared_at.is_(None) | (incidents.c.cleared_at >= since)
    return find(connection, incidents.c.instance == instance, is_recent)


def save(connection: Connection, incident: Incident, before: Incident | None = None) -> Incident:
    """Stores an incident whose alerts are stored, and returns it with its id."""
    columns = {name: getattr(incident, name) for name in _COLUMNS}
    columns["record"] = INCIDENT.pack(replace(incident, alerts=()))  # each alert's row names its incident
    if before:
        connection.execute(update(incidents).filter_by(id=incident.id), columns)
    else:
        incident = replace(incident, id=insert_row(connection, incidents, columns))
    for alert_id in set(incident.alerts).difference(before.alerts if before else ()):
        connection.execute(update(alerts).filter_by(id=alert_id).values(incident_id=incident.id))
    return incident


def acknowledge(connection: Connection, incident: Incident, new: Acknowledgement) -> None:
    """Records an acknowledgement, unless it repeats the one in force, as after a double tap."""
    old = incident.acknowledged
    if not (old and incident.stops_reminders and (old.by, old.note) == (new.by, new.note)):
        connection.execute(insert(acknowledgements), {"incident_id": incident.id, **vars(new)})


def acknowledgements_of(connection: Connection, incident_id: int) -> list[Acknowledgement]:
    """Returns them in order, with those of the incidents that it took in."""
    own = select(incidents.c.id).where(
        or_(incidents.c.id == incident_id, incidents.c.merged_into == incident_id)
    )
    return [each for _, each in _acknowledgements(connection, acknowledgements.c.incident_id.in_(own))]


def _acknowledgements(
    connection: Connection, where: ColumnElement[bool]
) -> list[tuple[int, Acknowledgement]]:
    rows = connection.execute(select(acknowledgements).where(where).order_by(acknowledgements.c.id))
    return [(row.incident_id, Acknowledgement(by=row.by, at=row.at, note=row.note)) for row in rows]


def told_of(connection: Connection, *conditions: ColumnElement[bool]) -> dict[int, dict[Destination, Told]]:
    """Returns what each recipient was last told of the matching alerts, by the alert's id."""
    found: dict[int, dict[Destination, Told]] = defaultdict(dict)
    chosen = select(told).join(alerts).where(*conditions).order_by(told.c.channel, told.c.recipient)
    for row in connection.execute(chosen):
        record = TOLD.unpack(row.record, f"record of what was told of alert {row.alert_id}")
        found[row.alert_id][Destination(row.channel, row.recipient)] = record or Told()
    return dict(found)


def save_told(connection: Connection, alert_id: int, by_recipient: Mapping[Destination, Told]) -> None:
    connection.execute(delete(told).filter_by(alert_id=alert_id))
    for to, each in by_recipient.items():
        connection.execute(insert(told), {"alert_id": alert_id, **to._asdict(), "record": TOLD.pack(each)})
