"""Loads and saves what `step` and the digest carry from one check to the next."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlalchemy import Connection

from monitor.alerts.alert import Alert
from monitor.causes.shortfall import Shortfall
from monitor.incidents.digest import Cursor, Past
from monitor.incidents.incident import Incident
from monitor.incidents.notice import Notice
from monitor.incidents.occurrences import History
from monitor.incidents.step import State
from monitor.model.snapshot import Snapshot
from monitor.store import alerts, checks, incidents, memory, outbox, rollups, silences, tables
from monitor.util.clock import Timestamp
from monitor.util.memory import MemoryKey


@dataclass(frozen=True)
class Ledger:
    """The part of an instance's state that has no table of its own."""

    history: History = field(default_factory=History)
    shortfalls: Mapping[str, Shortfall] = field(default_factory=dict)
    learned: str | None = None  # the last request to relearn `history` that was met


@dataclass(frozen=True)
class _Relearning:
    request: str = ""


def load(
    connection: Connection, instance: str, slot: Timestamp, now: Timestamp, snapshot: Snapshot | None = None
) -> State:
    """Returns the state that the check of a slot starts from, with the hours to compare its snapshot with."""
    stored = ledger(connection, instance)
    found = alerts.open_alerts(connection, instance)
    told = incidents.told_of(connection, tables.alerts.c.instance == instance)
    found += filter(None, (alerts.get(connection, key) for key in told.keys() - {each.id for each in found}))
    return State(
        instance=instance,
        alerts=found,
        incidents=incidents.going_on(connection, instance)[::-1],
        told=told,
        next_id=alerts.UNSAVED_ID,
        next_incident_id=alerts.UNSAVED_ID,
        history=stored.history,
        snapshot=checks.snapshot_before(connection, instance, slot),
        shortfalls=stored.shortfalls,
        hours=rollups.hours_for(connection, instance, snapshot, stored.shortfalls) if snapshot else {},
        silences=silences.ending_after(connection, now),
        undelivered=outbox.undelivered(connection) if found else (),
        offers=outbox.offers(connection, instance) if found else {},
    )


def save(
    connection: Connection, before: State, after: State, notices: Iterable[Notice], now: Timestamp
) -> tuple[list[Alert], list[Notice]]:
    """Stores the new state. Returns its alerts and the notices, with the ids that new alerts were given."""
    saved = _save_alerts(connection, before.alerts, after.alerts, now)
    ids = {key: alert.id for key, alert in saved.items()}
    grouped = _save_incidents(connection, before.incidents, after.incidents, ids)
    for key in before.told.keys() | after.told.keys():
        if before.told.get(key) != after.told.get(key):
            incidents.save_told(connection, ids[key], after.told.get(key, {}))
    new = replace(ledger(connection, after.instance), history=after.history, shortfalls=after.shortfalls)
    save_ledger(connection, after.instance, new)

    def as_saved(told: Iterable[Alert]) -> tuple[Alert, ...]:
        return tuple(replace(a, id=saved[a.id].id, explanation=saved[a.id].explanation) for a in told)

    owed = [
        replace(
            notice,
            alerts=as_saved(notice.alerts),
            ongoing=as_saved(notice.ongoing),
            incidents=tuple(grouped[each.id] for each in notice.incidents),
        )
        for notice in notices
    ]
    return list(saved.values()), owed


def _save_incidents(
    connection: Connection,
    before: Iterable[Incident],
    after: Iterable[Incident],
    alert_ids: Mapping[int, int],
) -> dict[int, Incident]:
    """Returns the incidents as they are stored, by the ids that they came with."""
    stored, saved = {each.id: each for each in before}, dict[int, Incident]()
    for incident in sorted(after, key=lambda each: each.merged_into is not None):
        old, into = stored.get(incident.id), incident.merged_into
        if old or not into:  # one that began and was taken in at this check was never seen
            own = tuple(alert_ids.get(key, key) for key in incident.alerts)
            new = replace(incident, alerts=own, merged_into=saved[into].id if into in saved else into)
            saved[incident.id] = new if new == old else incidents.save(connection, new, old)
    return saved


def _save_alerts(
    connection: Connection, before: Iterable[Alert], after: Sequence[Alert], now: Timestamp
) -> dict[int, Alert]:
    """Returns the alerts as they are stored, by the ids that they came with."""
    stored, saved = {alert.id: alert for alert in before}, {}
    alerts.discard(connection, stored.keys() - {alert.id for alert in after})
    for alert in sorted(after, key=lambda alert: alert.id):  # so that one ends before its successor begins
        old = stored.get(alert.id)
        saved[alert.id] = alert if alert == old else alerts.save(connection, alert)
        if alert.held and (old is None or old.held != alert.held):
            alerts.note_suppression(connection, saved[alert.id].id, now, alert.held)
    return saved


def past(connection: Connection, instances: Iterable[str], since: Timestamp) -> list[Past]:
    """Returns the incidents that have matched since that time, for the digest."""
    found = []
    for instance in instances:
        history = ledger(connection, instance).history
        for each in incidents.of_instance(connection, instance, since):
            found.append(Past(each, alerts.find(connection, tables.alerts.c.incident_id == each.id), history))
    return found


def ledger(connection: Connection, instance: str) -> Ledger:
    return memory.within(connection, "ledger").recall(MemoryKey(instance, Ledger))


def save_ledger(connection: Connection, instance: str, new: Ledger) -> None:
    memory.within(connection, "ledger").remember(MemoryKey(instance, Ledger), new)


def ask_to_relearn(connection: Connection, instance: str) -> None:
    """Has the daemon replay the stored snapshots, since some were added."""
    request = _Relearning(uuid.uuid4().hex)
    memory.within(connection, "relearn").remember(MemoryKey(instance, _Relearning), request)


def must_relearn(connection: Connection, instance: str) -> bool:
    return ledger(connection, instance).learned != _request(connection, instance)


def note_relearned(connection: Connection, instance: str) -> None:
    met = replace(ledger(connection, instance), learned=_request(connection, instance))
    save_ledger(connection, instance, met)


def _request(connection: Connection, instance: str) -> str:
    return memory.within(connection, "relearn").recall(MemoryKey(instance, _Relearning)).request


def cursor(connection: Connection, channel: str) -> Cursor:
    return memory.within(connection, "digest").recall(MemoryKey(channel, Cursor))


def save_cursor(connection: Connection, channel: str, new: Cursor) -> None:
    memory.within(connection, "digest").remember(MemoryKey(channel, Cursor), new)
