"""Samples as a chart takes them: few enough to draw, with their peaks and their gaps."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from monitor.model.measures import title_of, unit_of
from monitor.store.history import SlotValues
from monitor.util.clock import Seconds, Timestamp
from monitor.util.times import Period

MOST_POINTS = 360


@dataclass(frozen=True)
class ChartData:
    period: Period
    step: Seconds
    times: list[Timestamp]
    series: dict[str, list[float | None]]  # None: unknown, or no check ran
    unread: list[Timestamp]  # the steps in which some check learned nothing

    def peak(self, measure: str) -> float | None:
        return max((value for value in self.series[measure] if value is not None), default=None)

    def chart(self, measures: Sequence[str], marked: Sequence[Timestamp] = ()) -> dict[str, Any]:
        """For the page's script. The measures share a unit; `marked` is a stretch to shade."""
        return {
            "range": [self.period.since, self.period.until],
            "step": self.step,
            "unit": unit_of(measures[0]),
            "times": self.times,
            "series": [{"title": title_of(name), "values": self.series[name]} for name in measures],
            "unread": self.unread,
            "marked": marked,
        }


def thin(
    samples: Iterable[SlotValues],
    measures: Sequence[str],
    period: Period,
    interval: Seconds,
    falling: Collection[str] = (),
) -> ChartData:
    """Reduces samples to the worst of each step: the highest, or the lowest if the measure is `falling`."""
    step = interval * math.ceil(period.length / interval / MOST_POINTS)
    first = math.floor(period.since / step)
    places = math.floor(period.until / step) - first + 1
    times = [(first + place) * step for place in range(places)]
    series: dict[str, list[float | None]] = {name: [None] * places for name in measures}
    unread = set()
    for slot, values in samples:
        place, learned = math.floor(slot / step) - first, False
        for name in measures:
            if (value := values.get(name)) is not None:
                learned, kept = True, series[name][place]
                if kept is None or (value < kept if name in falling else value > kept):
                    series[name][place] = round(value, 4)
        if not learned:
            unread.add(times[place])
    return ChartData(period, step, times, series, sorted(unread))
