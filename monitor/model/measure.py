"""The definition of the measures: a snapshot worked out from event rows."""

from collections import defaultdict
from collections.abc import Iterable
from math import inf
from typing import NamedTuple

from monitor.model.claims import classify_claims
from monitor.model.events import EventRow, join_transferred
from monitor.model.measures import QueueFacts, Tally, measures_from, measures_needing
from monitor.model.snapshot import DEFAULT_QUEUE, Snapshot
from monitor.util.clock import Seconds, Timestamp

_NOTHING = Tally()


def measure(
    rows: Iterable[EventRow], at: Timestamp, window: Seconds, *, late_after: Seconds = 300
) -> Snapshot:
    """The queues as they were at `at`, from rows read then or later.

    The rows must hold every event that was unfinished at `at`, or was created or ended in the window before
    it. Others do no harm. What rows cannot tell is absent: jobs, nodes, and what needs a column that is empty
    in every finished row.
    """
    return classify_claims(tally_rows(rows, at, window, late_after))


def tally_rows(rows: Iterable[EventRow], at: Timestamp, window: Seconds, late_after: Seconds) -> Snapshot:
    """`measure` before its claims are classified, for a caller that has the jobs to add first."""
    events: dict[str, dict[str, Tally]] = {}
    facts = {}
    tallied: list[_Tallied] = []
    for key, names in sorted(_grouped(join_transferred(rows)).items()):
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


def _grouped(rows: list[EventRow]) -> dict[str, dict[str, _Same]]:
    """By queue, then name. The platform compares both without regard to case."""
    as_spelt = defaultdict(list)
    for row in rows:
        as_spelt[row.queue, row.name].append(row)
    queues: dict[str, dict[str, _Same]] = defaultdict(dict)
    for (queue, name), same in as_spelt.items():
        names = queues[queue.lower()]
        known = names.get(name.lower(), _Same(queue, name, []))
        names[name.lower()] = _Same(max(queue, known.queue), max(name, known.name), known.rows + same)
    return queues


def _tally(same: _Same, since: Timestamp, at: Timestamp, late_after: Seconds) -> _Tallied:
    """`analyze` puts a million rows through this loop, so it spells out `EventRow.due` and `ended`."""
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
    """Infinity if it never was. A finished row has lost the time of its claim, so its start stands for it."""
    if row.finished:
        return row.started or inf
    if row.claimed:
        return max(row.updated or -inf, row.due or -inf)
    return inf
