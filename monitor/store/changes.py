"""Finds an instance's changes in the stored roll-ups. It asks nothing of the instance."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial

from sqlalchemy import Connection

from monitor.analysis.rollup import Span
from monitor.causes.baseline import Hour, Runs
from monitor.causes.changes import EventChange, QueueComparison, lasting_changes
from monitor.store import rollups
from monitor.util import globs
from monitor.util.clock import DAY, HOUR, Seconds, Timestamp
from monitor.util.locale import _, format_duration
from monitor.util.problems import InputError
from monitor.util.times import Period

BASELINE: Seconds = 7 * DAY
_MOST_DAYS = 90


@dataclass(frozen=True)
class InstanceChanges:
    name: str
    changes: Sequence[EventChange]  # the largest effect first
    problems: Sequence[str]
    is_compared: bool = True


def find_changes(
    connection: Connection,
    instance: str,
    period: Period,
    baseline: Seconds,
    events: Sequence[str],
    zone: tzinfo,
) -> InstanceChanges:
    """Compares a period with the `baseline` before it. An hour that lies partly outside them is left out."""
    if period.length + baseline > _MOST_DAYS * DAY:
        cause = _("The period and its baseline are longer than %(days)s days together.", days=_MOST_DAYS)
        raise InputError.of(cause, _("Choose a shorter period."))
    last = rollups.observed(connection, instance, Span(period.until, period.until + HOUR))
    until = period.until - HOUR + 1 if any(each.until > period.until for each in last) else period.until
    queues = _hours(connection, instance, Span(period.since - baseline, until))
    starts = {start: hour.seconds for hours in queues.values() for start, hour in hours.items()}
    after = sum(seconds for start, seconds in starts.items() if start >= period.since)
    if not after or min(starts) + HOUR > period.since:
        cause = (
            _("No hour of the baseline is on record.") if after else _("No hour of the period is on record.")
        )
        mend = _(
            "The daemon records what it checks. "
            "The backfill command adds the days that the instance still holds."
        )
        return InstanceChanges(instance, [], [cause, mend], is_compared=False)
    comparisons = [QueueComparison(queue, hours, period.since, zone) for queue, hours in queues.items()]
    chosen = partial(globs.matches, events) if events else None
    changes = [change for each in comparisons for change in each.changes(chosen)]
    problems = []
    if after < 0.9 * period.length - 2 * HOUR:
        problems.append(_("Only %(length)s of the period is on record.", length=format_duration(after)))
    if (compared := max(each.counts_compared for each in comparisons)) <= after / 2:
        text = _(
            "Counts were compared for %(share)s of the hours: "
            "they need the same hours of an earlier weekday, "
            "or of an earlier weekend.",
            share=f"{compared / after:.0%}",
        )
        problems.append(text)
    return InstanceChanges(instance, _largest_first(changes), problems)


def find_lasting(connection: Connection, instance: str, now: Timestamp, zone: tzinfo) -> list[EventChange]:
    queues = _hours(connection, instance, Span(now - 2 * DAY - BASELINE, now))
    return _largest_first(
        [c for queue, hours in queues.items() for c in lasting_changes(queue, hours, now, zone)]
    )


def _hours(connection: Connection, instance: str, period: Span) -> dict[str, dict[Timestamp, Hour]]:
    """Returns each queue's hours. Where only other queues have one, nothing ran in this one."""
    queues: dict[str, dict[Timestamp, dict[str, Runs]]] = defaultdict(dict)
    measured: dict[Timestamp, Seconds] = defaultdict(float)
    for queue, start, hour in rollups.named_hours(connection, instance, period):
        queues[queue][start], measured[start] = hour.events, max(measured[start], hour.seconds)
    return {
        queue: {start: Hour(seconds, events=own.get(start, {})) for start, seconds in measured.items()}
        for queue, own in queues.items()
    }


def _largest_first(changes: Sequence[EventChange]) -> list[EventChange]:
    return sorted(changes, key=lambda each: (-abs(each.effect), -abs(each.more_a_day)))
