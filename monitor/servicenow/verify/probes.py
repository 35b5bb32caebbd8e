"""Proves that an instance honours a filter, by asking about a single row.

A condition and its opposite can never both hold for that row, and one of them must. If both do, the platform
is dropping the condition; if neither does, it is answering with nothing.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from monitor.queries.grammar import Term, terms_of
from monitor.queries.query import LONGEST_QUERY, encoded_length, equals, escape, is_script, literal
from monitor.servicenow.api.client import Client, ReadError
from monitor.util.clock import Seconds, Timestamp

_RECENT: Seconds = 3600
_TRIED = 20  # an ACL may remove some rows from the page
_ANY_TIME = "2001-01-01 00:00:00"
_LAST_TIME = "9999-01-01 00:00:00"
_PAIRS = (("=", "!="), ("<", ">="), (">", "<="), ("LIKE", "NOT LIKE"))
_FIELD_PAIRS = (("LT_FIELD", "GT_OR_EQUALS_FIELD"), ("GT_FIELD", "LT_OR_EQUALS_FIELD"))


@dataclass(frozen=True)
class _Probe:
    field: str
    condition: str
    opposite: str
    unless_empty: tuple[str, ...] = ()  # the fields that make both false when they are empty
    exhaustive: bool = True  # whether one of the two must hold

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
    probes = [_Probe(name, f"{name}ISEMPTY", f"{name}ISNOTEMPTY") for name in names]
    probes += dict.fromkeys(probe for term in terms for probe in _probes_of(term))
    witness = _witness(client, table, now)
    if witness is None:
        return False
    for batch in _batches(probes, witness):
        _try(client, table, witness, batch)
    return True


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
        text = f"An ACL hides rows of {table}: of {page.total:,} that match, the account counts {counted:,}."
        raise ReadError.of("unproven", text, open_mend(table))


def open_mend(table: str) -> str:
    return (
        f"Grant its role a read ACL on {table} with no condition or script, and exempt it from data filters."
    )


def _probes_of(term: Term) -> Iterator[_Probe]:
    """With the term's own value where possible, since a script that fails also gets a term dropped."""
    name, operator, value = term.field, term.operator, term.value.strip()

    def pair(one: str, other: str, operand: str, *also: str) -> _Probe:
        return _Probe(name, f"{name}{one}{operand}", f"{name}{other}{operand}", (name, *also))

    if both := next((both for both in _PAIRS if operator in both), None):
        if value not in ("", "NULL"):
            yield pair(both[0], both[1], value)
        if "<" in both[0] + both[1] and re.match("[A-Za-z]", value) and not is_script(value):
            # Compared with a word, every date is greater. No text is both after a letter and before a digit.
            before = f"{name}<{_LAST_TIME}^OR{name}ISEMPTY"
            yield _Probe(name, f"{name}>{value}", before, (name,), exhaustive=False)
    elif both := next((both for both in _FIELD_PAIRS if operator in both), None):
        yield pair(both[0], both[1], value, *term.fields[1:])
    elif operator in ("IN", "NOT IN") and is_script(value):
        yield pair("IN", "NOT IN", value)
    elif operator in ("STARTSWITH", "ENDSWITH", "CONTAINS"):
        yield pair("LIKE", "NOT LIKE", value)
    elif operator in ("BETWEEN", "ON", "NOTON"):
        yield from (pair("<", ">=", end) for end in value.split("@")[-2:])
    elif operator.startswith("RELATIVE") or operator in ("DATEPART", "MORETHAN", "LESSTHAN"):
        yield pair("<", ">=", _ANY_TIME)


def _witness(client: Client, table: str, now: Timestamp) -> str | None:
    """A filter for one row, with its creation time so that only one shard is opened."""
    for query in (f"sys_created_on>={literal(now - _RECENT)}", ""):
        try:
            rows = client.rows(
                table, query, fields=["sys_id", "sys_created_on"], limit=_TRIED, count=False
            ).rows
        except ReadError as error:
            if error.failure.kind == "forbidden":
                continue
            raise
        if rows and rows[0].get("sys_id"):
            created = rows[0].get("sys_created_on")
            return equals("sys_id", rows[0]["sys_id"]) + (
                f"^sys_created_on={escape(created)}" if created else ""
            )
    # The account may count rows that it may not list. Then the table as a whole has to do.
    return "" if client.count(table, "") else None


def _batches(probes: list[_Probe], witness: str) -> Iterator[list[_Probe]]:
    batch: list[_Probe] = []
    for probe in probes:
        if batch and max(map(encoded_length, _queries(witness, [*batch, probe]))) > LONGEST_QUERY:
            yield batch
            batch = []
        batch.append(probe)
    if batch:
        yield batch


def _queries(witness: str, probes: list[_Probe]) -> tuple[str, str]:
    start = f"{witness}^" if witness else ""
    return "^NQ".join(start + probe.never for probe in probes), start + "^".join(p.always for p in probes)


def _try(client: Client, table: str, witness: str, probes: list[_Probe]) -> None:
    never, always = _queries(witness, probes)
    if client.count(table, never):
        culprit = _find(client, table, witness, probes, dropped=True)
        raise _unproven(table, culprit, "ignores")
    if client.count(table, always):
        return
    if not client.count(table, witness):
        mend = "If this lasts, run doctor: the instance may read times in another zone."
        raise ReadError.of(
            "unproven", f"A row of {table} could not be found again to test the filter on.", mend
        )
    raise _unproven(table, _find(client, table, witness, probes, dropped=False), "finds no rows for")


def _find(client: Client, table: str, witness: str, probes: list[_Probe], *, dropped: bool) -> _Probe:
    """The first that fails, by halving."""
    while len(probes) > 1:
        half = len(probes) // 2
        never, always = _queries(witness, probes[:half])
        failed = client.count(table, never) > 0 if dropped else client.count(table, always) == 0
        probes = probes[:half] if failed else probes[half:]
    return probes[0]


def _unproven(table: str, probe: _Probe, does: str) -> ReadError:
    if not probe.unless_empty:
        text = f"The instance {does} any condition on {probe.field}: {table} seems to have no such field."
        return ReadError.of("missing", text, "Check its spelling: use the column's name, not its label.")
    if not probe.exhaustive:
        text = f"The instance cannot read the value that {table}.{probe.field} is compared with."
        return ReadError.of("unproven", text, "Write a time as YYYY-MM-DD HH:MM:SS in UTC, or use within.")
    mend = (
        f"Grant the account's role query_range on {table}.{probe.field}, and check that the value suits it."
    )
    if "javascript:" in probe.condition:
        mend += " The instance may not allow this script in a query."
    return ReadError.of(
        "unproven", f"The instance {does} the condition {probe.condition[:120]} on {table}.", mend
    )
