"""What one check measured on one instance."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from monitor.model.measures import MEASURES
from monitor.model.message import Text, joined
from monitor.util.clock import Seconds, Timestamp

DEFAULT_QUEUE = "default"
JOB_MEASURES = ("jobs", "jobs_failing", "jobs_missing")
DURATION_MEASURES = ("avg_duration", "max_duration", "busy_time")
DELAY_MEASURES = ("late", "max_delay")
BACKLOG_MEASURES = ("backlog", "claimed", "waiting", "oldest_wait", "oldest_claim")
FINISH_MEASURES = ("finished", "errors", "error_ratio", "idle_for", *DURATION_MEASURES, *DELAY_MEASURES)
_DERIVED_FROM = {
    "longest_wait": ("oldest_wait",),
    "late_ratio": ("late", "finished"),
    "utilization": ("busy_time", "jobs"),
}

# How the events were read: grouped by the Aggregate API, as rows, or as the Table API's counts alone.
Method: TypeAlias = Literal["aggregates", "rows", "counts"]

FailureKind: TypeAlias = Literal[
    "network",  # no connection, a broken one, TLS, a time-out or a gateway error
    "login",  # credentials refused, or not tried so as not to lock the account
    "forbidden",  # a role or ACL is missing
    "missing",  # no such table or field
    "throttled",  # 429 or 202, or still waiting out a Retry-After
    "cancelled",  # the platform's quota cut the query short
    "bad_reply",  # not whole, well-formed and of the expected shape
    "unproven",  # a filter was not honoured, or the account sees no rows
]


@dataclass(frozen=True, slots=True)
class Failure:
    """Why something could not be read, in words that are safe to show."""

    kind: FailureKind
    text: Text
    mend: Text = ""

    @property
    def whole(self) -> str:
        """The text and the mend as one, which can still be translated."""
        return joined([self.text, self.mend])

    def __str__(self) -> str:
        return str(self.whole)


@dataclass(frozen=True, slots=True, kw_only=True)
class Tally:
    """The events of one name in one queue, in figures that can be rolled up."""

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


@dataclass(frozen=True, slots=True, kw_only=True)
class QueueFacts:
    """What exists for a queue as a whole, and not for each event name."""

    max_delay: Seconds = 0
    jobs: int = 0
    jobs_failing: int = 0
    jobs_missing: int | None = 0  # None: absent, for want of the table that says how many to expect
    usual_jobs: int = 0  # how many it had all week, if it now has fewer
    long_runs: tuple[Seconds, ...] = ()  # of each job that has been running for over 15 minutes


@dataclass(frozen=True, slots=True, kw_only=True)
class TableQuestion:
    """What a table rule asks. Rules with equal questions share one request."""

    table: str
    query: str = ""
    within: Seconds | None = None
    time_field: str = "sys_created_on"
    by: tuple[str, ...] = ()
    figures: tuple[str, ...] = ("count",)  # also "oldest", "min(f)", "max(f)", "avg(f)" and "sum(f)"


@dataclass(frozen=True, slots=True)
class TableGroup:
    by: tuple[str, ...]  # the values of the question's `by` fields
    figures: Mapping[str, float | None]  # None: the rows hold no value for it


@dataclass(frozen=True, slots=True)
class TableAnswer:
    question: TableQuestion
    groups: tuple[TableGroup, ...] = ()  # those that have rows
    failure: Failure | None = None
    table_empty: bool = False  # or else a data filter hides every row, which looks the same


@dataclass(frozen=True, slots=True, kw_only=True)
class Snapshot:
    """A figure that is not mentioned is 0, unless its measure is `unknown` or `absent`."""

    time: Timestamp  # the instance's clock, or ours if it never answered
    window: Seconds
    events: Mapping[str, Mapping[str, Tally]] = field(default_factory=dict)  # by queue, then event name
    facts: Mapping[str, QueueFacts] = field(default_factory=dict)  # by queue
    nodes: int = 0
    upgrading: bool = False
    tables: tuple[TableAnswer, ...] = ()  # a question that was not asked has no answer here
    unknown: frozenset[str] = frozenset()  # measures whose read failed or was left out
    absent: frozenset[str] = frozenset()  # measures of an optional table that is missing or refused
    by_queue_only: frozenset[str] = frozenset()  # measures that are absent for single event names
    failure: Failure | None = None  # what failed the check
    problems: tuple[Text, ...] = ()  # what else a person should know, such as what the account lacks
    requests: int = 0
    method: Method = "aggregates"

    @property
    def complete(self) -> bool:
        return self.failure is None and not self.unknown

    @property
    def absent_somewhere(self) -> frozenset[str]:
        """The measures that, where they have no value, are absent and not unknown."""
        in_a_queue = {"jobs_missing" for each in self.facts.values() if each.jobs_missing is None}
        return with_derived(self.absent | self.by_queue_only | in_a_queue | {"utilization"}) - with_derived(
            self.unknown
        )

    @property
    def queues(self) -> set[str]:
        return {DEFAULT_QUEUE, *self.events, *self.facts}

    def queue_values(self, queue: str) -> dict[str, float | None]:
        return self.roll_up(self.events.get(queue, {}).values(), [queue])

    def roll_up(
        self, tallies: Iterable[Tally], queues: Collection[str] | None = None
    ) -> dict[str, float | None]:
        """The measures of some events taken together; with `queues`, also those that only queues have."""
        total = _sum(tallies)
        values: dict[str, float | None] = {
            "backlog": total.backlog,
            "claimed": total.claimed,
            "waiting": total.backlog - total.claimed,
            "oldest_wait": total.oldest_wait,
            "oldest_claim": total.oldest_claim,
            "longest_wait": max(total.oldest_wait, total.claimed_wait),
            "created": total.created,
            "finished": total.finished,
            "errors": total.errors,
            "error_ratio": total.errors / total.finished if total.finished else 0,
            "avg_duration": total.busy_time / total.timed if total.timed else 0,
            "max_duration": total.max_duration,
            "busy_time": total.busy_time,
            "late": total.late,
            "late_ratio": total.late / total.finished if total.finished else 0,
            "idle_for": self.window if total.idle_for is None else min(total.idle_for, self.window),
        }
        if queues is not None:
            facts = [self.facts[queue] for queue in queues if queue in self.facts]
            values["max_delay"] = max((each.max_delay for each in facts), default=0)
            values["jobs"] = jobs = sum(each.jobs for each in facts)
            # An event that began before the window counts whole, so the sum can pass the capacity.
            values["utilization"] = min(total.busy_time / (self.window * jobs), 1) if jobs else None
            values["jobs_failing"] = sum(each.jobs_failing for each in facts)
            missing = [each.jobs_missing for each in facts]
            values["jobs_missing"] = sum(filter(None, missing)) or (None if None in missing else 0)
            values["nodes"] = self.nodes
        for name in with_derived(
            self.unknown | self.absent | (self.by_queue_only if queues is None else frozenset())
        ):
            if name in values:
                values[name] = None
        return values


def with_derived(measures: frozenset[str]) -> frozenset[str]:
    """These measures, and those that are worked out from any of them."""
    return measures | {name for name, sources in _DERIVED_FROM.items() if not measures.isdisjoint(sources)}


def failed_snapshot(time: Timestamp, window: Seconds, failure: Failure, requests: int = 0) -> Snapshot:
    """The snapshot of a check that learned nothing."""
    return Snapshot(time=time, window=window, unknown=frozenset(MEASURES), failure=failure, requests=requests)


def _sum(tallies: Iterable[Tally]) -> Tally:
    parts = list(tallies)
    if len(parts) == 1:
        return parts[0]
    return Tally(
        backlog=sum(part.backlog for part in parts),
        claimed=sum(part.claimed for part in parts),
        oldest_wait=max((part.oldest_wait for part in parts), default=0),
        oldest_claim=max((part.oldest_claim for part in parts), default=0),
        claimed_wait=max((part.claimed_wait for part in parts), default=0),
        created=sum(part.created for part in parts),
        finished=sum(part.finished for part in parts),
        errors=sum(part.errors for part in parts),
        timed=sum(part.timed for part in parts),
        busy_time=sum(part.busy_time for part in parts),
        max_duration=max((part.max_duration for part in parts), default=0),
        late=sum(part.late for part in parts),
        idle_for=min((part.idle_for for part in parts if part.idle_for is not None), default=None),
    )
