"""What one check measured on one instance."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, TypeAlias

from monitor.model.measures import MEASURES, Inputs, QueueFacts, Tally, combined, with_derived
from monitor.model.message import Text, joined
from monitor.util.clock import Seconds, Timestamp

_NO_FACTS = QueueFacts()
DEFAULT_QUEUE = "default"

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
    costly: bool = False  # the instance may have run the query, and may still be running it

    @property
    def whole(self) -> str:
        """The text and the mend as one, which can still be translated."""
        return joined([self.text, self.mend])

    def __str__(self) -> str:
        return str(self.whole)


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
    """One check's figures. One that is not mentioned is 0, unless its measure is `unknown` or `absent`."""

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
        absent = with_derived(self.absent | self.by_queue_only | in_a_queue | {"utilization"})
        return absent - with_derived(self.unknown)

    @property
    def queues(self) -> set[str]:
        return {DEFAULT_QUEUE, *self.events, *self.facts}

    def queue_values(self, queue: str) -> dict[str, float | None]:
        return self.values_of(self.events.get(queue, {}).values(), [queue])

    def some_values(self, measures: Collection[str]) -> dict[tuple[str, str], dict[str, float | None]]:
        """Returns a few measures of every queue and event name, which is far quicker than all of them."""
        readers = _readers(self.unknown | self.absent | self.by_queue_only, of_events=True)
        chosen, values = [each for each in readers if each[0] in measures], {}
        for queue, tallies in self.events.items():
            for event, tally in tallies.items():
                inputs = Inputs(tally, _NO_FACTS, self.nodes, self.window)
                values[queue, event] = {name: value_in(inputs) for name, value_in in chosen}
        return values

    def values_of(
        self, tallies: Iterable[Tally], queues: Collection[str] | None = None
    ) -> dict[str, float | None]:
        """Returns the measures of some events together; with `queues`, also those that only queues have."""
        if queues is None:
            facts, absent = _NO_FACTS, self.absent | self.by_queue_only
        else:
            known = [self.facts[queue] for queue in queues if queue in self.facts]
            facts, absent = combined(QueueFacts, known), self.absent
        inputs = Inputs(combined(Tally, list(tallies)), facts, self.nodes, self.window)
        return {name: value_in(inputs) for name, value_in in _readers(self.unknown | absent, queues is None)}


@lru_cache(maxsize=256)  # a check asks for the values of every event name
def _readers(unread: frozenset[str], of_events: bool) -> list[tuple[str, Callable[[Inputs], float | None]]]:
    """Returns each measure's name, and the function that gives its value."""
    lacking = with_derived(unread)
    return [
        (name, (lambda _: None) if name in lacking else measure.value_in)
        for name, measure in MEASURES.items()
        if measure.scope == "event" or not of_events
    ]


def failed_snapshot(time: Timestamp, window: Seconds, failure: Failure) -> Snapshot:
    """The snapshot of a check that learned nothing."""
    return Snapshot(time=time, window=window, unknown=frozenset(MEASURES), failure=failure)
