"""`/incidents` and `/incidents/ID`: the list, one incident with its evidence and history, and its actions."""

from collections.abc import Iterable, Sequence

from sqlalchemy import Connection
from starlette.responses import Response

from monitor.incidents.incident import Acknowledgement, Incident
from monitor.notify.view_incident import IncidentView, incident_view
from monitor.service.details import alerts_of, read_incident
from monitor.store import history, incidents
from monitor.store.history import AlertFilter
from monitor.util.locale import _
from monitor.util.problems import InputError
from monitor.web.pages.alerts import evidence_of, show_records
from monitor.web.pages.silences import adding
from monitor.web.site import NotFoundError, Visit


def show_list(visit: Visit) -> Response:
    def read(connection: Connection, wanted: AlertFilter, limit: int, offset: int) -> Sequence[object]:
        return described(connection, history.page_of_incidents(connection, wanted, limit, offset), visit)

    return show_records(
        visit, "incidents.html", ("open", "recovering", "closed"), history.count_incidents, read
    )


def described(
    connection: Connection, found: Iterable[Incident], visit: Visit
) -> list[tuple[Incident, IncidentView]]:
    own = ((each, alerts_of(connection, each, visit.settings, visit.now)) for each in found)
    return [(each, incident_view(each, alerts, visit.now)) for each, alerts in own if alerts]


def show(visit: Visit) -> Response:
    with visit.database.reading() as connection:
        details = read_incident(connection, _found(connection, visit), visit.settings, visit.now)
        evidence = evidence_of(connection, visit, details.lead)
    return visit.page("incident.html", details=details, **evidence)


def acknowledge(visit: Visit) -> Response:
    name, note = visit.choices.text("by"), visit.choices.text("note")
    if not name:
        raise InputError.of(_("The name is missing."), _("Say who takes this incident, so that others know."))
    with adding, visit.database.writing() as connection:
        incident = _found(connection, visit)
        incidents.acknowledge(connection, incident, Acknowledgement(by=name, at=visit.now, note=note))
    return visit.go_to(f"/incidents/{incident.id}")


def _found(connection: Connection, visit: Visit) -> Incident:
    if (incident := incidents.get(connection, visit.record_id)) and incident.alerts:
        return incident
    raise NotFoundError(_("There is no such incident. It may be past its retention."))
