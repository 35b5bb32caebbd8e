"""An alert in the terms that the webhook and Alertmanager share."""

from monitor.alerts.alert import Alert
from monitor.alerts.notice import Notice
from monitor.alerts.wording import worded
from monitor.model.measures import format_value, title_of
from monitor.notify.view import page_url
from monitor.util.clock import Timestamp
from monitor.util.locale import _
from monitor.util.units import format_duration


def ended_at(alert: Alert, now: Timestamp) -> Timestamp:
    """The time of the end: never in the future, which would mean firing, nor before the start."""
    return max(alert.started_at, now if alert.resolved_at is None else min(alert.resolved_at, now))


def generator_url(alert: Alert, external_url: str | None) -> str:
    return page_url(alert, external_url) or alert.link


def annotations(alert: Alert, notice: Notice) -> dict[str, str]:
    alert = worded(alert)
    resolved = alert.state == "resolved"
    cause = alert.diagnosis.cause
    found = {
        "summary": alert.summary,
        "description": "; ".join(_figure(alert, name) for name in alert.watches),
        "condition": alert.condition,
        "cause": cause.text if cause else "",
        "cause_kind": cause.kind if cause else "",
        "cause_event": cause.event if cause else "",
        "mend": cause.mend if cause else "",
        "outlook": "" if resolved else alert.diagnosis.outlook,
        "duration": format_duration(ended_at(alert, notice.created_at) - alert.started_at)
        if resolved
        else "",
        "resolution": alert.resolution,
        "link": alert.link,
        "runbook_url": alert.runbook_url,
        "alert_id": str(alert.id or ""),
        "test": _("This is a test of sysevent-monitor.") if notice.reason == "test" else "",
    }
    return {name: value for name, value in found.items() if value}


def _figure(alert: Alert, name: str) -> str:
    title, value = title_of(name), format_value(name, alert.values.get(name))
    if alert.state != "resolved":
        return f"{title}: {value}"
    peak = format_value(name, alert.at_peak.get(name))
    return _("%(title)s: %(value)s (peak %(peak)s)", title=title, value=value, peak=peak)
