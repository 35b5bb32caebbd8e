"""YAML with every scalar kept as text: only the model knows whether `no` or `22:00` is more than that."""

import re
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import Composer
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from monitor.config.yaml import syntax
from monitor.config.yaml.document import Document, Source
from monitor.config.yaml.files import read_text
from monitor.util.problems import InputError, Place, Problem

MAX_DEPTH = 20
MAX_VALUES = 100_000  # this and the next count what aliases stand for
MAX_CHARACTERS = 4_000_000
_NULLS = ("", "~", "null", "Null", "NULL")
_BLANKS = " \t\u3000\u00a0"
_STANDARD_TAGS = "tag:yaml.org,2002:"
_SIMPLIFY = "Split the file, or use fewer levels and aliases."
_TOO_DEEP = f"This is nested deeper than the limit of {MAX_DEPTH} levels."
_TOO_LARGE = (
    f"With its aliases written out, the file is past the limit of {MAX_VALUES:,} values"
    f" or {MAX_CHARACTERS:,} characters."
)


def read_yaml(path: Path, *, secret: bool = False) -> list[Document]:
    """The documents that are not empty. With `secret`, no problem quotes the file."""
    # Blanks at the end of a line cannot be seen, and the parser trips on all but the ordinary space.
    text = "\n".join(line.rstrip(_BLANKS) for line in read_text(path).split("\n"))
    source = Source(str(path), text, secret)
    yaml = YAML(typ="base", pure=True)
    yaml.Composer = _Composer
    walker = _Walker(source)
    try:
        documents = [Document(walker.data(root), source, root) for root in yaml.compose_all(text)]
    except MarkedYAMLError as error:
        problem = syntax.explain(error, source)
    except ReaderError as error:
        problem = source.problem(error.position, "This is a control character.", "Remove it.")
    except (ValueError, OverflowError, AssertionError):  # the parser lets these through
        cause = "The file has a \\U escape or a %YAML line that is not valid."
        problem = Problem(cause, "Remove it, or use single quotes.", Place(source.name))
    else:
        return [document for document in documents if document.data is not None]
    raise InputError(problem)


class _Composer(Composer):
    """Refuses tags, and stops at a limit as soon as it is passed: parsing a large file takes seconds."""

    _values = _depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.warn_double_anchors = False
        self._values += 1
        event = self.parser.peek_event()
        if self._depth > MAX_DEPTH or self._values > MAX_VALUES:
            cause = _TOO_DEEP if self._depth > MAX_DEPTH else _TOO_LARGE
            raise syntax.RefusalError(problem=cause, problem_mark=event.start_mark, note=_SIMPLIFY)
        # As a tag, the ! of `when: ! backlog > 1` would be dropped.
        if not (getattr(event, "tag", None) or _STANDARD_TAGS).startswith(_STANDARD_TAGS):
            cause = syntax.MARK.format("!")
            raise syntax.RefusalError(problem=cause, problem_mark=event.start_mark, note=syntax.QUOTE)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node


class _Walker:
    """Turns nodes into dictionaries, lists and text, with aliases written out."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._values = self._characters = 0

    def data(self, node: Node, depth: int = 0) -> Any:
        self._values += 1
        self._characters += len(node.value) if isinstance(node, ScalarNode) else 0
        if depth > MAX_DEPTH or self._values > MAX_VALUES or self._characters > MAX_CHARACTERS:
            raise self._error(node, _TOO_DEEP if depth > MAX_DEPTH else _TOO_LARGE, _SIMPLIFY)
        if isinstance(node, ScalarNode):
            return self._text(node)
        if isinstance(node, SequenceNode):
            return [self.data(item, depth + 1) for item in node.value]
        return self._mapping(node, depth)

    def _text(self, node: ScalarNode) -> str | None:
        text: str = node.value
        if not text and (node.anchor or node.style in ("|", ">")):  # `&word` is valid YAML, but has no value
            raise self._error(node, syntax.MARK.format("&" if node.anchor else node.style), syntax.QUOTE)
        if node.style == '"' and re.search("[\0\ud800-\udfff]", text):  # JSON writes an emoji as two escapes
            try:
                return text.replace("\0", "\ud800").encode("utf-16", "surrogatepass").decode("utf-16")
            except UnicodeDecodeError:
                raise self._error(node, "An escape here is not a character.", "Use single quotes.") from None
        if node.style:
            return text
        if not text.isascii() and (problem := syntax.look_alike(self._source, node.start_mark)):
            raise InputError(problem)
        node.value = text = text.strip(_BLANKS)
        return None if text in _NULLS else text

    def _mapping(self, node: Node, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        lines: dict[str, int] = {}
        for key_node, value_node in node.value:
            if not isinstance(key_node, ScalarNode):
                raise self._error(node, syntax.MARK.format("{{"), syntax.QUOTE)
            key, value = self.data(key_node, depth + 1), self.data(value_node, depth + 1)
            if key is None:
                raise self._error(key_node, "A key is missing here.", "Quote a key such as null.")
            if key == "<<":
                for section in value if isinstance(value, list) else [value]:
                    if not isinstance(section, dict):
                        raise self._error(key_node, "Only a section can be merged.", "Write `<<: *name`.")
                    merged |= {name: each for name, each in section.items() if name not in merged}
            elif key in own:
                cause = f"The key `{key}` is given twice, on lines {lines[key]} and {_line(key_node)}."
                raise self._error(key_node, cause, "Keep one, or join them.")
            else:
                own[key], lines[key] = value, _line(key_node)
        return own | {name: each for name, each in merged.items() if name not in own}

    def _error(self, node: Node, cause: str, mend: str) -> InputError:
        return InputError(self._source.problem(node.start_mark.index, cause, mend))


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1
