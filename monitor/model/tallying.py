"""Works out snapshots from event rows. This is the definition of the measures."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import count
from math import inf
from operator import attrgetter
from typing import NamedTuple

from monitor.model.events import EventRow, join_transferred
from monitor.model.measures import QueueFacts, Tally, Values, measures_from, measures_needing
from monitor.model.snapshot import DEFAULT_QUEUE, Snapshot
from monitor.util import grouped
from monitor.util.clock import Seconds, Timestamp

_NOTHING = Tally()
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
    events: dict[str, dict[str, Tally]] = {}
    facts = {}
    tallied: list[_Tallied] = []
    for key, names in sorted(_by_queue_and_name(join_transferred(rows)).items()):
        found = [_tally(same, at - window, at, late_after) for _, same in sorted(names.items())]
        if found := [each for each in found if each.tally != _NOTHING]:
            queue = key if key == DEFAULT_QUEUE else max(each.queue for each in found)
            events[queue] = {each.name: each.tally for each in found}
            facts[queue] = QueueFacts(max_delay=max(each.max_delay or 0 for each in found))
            tallied += (each for each in found if each.tally.finished)
    absent = set(measures_from("jobs", "nodes"))
    if tallied and not any(each.has_durations for each in tallied):
        absent.update(measures_needing("processing_duration"))
    if tallied and all(each.max_delay is None for each in tallied):
        absent.update(measures_needing("processed"))
    return Snapshot(
        time=at, window=window, events=events, facts=facts, absent=frozenset(absent), method="rows"
    )


class _Same(NamedTuple):
    """The rows of one name in one queue, and how the two are spelt."""

    queue: str
    name: str
    rows: list[EventRow]


class _Tallied(NamedTuple):
    queue: str
    name: str
    tally: Tally
    max_delay: Seconds | None  # None: no finished row records its start
    has_durations: bool


def _by_queue_and_name(rows: list[EventRow]) -> dict[str, dict[str, _Same]]:
    """Groups rows by queue and then name, in lower case as the platform compares them."""
    queues: dict[str, dict[str, _Same]] = defaultdict(dict)
    for (queue, name), same in grouped(rows, attrgetter("queue", "name")).items():
        names = queues[queue.lower()]
        known = names.get(name.lower(), _Same(queue, name, []))
        names[name.lower()] = _Same(max(queue, known.queue), max(name, known.name), known.rows + same)
    return queues


def _tally(same: _Same, since: Timestamp, at: Timestamp, late_after: Seconds) -> _Tallied:
    """Tallies one name's rows. It repeats `EventRow.due` and `ended` inline, as it may see a million."""
    created = errors = 0
    waits, ends, durations, delays = [], [], [], []
    for row in same.rows:
        state, born, start, duration = row.state, row.created or 0, row.processed, row.duration
        if since < born <= at:
            created += 1
        due = row.process_on or 0
        if due < born:
            due = born
        ended = row.updated or 0
        if start is not None and ended < start + (duration or 0) // 1:
            ended = row.ended or 0
        if ended > at or state not in ("processed", "error"):
            # Of a transferred row whose copy is not here, all that is known is that it waited until then.
            if due <= at and (state != "transferred" or (row.updated or 0) > at):
                waits.append((at - (due or at), _claimed_at(row)))
        elif ended > since:
            ends.append(ended)
            errors += state == "error"
            if duration is not None:
                durations.append(duration if duration > 0 else 0)
            if start is not None and due:
                delays.append(start - due)
    claims = [(wait, claimed_at) for wait, claimed_at in waits if claimed_at <= at]
    max_delay = max(max(delays), 0) if delays else None
    tally = Tally(
        backlog=len(waits),
        claimed=len(claims),
        oldest_wait=max((wait for wait, claimed_at in waits if claimed_at > at), default=0),
        oldest_claim=max((at - claimed_at for _, claimed_at in claims if claimed_at > -inf), default=0),
        claimed_wait=max((wait for wait, _ in claims), default=0),
        created=created,
        finished=len(ends),
        errors=errors,
        timed=len(ends),
        busy_time=round(sum(durations), 3),
        max_duration=max(durations, default=0),
        late=sum(delay > late_after for delay in delays) if (max_delay or 0) > late_after else 0,
        idle_for=at - max(ends) if ends else None,
    )
    return _Tallied(same.queue, same.name, tally, max_delay, bool(durations))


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
