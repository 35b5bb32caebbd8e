"""`/silences`: what keeps notices back, and until when."""

import threading

from starlette.responses import Response

from monitor.config.matchers import typed_matchers
from monitor.incidents.silences import Matchers, Silence, covers, is_open, matcher_warnings
from monitor.store import alerts, history, silences
from monitor.util.locale import _
from monitor.util.problems import InputError
from monitor.web.site import Visit

_FIELDS = ("rule", "instance", "queue", "event", "cause")
adding = threading.Lock()  # PostgreSQL would let the two requests of a double tap run side by side


def show(visit: Visit) -> Response:
    def warnings_of(matchers: Matchers) -> list[str]:
        return matcher_warnings(matchers, visit.settings.instances, visit.setup.rules, seen)

    with visit.database.reading() as connection:
        in_force = silences.ending_after(connection, visit.now)
        open_alerts = alerts.open_alerts(connection) if in_force else []
        seen = history.names_seen(connection, visit.now) if in_force or visit.settings.maintenance else {}
    return visit.page(
        "silences.html",
        silences=[
            (each, [alert for alert in open_alerts if covers(each.matchers, alert)])
            for each in reversed(in_force)
        ],
        windows=[(window, is_open(window, visit.now)) for window in visit.settings.maintenance],
        rules=[rule.name for rule in visit.setup.rules.rules],
        warnings_of=warnings_of,
    )


def add(visit: Visit) -> Response:
    matchers = typed_matchers((field, text) for field in _FIELDS if (text := visit.choices.text(field)))
    if not matchers:
        mend = _("Fill in at least one field. To silence everything, give the rule *.")
        raise InputError.of(_("The silence names nothing to match."), mend)
    add_from_form(visit, matchers)
    return visit.go_to("/silences")


def add_from_form(visit: Visit, matchers: Matchers) -> None:
    """Adds a silence that starts now, with the form's duration and comment."""
    ends_at, comment = visit.now + visit.choices.duration("duration", 7200), visit.choices.text("comment")
    silence = Silence(matchers=matchers, starts_at=visit.now, ends_at=ends_at, comment=comment)
    with adding, visit.database.writing() as connection:
        silences.add_once(connection, silence)


def end(visit: Visit) -> Response:
    """Ends a silence. One that is already over is no error, as after a second click."""
    back = f"/alerts/{visit.choices.number('alert', 1)}" if visit.choices.text("alert") else "/silences"
    with visit.database.writing() as connection:
        silences.end(connection, visit.record_id, visit.now)
    return visit.go_to(back)
