"""A report's sentences, dates and percentages, in the current locale."""

import math
from collections.abc import Sequence
from datetime import date, timedelta

from babel.dates import format_date, format_skeleton

from monitor.analysis.report import BarStep, InstanceReport, Report, ReportPeriod, Totals
from monitor.causes.cause import Cause, cause_title, share_of
from monitor.util.clock import Timestamp
from monitor.util.locale import _, current, format_duration, format_time, local_time, ngettext

_A_MONDAY = date(2024, 1, 1)
_NOISE = 1e-9  # of floating point


def headlines(report: Report, instance: InstanceReport) -> list[str]:
    """What started on time, how full the processors were, and what went wrong."""
    if not instance.observed:
        return [_("Nothing of this period was observed, so nothing is known of it.")]
    return [_punctuality(report, instance), _load(instance), _trouble(instance)]


def _punctuality(report: Report, instance: InstanceReport) -> str:
    totals, before = instance.totals, instance.before and instance.before.on_time
    if totals.on_time is None:
        return _("No event finished in the time that was observed.")
    values = {
        "share": percent(totals.on_time),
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


def _load(instance: InstanceReport) -> str:
    queue = instance.fullest_queue
    if queue is None:
        return _("How full the processors were is not known, since no check counted them.")
    values = {"queue": queue.name, "share": percent(queue.totals.utilization, 1)}
    if (hour := queue.busiest_hour) is None:
        return _("The fullest queue, %(queue)s, used %(share)s of its processors' time.", **values)
    return _(
        "The fullest queue, %(queue)s, used %(share)s of its processors' time, "
        "and %(peak)s in its busiest hour of the week, %(hour)s.",
        **values,
        peak=percent(queue.heat[hour], 1),
        hour=hour_of_week(hour),
    )


def _trouble(instance: InstanceReport) -> str:
    if not instance.incidents:
        return _("The monitor raised no alert on the queues.")
    worst, number = instance.incidents[0], len(instance.incidents)
    values = {
        "where": worst.event or worst.record.queue or worst.rules[0],
        "date": day(worst.span.since),
        "length": format_duration(worst.span.length),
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


def causes(found: Sequence[Cause]) -> str:
    return ", ".join(f"{_cause(each)} {share_of(each) if len(found) > 1 else ''}".strip() for each in found)


def _cause(found: Cause) -> str:
    kind = cause_title(found.kind)
    return _("%(kind)s: %(event)s", kind=kind, event=found.event) if found.event else kind


def title(period: ReportPeriod) -> str:
    if period.month:
        return month(period.month)
    return _("%(since)s to %(until)s", since=day(period.span.since), until=day(period.span.until - 1))


def percent(share: float | None, digits: int = 2) -> str:
    return _("unknown") if share is None else f"{_percentage(share, digits):g}%"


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


def hour_of_week(hour: int) -> str:
    return _(
        "%(weekday)s %(hour)s:00 %(zone)s",
        weekday=weekday(hour // 24),
        hour=f"{hour % 24:02}",
        zone=current().zone.key,
    )


def bar_title(start: Timestamp, step: BarStep) -> str:
    return format_time(start) if step == "hour" else day(start) if step == "day" else month(local_time(start))


def bar_label(start: Timestamp, step: BarStep) -> str:
    local = local_time(start)
    if step == "hour":
        return f"{local:%H}"
    return str(local.day) if step == "day" else format_date(local.date(), "LLL", locale=current().language)
