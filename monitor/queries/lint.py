"""Finds the mistakes in an encoded query that the platform would not report: it still answers 200."""

import re
from dataclasses import dataclass
from typing import TypeAlias

from monitor.queries import grammar
from monitor.queries.grammar import FIELD_OPERATORS, LONGEST_QUERY, OPERATORS, Term
from monitor.util.text import is_quoted

_Fault: TypeAlias = tuple[str, str]  # cause and mend

_COPY = "In the list, right-click the end of the filter's breadcrumb and choose Copy query."
_NO_VALUE = ("ISEMPTY", "ISNOTEMPTY", "ISEMPTYSTRING", "ANYTHING")
_RELATIVE_UNITS = ("minute", "hour", "dayofweek", "month", "quarter", "year")
_PERIODS = ("hour", "day", "week", "month", "quarter", "year")
_KNOWN_TIMES = (
    *("sys_created_on", "sys_updated_on", "process_on", "next_action", "interval_start", "interval_end"),
    *("opened_at", "closed_at", "resolved_at"),
)
_NAME = r"[a-z0-9_]+(?:\.[a-z0-9_]+)*"
_DIFFERENCE = r"[^@]+@\w+@(before|after)@[0-9]+"
_BOOLEANS = ("true", "false", "1", "0", "", "null")
_CONDITION = rf"[a-z][a-z0-9_.]{{0,80}}(?:{'|'.join(map(re.escape, OPERATORS))})"
_WORDED = re.compile(rf"(?: (?:AND|OR|and|or) | ?&& ?){_CONDITION}|^\w+&[a-z][a-z0-9_.]*=")
_RUN_ON = re.compile(rf"[\s,;|&\u3001\uff0c](?:{_CONDITION}|[a-z][a-z0-9_.]{{0,80}} [!<>]?=)")
_FALSE_CARET = re.compile("[\uff3e\u02c6\u2227]")
_MISTAKEN_OPERATORS = {
    "NOTLIKE": "NOT LIKE",
    "NOTIN": "NOT IN",
    "EMPTYSTRING": "ISEMPTY",
    "IS EMPTY": "ISEMPTY",
    "IS NOT EMPTY": "ISNOTEMPTY",
    "<>": "!=",
    "==": "=",
    "=>": ">=",
    "=<": "<=",
}


@dataclass(frozen=True)
class Flaw:
    offset: int  # in the text as given; 0 if that had to be decoded
    cause: str
    mend: str


def flaws(query: str, table: str = "") -> list[Flaw]:
    """The mistakes that show without an instance. Whether the fields exist is proven when a rule runs."""
    text = grammar.decode(query)
    if whole := _of_whole(query, text) or _of_other_table(query, table):
        return [Flaw(0, *whole)]
    shift = query.find(text)
    found = []
    related = False  # inside a related-list condition, whose terms are about another table
    for term in grammar.terms_of(query):
        if not related and (fault := _of_term(term)):
            found.append(Flaw(shift + term.offset if shift >= 0 else 0, *fault))
        related = term.text.startswith("RLQUERY") or (related and term.text != "ENDRLQUERY")
    return found


def filter_warnings(query: str) -> list[Flaw]:
    """Warnings for text that the platform takes as part of a value, but that is probably a mistake."""
    shift = query.find(grammar.decode(query))
    return [
        Flaw(shift + term.offset if shift >= 0 else 0, *fault)
        for term in grammar.terms_of(query)
        if "javascript:" not in term.value.lower() and (fault := _of_odd_value(term))
    ]


def _of_odd_value(term: Term) -> _Fault | None:
    value, is_list = term.value.strip(), term.operator in ("IN", "NOT IN")
    if _FALSE_CARET.search(value):
        return (
            f"a look-alike of ^ is part of the value of {term.field}",
            "Join conditions with an ordinary ^.",
        )
    if _RUN_ON.search(value):
        return (
            f"what looks like another condition is part of the value of {term.field}",
            "Join with ^ or ^OR.",
        )
    if is_list and re.fullmatch(r"[(\[].*[)\]]", value):
        return "the brackets are part of the values", f"Write it like {term.field}{term.operator}a,b."
    if is_quoted(value) or (is_list and any(map(is_quoted, value.split(",")))):
        return (
            f"the quotes are part of the value of {term.field}",
            "The platform takes values without quotes.",
        )
    return None


def _of_whole(pasted: str, text: str) -> _Fault | None:
    if grammar.encoded_length(text) > LONGEST_QUERY:
        return f"the query takes more than {LONGEST_QUERY:,} characters in a URL", "Shorten it."
    if grammar.is_url(text):
        return "this address holds no sysparm_query", _COPY
    if grammar.is_url(pasted) and grammar.url_parameter(pasted, "sysparm_fixed_query"):
        return (
            "this address also holds a fixed filter, which would be lost",
            "Write both filters as one query.",
        )
    if "\n" in text or "\r" in text:
        return "the query runs over several lines, which the platform does not join", "Write it on one line."
    return None


def _of_other_table(pasted: str, table: str) -> _Fault | None:
    shown = grammar.table_of(pasted)
    if table and shown and table not in (shown, f"{shown}_list"):
        cause = f"this address belongs to the table {shown}, but the rule counts {table}"
        return cause, f"Write `table: {shown}`, or copy the query from a list of {table}."
    return None


def _of_term(term: Term) -> _Fault | None:
    rest = term.operator + term.value if term.operator else re.sub(rf"^{_NAME}", "", term.text)
    for mistaken, right in _MISTAKEN_OPERATORS.items():
        if rest.startswith(mistaken):
            return f"the platform has no operator {mistaken}", f"Write {right}."
    if not term.operator:
        return _of_unreadable(term.text, rest)
    if not re.fullmatch(_NAME, term.field):
        return f"{term.field!r} is not a field's name", "Remove the stray dot."
    value = term.value.strip()
    if term.operator in _NO_VALUE:
        return (f"{term.operator} takes no value", "Put ^ before the next condition.") if value else None
    if not value and term.operator not in ("=", "!="):
        return (
            f"{term.operator} has no value, so the platform ignores it or matches nothing",
            "Add the value.",
        )
    if term.operator in FIELD_OPERATORS:
        return _of_two_fields(term.operator, value)
    return _of_time(term, value) or _of_value(term, value)


def _of_unreadable(text: str, rest: str) -> _Fault:
    if text.startswith(("RLQUERY", "123TEXTQUERY321")):
        cause = "nothing can prove that the instance honours a related-list condition or a keyword search"
        return cause, "Filter on the table's own fields, or dot-walk to others."
    if rest.startswith(("VALCHANGES", "CHANGESFROM", "CHANGESTO")):
        return "a test for changes matches nothing in a query", "Compare the field's value instead."
    cause = f"the platform would ignore {text[:60]!r}"
    if text != text.lstrip() or rest.startswith(" "):
        return cause, "Remove the spaces around ^ and around the operator."
    if re.match(r"[\w.]*[A-Z][\w.]*[=!<>]", text) or text[:1].isupper():
        return cause, "Write the field's name, not its label, in lower case."
    return cause, "A condition is a field, an operator in capitals and a value, such as state=ready. " + _COPY


def _of_two_fields(operator: str, value: str) -> _Fault | None:
    other, *details = value.split("@")
    if not re.fullmatch(_NAME, other):
        return f"{operator} compares with another field, and {other!r} is not a field's name", _COPY
    if operator in ("MORETHAN", "LESSTHAN") and not re.fullmatch(_DIFFERENCE, value):
        return f"{operator} is incomplete", f"Write it like processed{operator}process_on@hour@after@1."
    return _of_unit(operator, details[0], _PERIODS) if details else None


def _of_time(term: Term, value: str) -> _Fault | None:
    operator, pieces = term.operator, value.split("@")
    if operator.startswith("RELATIVE"):
        if negative := re.fullmatch(r"(@\w+@)(ago|ahead)@-([0-9]+)", value):
            unit, way, amount = negative.groups()
            turned = "ahead" if way == "ago" else "ago"
            mend = f"For that same time, write {term.field}{operator}{unit}{turned}@{amount}."
            return f"{operator} takes no negative amount", mend
        if not re.fullmatch(r"@\w+@(ago|ahead)@[0-9]+", value):
            way = "ahead" if "ahead" in value.lower() else "ago"
            return f"{operator} is incomplete", f"Write it like {term.field}{operator}@minute@{way}@15."
        return _of_unit(operator, pieces[1], _RELATIVE_UNITS)
    needed = {"BETWEEN": 2, "ON": 3, "NOTON": 3}.get(operator)
    if needed and (len(pieces) != needed or not all(piece.strip() for piece in pieces[-2:])):
        return f"{operator} needs both of its ends, or the platform ignores it", _COPY
    if needed or operator in ("=", "!=", "<", "<=", ">", ">="):
        for piece in pieces[-2:] if needed else [value]:
            if _is_unreadable_time(term, piece.strip()):
                cause = (
                    f"the platform cannot read {piece[:40]!r} as a time, and would match every row or none"
                )
                return cause, "Write YYYY-MM-DD HH:MM:SS in UTC, or use the rule's within."
    return None


def _is_unreadable_time(term: Term, text: str) -> bool:
    looks_like_one = term.operator not in ("=", "!=") and re.match(
        r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}(?![.\d])", text
    )
    if not (looks_like_one or term.field.rpartition(".")[2] in _KNOWN_TIMES):
        return False
    if text in ("", "NULL") or grammar.is_script(text):
        return False
    try:
        grammar.parse_time(text if " " in text else f"{text} 00:00:00")
    except ValueError:
        return True
    return False


def _of_value(term: Term, value: str) -> _Fault | None:
    if "gs.secondsAgo" in value:
        return (
            "recent releases do not let a query call gs.secondsAgo",
            "Use gs.minutesAgo, or the rule's within.",
        )
    if grammar.is_script(value):
        return None
    if term.field == "active" and term.operator in ("=", "!=") and value.lower() not in _BOOLEANS:
        return f"the platform reads {value[:40]!r} as false", "Write true or false."
    if _WORDED.search(value) and term.operator in ("=", "!=", "<", "<=", ">", ">="):
        return "the second condition would become part of the first one's value", "Join with ^ or ^OR."
    return None


def _of_unit(operator: str, unit: str, units: tuple[str, ...]) -> _Fault | None:
    if unit in units:
        return None
    note = " (dayofweek means days)" if "dayofweek" in units else ""
    return f"{operator} does not work with the unit {unit!r}", f"Use one of {', '.join(units)}{note}."
