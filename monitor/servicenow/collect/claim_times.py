"""Notices that claiming an event does not set its `sys_updated_on`, which `oldest_claim` relies on.

No single row shows it, since an event can be claimed in the second in which it is created.
"""

from collections.abc import Iterable
from typing import NamedTuple

from monitor.model.snapshot import Snapshot
from monitor.util.clock import Seconds, Timestamp

_HARMLESS: Seconds = 30


class Claim(NamedTuple):
    """A claimed event, or the first of a group."""

    queue: str
    state: str
    created: Timestamp | None
    updated: Timestamp | None


def by_processors(claims: Iterable[Claim]) -> list[Claim]:
    """An event that is bound to a node is created so."""
    return [claim for claim in claims if claim.updated and not claim.state.startswith("ready.")]


def any_updated(claims: Iterable[Claim]) -> bool:
    return any((claim.updated or 0) > (claim.created or 0) for claim in by_processors(claims))


def ages_may_be_waits(claims: list[Claim], snapshot: Snapshot) -> bool:
    """Whether no claim has a time of its own, and one is no older than waiting would explain."""
    if any_updated(claims):
        return False
    first: dict[str, Timestamp] = {}
    for claim in by_processors(claims):
        first[claim.queue] = min(claim.updated or 0, first.get(claim.queue, snapshot.time))
    for queue, updated in first.items():
        values, age = snapshot.queue_values(queue), snapshot.time - updated
        if values["max_delay"] is not None:
            explained = 2 * values["max_delay"]
        else:  # in a queue that moves, the claimed events are just ahead of the waiting ones
            explained = (values["oldest_wait"] or 0) + snapshot.window if values["finished"] != 0 else 0
        if _HARMLESS < age <= explained:
            return True
    return False
