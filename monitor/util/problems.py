"""What is wrong with something that a person wrote: where, why and how to mend it."""

import difflib
import unicodedata
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from monitor.util.locale import _
from monitor.util.text import printable

_EXCERPT = 160  # characters of a long line, around the fault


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
            lines += (f"    {line}" for line in self._quoted())
        if self.mend:
            lines += (f"  {line}" for line in self.mend.split("\n"))
        return "\n".join(map(printable, lines))

    def _quoted(self) -> list[str]:
        column = self.place.column - 1 if self.place and self.place.column else None
        start = max(0, (column or 0) - _EXCERPT // 2) if len(self.excerpt) > _EXCERPT else 0
        shown = self.excerpt[start : start + _EXCERPT]
        if column is None:
            return [shown]
        wide = sum(unicodedata.east_asian_width(character) in "WF" for character in shown[: column - start])
        return [shown, " " * (column - start + wide) + "^"]


class InputError(Exception):
    """Bad usage, configuration, rules or templates. The command prints it and exits with status 2."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems

    @classmethod
    def of(cls, cause: str, mend: str = "", place: Place | None = None) -> "InputError":
        return cls(Problem(cause, mend, place))


class FieldError(ValueError):
    """For a model's validator. The cause follows the key's name; `at` leads to a key below the model."""

    def __init__(self, cause: str, mend: str = "", *, at: tuple[str | int, ...] = ()) -> None:
        super().__init__(f"{cause}. {mend}".strip())
        self.cause, self.mend, self.at = cause, mend, at


def nearest(name: str, choices: Iterable[str]) -> str | None:
    """The right name that a misspelt one most likely stands for."""
    by_lower = {choice.lower(): choice for choice in choices}
    return next((by_lower[found] for found in difflib.get_close_matches(name.lower(), by_lower, n=1)), None)


def choose(name: str, choices: Iterable[str]) -> str:
    """The mend for a wrong name: the nearest right one, or else all of them."""
    names = list(choices)
    if found := nearest(name, names):
        return f"Did you mean `{found}`?"
    return f"Choose from: {', '.join(names)}." if names else ""


def did_you_mean(text: str, names: Collection[str]) -> str:
    """A sentence with the nearest name, or nothing if none is near."""
    found = nearest(text, names)
    return _("Did you mean %(name)s?", name=found) if found else ""
