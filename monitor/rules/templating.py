"""The one Jinja2 set-up for templates that users write: read-only, strict and bounded.

Make a template with `compile_text`, or with `environment` and `load`, and run it with `render`.
Whatever goes wrong in those comes out as a `TemplateError`.
"""

import math
import re
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping, Sized
from contextvars import ContextVar
from functools import cache, lru_cache, wraps
from typing import Any, Self

import jinja2
from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.exceptions import SecurityError
from jinja2.meta import find_undeclared_variables
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from jinja2.utils import missing

from monitor.model.measures import format_value
from monitor.util.clock import rfc3339
from monitor.util.problems import nearest

MAX_RENDERED = 2_000_000  # characters, of the result and of any text on the way to it
MAX_STEPS = 200_000  # loop turns and calls in one rendering
_MAX_BITS = 4096  # of a whole number
_PADDERS = ("center", "indent", "batch", "slice", "ljust", "rjust", "zfill", "expandtabs")
_HUGE_WIDTH = re.compile(r"(?:%[-+ #.]*|\{[^{}:]*:[^{}0-9]*)[0-9]{7}")

_steps_left: ContextVar[int] = ContextVar("steps_left", default=MAX_STEPS)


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
    """`html` turns on escaping: for every template, or for those whose names it picks."""
    made = _Sandbox(
        loader=loader,
        autoescape=html,
        undefined=_Undefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,  # what was checked at load is what runs
        optimized=False,  # folding constants would run filters outside `render` and its limits
    )
    del made.globals["lipsum"]
    made.filters.update({name: _padded(made.filters[name]) for name in _PADDERS if name in made.filters})
    made.filters.update(
        format=_formatted(made.filters["format"]),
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
        return _for_text().from_string(source)
    except Exception as error:
        raise _explained(error) from error


def load(templates: jinja2.Environment, name: str) -> jinja2.Template:
    try:
        return templates.get_template(name)
    except Exception as error:
        raise _explained(error, name) from error


def names_in(source: str) -> set[str]:
    """The variables that a string template needs, on any branch."""
    return find_undeclared_variables(_for_text().parse(source))


def render(template: jinja2.Template, context: Mapping[str, Any], *, limit: int = MAX_RENDERED) -> str:
    _steps_left.set(MAX_STEPS)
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


@lru_cache(maxsize=4096)  # many rules print the same figures
def _human(value: float | None, name: str) -> str:
    return format_value(name, None if value is None or math.isnan(value) else value)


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
        case RecursionError() | SyntaxError():  # Python's compiler has a limit on nested blocks
            return "it is nested too deeply, or calls itself without end", ""
        case UnicodeDecodeError():
            return "it is not UTF-8 text", "Save it as UTF-8."
    return str(error) or type(error).__name__, ""


def _spend(steps: int) -> None:
    left = _steps_left.get() - steps
    if left < 0:
        raise TemplateError(f"it takes more than {MAX_STEPS:,} loop turns and calls", "Loop over less.")
    _steps_left.set(left)


def _refuse_over(size: float, limit: int = MAX_RENDERED) -> None:
    if size > limit:
        raise TemplateError("it builds a value that is too large", "Use smaller numbers.")


def _check_widths(arguments: Iterable[Any]) -> None:
    _refuse_over(max((each for each in arguments if isinstance(each, int)), default=0))


def _check_format(pattern: Any) -> None:
    if isinstance(pattern, str) and _HUGE_WIDTH.search(pattern):
        _refuse_over(math.inf)


def _padded(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def checked(value: Any, *args: Any, **kwargs: Any) -> Any:
        _check_widths([*args, *kwargs.values()])
        return function(value, *args, **kwargs)

    return checked


def _formatted(function: Callable[..., Any]) -> Callable[..., Any]:
    def checked(pattern: Any, *args: Any, **kwargs: Any) -> Any:
        _check_format(pattern)
        return function(pattern, *args, **kwargs)

    return checked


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


class _Generator(CodeGenerator):
    """Jinja's sandbox has no hook for loops or for `~`, so the compiled code is given one."""

    def visit_For(self, node: nodes.For, frame: Frame) -> None:  # noqa: N802
        hook = nodes.EnvironmentAttribute("metered", lineno=node.lineno)
        node.iter = nodes.Call(hook, [node.iter], [], None, None, lineno=node.lineno)
        super().visit_For(node, frame)

    def visit_Concat(self, node: nodes.Concat, frame: Frame) -> None:  # noqa: N802
        self.write("environment.bounded(")
        super().visit_Concat(node, frame)
        self.write(")")


class _Sandbox(ImmutableSandboxedEnvironment):
    code_generator_class = _Generator
    intercepted_binops = frozenset({"*", "**", "+", "%"})

    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        # Jinja's own is a live view, and copying that takes longer than rendering a summary.
        return {**self.globals, **(d or {})}

    def metered(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            _spend(1)
            yield item

    def bounded(self, value: Any) -> Any:
        if isinstance(value, str | list | tuple):
            _refuse_over(len(value))
        return value

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        wrapper = super().wrap_str_format(value)
        if wrapper is not None:
            _check_format(value.__self__)
        return wrapper

    def call(self, context: Context, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        _spend(1)
        if not isinstance(function, jinja2.Undefined) and getattr(function, "__name__", "") in _PADDERS:
            _check_widths(args)
        return self.bounded(super().call(context, function, *args, **kwargs))

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if isinstance(left, int) and isinstance(right, int):
            bits = left.bit_length() * right if operator == "**" else left.bit_length() + right.bit_length()
            _refuse_over(bits, _MAX_BITS)
        elif operator == "*":
            for items, times in ((left, right), (right, left)):
                if isinstance(items, Sized) and isinstance(times, int):
                    _refuse_over(len(items) * times)
        elif operator == "%":
            _check_format(left)
        return self.bounded(super().call_binop(context, operator, left, right))
