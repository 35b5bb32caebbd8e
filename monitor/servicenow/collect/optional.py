"""Reads the tables that the monitor can do without: jobs, nodes, the queue registry and upgrades."""

from collections.abc import Sequence

from monitor.model.message import message
from monitor.servicenow.api.client import Client
from monitor.servicenow.api.errors import ReadError
from monitor.servicenow.api.groups import DAY
from monitor.servicenow.api.results import Row, no_such_field, number_in, time_in
from monitor.servicenow.collect.jobs import Job, Provision, registry_key
from monitor.util.clock import Timestamp

JOBS = "sys_trigger"
NODES = "sys_cluster_state"
REGISTRY = "sysevent_queue_config"
UPGRADES = "sys_upgrade_history"

WITHOUT = {
    JOBS: message("jobs, jobs_failing and jobs_missing are not measured"),
    NODES: message("nodes is not measured, and one job is enough for the default queue"),
    REGISTRY: message("jobs that the processing framework failed to make go unnoticed"),
    UPGRADES: message("an upgrade is not named as a cause"),
}

_MOST_ROWS = 2000
_LONGEST_UPGRADE = 2 * DAY  # an older one with no end was abandoned
_BY_NAME = ("nameLIKEevents process", "nameLIKEEvent Handler")
_BY_SCRIPT = "job_contextLIKEGlideEventManager^ORjob_contextLIKEprocessDelegatedEvents"
_ON_DEMAND = "2"  # the trigger_type of a job that is switched off: its next_action stays in the past
_OTHER_NAMES = "nameNOT LIKEevents process"


def read_jobs(client: Client, known_by_script: int = 0) -> list[Job]:
    """`known_by_script` is how many jobs the last check found by their script alone."""
    # A dropped term lets in too many jobs, which does no harm. An emptied one on the name leaves none.
    signs = (*_BY_NAME, f"{_OTHER_NAMES}^{_BY_SCRIPT}")
    query = "^NQ".join(f"nameISNOTEMPTY^{sign}" for sign in signs)
    needed = ("name", "state", "next_action", "system_id")
    rows = _rows(client, JOBS, query, needed, "job_id", "job_context", "trigger_type")
    jobs = [
        Job(
            name=row["name"],
            state=row["state"].strip(),
            next_action=time_in(row["next_action"], "next_action"),
            system_id=row["system_id"].strip(),
            job_id=row.get("job_id", ""),
            context=row.get("job_context", ""),
        )
        for row in rows
        if row.get("trigger_type") != _ON_DEMAND
    ]
    # Either jobs are gone, or the account can no longer see or search them.
    if not rows:
        _require_some_job(client, "^NQ".join((_OTHER_NAMES, *signs)))
    elif sum(job.known_by_script_alone for job in jobs) < known_by_script:
        _require_some_job(client, f"{_BY_SCRIPT}^ORjob_contextNOT LIKEGlideEventManager")
    return jobs


def _require_some_job(client: Client, query: str) -> None:
    if not client.rows(JOBS, query, fields=["name"], limit=10, count=False).rows:
        raise _blind(JOBS)


def count_nodes(client: Client) -> int:
    rows = _rows(client, NODES, "", ("status",), "schedulers", "node_type.schedulers")
    if not rows:
        raise _blind(NODES)
    online = [row for row in rows if row["status"].lower() == "online"]
    for row in online:
        if not row.get("schedulers") and "node_type.schedulers" not in row:
            raise no_such_field("sys_node_type" if "schedulers" in row else NODES, "schedulers")
    # A property that cannot be read from here says which of the two counts, so both must allow jobs.
    settings = ("schedulers", "node_type.schedulers")
    return sum(all(row.get(name, "").lower() in ("", "any") for name in settings) for row in online)


def read_registry(client: Client, *, in_use: bool) -> list[Provision]:
    """An instance that is known to use the framework has rows here."""
    rows = _rows(client, REGISTRY, "", ("status", "requested_jobs", "actual_jobs"), "queue_ref.queue")
    if in_use and not rows:
        raise _blind(REGISTRY)
    if any("queue_ref.queue" not in row for row in rows):
        raise no_such_field("sysevent_queue", "queue")
    provisions = []
    for row in rows:
        status = row["status"].lower()
        requested, actual = (number_in(row[name], name) for name in ("requested_jobs", "actual_jobs"))
        if row["queue_ref.queue"] and status != "inactive":
            queue, made = registry_key(row["queue_ref.queue"]), None if actual is None else int(actual)
            provisions.append(Provision(queue, int(requested or 0), made, failed=status == "error"))
    return provisions


def is_upgrading(client: Client, now: Timestamp) -> bool:
    query = "upgrade_startedISNOTEMPTY^upgrade_finishedISEMPTY"
    rows = _rows(client, UPGRADES, query, ("upgrade_started", "upgrade_finished"))
    starts = (time_in(r["upgrade_started"], "upgrade_started") for r in rows if not r["upgrade_finished"])
    return any(start is not None and now - start < _LONGEST_UPGRADE for start in starts)


def _rows(client: Client, table: str, query: str, needed: Sequence[str], *helpful: str) -> Sequence[Row]:
    rows = client.rows(table, query, fields=[*needed, *helpful], limit=_MOST_ROWS, count=False).rows
    if len(rows) == _MOST_ROWS:
        mend = message(
            "Grant the account's role query_range on %(table)s.*, so that the filter is honoured.",
            table=table,
        )
        raise ReadError.of(
            "unproven",
            message("The instance returned too many rows of %(table)s to read whole.", table=table),
            mend,
        )
    for name in needed:
        if any(name not in row for row in rows):
            raise no_such_field(table, name)
    return rows


def _blind(table: str) -> ReadError:
    mend = message(
        "Grant its role read and query_range ACLs on %(table)s and %(table)s.*, with no condition or script.",
        table=table,
    )
    return ReadError.of("unproven", message("The account sees no rows in %(table)s.", table=table), mend)
