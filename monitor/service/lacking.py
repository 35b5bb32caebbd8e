"""Finds all that the account is still to be granted, a table at a time, so that no lack hides another."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from monitor.model.explanation import TABLES as EXPLAINING
from monitor.model.snapshot import Failure
from monitor.queries.native_alerts import CONFIGURATIONS, INTERVAL_END, STATISTICS
from monitor.servicenow.api.client import Client, ReadError, Row
from monitor.servicenow.api.events import COLUMNS, TABLE, TIMES
from monitor.servicenow.api.profile import Witness
from monitor.servicenow.api.replies import REFUSALS, ignoring
from monitor.servicenow.collect import optional
from monitor.servicenow.explanation import OWN_COLUMNS
from monitor.servicenow.verify.probes import ANY_TIME, Probe, holds

Sampler = Callable[[str], Sequence[Row]]  # `sample` on one client, which may reuse earlier rows

SCOPES = "sys_scope"
SAMPLE = 10  # row ACLs apply after the limit, so one would be too few

_OF_CHANGE = ("event_name", "sys_scope", "sys_updated_by", "sys_updated_on")
FIELDS: Mapping[str, Sequence[str]] = {
    TABLE: (*COLUMNS, "claimed_by"),
    # A dot-walk takes the reference, and the column of the table that it refers to.
    **{table: [name.partition(".")[0] for name in names] for table, names in optional.COLUMNS.items()},
    "sys_node_type": ("schedulers",),
    "sysevent_queue": ("queue",),
    **{table: (*OWN_COLUMNS[kind], *_OF_CHANGE) for kind, table in EXPLAINING.items()},
    SCOPES: ("name",),
    CONFIGURATIONS: ("condition", "active"),
    "sys_user": ("user_name", "email", "active"),
    **dict.fromkeys(STATISTICS, (INTERVAL_END,)),
}
_COMPARED: Mapping[str, Sequence[str]] = {
    TABLE: TIMES,
    optional.JOBS: ("name", "job_context"),
    EXPLAINING["notifications"]: ("sys_updated_on",),
    **dict.fromkeys(STATISTICS, (INTERVAL_END,)),
}
_NEVER_EMPTY = (TABLE, optional.JOBS, optional.NODES, *EXPLAINING.values(), SCOPES)


@dataclass
class Lacking:
    tables: list[str] = field(default_factory=list)
    ranges: list[str] = field(default_factory=list)  # the tables on which comparisons fail
    fields: list[str] = field(default_factory=list)  # as `table.field`
    aggregates: Failure | None = None  # the Aggregate API's refusal of sysevent


def sample(client: Client, table: str) -> Sequence[Row]:
    """A few rows of a table, with those of the fields in use that the account may read."""
    return client.rows(table, "", fields=_fields(table), limit=SAMPLE, count=False).rows


def _fields(table: str) -> list[str]:
    return list(dict.fromkeys(["sys_id", *FIELDS.get(table, ())]))


def find_lacking(client: Client, sample_of: Sampler, tables_of_rules: Iterable[str]) -> Lacking:
    """Raises `ReadError` on any failure but a refusal."""
    lacking = Lacking()
    for table in dict.fromkeys([*FIELDS, *tables_of_rules]):
        try:
            rows = sample_of(table)
            is_closed = not rows and (table in _NEVER_EMPTY or _counts_rows(client, table))
        except ReadError as error:
            if not error.is_refusal:
                raise
            rows, is_closed = [], error.failure.kind == "forbidden"  # not every release has every table
        if is_closed:
            lacking.tables.append(table)
        if not rows:
            continue
        shown = {name for row in rows for name in row}
        lacking.fields += (f"{table}.{name}" for name in _fields(table) if name not in shown)
        compared = [name for name in _COMPARED.get(table, ()) if name in shown]
        if compared and not _compares(client, table, compared, Witness(rows[0].get("sys_id", ""))):
            lacking.ranges.append(table)
    if TABLE not in lacking.tables:
        lacking.aggregates = _refusal_of_aggregates(client)
    return lacking


def _refusal_of_aggregates(client: Client) -> Failure | None:
    try:
        client.aggregate(TABLE, "sys_id=0", (), ())
    except ReadError as error:
        if not error.is_refusal:
            raise
        return error.failure
    return None


def _counts_rows(client: Client, table: str) -> bool:
    """Whether the table has rows. The count is taken before ACLs."""
    return bool(client.rows(table, "", fields=["sys_id"], limit=1).total)


def _compares(client: Client, table: str, fields: Sequence[str], row: Witness) -> bool:
    probes = [Probe(name, f"{name}>={ANY_TIME}", f"{name}<{ANY_TIME}", (name,)) for name in fields]
    with ignoring(*REFUSALS):
        return all(holds(client, table, [row], [probe]) for probe in probes)
    return False
