"""What is wrong with something that a person wrote: where, why and how to mend it."""

import difflib
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Place:
    source: str  # a file, or an environment variable
    line: int | None = None  # from 1, as is the column
    column: int | None = None

    def __str__(self) -> str:
        return self.source if self.line is None else f"{self.source}:{self.line}"


@dataclass(frozen=True)
class Problem:
    cause: str
    mend: str = ""
    place: Place | None = None
    excerpt: str = ""  # the line itself; left out where it could hold a secret

    def __str__(self) -> str:
        lines = [f"{self.place}: {self.cause}" if self.place else self.cause]
        if self.excerpt:
            lines.append(f"    {self.excerpt}")
            if self.place and self.place.column:
                lines.append("    " + " " * (self.place.column - 1) + "^")
        if self.mend:
            lines.append(f"  {self.mend}")
        return "\n".join(lines)


class InputError(Exception):
    """Bad usage, configuration, rules or templates. The command prints it and exits with status 2."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


def nearest(name: str, choices: Iterable[str]) -> str | None:
    """The right name that a misspelt one most likely stands for."""
    return next(iter(difflib.get_close_matches(name.lower(), list(choices), n=1)), None)
