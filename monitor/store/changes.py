"""Finds an instance's changes in the stored roll-ups. It asks nothing of the instance."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial

from sqlalchemy import Connection

from monitor.analysis.rollup import Span
from monitor.causes.changes import EventChange, Hours, QueueComparison, lasting_changes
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
    span = Span(period.since - baseline, until)
    starts = rollups.measured(connection, instance, span)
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
    changes, compared = list[EventChange](), 0.0
    for queue, hours in _by_queue(connection, instance, starts):
        comparison = QueueComparison(queue, hours, period.since, zone)
        changes += comparison.changes(partial(globs.matches, events) if events else None)
        compared = max(compared, comparison.counts_compared)
    problems = []
    if after < 0.9 * period.length - 2 * HOUR:
        problems.append(_("Only %(length)s of the period is on record.", length=format_duration(after)))
    if compared <= after / 2:
        text = _(
            "Counts were compared for %(share)s of the hours: "
            "they need the same hours of an earlier weekday, "
            "or of an earlier weekend.",
            share=f"{compared / after:.0%}",
        )
        problems.append(text)
    return InstanceChanges(instance, _largest_first(changes), problems)


def find_lasting(connection: Connection, instance: str, now: Timestamp, zone: tzinfo) -> list[EventChange]:
    starts = rollups.measured(connection, instance, Span(now - 2 * DAY - BASELINE, now))
    queues = _by_queue(connection, instance, starts)
    return _largest_first([c for queue, hours in queues for c in lasting_changes(queue, hours, now, zone)])


def _by_queue(
    connection: Connection, instance: str, measured: Mapping[Timestamp, Seconds]
) -> Iterator[tuple[str, Hours]]:
    """Yields each queue's hours in turn, so that the daemon holds only one queue's."""
    span = Span(min(measured, default=0), max(measured, default=0))
    for queue in rollups.queues_in(connection, instance, span):
        yield queue, dict(rollups.hours_of(connection, instance, queue, measured))


def _largest_first(changes: Sequence[EventChange]) -> list[EventChange]:
    return sorted(changes, key=lambda each: (-abs(each.effect), -abs(each.more_a_day)))
