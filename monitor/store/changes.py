"""Finds an instance's changes in the stored roll-ups. It asks nothing of the instance."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial

from sqlalchemy import Connection

from monitor.analysis.rollup import Span
from monitor.causes.changes import EventChange, Hours, QueueComparison, lasting_changes
from monitor.store import checks, rollups
from monitor.util import globs
from monitor.util.clock import DAY, HOUR, Seconds, Timestamp
from monitor.util.locale import _, format_duration
from monitor.util.problems import InputError
from monitor.util.times import Period

BASELINE: Seconds = 7 * DAY
_MOST_DAYS = 90
_NAMED = 5  # events, in a sentence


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
            _("No hour of the baseline is on record.")
            if after
            else _("No whole hour of the period is on record.")
        )
        mend = _(
            "The daemon records what it checks. "
            "The backfill command adds the days that the instance still holds."
        )
        if not after and period.length < 2 * HOUR:
            mend = _("Choose a longer period.")
        return InstanceChanges(instance, [], [cause, mend], is_compared=False)
    changes, together, names, compared = list[EventChange](), list[EventChange](), set[str](), 0.0
    for queue, hours in _by_queue(connection, instance, starts):
        comparison = QueueComparison(queue, hours, period.since, zone)
        changes += comparison.changes(partial(globs.matches, events) if events else None)
        together += () if events else comparison.moved_together
        names |= comparison.names
        compared = max(compared, comparison.counts_compared)
    held_up = _held_up(connection, instance, changes, period.until)
    problems = [*_of_coverage(period, after, compared), *_of_unlisted(together, held_up)]
    if events and not any(globs.matches(events, name) for name in names):
        problems.append(_("No event on record matches %(events)s.", events=_(", ").join(events)))
    return InstanceChanges(
        instance, _largest_first(each for each in changes if each not in held_up), problems
    )


def _of_coverage(period: Period, measured: Seconds, compared: Seconds) -> Iterator[str]:
    if measured < 0.9 * period.length - 2 * HOUR:
        yield _("Only %(length)s of the period is on record.", length=format_duration(measured))
    if compared <= measured / 2:
        yield _(
            "Counts were compared for %(share)s of the hours: "
            "they need the same hours of an earlier weekday, "
            "or of an earlier weekend.",
            share=f"{compared / measured:.0%}",
        )


def _of_unlisted(together: Sequence[EventChange], held_up: Sequence[EventChange]) -> Iterator[str]:
    def named(changes: Sequence[EventChange]) -> str:
        names = [each.event for each in _largest_first(changes)]
        return _(", ").join(names[:_NAMED] + ["…"] * (len(names) > _NAMED))

    if together:
        yield _(
            "Many counts moved together, as on a holiday, and are listed only if you name them: %(events)s.",
            events=named(together),
        )
    if held_up:
        yield _(
            "These ran less often because they still wait in their queue: %(events)s.", events=named(held_up)
        )


def find_lasting(connection: Connection, instance: str, now: Timestamp, zone: tzinfo) -> list[EventChange]:
    starts = rollups.measured(connection, instance, Span(now - 2 * DAY - BASELINE, now))
    queues = _by_queue(connection, instance, starts)
    changes = [each for queue, hours in queues for each in lasting_changes(queue, hours, now, zone)]
    held_up = _held_up(connection, instance, changes, now)
    return _largest_first(each for each in changes if each not in held_up)


def _held_up(
    connection: Connection, instance: str, changes: Sequence[EventChange], time: Timestamp
) -> list[EventChange]:
    """Returns the falls that a stalled queue explains, since an event is counted when it finishes."""
    waiting = checks.waiting_at(connection, instance, time, HOUR)
    return [
        each for each in changes if each.kind in ("fewer", "gone") and (each.queue, each.event) in waiting
    ]


def _by_queue(
    connection: Connection, instance: str, measured: Mapping[Timestamp, Seconds]
) -> Iterator[tuple[str, Hours]]:
    """Yields each queue's hours in turn, so that the daemon holds only one queue's."""
    span = Span(min(measured, default=0), max(measured, default=0))
    for queue in rollups.queues_in(connection, instance, span):
        yield queue, dict(rollups.hours_of(connection, instance, queue, measured))


def _largest_first(changes: Iterable[EventChange]) -> list[EventChange]:
    return sorted(changes, key=lambda each: (-abs(each.effect), -abs(each.more_a_day)))
