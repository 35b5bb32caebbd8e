"""The templates in force, and the texts that they make of one notice."""

import dataclasses
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn, TypeAlias

import jinja2

from monitor.config.channels import ServiceNowSettings, WebhookSettings
from monitor.config.settings import Settings
from monitor.config.yaml import read_text
from monitor.config.yaml.document import Document
from monitor.incidents.notice import Notice
from monitor.notify import samples
from monitor.notify.view import AlertView, one_line
from monitor.notify.view_incident import IncidentView
from monitor.notify.view_notice import DigestEntry, view_of
from monitor.rules import templating
from monitor.rules.templating import TemplateError
from monitor.util import resources
from monitor.util.locale import without_gaps
from monitor.util.problems import InputError, Place, Problem, choose

_SUBJECT_LENGTH = 200
_LEFTOVERS = ("~", ".bak", ".orig", ".swp", ".md", "thumbs.db", "desktop.ini")

InlineKey: TypeAlias = tuple[str, ...]  # where a template stands in the configuration, below `channels`
_JSON_MEND = 'Put text in quotes, as in "{{ subject }}", and write anything else as {{ value | tojson }}.'


@dataclass(frozen=True)
class Inline:
    """A template that stands in the configuration."""

    key: InlineKey
    source: str
    configuration: Document

    @cached_property
    def template(self) -> jinja2.Template:
        return (compile_json if self.key[1] == "body" else templating.compile_text)(self.source)

    def problem(self, error: TemplateError) -> Problem:
        path = ("channels", *self.key)
        offset = sum(map(len, self.source.splitlines(keepends=True)[: (error.line or 1) - 1]))
        return self.configuration.problem(
            path, f"`{'.'.join(path)}`: {error.cause}", error.mend, offset=offset
        )


@dataclass(frozen=True, kw_only=True)
class Templates:
    built_in: jinja2.Environment
    custom: jinja2.Environment  # the built-ins, with the user's files in place of their namesakes
    paths: Mapping[str, Path]  # of those files, by name
    inline: Mapping[InlineKey, Inline]
    external_url: str | None

    def draft(self, notice: Notice, *, for_people: bool = True) -> "NoticeTexts":
        return NoticeTexts(self, notice, for_people=for_people)


class NoticeTexts:
    """One notice's texts. Where a user's template fails, the built-in stands in and `problems` says why."""

    def __init__(self, templates: Templates, notice: Notice, *, for_people: bool) -> None:
        self.view = view_of(notice, templates.external_url, for_people=for_people)
        self.problems: list[Problem] = []
        self.is_digest = notice.is_digest
        self._templates = templates
        self._context = {
            field.name: getattr(self.view, field.name) for field in dataclasses.fields(self.view)
        }
        view = self.view
        self._context["alert"] = view.alerts[0] if view.alerts else (view.incidents or view.changes)[0].alert

    @property
    def error(self) -> str:
        return "; ".join(dict.fromkeys(f"{each.place}: {one_line(each.cause)}" for each in self.problems))

    @cached_property
    def subject(self) -> str:
        name = "digest_subject.txt.j2" if self.is_digest else "subject.txt.j2"
        return one_line(self._file(name, self._context), _SUBJECT_LENGTH)

    @cached_property
    def intro(self) -> str:
        name = "digest_intro.txt.j2" if self.is_digest else "intro.txt.j2"
        return one_line(self._file(name, self._context, may_be_empty=True), 1000)

    @cached_property
    def text(self) -> str:
        return self._file("digest.txt.j2" if self.is_digest else "email.txt.j2", self._headed())

    @cached_property
    def html(self) -> str:
        return self._file("digest.html.j2" if self.is_digest else "email.html.j2", self._headed())

    def about(self, alert: AlertView) -> str:
        return self._file("alert.txt.j2", self._headed() | {"alert": alert})

    def about_incident(self, incident: IncidentView) -> str:
        name = "digest_incident.txt.j2" if self.is_digest else "alert.txt.j2"
        return self._file(name, self._headed() | {"incident": incident, "alert": incident.alert})

    def about_entry(self, entry: DigestEntry) -> str:
        return self._file("digest_entry.txt.j2", self._headed() | {"entry": entry})

    def body(self, channel: str) -> str | None:
        """A webhook's own JSON; None if it has no template, or if that fails."""
        return self._inline((channel, "body"), render_json)

    def fields(self, channel: str, section: str) -> dict[str, str]:
        """A record's `fields` or `resolved_fields`, without any whose template fails."""
        keys = [key for key in self._templates.inline if key[:2] == (channel, section)]
        values = {key[2]: self._inline(key, templating.render) for key in keys}
        return {name: value.strip() for name, value in values.items() if value is not None}

    def _headed(self) -> dict[str, Any]:
        return self._context | {"subject": self.subject, "intro": self.intro}

    def _file(self, name: str, context: Mapping[str, Any], *, may_be_empty: bool = False) -> str:
        templates = self._templates
        try:
            text = templating.render(templating.load(templates.custom, name), context).strip()
            if not text and not may_be_empty:
                raise TemplateError("the result is empty", "Write something, or remove the file.", name=name)
        except TemplateError as error:
            at_fault = error.name or name
            place = Place(str(templates.paths.get(at_fault, at_fault)), error.line)
            self.problems.append(Problem(error.cause, error.mend, place))
            text = templating.render(templating.load(templates.built_in, name), context).strip()
        return _tidy(text) if name in templates.paths else without_gaps(_tidy(text), is_html=".html" in name)

    def _inline(
        self, key: InlineKey, render: Callable[[jinja2.Template, Mapping[str, Any]], str]
    ) -> str | None:
        inline = self._templates.inline.get(key)
        if inline is None:
            return None
        try:
            return render(inline.template, self._headed() | {"text": self.text})
        except TemplateError as error:
            self.problems.append(inline.problem(error))
            return None


def load_templates(settings: Settings) -> Templates:
    """Read every template once and try it on samples, so that a mistake shows now and not in an incident."""
    built_in = {path.name: path.read_text("utf-8") for path in (resources.TEMPLATES / "notify").glob("*.j2")}
    paths = _find_overrides(settings.templates, sorted(built_in)) if settings.templates else {}
    overrides = {name: read_text(path) for name, path in paths.items()}
    shipped = _environment(built_in)
    templates = Templates(
        built_in=shipped,
        custom=_environment(built_in | overrides) if overrides else shipped,
        paths=paths,
        inline={key: Inline(key, source, settings.origin.document) for key, source in _inline(settings)},
        external_url=settings.external_url,
    )
    _try_on_samples(templates, settings)
    return templates


def _environment(sources: Mapping[str, str]) -> jinja2.Environment:
    # With its name for a file name, an error within an included template points to that one.
    loader = jinja2.FunctionLoader(lambda name: (sources[name], name, None) if name in sources else None)
    return templating.environment(loader, html=lambda name: ".html" in (name or ""))


def _find_overrides(folder: Path, names: list[str]) -> dict[str, Path]:
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        cause = f"The templates folder cannot be read: {error.strerror}."
        raise InputError.of(cause, "Set templates to a folder, or remove it.", Place(str(folder))) from None
    found: dict[str, Path] = {}
    problems = []
    for path in entries:
        name = path.name.lower()
        if name.startswith(".") or name.endswith(_LEFTOVERS):  # a ConfigMap's ..data is among the hidden
            continue
        if name in found:
            problems.append(
                Problem(f"{found[name].name} is the same template.", "Keep one.", Place(str(path)))
            )
        elif name in names:
            found[name] = path
        else:
            problems.append(Problem("No template has this name.", choose(name, names), Place(str(path))))
    if problems:
        raise InputError(*problems)
    return found


def _inline(settings: Settings) -> Iterator[tuple[InlineKey, str]]:
    for name, channel in settings.channels.items():
        if isinstance(channel, WebhookSettings) and channel.body is not None:
            yield (name, "body"), channel.body
        if isinstance(channel, ServiceNowSettings):
            for section, fields in (("fields", channel.fields), ("resolved_fields", channel.resolved_fields)):
                yield from (((name, section, field), source) for field, source in fields.items())


def _try_on_samples(templates: Templates, settings: Settings) -> None:
    found: dict[tuple[Place | None, str], Problem] = {}
    for number, (kind, notice) in enumerate(samples.every_kind().items()):
        people, machines = templates.draft(notice), templates.draft(notice, for_people=False)
        _ = people.text, people.html, list(map(people.about_incident, people.view.incidents[:1]))
        _ = list(map(people.about_entry, people.view.entries))
        _ = notice.is_digest or (machines.text, machines.about(machines.view.alerts[0]))
        for name in () if notice.is_digest else settings.channels:
            _ = (
                machines.body(name),
                machines.fields(name, "resolved_fields" if machines.view.resolved else "fields"),
            )
        for problem in people.problems + machines.problems:
            cause = f"{problem.cause} (in the notice of {kind})" if number else problem.cause
            found.setdefault((problem.place, problem.cause), dataclasses.replace(problem, cause=cause))
    if found:
        raise InputError(*found.values())


def _tidy(text: str) -> str:
    """Without the runs of blank lines, and the blanks at the end of a line, that skipped parts leave."""
    return re.sub(r"\n{3,}", "\n\n", "\n".join(line.rstrip(" ") for line in text.split("\n")))


class _Json(str):
    """What `tojson` made, which needs no escaping."""


def compile_json(source: str) -> jinja2.Template:
    templates = templating.environment(jinja2.DictLoader({"body": source}))
    templates.finalize = _escaped
    templates.filters["tojson"] = lambda value, indent=None: _Json(json.dumps(_plain(value)))
    return templating.load(templates, "body")


def render_json(template: jinja2.Template, context: Mapping[str, Any]) -> str:
    text = templating.render(template, context)
    try:
        json.loads(text, parse_constant=_refuse)
    except (ValueError, RecursionError) as error:
        raise TemplateError(f"the result is not JSON: {error}", _JSON_MEND) from None
    return text


def _escaped(value: Any) -> str:
    return value if isinstance(value, _Json) else json.dumps(str(value))[1:-1]


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    match value:
        case None | str() | int():
            return value
        case float():
            return float(value) if math.isfinite(value) else None
        case Mapping():
            return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value]


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is no number")
