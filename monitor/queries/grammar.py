"""Parses an encoded query, or the address that holds one.

`^NQ` binds loosest, then `^`, then `^OR`. There are no brackets, and `^^` is a literal caret.
"""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeAlias
from urllib.parse import quote_plus, unquote, unquote_plus

from monitor.util.clock import Timestamp

LONGEST_QUERY = 7500  # once encoded; the platform refuses a URL of a little over 8,200 characters

FIELD_OPERATORS = (
    *("SAMEAS", "NSAMEAS", "MORETHAN", "LESSTHAN"),
    *("GT_FIELD", "LT_FIELD", "GT_OR_EQUALS_FIELD", "LT_OR_EQUALS_FIELD"),
)
OPERATORS = (
    *("=", "!=", "<", "<=", ">", ">=", "BETWEEN", "IN", "NOT IN"),
    *("STARTSWITH", "ENDSWITH", "LIKE", "NOT LIKE", "CONTAINS"),
    *("ISEMPTY", "ISNOTEMPTY", "ISEMPTYSTRING", "ANYTHING"),
    *("ON", "NOTON", "DATEPART", "RELATIVEGT", "RELATIVEGE", "RELATIVELT", "RELATIVELE", "RELATIVEEE"),
    *("DYNAMIC", "IN_HIERARCHY", "IN_HIERARCHY_DYNAMIC", "INSTANCEOF", "DOESNOTHAVE", "EXCLUDING"),
    *FIELD_OPERATORS,
)

_TIME = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d", re.ASCII)
_TOKEN = re.compile(r"(?:\^\^|[^^])+")
_OPERATOR = "|".join(map(re.escape, sorted(OPERATORS, key=len, reverse=True)))
_TERM = re.compile(rf"(?:GOTO)?([a-z0-9_.]+)({_OPERATOR})(.*)", re.DOTALL)
_URL = re.compile(r"https?(://|%3A)|/|\??sysparm_\w+(=|%3D)|\w+\.do\b(?![=!<>])", re.IGNORECASE)


def parse_time(text: str) -> Timestamp:
    """Read a raw date-time. Raises ValueError for anything else, the empty string included."""
    if not _TIME.fullmatch(text):
        raise ValueError("not a date-time of the form YYYY-MM-DD HH:MM:SS")
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


def is_script(value: str) -> bool:
    return value.lstrip().lower().startswith("javascript:")


def encoded_length(query: str) -> int:
    """Its length in a URL, to hold against `LONGEST_QUERY`."""
    return len(quote_plus(query, errors="replace"))


@dataclass(frozen=True)
class Term:
    text: str  # as written, carets still doubled
    offset: int
    field: str = ""  # empty, like the operator, if the text is not a condition
    operator: str = ""
    value: str = ""

    @property
    def fields(self) -> tuple[str, ...]:
        other = self.value.partition("@")[0].strip() if self.operator in FIELD_OPERATORS else ""
        return tuple(filter(None, (self.field, other)))


QueryPart: TypeAlias = list[list[Term]]  # a row matches if, in every group, it matches some term


def is_url(text: str) -> bool:
    return _URL.match(text.strip()) is not None


def url_parameter(url: str, name: str) -> str | None:
    """A parameter's value. The platform's frame encodes a list's address once or twice more."""
    for _ in range(3):
        if found := re.search(rf"(?:^|[?&]){name}=([^&#]*)", url):
            return unquote_plus(found[1])
        url = unquote(url)
    return None


def table_of(pasted: str) -> str | None:
    """The table whose list, form or API a pasted address opens."""
    if not is_url(pasted):
        return None
    page = unquote(unquote(unquote(pasted))).lower().partition("sysparm_query=")[0]
    names = re.findall(r"(?:^\s*|[/=])(\w+?)(?:_list)?\.do\b|/api/now/(?:v\d/)?(?:table|stats)/(\w+)", page)
    tables = [name for pair in names for name in pair if name not in ("", "nav_to", "navpage")]
    return url_parameter(page, "sysparm_table") or next(iter(tables), None)


def decode(pasted: str) -> str:
    """The filter in what a person pasted: a filter, one that is URL-encoded, or a list's whole address."""
    text = pasted.strip()
    if is_url(text):
        found = url_parameter(text, "sysparm_query")
        return text if found is None else found.strip()
    for _ in range(2):
        # A percent sign may be part of a value, so decode only what cannot be a filter as it stands.
        encoded = "%5e" in text.lower() or (re.search(r"%[0-9A-Fa-f]{2}", text) and not _TERM.match(text))
        if "^" in text or not encoded:
            break
        text = unquote_plus(text).strip()
    return text


def split(query: str) -> list[QueryPart]:
    """The `^NQ` parts of a decoded filter, without its sorts, `EQ` marks and empty parts."""
    parts: list[QueryPart] = [[]]
    for token in _TOKEN.finditer(query):
        offset, text = token.start(), token[0]
        if text.startswith("NQ"):
            parts.append([])
            offset, text = offset + 2, text[2:]
        if text.strip() in ("", "EQ") or text.startswith(("ORDERBY", "GROUPBY")):
            continue
        alternative = text.startswith("OR")
        if alternative:
            offset, text = offset + 2, text[2:]
        if not alternative or not parts[-1]:
            parts[-1].append([])
        found = _TERM.fullmatch(text)
        parts[-1][-1].append(Term(text, offset, *found.groups()) if found else Term(text, offset))
    return [part for part in parts if part]


def terms_of(query: str) -> list[Term]:
    return [term for part in split(decode(query)) for group in part for term in group]
