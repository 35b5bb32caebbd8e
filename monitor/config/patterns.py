"""Globs as people write them, in rules, silences and maintenance windows."""

import re

from monitor.config.fields import narrow
from monitor.util.problems import FieldError

_WILDCARDS = "Write * for any text and ? for one character."
_ITEM = re.compile(r"(?:\[[^\[\]]*\]|[^,;\u3001\n])+")  # a comma between brackets is the glob's own


def narrowed(text: str) -> str:
    """Makes full-width ASCII characters ordinary, and leaves other scripts as they are."""
    return re.sub("[\uff01-\uff5e]+", lambda found: narrow(found[0]), text)


def split_globs(text: str) -> list[str]:
    """The globs in `a, b`, `[a, b]` or `{a,b}`."""
    text = unquoted(narrowed(text))
    listed = re.fullmatch(r"[\[{]([^\[\]{}]*,[^\[\]{}]*)[\]}]", text)
    return [glob for item in _ITEM.findall(listed[1] if listed else text) if (glob := unquoted(item))]


def unquoted(text: str) -> str:
    found = re.fullmatch(r"'([^']*)'|\"([^\"]*)\"", text.strip())
    return (found[1] or found[2] or "").strip() if found else text.strip()


def clean_glob(text: str, mend: str = "List alternatives.") -> str:
    """The glob as it is used. Refuses a regular expression or the like, which would never match."""
    glob = narrowed(text)
    if re.search("[\u2018\u2019\u201c\u201d]", glob):
        raise FieldError("holds a curly quote, which is read as text", "Use straight quotes.")
    if re.search(r"^[!^]|\$$|\[\^|[\\|%]", glob):
        raise FieldError("is a glob, not a regular expression or a LIKE pattern", f"{_WILDCARDS} {mend}")
    return glob


def glob_warning(glob: str) -> tuple[str, str] | None:
    """The cause and the mend, if a queue or an event could have such a name but hardly does."""
    if re.search(r"^\.|[_-]\.\*|\.\+", glob):
        return f"`{glob}` is a glob, in which a dot matches only a dot.", _WILDCARDS
    if re.search(r"[{}]", glob):
        return f"`{glob}` is a glob, in which braces match only braces.", "List alternatives with commas."
    if " " in glob and re.search(r"[._*]", glob):
        return (
            f"`{glob}` is one glob, with a space in it.",
            "Put commas between globs, or write ? for the space.",
        )
    return None
