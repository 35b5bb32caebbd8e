"""Doctor's steps on the account: the optional tables that it lacks, and the columns that it should lack."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from monitor.model.explanation import TABLES as EXPLAINING
from monitor.queries.native_alerts import CONFIGURATIONS
from monitor.queries.query import equals
from monitor.service.doctor.steps import Step, attempt, failed
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.api.events import TABLE
from monitor.servicenow.api.replies import UNREACHABLE
from monitor.servicenow.api.results import require_fields
from monitor.servicenow.collect import optional
from monitor.util.clock import Clock
from monitor.util.units import plural

_SAMPLE = 10  # row ACLs apply after the limit, so one would be too few
_SCOPES = "sys_scope"
_SENSITIVE = {
    TABLE: ("parm1", "parm2", "uri"),
    EXPLAINING["script_actions"]: ("script", "condition_script"),
}
_WITHOUT = {
    **optional.WITHOUT,
    **{
        table: f"`explain` and alerts give only a link to an event's {kind.replace('_', ' ')}"
        for kind, table in EXPLAINING.items()
    },
    _SCOPES: "`explain` shows a scope's id in place of its name",
    CONFIGURATIONS: "`rules import` cannot bring in the instance's own alerts",
}


def optional_tables(client: Client, clock: Clock) -> Iterator[Step]:
    uses_framework = False

    def jobs() -> str:
        nonlocal uses_framework
        found = [job for job in optional.read_jobs(client) if not job.template]
        uses_framework = any(job.of_framework for job in found)
        return f"{plural(len(found), 'event job')}."

    def registry() -> str:
        return f"{plural(len(optional.read_registry(client, in_use=uses_framework)), 'framework queue')}."

    def upgrades() -> str:
        running = optional.is_upgrading(client, client.instance_time or clock())
        return "An upgrade is running." if running else "No upgrade is running."

    of_change = ("sys_id", "event_name", "sys_scope", "sys_updated_by", "sys_updated_on")
    reads: dict[str, Callable[[], str]] = {
        optional.JOBS: jobs,
        optional.NODES: lambda: f"{plural(optional.count_nodes(client), 'active node')}.",
        optional.REGISTRY: registry,
        optional.UPGRADES: upgrades,
        **{table: partial(_sample, client, table, of_change) for table in EXPLAINING.values()},
        _SCOPES: partial(_sample, client, _SCOPES, ["name"]),
        CONFIGURATIONS: partial(_sample, client, CONFIGURATIONS, ["sys_id"]),
    }
    for table, read in reads.items():
        yield attempt("Optional tables", table, read, without=_WITHOUT[table])


def _sample(client: Client, table: str, fields: Sequence[str]) -> str:
    rows = client.rows(table, "", fields=fields, limit=_SAMPLE, count=False).rows
    if not rows:
        mend = f"If it has some, grant the account's role a read ACL on {table}."
        raise ReadError.of("unproven", f"The account sees no rows in {table}.", mend)
    require_fields(table, rows, fields)
    return "The account sees its rows."


def sensitive_columns(client: Client) -> Iterator[Step]:
    """Warns of columns that can hold secrets and that the account may read. No value of one is fetched."""
    for table, columns in _SENSITIVE.items():
        step = partial(Step, "Secrets", table)
        try:
            readable = [column for column in columns if _is_readable(client, table, column)]
        except ReadError as error:
            if error.failure.kind in UNREACHABLE:
                yield failed("Secrets", table, error.failure)
            yield step("skipped", f"Not tested. {error.failure.text}")
            continue
        if readable:
            detail = (
                f"The account can read {', '.join(readable)}, which can hold secrets. "
                "The monitor never fetches them, but whoever has its password could."
            )
            yield step(
                "warning", detail, "Add a read ACL on each that requires a role which the account lacks."
            )
        else:
            yield step("ok", f"The account cannot read {', '.join(columns)}.")


def _is_readable(client: Client, table: str, column: str) -> bool:
    """Whether a filter on the column is honoured, which takes the same right as reading it."""

    def ids(query: str) -> list[str]:
        try:
            rows = client.rows(table, query, fields=["sys_id"], limit=_SAMPLE, count=False).rows
        except ReadError as error:
            if error.failure.kind not in ("forbidden", "missing"):
                raise
            return []
        return [row["sys_id"] for row in rows if row.get("sys_id")]

    if not (some := ids("")):
        return False
    # One of the two holds. A term that is dropped finds the row both times, and a refused one neither.
    row = equals("sys_id", some[0])
    return bool(ids(f"{row}^{column}ISEMPTY")) != bool(ids(f"{row}^{column}ISNOTEMPTY"))
