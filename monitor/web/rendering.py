"""The pages' templates and static files. Plotly's script comes from its wheel; it is never imported."""

import hashlib
import importlib.util
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from babel.dates import get_day_names
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import FileResponse, PlainTextResponse, Response

from monitor import __version__
from monitor.alerts.story import at_worst
from monitor.alerts.wording import method_title, worded
from monitor.causes.cause import cause_title, share_of, worded_cause
from monitor.model.measures import MEASURES, format_value, title_of
from monitor.model.message import joined, translated
from monitor.util.clock import Timestamp, rfc3339
from monitor.util.locale import (
    current,
    format_duration,
    format_time,
    local_time,
    plural,
    translate_templates,
    without_gaps,
)
from monitor.util.resources import TEMPLATES

PLOTLY = "plotly.min.js"

_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def render(template: str, **context: Any) -> bytes:
    """Renders a template in the current locale."""
    html = _environment().get_template(template).render(context)
    return without_gaps(html, is_html=True).encode(errors="replace")


def _web_link(url: str) -> str:
    return url if url.lower().startswith(("https://", "http://")) else ""


def _time(time: Timestamp, precision: str = "minute") -> Markup:
    """Unless a zone is configured, the page's script rewrites it in the browser's."""
    element = Markup('<time datetime="{}" data-precision="{}">{}</time>')
    return element.format(rfc3339(time), precision, format_time(time, seconds=precision == "second"))


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES / "pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    translate_templates(environment)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.globals.update(
        version=__version__, asset=static_address, figure=format_value, MEASURES=MEASURES, locale=current
    )
    environment.filters.update(
        time=_time,
        rfc3339=rfc3339,
        local=local_time,
        translated=translated,
        sentences=lambda texts: translated(joined(texts)),
        worded=worded,
        worded_cause=worded_cause,
        at_worst=at_worst,
        cause_title=cause_title,
        share_of=share_of,
        method_title=method_title,
        weekday=lambda day: get_day_names("abbreviated", locale=current().language)[day],
        duration=lambda seconds: format_duration(max(seconds, 0)),
        number="{:,}".format,
        plural=plural,
        measure=title_of,
        web_link=_web_link,
    )
    return environment


@cache
def static_files() -> dict[str, Path]:
    found = {path.name: path for path in (TEMPLATES / "pages/static").iterdir() if path.suffix in _TYPES}
    plotly = importlib.util.find_spec("plotly")
    if plotly and plotly.origin:
        found[PLOTLY] = Path(plotly.origin).parent / "package_data" / PLOTLY
    return found


@cache
def static_address(name: str) -> str:
    """Returns a file's address. It changes with the file, so browsers may keep what they fetch."""
    if name not in static_files():
        return f"/static/{name}"
    with static_files()[name].open("rb") as file:
        return f"/static/{name}?v={hashlib.file_digest(file, 'sha256').hexdigest()[:8]}"


def serve_static(request: Request) -> Response:
    path = static_files().get(request.path_params["name"])
    if path is None:
        return PlainTextResponse("There is no such file.\n", status_code=404)
    headers = {"Cache-Control": "private, max-age=31536000, immutable"}
    return FileResponse(path, media_type=_TYPES[path.suffix], headers=headers)
