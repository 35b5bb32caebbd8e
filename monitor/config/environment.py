"""What each variable sets."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from pydantic import SecretStr

from monitor.config.layers import SETTINGS, Layers, follow, secret_key
from monitor.config.urls import instance_url
from monitor.config.variables import PREFIX, Variable, variable_for
from monitor.config.yaml.document import Document, KeyPath, Source
from monitor.config.yaml.shapes import Shape
from monitor.util.problems import Problem, nearest

CONFIG = "SYSEVENT_CONFIG"
_LOGGING = ("SYSEVENT_LOG_FORMAT", "SYSEVENT_LOG_LEVEL")  # the command line's own
_URL = "SYSEVENT_URL"
_SHORT_FORM = {
    _URL: ("url",),
    "SYSEVENT_USERNAME": ("auth", "username"),
    "SYSEVENT_PASSWORD": ("auth", "password"),
    "SYSEVENT_PASSWORD_FILE": ("auth", "password_file"),
}


@dataclass(frozen=True, kw_only=True)
class _Assignment(Document):
    """One variable, as a document that holds only what it sets."""

    variable: Variable

    def problem(self, path: KeyPath, cause: str, mend: str = "", **_: Any) -> Problem:
        depth, section = follow(self.data, path)
        if (
            depth == len(path) - 1 and isinstance(section, dict) and isinstance(path[-1], str)
        ):  # a missing key
            short = [name for name, keys in _SHORT_FORM.items() if keys[: len(path) - 2] == path[2:]][:2]
            names = short if short and self.variable.name in _SHORT_FORM else [variable_for(path)]
            mend = f"Set {' and '.join(names)}."
        return Problem(cause, mend, self.variable.place)

    def comment_after(self, path: KeyPath) -> str:
        return self.variable.comment


def add_variables(layers: Layers, *places: Sequence[Variable]) -> list[str]:
    """Adds the variables of each place, from the weakest to the strongest. Returns warnings."""
    warnings = []
    variables = [variable for place in places for variable in place]
    instance = _short_form_instance(layers.names("instances"), variables)
    depth, _ = follow(layers.merged().data, ("instances", instance, "url"))
    if depth == 3 and any(variable.name == _URL for variable in variables):
        warnings.append(f"{_URL} replaces the file's `url` for the instance `{instance}`.")
    for variable in variables:
        if variable.name in _LOGGING and variable.place.line:
            warnings.append(f"{variable.place}: {variable.name} has no effect in .env. Export it instead.")
    for place in places:
        layers.add([_assignment(each, instance) for each in place if each.name not in (CONFIG, *_LOGGING)])
    return warnings


def _short_form_instance(names: list[str], variables: list[Variable]) -> str:
    """The instance that the three variables describe: the only one, or else a new one."""
    short = {variable.name: variable for variable in variables if variable.name in _SHORT_FORM}
    if not short or len(names) == 1:
        return "".join(names[:1])
    first = next(iter(short.values()))
    if names:
        longer = variable_for(("instances", names[0], *_SHORT_FORM[first.name]))
        cause = f"{first.name} does not say which of the {len(names)} instances it is for."
        raise first.error(cause, f"Unset it, or name the instance: {longer}.")
    if _URL not in short:
        raise first.error(f"{first.name} is set, but {_URL} is not.", f"Set {_URL}.")
    try:
        return (urlsplit(instance_url(short[_URL].value)).hostname or "").partition(".")[0]
    except ValueError:
        return "instance"  # the model says what is wrong with the address


def _assignment(variable: Variable, instance: str) -> _Assignment:
    steps = variable.name.removeprefix(PREFIX).lower().split("__")
    if variable.name in _SHORT_FORM:
        steps = ["instances", instance, *_SHORT_FORM[variable.name]]
    data = _value(variable, _shape(variable, steps))
    for step in reversed(steps):
        data = {step: data}
    return _Assignment(data, Source(variable.name, secret=True), variable=variable)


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
            raise variable.error(f"Unknown variable {variable.name}.", _mend(steps, number, shape))
    return shape


def _mend(steps: list[str], number: int, shape: Shape) -> str:
    if shape.item:
        return f"Give the whole list in {variable_for(tuple(steps[:number]))}, as JSON or with commas."
    choices = [*shape.keys, *(f"{key}_file" for key, each in shape.keys.items() if each.holds(SecretStr))]
    if number == 0:
        choices += (name.removeprefix(PREFIX).lower() for name in (CONFIG, *_LOGGING, *_SHORT_FORM))
    # A section's name with more after it is more likely short of an underscore than misspelt.
    joined = any(steps[number].startswith(f"{key}_") for key, each in shape.keys.items() if each.is_section)
    if not joined and (found := nearest(steps[number], choices)):
        return f"Did you mean {variable_for((*steps[:number], found, *steps[number + 1 :]))}?"
    return "Unset it, or join keys with two underscores, as in SYSEVENT_INSTANCES__PROD__AUTH__PASSWORD."


def _value(variable: Variable, shape: Shape) -> Any:
    """Only a list or a section is read as JSON, and its numbers stay text as they do in a file."""
    if not ((shape.item or shape.is_section) and variable.value.lstrip().startswith(("[", "{"))):
        return variable.value
    try:
        return json.loads(variable.value, parse_int=str, parse_float=str, parse_constant=str)
    except (ValueError, RecursionError):
        mend = 'Put its text in double quotes, as in ["a", "b"], or write a list as a,b.'
        raise variable.error(f"{variable.name} is not valid JSON.", mend) from None
