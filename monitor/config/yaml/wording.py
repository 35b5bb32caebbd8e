"""Pydantic's errors in plain words, none of which repeats the value: it could be a secret."""

import re
from typing import Any

from pydantic_core import ErrorDetails

from monitor.util.problems import FieldError, choose

_SECTION = ("expected a section of `key: value` lines", "Indent its keys below it, a space after each colon.")
_LIST = ("expected a list", "Write [one, two], or each item on its own line after a dash.")
_WORDS = {
    "model": _SECTION,
    "dict": _SECTION,
    "mapping": _SECTION,
    "list": _LIST,
    "tuple": _LIST,
    "set": _LIST,
    "bool": ("expected true or false", ""),
    "int": ("expected a whole number", ""),
    "float": ("expected a number", ""),
    "finite": ("expected a number", ""),
    "path": ("expected the path of a file or folder", ""),
    "string": ("expected text, not a list or a section", "Quote a value that starts with [ or {."),
}
_BOUNDS = {
    "greater_than": "must be more than {gt:,}",
    "greater_than_equal": "must be at least {ge:,}",
    "less_than": "must be less than {lt:,}",
    "less_than_equal": "must be at most {le:,}",
    "too_short": "needs at least {min_length:,}",
    "too_long": "may have at most {max_length:,} items",
    "string_too_short": "is too short",
    "string_too_long": "may have at most {max_length:,} characters",
    "string_pattern_mismatch": "must match {pattern}",
}


def describe(error: ErrorDetails) -> tuple[str, str]:
    """The cause, to follow the key's name, and the mend."""
    kind, given = error["type"], error["input"]
    context: dict[str, Any] = error.get("ctx", {})
    if isinstance(raised := context.get("error"), FieldError):
        return raised.cause, raised.mend
    if kind in ("value_error", "assertion_error"):
        cause, _, mend = str(raised).partition("; ")
        return cause, mend and f"{mend[0].upper()}{mend[1:].rstrip('.')}."
    if given is None or given == "":
        return "is empty", "Give it a value, or remove it. Quote a value that starts with #."
    if kind in ("literal_error", "enum", "union_tag_invalid"):
        words = re.findall(r"'([^']*)'", context.get("expected") or context["expected_tags"])
        return "is not one of the choices", choose(str(context.get("tag", given)), words)
    if kind in _BOUNDS:
        return _BOUNDS[kind].format(**context), ""
    return _WORDS.get(kind.partition("_")[0], ("is not valid here", ""))
