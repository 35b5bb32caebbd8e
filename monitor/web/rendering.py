"""The pages' templates, and how figures and times read in them."""

from functools import cache
from typing import Any

import jinja2
from babel.dates import get_day_names
from markupsafe import Markup

from monitor import __version__
from monitor.alerts.story import at_worst
from monitor.alerts.wording import cause_title, method_title, worded
from monitor.model.measures import MEASURES, format_value, title_of
from monitor.model.message import translated
from monitor.util.clock import Timestamp, rfc3339
from monitor.util.locale import current, format_time, local_time, translate_templates
from monitor.util.resources import TEMPLATES
from monitor.util.units import format_duration, plural
from monitor.web import assets


def render(template: str, **context: Any) -> bytes:
    """Renders a template in the current locale."""
    return _environment().get_template(template).render(context).encode(errors="replace")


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
        version=__version__, asset=assets.address, figure=format_value, MEASURES=MEASURES, locale=current
    )
    environment.filters.update(
        time=_time,
        rfc3339=rfc3339,
        local=local_time,
        translated=translated,
        worded=worded,
        at_worst=at_worst,
        cause_title=cause_title,
        method_title=method_title,
        weekday=lambda day: get_day_names("abbreviated", locale=current().language)[day],
        duration=lambda seconds: format_duration(max(seconds, 0)),
        number="{:,}".format,
        plural=plural,
        measure=title_of,
        web_link=_web_link,
    )
    return environment
