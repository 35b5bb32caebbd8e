"""YAML's errors in plain words. The parser's own can quote the file, so none is passed on."""

import re
from typing import Any

from ruamel.yaml.error import MarkedYAMLError

from monitor.config.yaml.document import Source
from monitor.util.problems import Problem

MARK = "A value that starts with {} has a meaning of its own in YAML."
QUOTE = "Put the whole value in single quotes."

# Each matches a line from its start; the group is the fault.
_LOOK_ALIKES = {
    r"[ -]*(?:[\w.-]+: *)??([\u3000\u00a0])": (
        "This is a no-break or full-width space.",
        "Use a plain space.",
    ),
    r"[ -]*[\w.-]+(\uff1a)": ("This is a full-width colon.", "Use a plain colon and a space."),
}
_SLIPS = _LOOK_ALIKES | {
    r"(?:[ -]*|[^#]*: *)(\t)": ("YAML allows no tab here.", "Use spaces."),
    r" *(```)": ("This is a Markdown code fence, not YAML.", "Remove both ``` lines."),
    r"[ -]*[A-Za-z_][\w-]*(:(?!//)\S| *=)": (
        "A key needs a colon and a space after it.",
        "Write `key: value`.",
    ),
}
_MARKED = re.compile(
    r"(?:^[ -]*(?:[\w .-]{1,80}: +)?|[\[{,] *(?:[\w-]{1,80}: +)?)(\{[{%]|[*!@`%]|[>|&](?= *\S))"
)
# By a phrase of the parser's message.
_HINTS = {
    "escape": ("Between double quotes a backslash starts an escape.", "Use single quotes."),
    "quoted scalar": ("This quote is never closed.", "Add the closing quote."),
    "simple key": ("This line is neither `key: value` nor a list item.", "Add the colon and a space."),
    "mapping values": (
        "A colon and a space start a new key, and none can start here.",
        "If the colon is part of the value, put the whole value in quotes. If not, mend the indentation.",
    ),
    "flow": (
        "This bracket is never closed, or a value inside it needs quotes.",
        "Close it, put commas between its items, and quote values that hold any of , : [ ] { }.",
    ),
}
_ANY = (
    "YAML cannot read the file from here on.",
    "Line up the indentation with the lines above, or put the whole value in one pair of quotes.",
)


class RefusalError(MarkedYAMLError):
    """Raised by us while parsing: `problem` is the cause and `note` the mend."""


def look_alike(source: Source, mark: Any) -> Problem | None:
    """A look-alike of a space or a colon in a key, which YAML would read as text."""
    starts_line = mark.column < 200 and not source.text[mark.index - mark.column : mark.index].strip(" -")
    return _slip(source, mark.index, _LOOK_ALIKES) if starts_line else None


def explain(error: MarkedYAMLError, source: Source) -> Problem:
    index = min((error.problem_mark or error.context_mark).index, len(source.text.rstrip()))
    if isinstance(error, RefusalError):
        return source.problem(index, error.problem, error.note)
    phrase = next((phrase for phrase in _HINTS if phrase in f"{error.context} {error.problem}"), "")
    opened = error.context_mark.index if phrase and error.context_mark else index
    line, column = source.line_at(index)
    # A line that is not a key runs on into the next, and the parser stops only there.
    above = len(source.text[: index - column].rstrip()) if opened == index else opened
    if problem := _slip(source, index, _SLIPS) or _slip(source, above, _SLIPS):
        return problem
    if (marked := _MARKED.search(line)) and marked.start(1) <= column:
        return source.problem(index - column + marked.start(1), MARK.format(marked[1]), QUOTE)
    return source.problem(opened, *_HINTS.get(phrase, _ANY))


def _slip(source: Source, index: int, slips: dict[str, tuple[str, str]]) -> Problem | None:
    line, column = source.line_at(index)
    for pattern, (cause, mend) in slips.items():
        if found := re.match(pattern, line[:500], re.ASCII):
            return source.problem(index - column + found.start(1), cause, mend)
    return None
