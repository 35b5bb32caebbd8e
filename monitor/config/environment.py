"""What each variable sets."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from pydantic import SecretStr

from monitor.config.layers import SETTINGS, Stack, secret_key, value_at
from monitor.config.urls import instance_url
from monitor.config.variables import PREFIX, Variable
from monitor.config.yaml.document import Document, KeyPath, Source
from monitor.config.yaml.shapes import Shape
from monitor.util.problems import InputError, Place, Problem, nearest

CONFIG = "SYSEVENT_CONFIG"
_LOGGING = ("SYSEVENT_LOG_FORMAT", "SYSEVENT_LOG_LEVEL")  # the command line's own
_URL = "SYSEVENT_URL"
_SHORT_FORM = {
    _URL: ("url",),
    "SYSEVENT_USERNAME": ("auth", "username"),
    "SYSEVENT_PASSWORD": ("auth", "password"),
    "SYSEVENT_PASSWORD_FILE": ("auth", "password_file"),
}


@dataclass(frozen=True)
class _Assignment(Document):
    place: Place | None = None
    is_short: bool = False

    def problem(
        self, path: KeyPath, cause: str, mend: str = "", *, offset: int = 0, on_key: bool = False
    ) -> Problem:
        section = value_at(self.data, path[:-1]) if path else None
        if isinstance(section, dict) and isinstance(path[-1], str) and path[-1] not in section:
            short = [name for name, keys in _SHORT_FORM.items() if self.is_short and keys[0] == path[2]]
            names = [name for name in short if _SHORT_FORM[name][-1] == path[-1]] or short[:2]
            mend = f"Set {' and '.join(names) or variable_for(path)}."
        return Problem(cause, mend, self.place)


def variable_for(path: KeyPath) -> str:
    return PREFIX + "__".join(re.sub(r"\W", "_", str(step)).upper() for step in path)


def add_variables(stack: Stack, variables: list[Variable]) -> list[str]:
    """Lays them on the stack in order, and returns warnings."""
    warnings = []
    instance = _short_form_instance(stack, variables)
    has_url = any(("instances", instance, "url") in layer.written for layer in stack.layers)
    if has_url and any(variable.name == _URL for variable in variables):
        warnings.append(f"{_URL} replaces the file's `url` for the instance `{instance}`.")
    for variable in variables:
        if variable.name in _LOGGING and variable.place.line:
            warnings.append(f"{variable.place}: {variable.name} has no effect in .env. Export it instead.")
        if variable.name in (CONFIG, *_LOGGING) or (variable.name in _SHORT_FORM and instance is None):
            continue
        is_short = variable.name in _SHORT_FORM
        steps = ["instances", str(instance), *_SHORT_FORM[variable.name]] if is_short else _steps(variable)
        try:
            shape = _shape(variable, steps)
            data = _value(variable, shape)
        except InputError as error:
            stack.problems += error.problems
            continue
        if variable.cut_short and shape.holds(SecretStr):
            warnings.append(f"{variable.place}: From ` #` on, the line is a comment. Quote the value.")
        for step in reversed(steps):
            data = {step: data}
        source = Source(variable.name, secret=True)
        stack.add(_Assignment(data, source, place=variable.place, is_short=is_short), variable.rank)
    return warnings


def _steps(variable: Variable) -> list[str]:
    return variable.name.removeprefix(PREFIX).lower().split("__")


def _short_form_instance(stack: Stack, variables: list[Variable]) -> str | None:
    """The instance that the three variables describe: the only one, or else a new one."""
    short = {variable.name: variable for variable in variables if variable.name in _SHORT_FORM}
    names = stack.names("instances")
    if not short:
        return None
    if len(names) == 1:
        return names[0]
    first = next(iter(short.values()))
    if names:
        longer = variable_for(("instances", names[0], *_SHORT_FORM[first.name]))
        cause = f"{first.name} does not say which of the {len(names)} instances it is for."
        stack.problems.append(first.problem(cause, f"Unset it, or name the instance: {longer}."))
    elif _URL not in short:
        stack.problems.append(first.problem(f"{first.name} is set, but {_URL} is not.", f"Set {_URL}."))
    else:
        try:
            host = urlsplit(instance_url(short[_URL].value)).hostname or ""
        except ValueError:
            return "instance"  # the model says what is wrong with the address
        return host.partition(".")[0]
    return None


def _shape(variable: Variable, steps: list[str]) -> Shape:
    """What the variable holds. One that names no setting is refused."""
    shape = SETTINGS
    for number, step in enumerate(steps):
        if key := shape.key(step):
            shape = shape.keys[key]
        elif secret_key(step, shape):
            shape = Shape()
        elif shape.entry and step:
            shape = shape.entry
        else:
            raise InputError(
                variable.problem(f"Unknown variable {variable.name}.", _mend(steps, number, shape))
            )
    return shape


def _mend(steps: list[str], number: int, shape: Shape) -> str:
    if shape.item:
        return f"Give the whole list in {variable_for(tuple(steps[:number]))}, as JSON or with commas."
    choices = list(_choices(shape, top=number == 0))
    # A section's name with more after it is more likely short of an underscore than misspelt.
    joined = any(steps[number].startswith(f"{key}_") for key, inner in shape.keys.items() if _nests(inner))
    if not joined and (found := nearest(steps[number], choices)):
        return f"Did you mean {variable_for((*steps[:number], found, *steps[number + 1 :]))}?"
    return "Unset it, or join keys with two underscores, as in SYSEVENT_INSTANCES__PROD__AUTH__PASSWORD."


def _nests(shape: Shape) -> bool:
    return bool(shape.models or shape.entry)


def _choices(shape: Shape, *, top: bool) -> Iterator[str]:
    yield from shape.keys
    yield from (f"{key}_file" for key, inner in shape.keys.items() if inner.holds(SecretStr))
    if top:
        yield from (name.removeprefix(PREFIX).lower() for name in (CONFIG, *_LOGGING, *_SHORT_FORM))


def _value(variable: Variable, shape: Shape) -> Any:
    """Only a list or a section is read as JSON, and its numbers stay text as they do in a file."""
    if not ((shape.item or _nests(shape)) and variable.value.lstrip().startswith(("[", "{"))):
        return variable.value
    try:
        return json.loads(variable.value, parse_int=str, parse_float=str, parse_constant=str)
    except (ValueError, RecursionError):
        mend = 'Put its text in double quotes, as in ["a", "b"], or write a list as a,b.'
        raise InputError(variable.problem(f"{variable.name} is not valid JSON.", mend)) from None
