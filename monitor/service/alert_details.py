"""Reads what an alert's page and `alerts show` show beside the record, so that they agree."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from monitor.alerts.alert import Alert, is_about_a_queue
from monitor.alerts.silences import held_now
from monitor.alerts.story import Harm, harm_of, last_slot
from monitor.config.settings import Settings
from monitor.store import alerts, history, outbox, silences
from monitor.store.history import AlertFilter
from monitor.store.outbox import Attempt
from monitor.util.clock import Timestamp

SNAPSHOT_BUDGET = 2_000_000  # stored bytes of snapshots to unpack for one alert
_MOST_RELATED = 20


@dataclass(frozen=True)
class AlertDetails:
    alert: Alert
    harm: Harm | None  # None: it is not about a queue's delay, or its snapshots are no longer kept
    related: list[Alert]  # the queue's other alerts of that time
    attempts: list[Attempt]
    suppressions: list[tuple[Timestamp, str]]


def read_details(connection: Connection, alert: Alert, settings: Settings, now: Timestamp) -> AlertDetails:
    [alert] = with_current_holds(connection, [alert], settings, now)
    now = max(now, alert.measured_at or now)  # the daemon's clock may be ahead of a command's
    return AlertDetails(
        alert,
        _read_harm(connection, alert, settings, now),
        _read_related(connection, alert, now),
        outbox.attempts_of(connection, alert.id),
        alerts.suppressions_of(connection, alert.id),
    )


def with_current_holds(
    connection: Connection, found: Iterable[Alert], settings: Settings, now: Timestamp
) -> list[Alert]:
    """Brings `held` up to date, since a silence may have begun or ended after the last check."""
    in_force = silences.ending_after(connection, now)
    return [replace(alert, held=held_now(alert, in_force, settings.maintenance, now)) for alert in found]


def _read_harm(connection: Connection, alert: Alert, settings: Settings, now: Timestamp) -> Harm | None:
    if not is_about_a_queue(alert) or alert.grounds <= {"errors", "error_ratio"}:
        return None
    costs = history.snapshot_costs(connection, alert.instance, alert.active_at, last_slot(alert, now))
    slots = history.affordable(reversed(costs), costs, SNAPSHOT_BUDGET)
    return harm_of(alert, history.snapshots_at(connection, alert.instance, slots), now, settings.late_after)


def _read_related(connection: Connection, alert: Alert, now: Timestamp) -> list[Alert]:
    if not (queue := alert.labels.get("queue")):
        return []
    since, until = alert.active_at, last_slot(alert, now)
    wanted = AlertFilter(instance=alert.instance, queue=queue, since=since, until=until)
    found = history.page_of_alerts(connection, wanted, _MOST_RELATED)
    return [each for each in found if each.id != alert.id and last_slot(each, now) >= since]
