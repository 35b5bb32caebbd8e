"""All that a record shows: queues, incidents, remedies, and the alerts that it would have raised."""

import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from monitor.alerts.alert import Alert
from monitor.analysis.investigation.incidents import RowIncident, incidents_of
from monitor.analysis.investigation.queues import Queue, queues_of
from monitor.analysis.investigation.record import Record, prepared
from monitor.analysis.investigation.what_if import Change, Trial, remedies, trial_of_incident, trial_of_period
from monitor.analysis.timeline import TimelineReport
from monitor.causes.advice import can_move
from monitor.config.settings import Settings
from monitor.incidents.step import State, step
from monitor.model.events import EventFigures, EventRow, by_busy_time
from monitor.model.message import joined, message, timestamp
from monitor.model.snapshot import DEFAULT_QUEUE
from monitor.model.tallying import sweep
from monitor.model.timeline import Timeline, timeline_of
from monitor.rules.rule import RuleSet
from monitor.util.clock import Seconds, Timestamp, slot_of
from monitor.util.problems import InputError, nearest
from monitor.util.times import Period

_MOST_DETAILED = 10  # incidents that get a timeline and remedies: the largest
_MOST_CHECKS = 3000  # a month of them, at the usual interval


@dataclass(frozen=True)
class Detail:
    timeline: TimelineReport
    trial: Trial | None  # None: the rows hold nothing to replay
    remedies: list[Change]  # all that were tried


@dataclass(frozen=True)
class WhatIf:
    trials: list[Trial]  # one for each queue that the change touches
    changes: list[Change]  # empty unless all of them fit

    @property
    def fits(self) -> bool:
        return bool(self.changes)


@dataclass
class Analysis:
    record: Record
    settings: Settings
    queues: dict[str, Queue]
    incidents: list[RowIncident]  # in order of start
    problems: list[str]
    busy_times: dict[str, dict[Timestamp, Seconds]] = field(default_factory=dict)  # by queue, then check
    alerts: list[Alert] = field(default_factory=list)  # that the rules would have fired
    checks: int = 0
    unjudged: list[str] = field(default_factory=list)  # rules that need what the rows do not hold
    what_if: WhatIf | None = None

    @property
    def events(self) -> list[EventFigures]:
        return by_busy_time(each for queue in self.queues.values() for each in queue.names)

    @property
    def other_trouble(self) -> str:
        """What went wrong although no event was late, if anything."""
        errors = sum(queue.errors for queue in self.queues.values())
        rules = ", ".join(dict.fromkeys(alert.rule for alert in self.alerts))
        failed = message("Events that ended in error: %(count)s.", count=errors) if errors else ""
        return joined([failed, rules and message("These rules would have fired: %(rules)s.", rules=rules)])

    @property
    def largest(self) -> list[int]:
        """The places in `incidents` of those that are described in full."""
        sizes = {place: each.late + each.overdue for place, each in enumerate(self.incidents)}
        return sorted(heapq.nlargest(_MOST_DETAILED, sizes, key=sizes.__getitem__))

    def loads(self, queue: Queue) -> list[tuple[Timestamp, float]]:
        """The queue's utilization in the window before each check at which it had events."""
        capacity = self.settings.window * len(queue.processors)
        return [(at, min(busy / capacity, 1)) for at, busy in self.busy_times.get(queue.name, {}).items()]

    def utilization(self, queue: Queue) -> tuple[float, float] | None:
        """The share of the processors' time that was used: over the period, and in the fullest window."""
        if (
            not (queue.processors and self.record.shows_causes)
            or "processing_duration" in self.record.missing
        ):
            return None
        spans, period = self.record.spans, self.record.period
        gaps = sum(max(start - end, 0) for (_, end), (start, _) in pairwise(spans))
        mean = min(queue.busy_time / max(period.until - spans[0][0] - gaps, 1) / len(queue.processors), 1)
        return mean, max([mean, *(used for _at, used in self.loads(queue))])

    def details(self) -> dict[int, Detail]:
        """Works out the details of the largest incidents, by their index in `incidents`."""
        return {place: self._detail(self.incidents[place]) for place in self.largest}

    def _detail(self, incident: RowIncident) -> Detail:
        queue, record = self.queues[incident.queue], self.record
        margin = max(self.settings.late_after, (incident.last_seen - incident.start) / 10)
        period = Period(incident.start - margin, min(incident.last_seen + margin, record.as_of))
        lead = self.settings.late_after + max(each.longest for each in queue.names)
        rows = queue.due_between(period.since - lead, period.until)
        timeline = TimelineReport(
            instance=record.instance,
            url=record.url,
            queue=queue.name,
            period=period,
            read_at=record.as_of,
            timeline=_timeline(rows, period, self.settings.timeline_limit),
        )
        can_replay = incident.late or (incident.lost_processors and queue.delays)
        if not (can_replay and record.shows_causes) or "processing_duration" in record.missing:
            return Detail(timeline, None, [])
        trial = trial_of_incident(queue, incident, record.as_of, self.settings.late_after)
        return Detail(timeline, trial, remedies(trial, incident))


def analyze(record: Record, settings: Settings, rules: RuleSet) -> Analysis:
    record = prepared(record, settings.late_after)
    queues = queues_of(record, settings.late_after)
    found = [
        incident for queue in queues.values() for incident in incidents_of(queue, record, settings.late_after)
    ]
    # An event scheduled for a time that the rows do not cover shows that it was late, but not why.
    incidents: list[RowIncident] = []
    uncovered: dict[str, Timestamp] = {}
    for each in sorted(found, key=lambda incident: incident.start):
        if any(start <= each.last_seen and each.start <= end for start, end in record.spans):
            incidents.append(each)
        else:
            uncovered.setdefault(each.queue, each.start)
    analysis = Analysis(record, settings, queues, incidents, list(record.problems))
    analysis.problems += (
        message(
            "Queue %(queue)s was late with events scheduled for %(time)s. Include that time to see why.",
            queue=name,
            time=timestamp(time),
        )
        for name, time in uncovered.items()
    )
    analysis.problems += dict.fromkeys(text for each in incidents for text in _cuts(each, record, settings))
    analysis.problems += (
        message(
            "In queue %(queue)s, claimed_by has too many values to name processors, and was not used.",
            queue=queue.name,
        )
        for queue in queues.values()
        if not queue.names_processors
    )
    _replay_checks(analysis, rules)
    return analysis


def _cuts(incident: RowIncident, record: Record, settings: Settings) -> Iterator[str]:
    if (edge := incident.cut_before) is not None:
        yield message(
            "Queue %(queue)s was already late where the events begin, at %(time)s. "
            "That incident may be larger: start earlier to see it all.",
            queue=incident.queue,
            time=timestamp(edge),
        )
    # One that went on until the rows were read is shown as not over, and no later rows exist.
    if (edge := incident.cut_after) is not None and (
        incident.end or record.as_of - edge > settings.late_after
    ):
        yield message(
            "Queue %(queue)s was still late where the events end, at %(time)s. "
            "That incident may be larger: end later to see it all.",
            queue=incident.queue,
            time=timestamp(edge),
        )


def try_change(analysis: Analysis, moved: Sequence[str], processors: int | None) -> WhatIf:
    """Forecasts a change. `processors` is for the queues that events leave, or else those with incidents."""
    names = {each.name.casefold(): each.name for each in analysis.events}
    for event in moved:
        if event.strip().casefold() not in names:
            meant = nearest(event, names.values())
            mend = f"Did you mean `{meant}`?" if meant else "Give a whole name, as the report lists it."
            raise InputError.of(f"--move: no event in the period is named {event}.", mend)
    wanted = {names[event.strip().casefold()] for event in moved}
    analysis.problems += (
        message("The event registry cannot move %(event)s: it has its own handler and jobs.", event=event)
        for event in wanted
        if not can_move(event)
    )
    leaving: dict[str, list[str]] = {}
    for each in analysis.events:  # the heaviest first: a name that is in two queues leaves the busier
        if each.name in wanted:
            wanted.remove(each.name)
            leaving.setdefault(each.queue, []).append(each.name)
    troubled = [incident.queue for incident in analysis.incidents]
    touched = leaving or dict.fromkeys(troubled or list(analysis.queues)[:1] or [DEFAULT_QUEUE])
    trials = [
        trial_of_period(
            analysis.queues.get(name, Queue(name)),
            [incident for incident in analysis.incidents if incident.queue == name],
            analysis.record.as_of,
            analysis.settings.late_after,
        )
        for name in touched
    ]
    if not all(trial.fits for trial in trials):
        return WhatIf(trials, [])
    return WhatIf(trials, [trial.change(leaving.get(trial.queue, ()), processors) for trial in trials])


def _replay_checks(analysis: Analysis, rules: RuleSet) -> None:
    """Gives the rules each check whose whole window the record covers, and a last one where it ends."""
    record, settings = analysis.record, analysis.settings
    interval, window = settings.interval, settings.window
    last = slot_of(record.period.until, interval) + interval
    count = round((last - slot_of(record.period.since, interval)) / interval)
    slots = [last - interval * back for back in reversed(range(min(count, _MOST_CHECKS)))]
    if count > _MOST_CHECKS:
        analysis.problems.append(
            message("The rules were tried only from %(time)s on.", time=timestamp(slots[0]))
        )
    state = State(instance=record.instance or next(iter(settings.instances), "export"))
    fired, judged = dict[int, Alert](), set[str]()
    times = sorted({*slots, max(record.spans[-1][1], slots[0])})
    for snapshot in sweep(record.rows, times, window, late_after=settings.late_after, missing=record.missing):
        for name, tallies in snapshot.events.items() if snapshot.time % interval == 0 else ():
            busy_time = sum(tally.busy_time for tally in tallies.values())
            analysis.busy_times.setdefault(name, {})[snapshot.time] = busy_time
        if any(start <= snapshot.time - window and snapshot.time <= end for start, end in record.spans):
            analysis.checks += 1
            state, _ = step(state, snapshot, rules, settings, snapshot.time, snapshot.time)
            fired |= {alert.id: alert for alert in state.alerts if alert.state != "pending"}
            judged |= {each.rule.name for each in state.verdicts if each.is_judged}
    analysis.alerts = sorted(fired.values(), key=lambda alert: alert.fired_at or 0)
    analysis.unjudged = [
        each.name for each in rules.rules if each.kind != "monitor" and each.name not in judged
    ]


def _timeline(rows: list[EventRow], period: Period, limit: int) -> Timeline:
    ran = [
        row
        for row in rows
        if (start := row.processed) is not None
        and start < period.until
        and start + (row.duration or 0) >= period.since
    ]
    claimed = [row for row in rows if row.processed is None and row.claimed]
    return timeline_of([*ran, *claimed], period.since, period.until, limit)
