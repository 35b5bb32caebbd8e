"""The one line that says what an alert is about."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import jinja2

from monitor.model.measures import MEASURES, Values, format_value, title_of, unit_of
from monitor.rules.templating import Figure, TemplateError, compile_text, names_in, render
from monitor.util.clock import Seconds
from monitor.util.locale import current
from monitor.util.problems import nearest

MAX_SUMMARY = 1000  # characters; PagerDuty takes 1,024
_ALWAYS = ("sn_instance", "labels", "window", "grounds")


@dataclass(frozen=True)
class Summary:
    """A rule's `summary`, compiled."""

    source: str
    needs: frozenset[str] = field(compare=False, repr=False)
    template: jinja2.Template = field(compare=False, repr=False)

    def write(
        self,
        values: Values,
        labels: Mapping[str, str],
        grounds: frozenset[str],
        *,
        instance: str,
        window: Seconds,
    ) -> str:
        """Renders the summary, or raises TemplateError."""
        context: dict[str, Any] = {**labels, "sn_instance": instance, "labels": labels, "grounds": grounds}
        for name in self.needs:
            if name in values:
                context[name] = _readable(name, values[name])
            elif name == "window":
                context[name] = Figure("idle_for", window)
            elif name not in context:
                figure = next(each for each in values if variable_for(each) == name)
                context[name] = _readable(figure, values[figure])
        return " ".join(render(self.template, context, limit=MAX_SUMMARY).split())

    def check(self, figures: Collection[str], labels: Collection[str]) -> None:
        """Raises TemplateError if it names what a rule lacks, or fails on ordinary values."""
        known = [*map(variable_for, figures), *labels, *_ALWAYS]
        for name in sorted(self.needs.difference(known)):
            raise TemplateError(f"`{name}` is not known in this rule", _mend(name, known))
        sample = {name: 0.5 if unit_of(name) == "ratio" else 100.0 - n for n, name in enumerate(figures)}
        self.write(sample, {name: name for name in labels}, frozenset(figures), instance="prod", window=900)


@lru_cache(maxsize=256)
def parse_summary(source: str) -> Summary:
    """Compiles a summary, or raises TemplateError."""
    if len(source) > 2 * MAX_SUMMARY:
        raise TemplateError(f"it is longer than {2 * MAX_SUMMARY:,} characters", "Make it shorter.")
    template = compile_text(source)
    return Summary(source, frozenset(names_in(source)), template)


def phrases(names: Iterable[str], values: Values, absent: Collection[str]) -> str:
    """The figures of a rule that has no summary, such as `oldest wait 13m 20s, backlog 5`."""
    language = current().language
    return ", ".join([_phrase(name, values[name], name in absent, language) for name in names])


@lru_cache(maxsize=8192)  # many rules print the same figures
def _phrase(name: str, value: float | None, may_be_absent: bool, language: str) -> str:
    shown = "no value" if value is None and may_be_absent else format_value(name, value)
    return f"{title_of(name).lower()} {shown}"


def variable_for(name: str) -> str:
    """A table's field or figure as a label or a variable: `max(caller.age)` is `max_caller_age`."""
    return name.replace("(", "_").replace(".", "_").removesuffix(")")


def _readable(name: str, value: float | None) -> float:
    if value is not None and unit_of(name) == "count" and value % 1 == 0:
        return int(value)
    return Figure(name, value)


def _mend(name: str, known: list[str]) -> str:
    if name in ("queue", "event"):
        return f"Add `{name}` to `by`, or take it out of the summary."
    meant = None if name in MEASURES else nearest(name, known)
    return f"Did you mean `{meant}`?" if meant else f"It can use {', '.join(known)}."
