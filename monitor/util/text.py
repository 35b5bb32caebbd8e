"""Text from outside, made safe to show."""

import re

_QUOTES = "'\"\u2018\u2019\u201c\u201d\u201e\uff02\uff07\u300c\u300d"


def printable(text: str) -> str:
    """With a space for each line break or control character, so it starts no line and drives no terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def is_quoted(text: str) -> bool:
    """Between quotes of any kind, such as a word processor's curly ones."""
    return re.fullmatch(f"[{_QUOTES}].*[{_QUOTES}]", text.strip(), re.DOTALL) is not None
