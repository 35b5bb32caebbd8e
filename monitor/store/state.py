"""Loads and saves what `step` and the digest carry from one check to the next."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sqlalchemy import Connection

from monitor.alerts.alert import Alert
from monitor.alerts.digest import Cursor
from monitor.alerts.notice import Notice
from monitor.alerts.occurrences import History
from monitor.alerts.step import State
from monitor.causes.shortfall import Shortfall
from monitor.model.snapshot import Snapshot
from monitor.store import alerts, checks, memory, outbox, rollups, silences
from monitor.util.clock import Timestamp
from monitor.util.memory import MemoryKey


@dataclass(frozen=True)
class Ledger:
    """The part of an instance's state that has no table of its own."""

    history: History = field(default_factory=History)
    ends_owed: Sequence[int] = ()  # the resolved alerts whose end waits for its thread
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
    found += filter(None, (alerts.get(connection, alert_id) for alert_id in stored.ends_owed))
    return State(
        instance=instance,
        alerts=found,
        next_id=alerts.UNSAVED_ID,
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
    held = {
        key: each._replace(alert_id=saved[each.alert_id].id) if each.alert_id in saved else each
        for key, each in after.history.held.items()
    }
    history, ends_owed = replace(after.history, held=held), [alert.id for alert in after.ends_owed]
    new = replace(
        ledger(connection, after.instance), history=history, ends_owed=ends_owed, shortfalls=after.shortfalls
    )
    save_ledger(connection, after.instance, new)

    def as_saved(told: Iterable[Alert]) -> tuple[Alert, ...]:
        return tuple(replace(a, id=saved[a.id].id, explanation=saved[a.id].explanation) for a in told)

    owed = [replace(each, alerts=as_saved(each.alerts), ongoing=as_saved(each.ongoing)) for each in notices]
    return list(saved.values()), owed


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
