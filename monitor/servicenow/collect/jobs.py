"""Works out which scheduled jobs serve which queue, and how many should."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from monitor.model.measures import QueueFacts
from monitor.model.snapshot import DEFAULT_QUEUE
from monitor.servicenow.api.groups import queue_key
from monitor.util import grouped
from monitor.util.clock import DAY, HOUR, Seconds, Timestamp
from monitor.util.memory import Memory, MemoryKey

# What says how many jobs a queue should have.
Basis: TypeAlias = Literal["registry", "nodes", "at least one"]

_OVERDUE = 15 * 60
_SOUND_STATES = ("", "0", "1", "2")  # ready, running, queued; Permanent Error has no published code
_RUNNING = "1"
_CUT_LENGTH = 40  # some instances are reported to cut a job's name here
_FRAMEWORK_JOB_IDS = ("d43002a443233110114b9c0d7ab8f291", "9dc04ab4eb0212100679ed9c425228cf")
_FLOW_QUEUE = "flow_engine"

_NAMED_IN_SCRIPT = re.compile(r"""(?:GlideEventManager|processDelegatedEvents)\\?\(\s*\\?['"]([^'"\\]+)""")
_DELEGATED = re.compile(r"""processDelegatedEvents(?!\\?\(\s*\w)""")  # a variable may name any queue
_DEFAULT_JOB = re.compile(r"events process(?: \d+)?")
_FLOW_JOB = re.compile(r"flow engine .*event handler")
_FLOW_ENTRY = re.compile(r"flow_engine\.\[.*\]")


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    state: str
    next_action: Timestamp | None
    system_id: str
    job_id: str
    context: str

    @property
    def template(self) -> bool:
        """Whether it is a parent such as ALL NODES, which never runs but is copied to each node."""
        return self.system_id.upper().endswith(" NODES")

    @property
    def of_framework(self) -> bool:
        return self.job_id in _FRAMEWORK_JOB_IDS

    @property
    def known_by_script_alone(self) -> bool:
        name = self.name.lower()
        return "events process" not in name and bool(_NAMED_IN_SCRIPT.search(self.context))

    def overdue_for(self, now: Timestamp) -> Seconds:
        """Returns how far it is past its next run, if far. That time does not move while the job runs."""
        past = 0 if self.next_action is None else now - self.next_action
        return past if past > _OVERDUE else 0

    def failing(self, now: Timestamp) -> bool:
        return bool(self.overdue_for(now)) or self.state not in _SOUND_STATES

    def serves(self, known: Collection[str]) -> list[str]:
        """Returns its queue, if any. A name that was cut short may fit several of the `known` queues."""
        name = self.name.strip().lower()
        if named := _NAMED_IN_SCRIPT.search(self.context):
            return [queue_key(named[1])]
        if _DEFAULT_JOB.fullmatch(name) or _DELEGATED.search(self.context):
            return [DEFAULT_QUEUE]
        if _FLOW_JOB.match(name):
            return [_FLOW_QUEUE]
        spelt = name.replace(" ", "_")
        names = [(queue, each) for queue in known for each in _job_names(queue)]
        if fitting := (
            [queue for queue, each in names if each == spelt]
            or [queue for queue, each in names if each[:_CUT_LENGTH].rstrip("_") == spelt]
        ):
            return fitting
        if name.startswith("events process "):
            return [registry_key(name.removeprefix("events process "))]
        return [spelt.removesuffix("_events_process")] if name.endswith(" events process") else []


def _job_names(queue: str) -> tuple[str, str]:
    spelt = queue.replace(" ", "_")
    return f"events_process_{spelt}", f"{spelt}_events_process"


@dataclass(frozen=True, slots=True)
class Provision:
    """How many jobs the processing framework was asked to make for a queue, and says that it made."""

    queue: str
    requested: int
    actual: int | None
    failed: bool


@dataclass(frozen=True)
class Acceptance:
    """A user's statement that a queue needs no more than this many jobs."""

    jobs: int
    at: Timestamp


@dataclass
class JobHistory:
    """What earlier checks found of the jobs. It shows a loss that no table of the instance does."""

    short: dict[str, Basis] = field(default_factory=dict)  # the queues that lacked jobs, and by what basis
    known_by_script: Annotated[int, Field(alias="known by script")] = 0
    # By queue, when it last had each number of jobs. A shortfall is not recorded, so it lasts.
    seen: dict[str, list[tuple[int, Timestamp]]] = field(default_factory=dict)
    accepted: dict[str, Acceptance] = field(default_factory=dict)  # those that `seen` already follows

    def usual(self, queue: str) -> int:
        """Returns the number of jobs that the queue had all week."""
        return min((count for count, _ in self.seen.get(queue, ())), default=0)

    def record(self, queue: str, jobs: int, now: Timestamp) -> None:
        if jobs >= self.usual(queue):
            recent = {count: at for count, at in self.seen.get(queue, ()) if now - at < 7 * DAY}
            self.seen[queue] = list((recent | {jobs: now - now % HOUR}).items())  # saved once an hour

    def follow(self, accepted: dict[str, Acceptance]) -> None:
        """Lowers the usual number of each queue for which a user has newly accepted one."""
        for queue, each in accepted.items():
            if each != self.accepted.get(queue):
                self.seen[queue] = [(min(each.jobs, self.usual(queue)), each.at)]
        self.accepted = accepted


JOB_HISTORY = MemoryKey("jobs", JobHistory)
# A record of its own, so that a check that is under way does not overwrite what a user accepts meanwhile.
ACCEPTED_JOBS = MemoryKey("accepted jobs", dict[str, Acceptance])


def accept(memory: Memory, queue: str, jobs: int, now: Timestamp) -> None:
    """From the next check, expects no more than this many jobs of the queue."""
    memory.remember(ACCEPTED_JOBS, memory.recall(ACCEPTED_JOBS) | {queue_key(queue): Acceptance(jobs, now)})


def registry_key(name: str) -> str:
    """Returns the queue of a registry entry. The flow queue has entries such as `flow_engine.[0-9]`."""
    key = queue_key(name)
    return _FLOW_QUEUE if _FLOW_ENTRY.fullmatch(key) else key


def count_jobs(
    jobs: Iterable[Job],
    provisions: Iterable[Provision] | None,
    *,
    nodes: int | None,
    queues: Collection[str],
    behind: Collection[str],
    now: Timestamp,
    history: JobHistory,
) -> dict[str, QueueFacts]:
    """Counts each queue's jobs, and records the counts and shortfalls in `history`.

    `queues` are those that hold events, and `behind` those among them where events are kept waiting.
    """
    registry = grouped(provisions or (), attrgetter("queue"))
    lacking = {name for name, answer in (("nodes", nodes), ("registry", provisions)) if answer is None}
    unseen = (queue for queue, basis in history.short.items() if basis in lacking)
    had_jobs = filter(history.usual, history.seen)
    serving: dict[str, list[Job]] = {queue: [] for queue in (DEFAULT_QUEUE, *registry, *unseen, *had_jobs)}
    known = {*queues, *serving}
    for job in jobs:
        for queue in job.serves(known):
            serving.setdefault(queue, []).append(job)

    facts, short = {}, {}
    for queue, found in serving.items():
        running = [job for job in found if not job.template]
        count, usual = len(running), history.usual(queue)
        history.record(queue, count, now)
        entries = registry.get(queue, [])
        if not (found or usual or queue == DEFAULT_QUEUE or queue in behind):
            count = sum(entry.actual or 0 for entry in entries)  # other providers name their jobs freely
        missing = _missing(queue, found, count, entries, nodes)
        basis = _basis(queue, found, registered=bool(entries), registry_read=provisions is not None)
        earlier = history.short.get(queue)
        if earlier in lacking:  # losing the table that showed a shortfall does not end it
            short[queue] = basis = earlier
        elif basis in lacking and (missing or earlier == "at least one"):
            short[queue] = basis = "at least one"  # what showed without the table can end without it
        elif missing:
            short[queue] = basis
        shortfall = max(missing, usual - count)
        facts[queue] = QueueFacts(
            jobs=count,
            jobs_failing=sum(job.failing(now) for job in running),
            jobs_missing=None if basis in lacking and not shortfall else shortfall,
            usual_jobs=usual if usual - count > missing else 0,
            long_runs=tuple(
                run for job in running if job.state == _RUNNING and (run := job.overdue_for(now))
            ),
        )
    history.short = short
    return facts


def _missing(queue: str, jobs: list[Job], count: int, entries: list[Provision], nodes: int | None) -> int:
    """How many jobs the queue lacks by the registry, or else by the nodes."""
    if entries:
        missing = _short_of_request(entries, count)
    elif queue == DEFAULT_QUEUE and _one_per_node(jobs):
        missing = (nodes or 1) - count
    else:
        missing = int(bool(jobs)) - count  # a template with no children lacks one
    return max(missing, int(queue == DEFAULT_QUEUE and not count), 0)


def _basis(queue: str, jobs: list[Job], *, registered: bool, registry_read: bool) -> Basis:
    if registered or (not registry_read and any(job.of_framework for job in jobs)):
        return "registry"
    return "nodes" if queue == DEFAULT_QUEUE and _one_per_node(jobs) else "at least one"


def _short_of_request(entries: list[Provision], count: int) -> int:
    requested = sum(entry.requested for entry in entries)
    made = sum(entry.requested if entry.actual is None else entry.actual for entry in entries)
    return max(requested - min(count, made), any(entry.failed for entry in entries))


def _one_per_node(jobs: list[Job]) -> bool:
    """Whether the default queue follows the delegator model. One job on no node in particular does not."""
    if any(job.of_framework for job in jobs):
        return False
    return not jobs or any(job.system_id or "processDelegatedEvents" in job.context for job in jobs)
