"""`/alerts/ID`: one record, and what a person can do about it."""

from sqlalchemy import Connection
from starlette.responses import Response

from monitor.alerts.alert import Alert
from monitor.alerts.explanation import handlers_of
from monitor.alerts.judging import is_about_a_queue
from monitor.alerts.silences import covers
from monitor.service.alert_details import read_details
from monitor.store import alerts, silences
from monitor.util.locale import _
from monitor.util.times import Period
from monitor.web.alert_charts import read_charts
from monitor.web.pages.silences import add_from_form
from monitor.web.runbooks import runbook_of
from monitor.web.site import NotFoundError, Visit


def show(visit: Visit) -> Response:
    with visit.database.reading() as connection:
        details = read_details(connection, _found(connection, visit), visit.settings, visit.now)
        alert = details.alert
        rule = visit.setup.rules.get(alert.rule)
        charts = read_charts(connection, alert, rule, visit.settings.interval, visit.now)
        own = [each for each in silences.ending_after(connection, visit.now) if covers(each.matchers, alert)]
        others = [each for each in alerts.open_alerts(connection) if each.id != alert.id] if own else []
    return visit.page(
        "alert.html",
        details=details,
        charts=charts,
        handlers=handlers_of(alert),
        silences=[(each, [other for other in others if covers(each.matchers, other)]) for each in own],
        runbook=runbook_of(alert.rule),
        timeline_url=_timeline_url(visit, alert),
    )


def reset(visit: Visit) -> Response:
    with visit.database.writing() as connection:
        alerts.reset(connection, _found(connection, visit).id, visit.now)
    return visit.go_to(f"/alerts/{visit.record_id}")


def silence(visit: Visit) -> Response:
    """This rule with these labels, and so its recurrences too, at any severity."""
    with visit.database.reading() as connection:
        labels = _found(connection, visit).all_labels
    add_from_form(visit, {name: [_exactly(value)] for name, value in labels.items() if name != "severity"})
    return visit.go_to(f"/alerts/{visit.record_id}")


def _exactly(text: str) -> str:
    return "".join(f"[{c}]" if c in "*?[" else c for c in text)


def _found(connection: Connection, visit: Visit) -> Alert:
    if alert := alerts.get(connection, visit.record_id):
        return alert
    raise NotFoundError(
        _("There is no such alert. It may be past its retention, or have ended while pending.")
    )


def _timeline_url(visit: Visit, alert: Alert) -> str:
    """Shows the window in which it fired, and the next as far as that has passed."""
    if not is_about_a_queue(alert):
        return ""
    fired_at, window = alert.fired_at or alert.active_at, visit.settings.window
    minutes = Period(fired_at - window, max(min(fired_at + window, visit.now // 60 * 60), fired_at + 60))
    return visit.url(
        "/timeline", instance=alert.instance, queue=alert.labels["queue"], **minutes.params, alert=alert.id
    )
