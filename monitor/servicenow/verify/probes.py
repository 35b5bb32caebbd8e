"""Proves that an instance honours conditions, by asking about known rows, the witnesses.

A condition and its opposite can never both hold for a row, and one of them must. If both do, the platform is
dropping the condition; if neither does, it is answering with nothing.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from monitor.model.message import joined, message
from monitor.queries.grammar import Term, is_script, terms_of
from monitor.queries.query import literal
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.api.events import CREATED, TABLE
from monitor.servicenow.api.profile import Witness
from monitor.servicenow.api.replies import ignoring, range_acl, table_acl
from monitor.servicenow.api.results import time_in
from monitor.util.clock import Seconds, Timestamp
from monitor.util.locale import N_

_RECENT: Seconds = 3600
_TRIED = 20  # an ACL may remove some rows from the page
ANY_TIME = "2001-01-01 00:00:00"
_LAST_TIME = "9999-01-01 00:00:00"
_PAIRS = (("=", "!="), ("<", ">="), (">", "<="), ("LIKE", "NOT LIKE"))
_FIELD_PAIRS = (("LT_FIELD", "GT_OR_EQUALS_FIELD"), ("GT_FIELD", "LT_OR_EQUALS_FIELD"))


@dataclass(frozen=True)
class Probe:
    field: str
    condition: str
    opposite: str
    unless_empty: tuple[str, ...] = ()  # the fields that make both false when they are empty
    exhaustive: bool = True  # whether one of the two must hold

    @classmethod
    def of_column(cls, name: str) -> "Probe":
        return cls(name, f"{name}ISEMPTY", f"{name}ISNOTEMPTY")

    @property
    def never(self) -> str:
        return f"{self.condition}^{self.opposite}"

    @property
    def always(self) -> str:
        if not self.exhaustive:
            return f"{self.field}ISEMPTY^OR{self.field}ISNOTEMPTY"
        return "^OR".join([self.condition, self.opposite, *(f"{name}ISEMPTY" for name in self.unless_empty)])


def prove(client: Client, table: str, query: str, fields: Iterable[str], now: Timestamp) -> bool:
    """Raises `ReadError` unless the filter's terms and the fields work. False if the table has no rows."""
    terms = terms_of(query)
    names = dict.fromkeys([*(name for term in terms for name in term.fields), *fields])
    probes = [Probe.of_column(name) for name in names]
    probes += dict.fromkeys(probe for term in terms for probe in _probes_of(term))
    witness = _witness(client, table, now)
    if witness is None:
        return False
    if holds(client, table, [witness], probes):
        return True
    if not client.count(table, witness.where()):
        mend = message("If this lasts, run doctor: the instance may read times in another zone.")
        raise ReadError.of(
            "unproven",
            message("A row of %(table)s could not be found again to test the filter on.", table=table),
            mend,
        )
    while len(probes) > 1:  # to the first that fails
        half = len(probes) // 2
        probes = probes[half:] if holds(client, table, [witness], probes[:half]) else probes[:half]
    raise _unproven(table, probes[0], dropped=client.count(table, witness.where(probes[0].never)) > 0)


def holds(client: Client, table: str, witnesses: Sequence[Witness], probes: Sequence[Probe]) -> bool:
    """Whether what is always true finds the first witness, and what is never true does not find the last.

    With two witnesses, one request asks both: the reply must hold one row, created when the first was.
    """
    first, last = witnesses[0], witnesses[-1]

    def always(batch: Sequence[Probe]) -> str:
        return first.where(*(probe.always for probe in batch))

    def never(batch: Sequence[Probe]) -> str:
        return "^NQ".join(last.where(probe.never) for probe in batch)

    def both(batch: Sequence[Probe]) -> str:
        return f"{never(batch)}^NQ{always(batch)}"  # in this order, it also fails if ^NQ is ignored

    def finds_first(query: str) -> bool:
        if first.created is None:
            return client.count(table, query) > 0
        groups = client.stats(table, query, wanted=[("min", CREATED)])
        return [(group.count, group.time("min", CREATED)) for group in groups] == [(1, first.created)]

    def passes(batch: Sequence[Probe]) -> bool:
        if table == TABLE and not client.profile.unions:
            return finds_first(always(batch)) and (len(probes) > 1 or not client.count(table, never(batch)))
        if last is first or first.created is None:
            return not client.count(table, never(batch)) and finds_first(always(batch))
        return finds_first(both(batch))

    return all(client.in_batches(probes or [Probe.of_column("sys_id")], both, passes))


def prove_none_hidden(client: Client, table: str, query: str, counted: int) -> None:
    """Raises if the Aggregate API's count, just taken, left out rows that an ACL hides.

    The Table API counts before ACLs. Its count is taken between two of the other's, since rows come and go.
    """
    try:
        page = client.rows(table, query, fields=["sys_id"], limit=1)
    except ReadError as error:
        if error.failure.kind == "forbidden":  # the account may count rows that it may not list
            return
        raise
    if page.total is None or page.total <= counted or (page.rows and not counted):
        return
    if page.total > (counted := client.count(table, query)):
        text = message(
            "An ACL hides rows of %(table)s: of %(total)s that match, the account counts %(counted)s.",
            table=table,
            total=page.total,
            counted=counted,
        )
        raise ReadError.of("unproven", text, open_mend(table))


def open_mend(table: str) -> str:
    return joined([table_acl(table), message("Exempt the role from data filters.")])


def _probes_of(term: Term) -> Iterator[Probe]:
    """With the term's own value where possible, since a script that fails also gets a term dropped."""
    name, operator, value = term.field, term.operator, term.value.strip()

    def pair(one: str, other: str, operand: str, *also: str) -> Probe:
        return Probe(name, f"{name}{one}{operand}", f"{name}{other}{operand}", (name, *also))

    if both := next((both for both in _PAIRS if operator in both), None):
        if value not in ("", "NULL"):
            yield pair(both[0], both[1], value)
        if "<" in both[0] + both[1] and re.match("[A-Za-z]", value) and not is_script(value):
            # Compared with a word, every date is greater. No text is both after a letter and before a digit.
            before = f"{name}<{_LAST_TIME}^OR{name}ISEMPTY"
            yield Probe(name, f"{name}>{value}", before, (name,), exhaustive=False)
    elif both := next((both for both in _FIELD_PAIRS if operator in both), None):
        yield pair(both[0], both[1], value, *term.fields[1:])
    elif operator in ("IN", "NOT IN") and is_script(value):
        yield pair("IN", "NOT IN", value)
    elif operator in ("STARTSWITH", "ENDSWITH", "CONTAINS"):
        yield pair("LIKE", "NOT LIKE", value)
    elif operator in ("BETWEEN", "ON", "NOTON"):
        yield from (pair("<", ">=", end) for end in value.split("@")[-2:])
    elif operator.startswith("RELATIVE") or operator in ("DATEPART", "MORETHAN", "LESSTHAN"):
        yield pair("<", ">=", ANY_TIME)


def _witness(client: Client, table: str, now: Timestamp) -> Witness | None:
    for query in (f"{CREATED}>={literal(now - _RECENT)}", ""):
        with ignoring("forbidden"):
            rows = client.rows(table, query, fields=["sys_id", CREATED], limit=_TRIED, count=False).rows
            if rows and rows[0].get("sys_id"):
                return Witness(rows[0]["sys_id"], time_in(rows[0].get(CREATED, ""), CREATED))
    # The account may count rows that it may not list. Then the table as a whole has to do.
    return Witness() if client.count(table, "") else None


def _unproven(table: str, probe: Probe, *, dropped: bool) -> ReadError:
    if not probe.unless_empty:
        text = message(
            N_("The instance ignores any condition on %(field)s: %(table)s seems to have no such field.")
            if dropped
            else N_(
                "The instance finds no rows for any condition on %(field)s: "
                "%(table)s seems to have no such field."
            ),
            field=probe.field,
            table=table,
        )
        return ReadError.of(
            "missing", text, message("Check its spelling: use the column's name, not its label.")
        )
    if not probe.exhaustive:
        text = message(
            "The instance cannot read the value that %(table)s.%(field)s is compared with.",
            table=table,
            field=probe.field,
        )
        return ReadError.of(
            "unproven", text, message("Write a time as YYYY-MM-DD HH:MM:SS in UTC, or use within.")
        )
    mend = joined([message("Check that the value suits the field."), range_acl(table)])
    if "javascript:" in probe.condition:
        mend = joined([mend, message("The instance may not allow this script in a query.")])
    return ReadError.of(
        "unproven",
        message(
            N_("The instance ignores the condition %(condition)s on %(table)s.")
            if dropped
            else N_("The instance finds no rows for the condition %(condition)s on %(table)s."),
            condition=probe.condition[:120],
            table=table,
        ),
        mend,
    )
