"""A report as a file: HTML that needs nothing else, CSV or JSON."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from monitor.analysis.criteria import Criteria
from monitor.analysis.headroom import Headroom
from monitor.analysis.report import (
    EventTotals,
    IncidentRow,
    InstanceReport,
    QueueReport,
    Report,
    ReportPeriod,
    Totals,
    step_of,
)
from monitor.analysis.rollup import Span
from monitor.causes.cause import causes_as_json
from monitor.util.clock import rfc3339, rfc3339_or_none
from monitor.util.locale import current, format_time, local_time
from monitor.web import downloads, report_wording

_TOTALS = ("finished", "late", "on_time", "errors", "busy_time", "utilization")
_COLUMNS = (
    *("instance", "queue", "since", "until", "observed", *_TOTALS, "incidents", "top_event"),
    *(f"previous_{name}" for name in ("observed", *_TOTALS)),
    *("event", "exclude_event", "hours", "target", "target_met", "headroom", "headroom_trend", "full_at"),
    *("critical_incidents", "usual_warnings"),
    *(f"worst_incident_{name}" for name in ("start", "duration", "severity", "cause", "event")),
    *(f"instance_{name}" for name in ("finished", "late", "on_time", "errors", "target_met", "incidents")),
    *("waiting", "counted", "unnamed"),
)


def name_of(period: ReportPeriod, instance: str, ending: str) -> str:
    days = [f"{local_time(time):%Y%m%d}" for time in (period.span.since, period.span.until - 1)]
    when = [f"{period.month:%Y-%m}"] if period.month else days
    return downloads.file_name("report", instance, *when, ending=ending)


def template_values(report: Report) -> dict[str, Any]:
    return {"report": report, "say": report_wording, "at": format_time, "step": step_of(report.period.span)}


def as_html(report: Report) -> bytes:
    return downloads.html_file("report_file.html", styles=["report.css"], **template_values(report))


def as_json(report: Report) -> bytes:
    data = {
        **_span(report.period.span),
        "timezone": current().zone.key,
        "late_after": report.late_after,
        "previous": _span(report.period.before),
        **_criteria(report.criteria),
        "instances": [_instance(instance, report) for instance in report.instances],
    }
    return f"{json.dumps(data, indent=2, allow_nan=False)}\n".encode()


def as_csv(report: Report) -> bytes:
    """A row for each queue, with its instance's totals. An unobserved instance has one, without a queue."""
    rows, criteria = [], report.criteria
    chosen = _criteria(criteria) | {
        "event": ",".join(criteria.events),
        "exclude_event": ",".join(criteria.excluded),
    }
    for instance in report.instances:
        common = {"instance": instance.name, **_span(report.period.span), **chosen, **_observed(instance)}
        if instance.observed:
            totals = _judged(instance, report) | {"incidents": len(instance.incidents)}
            common |= _prefixed("instance", totals)
        rows += [common | _csv_fields(instance, queue, report) for queue in instance.queues] or [common]
    return downloads.csv_file(_COLUMNS, (map(row.get, _COLUMNS) for row in rows))


WRITERS: Mapping[str, Callable[[Report], bytes]] = {"html": as_html, "csv": as_csv, "json": as_json}


def _csv_fields(instance: InstanceReport, queue: QueueReport, report: Report) -> dict[str, Any]:
    incidents = [each for each in instance.incidents if each.record.queue == queue.name]
    worst = _incident(incidents[0]) if incidents else {}
    cause = worst.get("cause") or {}
    return {
        "queue": queue.name,
        **_judged(queue, report),
        **_headroom(queue.headroom),
        "incidents": len(incidents),
        "critical_incidents": sum(each.record.severity == "critical" for each in incidents),
        "usual_warnings": sum(each.record.queue == queue.name for each in instance.usual),
        **_prefixed("worst_incident", worst | {"cause": cause.get("kind"), "event": cause.get("event")}),
        "top_event": next((event.name for event in queue.top_events), None),
        **_prefixed("previous", _totals(queue.before) if queue.before else {}),
    }


def _prefixed(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {f"{prefix}_{name}": value for name, value in values.items()}


def _criteria(criteria: Criteria) -> dict[str, Any]:
    events = {"event": criteria.events, "exclude_event": criteria.excluded}
    return events | {"hours": criteria.hours or None, "target": criteria.target}


def _observed(instance: InstanceReport) -> dict[str, Any]:
    return {
        "observed": _share(instance.observed),
        "previous_observed": _share(instance.observed_before),
        "counted": _share(instance.counted),
        "unnamed": instance.unnamed,
    }


def _instance(instance: InstanceReport, report: Report) -> dict[str, Any]:
    totals = _judged(instance, report)
    incidents = sorted([*instance.incidents, *instance.usual], key=lambda each: each.span)
    return {
        "name": instance.name,
        **_observed(instance),
        "unobserved": [_span(gap) for gap in instance.gaps],
        **(totals if instance.observed else dict.fromkeys(totals)),
        "queues": {queue.name: _queue(queue, report) for queue in instance.queues},
        "incidents": list(map(_incident, incidents)),
    }


def _headroom(headroom: Headroom | None) -> dict[str, Any]:
    return {
        "headroom": _rounded(headroom.more_work, 4) if headroom else None,
        "headroom_trend": _rounded(headroom.growth, 4) if headroom else None,
        "full_at": rfc3339_or_none(headroom.full_at) if headroom else None,
    }


def _judged(part: InstanceReport | QueueReport, report: Report) -> dict[str, Any]:
    return _totals(part.totals) | {"waiting": part.waiting, "target_met": report.target_met(part)}


def _queue(queue: QueueReport, report: Report) -> dict[str, Any]:
    return {
        **_judged(queue, report),
        **_headroom(queue.headroom),
        "previous": queue.before and _totals(queue.before),
        "top_events": [_event(event) for event in queue.top_events],
        "grown_events": [_event(event) for event in queue.grown_events],
        "heat_map": [[_share(value) for value in queue.heat[24 * day : 24 * day + 24]] for day in range(7)],
        "assumed_processors": queue.assumed_processors,
    }


def _totals(totals: Totals) -> dict[str, float | None]:
    return {
        "finished": round(totals.finished),
        "late": round(totals.late),
        "on_time": _share(totals.on_time),
        "errors": _rounded(totals.errors),
        "busy_time": _rounded(totals.busy_time, 3),
        "utilization": _share(totals.utilization),
    }


def _event(event: EventTotals) -> dict[str, Any]:
    figures = {"busy_time": round(event.busy_time, 3), "growth": _rounded(event.growth, 3)}
    return {"event": event.name, "finished": round(event.finished), **figures}


def _incident(incident: IncidentRow) -> dict[str, Any]:
    return {
        "id": incident.record.id,
        "queue": incident.record.queue,
        "event": incident.event,
        "start": rfc3339(incident.span.since),
        "end": None if incident.is_open else rfc3339(incident.span.until),
        "duration": incident.lasted,
        "late": _rounded(incident.late),
        "usual": incident.is_usual,
        "severity": incident.record.severity,
        "rules": incident.rules,
        "alerts": sorted(alert.id for alert in incident.alerts),
        "worst_wait": incident.worst_wait,
        **causes_as_json(incident.record.causes),
    }


def _span(span: Span) -> dict[str, Any]:
    return {"since": rfc3339(span.since), "until": rfc3339(span.until)}


def _share(share: float | None) -> float | None:
    return _rounded(share, 8)


def _rounded(value: float | None, digits: int | None = None) -> float | None:
    return None if value is None else round(value, digits)
