"""A YAML document's data, and where in its file each part stands."""

import re
import unicodedata
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from monitor.util.problems import Place, Problem

KeyPath: TypeAlias = tuple[str | int, ...]


def fold(name: str) -> str:
    """What all spellings of a name share: `Late After`, `late-after`, `lateAfter` and `late_after`."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name)).casefold()


@dataclass(frozen=True)
class Source:
    name: str
    text: str = field(default="", repr=False)
    secret: bool = False  # it may hold secrets, so it is never quoted

    def line_number(self, index: int) -> int:
        return self.text.count("\n", 0, index) + 1

    def line_at(self, index: int) -> tuple[str, int]:
        """The line that holds this character, and how far into the line it is."""
        start = self.text.rfind("\n", 0, index) + 1
        end = self.text.find("\n", index)
        return self.text[start : end if end >= 0 else None], index - start

    def problem(self, index: int | None, cause: str, mend: str = "") -> Problem:
        if index is None:
            return Problem(cause, mend, Place(self.name))
        line, column = self.line_at(index)
        place = Place(self.name, self.line_number(index), column + 1)
        return Problem(cause, mend, place, "" if self.secret else line)


@dataclass(slots=True)
class Spot:
    """Where a value stands, in characters from the start of the file."""

    start: int
    end: int = 0
    text: str | None = field(default=None, repr=False)  # of a scalar
    comment: str = field(default="", repr=False)  # from # on, after a value that no quote ends
    unused_anchor: bool = False  # &word stands before it, and no alias names that word
    keys: dict[str, int] = field(default_factory=dict)
    children: dict[str | int, "Spot"] = field(default_factory=dict)

    def follow(self, path: KeyPath) -> tuple["Spot", int | None, bool]:
        """The spot as far along `path` as the file goes, where its key starts, and whether that is all."""
        spot, key = self, None
        for wanted in path:
            step = spot._step(wanted)
            if step is not None:
                spot, key = spot.children[step], spot.keys.get(str(step))
            elif isinstance(wanted, str):  # a number may be missing since one value stands for a list
                return spot, key, False
        return spot, key, True

    def _step(self, wanted: str | int) -> str | int | None:
        if wanted in self.children:
            return wanted
        return next((key for key in self.keys if fold(key) == fold(str(wanted))), None)


@dataclass(frozen=True)
class Document:
    data: Any  # dictionaries, lists, text and None; aliases share their parts, so change none of it
    source: Source
    root: Spot | None = None

    def problem(
        self, path: KeyPath, cause: str, mend: str = "", *, offset: int = 0, on_key: bool = False
    ) -> Problem:
        """A problem at `path`, or as near as the file goes. `offset` counts into a value's text."""
        if self.root is None:
            return self.source.problem(None, cause, mend)
        spot, key, found = self.root.follow(path)
        if key is not None and (on_key or not found or spot.text is None):
            return self.source.problem(key, cause, mend)
        return self.source.problem(self._index(spot, offset), cause, mend)

    def spot(self, path: KeyPath) -> Spot | None:
        if self.root is None:
            return None
        spot, _, found = self.root.follow(path)
        return spot if found else None

    def _index(self, spot: Spot, offset: int) -> int:
        """Follows the value through its quotes, escapes and folded lines."""
        text, index = self.source.text, spot.start
        if not spot.text:
            return index
        if text[index] in "|>":
            index = text.find("\n", index)
        elif text[index] not in "'\"":
            index -= 1
        passed = "".join(spot.text[:offset].split())
        target = spot.text[offset:].lstrip()[:1]
        for character in passed + target:
            index = max(index, text.find(character, index + 1, spot.end))
        return max(spot.start, index if target else index + 1)
