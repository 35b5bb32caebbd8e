"""The sums that the roll-ups give for a period."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from monitor.analysis.rollup import Span
from monitor.util.clock import Seconds, Timestamp

HOURS_A_WEEK = 168


class Totals(NamedTuple):
    """Sums over observed time. None is a measure that was absent throughout."""

    finished: float = 0
    late: float = 0
    errors: float | None = None
    busy_time: Seconds | None = None
    capacity: Seconds | None = None  # processors times seconds, while the processors were known
    used: Seconds | None = None  # the busy time within that

    @property
    def on_time(self) -> float | None:
        return 1 - self.late / self.finished if self.finished else None

    @property
    def utilization(self) -> float | None:
        return min((self.used or 0) / self.capacity, 1) if self.capacity else None


def total_of(parts: Iterable[Totals]) -> Totals:
    columns = ([value for value in column if value is not None] for column in zip(*parts, strict=True))
    return Totals(*(sum(known) if known else None for known in columns))  # type: ignore[arg-type]


class EventTotals(NamedTuple):
    name: str
    finished: float
    busy_time: Seconds
    expected: Seconds | None = None  # its busy time at the rate of the period before

    @property
    def growth(self) -> Seconds | None:
        return None if self.expected is None else self.busy_time - self.expected


@dataclass(frozen=True, kw_only=True)
class Figures:
    """What the roll-ups of one instance hold for a period."""

    period: Span
    observed: Sequence[Span]
    queues: Mapping[str, Mapping[int, Totals]]  # by queue, then hour of the week, from Monday 00:00
    events: Mapping[str, Sequence[EventTotals]]  # by queue
    hours: Mapping[Timestamp, Totals]  # finished and late, of all queues together

    @property
    def seconds(self) -> Seconds:
        return sum(span.length for span in self.observed)

    @property
    def share(self) -> float:
        return self.seconds / self.period.length
