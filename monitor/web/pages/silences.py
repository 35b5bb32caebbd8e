"""`/silences`: what keeps notices back, and until when."""

from starlette.responses import Response

from monitor.alerts.silences import Matchers, Silence, covers, is_open, matcher_warnings
from monitor.config.matchers import typed_matchers
from monitor.store import alerts, silences
from monitor.util.problems import InputError, Problem
from monitor.web.site import Visit

_FIELDS = ("rule", "instance", "queue", "event")


def show(visit: Visit) -> Response:
    def warnings_of(matchers: Matchers) -> list[str]:
        return list(matcher_warnings(matchers, visit.settings.instances, visit.setup.rules))

    with visit.database.reading() as connection:
        in_force = silences.ending_after(connection, visit.now)
        open_alerts = alerts.open_alerts(connection) if in_force else []
    return visit.page(
        "silences.html",
        silences=[(each, sum(covers(each.matchers, alert) for alert in open_alerts)) for each in in_force],
        windows=[(window, is_open(window, visit.now)) for window in visit.settings.maintenance],
        rules=[rule.name for rule in visit.setup.rules.rules],
        warnings_of=warnings_of,
    )


def add(visit: Visit) -> Response:
    choices, now = visit.choices, visit.now
    matchers = typed_matchers((field, text) for field in _FIELDS if (text := choices.text(field)))
    if not matchers:
        mend = "Give a rule, an instance, a queue or an event. To silence everything, give the rule *."
        raise InputError(Problem("The silence names nothing to match.", mend))
    ends_at = now + choices.duration("duration", 7200)
    with visit.database.writing() as connection:
        silences.add(
            connection,
            Silence(matchers=matchers, starts_at=now, ends_at=ends_at, comment=choices.text("comment")),
        )
    return visit.go_to("/silences")


def end(visit: Visit) -> Response:
    """One that is already over needs no ending, so a second click is no error."""
    back = f"/alerts/{visit.choices.number('alert', 1)}" if visit.choices.text("alert") else "/silences"
    with visit.database.writing() as connection:
        silences.end(connection, visit.record_id, visit.now)
    return visit.go_to(back)
