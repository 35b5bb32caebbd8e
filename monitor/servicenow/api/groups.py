"""Groups of `sysevent` rows as the Aggregate API gives them, with their times read and names folded."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from math import inf
from typing import TypeAlias

from monitor.model.snapshot import DEFAULT_QUEUE
from monitor.queries.query import CLAIMED_PREFIXES, literal
from monitor.servicenow.api.client import Client
from monitor.servicenow.api.errors import ReadError
from monitor.servicenow.api.results import Function, Group, time_in
from monitor.util.clock import Seconds, Timestamp

TABLE = "sysevent"
CREATED = "sys_created_on"
UPDATED = "sys_updated_on"
PROCESS_ON = "process_on"
STARTED = "processed"  # despite its name, when processing began
DURATION = "processing_duration"  # in milliseconds
TIMES = (CREATED, UPDATED, PROCESS_ON, STARTED)

FINAL_STATES = ("processed", "error", "transferred")
DAY = 86400

Key: TypeAlias = tuple[str, str]  # a queue and an event name, in lower case as the platform compares them


@dataclass(frozen=True, slots=True, kw_only=True)
class EventGroup:
    """A time that none of the rows has is missing from `by`, `least` and `greatest`."""

    key: Key
    spelling: Key
    state: str
    count: int
    by: Mapping[str, Timestamp]
    least: Mapping[str, Timestamp]
    greatest: Mapping[str, Timestamp]
    timed: int = 0
    busy_time: Seconds = 0
    max_duration: Seconds = 0

    @property
    def queue(self) -> str:
        return self.key[0]

    @property
    def due(self) -> Timestamp:
        """The later of the two least times; infinity if the rows have neither."""
        return max((self.least[name] for name in (PROCESS_ON, CREATED) if name in self.least), default=inf)

    @property
    def claimed(self) -> bool:
        return self.state.startswith(CLAIMED_PREFIXES)

    @property
    def waiting(self) -> bool:
        return not self.claimed and self.state not in FINAL_STATES

    @property
    def finished(self) -> bool:
        return self.state in ("processed", "error")

    @property
    def transferred(self) -> bool:
        return self.state == "transferred"


def queue_key(name: str) -> str:
    return name.strip().lower() or DEFAULT_QUEUE


def term(field: str, operator: str, time: Timestamp) -> str:
    return f"{field}{operator}{literal(time)}"


def ask(
    client: Client,
    query: str,
    by: Sequence[str],
    *,
    least: Sequence[str] = (),
    greatest: Sequence[str] = (),
    durations: bool = False,
) -> list[EventGroup]:
    duration = [DURATION] if durations else []
    groups = client.stats(
        TABLE,
        query,
        group_by=by,
        min_fields=least,
        max_fields=[*greatest, *duration],
        avg_fields=duration,
        sum_fields=duration,
    )
    return [_read(group, least, greatest) for group in groups]


def _read(group: Group, least: Sequence[str], greatest: Sequence[str]) -> EventGroup:
    def times(function: Function, names: Sequence[str]) -> dict[str, Timestamp]:
        return {name: time for name in names if (time := group.time(function, name)) is not None}

    by = {name: time_in(text, name) for name, text in group.by.items() if name in TIMES}
    queue, name = group.by.get("queue", "").strip(), group.by.get("name", "").strip()
    total, mean, worst = (group.number(function, DURATION) for function in ("sum", "avg", "max"))
    return EventGroup(
        key=(queue_key(queue), name.lower()),
        spelling=(queue, name),
        state=group.by.get("state", "").strip().lower(),
        count=group.count,
        by={name: time for name, time in by.items() if time is not None},
        least=times("min", least),
        greatest=times("max", greatest),
        timed=0 if worst is None else _divisor(total or 0, mean or 0, group.count),
        busy_time=max(total or 0, 0) / 1000,
        max_duration=max(worst or 0, 0) / 1000,
    )


def _divisor(total: float, mean: float, count: int) -> int:
    """How many rows have a duration. The API counts only whole rows, but its mean skips empty values."""
    return min(max(round(total / mean), 1), count) if mean > 0 else count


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
    text = f"The instance returned events that the filter on {TABLE}.{field} rules out."
    return ReadError.of("unproven", text, range_mend(field))


def range_mend(field: str) -> str:
    return f"Grant the account's role read and query_range ACLs on {TABLE}.{field}."


def by_key(groups: Iterable[EventGroup]) -> dict[Key, list[EventGroup]]:
    keyed = defaultdict(list)
    for group in groups:
        keyed[group.key].append(group)
    return dict(keyed)


def least_of(groups: Iterable[EventGroup], field: str, default: Timestamp) -> Timestamp:
    return min((group.least[field] for group in groups if field in group.least), default=default)
