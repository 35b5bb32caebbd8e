"""Reads what the page and the command show of an alert or an incident, so that they agree."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from sqlalchemy import Connection

from monitor.alerts.alert import Alert, is_about_a_queue
from monitor.alerts.story import Harm, harm_of, last_slot
from monitor.config.settings import Settings
from monitor.incidents.figures import LATE_RULES
from monitor.incidents.incident import Incident, gravest_first
from monitor.incidents.silences import held_now
from monitor.model.message import joined, translated
from monitor.notify.view import title_for
from monitor.notify.view_incident import IncidentView, acknowledged_by, incident_view
from monitor.store import alerts, history, incidents, outbox, silences, tables
from monitor.store.history import AlertFilter
from monitor.util import grouped
from monitor.util.clock import Timestamp
from monitor.util.locale import N_, _

SNAPSHOT_BUDGET = 2_000_000  # stored bytes of snapshots to unpack for one alert
_MOST_RELATED = 20
_MOST_ALERTS = 50  # of an incident, the newest
_REASONS = {
    "firing": N_("Firing"),
    "new_cause": N_("New cause"),
    "reminder": N_("Reminder"),
    "eased": N_("Update"),
    "usual": N_("Now usual"),
    "resolved": N_("Resolved"),
    "digest": N_("Digest"),
}


class LogEntry(NamedTuple):
    at: Timestamp
    kind: str  # fired, cleared, resolved, held, acknowledged, or the outcome of an attempt at delivery
    text: str
    detail: str = ""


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


def read_log(
    connection: Connection, found: Sequence[Alert], incident: Incident | None = None
) -> list[LogEntry]:
    """Lists the alerts' notices and why any was held back. With their incident, it lists all else too."""
    entries = [entry for alert in found[::-1] if incident for entry in _changes(alert)]
    for alert in found[::-1]:
        title = title_for(alert.rule, alert.labels) if incident else ""
        held = alerts.suppressions_of(connection, alert.id)
        entries += (LogEntry(at, "held", translated(reason), title) for at, reason in held)
    for each in incidents.acknowledgements_of(connection, incident.id) if incident else ():
        entries.append(LogEntry(each.at, "acknowledged", acknowledged_by(each)))
    attempts = outbox.attempts_of(connection, [alert.id for alert in found])
    for alike in grouped(
        attempts, lambda each: (each.notice_id, each.at, each.outcome, each.detail)
    ).values():
        first = alike[0]
        reason = _(_REASONS.get(first.reason, first.reason))
        text = _("%(notice)s, to %(channel)s.", notice=reason, channel=first.channel)
        recipients = ", ".join(each.recipient for each in alike)
        detail = " · ".join(filter(None, (recipients, translated(first.detail))))
        entries.append(LogEntry(first.at, first.outcome, translated(joined([text, first.why])), detail))
    return sorted(entries, key=lambda entry: entry.at)


def _changes(alert: Alert) -> Iterator[LogEntry]:
    title = title_for(alert.rule, alert.labels)
    yield LogEntry(alert.started_at, "fired", title)
    if alert.clearing_since and alert.clearing_since != alert.resolved_at:
        yield LogEntry(alert.clearing_since, "cleared", title)
    if alert.resolved_at:
        yield LogEntry(alert.resolved_at, "resolved", title, translated(alert.resolution))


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
