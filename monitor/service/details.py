"""Reads what the page and the command show of an alert or an incident, so that they agree."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from monitor.alerts.alert import Alert, is_about_a_queue
from monitor.alerts.story import Harm, harm_of, last_slot
from monitor.config.settings import Settings
from monitor.incidents.figures import LATE_RULES
from monitor.incidents.incident import Incident, gravest_first
from monitor.incidents.silences import held_now
from monitor.notify.view_incident import IncidentView, incident_view
from monitor.service.log import LogEntry, read_log
from monitor.store import alerts, history, incidents, silences, tables
from monitor.store.history import AlertFilter
from monitor.util.clock import Timestamp

SNAPSHOT_BUDGET = 2_000_000  # stored bytes of snapshots to unpack for one alert
_MOST_RELATED = 20
_MOST_ALERTS = 50  # of an incident, the newest


@dataclass(frozen=True)
class AlertDetails:
    alert: Alert
    harm: Harm | None  # None: it is not about a queue's delay, or its snapshots are no longer kept
    related: list[Alert]  # the queue's other alerts of that time
    incident: Incident | None  # None while it is pending
    log: list[LogEntry]


@dataclass(frozen=True)
class IncidentDetails:
    incident: Incident
    view: IncidentView
    alerts: list[Alert]  # the gravest first
    lead: Alert  # the one whose figures are shown
    harm: Harm | None
    log: list[LogEntry]


def read_details(connection: Connection, alert: Alert, settings: Settings, now: Timestamp) -> AlertDetails:
    [alert] = with_current_holds(connection, [alert], settings, now)
    now = max(now, alert.measured_at or now)  # the daemon's clock may be ahead of a command's
    return AlertDetails(
        alert,
        _read_harm(connection, alert, settings, now),
        _read_related(connection, alert, now),
        next(iter(incidents.find(connection, incidents.with_alerts(tables.alerts.c.id == alert.id))), None),
        read_log(connection, [alert]),
    )


def read_incident(
    connection: Connection, incident: Incident, settings: Settings, now: Timestamp
) -> IncidentDetails:
    own = alerts_of(connection, incident, settings, now)
    now = max(now, *(each.measured_at or now for each in own))
    view = incident_view(incident, own, now)
    lead = next(each for each in own if each.id == view.alert.id)
    # The same checks as the harm in the notices, so that the two counts agree.
    span = [each for each in own if each.rule in LATE_RULES] if lead.rule in LATE_RULES else own
    ended = None if any(each.is_matching for each in span) else max(last_slot(each, now) for each in span)
    whole = replace(
        lead, active_at=min(each.active_at for each in span), clearing_since=None, resolved_at=ended
    )
    harm = _read_harm(connection, whole, settings, now)
    return IncidentDetails(incident, view, own, lead, harm, read_log(connection, own, incident))


def alerts_of(connection: Connection, incident: Incident, settings: Settings, now: Timestamp) -> list[Alert]:
    """Returns its open alerts and the newest of the others, the gravest first."""
    columns = tables.alerts.c
    is_shown = alerts.IS_OPEN | columns.id.in_(incident.alerts[-_MOST_ALERTS:])
    found = alerts.find(connection, columns.incident_id == incident.id, is_shown)
    return gravest_first(with_current_holds(connection, found, settings, now))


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
