"""Reads the tables that the monitor can do without: jobs, nodes, the queue registry and upgrades."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from monitor.model.measures import QueueFacts, Tally, measures_from
from monitor.model.message import Text, joined, message
from monitor.model.snapshot import Snapshot
from monitor.servicenow.api.client import Client
from monitor.servicenow.api.replies import ReadError, range_acl, table_acl
from monitor.servicenow.api.results import Row, no_such_field, number_in, require_fields, time_in
from monitor.servicenow.collect.jobs import (
    ACCEPTED_JOBS,
    JOB_HISTORY,
    Job,
    Provision,
    count_jobs,
    registry_key,
)
from monitor.servicenow.collect.reading import Reading
from monitor.servicenow.collect.waits import NOTICEABLE
from monitor.util.clock import DAY, Clock, Timestamp
from monitor.util.memory import MemoryKey

T = TypeVar("T")

JOBS = "sys_trigger"
NODES = "sys_cluster_state"
REGISTRY = "sysevent_queue_config"
UPGRADES = "sys_upgrade_history"

# Of each table, the columns that every row must show, and then those that only help.
_NEEDED = {
    JOBS: ("name", "state", "next_action", "system_id"),
    NODES: ("status",),
    REGISTRY: ("status", "requested_jobs", "actual_jobs"),
    UPGRADES: ("upgrade_started", "upgrade_finished"),
}
_HELPFUL = {
    JOBS: ("job_id", "job_context", "trigger_type"),
    NODES: ("schedulers", "node_type.schedulers"),
    REGISTRY: ("queue_ref.queue",),
}
COLUMNS = {table: needed + _HELPFUL.get(table, ()) for table, needed in _NEEDED.items()}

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
_UPGRADE_BELIEVED = 3600
_MEASURES = frozenset(measures_from("jobs", "nodes"))


def read_jobs(client: Client, known_by_script: int = 0) -> list[Job]:
    """Reads the jobs that process events. The last check found `known_by_script` by their script alone."""
    # A dropped term lets in too many jobs, which does no harm. An emptied one on the name leaves none.
    signs = (*_BY_NAME, f"{_OTHER_NAMES}^{_BY_SCRIPT}")
    query = "^NQ".join(f"nameISNOTEMPTY^{sign}" for sign in signs)
    rows = _rows(client, JOBS, query)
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
    rows = _rows(client, NODES)
    if not rows:
        raise _blind(NODES)
    online = [row for row in rows if row["status"].lower() == "online"]
    for row in online:
        if not row.get("schedulers") and "node_type.schedulers" not in row:
            raise no_such_field("sys_node_type" if "schedulers" in row else NODES, "schedulers")
    # A property that cannot be read from here says which of the two counts, so both must allow jobs.
    return sum(all(row.get(name, "").lower() in ("", "any") for name in _HELPFUL[NODES]) for row in online)


def read_registry(client: Client, *, in_use: bool) -> list[Provision]:
    """Reads the queue registry. If it is known to be `in_use`, no rows mean that the account is denied."""
    rows = _rows(client, REGISTRY)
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
    rows = _rows(client, UPGRADES, "upgrade_startedISNOTEMPTY^upgrade_finishedISEMPTY")
    starts = (time_in(r["upgrade_started"], "upgrade_started") for r in rows if not r["upgrade_finished"])
    return any(start is not None and now - start < _LONGEST_UPGRADE for start in starts)


def _rows(client: Client, table: str, query: str = "") -> Sequence[Row]:
    rows = client.rows(table, query, fields=COLUMNS[table], limit=_MOST_ROWS, count=False).rows
    if len(rows) == _MOST_ROWS:
        text = message("The instance returned too many rows of %(table)s to read whole.", table=table)
        raise ReadError.of("unproven", text, range_acl(table))
    require_fields(table, rows, _NEEDED[table])
    return rows


def _blind(table: str) -> ReadError:
    mend = joined([table_acl(table), range_acl(table)])
    return ReadError.of("unproven", message("The account sees no rows in %(table)s.", table=table), mend)


@dataclass(frozen=True)
class _Upgrade:
    at: Timestamp | None = None  # when one was last seen running


@dataclass(frozen=True)
class _Refusal:
    until: Timestamp  # the table is not asked for before this
    why: Text


_UPGRADE = MemoryKey("upgrade", _Upgrade)
_REFUSALS = MemoryKey("lacking", dict[str, _Refusal])  # by table


class OptionalTables:
    """Reads the optional tables, keeping the whole check within `budget` requests."""

    def __init__(self, reading: Reading, clock: Clock, budget: int) -> None:
        self._reading = reading
        self._clock = clock
        self._budget = budget
        self._unknown: set[str] = set()
        self._absent: set[str] = set()
        self._refusals = reading.memory.recall(_REFUSALS)

    def add_to(self, snapshot: Snapshot) -> Snapshot:
        """Adds jobs, nodes and upgrades to a snapshot whose queue names are in lower case."""
        behind = {queue for queue, names in snapshot.events.items() if any(map(_is_behind, names.values()))}
        facts, nodes = self._read_jobs(set(snapshot.events), behind)
        troubled = behind or any(each.jobs_failing or each.jobs_missing for each in facts.values())
        upgrading = bool(troubled) and self._read_upgrading()
        self._reading.memory.remember(_REFUSALS, self._refusals)
        for queue, measured in snapshot.facts.items():
            facts[queue] = replace(facts.get(queue, QueueFacts()), max_delay=measured.max_delay)
        unknown = snapshot.unknown | self._unknown
        absent = ((snapshot.absent - _MEASURES) | self._absent) - unknown
        return replace(
            snapshot, facts=facts, nodes=nodes, upgrading=upgrading, unknown=unknown, absent=absent
        )

    def _read_jobs(self, queues: set[str], behind: set[str]) -> tuple[dict[str, QueueFacts], int]:
        reading, client = self._reading, self._reading.client
        if reading.pace.light and reading.requests + 3 > self._budget:
            self._unknown.update(_MEASURES)
            reading.problems.append(message("Jobs and nodes were left out too."))
            return {}, 0
        history = reading.memory.recall(JOB_HISTORY)
        jobs = self._optional(
            JOBS, partial(read_jobs, client, history.known_by_script), *measures_from("jobs")
        )
        nodes = self._optional(NODES, partial(count_nodes, client), *measures_from("nodes"))
        if jobs is None:
            return {}, nodes or 0
        in_use = any(job.of_framework for job in jobs) or "registry" in history.short.values()
        registry = self._optional(REGISTRY, partial(read_registry, client, in_use=in_use), "jobs_missing")
        self._absent.discard("jobs_missing")  # each queue's facts say so for themselves
        if "nodes" in self._unknown:
            self._unknown.add("jobs_missing")
        history.follow(reading.memory.recall(ACCEPTED_JOBS))
        facts = count_jobs(
            jobs, registry, nodes=nodes, queues=queues, behind=behind, now=reading.now, history=history
        )
        if "jobs_missing" not in self._unknown:
            history.known_by_script = sum(job.known_by_script_alone for job in jobs)
            reading.memory.remember(JOB_HISTORY, history)
        return facts, nodes or 0

    def _read_upgrading(self) -> bool:
        """Reads whether an upgrade is running, or repeats the last answer if the budget is spent."""
        reading = self._reading
        if reading.requests == self._budget:
            seen_at = reading.memory.recall(_UPGRADE).at
            return seen_at is not None and reading.now - seen_at < _UPGRADE_BELIEVED
        running = self._optional(UPGRADES, partial(is_upgrading, reading.client, reading.now))
        if running is not None:
            reading.memory.remember(_UPGRADE, _Upgrade(reading.now if running else None))
        return bool(running)

    def _optional(self, table: str, read: Callable[[], T], *measures: str) -> T | None:
        """Reads a table, or marks its measures absent or unknown. One refused twice is asked less often."""
        reading = self._reading
        lacking = self._refusals
        pause = min(4 * reading.settings.interval, 3600)
        if table not in lacking or not 0 < lacking[table].until - self._clock() <= pause:
            if reading.halted:
                self._unknown.update(measures)
                return None
            try:
                answer = read()
            except ReadError as error:
                if not error.is_refusal:
                    self._unknown.update(measures)
                    if measures or error.halts:  # rules go unjudged, which must not last in silence
                        reading.errors.append(error)
                    else:
                        unread = message("%(table)s could not be read this time.", table=table)
                        reading.problems.append(joined([unread, error.failure.whole]))
                    return None
                until = self._clock() + pause if table in lacking else 0
                lacking[table] = _Refusal(until, error.failure.whole)
            else:
                lacking.pop(table, None)
                return answer
        self._absent.update(measures)
        loss = message("Without %(table)s, %(loss)s.", table=table, loss=WITHOUT[table])
        reading.problems.append(joined([loss, lacking[table].why]))
        return None


def _is_behind(tally: Tally) -> bool:
    return max(tally.oldest_wait, tally.oldest_claim) > NOTICEABLE or tally.late > 0
