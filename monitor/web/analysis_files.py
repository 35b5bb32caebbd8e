"""An analysis as a file: the HTML report, its figures as JSON, or its events as CSV."""

import json
import math
from typing import Any

from monitor.alerts.wording import worded
from monitor.analysis.investigation.analysis import Analysis, WhatIf
from monitor.analysis.investigation.incidents import RowIncident
from monitor.analysis.investigation.queues import Queue
from monitor.analysis.investigation.what_if import Delays, queue_name_for, scoped_queue_for
from monitor.causes.advice import can_move
from monitor.causes.cause import cause_title, causes_as_json
from monitor.exports.sheet import COLUMNS
from monitor.model.events import EventRow
from monitor.util.clock import rfc3339, rfc3339_or_none
from monitor.util.locale import current, format_time
from monitor.web.downloads import CHARTS, events_csv, html_file


def as_html(analysis: Analysis) -> bytes:
    details = analysis.details()
    asked = analysis.what_if.changes if analysis.what_if else []
    helpful = [change for each in details.values() for change in each.remedies if change.helps]
    moved = dict.fromkeys(event for change in (*asked, *helpful) for event in change.moved)
    return html_file(
        "analysis.html",
        scripts=(*CHARTS, "timeline.js") if details else (),
        styles=["analysis.css"],
        analysis=analysis,
        details=details,
        movable=next(filter(can_move, moved), None),
        alerts=list(map(worded, analysis.alerts)),
        # Whoever opens a post-mortem should see the same times, so the charts ignore the browser's zone.
        settings=analysis.settings.model_copy(update={"timezone": current().zone}),
        when=format_time,
        cause_title=cause_title,
        queue_name_for=queue_name_for,
        scoped_queue_for=scoped_queue_for,
    )


def as_csv(analysis: Analysis) -> bytes:
    """In the platform's columns, so that `analyze` reads it again after the instance has forgotten it."""
    kept = [column for column in COLUMNS if column not in analysis.record.missing]
    rows = (dict(zip(COLUMNS, _cells(row), strict=True)) for row in analysis.record.rows)
    return events_csv(kept, ([row[column] for column in kept] for row in rows), analysis.record.left_out)


def as_json(analysis: Analysis) -> bytes:
    record = analysis.record
    data = {
        "since": rfc3339(record.period.since),
        "until": rfc3339(record.period.until),
        "events": len(record.rows),
        "covered": [{"since": rfc3339(since), "until": rfc3339(until)} for since, until in record.spans],
        "problems": analysis.problems,
        "notes": record.notes,
        "assumed_timezone": record.assumed_zone or None,
        "queues": {name: _queue(queue, analysis) for name, queue in analysis.queues.items()},
        "incidents": list(map(_incident, analysis.incidents)),
        "alerts": [
            {
                "rule": alert.rule,
                "labels": dict(alert.labels),
                "fired_at": rfc3339_or_none(alert.fired_at),
                "resolved_at": rfc3339_or_none(alert.resolved_at),
            }
            for alert in analysis.alerts
        ],
        "what_if": analysis.what_if and _what_if(analysis.what_if),
    }
    return f"{json.dumps(data, indent=2, allow_nan=False)}\n".encode()


def _cells(row: EventRow) -> tuple[object, ...]:
    times = (row.process_on if row.process_on != math.inf else None, row.created, row.processed, row.updated)
    process_on, created, processed, updated = map(rfc3339_or_none, times)
    duration = None if row.duration is None else round(row.duration * 1000)
    texts = (row.sys_id, row.name, row.state, row.queue, row.claimed_by)
    return (*texts, process_on, created, processed, duration, updated)


def _queue(queue: Queue, analysis: Analysis) -> dict[str, Any]:
    missing, utilization = analysis.record.missing, analysis.utilization(queue)
    return {
        "events": len(queue.rows),
        "late": len(queue.late),
        "waiting": len(queue.overdue),
        "max_delay": _seconds(queue.percentile(100)),
        "errors": None if "state" in missing else queue.errors,
        "processors": None
        if "claimed_by" in missing or not queue.names_processors
        else len(queue.processors),
        "utilization": utilization and round(utilization[0], 4),
        "delay_percentiles": {str(percent): _seconds(queue.percentile(percent)) for percent in (50, 90, 99)},
    }


def _incident(incident: RowIncident) -> dict[str, Any]:
    return {
        "queue": incident.queue,
        "start": rfc3339(incident.start),
        "end": rfc3339_or_none(incident.end),
        "partial": incident.is_partial,
        "late": incident.late,
        "max_delay": _seconds(incident.max_delay),
        **causes_as_json(incident.causes),
        "evidence": " ".join(each.text for each in incident.causes) or None,
        "remark": incident.remark or None,
        "affected": [
            {"event": each.name, "late": each.events, "max_delay": _seconds(each.max_delay)}
            for each in incident.affected
        ],
        "waiting": [
            {"event": each.name, "waiting": each.events, "longest_wait": _seconds(each.max_delay)}
            for each in incident.waiting
        ],
    }


def _what_if(what_if: WhatIf) -> dict[str, Any]:
    return {
        "fits": what_if.fits,
        "queues": {
            each.queue: _outcome(each.after) | {"processors": each.processors}
            for change in what_if.changes
            for each in change.forecasts
        },
        "unchanged": {
            trial.queue: {"recorded": _outcome(trial.recorded), "replayed": _outcome(trial.replayed)}
            for trial in what_if.trials
        },
    }


def _outcome(outcome: Delays) -> dict[str, Any]:
    return {"late": outcome.late, "max_delay": _seconds(outcome.max_delay), "waiting": outcome.waiting}


def _seconds(seconds: float | None) -> int | None:
    return None if seconds is None else round(seconds)
