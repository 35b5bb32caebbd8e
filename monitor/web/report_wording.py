"""A report's sentences, dates and percentages, in the current locale."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date, timedelta

from babel.dates import format_date, format_skeleton

from monitor.analysis.headroom import Headroom
from monitor.analysis.report import BarStep, InstanceReport, QueueReport, Report, ReportPeriod, Totals
from monitor.causes.cause import Cause, cause_title, share_of
from monitor.model.message import joined, translated
from monitor.util.clock import Timestamp
from monitor.util.locale import N_, _, current, format_duration, format_time, local_time, ngettext

_A_MONDAY = date(2024, 1, 1)
_NOISE = 1e-9  # of floating point


def headlines(report: Report, instance: InstanceReport) -> list[str]:
    """What started on time, how much room the processors had, and what went wrong."""
    if not instance.observed:
        return [_("Nothing of this period was observed, so nothing is known of it.")]
    lines = (
        [_verdict(report, instance), _punctuality(report, instance), *_counted(report, instance)],
        _room(report, instance),
        [_trouble(instance), _critical(instance), _usual(instance)],
    )
    return [translated(joined(each)) for each in lines]


def _verdict(report: Report, instance: InstanceReport) -> str:
    if report.criteria.target is None or instance.totals.on_time is None:
        return ""
    is_met = report.target_met(instance)
    values = {"target": percent(report.criteria.target, 6), "share": percent(instance.counted, 1)}
    if is_met is None:
        return _("The events that still wait may yet miss the target of %(target)s.", **values)
    if not is_met:
        return _("The target of %(target)s was missed.", **values)
    if instance.counted < 1 - _NOISE:
        return _(
            "The target of %(target)s was met in the %(share)s of the period that was observed.", **values
        )
    return _("The target of %(target)s was met.", **values)


def _counted(report: Report, instance: InstanceReport) -> Iterator[str]:
    """Says which events the share is of; or, if it is of all, which name weighs most on it."""
    criteria, totals = report.criteria, instance.totals
    if instance.waiting:
        yield ngettext(
            "%(num)s event was still waiting at the end, and is not counted.",
            "%(num)s events were still waiting at the end, and are not counted.",
            instance.waiting,
        )
    if criteria.events:
        yield _("Only %(events)s is counted.", events=_(", ").join(criteria.events))
    if criteria.excluded:
        yield _("%(events)s is not counted.", events=_(", ").join(criteria.excluded))
    if criteria.hours:
        yield _(
            "Events count if they finished in %(hours)s, %(zone)s.",
            hours=criteria.hours,
            zone=current().zone.key,
        )
    if instance.unnamed:
        yield _(
            "%(count)s events are left out, since their names were not stored.", count=count(instance.unnamed)
        )
    if (event := instance.mostly_late) and not criteria.is_narrowed:
        rest = Totals(totals.finished - event.finished, totals.late - event.late)
        yield _(
            "Most late events were %(event)s; of the other events, %(share)s were on time.",
            event=event.name,
            share=percent(rest.on_time),
        )


def _punctuality(report: Report, instance: InstanceReport) -> str:
    totals, before = instance.totals, instance.before and instance.before.on_time
    if totals.on_time is None:
        if report.criteria.is_narrowed:
            return _("No such event finished in the time that was observed.")
        return _("No event finished in the time that was observed.")
    values = {
        "share": on_time(totals, report),
        "events": count(totals.finished),
        "limit": format_duration(report.late_after),
        "before": percent(before),
    }
    if before is None:
        return _("%(share)s of %(events)s events started within %(limit)s of being due.", **values)
    if values["share"] == values["before"]:
        return _(
            "%(share)s of %(events)s events started within %(limit)s of being due, as in the period before.",
            **values,
        )
    if totals.on_time > before:
        return _(
            "%(share)s of %(events)s events started within %(limit)s of being due, up from %(before)s.",
            **values,
        )
    return _(
        "%(share)s of %(events)s events started within %(limit)s of being due, down from %(before)s.",
        **values,
    )


def _room(report: Report, instance: InstanceReport) -> list[str]:
    queue = instance.fullest_queue
    if queue is None or queue.headroom is None:
        return [_("How much more work the queues could take is not known.")]
    headroom = queue.headroom
    text = (
        N_(
            "In its busiest hours the fullest queue, %(queue)s, is %(share)s busy, "
            "and could take at most %(more)s more work."
        )
        if headroom.more_work
        else N_("In its busiest hours the queue %(queue)s is full, and could take no more work.")
    )
    level = _(text, queue=queue.name, share=percent(headroom.utilization, 1), more=more_work(headroom))
    unfiltered = _("That is with all events, in all hours.") if report.criteria.is_narrowed else ""
    return [level, unfiltered, assumed(queue), trend(headroom)]


def more_work(headroom: Headroom | None) -> str:
    if headroom is None:
        return _("unknown")
    return (
        f"{headroom.more_work:.0%}"
        if headroom.more_work < 9.5
        else _("%(times)s times", times=count(headroom.more_work))
    )


def assumed(queue: QueueReport) -> str:
    if not queue.assumed_processors:
        return ""
    return ngettext(
        "For hours in which no check counted the processors, %(num)s is assumed.",
        "For hours in which no check counted the processors, %(num)s are assumed.",
        queue.assumed_processors,
    )


def trend(headroom: Headroom) -> str:
    if headroom.growth is None:
        return _("A trend needs four weeks.")
    change = f"{round(headroom.growth * 100, 1) or 0:+g}"
    if headroom.full_at:
        text = N_("The trend is %(change)s points a week, which would fill those hours in %(month)s.")
        return _(text, change=change, month=month(local_time(headroom.full_at)))
    return _("The trend is %(change)s points a week.", change=change)


def _usual(instance: InstanceReport) -> str:
    """Sums up the usual warnings, by what they blamed."""
    names = Counter(
        each.alerts[0].culprit or each.event or each.rules[0] for each in instance.usual if each.alerts
    )
    if not names:
        return ""
    named = [name + _(" (%(text)s)", text=count(number)) for name, number in names.most_common(3)] + ["…"] * (
        len(names) > 3
    )
    return ngettext(
        "%(num)s usual warning waited for the digest: %(names)s.",
        "%(num)s usual warnings waited for the digest: %(names)s.",
        len(instance.usual),
        names=_(", ").join(named),
    )


def _trouble(instance: InstanceReport) -> str:
    if not instance.incidents:
        return (
            _("There was no incident.") if instance.usual else _("The monitor raised no alert on the queues.")
        )
    worst, number = instance.incidents[0], len(instance.incidents)
    values = {
        "where": worst.event or worst.record.queue or worst.rules[0],
        "date": day(worst.span.since),
        "length": format_duration(worst.lasted),
    }
    if not worst.record.causes:
        return ngettext(
            "There was %(num)s incident, in %(where)s on %(date)s, lasting %(length)s.",
            "There were %(num)s incidents; the worst, in %(where)s on %(date)s, lasted %(length)s.",
            number,
            **values,
        )
    return ngettext(
        "There was %(num)s incident, in %(where)s on %(date)s, lasting %(length)s (%(cause)s).",
        "There were %(num)s incidents; the worst, in %(where)s on %(date)s, lasted %(length)s (%(cause)s).",
        number,
        **values,
        cause=causes(worst.record.causes),
    )


def _critical(instance: InstanceReport) -> str:
    if len(instance.incidents) < 2:
        return ""
    number = sum(each.record.severity == "critical" for each in instance.incidents)
    return (
        ngettext("%(num)s was critical.", "%(num)s were critical.", number)
        if number
        else _("None was critical.")
    )


def causes(found: Sequence[Cause]) -> str:
    return _(", ").join(
        f"{_cause(each)} {share_of(each) if len(found) > 1 else ''}".strip() for each in found
    )


def _cause(found: Cause) -> str:
    kind = cause_title(found.kind)
    return _("%(kind)s: %(event)s", kind=kind, event=found.event) if found.event else kind


def title(period: ReportPeriod) -> str:
    if period.month:
        return month(period.month)
    return _("%(since)s to %(until)s", since=day(period.span.since), until=day(period.span.until - 1))


def percent(share: float | None, digits: int = 2) -> str:
    return _("unknown") if share is None else f"{_percentage(share, digits):.9g}%"


def on_time(totals: Totals, report: Report) -> str:
    """The share that was on time, with as many digits as show on which side of the target it lies."""
    share, is_met_by = totals.on_time, report.criteria.is_met_by
    enough = (
        n for n in range(2, 7) if not share or is_met_by(_percentage(share, n) / 100) == is_met_by(share)
    )
    return percent(share, next(enough, 7))


def _percentage(share: float, digits: int) -> float:
    """Rounds a share as a percentage, but never to 0 or 100."""
    if not _NOISE < share < 1 - _NOISE:
        return abs(round(share * 100))
    least = 1 / 10.0**digits
    return min(max(round(share * 100, digits), least), 100 - least)


def points(totals: Totals, before: Totals | None, measure: str, digits: int = 2) -> float | None:
    """The change of a share in percentage points, from the two figures as they are shown."""
    now, then = getattr(totals, measure), before and getattr(before, measure)
    if now is None or then is None:
        return None
    return round(_percentage(now, digits) - _percentage(then, digits), digits)


def count(number: float | None) -> str:
    return _("unknown") if number is None else f"{number:,.0f}"


def shade(utilization: float) -> int:
    """Returns a cell's shade from 0 to 100. The square root keeps a quiet queue's pattern visible."""
    return round(100 * math.sqrt(utilization))


def month(first: date) -> str:
    return format_skeleton("yMMMM", date(first.year, first.month, 1), locale=current().language)


def day(time: Timestamp) -> str:
    return format_date(local_time(time).date(), locale=current().language)


def weekday(number: int) -> str:
    return format_date(_A_MONDAY + timedelta(number), "EEE", locale=current().language)


def bar_title(start: Timestamp, step: BarStep) -> str:
    return format_time(start) if step == "hour" else day(start) if step == "day" else month(local_time(start))


def bar_label(start: Timestamp, step: BarStep) -> str:
    local = local_time(start)
    if step == "hour":
        return f"{local:%H}"
    return str(local.day) if step == "day" else format_date(local.date(), "LLL", locale=current().language)
