"""A timeline as a file: HTML that needs nothing else, CSV or JSON."""

import base64
import csv
import hashlib
import io
import json
import unicodedata
from typing import Any

from markupsafe import Markup

from monitor.analysis.timeline import Report, delay_of
from monitor.model.events import EventRow
from monitor.util.clock import rfc3339, rfc3339_or_none
from monitor.util.text import printable
from monitor.web import assets
from monitor.web.rendering import render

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
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(_COLUMNS)
    writer.writerows(map(_cell, _fields(event).values()) for event in report.events)
    # Without the mark, Excel reads anything beyond ASCII in the machine's own code page.
    return text.getvalue().encode("utf-8" if text.getvalue().isascii() else "utf-8-sig")


def as_html(report: Report) -> bytes:
    def inline(name: str) -> Markup:
        text = assets.files()[name].read_text(encoding="utf-8")
        return Markup(text.replace("</script", r"<\/script"))

    scripts = [inline(name) for name in (assets.PLOTLY, "pages.js", "charts.js", "timeline.js")]
    digests = [base64.b64encode(hashlib.sha256(each.encode()).digest()).decode() for each in scripts]
    return render(
        "timeline_file.html", report=report, style=inline("pages.css"), scripts=scripts, digests=digests
    )


def _fields(event: EventRow) -> dict[str, Any]:
    times = map(rfc3339_or_none, (event.created, event.process_on, event.processed, event.updated))
    texts = (event.sys_id, event.name, event.state, event.queue, event.claimed_by)
    return dict(zip(_COLUMNS, (*texts, *times, event.duration, delay_of(event)), strict=True))


def _cell(value: object) -> object:
    """Text that neither a spreadsheet nor a terminal will act on."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    # Where the list separator is a semicolon, a spreadsheet starts a new cell after one.
    return ";".join(f"'{part}" if _is_formula(part) else part for part in text.split(";"))


def _is_formula(text: str) -> bool:
    return unicodedata.normalize("NFKC", text).lstrip(' "').startswith(("=", "+", "-", "@"))
