"""YAML's errors in plain words. The parser's own can quote the file, so none is passed on."""

import re

from ruamel.yaml.error import MarkedYAMLError

from monitor.config.yaml.document import Source
from monitor.util.problems import Problem

WIDE_SPACES = "\u3000\u00a0"
QUOTE = "Put the whole value in single quotes."
BRACES = "A value that starts with {{ is read as YAML, not as a template."
STAR = "A value that starts with * is read as a YAML alias, and no anchor has that name."
BLOCK = "A value that starts with > or | is read as the start of a block of text."
TAG = "A value that starts with ! is read as a YAML tag."
ANCHOR = "A value that starts with & is read as a YAML anchor."
_ALIGN = "Line up the keys of a section, and the dashes of a list, with spaces."

_WIDE_SPACE = re.compile(rf" *(?:- +)*(?:-|[\w.-]+: *)??([{WIDE_SPACES}])", re.ASCII)
_WIDE_COLON = re.compile(r" *(?:- +)*[\w.-]+(\uff1a)", re.ASCII)
_TIGHT_COLON = re.compile(r" *(?:- +)*[A-Za-z_][\w-]*(:)(?!//)\S")
_EQUALS = re.compile(r" *(?:- +)*[A-Za-z_][\w-]* *(=)")
_VALUE_START = r"(?:^ *(?:- +)*(?:\w[\w .-]{0,80}: +)?|[{,] *[\w-]{1,80}: +)"
_TEMPLATE = re.compile(_VALUE_START + r"(\{[{%])")
_TAGGED = re.compile(_VALUE_START + r"(!)(?!!)")

# By a phrase of the parser's message; the first that fits is taken.
_CAUSES = {
    "block scalar": (BLOCK, QUOTE),
    "scanning an alias": (STAR, QUOTE),
    "anchor": (ANCHOR, QUOTE),
    " tag": (TAG, QUOTE),
    "escape": ("Between double quotes a backslash starts an escape.", "Use single quotes."),
    "quoted scalar": ("This quote is never closed.", "Add the closing quote."),
    "cannot start any token": ("A value cannot start with @, ` or %.", QUOTE),
    "mapping values are not allowed": (
        "A colon and a space start a new key, and none can start here.",
        "If the colon is part of the value, put the whole value in quotes. If not, mend the indentation.",
    ),
    "sequence entries are not allowed": (
        "A dash and a space start a list item, and none can start here.",
        "Give each item a line of its own, or put the value in quotes.",
    ),
    "simple key": ("This line is neither `key: value` nor a list item.", "Add the colon and a space."),
    "flow": (
        "This bracket is never closed, or a value inside it needs quotes.",
        "Close it, put commas between its items, and quote values that hold any of , : [ ] { }.",
    ),
}
_OPENED_EARLIER = ("quoted scalar", "simple key", "flow")


def wide_character(source: Source, index: int) -> Problem | None:
    """A look-alike of a space or a colon where this line's structure needs the real one."""
    line, column = source.line_at(index)
    if found := _WIDE_SPACE.match(line):
        kind = "full-width" if found[1] == "\u3000" else "no-break"
        cause, mend = f"This is a {kind} space, which YAML reads as text.", "Use ordinary spaces."
    elif found := _WIDE_COLON.match(line):
        cause, mend = "This is a full-width colon.", "Use an ordinary colon and a space."
    else:
        return None
    return source.problem(index - column + found.start(1), cause, mend)


def broken_key(source: Source, index: int) -> Problem | None:
    """A line that was meant as `key: value`."""
    line, column = source.line_at(index)
    if found := _TIGHT_COLON.match(line):
        cause, mend = "The colon after this key has no space after it.", "Write `key: value`."
    elif found := _EQUALS.match(line):
        cause, mend = "YAML has a colon after a key, not an equals sign.", "Write `key: value`."
    else:
        return None
    return source.problem(index - column + found.start(1), cause, mend)


def explain(error: MarkedYAMLError, source: Source) -> Problem:
    mark = error.problem_mark or error.context_mark
    index = min(mark.index, len(source.text.rstrip())) if mark else 0
    opened = error.context_mark.index if error.context_mark else index
    said = f"{error.context} {error.problem}"
    phrase = next((phrase for phrase in _CAUSES if phrase in said), "")
    line, column = source.line_at(index)
    if line.lstrip().startswith("```"):
        return source.problem(index, "This is a Markdown code fence, not YAML.", "Remove both ``` lines.")
    if "\t" in line[: column + 1]:
        return source.problem(index - column + line.index("\t"), "YAML allows no tab here.", "Use spaces.")
    # A line that is not a key runs on into the next, and the parser stumbles only there.
    above = len(source.text[: index - column].rstrip())
    for suspect in (opened,) if phrase in _OPENED_EARLIER else (index, above):
        if problem := wide_character(source, suspect) or broken_key(source, suspect):
            return problem
    # These starts make YAML read the rest of the value as structure, so it stumbles further on.
    for start, cause in ((_TEMPLATE, BRACES), (_TAGGED, TAG)):
        if (found := start.search(line)) and found.start(1) <= column:
            return source.problem(index - column + found.start(1), cause, QUOTE)
    if phrase:
        return source.problem(opened if phrase in _OPENED_EARLIER else index, *_CAUSES[phrase])
    if line[:column].strip(" -"):
        mend = "Put the whole value in one pair of quotes, and double any single quote inside single quotes."
        return source.problem(index, "YAML cannot read the value from here on.", mend)
    return source.problem(index, "This line's indentation does not fit the lines above.", _ALIGN)
