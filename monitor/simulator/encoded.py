"""The grammar of an encoded query: `^NQ` binds loosest, then `^`, then `^OR`."""

import re
from dataclasses import dataclass, field

_TOKEN = re.compile(r"(?:\^\^|[^^])+")  # a doubled caret is a literal one
_TERM = re.compile(r"([a-z0-9_.]+)(.*)", re.DOTALL)

_OPERATORS = sorted(
    [
        *("=", "!=", "<", "<=", ">", ">=", "<>", "BETWEEN", "IN", "NOT IN"),
        *("STARTSWITH", "ENDSWITH", "LIKE", "NOT LIKE", "CONTAINS"),
        *("ISEMPTY", "ISNOTEMPTY", "ANYTHING", "EMPTYSTRING", "ISEMPTYSTRING"),
        *("ON", "NOTON", "RELATIVEGT", "RELATIVEGE", "RELATIVELT", "RELATIVELE", "RELATIVEEE"),
        *("SAMEAS", "NSAMEAS", "MORETHAN", "LESSTHAN"),
        *("GT_FIELD", "LT_FIELD", "GT_OR_EQUALS_FIELD", "LT_OR_EQUALS_FIELD"),
        *("VALCHANGES", "CHANGESFROM", "CHANGESTO"),
        *("DATEPART", "DYNAMIC", "IN_HIERARCHY", "INSTANCEOF", "DOESNOTHAVE", "EXCLUDING", "TEXTQUERY321="),
    ],
    key=len,
    reverse=True,
)


@dataclass(frozen=True)
class Term:
    field: str
    operator: str  # empty when the text is not a term at all
    value: str


@dataclass
class Query:
    parts: list[list[list[Term]]] = field(default_factory=list)  # any part, all its groups, any term of each
    order: list[tuple[str, bool]] = field(default_factory=list)  # field, descending


def parse(text: str) -> Query:
    query = Query(parts=[[]])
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
