"""A timeline as a file: HTML that needs nothing else, CSV or JSON."""

import json
from typing import Any

from monitor.analysis.timeline import Report
from monitor.model.events import EventRow
from monitor.util.clock import rfc3339, rfc3339_or_none
from monitor.web.downloads import CHARTS, csv_file, html_file

_COLUMNS = (
    *("sys_id", "name", "state", "queue", "claimed_by"),
    *("created", "process_on", "processed", "updated", "duration", "delay"),
)


def as_json(report: Report) -> bytes:
    data = {
        "instance": report.instance,
        "queue": report.queue,
        "since": rfc3339(report.period.since),
        "until": rfc3339(report.period.until),
        "source": "kept" if report.kept else "instance",
        "total": report.timeline.total,
        "truncated": report.timeline.truncated,
        "events": [_fields(event) for event in report.events],
    }
    return f"{json.dumps(data, indent=2, allow_nan=False)}\n".encode()


def as_csv(report: Report) -> bytes:
    return csv_file(_COLUMNS, (_fields(event).values() for event in report.events))


def as_html(report: Report) -> bytes:
    return html_file("timeline_file.html", scripts=(*CHARTS, "timeline.js"), report=report)


def _fields(event: EventRow) -> dict[str, Any]:
    times = map(rfc3339_or_none, (event.created, event.process_on, event.processed, event.updated))
    texts = (event.sys_id, event.name, event.state, event.queue, event.claimed_by)
    return dict(zip(_COLUMNS, (*texts, *times, event.duration, event.delay), strict=True))
