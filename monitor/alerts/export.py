"""Alerts as the commands' JSON has them. Scripts rely on these keys."""

from typing import Any

from monitor.alerts.alert import Alert, Usual
from monitor.alerts.explanation import explanation_as_json
from monitor.alerts.story import Harm, at_worst
from monitor.causes.cause import causes_as_json
from monitor.util.clock import rfc3339, rfc3339_or_none

_TOP = ("name", "backlog", "created", "busy_time")


def alert_as_json(alert: Alert) -> dict[str, Any]:
    return {
        "id": alert.id,
        "instance": alert.instance,
        "rule": alert.rule,
        "severity": alert.severity,
        "labels": dict(alert.labels),
        "state": alert.state,
        "summary": alert.summary,
        "condition": alert.condition or None,
        "active_at": rfc3339_or_none(alert.active_at),
        "fired_at": rfc3339_or_none(alert.fired_at),
        "resolved_at": rfc3339_or_none(alert.resolved_at),
        "reset_at": rfc3339_or_none(alert.reset_at),
        "resolution": alert.resolution or None,
        "held": alert.held or None,
        **diagnosis_as_json(alert),
        "top_events": [each.as_json(*_TOP) for each in alert.diagnosis.top_events],
        "outlook": alert.diagnosis.outlook or None,
        "values": dict(alert.values),
        "at_firing": dict(alert.at_firing) if alert.state != "pending" else None,
        "at_peak": dict(alert.at_peak),
        "at_end": dict(alert.values) if alert.state == "resolved" else None,
        "link": alert.link or None,
        "matched_at": rfc3339(alert.latest.at) if alert.latest else None,
        "measured_at": rfc3339_or_none(alert.measured_at),
        "peaked_at": {name: rfc3339(at) for name, at in alert.peaked_at.items()},
        "worst": _worst_as_json(alert),
        "usual": _usual_as_json(alert.usual) if alert.usual else None,
        "explanation": explanation_as_json(alert.explanation) if alert.explanation else None,
    }


def diagnosis_as_json(alert: Alert) -> dict[str, Any]:
    """Returns the keys `cause`, `causes` and `remark`."""
    diagnosis = alert.diagnosis
    return causes_as_json(diagnosis.causes, "text", "mend", "fix") | {"remark": diagnosis.remark or None}


def harm_as_json(harm: Harm) -> dict[str, Any]:
    return {
        "since": rfc3339(harm.since),
        "until": rfc3339(harm.until),
        "complete": harm.complete,
        "late": harm.late,
        "waiting": harm.waiting,
        "events": [{"event": each.name, **each.as_json("late", "waiting")} for each in harm.events],
    }


def _worst_as_json(alert: Alert) -> dict[str, Any] | None:
    if alert.worst is None:
        return None
    return {
        "at": rfc3339(alert.worst.at),
        "summary": alert.worst.summary,
        **diagnosis_as_json(at_worst(alert)),
        "top_events": [each.as_json(*_TOP) for each in alert.worst.diagnosis.top_events],
        "values": dict(alert.worst.values),
    }


def _usual_as_json(usual: Usual) -> dict[str, Any]:
    return {
        "state": usual.state,
        "days": usual.days,
        "text": usual.text,
        "departure": usual.departure or None,
    }
