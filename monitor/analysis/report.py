"""The report on a period: what started on time, how full the processors were, and what went wrong."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta, tzinfo
from typing import Literal, NamedTuple, TypeAlias

from monitor.alerts.alert import Alert
from monitor.analysis.criteria import HOURS_A_WEEK, Criteria
from monitor.analysis.headroom import Headroom
from monitor.analysis.rollup import Span
from monitor.incidents.figures import LATE_RULES, worst_wait
from monitor.incidents.incident import Incident
from monitor.model.severity import RANK
from monitor.util.clock import DAY, Seconds, Timestamp
from monitor.util.locale import _
from monitor.util.problems import InputError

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
        return Span(self.record.start, self.record.last_seen(self.now))

    @property
    def lasted(self) -> Seconds:
        return self.record.lasted(self.now)

    @property
    def late(self) -> float | None:
        """About how many events started late, if its queue ran late."""
        delay = self.record.delay
        return (delay and delay.late_before + delay.late) or None

    @property
    def waiting(self) -> float:
        """The backlog, if its queue is late now."""
        late = (each for each in self.alerts if each.rule in LATE_RULES and each.is_matching)
        return max((each.values.get("backlog") or 0 for each in late), default=0)

    @property
    def is_usual(self) -> bool:
        """Whether it only ever waited for the digest."""
        return self.record.usual_at is not None and self.record.news_at is None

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
    """Sorts by harm: severity, the events that were late or still wait, the worst wait and the length."""

    def harm(row: IncidentRow) -> tuple[float, ...]:
        hurt = (row.late or 0) + row.waiting
        return RANK[row.record.severity], hurt, not row.event, row.worst_wait or 0, row.lasted

    return sorted(rows, key=harm, reverse=True)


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
    late: float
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
    unnamed: float = 0  # events that a filter by name left out, since their names were not stored
    counted: float | None = None  # with a filter, the share of the chosen hours that it could count
    waiting: Mapping[str, float] = field(default_factory=dict)  # by queue, the overdue backlog at the end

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
    waiting: float
    before: Totals | None
    headroom: Headroom | None
    heat: Sequence[float | None]  # utilization by hour of the week; None where it is not known
    assumed_processors: float | None  # what `heat` takes for hours whose processors are not known
    top_events: Sequence[EventTotals]
    grown_events: Sequence[EventTotals]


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
    counted: float  # `observed`, as far as the filters need it
    totals: Totals
    waiting: float
    observed_before: float
    before: Totals | None  # None if too little of the period before was observed
    queues: Sequence[QueueReport]  # the most events first
    bars: Sequence[Bar]
    incidents: Sequence[IncidentRow]  # the worst first, without the usual warnings
    usual: Sequence[IncidentRow]
    unnamed: float
    mostly_late: EventTotals | None  # an event that most of the late ones were

    @property
    def fullest_queue(self) -> QueueReport | None:
        known = [queue for queue in self.queues if queue.headroom]
        return max(known, key=lambda each: each.headroom.utilization if each.headroom else 0, default=None)


@dataclass(frozen=True, kw_only=True)
class Report:
    period: ReportPeriod
    made_at: Timestamp
    late_after: Seconds
    criteria: Criteria
    instances: Sequence[InstanceReport]

    def target_met(self, part: InstanceReport | QueueReport) -> bool | None:
        """Returns None without a target or events, and if the events that still wait could yet miss it."""
        at_worst = Totals(part.totals.finished + part.waiting, part.totals.late + part.waiting)
        is_met = self.criteria.is_met_by(part.totals.on_time)
        return None if is_met and not self.criteria.is_met_by(at_worst.on_time) else is_met


def report_on(
    name: str,
    figures: Figures,
    before: Figures,
    incidents: Sequence[IncidentRow],
    processors: Mapping[str, float | None],
    headroom: Mapping[str, Headroom | None],
    zone: tzinfo,
) -> InstanceReport:
    """Makes an instance's report. `processors` are each queue's at the latest check."""
    comparable = before.share >= _LEAST_TO_COMPARE
    hours = [part for span in figures.observed for part in span.by_hour(zone)]
    week: dict[int, Seconds] = defaultdict(float)
    for start, seconds in hours:
        week[hour_of_week(start, zone)] += seconds
    queues = [
        _queue_report(
            queue,
            figures,
            before if comparable else None,
            week,
            processors.get(queue) or 1,
            headroom.get(queue),
        )
        for queue in figures.queues
    ]
    earlier = total_of(cell for cells in before.queues.values() for cell in cells.values())
    totals = total_of(queue.totals for queue in queues)
    return InstanceReport(
        name=name,
        observed=figures.share,
        gaps=figures.period.gaps(figures.observed),
        counted=figures.share if figures.counted is None else figures.counted,
        totals=totals,
        waiting=sum(figures.waiting.values()),
        observed_before=before.share,
        before=earlier if comparable else None,
        queues=sorted(queues, key=lambda queue: (-queue.totals.finished, queue.name)),
        bars=_bars(figures, hours, zone),
        incidents=[each for each in incidents if not each.is_usual],
        usual=[each for each in incidents if each.is_usual],
        unnamed=figures.unnamed,
        mostly_late=_mostly_late(figures, totals),
    )


def _mostly_late(figures: Figures, totals: Totals) -> EventTotals | None:
    """Finds the name that over half of the late events had, unless the totals are of other events."""
    events = [each for own in figures.events.values() for each in own]
    if totals.late < 1 or not math.isclose(sum(each.late for each in events), totals.late, rel_tol=0.001):
        return None
    name = max(events, key=lambda each: each.late).name
    own = [each[1:4] for each in events if each.name == name]
    found = EventTotals(name, *map(sum, zip(*own, strict=True)))
    return found if name and found.late > totals.late / 2 and found.finished < totals.finished - 1 else None


def _queue_report(
    name: str,
    figures: Figures,
    before: Figures | None,
    week: Mapping[int, Seconds],
    processors: float,
    headroom: Headroom | None,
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

    events = [event for event in figures.events.get(name, ()) if event.busy_time]
    events.sort(key=lambda event: (-event.busy_time, event.name))
    if before:
        scale = figures.seconds / before.seconds
        earlier = {event.name: event.busy_time * scale for event in before.events.get(name, ())}
        events = [event._replace(expected=earlier.get(event.name, 0)) for event in events]
    grown = [event for event in events if (event.growth or 0) > max(_LEAST_GROWTH * (event.expected or 0), 1)]
    return QueueReport(
        name=name,
        totals=total_of(cells.values()),
        waiting=figures.waiting.get(name, 0),
        before=total_of(before.queues.get(name, {}).values()) if before else None,
        headroom=headroom,
        heat=heat,
        assumed_processors=assumed,
        top_events=events[:_TOP_EVENTS],
        grown_events=sorted(grown, key=lambda event: -(event.growth or 0))[:_GROWN_EVENTS],
    )


def hour_of_week(time: Timestamp, zone: tzinfo) -> int:
    local = datetime.fromtimestamp(time, zone)
    return local.weekday() * 24 + local.hour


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
