"""The Jinja2 sandbox for templates that users write: read-only, strict, and with a cap on its output.

Make a template with `compile_text`, or with `environment` and `load`, and run it with `render`.
Whatever goes wrong in those comes out as a `TemplateError`.
"""

import math
import re
import traceback
from collections.abc import Callable, Iterable, Mapping, Sized
from functools import cache, lru_cache
from typing import Any, Self

import jinja2
from jinja2.exceptions import SecurityError
from jinja2.meta import find_undeclared_variables
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import missing

from monitor.model.measures import format_value
from monitor.util.clock import rfc3339
from monitor.util.locale import current, translate_templates
from monitor.util.problems import nearest

MAX_RENDERED = 2_000_000  # characters


class TemplateError(Exception):
    def __init__(self, cause: str, mend: str = "", *, name: str | None = None, line: int | None = None):
        super().__init__(cause)
        self.cause = cause
        self.mend = mend
        self.name = name  # the name or path of the template at fault, which may be an included one
        self.line = line


class Figure(float):
    """A measure that prints in human units, and is a plain number in comparisons and arithmetic.

    An unknown one prints as `unknown`, and is neither more nor less than anything.
    """

    __slots__ = ("_name",)
    _name: str

    def __new__(cls, name: str, value: float | None) -> Self:
        figure = super().__new__(cls, math.nan if value is None else value)
        figure._name = name
        return figure

    def __str__(self) -> str:
        return _human(self, self._name)

    def __bool__(self) -> bool:
        return self > 0 or self < 0


def environment(
    loader: jinja2.BaseLoader | None = None, *, html: bool | Callable[[str | None], bool] = False
) -> jinja2.Environment:
    """Makes the sandbox. `html` turns on escaping: for all templates, or for those whose names it picks."""
    made = ImmutableSandboxedEnvironment(
        loader=loader,
        autoescape=html,
        undefined=_Undefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,  # what was checked at load is what runs
    )
    translate_templates(made)
    made.intercepted_binops = frozenset({"*", "**"})
    made.binop_table.update({"*": _multiply, "**": _power})
    made.filters.update(
        duration=lambda value: _human(value, "oldest_wait"),
        percent=lambda value: _human(value, "error_ratio"),
        number=lambda value: _human(value, "backlog"),
        measure=_human,
        rfc3339=rfc3339,
    )
    return made


def compile_text(source: str) -> jinja2.Template:
    """A template given as a string, such as a rule's summary. It escapes nothing."""
    try:
        template = _for_text().from_string(source)
    except Exception as error:
        raise _explained(error) from error
    template.globals = dict(template.globals)  # Jinja's ChainMap is half the cost of a short rendering
    return template


def load(templates: jinja2.Environment, name: str) -> jinja2.Template:
    try:
        return templates.get_template(name)
    except Exception as error:
        raise _explained(error, name) from error


def names_in(source: str) -> set[str]:
    """The variables that a string template needs, on any branch."""
    return find_undeclared_variables(_for_text().parse(source))


def render(template: jinja2.Template, context: Mapping[str, Any], *, limit: int = MAX_RENDERED) -> str:
    parts, size = [], 0
    try:
        for part in template.generate(context):
            size += len(part)
            if size > limit:
                raise TemplateError(f"the result is longer than {limit:,} characters", "Make it shorter.")
            parts.append(part)
    except Exception as error:
        raise _explained(error, template.name, context) from error
    return "".join(parts)


@cache
def _for_text() -> jinja2.Environment:
    return environment()


def _human(value: float | None, name: str) -> str:
    return _formatted(name, None if value is None or math.isnan(value) else value, current().language)


@lru_cache(maxsize=4096)  # many rules print the same figures
def _formatted(name: str, value: float | None, language: str) -> str:
    return format_value(name, value)


def _explained(error: Exception, name: str | None = None, known: Iterable[str] = ()) -> TemplateError:
    if isinstance(error, jinja2.TemplateSyntaxError):
        cause = (error.message or "bad syntax").rstrip(".")
        return TemplateError(cause, name=error.name or name, line=error.lineno)
    line = None
    for frame, number in traceback.walk_tb(error.__traceback__):
        if "__jinja_exception__" in frame.f_globals:  # the frames that Jinja maps back to template lines
            line = number
            name = name if frame.f_code.co_filename == "<template>" else frame.f_code.co_filename
    return TemplateError(*_cause_of(error, known), name=name, line=line)


def _cause_of(error: Exception, known: Iterable[str]) -> tuple[str, str]:
    match error:
        case TemplateError():
            return error.cause, error.mend
        case jinja2.UndefinedError():
            cause, _, mend = str(error).partition("\n")
            variable = re.fullmatch(r"'(\w+)' is undefined", cause)
            meant = nearest(variable[1], known) if variable else None
            return cause, f"Did you mean `{meant}`?" if meant else mend
        case jinja2.TemplateNotFound():
            return f"there is no template '{error.name}'", ""
        case SecurityError():
            return str(error).rstrip("."), "A template may only read the values that it is given."
        case OverflowError() | MemoryError():
            return "it builds a value that is too large", "Use smaller numbers."
        case RecursionError() | SyntaxError():  # Python's compiler has a limit on nested blocks
            return "it is nested too deeply, or calls itself without end", ""
    return str(error) or type(error).__name__, ""


def _multiply(left: Any, right: Any) -> Any:
    """Refuses to repeat a text or a list past the cap, before that takes the memory."""
    for items, times in ((left, right), (right, left)):
        if isinstance(items, Sized) and isinstance(times, int) and len(items) * times > MAX_RENDERED:
            raise OverflowError
    return left * right


def _power(base: Any, exponent: Any) -> Any:
    math.pow(base, exponent)  # overflows at once where whole numbers would grow for hours
    return base**exponent


class _Undefined(jinja2.StrictUndefined):
    """Jinja's own message for a missing field names a Python class. This one has a mend on a second line."""

    __slots__ = ()

    @property
    def _undefined_message(self) -> str:
        owner, name = self._undefined_obj, self._undefined_name
        if self._undefined_hint or owner is missing or not isinstance(name, str):
            return super()._undefined_message
        if owner is None:
            return f"{name!r} is asked of a value that is none\nTest that value first, with {{% if %}}."
        fields = owner if isinstance(owner, Mapping) else [each for each in dir(owner) if each[0] != "_"]
        if meant := nearest(name, map(str, fields)):
            return f"there is no {name!r} here\nDid you mean `{meant}`?"
        return f"there is no {name!r} here\nIf only some alerts have it, add `| default('')`."
