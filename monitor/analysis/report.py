"""The report on a period: what started on time, how full the processors were, and what went wrong."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta, tzinfo
from typing import Literal, NamedTuple, TypeAlias

from monitor.alerts.alert import Alert
from monitor.analysis.rollup import Span
from monitor.incidents.figures import worst_wait
from monitor.incidents.incident import Incident
from monitor.model.severity import RANK
from monitor.util.clock import DAY, Seconds, Timestamp
from monitor.util.locale import _
from monitor.util.problems import InputError

HOURS_A_WEEK = 168
_LEAST_TO_COMPARE = 0.1  # the share of the period before that must have been observed
_TOP_EVENTS, _GROWN_EVENTS = 5, 3  # of each queue
_LEAST_GROWTH = 0.1  # less is noise

BarStep: TypeAlias = Literal["hour", "day", "month"]


@dataclass(frozen=True)
class IncidentRow:
    """An incident as the report lists it."""

    record: Incident
    alerts: Sequence[Alert]  # the gravest first
    now: Timestamp

    @property
    def span(self) -> Span:
        return Span(self.record.start, self.record.cleared_at or max(self.now, self.record.start))

    @property
    def is_open(self) -> bool:
        return self.record.cleared_at is None

    @property
    def event(self) -> str | None:
        """The event that it is about, unless it is about a whole queue."""
        return self.record.labels.get("event") if all("event" in a.labels for a in self.alerts) else None

    @property
    def rules(self) -> list[str]:
        return list(dict.fromkeys(alert.rule for alert in self.alerts))

    @property
    def worst_wait(self) -> Seconds | None:
        return max((worst_wait(alert.at_peak) for alert in self.alerts), default=0) or None


def worst_first(rows: Iterable[IncidentRow]) -> list[IncidentRow]:
    """Sorts by severity, then a whole queue's first, then by length."""
    return sorted(rows, key=lambda i: (-RANK[i.record.severity], bool(i.event), -i.span.length, i.span.since))


@dataclass(frozen=True)
class ReportPeriod:
    span: Span
    before: Span  # what it is compared with
    month: date | None = None  # its first day, if it is a calendar month


def month_period(written: str, option: str, zone: tzinfo) -> ReportPeriod:
    """A calendar month in the zone, written as 2026-11."""
    found = re.fullmatch(
        r"(2[0-9]{3})[-/.年](0?[1-9]|1[0-2])月?", unicodedata.normalize("NFKC", written).strip()
    )
    if not found:
        cause = _("%(option)s: %(text)s is not a month.", option=option, text=repr(written))
        raise InputError.of(cause, _("Write it like 2026-11."))
    first = datetime(int(found[1]), int(found[2]), 1, tzinfo=zone)
    earlier, later = ((first + timedelta(days)).replace(day=1).timestamp() for days in (-1, 31))
    return ReportPeriod(Span(first.timestamp(), later), Span(earlier, first.timestamp()), first.date())


def any_period(since: Timestamp, until: Timestamp) -> ReportPeriod:
    return ReportPeriod(Span(since, until), Span(since - (until - since), since))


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


@dataclass(frozen=True, kw_only=True)
class QueueReport:
    name: str
    totals: Totals
    before: Totals | None
    heat: Sequence[float | None]  # utilization by hour of the week; None where it is not known
    assumed_processors: float | None  # what `heat` takes for hours whose processors are not known
    top_events: Sequence[EventTotals]
    grown_events: Sequence[EventTotals]

    @property
    def busiest_hour(self) -> int | None:
        known = [hour for hour, value in enumerate(self.heat) if value]
        return max(known, key=lambda hour: self.heat[hour] or 0, default=None)


class Bar(NamedTuple):
    """An hour, a day or a month of the period."""

    start: Timestamp
    observed: float  # the share of it
    totals: Totals


@dataclass(frozen=True, kw_only=True)
class InstanceReport:
    name: str
    observed: float
    gaps: Sequence[Span]
    totals: Totals
    observed_before: float
    before: Totals | None  # None if too little of the period before was observed
    queues: Sequence[QueueReport]  # the most events first
    bars: Sequence[Bar]
    incidents: Sequence[IncidentRow]  # the worst first

    @property
    def fullest_queue(self) -> QueueReport | None:
        known = [queue for queue in self.queues if queue.totals.utilization is not None]
        return max(known, key=lambda queue: queue.totals.utilization or 0, default=None)


@dataclass(frozen=True, kw_only=True)
class Report:
    period: ReportPeriod
    made_at: Timestamp
    late_after: Seconds
    instances: Sequence[InstanceReport]


def report_on(
    name: str,
    figures: Figures,
    before: Figures,
    incidents: Sequence[IncidentRow],
    processors: Mapping[str, float | None],
    zone: tzinfo,
) -> InstanceReport:
    """Makes an instance's report. `processors` are each queue's at the latest check."""
    comparable = before.share >= _LEAST_TO_COMPARE
    hours = [part for span in figures.observed for part in span.by_hour(zone)]
    week: dict[int, Seconds] = defaultdict(float)
    for start, seconds in hours:
        local = datetime.fromtimestamp(start, zone)
        week[local.weekday() * 24 + local.hour] += seconds
    queues = [
        _queue_report(queue, figures, before if comparable else None, week, processors.get(queue) or 1)
        for queue in figures.queues
    ]
    earlier = total_of(cell for cells in before.queues.values() for cell in cells.values())
    return InstanceReport(
        name=name,
        observed=figures.share,
        gaps=figures.period.gaps(figures.observed),
        totals=total_of(queue.totals for queue in queues),
        observed_before=before.share,
        before=earlier if comparable else None,
        queues=sorted(queues, key=lambda queue: (-queue.totals.finished, queue.name)),
        bars=_bars(figures, hours, zone),
        incidents=incidents,
    )


def _queue_report(
    name: str, figures: Figures, before: Figures | None, week: Mapping[int, Seconds], processors: float
) -> QueueReport:
    cells = figures.queues[name]
    heat: list[float | None] = [None] * HOURS_A_WEEK
    assumed = None
    for hour, seconds in week.items():
        cell = cells.get(hour, Totals(busy_time=0))
        heat[hour] = cell.utilization
        if cell.capacity is None and cell.busy_time is not None:
            heat[hour] = min(cell.busy_time / (seconds * processors), 1)
            assumed = processors if cell.busy_time else assumed

    events = sorted(figures.events.get(name, ()), key=lambda event: (-event.busy_time, event.name))
    if before:
        scale = figures.seconds / before.seconds
        earlier = {event.name: event.busy_time * scale for event in before.events.get(name, ())}
        events = [event._replace(expected=earlier.get(event.name, 0)) for event in events]
    grown = [event for event in events if (event.growth or 0) > max(_LEAST_GROWTH * (event.expected or 0), 1)]
    return QueueReport(
        name=name,
        totals=total_of(cells.values()),
        before=total_of(before.queues.get(name, {}).values()) if before else None,
        heat=heat,
        assumed_processors=assumed,
        top_events=events[:_TOP_EVENTS],
        grown_events=sorted(grown, key=lambda event: -(event.growth or 0))[:_GROWN_EVENTS],
    )


def step_of(period: Span) -> BarStep:
    """What one bar of the period's chart stands for."""
    return "hour" if period.length <= 3 * DAY else "day" if period.length <= 100 * DAY else "month"


def _bars(figures: Figures, observed: Iterable[tuple[Timestamp, Seconds]], zone: tzinfo) -> list[Bar]:
    step = step_of(figures.period)

    def bar_of(hour: Timestamp) -> object:
        local = datetime.fromtimestamp(hour, zone)
        if step == "hour":
            return hour - local.minute * 60
        return local.date() if step == "day" else (local.year, local.month)

    starts: dict[object, Timestamp] = {}
    length: dict[object, Seconds] = defaultdict(float)
    seen: dict[object, Seconds] = defaultdict(float)
    totals = defaultdict(list)
    for hour, seconds in figures.period.by_hour(zone):
        starts.setdefault(key := bar_of(hour), hour)
        length[key] += seconds
    for hour, seconds in observed:
        seen[bar_of(hour)] += seconds
    for hour, each in figures.hours.items():  # the first may start before the period
        totals[bar_of(max(hour, figures.period.since // 60 * 60))].append(each)
    return [Bar(start, seen[key] / length[key], total_of(totals[key])) for key, start in starts.items()]
