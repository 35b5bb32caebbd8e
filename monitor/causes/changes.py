"""Finds the events that run slower or faster, or come more or less often, than they did before.

An hour is compared with the same hour of earlier days: weekdays with weekdays, and weekends with weekends.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from functools import cached_property, reduce
from itertools import accumulate
from statistics import median, median_low
from typing import Literal, NamedTuple, TypeAlias

from monitor.causes.baseline import Hour, Runs
from monitor.util import grouped
from monitor.util.clock import DAY, HOUR, Seconds, Timestamp
from monitor.util.locale import format_duration

ChangeKind: TypeAlias = Literal["slower", "faster", "more", "fewer", "new", "gone"]
Hours: TypeAlias = Mapping[Timestamp, Hour]  # of one queue, by their start

_FACTOR = 2  # the least change
_BEYOND = 1.3  # a count must also lie this far outside those of all the days compared
_HOURLY_FACTOR = 1.6  # the least by which one hour agrees with a change
_CERTAINTY = 4  # standard deviations of chance
_LASTING: Seconds = 12 * HOUR  # from the first hour that agrees to the last; an incident is shorter
_LEAST_WORK, _LEAST_EVENTS = 0.003, 0.02  # a change must move one of these shares of its queue
_MANY = 5  # names whose counts move together, as on a holiday
_WHOLE: Seconds = 0.95 * HOUR  # part of an hour may hold all of a batch, or none
_NONE = Runs()


class Level(NamedTuple):
    per_hour: float | None  # None before, if no earlier day has the same hours
    avg_duration: Seconds | None  # None if none ran


@dataclass(frozen=True, kw_only=True)
class EventChange:
    queue: str
    event: str
    kind: ChangeKind
    before: Level  # what the earlier days would have given in the same hours
    after: Level
    began: Timestamp | None = None  # the hour since which it has held, if it has lasted

    @property
    def is_of_duration(self) -> bool:
        return self.kind in ("slower", "faster")

    @property
    def is_rise(self) -> bool:
        return self.kind in ("slower", "more", "new")

    @property
    def effect(self) -> Seconds:
        """The processing time that the event takes in a day, more than before."""
        rate = self.after.per_hour or 0
        earlier = rate if self.before.per_hour is None else self.before.per_hour
        return 24 * (rate * (self.after.avg_duration or 0) - earlier * (self.before.avg_duration or 0))

    def worded(self, arrow: str) -> tuple[str, str, str]:
        """Returns the events an hour and their mean time, each before and after; and the effect."""
        levels = (self.before, self.after)
        rates = (f"{n:,.0f}" if n >= 10 else f"{n:.2g}" for n, _ in levels if n is not None)
        means = (format_duration(mean) for _, mean in levels if mean is not None)
        effect = f"{'-' if self.effect < 0 else '+'}{format_duration(abs(self.effect))}"
        return arrow.join(rates), arrow.join(means), effect

    @property
    def more_a_day(self) -> float:
        """How many more events a day there are, if that is the change."""
        return 0 if self.is_of_duration else 24 * ((self.after.per_hour or 0) - (self.before.per_hour or 0))


class _Sample(NamedTuple):
    """One event in one hour, beside the same hour of earlier days."""

    start: Timestamp
    seconds: Seconds
    is_weekend: bool
    runs: Runs
    counts: Sequence[float]  # one for each earlier day, the latest last
    usual_mean: Seconds | None


class QueueComparison:
    """Compares a queue's hours from `since` on with those before."""

    def __init__(self, queue: str, hours: Hours, since: Timestamp, zone: tzinfo) -> None:
        self._queue, self._zone = queue, zone
        self._before = {start: hours[start] for start in sorted(hours) if start + HOUR <= since}
        self._after = {start: hours[start] for start in sorted(hours) if start >= since}
        self._times = {start: _time_of_week(start, zone) for start in hours}
        whole = (start for start, hour in self._before.items() if hour.seconds >= _WHOLE)
        self._whole = grouped(whole, self._times.__getitem__)

    @property
    def counts_compared(self) -> Seconds:
        return sum(hour.seconds for start, hour in self._after.items() if self._counted(start))

    def changes(self, chosen: Callable[[str], bool] | None = None) -> list[EventChange]:
        """Returns the changes that matter to the queue, or every change of the `chosen` names."""
        if chosen:
            return self._judged(filter(chosen, self.names))
        return [each for each in self._of_large if self._matters(each) and each not in self.moved_together]

    @property
    def names(self) -> set[str]:
        return set().union(*self._totals)

    @cached_property
    def moved_together(self) -> list[EventChange]:
        """The counts that rose or fell with many others, which `changes` leaves out."""
        counts = (each for each in self._of_large if each.kind in ("more", "fewer"))
        alike = grouped(counts, lambda each: each.kind).values()
        return [each for own in alike if len(own) >= max(_MANY, len(self._large) / 3) for each in own]

    @cached_property
    def _totals(self) -> tuple[dict[str, Runs], dict[str, Runs]]:
        return _totals(self._before), _totals(self._after)

    @cached_property
    def _large(self) -> set[str]:
        return set().union(*map(_large_names, self._totals))

    @cached_property
    def _of_large(self) -> list[EventChange]:
        return self._judged(self._large)

    def _judged(self, names: Iterable[str]) -> list[EventChange]:
        earlier, found = self._within_baseline(), list[EventChange]()
        for name in sorted(names):
            # After a lasting change in the baseline, what went before it is no longer usual.
            settled = max((each.began or 0 for each in earlier._of(name, 0)), default=0)
            found += self._of(name, settled)
        return found

    def _within_baseline(self) -> "QueueComparison":
        """Compares the baseline's last two days with its first three."""
        first, last = min(self._before, default=0), max(self._before, default=0)
        since = max(last - 2 * DAY, (first + last) / 2 // HOUR * HOUR)
        hours = {start: hour for start, hour in self._before.items() if not first + 3 * DAY <= start < since}
        return QueueComparison(self._queue, hours, since, self._zone)

    def _matters(self, change: EventChange) -> bool:
        """Holds a change against the queue's median hour, which no flood or other change inflates."""
        work, events = self._median_hour
        return (
            abs(change.effect) > _LEAST_WORK * 24 * work
            or abs(change.more_a_day) > _LEAST_EVENTS * 24 * events
        )

    @cached_property
    def _median_hour(self) -> tuple[Seconds, float]:
        hours = [(HOUR / hour.seconds, hour.events.values()) for hour in self._before.values()]
        work = median(scale * sum(runs.busy_time for runs in own) for scale, own in hours)
        return work, median(scale * sum(runs.finished for runs in own) for scale, own in hours)

    def _of(self, name: str, settled: Timestamp) -> Iterator[EventChange]:
        """Judges a name's count and its processing time, against the hours from `settled` on."""
        before = {
            start: hour.events.get(name, _NONE) for start, hour in self._before.items() if start >= settled
        }
        samples, known = self._samples(name, before), sum(runs.finished for runs in before.values())
        by_hour = grouped(before, lambda start: self._times[start][1]).values()
        # An event that someone starts now and then has no usual count, until it comes all day.
        is_regular = not known or any(median_low(before[start].finished for start in own) for own in by_hour)
        is_constant = sum(each.runs.finished > 0 for each in samples) >= max(len(samples) / 3, 12)
        for is_of_duration in (False, True) if is_regular or is_constant else (True,):
            judge = _duration_kind if is_of_duration else _count_kind
            usable = [each for each in samples if is_of_duration or each.counts]
            for began in dict.fromkeys([_onset(usable, is_of_duration=is_of_duration), None]):
                own = [each for each in usable if each.start >= (began or 0)]
                if kind := judge(own, known):
                    levels = {"before": _level_before(own), "after": _level_after(own)}
                    yield EventChange(queue=self._queue, event=name, kind=kind, began=began, **levels)
                    break

    def _counted(self, start: Timestamp) -> list[Timestamp]:
        """The earlier hours with which an hour's counts are compared."""
        return self._whole.get(self._times[start], []) if self._after[start].seconds >= _WHOLE else []

    def _samples(self, name: str, before: Mapping[Timestamp, Runs]) -> list[_Sample]:
        alike = grouped(before, self._times.__getitem__)
        samples, anytime = [], _usual_mean([*before.values()])
        means = {time: _usual_mean([before[start] for start in own], anytime) for time, own in alike.items()}
        for start, hour in self._after.items():
            time, runs = self._times[start], hour.events.get(name, _NONE)
            counts = [before[each].finished for each in self._counted(start) if each in before]
            samples.append(_Sample(start, hour.seconds, time[0], runs, counts, means.get(time) or anytime))
        return samples


def _time_of_week(start: Timestamp, zone: tzinfo) -> tuple[bool, int]:
    """Whether it is the weekend, and the hour of the day."""
    local = datetime.fromtimestamp(start, zone)
    return local.weekday() >= 5, local.hour


def _totals(hours: Hours) -> dict[str, Runs]:
    whole = Hour()
    for hour in hours.values():
        for name, runs in hour.events.items():
            whole.add(name, runs)
    return whole.events


def _large_names(totals: Mapping[str, Runs]) -> set[str]:
    """The names that are worth judging. The largest is left out of the whole, since it may be a flood."""
    work = sum(sorted(runs.busy_time for runs in totals.values())[:-1])
    events = sum(sorted(runs.finished for runs in totals.values())[:-1])
    return {
        name
        for name, runs in totals.items()
        if runs.busy_time > _LEAST_WORK * work or runs.finished > _LEAST_EVENTS * events
    }


def _usual_mean(hours: Sequence[Runs], otherwise: Seconds | None = None) -> Seconds | None:
    """Returns the median hour's mean, which no incident moves. `otherwise` breaks a tie."""
    means = [each.mean for each in hours if each.busy_time]
    means += [otherwise] if otherwise and len(means) % 2 == 0 else []
    return median(means) if means else None


def _expected(samples: Sequence[_Sample], pick: Callable[[Sequence[float]], float]) -> float:
    """Returns the count of the earlier day that `pick` chooses. A batch can slip, so days stay whole."""
    total = 0.0
    for own in grouped((each for each in samples if each.counts), lambda each: each.is_weekend).values():
        days = range(max(len(each.counts) for each in own))
        total += pick([sum(each.counts[-1 - day % len(each.counts)] for each in own) for day in days])
    return total


def _count_kind(samples: Sequence[_Sample], known: float) -> ChangeKind | None:
    """Compares the count with the usual one. `known` is how many events the baseline has."""
    count, usual = sum(each.runs.finished for each in samples), _expected(samples, median)
    # The square root of a Poisson count has a standard deviation of a half.
    if 2 * abs(math.sqrt(count) - math.sqrt(usual)) < _CERTAINTY * math.sqrt(1 + usual / max(known, 1)):
        return None
    if count >= max(_FACTOR * usual, _BEYOND * _expected(samples, max)):
        return "more" if usual or known > count / 20 else "new"
    if count <= min(usual / _FACTOR, _expected(samples, min) / _BEYOND) and _expected(samples, min):
        return "fewer" if count >= usual / 100 else "gone"
    return None


def _duration_kind(samples: Sequence[_Sample], known: float) -> ChangeKind | None:
    """Judges by the median hour as well as the whole, since one long run can move a mean."""
    ran = [(each.runs, each.usual_mean) for each in samples if each.runs.busy_time and each.usual_mean]
    if not ran:
        return None
    hourly = median(runs.mean / usual for runs, usual in ran)
    whole = sum(runs.busy_time for runs, _ in ran) / sum(runs.finished * usual for runs, usual in ran)
    chance = math.sqrt(1 / sum(runs.finished for runs, _ in ran) + 1 / known)
    if abs(math.log(hourly)) < _CERTAINTY * chance:  # for runs that vary by as much as their mean
        return None
    if min(hourly, whole) >= _FACTOR:
        return "slower"
    return "faster" if hourly <= 1 / _FACTOR and whole < 1 else None


def _onset(samples: Sequence[_Sample], *, is_of_duration: bool) -> Timestamp | None:
    """Finds the hour from which those that rose, or those that fell, most outnumber the others.

    Returns None unless they span long enough, and each half of that span moved by itself.
    """
    if is_of_duration:
        figures = [(s.start, s.runs.mean, s.usual_mean) for s in samples if s.runs.busy_time and s.usual_mean]
    else:
        figures = [(each.start, each.runs.finished, median(each.counts)) for each in samples]
    votes = {start: _direction(value, usual) for start, value, usual in reversed(figures) if value or usual}
    for direction in (1, -1):
        leads = list(accumulate(1 if vote == direction else -1 for vote in votes.values()))
        if max(leads, default=0) < 2:
            continue
        began = list(votes)[leads.index(max(leads))]
        last = max(start for start, vote in votes.items() if vote == direction)
        # With the hour before, from which a batch may have slipped.
        middle = (began + last) / 2
        halves = [f for f in figures if began - HOUR <= f[0] <= middle], [f for f in figures if f[0] > middle]
        moved = {_direction(sum(f[1] for f in half), sum(f[2] for f in half)) for half in halves}
        if last + HOUR - began >= _LASTING and moved == {direction}:
            return began
    return None


def _direction(value: float, usual: float) -> int:
    return (value > _HOURLY_FACTOR * usual) - (value < usual / _HOURLY_FACTOR)


def _level_after(samples: Sequence[_Sample]) -> Level:
    runs = reduce(Runs.plus, (each.runs for each in samples))
    return Level(HOUR * runs.finished / sum(each.seconds for each in samples), runs.mean or None)


def _level_before(samples: Sequence[_Sample]) -> Level:
    seconds = sum(each.seconds for each in samples if each.counts)
    rate = HOUR * _expected(samples, median) / seconds if seconds else None
    weights = [(s.runs.finished or median(s.counts or [0]), s.usual_mean) for s in samples if s.usual_mean]
    count = sum(weight for weight, _ in weights)
    return Level(rate, sum(weight * mean for weight, mean in weights) / count if count else None)


def lasting_changes(queue: str, hours: Hours, now: Timestamp, zone: tzinfo) -> list[EventChange]:
    """Returns the changes that began in the last two days, and have held since."""
    found = {
        (each.event, each.is_of_duration): each
        for days in (1, 2)
        for each in QueueComparison(queue, hours, now - days * DAY, zone).changes()
        if each.began
    }
    return list(found.values())
