"""The definition of the measures: a snapshot worked out from event rows."""

from collections import defaultdict
from collections.abc import Iterable
from math import inf

from monitor.model.events import EventRow, join_transferred
from monitor.model.snapshot import (
    DEFAULT_QUEUE,
    DELAY_MEASURES,
    DURATION_MEASURES,
    JOB_MEASURES,
    QueueFacts,
    Snapshot,
    Tally,
)
from monitor.util.clock import Seconds, Timestamp


def measure(
    rows: Iterable[EventRow], at: Timestamp, window: Seconds, *, late_after: Seconds = 300
) -> Snapshot:
    """The queues as they were at `at`, from rows read then or later.

    The rows must hold every event that was unfinished at `at`, or was created or ended in the window before
    it. Others do no harm. What rows cannot tell is absent: jobs, nodes, and what needs a column that is empty
    in every finished row.
    """
    since = at - window
    queues: dict[str, list[EventRow]] = defaultdict(list)
    for row in join_transferred(rows):
        if _counts(row, since, at):
            queues[row.queue.lower()].append(row)
    events, facts = {}, {}
    finished: list[EventRow] = []
    for key, queue_rows in sorted(queues.items()):
        queue = key if key == DEFAULT_QUEUE else max(row.queue for row in queue_rows)
        events[queue] = {name: _tally(same, since, at, late_after) for name, same in _by_name(queue_rows)}
        done = [row for row in queue_rows if _ended_within(row, since, at)]
        facts[queue] = QueueFacts(max_delay=max((row.delay or 0 for row in done), default=0))
        finished += done
    absent = {*JOB_MEASURES, "nodes"}
    if finished and all(row.duration is None for row in finished):
        absent.update(DURATION_MEASURES)
    if finished and all(row.delay is None for row in finished):
        absent.update(DELAY_MEASURES)
    return Snapshot(
        time=at, window=window, events=events, facts=facts, absent=frozenset(absent), method="rows"
    )


def _by_name(rows: list[EventRow]) -> list[tuple[str, list[EventRow]]]:
    """The platform compares names without regard to case."""
    names = defaultdict(list)
    for row in rows:
        names[row.name.lower()].append(row)
    return [(max(row.name for row in same), same) for _, same in sorted(names.items())]


def _tally(rows: list[EventRow], since: Timestamp, at: Timestamp, late_after: Seconds) -> Tally:
    waits, claimed_waits, claim_ages = [], [], []
    for row in rows:
        if _in_backlog(row, at):
            wait = 0 if row.due is None else at - row.due
            if (claimed_at := _claimed_at(row)) <= at:
                claimed_waits.append(wait)
                claim_ages.append(at - claimed_at if claimed_at > -inf else 0)
            else:
                waits.append(wait)
    done = [row for row in rows if _ended_within(row, since, at)]
    durations = [max(row.duration or 0, 0) for row in done]
    return Tally(
        backlog=len(waits) + len(claimed_waits),
        claimed=len(claimed_waits),
        oldest_wait=max(waits, default=0),
        oldest_claim=max(claim_ages, default=0),
        claimed_wait=max(claimed_waits, default=0),
        created=sum(_created_within(row, since, at) for row in rows),
        finished=len(done),
        errors=sum(row.state == "error" for row in done),
        timed=len(done),
        busy_time=round(sum(durations), 3),
        max_duration=max(durations, default=0),
        late=sum((row.delay or 0) > late_after for row in done),
        idle_for=min((at - (row.ended or 0) for row in done), default=None),
    )


def _counts(row: EventRow, since: Timestamp, at: Timestamp) -> bool:
    return _ended_within(row, since, at) or _in_backlog(row, at) or _created_within(row, since, at)


def _created_within(row: EventRow, since: Timestamp, at: Timestamp) -> bool:
    return row.created is not None and since < row.created <= at


def _ended_within(row: EventRow, since: Timestamp, at: Timestamp) -> bool:
    ended = row.ended
    return ended is not None and since < ended <= at


def _in_backlog(row: EventRow, at: Timestamp) -> bool:
    if (row.due or 0) > at:
        return False
    if row.transferred:  # its copy is not among the rows, so all that is known is that it waited until then
        return (row.updated or 0) > at
    return not row.finished or (row.ended or 0) > at


def _claimed_at(row: EventRow) -> Timestamp:
    """Infinity if it never was. A finished row has lost the time of its claim, so its start stands for it."""
    if row.finished:
        return row.started or inf
    if row.claimed:
        return max(row.updated or -inf, row.due or -inf)
    return inf
