"""Works out snapshots from event rows. This is the definition of the measures."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import chain, count
from math import inf
from operator import attrgetter
from typing import NamedTuple

from monitor.model.events import EventRow, join_transferred
from monitor.model.measures import QueueFacts, Tally, Values, combined, measures_from, measures_needing
from monitor.model.snapshot import DEFAULT_QUEUE, Snapshot
from monitor.util import grouped
from monitor.util.clock import Seconds, Timestamp

_MARGIN: Seconds = 300  # an event that has been due no longer than this is never taken for an orphan
_LARGEST_BATCH = 3000  # the most events that a processor is reported to claim at once
_BUSY = 1 / 3  # of the window; not all of it, since the event that is running has no duration yet
_FINAL = frozenset({"processed", "error", "transferred"})


def measure(
    rows: Iterable[EventRow], at: Timestamp, window: Seconds, *, late_after: Seconds = 300
) -> Snapshot:
    """Returns the queues as they were at `at`, from rows read then or later.

    The rows must hold every event that was unfinished at `at`, or was created or ended in the window before
    it. Others do no harm. What rows cannot tell is absent: jobs, nodes, and what needs a column that is empty
    in every finished row.
    """
    return classify_claims(tally_rows(rows, at, window, late_after))


def tally_rows(rows: Iterable[EventRow], at: Timestamp, window: Seconds, late_after: Seconds) -> Snapshot:
    """Measures without classifying the claims, for a caller that has to add the jobs first."""
    queues = grouped(join_transferred(rows), attrgetter("queue"))
    events, facts, found = {}, {}, []
    for key, spellings in sorted(grouped(queues, str.lower).items()):  # as the platform compares names
        own = _tally(chain(*map(queues.__getitem__, spellings)), at - window, at, late_after)
        if own.tallies:
            queue = key if key == DEFAULT_QUEUE else max(spellings)
            events[queue], facts[queue] = own.tallies, QueueFacts(max_delay=own.max_delay or 0)
            found += [own] if any(tally.finished for tally in own.tallies.values()) else []
    absent = set(measures_from("jobs", "nodes"))
    if found and not any(each.has_durations for each in found):
        absent.update(measures_needing("processing_duration"))
    if found and all(each.max_delay is None for each in found):
        absent.update(measures_needing("processed"))
    return Snapshot(
        time=at, window=window, events=events, facts=facts, absent=frozenset(absent), method="rows"
    )


class _Tallied(NamedTuple):
    """The events of one queue."""

    tallies: dict[str, Tally]
    max_delay: Seconds | None  # None: no finished row records its start
    has_durations: bool


def _tally(rows: Iterable[EventRow], since: Timestamp, at: Timestamp, late_after: Seconds) -> _Tallied:  # noqa: C901
    """Tallies a queue's rows by name, with no call for a finished row, since it may see a million."""
    tallies: dict[str, Tally] = defaultdict(Tally)
    max_delay, has_durations = -inf, False
    for row in rows:
        tally, state, start, duration = tallies[row.name], row.state, row.processed, row.duration
        born, due, ended = row.created or 0, row.process_on or 0, row.updated or 0
        if since < born <= at:
            tally.created += 1
        if due < born:
            due = born
        if start is not None and ended <= start + (duration or 0) - 1:
            ended = row.ended or 0
        if ended > at or (state != "processed" and state != "error"):
            # Of a transferred row whose copy is not here, all that is known is that it waited until then.
            if due <= at and (state != "transferred" or (row.updated or 0) > at):
                _count_waiting(tally, at - (due or at), at - _claimed_at(row))
        elif ended > since:
            tally.finished += 1
            if state == "error":
                tally.errors += 1
            if tally.idle_for is None or at - ended < tally.idle_for:
                tally.idle_for = at - ended
            if duration is not None:
                has_durations = True
                if duration > 0:
                    tally.busy_time += duration
                    if duration > tally.max_duration:
                        tally.max_duration = duration
            if start is not None and due:
                if (delay := start - due) > max_delay:
                    max_delay = delay
                if delay > late_after:
                    tally.late += 1
    return _Tallied(_completed(tallies), None if max_delay == -inf else max(max_delay, 0), has_durations)


def _count_waiting(tally: Tally, wait: Seconds, claimed_for: Seconds) -> None:
    """Counts an unfinished event. `claimed_for` is negative if it is not claimed, and infinite if unknown."""
    tally.backlog += 1
    if claimed_for < 0:
        tally.oldest_wait = max(tally.oldest_wait, wait)
        return
    tally.claimed += 1
    tally.claimed_wait = max(tally.claimed_wait, wait)
    if claimed_for < inf:
        tally.oldest_claim = max(tally.oldest_claim, claimed_for)


def _completed(counted: dict[str, Tally]) -> dict[str, Tally]:
    """Joins the spellings of each name, and leaves out the names that have nothing in the window."""
    if len(set(map(str.lower, counted))) < len(counted):
        alike = grouped(counted, str.lower).values()
        counted = {max(names): combined(Tally, [counted[name] for name in names]) for names in alike}
    tallies = {}
    for name in sorted(counted, key=str.lower):
        tally = counted[name]
        if tally.finished or tally.backlog or tally.created:
            tally.timed, tally.busy_time = tally.finished, round(tally.busy_time, 3)
            tallies[name] = tally
    return tallies


def _claimed_at(row: EventRow) -> Timestamp:
    """Returns when the event was claimed, or infinity. For a finished one only its start is known."""
    if row.finished:
        return row.started or inf
    if row.claimed:
        return max(row.updated or -inf, row.due or -inf)
    return inf


def classify_claims(snapshot: Snapshot) -> Snapshot:
    """Leaves orphaned claims out of `longest_wait`, and jobs busy with a slow batch out of `jobs_failing`."""
    events, facts = dict(snapshot.events), dict(snapshot.facts)
    for queue, tallies in snapshot.events.items():
        old = {name: tally for name, tally in tallies.items() if tally.claimed_wait > _MARGIN}
        if not old:
            continue
        values, jobs = snapshot.queue_values(queue), facts.get(queue, QueueFacts())
        moving = {name for name in old if _is_moving(old[name], tallies.values(), values, snapshot.window)}
        events[queue] = dict(tallies) | {
            name: replace(tally, claimed_wait=0)
            for name, tally in old.items()
            if name not in moving and not _is_behind_long_run(tally, jobs, values)
        }
        if moving and jobs.long_runs:
            facts[queue] = replace(jobs, jobs_failing=jobs.jobs_failing - len(jobs.long_runs))
    return replace(snapshot, events=events, facts=facts)


def _is_moving(claims: Tally, queue: Collection[Tally], values: Values, window: Seconds) -> bool:
    """Whether a processor is working through these claims, by each of two signs that was measured."""
    signs = []
    if (max_delay := values["max_delay"]) is not None:
        # A batch runs oldest first, so the event that last finished had waited about as long as the rest.
        signs.append(claims.claimed_wait <= max_delay + 2 * (values["max_duration"] or 0) + _MARGIN)
    if values["busy_time"] is not None:
        # And the window went on events that are slow enough for a batch to last as long as they waited.
        slow = (each for each in queue if each.busy_time * _LARGEST_BATCH >= claims.claimed_wait * each.timed)
        signs.append(sum(each.busy_time for each in slow) >= _BUSY * window)
    return bool(signs) and all(signs)


def _is_behind_long_run(claims: Tally, jobs: QueueFacts, values: Values) -> bool:
    """Whether the job that took these claims still runs, on one event while others wait for it."""
    others_wait = (values["claimed"] or 0) > len(jobs.long_runs)
    return others_wait and any(claims.oldest_claim <= run + _MARGIN for run in jobs.long_runs)


def sweep(
    rows: Iterable[EventRow],
    times: Iterable[Timestamp],
    window: Seconds,
    *,
    late_after: Seconds,
    missing: Collection[str] = (),
) -> Iterator[Snapshot]:
    """What `measure` gives at each of the rising `times`, less the measures that need a `missing` column.

    The rows must come in order of creation. They are taken as they are needed, and only those that are
    unfinished or lie in the window are held.
    """
    absent = frozenset(measures_needing(*missing))
    coming = iter(rows)
    upcoming = next(coming, None)
    held: list[EventRow] = []
    not_due: list[tuple[Timestamp, int, EventRow]] = []  # set aside, or every step would go through them
    serials = count()
    for at in times:
        since = at - window
        if "transferred" in map(attrgetter("state"), held):
            held = join_transferred(held)  # before the originals are dropped
        earlier, held = unfinished_after(held, since), []
        for row in earlier:
            if (row.created or 0) <= since and (row.process_on or 0) > at and not row.transferred:
                heapq.heappush(not_due, (row.process_on or 0, next(serials), row))
            else:
                held.append(row)
        while not_due and not_due[0][0] <= at:
            held.append(heapq.heappop(not_due)[2])
        while upcoming is not None and (upcoming.created or 0) <= at:
            held.append(upcoming)
            upcoming = next(coming, None)
        snapshot = measure(held, at, window, late_after=late_after)
        yield replace(snapshot, absent=snapshot.absent | absent)


def unfinished_after(rows: Iterable[EventRow], time: Timestamp) -> list[EventRow]:
    """The rows that had not ended by `time`."""
    return [
        row
        for row in rows
        if (row.updated or 0) > time
        or (row.processed or 0) + (row.duration or 0) > time
        or row.state not in _FINAL
        or (row.created or 0) > time
    ]
