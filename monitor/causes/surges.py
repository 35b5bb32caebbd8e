"""Finds the events that bring more work than usual, and says whether they come oftener or run longer."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import sqrt
from statistics import median_low
from typing import Literal

from monitor.causes.baseline import LONG_WAIT, Runs, Traffic
from monitor.causes.window import QueueWindow
from monitor.model.measures import Tally
from monitor.model.message import duration, message
from monitor.util.clock import Seconds
from monitor.util.locale import N_

# What an event is taken to cost until one has run. It is also a place in a batch of 100 that is claimed
# every 10 seconds, which the quickest event takes up.
TYPICAL: Seconds = 0.1

_CLEARLY = 1.4  # times the usual
_LONG_RUN: Seconds = 3
VERY_LONG_RUN: Seconds = 60  # a few such events are no flood, whatever is usual
_SHORTEST_RUN: Seconds = 0.001  # durations are whole milliseconds
_FEWEST = 10  # events, for their number to say how busy the instance is


@dataclass(frozen=True, kw_only=True)
class Surge:
    """The events of one name, added up over the windows in which they were not as usual."""

    usual: Traffic | None  # None: the name is new
    seconds: Seconds = 0  # in which they kept coming
    expected: float = 0
    arrived: float = 0
    finished: float = 0
    busy_time: Seconds = 0
    slowest: Runs = field(default_factory=Runs)  # of the window that shows best how long they run
    peak: float = 0  # the most extra work in one window, as a share of what the processors can do
    is_over: bool = False

    @property
    def mean(self) -> Seconds:
        if self.finished:
            return self.slowest.mean
        return self.usual.mean if self.usual else TYPICAL

    @property
    def extra_events(self) -> float:
        return self.arrived - self.expected

    @property
    def extra_work(self) -> Seconds:
        """The processing time beyond the usual. Events that still wait count at their mean."""
        work = self.busy_time + max(self.arrived - self.finished, 0) * self.mean
        return max(work - (self.expected * self.usual.mean if self.usual else 0), 0)

    @property
    def kind(self) -> Literal["flood", "slow_handler"]:
        if self.usual is None:
            return "slow_handler" if self.mean >= _LONG_RUN else "flood"
        slower = self.mean / max(self.usual.mean, _SHORTEST_RUN)
        more = (self.arrived + 1) / (self.expected + 1)
        return "slow_handler" if slower > more or self.mean > VERY_LONG_RUN else "flood"

    def evidence(self, event: str) -> str:
        """Compares it with the calm hours, in a sentence."""
        rate, mean, _most = self.usual or Traffic(0, 0)
        if self.kind == "flood":
            text = N_("%(event)s floods the queue: %(count)s came in %(span)s, usually %(usual)s.")
        elif self.usual and self.mean > _CLEARLY * mean:
            text = N_("%(event)s has turned slow: now %(mean)s each, usually %(usual)s.")
            return message(text, event=event, mean=duration(self.mean), usual=duration(mean))
        else:
            text = N_("%(event)s is slow: %(mean)s each. %(count)s came in %(span)s, usually %(usual)s.")
        return message(
            text,
            event=event,
            mean=duration(self.mean),
            count=round(self.arrived),
            span=duration(round(self.seconds / 60) * 60),
            usual=round(rate * self.seconds),
        )


def with_window(
    surges: Mapping[str, Surge], window: QueueWindow, arrivals: Mapping[str, float], seconds: Seconds
) -> dict[str, Surge]:
    """Adds a window, given how many events of each name arrived in the `seconds` since the last."""
    usual = window.baseline.events if window.baseline else {}
    is_timed = window.values["busy_time"] is not None
    if not is_timed:
        usual = {name: each._replace(mean=TYPICAL) for name, each in usual.items()}
    expected = {name: each.rate * seconds for name, each in usual.items()}
    # When most names rise together, the instance is busier and no event is to blame.
    rises = [arrivals.get(name, 0) / count for name, count in expected.items() if count >= _FEWEST]
    tide = max(median_low(rises), 1) if len(rises) > 1 else 1
    part, found = min(seconds / window.length, 1), {}
    for name in filter(None, {*arrivals, *surges}):
        tally = window.events.get(name, Tally())
        latest = Surge(
            usual=usual.get(name),
            seconds=seconds,
            expected=tide * expected.get(name, 0),
            arrived=arrivals.get(name, 0),
            finished=part * tally.timed if is_timed else 0,
            busy_time=part * tally.busy_time,
            slowest=Runs(tally.timed, tally.busy_time),
        )
        if _stands_out(latest, window):
            found[name] = _added(surges.get(name), latest, window)
        elif name in surges:
            found[name] = surges[name]
        if name in found:
            found[name] = replace(found[name], is_over=_has_ended(found[name], latest, tally))
    return found


def _stands_out(latest: Surge, window: QueueWindow) -> bool:
    usual = latest.usual
    if usual is None:
        return bool(latest.arrived or latest.finished)
    is_more = latest.arrived > _beyond_chance(_CLEARLY, latest.expected)
    is_slower = latest.busy_time > _beyond_chance(_CLEARLY, latest.finished) * usual.mean
    # Hourly totals do not show that a job fires its events all at once, so allow for a whole hour's.
    is_beyond_an_hour = latest.extra_work > _CLEARLY * usual.most * usual.mean
    is_heavy = max(latest.extra_work, TYPICAL * latest.extra_events) > window.processors * LONG_WAIT
    return (is_more or is_slower) and (is_beyond_an_hour or is_heavy)


def _beyond_chance(factor: float, count: float) -> float:
    """Returns a multiple of a count, plus three standard deviations of random arrivals."""
    return factor * count + 3 * sqrt(count + 1)


def _added(surge: Surge | None, latest: Surge, window: QueueWindow) -> Surge:
    surge = surge or Surge(usual=latest.usual)
    surge = replace(
        surge,
        seconds=surge.seconds + (latest.seconds if latest.arrived else 0),
        expected=surge.expected + latest.expected,
        arrived=surge.arrived + latest.arrived,
        finished=surge.finished + latest.finished,
        busy_time=surge.busy_time + latest.busy_time,
        # Neither a few odd runs, nor a window in which the handler was slow only for a while.
        slowest=max(surge.slowest, latest.slowest, key=lambda runs: runs.busy_time * runs.mean),
    )
    # With nothing to compare it with, work that was done may only be a backlog that drains.
    work = latest.extra_work if window.baseline else latest.arrived * surge.mean
    return replace(surge, peak=max(surge.peak, work / window.processors / max(latest.seconds, 3 * LONG_WAIT)))


def _has_ended(surge: Surge, latest: Surge, tally: Tally) -> bool:
    if surge.kind == "flood":
        return latest.arrived <= _beyond_chance(1, latest.expected)
    if not tally.backlog and not latest.arrived:
        return True
    quick = 1.2 * surge.usual.mean if surge.usual else surge.mean / 10
    return bool(latest.finished) and latest.mean <= quick
