"""Groups of `sysevent` rows as the Aggregate API gives them, with their times read and names folded."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from operator import attrgetter
from typing import TypeAlias

from monitor.model.events import HasState
from monitor.model.message import message
from monitor.model.snapshot import DEFAULT_QUEUE
from monitor.queries.query import literal
from monitor.servicenow.api.client import Client
from monitor.servicenow.api.events import CREATED, DURATION, PROCESS_ON, TABLE, TIMES
from monitor.servicenow.api.replies import ReadError, range_acl
from monitor.servicenow.api.results import Aggregate, Function, Group, time_in
from monitor.util import grouped
from monitor.util.clock import Seconds, Timestamp

FINAL_STATES = ("processed", "error", "transferred")
BY_STATE = ("queue", "name", "state")

EventKey: TypeAlias = tuple[str, str]  # a queue and an event name, in lower case
Cohort: TypeAlias = tuple[EventKey, bool]  # the waiting events of one key, or (True) its claimed ones


@dataclass(frozen=True, slots=True, kw_only=True)
class EventGroup(HasState):
    """Events that share a queue, name and state. A time that none has is missing from the mappings."""

    key: EventKey
    spelling: EventKey
    state: str
    count: int
    by: Mapping[str, Timestamp]
    least: Mapping[str, Timestamp]
    greatest: Mapping[str, Timestamp]
    busy_time: Seconds = 0
    max_duration: Seconds = 0

    @property
    def queue(self) -> str:
        return self.key[0]

    @property
    def cohort(self) -> Cohort:
        return self.key, self.claimed

    @property
    def due(self) -> Timestamp:
        """The later of the two least times; infinity if the rows have neither."""
        return max((self.least[name] for name in (PROCESS_ON, CREATED) if name in self.least), default=inf)

    @property
    def may_mix_rows(self) -> bool:
        """Whether the two least times lie apart, so that `due` may be put together from two events."""
        due, created = self.least.get(PROCESS_ON), self.least.get(CREATED)
        return self.count > 1 and due is not None and created is not None and abs(due - created) > 1

    @property
    def unfinished(self) -> bool:
        return self.state not in FINAL_STATES


def queue_key(name: str) -> str:
    return name.strip().lower() or DEFAULT_QUEUE


def term(field: str, operator: str, time: Timestamp) -> str:
    return f"{field}{operator}{literal(time)}"


def due_by(time: Timestamp) -> str:
    return f"{term(PROCESS_ON, '<=', time)}^OR{PROCESS_ON}ISEMPTY"


def ask(
    client: Client,
    query: str,
    by: Sequence[str],
    *,
    least: Sequence[str] = (),
    greatest: Sequence[str] = (),
    durations: bool = False,
) -> list[EventGroup]:
    """Asks the Aggregate API, for none of the columns that the account cannot use."""
    wanted: list[Aggregate] = [("min", name) for name in least]
    wanted += [("max", name) for name in greatest]
    if durations:
        wanted += [("max", DURATION), ("sum", DURATION)]  # not avg, which may be a mean of each shard's mean
    hidden = client.profile.hidden
    by = [name for name in by if name not in hidden]
    wanted = [(function, name) for function, name in wanted if name not in hidden]
    groups = client.aggregate(TABLE, query, by, wanted)
    return [_read(group, least, greatest) for group in groups]


def _read(group: Group, least: Sequence[str], greatest: Sequence[str]) -> EventGroup:
    def times(function: Function, names: Sequence[str]) -> dict[str, Timestamp]:
        return {name: time for name in names if (time := group.time(function, name)) is not None}

    by = {name: time_in(text, name) for name, text in group.by.items() if name in TIMES}
    queue, name = group.by.get("queue", "").strip(), group.by.get("name", "").strip()
    total, worst = group.number("sum", DURATION), group.number("max", DURATION)
    return EventGroup(
        key=(queue_key(queue), name.lower()),
        spelling=(queue, name),
        state=group.by.get("state", "").strip().lower(),
        count=group.count,
        by={name: time for name, time in by.items() if time is not None},
        least=times("min", least),
        greatest=times("max", greatest),
        busy_time=max(total or 0, 0) / 1000,
        max_duration=max(worst or 0, 0) / 1000,
    )


def require_within(
    groups: Iterable[EventGroup],
    field: str,
    first: Timestamp | None,
    last: Timestamp | None,
    *,
    or_empty: bool = False,
) -> None:
    """Raises unless the rows lie within the bounds that were sent, both included."""
    low, high = -inf if first is None else first, inf if last is None else last
    for group in groups:
        times = [each[field] for each in (group.least, group.greatest) if field in each]
        if not (times or or_empty) or not all(low <= time <= high for time in times):
            raise not_honoured(field)


def not_honoured(field: str) -> ReadError:
    text = message(
        "The instance returned events that the filter on %(table)s.%(field)s rules out.",
        table=TABLE,
        field=field,
    )
    return ReadError.of("unproven", text, range_acl(TABLE))


def by_key(groups: Iterable[EventGroup]) -> dict[EventKey, list[EventGroup]]:
    return grouped(groups, attrgetter("key"))


def by_cohort(groups: Iterable[EventGroup]) -> dict[Cohort, list[EventGroup]]:
    return grouped(groups, attrgetter("cohort"))


def least_of(groups: Iterable[EventGroup], field: str, default: Timestamp) -> Timestamp:
    return min((group.least[field] for group in groups if field in group.least), default=default)
