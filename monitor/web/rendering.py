"""The pages' templates, and how figures, times and runbooks read in them."""

from functools import cache
from typing import Any

import jinja2
from markupsafe import Markup

from monitor import __version__
from monitor.model.measures import MEASURES, format_value, title_of
from monitor.model.message import translated
from monitor.util.clock import Timestamp, rfc3339
from monitor.util.locale import current, format_time, local_time, translate_templates
from monitor.util.resources import RUNBOOKS, TEMPLATES
from monitor.util.units import format_duration, plural
from monitor.web import assets


def render(template: str, **context: Any) -> bytes:
    """Renders a template in the current locale."""
    return _environment().get_template(template).render(context).encode(errors="replace")


def runbook_of(rule: str) -> Markup | None:
    return _runbook(rule) if any(path.stem == rule for path in RUNBOOKS.glob("*.md")) else None


@cache
def _runbook(rule: str) -> Markup:
    from markdown_it import MarkdownIt

    markdown = MarkdownIt("commonmark", {"html": False}).enable("table")
    tokens = markdown.parse((RUNBOOKS / f"{rule}.md").read_text(encoding="utf-8"))
    if tokens and tokens[0].tag == "h1":  # the page already names the rule
        tokens = tokens[3:]
    for token in tokens:
        if token.type.startswith("heading"):
            token.tag = "h3"
        for child in token.children or ():
            if child.type == "link_open" and not _web_link(str(child.attrs["href"])):
                child.attrs.clear()  # the other docs are not served
    return Markup(markdown.renderer.render(tokens, markdown.options, {}))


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
        duration=lambda seconds: format_duration(max(seconds, 0)),
        number="{:,}".format,
        plural=plural,
        measure=title_of,
        web_link=_web_link,
    )
    return environment
