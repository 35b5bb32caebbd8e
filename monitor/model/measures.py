"""The measures that rules, gauges, notices and pages share: where each comes from, and how it is shown."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from monitor.util.clock import Seconds
from monitor.util.locale import N_, _, format_duration

Unit: TypeAlias = Literal["count", "seconds", "ratio"]
Values: TypeAlias = Mapping[str, float | None]  # None: unknown or absent

# The parts of a check that can fail, or be left out, on their own.
Read: TypeAlias = Literal[
    "unfinished",  # how many events are due, and the oldest
    "waits",  # since when they have waited, through a rotation too
    "created",
    "finished",  # how many events finished, and the latest
    "runs",  # every finished event, which counts alone do not give
    "starts",  # when each of those started
    "late",
    "jobs",
    "nodes",
]
_BUILDS_ON: dict[Read, Read] = {"waits": "unfinished", "runs": "finished", "starts": "runs", "late": "starts"}

# The lists on the instance that an alert can link to.
ListName: TypeAlias = Literal[
    "waiting", "claimed", "unfinished", "errors", "slowest", "late", "created", "finished", "jobs", "nodes"
]


@dataclass(slots=True, kw_only=True, unsafe_hash=True)  # only `tallying` changes one, while it counts
class Tally:
    """The events of one name in one queue, in figures that can be added up."""

    backlog: int = 0
    claimed: int = 0
    oldest_wait: Seconds = 0
    oldest_claim: Seconds = 0
    claimed_wait: Seconds = 0  # the longest time that a claimed event has been due; 0 if they are orphaned
    created: int = 0
    finished: int = 0
    errors: int = 0
    timed: int = 0  # the mean duration's divisor
    busy_time: Seconds = 0
    max_duration: Seconds = 0
    late: int = 0
    idle_for: Seconds | None = None  # None: none finished in the window

    @property
    def longest_wait(self) -> Seconds:
        return max(self.oldest_wait, self.claimed_wait)


@dataclass(frozen=True, slots=True, kw_only=True)
class QueueFacts:
    """What exists for a queue as a whole, and not for each event name."""

    max_delay: Seconds = 0
    jobs: int = 0
    jobs_failing: int = 0
    jobs_missing: int | None = 0  # None: absent, for want of the table that says how many to expect
    usual_jobs: int = 0  # how many it had all week, if it now has fewer
    long_runs: tuple[Seconds, ...] = ()  # of each job that has been running for over 15 minutes


_Addable = TypeVar("_Addable", Tally, QueueFacts)
# How the fields combine that do not add up.
_COMBINED_BY: dict[str, Callable[[Sequence[Any]], Any]] = {
    **dict.fromkeys(("oldest_wait", "oldest_claim", "claimed_wait", "max_duration", "max_delay"), max),
    "idle_for": lambda each: min((seconds for seconds in each if seconds is not None), default=None),
    "jobs_missing": lambda each: sum(filter(None, each)) or (None if None in each else 0),
    "long_runs": lambda each: sum(each, ()),
}


def combined(kind: type[_Addable], parts: Sequence[_Addable]) -> _Addable:
    """Adds up the tallies of several event names, or the facts of several queues."""
    if len(parts) < 2:
        return parts[0] if parts else kind()
    names = kind.__slots__
    columns = zip(names, zip(*map(attrgetter(*names), parts), strict=True), strict=True)
    return kind(**{name: _COMBINED_BY.get(name, sum)(column) for name, column in columns})


class Inputs(NamedTuple):
    """What the measures of a group of events are worked out from."""

    events: Tally
    queues: QueueFacts
    nodes: int
    window: Seconds


@dataclass(frozen=True)
class Measure:
    name: str
    unit: Unit
    scope: Literal["event", "queue", "instance"]  # the finest level at which it exists
    metric: str
    title: str
    meaning: str
    read: Read | None  # it is unknown if this fails; None if it is derived
    link: ListName
    columns: Collection[str] = ()  # of sysevent; it is absent without any of them
    derived_from: Collection[str] = ()  # it has no value when any of these measures has none
    value: Callable[[Inputs], float | None] | None = None  # by default, the field of the same name

    @property
    def gauge(self) -> str:
        return ("sysevent_" if self.scope == "instance" else "sysevent_queue_") + self.metric

    @cached_property
    def value_in(self) -> Callable[[Inputs], float | None]:
        return self.value or attrgetter(f"{'events' if self.scope == 'event' else 'queues'}.{self.name}")


def _per(part: float, whole: int) -> float:
    return part / whole if whole else 0


def _idle_for(of: Inputs) -> Seconds:
    return of.window if of.events.idle_for is None else min(of.events.idle_for, of.window)


def _utilization(of: Inputs) -> float | None:
    # An event that began before the window counts whole, so the sum can pass the capacity.
    return min(of.events.busy_time / (of.window * of.queues.jobs), 1) if of.queues.jobs else None


# fmt: off
MEASURES = {measure.name: measure for measure in (
    Measure("backlog", "count", "event", "backlog_events", N_("Backlog"),
            N_("Events that are due and unfinished"),
            read="unfinished", columns=["process_on"], link="waiting"),
    Measure("claimed", "count", "event", "claimed_events", N_("Claimed"),
            N_("Events of the backlog that are tied to a processor or node"),
            read="unfinished", columns=["state"], link="claimed"),
    Measure("waiting", "count", "event", "waiting_events", N_("Waiting"),
            N_("Events of the backlog that nothing has claimed"),
            read="unfinished", columns=["process_on", "state"], link="waiting",
            value=lambda of: of.events.backlog - of.events.claimed),
    Measure("oldest_wait", "seconds", "event", "oldest_wait_seconds", N_("Oldest wait"),
            N_("The longest time that a waiting event has been due"),
            read="waits", columns=["process_on"], link="waiting"),
    Measure("oldest_claim", "seconds", "event", "oldest_claim_seconds", N_("Oldest claim"),
            N_("Time since the least recently updated claim"),
            read="unfinished", columns=["state", "sys_updated_on"], link="claimed"),
    Measure("longest_wait", "seconds", "event", "longest_wait_seconds", N_("Longest wait"),
            N_("The longest time that an event has been due, whether waiting or in a processor's batch"),
            read=None, derived_from=["oldest_wait"], link="unfinished",
            value=lambda of: of.events.longest_wait),
    Measure("created", "count", "event", "created_events", N_("Created"),
            N_("Events created in the window"),
            read="created", columns=["sys_created_on"], link="created"),
    Measure("finished", "count", "event", "finished_events", N_("Finished"),
            N_("Events finished in the window, errors included"),
            read="finished", link="finished"),
    Measure("errors", "count", "event", "error_events", N_("Errors"),
            N_("Events that ended in error in the window"),
            read="finished", columns=["state"], link="errors"),
    Measure("error_ratio", "ratio", "event", "error_ratio", N_("Error ratio"),
            N_("The share of the finished events that ended in error"),
            read="finished", columns=["state"], link="errors",
            value=lambda of: _per(of.events.errors, of.events.finished)),
    Measure("avg_duration", "seconds", "event", "avg_duration_seconds", N_("Mean processing time"),
            N_("Mean processing time of the finished events"),
            read="runs", columns=["processing_duration"], link="slowest",
            value=lambda of: _per(of.events.busy_time, of.events.timed)),
    Measure("max_duration", "seconds", "event", "max_duration_seconds", N_("Longest processing time"),
            N_("Longest processing time among the finished events"),
            read="runs", columns=["processing_duration"], link="slowest"),
    Measure("busy_time", "seconds", "event", "busy_seconds", N_("Total processing time"),
            N_("Summed processing time of the finished events"),
            read="runs", columns=["processing_duration"], link="slowest"),
    Measure("late", "count", "event", "late_events", N_("Started late"),
            N_("Finished events that started more than late_after after they were due"),
            read="late", columns=["process_on", "processed"], link="late"),
    Measure("late_ratio", "ratio", "event", "late_ratio", N_("Late ratio"),
            N_("The share of the finished events that started late"),
            read=None, derived_from=["late", "finished"], link="late",
            value=lambda of: _per(of.events.late, of.events.finished)),
    Measure("idle_for", "seconds", "event", "idle_seconds", N_("Idle for"),
            N_("Time since an event last finished, at most the window"),
            read="finished", link="finished", value=_idle_for),
    Measure("max_delay", "seconds", "queue", "max_delay_seconds", N_("Worst delay"),
            N_("The longest time from due to start among the finished events"),
            read="starts", columns=["process_on", "processed"], link="late"),
    Measure("utilization", "ratio", "queue", "utilization_ratio", N_("Utilization"),
            N_("The share of the processors' time that the finished events took"),
            read=None, derived_from=["busy_time", "jobs"], link="slowest", value=_utilization),
    Measure("jobs", "count", "queue", "jobs", N_("Jobs"),
            N_("Scheduled jobs that serve the queue"),
            read="jobs", link="jobs"),
    Measure("jobs_failing", "count", "queue", "failing_jobs", N_("Failing jobs"),
            N_("Jobs of the queue that are in error or over 15 minutes overdue"),
            read="jobs", link="jobs"),
    Measure("jobs_missing", "count", "queue", "missing_jobs", N_("Missing jobs"),
            N_("How many fewer jobs serve the queue than expected"),
            read="jobs", link="jobs"),
    Measure("nodes", "count", "instance", "active_nodes", N_("Active nodes"),
            N_("Nodes of the instance that are online and run jobs"),
            read="nodes", link="nodes", value=lambda of: of.nodes),
)}
# fmt: on
_DERIVED = [each for each in MEASURES.values() if each.derived_from]


def measures_from(*reads: Read) -> list[str]:
    """Returns the measures that have no value without these reads, or those that build on them."""
    if later := [read for read, base in _BUILDS_ON.items() if base in reads and read not in reads]:
        return measures_from(*reads, *later)
    return [each.name for each in MEASURES.values() if each.read in reads]


def measures_needing(*columns: str) -> list[str]:
    """Returns the measures that have no value without these columns."""
    return [each.name for each in MEASURES.values() if any(name in each.columns for name in columns)]


def with_derived(measures: frozenset[str]) -> frozenset[str]:
    """Returns these measures, and those that are derived from any of them."""
    return measures | {each.name for each in _DERIVED if not measures.isdisjoint(each.derived_from)}


def unit_of(name: str) -> Unit:
    """Returns the unit of a measure, or of a table rule's figure such as `oldest` or `max(priority)`."""
    return MEASURES[name].unit if name in MEASURES else "seconds" if name == "oldest" else "count"


def title_of(name: str) -> str:
    """Returns the heading of a measure or a table rule's figure."""
    return _(MEASURES[name].title) if name in MEASURES else name.capitalize()


def format_value(name: str, value: float | None) -> str:
    """Writes a figure in human units: `20,063`, `13m 20s`, `5.2%` or `unknown`."""
    if value is None:
        return _("unknown")
    unit = unit_of(name)
    if unit == "seconds":
        return format_duration(value)
    if unit == "ratio":
        return f"{round(value * 100, 1):g}%"
    return f"{value:,.2f}".rstrip("0").rstrip(".")
