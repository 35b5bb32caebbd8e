"""The SYSEVENT_ variables, from the environment and from .env files, and the settings that they give."""

import io
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from dotenv.parser import parse_stream
from pydantic import SecretStr

from monitor.config.fields import narrow
from monitor.config.layers import SETTINGS, Layers, follow, secret_key
from monitor.config.urls import instance_url
from monitor.config.yaml import kind_of, read_text
from monitor.config.yaml.document import Document, KeyPath, Source
from monitor.config.yaml.shapes import Shape
from monitor.util.problems import InputError, Place, Problem, nearest

PREFIX = "SYSEVENT_"
MAX_DOTENV_BYTES = 64 * 1024  # the parser's time grows with the square of a line's length
# Kubernetes makes these for every Service in the namespace whose name starts with "sysevent".
_SERVICE_LINK = re.compile(
    r"SYSEVENT_(MONITOR_.*|(\w+_)?(SERVICE_(HOST|PORT(_\w+)?)|PORT_\d+_(TCP|UDP|SCTP)(_[A-Z]+)?))="
    r"|.*_PORT=(tcp|udp|sctp)://"
)
_SINGLE_QUOTED = re.compile(r"(?m)^[^=\n]*=[ \t]*'[^'\n]*'[ \t]*(#.*)?$")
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
class Variable:
    name: str  # in capitals
    value: str = field(repr=False)
    place: Place
    comment: str = field(default="", repr=False)  # after a value that no quote ends

    @property
    def is_set(self) -> bool:
        """Whether it has a value. Compose and Helm pass a missing one as empty."""
        is_link = _SERVICE_LINK.match(f"{self.name}={self.value.partition('=')[0]}")
        return self.name.startswith(PREFIX) and bool(self.value.strip()) and not is_link

    def error(self, cause: str, mend: str) -> InputError:
        return InputError.of(cause, mend, self.place)


def variable_for(path: KeyPath) -> str:
    return PREFIX + "__".join(re.sub(r"\W", "_", str(step)).upper() for step in path)


def from_environment(environ: Mapping[str, str]) -> list[Variable]:
    variables = (Variable(name.upper(), value, Place(name)) for name, value in sorted(environ.items()))
    return [variable for variable in variables if variable.is_set]


def from_dotenv(path: Path) -> list[Variable]:
    """Reads our variables from a .env file, expanding nothing. A folder of that name is ignored."""
    if kind_of(path) != "file":
        return []
    # The parser reads escapes even between single quotes, which would change a password.
    text = _SINGLE_QUOTED.sub(
        lambda line: line[0].replace("\\", "\\\\"), read_text(path, limit=MAX_DOTENV_BYTES)
    )
    variables = []
    for binding in parse_stream(io.StringIO(text)):
        line = binding.original.string
        place = Place(str(path), binding.original.line + line[: -len(line.lstrip())].count("\n"))
        name = narrow(binding.key or "").upper()
        if binding.value is not None and re.fullmatch(rf"{PREFIX}[\w.-]+", name):
            comment = re.match(r"""[^=]*=\s*[^\s'"].*?\s(#.*)""", line)
            variables.append(Variable(name, binding.value, place, comment[1] if comment else ""))
        elif re.search(rf"""(?im)^[ \t\u3000]*["']?(export\s+|setx?\s+|\$env:|- )?["']?{PREFIX}""", line):
            mend = "Write NAME=value, or NAME='value' with both quotes, one to a line."
            raise InputError.of("This line cannot be read as a variable.", mend, place)
    return [variable for variable in variables if variable.is_set]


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
    """Parses a list or a section as JSON, with numbers left as text as they are in a file."""
    if not ((shape.item or shape.is_section) and variable.value.lstrip().startswith(("[", "{"))):
        return variable.value
    try:
        return json.loads(variable.value, parse_int=str, parse_float=str, parse_constant=str)
    except (ValueError, RecursionError):
        mend = 'Put its text in double quotes, as in ["a", "b"], or write a list as a,b.'
        raise variable.error(f"{variable.name} is not valid JSON.", mend) from None
