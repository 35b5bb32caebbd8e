"""The hourly roll-ups, which outlast the snapshots and feed the baseline, `changes` and the report."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import timedelta, timezone, tzinfo
from itertools import pairwise
from math import inf
from operator import sub

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select

from monitor.analysis.rollup import Rollup, Span, is_countable
from monitor.causes.baseline import REACH, Hour, Runs, hours_to_compare
from monitor.causes.checks import began
from monitor.causes.shortfall import Shortfall
from monitor.model.snapshot import Snapshot
from monitor.store.checks import find_snapshots
from monitor.store.database import accumulate
from monitor.store.tables import event_rollups, observed_spans, queue_rollups, queue_samples, snapshots
from monitor.util import grouped
from monitor.util.clock import DAY, HOUR, Seconds, Timestamp, slot_of


def add(
    connection: Connection,
    instance: str,
    slot: Timestamp,
    snapshot: Snapshot,
    interval: Seconds,
    zone: tzinfo,
) -> None:
    """Counts what a stored snapshot adds, in whatever order and however often it is given.

    The caller holds the instance's lease.
    """
    if not is_countable(snapshot):
        return
    previous = _countable_before(connection, instance, slot)
    both = [snapshot, previous[1]] if previous else [snapshot]
    since, until = min(each.time - each.window for each in both), max(each.time for each in both)
    nearby = observed(connection, instance, Span(since - interval, until + interval))
    rollup = Rollup(nearby, zone, previous)
    rollup.add(slot, snapshot, interval)
    save(connection, instance, rollup, nearby)


def hours_for(
    connection: Connection, instance: str, snapshot: Snapshot, shortfalls: Mapping[str, Shortfall]
) -> dict[str, dict[Timestamp, Hour]]:
    """Returns the calm hours that each queue of a snapshot is compared with."""
    columns, now = queue_rollups.c, snapshot.time
    stored = select(columns.queue, columns.start, columns.seconds).filter_by(instance=instance, behind=0)
    calm: dict[str, dict[Timestamp, Hour]] = defaultdict(dict)
    for queue, start, seconds in connection.execute(stored.where(columns.start.between(now - REACH, now))):
        calm[queue][start] = Hour(seconds)
    chosen = {}
    for queue in snapshot.events:
        nearest, alike = hours_to_compare(calm[queue], began(shortfalls.get(queue), snapshot), now)
        chosen[queue] = {start: calm[queue][start] for start in nearest + alike}
    starts = {start for each in chosen.values() for start in each}
    for (queue, start), events in _events(connection, instance, event_rollups.c.start.in_(starts)).items():
        if start in chosen.get(queue, ()):
            chosen[queue][start].events = events
    return chosen


def measured(connection: Connection, instance: str, period: Span) -> dict[Timestamp, Seconds]:
    """Returns the period's hours in which every event is known by name, and how much of each was measured."""
    columns = queue_rollups.c
    stored = select(columns.start, func.max(columns.seconds)).filter_by(instance=instance)
    within = (columns.seconds > 0, columns.start >= period.since, columns.start < period.until)
    rows = connection.execute(stored.where(*within).group_by(columns.start).order_by(columns.start)).all()
    unnamed = _unnamed(connection, instance, period)
    return {start: seconds for start, seconds in rows if start not in unnamed}


def _unnamed(connection: Connection, instance: str, period: Span) -> set[Timestamp]:
    """Returns the hours in which the account could not read names."""
    columns = event_rollups.c
    stored = (
        select(columns.start).filter_by(instance=instance, length=HOUR).where(columns.start.between(*period))
    )
    return set(connection.scalars(stored.group_by(columns.start).having(func.max(columns.event) == "")))


def hours_of(
    connection: Connection, instance: str, queue: str, hours: Mapping[Timestamp, Seconds]
) -> Iterator[tuple[Timestamp, Hour]]:
    """Yields a queue's events in each of the measured hours."""
    columns, stored = event_rollups.c, queue_rollups.c
    for starts in grouped(hours, lambda start: start // DAY).values():  # a day at a time, to bound memory
        own = select(stored.start).filter_by(instance=instance, queue=queue)
        is_own = columns.start.in_(own.where(stored.start.between(starts[0], starts[-1])))
        events = _events(connection, instance, is_own & (columns.queue == queue))
        yield from ((start, Hour(hours[start], events=events[queue, start])) for start in starts)


def queues_in(connection: Connection, instance: str, period: Span) -> Sequence[str]:
    columns = queue_rollups.c
    stored = select(columns.queue).distinct().filter_by(instance=instance)
    return connection.scalars(stored.where(columns.start.between(*period))).all()


def fill(connection: Connection) -> None:
    """After an upgrade, adds to the roll-ups what the stored snapshots hold and they lack."""
    for instance in connection.scalars(select(snapshots.c.instance).distinct()).all():
        # The zone was not stored, but the last hour shows where its hours begin.
        last = connection.scalar(select(func.max(queue_rollups.c.start)).filter_by(instance=instance))
        rollup = _of_snapshots(connection, instance, timezone(timedelta(seconds=-((last or 0) % HOUR))))
        if last is not None:
            _leave_out_stored(connection, instance, rollup)
        save(connection, instance, rollup, [])


def _of_snapshots(connection: Connection, instance: str, zone: tzinfo) -> Rollup:
    slots = select(snapshots.c.slot).filter_by(instance=instance).order_by(snapshots.c.slot)
    # The interval was not stored. The last snapshot has none, and so counts whatever its slot.
    intervals = {slot: later - slot for slot, later in pairwise(connection.scalars(slots))}
    rollup = Rollup([], zone)
    for slot, snapshot in find_snapshots(connection, instance):
        rollup.add(slot, snapshot, min(intervals.get(slot, inf), snapshot.window))
    return rollup


def _leave_out_stored(connection: Connection, instance: str, rollup: Rollup) -> None:
    """Keeps only the events that the stored hours lack, in the hours that the snapshots still cover whole."""
    columns, first = queue_rollups.c, min((hour for hour, _queue in rollup.queues), default=inf)
    lacking = select(columns.start, columns.queue, columns.finished).filter_by(
        instance=instance, seconds=None
    )
    finished = {(start, queue): count for start, queue, count in connection.execute(lacking)}
    events = _events(connection, instance, event_rollups.c.start >= first)
    rollup.observed = []
    for (start, queue), sums in list(rollup.queues.items()):
        if sums["finished"] < 0.99 * finished.get((start, queue), inf):
            del rollup.queues[start, queue], rollup.hours[queue][start]
            continue
        sums.clear()
        own = rollup.hours[queue][start].events
        for event, stored in events.get((queue, start), {}).items():
            own[event] = Runs(*(max(each, 0) for each in map(sub, own.get(event, Runs()), stored)))


def _events(
    connection: Connection, instance: str, when: ColumnElement[bool]
) -> dict[tuple[str, Timestamp], dict[str, Runs]]:
    columns = event_rollups.c
    figures = (func.coalesce(columns[name], 0) for name in Runs._fields)
    stored = select(columns.queue, columns.start, columns.event, *figures)
    found: dict[tuple[str, Timestamp], dict[str, Runs]] = defaultdict(dict)
    for queue, start, event, *runs in connection.execute(
        stored.where(columns.instance == instance, columns.length == HOUR, when)
    ):
        found[queue, start][event] = Runs(*runs)
    return found


def observed(connection: Connection, instance: str, period: Span) -> list[Span]:
    """The observed spans that touch a period, whole and in order."""
    columns = observed_spans.c
    touching = select(columns.since, columns.until).where(
        columns.instance == instance, columns.until >= period.since, columns.since <= period.until
    )
    return [Span(*row) for row in connection.execute(touching.order_by(columns.until))]


def _countable_before(
    connection: Connection, instance: str, slot: Timestamp
) -> tuple[Timestamp, Snapshot] | None:
    samples = queue_samples.c
    measured = select(samples.slot).where(
        samples.instance == instance, samples.slot < slot, samples.late.is_not(None)
    )
    last = measured.order_by(samples.slot.desc()).limit(1).scalar_subquery()
    found = dict(find_snapshots(connection, instance, snapshots.c.slot == last))
    return next((each for each in found.items() if is_countable(each[1])), None)


def save(connection: Connection, instance: str, rollup: Rollup, before: list[Span]) -> None:
    """Stores a roll-up. `before` are the observed spans that it started from."""
    for span in {*before} - {*rollup.observed}:
        connection.execute(delete(observed_spans).filter_by(instance=instance, until=span.until))
    for span in {*rollup.observed} - {*before}:
        connection.execute(insert(observed_spans), {"instance": instance, **span._asdict()})
    queues, events = [], defaultdict[tuple[int, Timestamp, str, str], Runs](Runs)
    for (start, queue), sums in rollup.queues.items():
        hour = rollup.hours[queue][start]
        row = {"instance": instance, "start": start, "queue": queue, "seconds": hour.seconds}
        queues.append(dict.fromkeys(queue_rollups.columns.keys()) | row | sums | {"behind": 1 - hour.is_calm})
        for event, runs in hour.events.items():
            for key in ((HOUR, start, queue, event), (DAY, slot_of(start, DAY), queue, event)):
                events[key] = events[key].plus(runs)
    accumulate(connection, queue_rollups, queues)
    names = event_rollups.columns.keys()
    rows = [dict(zip(names, (instance, *key, *runs), strict=True)) for key, runs in events.items()]
    accumulate(connection, event_rollups, rows)
