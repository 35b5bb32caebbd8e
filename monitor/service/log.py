"""The history of an incident or an alert in time order: what fired, what was held back, and who was told."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from monitor.alerts.alert import Alert
from monitor.incidents.incident import Incident
from monitor.model.message import translated
from monitor.notify.view import title_for
from monitor.notify.view_incident import acknowledged_by
from monitor.store import alerts, incidents, outbox
from monitor.util import grouped
from monitor.util.clock import Timestamp
from monitor.util.locale import N_, _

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
        entries.append(LogEntry(first.at, first.outcome, f"{text} {translated(first.why)}".strip(), detail))
    return sorted(entries, key=lambda entry: entry.at)


def _changes(alert: Alert) -> Iterator[LogEntry]:
    title = title_for(alert.rule, alert.labels)
    yield LogEntry(alert.started_at, "fired", title)
    if alert.clearing_since and alert.clearing_since != alert.resolved_at:
        yield LogEntry(alert.clearing_since, "cleared", title)
    if alert.resolved_at:
        yield LogEntry(alert.resolved_at, "resolved", title, translated(alert.resolution))
