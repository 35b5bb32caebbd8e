"""The SYSEVENT_ variables, from the environment and from .env files."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dotenv.parser import parse_stream

from monitor.config.fields import narrow
from monitor.config.yaml import kind_of, read_text
from monitor.util.problems import InputError, Place, Problem

PREFIX = "SYSEVENT_"
MAX_DOTENV_BYTES = 64 * 1024  # the parser's time grows with the square of a line's length
# Kubernetes makes these for every Service in the namespace whose name starts with "sysevent".
_SERVICE_LINK = re.compile(
    r"SYSEVENT_(MONITOR_.*|(\w+_)?(SERVICE_(HOST|PORT(_\w+)?)|PORT_\d+_(TCP|UDP|SCTP)(_[A-Z]+)?))"
)
_SINGLE_QUOTED = re.compile(r"(?m)^[^=\n]*=[ \t]*'[^'\n]*'[ \t]*(#.*)?$")


@dataclass(frozen=True)
class Variable:
    name: str  # in capitals
    value: str = field(repr=False)
    place: Place
    rank: str = "environment"  # or the .env file
    cut_short: bool = False  # a comment followed it, with no quote to tell where the value ends

    def problem(self, cause: str, mend: str = "") -> Problem:
        return Problem(cause, mend, self.place)


def from_environment(environ: Mapping[str, str]) -> list[Variable]:
    variables = (Variable(name.upper(), value, Place(name)) for name, value in sorted(environ.items()))
    return [variable for variable in variables if _is_ours(variable)]


def from_dotenv(path: Path) -> list[Variable]:
    """Nothing is expanded, and other programs' lines are left alone. A folder is a virtual environment."""
    if kind_of(path) != "file":
        return []
    variables, problems = [], []
    written = read_text(path, limit=MAX_DOTENV_BYTES)
    for binding in parse_stream(io.StringIO(_SINGLE_QUOTED.sub(_as_typed, written))):
        text = binding.original.string
        place = Place(str(path), binding.original.line + text[: -len(text.lstrip())].count("\n"))
        name = narrow(binding.key or "").upper()
        if binding.value is not None and re.fullmatch(rf"{PREFIX}[\w.-]+", name):
            cut_short = bool(re.match(r"""[^=]*=\s*[^\s'"].*\s#""", text))
            variables.append(Variable(name, binding.value, place, str(path), cut_short))
        elif re.search(rf"""(?im)^[ \t\u3000]*["']?(export\s+|setx?\s+|\$env:|- )?["']?{PREFIX}""", text):
            mend = "Write NAME=value, or NAME='value' with both quotes, one to a line."
            problems.append(Problem("This line cannot be read as a variable.", mend, place))
    if problems:
        raise InputError(*problems)
    return [variable for variable in variables if _is_ours(variable)]


def _as_typed(line: re.Match[str]) -> str:
    """The parser reads escapes even between single quotes, which would change a password."""
    return line[0].replace("\\", "\\\\")


def _is_ours(variable: Variable) -> bool:
    """An empty one counts as not set, since that is what Compose and Helm make of a missing value."""
    name, value = variable.name, variable.value
    is_link = _SERVICE_LINK.fullmatch(name) or (
        name.endswith("_PORT") and re.match("(tcp|udp|sctp)://", value)
    )
    return name.startswith(PREFIX) and bool(value.strip()) and not is_link
