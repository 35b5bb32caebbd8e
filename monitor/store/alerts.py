"""Alert records, and the events that each keeps as evidence, since the instance holds them only for days."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, delete, func, insert, select, update

from monitor.alerts.alert import Alert, Diagnosis, Moment, Usual
from monitor.causes.cause import Cause
from monitor.model.events import EventFigures, EventRow
from monitor.model.message import message
from monitor.store.codec import Codec, pack_text, unpack_text
from monitor.store.database import insert_row, upsert
from monitor.store.tables import alerts, culprits, evidence, suppressions
from monitor.util.clock import Timestamp

ALERT = Codec(
    Alert,
    {
        Alert: "id instance rule labels severity state active_at fired_at clearing_since resolved_at "
        "reset_at resolution summary condition watches grounds values at_firing at_peak diagnosis last_cause "
        "link runbook_url held measured_at peaked_at latest worst usual explanation culprits",
        Usual: "state days text departure back_since",
        Moment: "at window summary template grounds values diagnosis",
        Diagnosis: "cause other_causes remark top_events outlook",
        Cause: "kind event text mend fix share at",
        EventFigures: "name backlog created busy_time",
    },
)
_OWN_COLUMNS = (
    *("id", "instance", "rule", "severity", "state"),
    *("active_at", "fired_at", "resolved_at", "reset_at"),
)
UNSAVED_ID = 2**31  # and above: too large for the column, so they can number alerts that are not stored yet

IS_OPEN = alerts.c.resolved_at.is_(None)
EVENTS = Codec(
    list[EventRow],
    {EventRow: "sys_id name state queue claimed_by process_on created processed duration updated"},
)


def find(connection: Connection, *conditions: ColumnElement[bool]) -> list[Alert]:
    """Returns the matching alerts, the newest first."""
    chosen = select(alerts).where(*conditions).order_by(alerts.c.id.desc())
    return [_read(row) for row in connection.execute(chosen).all()]


def _read(row: Row[Any]) -> Alert:
    """Unpacks an alert. A damaged one is made anew from its columns, so that its end is still told."""
    if alert := ALERT.unpack(row.record, f"record of alert {row.id}"):
        return replace(alert, id=row.id, reset_at=row.reset_at)
    rebuilt = Alert(
        **{name: getattr(row, name) for name in _OWN_COLUMNS},
        labels={name: value for name in ("queue", "event") if (value := getattr(row, name)) is not None},
        summary=message("The stored details of this alert were damaged."),
    )
    # Labels without a column are lost. One of its own then tells it from the rule's other alerts.
    lost = {} if rebuilt.fingerprint == row.fingerprint else {"damaged_alert": str(row.id)}
    return replace(rebuilt, labels={**rebuilt.labels, **lost})


def open_alerts(connection: Connection, instance: str | None = None) -> list[Alert]:
    return find(connection, IS_OPEN, *([alerts.c.instance == instance] if instance else []))


def get(connection: Connection, alert_id: int) -> Alert | None:
    return next(iter(find(connection, alerts.c.id == alert_id)), None) if 0 < alert_id < UNSAVED_ID else None


def instances_with_open_alerts(connection: Connection) -> set[str]:
    return set(connection.scalars(select(alerts.c.instance).where(IS_OPEN).distinct()))


def count_firing(connection: Connection) -> dict[tuple[str, str, str], int]:
    """Counts the firing alerts by instance, rule and severity."""
    kind = (alerts.c.instance, alerts.c.rule, alerts.c.severity)
    firing = select(*kind, func.count()).where(IS_OPEN, alerts.c.state == "firing")
    rows = connection.execute(firing.group_by(*kind))
    return {(instance, rule, severity): count for instance, rule, severity, count in rows}


def save(connection: Connection, alert: Alert) -> Alert:
    """Stores an alert and returns it with its id. `reset_at` is left, as a person may just have set it."""
    columns = {
        "instance": alert.instance,
        "rule": alert.rule,
        "fingerprint": alert.fingerprint,
        "queue": alert.labels.get("queue"),
        "event": alert.labels.get("event"),
        "cause": alert.culprit,
        "severity": alert.severity,
        "state": alert.state,
        "active_at": alert.active_at,
        "fired_at": alert.fired_at,
        "resolved_at": alert.resolved_at,
        "record": ALERT.pack(alert),
    }
    if 0 < alert.id < UNSAVED_ID:
        connection.execute(update(alerts).where(alerts.c.id == alert.id), columns)
    else:
        alert = replace(alert, id=insert_row(connection, alerts, columns))
    for event in alert.culprits:
        upsert(connection, culprits, {"alert_id": alert.id, "event": event})
    return alert


def discard(connection: Connection, ids: Collection[int]) -> None:
    """Deletes pending alerts that never fired."""
    for alert_id in ids:
        connection.execute(delete(alerts).where(alerts.c.id == alert_id))


def reset(connection: Connection, alert_id: int, now: Timestamp) -> None:
    unreset = update(alerts).where(alerts.c.id == alert_id, IS_OPEN, alerts.c.reset_at.is_(None))
    connection.execute(unreset.values(reset_at=now))


def note_suppression(connection: Connection, alert_id: int, now: Timestamp, reason: str) -> None:
    connection.execute(insert(suppressions), {"alert_id": alert_id, "at": now, "reason": pack_text(reason)})


def suppressions_of(connection: Connection, alert_id: int) -> list[tuple[Timestamp, str]]:
    chosen = select(suppressions.c.at, suppressions.c.reason).where(suppressions.c.alert_id == alert_id)
    rows = connection.execute(chosen.order_by(suppressions.c.id))
    found = ((at, unpack_text(text, f"reason for holding alert {alert_id}")) for at, text in rows)
    return [(at, reason) for at, reason in found if reason]


def keep_events(connection: Connection, alert_id: int, events: Sequence[EventRow]) -> None:
    upsert(connection, evidence, {"alert_id": alert_id, "record": EVENTS.pack(list(events))})


def events_of(connection: Connection, alert_id: int) -> list[EventRow] | None:
    stored = connection.scalar(select(evidence.c.record).filter_by(alert_id=alert_id))
    return EVENTS.unpack(stored, f"list of the events of alert {alert_id}")


def with_events(connection: Connection, alert_ids: Collection[int]) -> set[int]:
    return set(connection.scalars(select(evidence.c.alert_id).where(evidence.c.alert_id.in_(alert_ids))))
