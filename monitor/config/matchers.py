"""Globs as people write them, and what a silence, a maintenance window or a channel matches."""

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any, TypeAlias

from pydantic import WrapValidator

from monitor.config.fields import Listed, narrow
from monitor.util.problems import FieldError, InputError

_WILDCARDS = "Write * for any text and ? for one character."
_ITEM = re.compile(r"(?:\[[^\[\]]*\]|[^,;\u3001\n])+")  # a comma between brackets is the glob's own
ALIASES = {"rule": "alertname", "instance": "sn_instance"}
OPEN_LABELS = ("queue", "event", "cause")  # whose values only the instance knows
USUAL_LABELS = ("alertname", "sn_instance", "severity", *OPEN_LABELS)

_MATCHER = re.compile(r"(\w+)\s*=(?![=~])\s*(.+)")
_BETWEEN_MATCHERS = re.compile(r"[\s,;](?=\w+\s*!?=)")
_LABELLED = re.compile(rf"(?:^|\s)(?:{'|'.join([*USUAL_LABELS, *ALIASES])})\s*!?=", re.IGNORECASE)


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


def read_matchers(given: Iterable[tuple[str, str | Sequence[str]]]) -> dict[str, list[str]]:
    """Globs by label, from labels and what was written for each. Raises FieldError, at the label."""
    matchers: dict[str, list[str]] = {}
    pairs = [(narrow(written).lower(), written, globs) for written, globs in given]
    named = {folded for folded, _, _ in pairs}
    for folded, written, globs in pairs:
        label = folded if folded in (*USUAL_LABELS, *ALIASES) else narrow(written)
        # Beside `alertname`, `rule` is a label of its own, as rule_broken has. So is `instance` of a table.
        if label in ALIASES and ALIASES[label] not in named:
            label = ALIASES[label]
        try:
            matchers.setdefault(label, []).extend(_globs(label, globs))
        except FieldError as error:
            raise FieldError(error.cause, error.mend, at=(written,)) from None
    return matchers


def _as_in_a_silence(written: Any, check: Callable[[Any], Any]) -> Any:
    check(written)  # only for its shape: a list's reader would split a glob at a comma between brackets
    return check(read_matchers(written.items()))


MatcherField: TypeAlias = Annotated[dict[str, Listed[str]], WrapValidator(_as_in_a_silence)]


def typed_matchers(given: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """The same outside a file. Raises InputError."""
    try:
        return read_matchers(given)
    except FieldError as error:
        raise InputError.of(f"`{error.at[0]}` {error.cause}.", error.mend) from None


def event_globs(written: Iterable[str]) -> tuple[str, ...]:
    """Reads the values of an option that takes event globs. Raises InputError."""
    return tuple(typed_matchers(("event", each) for each in written if each.strip()).get("event", ()))


def split_matchers(text: str) -> list[tuple[str, str]]:
    """The labels and values of `queue=a,b instance=prod`, which is how silences are listed."""
    parts = [
        part.strip(" ,;") for part in _BETWEEN_MATCHERS.split(narrowed(text).replace("\u3000", " ").strip())
    ]
    found = [_MATCHER.fullmatch(part) if part.isprintable() else None for part in parts]
    if not all(found):
        raise InputError.of(f"{text!r} is not a matcher.", "Write LABEL=GLOB, such as queue=flow_*.")
    return [(each[1], each[2]) for each in found if each]


def _globs(label: str, written: str | Sequence[str]) -> list[str]:
    items = split_globs(written) if isinstance(written, str) else (unquoted(narrowed(g)) for g in written)
    globs = list(filter(None, items))
    if not globs:
        raise FieldError("is empty", "Give it a glob, or remove it.")
    if any(_LABELLED.search(glob) for glob in globs):
        raise FieldError("holds a LABEL=GLOB of its own", "Give only globs here, and each label by itself.")
    return [clean_glob(glob) for glob in globs] if label in OPEN_LABELS else globs
