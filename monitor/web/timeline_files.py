"""A timeline as a file: HTML that needs nothing else, CSV or JSON."""

import json
from typing import Any

from monitor.analysis.timeline import TimelineReport
from monitor.model.events import OTHER_NAMES, PART_OF_THE_PERIOD, SOME_EVENTS, EventRow
from monitor.servicenow.period import SURELY_KEPT
from monitor.util.clock import rfc3339, rfc3339_or_none
from monitor.web.downloads import CHARTS, events_csv, file_name, html_file

_COLUMNS = (
    *("sys_id", "name", "state", "queue", "claimed_by"),
    *("created", "process_on", "processed", "updated", "duration", "delay"),
)
_RANKED = ("name", "events", "errors", "busy_time", "longest")


def as_json(report: TimelineReport) -> bytes:
    data = {
        "instance": report.instance,
        "queue": report.queue,
        "since": rfc3339(report.period.since),
        "until": rfc3339(report.period.until),
        "source": "kept" if report.kept else "instance",
        "total": report.timeline.total,
        "truncated": report.truncated,
        "ranking": [each.as_json(*_RANKED) for each in report.ranking],
        "ranking_estimated": report.timeline.estimated,
        "events": [_fields(event) for event in report.events],
    }
    return f"{json.dumps(data, indent=2, allow_nan=False)}\n".encode()


def as_csv(report: TimelineReport) -> bytes:
    return events_csv(_COLUMNS, (_fields(event).values() for event in report.events), _left_out(report))


def _left_out(report: TimelineReport) -> str:
    if report.truncated:
        return SOME_EVENTS
    if report.event:
        return OTHER_NAMES
    return PART_OF_THE_PERIOD if report.period.since < report.read_at - SURELY_KEPT else ""


def as_html(report: TimelineReport) -> bytes:
    return html_file("timeline_file.html", scripts=(*CHARTS, "timeline.js"), report=report)


WRITERS = {"html": as_html, "csv": as_csv, "json": as_json}


def name_of(report: TimelineReport, ending: str) -> str:
    return file_name("timeline", report.instance, report.queue, rfc3339(report.read_at), ending=ending)


def _fields(event: EventRow) -> dict[str, Any]:
    times = map(rfc3339_or_none, (event.created, event.process_on, event.processed, event.updated))
    texts = (event.sys_id, event.name, event.state, event.queue, event.claimed_by)
    return dict(zip(_COLUMNS, (*texts, *times, event.duration, event.delay), strict=True))
