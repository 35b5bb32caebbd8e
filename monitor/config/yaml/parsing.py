"""YAML with every scalar kept as text: only the model knows whether `no` or `22:00` is more than that."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from monitor.config.yaml import syntax
from monitor.config.yaml.document import Document, Source, Spot
from monitor.config.yaml.text import read_text
from monitor.util.problems import InputError, Problem

MAX_DEPTH = 20
MAX_VALUES = 100_000  # this and the next count what aliases stand for
MAX_CHARACTERS = 4_000_000
_NOTHING = ("", "~", "null", "Null", "NULL")
_BLANKS = f" \t{syntax.WIDE_SPACES}"
_COMMENT = re.compile(r"[ \t]+(#.*)")


def read_yaml(path: Path, *, secret: bool = False) -> list[Document]:
    """The documents that are not empty. With `secret`, no problem quotes the file."""
    # Blanks at the end of a line cannot be seen, and the parser trips on all but the ordinary space.
    text = "\n".join(line.rstrip(_BLANKS) for line in read_text(path).split("\n"))
    source = Source(str(path), text, secret)
    builder = _Builder(source, YAML(typ="safe", pure=True).parse(text))
    documents: list[Document] = []
    try:
        documents = builder.documents()
    except MarkedYAMLError as error:
        builder.problems = builder.problems or [syntax.explain(error, source)]
    except ReaderError as error:
        builder.problems = [source.problem(error.position, "This is a control character.", "Remove it.")]
    except (ValueError, OverflowError, AssertionError):  # the parser lets these through
        cause = "The file has a \\U escape or a %YAML line that is not valid."
        builder.problems = [source.problem(None, cause, "Remove it, or use single quotes.")]
    if builder.problems:
        raise InputError(*builder.problems)
    return documents


@dataclass(slots=True)
class _Node:
    data: Any
    spot: Spot
    values: int = 1
    characters: int = 0
    height: int = 0


class _Builder:
    """Builds from the parser's events, so that a limit stops the reading as soon as it is passed."""

    def __init__(self, source: Source, stream: Iterator[Any]) -> None:
        self.problems: list[Problem] = []
        self._source = source
        self._stream = stream
        self._anchors: dict[str, _Node] = {}
        self._values = self._characters = 0

    def documents(self) -> list[Document]:
        documents = []
        for event in self._stream:
            if isinstance(event, events.DocumentStartEvent):
                self._anchors = {}
                node = self._node(next(self._stream), 0)
                if node.data is not None:
                    documents.append(Document(node.data, self._source, node.spot))
        return documents

    def _node(self, event: Any, depth: int) -> _Node:
        start = event.start_mark.index
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._refusal(start, syntax.STAR, syntax.QUOTE)
            node = self._anchors[event.anchor]
            node.spot.unused_anchor = False
            self._count(start, depth + node.height, node.values, node.characters)
            return node
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            self._report(start, syntax.TAG, syntax.QUOTE)
        values, characters = self._values, self._characters
        self._count(start, depth, 1, len(getattr(event, "value", "")))
        if isinstance(event, events.ScalarEvent):
            node = self._scalar(event)
        elif isinstance(event, events.SequenceStartEvent):
            node = self._sequence(start, depth)
        else:
            node = self._mapping(start, depth)
        node.values, node.characters = self._values - values, self._characters - characters
        if event.anchor:
            self._anchors[event.anchor] = node
            node.spot.unused_anchor = True
        return node

    def _scalar(self, event: Any) -> _Node:
        start, text = event.start_mark.index, event.value
        if event.style in (">", "|") and not text:
            self._report(start, syntax.BLOCK, syntax.QUOTE)
        elif event.anchor and not text:
            self._report(start, syntax.ANCHOR, syntax.QUOTE)
        elif event.style == '"' and re.search("[\0\ud800-\udfff]", text):
            try:  # JSON writes an emoji as two escapes
                text = text.replace("\0", "\ud800").encode("utf-16", "surrogatepass").decode("utf-16")
            except UnicodeDecodeError:
                self._report(start, "An escape here is not a character of text.", "Use single quotes.")
        elif not event.style:
            if not text.isascii() and self._starts_line(start):
                self._note(syntax.wide_character(self._source, start))
            text = text.strip(_BLANKS)
            if text in _NOTHING:
                return _Node(None, Spot(start))
        end = event.end_mark.index
        comment = None if event.style else _COMMENT.match(self._source.text, end)
        return _Node(text, Spot(start, end, text, comment[1] if comment else ""))

    def _sequence(self, start: int, depth: int) -> _Node:
        node = _Node([], Spot(start))
        while not isinstance(event := next(self._stream), events.SequenceEndEvent):
            item = self._node(event, depth + 1)
            node.spot.children[len(node.data)] = item.spot
            node.data.append(item.data)
            node.height = max(node.height, item.height + 1)
        return node

    def _mapping(self, start: int, depth: int) -> _Node:
        node = _Node({}, Spot(start))
        merged = []
        while not isinstance(event := next(self._stream), events.MappingEndEvent):
            at = event.start_mark.index
            if isinstance(event, events.CollectionStartEvent):
                raise self._refusal(start, syntax.BRACES, syntax.QUOTE)
            key = self._node(event, depth + 1).data
            value = self._node(next(self._stream), depth + 1)
            node.height = max(node.height, value.height + 1)
            if not isinstance(key, str):
                self._report(at, "A key is missing here.", "Write `key: value`; quote a key such as null.")
            elif key == "<<":
                merged.append((at, value))
            elif key in node.data:
                self._report_twice(key, node.spot.keys[key], at)
            else:
                node.data[key], node.spot.children[key], node.spot.keys[key] = value.data, value.spot, at
        for at, value in merged:
            self._merge(node, value, at)
        return node

    def _merge(self, node: _Node, value: _Node, at: int) -> None:
        parts = [(value.data, value.spot)]
        if isinstance(value.data, list):
            parts = list(zip(value.data, value.spot.children.values(), strict=True))
        for data, spot in parts:
            if not isinstance(data, dict):
                self._report(at, "Only a section can be merged with <<.", "Write `<<: *name`.")
                return
            for key in (key for key in data if key not in node.data):
                node.data[key] = data[key]
                node.spot.children[key], node.spot.keys[key] = spot.children[key], spot.keys[key]

    def _count(self, at: int, depth: int, values: int, characters: int) -> None:
        self._values += values
        self._characters += characters
        if depth > MAX_DEPTH:
            raise self._refusal(at, f"This is nested deeper than the limit of {MAX_DEPTH} levels.")
        if self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            limit = f"{MAX_VALUES:,} values or {MAX_CHARACTERS:,} characters"
            cause = f"With its aliases written out, the file is past the limit of {limit}."
            raise self._refusal(at, cause, "Split it, or use fewer aliases.")

    def _starts_line(self, index: int) -> bool:
        # The look back is bounded, since a whole file can be one line.
        before = self._source.text[max(0, index - 200) : index].rpartition("\n")[2]
        return not before.strip(" -")

    def _report_twice(self, key: str, first: int, second: int) -> None:
        lines = f"lines {self._source.line_number(first)} and {self._source.line_number(second)}"
        self._report(second, f"The key `{key}` is given twice, on {lines}.", "Keep one, or join them.")

    def _report(self, at: int, cause: str, mend: str) -> None:
        self._note(self._source.problem(at, cause, mend))

    def _note(self, problem: Problem | None) -> None:
        if problem:
            self.problems.append(problem)
        if len(self.problems) >= 50:  # by now it is the wrong kind of file
            raise InputError(*self.problems)

    def _refusal(self, at: int, cause: str, mend: str = "") -> InputError:
        return InputError(*self.problems, self._source.problem(at, cause, mend))
