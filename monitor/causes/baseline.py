"""What is usual on a queue: each event's rate and mean processing time, taken from calm hours."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median, median_low
from typing import NamedTuple

from monitor.model.snapshot import Snapshot
from monitor.util.clock import DAY, HOUR, Seconds, Timestamp

LONG_WAIT: Seconds = 300  # not `late_after`, so that a strict target leaves some hours calm
REACH: Seconds = 7 * DAY + 2 * HOUR  # how far back hours are compared

_RECENT_HOURS = 3
_BUILD_UP: Seconds = 1800  # a cause can be at work this long before events wait
_SHORTEST_PART: Seconds = 900  # of an hour
_SHORTEST_BASELINE: Seconds = 2700  # two calm hours give at least this, wherever they lie on the clock


class Runs(NamedTuple):
    """The events of one name that finished."""

    finished: float = 0  # fractional, where a window was divided between hours
    busy_time: Seconds = 0
    late: float = 0

    @property
    def mean(self) -> Seconds:
        return self.busy_time / self.finished if self.finished else 0

    def plus(self, other: "Runs") -> "Runs":
        return Runs(self.finished + other.finished, self.busy_time + other.busy_time, self.late + other.late)


@dataclass
class Hour:
    """One queue's totals in an hour, or in the part of it that was measured."""

    seconds: Seconds = 0
    is_calm: bool = True
    events: dict[str, Runs] = field(default_factory=dict)

    def add(self, event: str, runs: Runs) -> None:
        self.events[event] = self.events.get(event, Runs()).plus(runs)


class Traffic(NamedTuple):
    rate: float  # events a second
    mean: Seconds
    most: float = 0  # events in any one hour


@dataclass(frozen=True)
class Baseline:
    events: Mapping[str, Traffic]

    @property
    def rate(self) -> float:
        return sum(each.rate for each in self.events.values())

    @property
    def load(self) -> float:
        """How many processors the usual traffic keeps busy."""
        return sum(each.rate * each.mean for each in self.events.values())


def is_behind(snapshot: Snapshot, queue: str) -> bool:
    """Whether an event of the queue has waited long in the window, or still does."""
    waiting = (
        each for each in snapshot.events.get(queue, {}).values() if each.oldest_wait or each.claimed_wait
    )
    values = snapshot.values_of(waiting, [queue])
    return max(values["longest_wait"] or 0, values["max_delay"] or 0) > LONG_WAIT


def baseline_of(hours: Mapping[Timestamp, Hour], began: Timestamp, now: Timestamp) -> Baseline | None:
    """Returns the baseline for trouble that `began` then, or None if too little time was calm.

    A rate is the higher of that in the nearest hours and that at this time of day, so that a busy morning is
    no flood. Medians keep one odd hour out, and hours with few events say little of the mean.
    """
    groups = [[hours[start] for start in each] for each in hours_to_compare(hours, began, now) if each]
    if sum(hour.seconds for group in groups for hour in group) < _SHORTEST_BASELINE:
        return None
    runs = defaultdict(list)
    for hour in (hour for group in groups for hour in group):
        for name, each in hour.events.items():
            if each.finished:
                runs[name].append(each)
    usual = {}
    for name, own in runs.items():
        most = max(each.finished for each in own)
        mean = median_low(each.mean for each in own if each.finished >= most / 3)
        usual[name] = Traffic(max(_rate(name, group) for group in groups), mean, most)
    return Baseline(usual)


def hours_to_compare(
    hours: Mapping[Timestamp, Hour], began: Timestamp, now: Timestamp
) -> tuple[list[Timestamp], list[Timestamp]]:
    """Returns the calm hours nearest to the trouble, and those at this time of day on other days."""
    calm = [
        start
        for start, hour in hours.items()
        if hour.is_calm and hour.seconds >= _SHORTEST_PART and abs(now - start) <= REACH
    ]
    calm.sort(key=lambda start: (start + HOUR > began - _BUILD_UP, abs(began - start)))
    before = [start for start in calm[:_RECENT_HOURS] if start + HOUR <= began - _BUILD_UP]
    nearest = before if sum(hours[start].seconds for start in before) >= HOUR else calm[:_RECENT_HOURS]
    alike = [start for start in calm if (now - start + HOUR) % DAY < 3 * HOUR and abs(now - start) > DAY / 2]
    return nearest, alike


def _rate(name: str, hours: Sequence[Hour]) -> float:
    longest = max(hour.seconds for hour in hours)
    chosen = (hour for hour in hours if hour.seconds >= longest / 2)
    return median(hour.events.get(name, Runs()).finished / hour.seconds for hour in chosen)
