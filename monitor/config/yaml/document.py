"""A YAML document's data, and where in its file each part stands."""

import re
import unicodedata
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from monitor.util.problems import Place, Problem

KeyPath: TypeAlias = tuple[str | int, ...]

_COMMENT = re.compile(r"[ \t]+(#.*)")


def fold(name: str) -> str:
    """What all spellings of a name share: `Late After`, `late-after`, `lateAfter` and `late_after`."""
    return re.sub(r"[\s_-]+", "", unicodedata.normalize("NFKC", name)).casefold()


def dotted(path: KeyPath) -> str:
    """A key's name in a message, such as `instances.prod.url`."""
    return ".".join(step for step in path if isinstance(step, str))


@dataclass(frozen=True)
class Source:
    name: str
    text: str = field(default="", repr=False)
    secret: bool = False  # it may hold secrets, so it is never quoted

    def line_at(self, index: int) -> tuple[str, int]:
        """The line that holds this character, and how far into the line it is."""
        start = self.text.rfind("\n", 0, index) + 1
        end = self.text.find("\n", index)
        return self.text[start : end if end >= 0 else None], index - start

    def problem(self, index: int, cause: str, mend: str = "") -> Problem:
        line, column = self.line_at(index)
        place = Place(self.name, self.text.count("\n", 0, index) + 1, column + 1)
        return Problem(cause, mend, place, "" if self.secret else line)


@dataclass(frozen=True)
class Document:
    data: Any = field(repr=False)  # dictionaries, lists, text and None
    source: Source
    root: Node | None = field(default=None, repr=False)

    def problem(
        self, path: KeyPath, cause: str, mend: str = "", *, offset: int = 0, on_key: bool = False
    ) -> Problem:
        """A problem at `path`, or as near as the file goes. `offset` counts into a value's text."""
        key, value = self._find(path)
        if value and not (key and on_key):
            return self.source.problem(self._index(value, offset), cause, mend)
        if node := key or self.root:
            return self.source.problem(node.start_mark.index, cause, mend)
        return Problem(cause, mend, Place(self.source.name))

    def comment_after(self, path: KeyPath) -> str:
        """The comment that ends an unquoted value, which its author may have meant as part of it."""
        _, value = self._find(path)
        found = value and not value.style and _COMMENT.match(self.source.text, value.end_mark.index)
        return found[1] if found else ""

    def _find(self, path: KeyPath) -> tuple[Node | None, ScalarNode | None]:
        """The last key or list item along `path`, and the text at its end if the file has any."""
        start, node = None, self.root
        for step in path:
            if isinstance(step, int):  # one value may stand for a list
                if isinstance(node, SequenceNode) and step < len(node.value):
                    start = node = node.value[step]
                continue
            pairs = _pairs(node)
            found = [pair for pair in pairs if pair[0].value == step] or [
                pair for pair in pairs if fold(pair[0].value) in (fold(step), fold(f"{step}_file"))
            ]
            if not found:
                return start, None
            start, node = found[0]
        return start, node if isinstance(node, ScalarNode) and node.value else None

    def _index(self, node: ScalarNode, offset: int) -> int:
        """Where the value's character at `offset` stands, past quotes, escapes and folded lines."""
        text, start = self.source.text, int(node.start_mark.index)
        index = text.find("\n", start) if node.style in ("|", ">") else start if node.style else start - 1
        target = node.value[offset:].lstrip()[:1]
        for character in "".join(node.value[:offset].split()) + target:
            index = max(index, text.find(character, index + 1, node.end_mark.index))
        return max(start, index if target else index + 1)


def _pairs(node: Node | None) -> list[tuple[Node, Node]]:
    """A section's keys and values: its own, then those that it merges with <<."""
    if isinstance(node, SequenceNode):
        return [pair for item in node.value for pair in _pairs(item)]
    own = node.value if isinstance(node, MappingNode) else []
    return [*own, *(pair for key, value in own if key.value == "<<" for pair in _pairs(value))]
