"""Adds jobs, nodes, the queue registry and upgrades to a snapshot. A check can do without each."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from monitor.model.measures import QueueFacts, Tally, measures_from
from monitor.model.message import Text, joined, message
from monitor.model.snapshot import Snapshot
from monitor.servicenow.api.client import ReadError
from monitor.servicenow.collect import optional
from monitor.servicenow.collect.attempt import Attempt
from monitor.servicenow.collect.jobs import ACCEPTED_JOBS, JOB_HISTORY, count_jobs
from monitor.servicenow.collect.waits import NOTICEABLE
from monitor.util.clock import Clock, Timestamp
from monitor.util.memory import MemoryKey

T = TypeVar("T")

_UPGRADE_BELIEVED = 3600
_MEASURES = frozenset(measures_from("jobs", "nodes"))


@dataclass(frozen=True)
class _Upgrade:
    at: Timestamp | None = None  # when one was last seen running


@dataclass(frozen=True)
class _Refusal:
    until: Timestamp  # the table is not asked for before this
    why: Text


_UPGRADE = MemoryKey("upgrade", _Upgrade)
_REFUSALS = MemoryKey("lacking", dict[str, _Refusal])  # by table


class Surroundings:
    """`budget` is the number of requests that the whole check should stay within."""

    def __init__(self, attempt: Attempt, clock: Clock, budget: int) -> None:
        self._attempt = attempt
        self._clock = clock
        self._budget = budget
        self._unknown: set[str] = set()
        self._absent: set[str] = set()
        self._refusals = attempt.memory.recall(_REFUSALS)

    def add_to(self, snapshot: Snapshot) -> Snapshot:
        """For a snapshot whose queues are in lower case."""
        behind = {queue for queue, names in snapshot.events.items() if any(map(_is_behind, names.values()))}
        facts, nodes = self._read_jobs(set(snapshot.events), behind)
        troubled = behind or any(each.jobs_failing or each.jobs_missing for each in facts.values())
        upgrading = bool(troubled) and self._read_upgrading()
        self._attempt.memory.remember(_REFUSALS, self._refusals)
        for queue, measured in snapshot.facts.items():
            facts[queue] = replace(facts.get(queue, QueueFacts()), max_delay=measured.max_delay)
        unknown = snapshot.unknown | self._unknown
        absent = ((snapshot.absent - _MEASURES) | self._absent) - unknown
        return replace(
            snapshot, facts=facts, nodes=nodes, upgrading=upgrading, unknown=unknown, absent=absent
        )

    def _read_jobs(self, queues: set[str], behind: set[str]) -> tuple[dict[str, QueueFacts], int]:
        attempt, client = self._attempt, self._attempt.client
        if attempt.pace.light and attempt.requests + 3 > self._budget:
            self._unknown.update(_MEASURES)
            attempt.problems.append(message("Jobs and nodes were left out too."))
            return {}, 0
        history = attempt.memory.recall(JOB_HISTORY)
        read_jobs = partial(optional.read_jobs, client, history.known_by_script)
        jobs = self._optional(optional.JOBS, read_jobs, *measures_from("jobs"))
        nodes = self._optional(optional.NODES, partial(optional.count_nodes, client), *measures_from("nodes"))
        if jobs is None:
            return {}, nodes or 0
        in_use = any(job.of_framework for job in jobs) or "registry" in history.short.values()
        read_registry = partial(optional.read_registry, client, in_use=in_use)
        registry = self._optional(optional.REGISTRY, read_registry, "jobs_missing")
        self._absent.discard("jobs_missing")  # each queue's facts say so for themselves
        if "nodes" in self._unknown:
            self._unknown.add("jobs_missing")
        history.follow(attempt.memory.recall(ACCEPTED_JOBS))
        facts = count_jobs(
            jobs, registry, nodes=nodes, queues=queues, behind=behind, now=attempt.now, history=history
        )
        if "jobs_missing" not in self._unknown:
            history.known_by_script = sum(job.known_by_script_alone for job in jobs)
            attempt.memory.remember(JOB_HISTORY, history)
        return facts, nodes or 0

    def _read_upgrading(self) -> bool:
        """It only names a cause, so it is never the one request too many: the last answer then stands."""
        attempt = self._attempt
        if attempt.requests == self._budget:
            seen_at = attempt.memory.recall(_UPGRADE).at
            return seen_at is not None and attempt.now - seen_at < _UPGRADE_BELIEVED
        running = self._optional(
            optional.UPGRADES, partial(optional.is_upgrading, attempt.client, attempt.now)
        )
        if running is not None:
            attempt.memory.remember(_UPGRADE, _Upgrade(attempt.now if running else None))
        return bool(running)

    def _optional(self, table: str, read: Callable[[], T], *measures: str) -> T | None:
        """A table that the account lacks makes its measures absent. Refused twice, it is asked less often."""
        attempt = self._attempt
        lacking = self._refusals
        pause = min(4 * attempt.settings.interval, 3600)
        if table not in lacking or not 0 < lacking[table].until - self._clock() <= pause:
            if attempt.halted:
                self._unknown.update(measures)
                return None
            try:
                answer = read()
            except ReadError as error:
                if not error.is_refusal:
                    self._unknown.update(measures)
                    if measures or error.halts:  # rules go unjudged, which must not last in silence
                        attempt.errors.append(error)
                    else:
                        unread = message("%(table)s could not be read this time.", table=table)
                        attempt.problems.append(joined([unread, error.failure.whole]))
                    return None
                until = self._clock() + pause if table in lacking else 0
                lacking[table] = _Refusal(until, error.failure.whole)
            else:
                lacking.pop(table, None)
                return answer
        self._absent.update(measures)
        loss = message("Without %(table)s, %(loss)s.", table=table, loss=optional.WITHOUT[table])
        attempt.problems.append(joined([loss, lacking[table].why]))
        return None


def _is_behind(tally: Tally) -> bool:
    return max(tally.oldest_wait, tally.oldest_claim) > NOTICEABLE or tally.late > 0
