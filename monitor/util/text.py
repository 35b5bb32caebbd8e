"""Text from outside, made safe to show."""

import re
import unicodedata

_QUOTES = "'\"\u2018\u2019\u201c\u201d\u201e\uff02\uff07\u300c\u300d"


def printable(text: str, keep: str = "") -> str:
    """Replaces each line break or control character with a space, except those in `keep`.

    The result can start no line of its own and cannot drive a terminal.
    """
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or c in keep or unicodedata.category(c) == "Zs" else " " for c in text
    )


def is_quoted(text: str) -> bool:
    """Between quotes of any kind, such as a word processor's curly ones."""
    return re.fullmatch(f"[{_QUOTES}].*[{_QUOTES}]", text.strip(), re.DOTALL) is not None
