"""The terms of an encoded query, and each as SQL, wrong answers included.

None stands for a term that the platform drops.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from monitor.simulator import dates
from monitor.simulator.view import Field, View

ALL, NONE = "1", "0"


@dataclass(frozen=True)
class Term:
    field: str
    operator: str  # empty when the text is not a term at all
    value: str


Translator: TypeAlias = Callable[[View, Field, Term], str | None]

_TOKEN = re.compile(r"(?:\^\^|[^^])+")  # a doubled caret is a literal one
_TERM = re.compile(r"([a-z0-9_.]+)(.*)", re.DOTALL)
_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]+)?")
_RELATIVE = re.compile(r"@(\w+)@(ago|ahead)@([0-9]{1,9})")
_DIFFERENCE = re.compile(r"([\w.]+)@(\w+)@(before|after)@([0-9]{1,9})")
_SIGNS = {
    "RELATIVEGT": ">",
    "RELATIVEGE": ">=",
    "RELATIVELT": "<",
    "RELATIVELE": "<=",
    "GT_FIELD": ">",
    "GT_OR_EQUALS_FIELD": ">=",
    "LT_FIELD": "<",
    "LT_OR_EQUALS_FIELD": "<=",
    "SAMEAS": "=",
    "NSAMEAS": "!=",
    "MORETHAN": ">",
    "LESSTHAN": "<",
}
_SAME_PERIOD = {"hour": "%Y%j%H", "day": "%Y%j", "week": "%Y%W", "month": "%Y%m", "year": "%Y"}


def quote(text: str) -> str:
    return "'" + text.replace("'", "''").replace("\0", "") + "'"


def _is_script(text: str) -> bool:
    return text.startswith("javascript:")


def moment(view: View, text: str) -> int | None:
    if _is_script(text):
        return dates.evaluate(text, view.now, view.switches.user_zone)
    return dates.read(text, view.switches.literal_zone)


def relative_moment(view: View, text: str) -> int | None:
    found = _RELATIVE.fullmatch(text)
    if not found or found[1] not in dates.RELATIVE_UNITS:
        return None
    return view.now + int(found[3]) * dates.RELATIVE_UNITS[found[1]] * (-1 if found[2] == "ago" else 1)


def literal(view: View, field: Field, text: str) -> str | None:
    """A value as SQL, or None when it is not one that the field can hold."""
    if field.kind == "datetime":
        time = moment(view, text)
        return None if time is None else str(time)
    if field.kind == "boolean":
        return "1" if text.lower() in ("true", "1") else "0"
    if field.kind in ("integer", "float"):
        return text if _NUMBER.fullmatch(text) else None
    return quote(text)


def _compare(view: View, field: Field, term: Term) -> str | None:
    sign, text = term.operator, term.value
    if text in ("", "NULL") and sign in ("=", "!="):
        return f"{field.sql} IS NULL" if sign == "=" else f"{field.sql} IS NOT NULL"
    value = literal(view, field, text)
    if _is_script(text) and (value is None or field.kind != "datetime"):
        return None
    if value is None:
        return ALL if field.kind == "datetime" and sign in (">", ">=") else NONE
    if field.kind == "boolean":
        return f"coalesce({field.sql}, 0) {sign} {value}"
    if field.name in ("sys_updated_on", "processed"):  # steers SQLite to the narrow ranges
        return f"likelihood({field.sql} {sign} {value}, 0.01)"
    return f"{field.sql} {sign} {value}"


def _between(view: View, field: Field, term: Term) -> str | None:
    ends = term.value.split("@")
    if term.operator != "BETWEEN":
        ends = ends[1:]  # ON and NOTON begin with a label
    if len(ends) != 2 or not all(ends):
        return None
    low, high = (literal(view, field, end.strip()) for end in ends)
    if low is None or high is None:
        return None if any(map(_is_script, ends)) else NONE
    return f"{field.sql} {'NOT ' if term.operator == 'NOTON' else ''}BETWEEN {low} AND {high}"


def _member(view: View, field: Field, term: Term) -> str | None:
    if not term.value:
        return NONE if term.operator == "IN" else None
    if _is_script(term.value):
        return None
    values = [value for item in term.value.split(",") if (value := literal(view, field, item.strip()))]
    return f"{field.sql} {term.operator} ({', '.join(values)})" if values else NONE


def _text(view: View, field: Field, term: Term) -> str | None:
    if not term.value or _is_script(term.value):
        return None
    if field.kind in ("integer", "float", "boolean"):
        return NONE
    subject = f"datetime({field.sql}, 'unixepoch')" if field.kind == "datetime" else field.sql
    text = re.sub(r"[\\%_]", r"\\\g<0>", term.value)
    pattern = {"STARTSWITH": f"{text}%", "ENDSWITH": f"%{text}"}.get(term.operator, f"%{text}%")
    return f"{subject} {'NOT ' if term.operator == 'NOT LIKE' else ''}LIKE {quote(pattern)} ESCAPE '\\'"


def _relative(view: View, field: Field, term: Term) -> str | None:
    if not _RELATIVE.fullmatch(term.value):
        return None
    time = relative_moment(view, term.value)
    if time is None or field.kind != "datetime":
        return NONE
    if term.operator == "RELATIVEEE":
        unit = dates.RELATIVE_UNITS[term.value.split("@")[1]]
        return f"{field.sql} / {unit} = {time // unit}"
    return f"{field.sql} {_SIGNS[term.operator]} {time}"


def _two_fields(view: View, field: Field, term: Term) -> str | None:
    name, _, unit = term.value.partition("@")
    other = view.field(name)
    if other is None:
        return None
    sides = [field.sql, other.sql]
    if field.kind == "datetime" and unit in _SAME_PERIOD:
        sides = [f"strftime('{_SAME_PERIOD[unit]}', {side}, 'unixepoch')" for side in sides]
    return f" {_SIGNS[term.operator]} ".join(sides)


def _difference(view: View, field: Field, term: Term) -> str | None:
    found = _DIFFERENCE.fullmatch(term.value)
    other = view.field(found[1]) if found else None
    if found is None or other is None:
        return None
    if found[2] not in dates.DIFFERENCE_UNITS:
        return NONE
    gap = f"{other.sql} - {field.sql}" if found[3] == "before" else f"{field.sql} - {other.sql}"
    limit = int(found[4]) * dates.DIFFERENCE_UNITS[found[2]]
    return f"({gap} >= 0 AND {gap} {_SIGNS[term.operator]} {limit})"


def _fixed(template: str) -> Translator:
    return lambda view, field, term: template.format(field.sql)


TRANSLATORS: dict[str, Translator] = {
    operator: translator
    for operators, translator in (
        ("=,!=,<,<=,>,>=", _compare),
        ("BETWEEN,ON,NOTON", _between),
        ("IN,NOT IN", _member),
        ("STARTSWITH,ENDSWITH,LIKE,NOT LIKE,CONTAINS", _text),
        ("RELATIVEGT,RELATIVEGE,RELATIVELT,RELATIVELE,RELATIVEEE", _relative),
        ("SAMEAS,NSAMEAS,GT_FIELD,LT_FIELD,GT_OR_EQUALS_FIELD,LT_OR_EQUALS_FIELD", _two_fields),
        ("MORETHAN,LESSTHAN", _difference),
        ("ISEMPTY,ISEMPTYSTRING", _fixed("{} IS NULL")),
        ("ISNOTEMPTY", _fixed("{} IS NOT NULL")),
        ("ANYTHING", _fixed(ALL)),
        ("<>,EMPTYSTRING,VALCHANGES,CHANGESFROM,CHANGESTO", _fixed(NONE)),
    )
    for operator in operators.split(",")
}
_NOT_SIMULATED = (
    "DATEPART",
    "DYNAMIC",
    "IN_HIERARCHY",
    "INSTANCEOF",
    "DOESNOTHAVE",
    "EXCLUDING",
    "TEXTQUERY321=",
)
_OPERATORS = sorted([*TRANSLATORS, *_NOT_SIMULATED], key=len, reverse=True)


@dataclass
class Query:
    parts: list[list[list[Term]]]  # any part, all its groups, any term of each
    order: list[tuple[str, bool]]  # field, descending


def parse(text: str) -> Query:
    """`^NQ` binds loosest, then `^`, then `^OR`."""
    query = Query(parts=[[]], order=[])
    for raw in _TOKEN.findall(text):
        token = raw.replace("^^", "^")
        if token.startswith("NQ"):
            query.parts.append([])
            token = token[2:]
        groups = query.parts[-1]
        if token.startswith("ORDERBY"):
            name = token.removeprefix("ORDERBY")
            query.order.append((name.removeprefix("DESC"), name.startswith("DESC")))
        elif token.startswith("OR") and groups:
            groups[-1].append(_term(token[2:]))
        elif token.strip() not in ("", "EQ") and not token.startswith("GROUPBY"):
            groups.append([_term(token.removeprefix("OR"))])
    query.parts = [groups for groups in query.parts if groups]
    return query


def _term(token: str) -> Term:
    if token.startswith("RLQUERY"):
        return Term("", "RLQUERY", token)
    if found := _TERM.fullmatch(token.removeprefix("GOTO")):
        name, rest = found.groups()
        for operator in _OPERATORS:
            if rest.startswith(operator):
                return Term(name, operator, rest[len(operator) :].strip())
    return Term("", "", token)
