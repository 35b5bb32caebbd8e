"""How much more work a queue's busiest hours could take, and how their load has grown."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from statistics import correlation, linear_regression

from monitor.analysis.rollup import Span
from monitor.util import grouped
from monitor.util.clock import DAY, HOUR, Timestamp

WEEK = 7 * DAY
LOOKS_BACK = 8 * WEEK

_BUSIEST = 0.95  # the percentile of hours, so that an incident or a short nightly batch does not decide
_WEEKS_FOR_A_TREND = 4
_HOURS_OF_A_WEEK = 150  # that must have been observed
_STEADY = 0.9  # the least correlation of the weeks with a straight line, for a forecast
_FORECAST_WEEKS = 52


@dataclass(frozen=True)
class Headroom:
    utilization: float  # in the busiest hours
    growth: float | None = None  # of that utilization in a week; None before four weeks
    full_at: Timestamp | None = None  # if it grows steadily, and is full within a year

    @property
    def more_work(self) -> float:
        """As a share of the present work: 0.5 is half as much again."""
        return 1 / self.utilization - 1


def headroom_of(hours: Mapping[Timestamp, float], period: Span) -> Headroom | None:
    """Judges the period's last four weeks. `hours` holds each hour's utilization, for `LOOKS_BACK`."""
    since = max(period.since, period.until - _WEEKS_FOR_A_TREND * WEEK)
    busiest = _busiest([each for start, each in hours.items() if start + HOUR > since])
    if not busiest:
        return None
    weeks = {
        -ago: _busiest([hours[start] for start in own])
        for ago, own in grouped(hours, lambda start: (period.until - start - 1) // WEEK).items()
        if len(own) >= _HOURS_OF_A_WEEK
    }
    if len(weeks) < _WEEKS_FOR_A_TREND:
        return Headroom(busiest)
    times, levels = list(weeks), list(weeks.values())
    growth, latest = linear_regression(times, levels)
    if latest < 1 < latest + growth * _FORECAST_WEEKS and correlation(times, levels) >= _STEADY:
        return Headroom(busiest, growth, period.until + (1 - latest) / growth * WEEK)
    return Headroom(busiest, growth)


def _busiest(levels: Collection[float]) -> float:
    return sorted(levels)[math.ceil(_BUSIEST * len(levels)) - 1] if levels else 0
