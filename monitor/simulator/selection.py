"""A whole query as SQL, after the query ACLs, and what it would cost a real instance."""

import math
from dataclasses import replace

from monitor.simulator import dates, failures, terms
from monitor.simulator.switches import Switches, has_table
from monitor.simulator.terms import ALL, NONE, Term
from monitor.simulator.view import Field, View
from monitor.simulator.wire import RefusalError

# The ACL operation query_match covers these. query_range covers the rest, and sorting.
_MATCH_OPERATORS = {
    *("=", "!=", "IN", "NOT IN", "SAMEAS", "NSAMEAS", "ANYTHING"),
    *("ISEMPTY", "ISNOTEMPTY", "ISEMPTYSTRING", "EMPTYSTRING"),
}
_UNBOUNDED = (-math.inf, math.inf)


class Selection:
    """The rows that a query picks. `where` and `order` are SQL over the alias `t`."""

    def __init__(self, view: View, text: str) -> None:
        self._view = view
        self._spans: list[tuple[float, float]] = []  # the creation times that each part admits
        self._emptied = has_table(view.switches.blind_tables, view.table)
        query = terms.parse(text)
        unions = view.switches.unions if view.table == "sysevent" and len(query.parts) > 1 else "honoured"
        self._emptied |= unions == "no_rows"
        followed = query.parts[:1] if unions == "first_part" else query.parts
        parts = [sql for groups in followed if (sql := self._part(groups))]
        self.order = [sql for name, descending in query.order if (sql := self._sort(name, descending))]
        self.where = NONE if self._emptied else _join("OR", parts or [ALL])

    @classmethod
    def of_request(cls, view: View) -> "Selection":
        """Select what the request asks for, log the cost, and cancel a request that is over the quota."""
        request = view.request
        plain = (
            f"{name}={value.replace('^', '^^')}"
            for name, value in request.params.items()
            if not name.startswith("sysparm_")
        )
        selection = cls(view, request.query or "^".join(plain))
        request.rows_examined, request.shards = selection._cost()
        if view.switches.quota_rows is not None and request.rows_examined > view.switches.quota_rows:
            raise RefusalError(failures.cancelled(request, view.switches.cancellation))
        return selection

    def _part(self, groups: list[list[Term]]) -> str | None:
        kept = []
        low, high = _UNBOUNDED
        for group in groups:
            translated = [self._term(term) for term in group]
            valid = [(term, sql) for term, sql in zip(group, translated, strict=True) if sql]
            if not valid or (None in translated and self._view.switches.invalid_or_term == "matches_all"):
                continue
            kept.append(_join("OR", [sql for _, sql in valid]))
            lows, highs = zip(*(self._span(term) for term, _ in valid), strict=True)
            low, high = max(low, min(lows)), min(high, max(highs))
        if not kept and self._view.switches.emptied_part == "ignored":
            return None
        self._spans.append((low, high))
        return _join("AND", kept or [ALL])

    def _term(self, term: Term) -> str | None:
        if term.operator and term.operator not in terms.TRANSLATORS:
            raise RefusalError(failures.not_simulated(term.operator))
        sql = None
        if field := self._view.field(term.field):
            if not self._allowed(field, ranged=term.operator not in _MATCH_OPERATORS):
                return None
            sql = terms.TRANSLATORS[term.operator](self._view, field, term)
        if sql is None and self._view.switches.returns_no_rows:
            self._emptied = True
        return sql

    def _sort(self, name: str, descending: bool) -> str | None:
        field = self._view.field(name)
        if field and field.readable and self._allowed(field, ranged=True):
            return f"{field.sql} DESC" if descending else field.sql
        return None

    def _allowed(self, field: Field, *, ranged: bool) -> bool:
        denials = self._view.switches.query_range
        denial = denials.get(f"{field.table}.{field.column.name}") or denials.get(f"{field.table}.*")
        if not field.readable or (ranged and denial == "403"):
            raise RefusalError(failures.field_refused())
        if ranged and denial == "empty":
            self._emptied = True
        return not (ranged and denial)

    def _span(self, term: Term) -> tuple[float, float]:
        """The creation times that a term admits, both ends included."""
        if term.field != "sys_created_on":
            return _UNBOUNDED
        if term.operator == "ISEMPTY":
            return math.inf, -math.inf
        if term.operator.startswith("RELATIVE"):
            first = last = terms.relative_moment(self._view, term.value)
        else:
            ends = term.value.split("@")[-2:]
            first, last = terms.moment(self._view, ends[0]), terms.moment(self._view, ends[-1])
        if first is None or last is None:
            return _UNBOUNDED
        return {
            **dict.fromkeys(("=", "BETWEEN", "ON"), (first, last)),
            **dict.fromkeys((">", "RELATIVEGT"), (first + 1, math.inf)),
            **dict.fromkeys((">=", "RELATIVEGE"), (first, math.inf)),
            **dict.fromkeys(("<", "RELATIVELT"), (-math.inf, last - 1)),
            **dict.fromkeys(("<=", "RELATIVELE"), (-math.inf, last)),
        }.get(term.operator, _UNBOUNDED)

    def _cost(self) -> tuple[int, int]:
        """Rows examined and daily shards opened, if `sys_created_on` has the only index that helps."""
        spans = self._spans or [_UNBOUNDED]
        bounds = (min(low for low, _ in spans), max(high for _, high in spans))
        within = f'FROM "{self._view.table}" WHERE sys_created_on BETWEEN ?1 AND ?2'
        counted = f'FROM "{self._view.table}"' if bounds == _UNBOUNDED else within
        ((rows, first, last),) = self._view.database.execute(
            f"SELECT (SELECT count(*) {counted}), "
            f"(SELECT min(sys_created_on) {within}), (SELECT max(sys_created_on) {within})",
            bounds,
        )
        return rows, 0 if first is None else last // dates.DAY - first // dates.DAY + 1


def hidden(view: View) -> str:
    """SQL that is true for a row that the row ACL hides."""
    query = view.switches.hidden_rows.get(view.table)
    if query is None:
        return NONE
    owner = View(view.database, Switches(), replace(view.request))
    return f"coalesce({Selection(owner, query).where}, 0)"


def _join(word: str, tests: list[str]) -> str:
    """A balanced tree, since SQLite refuses an expression that is more than 1,000 deep."""
    if len(tests) <= 16:
        return "(" + f" {word} ".join(tests) + ")"
    half = len(tests) // 2
    return f"({_join(word, tests[:half])} {word} {_join(word, tests[half:])})"
