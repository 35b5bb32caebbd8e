"""Tells a batch that a processor is slowly working through from claims that nothing will finish.

Both show as old claims. The first is a delay and no fault of the processor; the second is the reverse.
"""

from collections.abc import Collection
from dataclasses import replace

from monitor.model.measures import QueueFacts, Tally, Values
from monitor.model.snapshot import Snapshot
from monitor.util.clock import Seconds

_MARGIN: Seconds = 300  # an event that has been due no longer than this is never taken for an orphan
_LARGEST_BATCH = 3000  # the most events that a processor is reported to claim at once
_BUSY = 1 / 3  # of the window; not all of it, since the event that is running has no duration yet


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
