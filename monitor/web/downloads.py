"""Files that people keep: HTML that needs nothing else, and CSV that a spreadsheet will not act on."""

import base64
import csv
import hashlib
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any
from urllib.parse import quote

from markupsafe import Markup
from starlette.responses import Response

from monitor.exports.sheet import LEFT_OUT
from monitor.util.text import printable
from monitor.web.rendering import PLOTLY, render, static_files

CHARTS = (PLOTLY, "pages.js", "charts.js")  # what a script that draws a chart builds on

_MEDIA_TYPES = {"html": "text/html", "csv": "text/csv", "json": "application/json"}


def html_file(
    template: str, *, scripts: Sequence[str] = (), styles: Sequence[str] = (), **context: Any
) -> bytes:
    """Renders a template that extends file.html, with these static files and pages.css inside it."""
    code = [_inline(name) for name in scripts]
    inside = {
        "styles": [_inline(name) for name in ("pages.css", *styles)],
        "scripts": code,
        "hashes": [base64.b64encode(hashlib.sha256(each.encode()).digest()).decode() for each in code],
    }
    return render(template, file=inside, **context)


def csv_file(columns: Sequence[str], rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows(map(_cell, row) for row in rows)
    contents = text.getvalue()
    # Without the mark, Excel reads anything beyond ASCII in the machine's own code page.
    return contents.encode("utf-8" if contents.isascii() else "utf-8-sig")


def events_csv(columns: Sequence[str], rows: Iterable[Iterable[object]], left_out: str) -> bytes:
    """Writes events. What is left out stands in a last column, where it outlasts sorting and renaming."""
    if not left_out:
        return csv_file(columns, rows)
    return csv_file([*columns, LEFT_OUT], ([*row, left_out] for row in rows))


def file_name(*parts: str, ending: str) -> str:
    """A name that every file system takes, such as `timeline-prod-default.html`."""
    stem = "-".join(part.replace(":", "")[:60] for part in parts if part)
    return re.sub(r"[^\w.-]", "_", stem) + f".{ending}"


def attachment(name: str, contents: bytes) -> Response:
    """A reply that the browser saves under the name."""
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}"}
    return Response(contents, media_type=_MEDIA_TYPES[name.rpartition(".")[2]], headers=headers)


def _inline(name: str) -> Markup:
    return Markup(static_files()[name].read_text(encoding="utf-8").replace("</script", r"<\/script"))


def _cell(value: object) -> object:
    """Text that neither a spreadsheet nor a terminal will act on."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    # Where the list separator is a semicolon, a spreadsheet starts a new cell after one.
    return ";".join(f"'{part}" if _is_formula(part) else part for part in text.split(";"))


def _is_formula(text: str) -> bool:
    return unicodedata.normalize("NFKC", text).lstrip(' "').startswith(("=", "+", "-", "@"))
