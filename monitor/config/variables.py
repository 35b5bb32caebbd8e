"""The SYSEVENT_ variables, from the environment and from .env files."""

import io
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from dotenv.parser import parse_stream

from monitor.config.fields import narrow
from monitor.config.yaml import kind_of, read_text
from monitor.config.yaml.document import KeyPath
from monitor.util.problems import InputError, Place, Problem

PREFIX = "SYSEVENT_"
MAX_DOTENV_BYTES = 64 * 1024  # the parser's time grows with the square of a line's length
# Kubernetes makes these for every Service in the namespace whose name starts with "sysevent".
_SERVICE_LINK = re.compile(
    r"SYSEVENT_(MONITOR_.*|(\w+_)?(SERVICE_(HOST|PORT(_\w+)?)|PORT_\d+_(TCP|UDP|SCTP)(_[A-Z]+)?))="
    r"|.*_PORT=(tcp|udp|sctp)://"
)
_SINGLE_QUOTED = re.compile(r"(?m)^[^=\n]*=[ \t]*'[^'\n]*'[ \t]*(#.*)?$")


@dataclass(frozen=True)
class Variable:
    name: str  # in capitals
    value: str = field(repr=False)
    place: Place
    comment: str = field(default="", repr=False)  # after a value that no quote ends

    @property
    def is_set(self) -> bool:
        """An empty one counts as not set, since that is what Compose and Helm make of a missing value."""
        is_link = _SERVICE_LINK.match(f"{self.name}={self.value.partition('=')[0]}")
        return self.name.startswith(PREFIX) and bool(self.value.strip()) and not is_link

    def error(self, cause: str, mend: str) -> InputError:
        return InputError(Problem(cause, mend, self.place))


def variable_for(path: KeyPath) -> str:
    return PREFIX + "__".join(re.sub(r"\W", "_", str(step)).upper() for step in path)


def from_environment(environ: Mapping[str, str]) -> list[Variable]:
    variables = (Variable(name.upper(), value, Place(name)) for name, value in sorted(environ.items()))
    return [variable for variable in variables if variable.is_set]


def from_dotenv(path: Path) -> list[Variable]:
    """Nothing is expanded, and other programs' lines are left alone. A folder is a virtual environment."""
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
            raise InputError(Problem("This line cannot be read as a variable.", mend, place))
    return [variable for variable in variables if variable.is_set]
