"""How far back in creation time to look for finished events.

Too short, and a queue that works through an old backlog looks stalled. Too long, and every check scans a
week of shards for the sake of one stranded row. So the bound widens only while the old rows change.
"""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from monitor.servicenow.api.events import CREATED
from monitor.servicenow.api.groups import DAY, EventGroup, least_of
from monitor.util.clock import Timestamp

_MOST_COUNTS = 100


@dataclass(frozen=True, slots=True)
class OldBacklog:
    """The unfinished events that are older than the lookback, or will be by the next check."""

    first_created: Timestamp | None = None
    mark: str = ""  # changes when a group's oldest event does
    counts: Sequence[int] = ()  # the lowest yet of each group, since new events come and go in it too
    draining_since: Timestamp | None = None  # the first creation time among old events that finished

    def followed_by(self, backlog: list[EventGroup], before: Timestamp) -> "OldBacklog":
        alike = defaultdict(list)  # read a day at a time, a group comes in pieces
        for group in backlog:
            alike[group.key, group.state].append(group)
        old = sorted(
            (first, *label, sum(group.count for group in groups))
            for label, groups in alike.items()
            if (first := least_of(groups, CREATED, before)) < before
        )
        if not old:
            return OldBacklog()
        mark = hashlib.sha256(ascii([facts[:3] for facts in old]).encode()).hexdigest()[:16]
        counts = [facts[3] for facts in old[:_MOST_COUNTS]]
        if mark == self.mark:
            counts = list(map(min, counts, self.counts))
        return OldBacklog(old[0][0], mark, counts)

    def widen(self, usual: Timestamp, last: "OldBacklog") -> Timestamp:
        moved = self.mark != last.mark or list(self.counts) != list(last.counts)
        if not moved and last.draining_since is None:
            return usual
        earlier = last.first_created
        if earlier is None and self.first_created is not None:
            earlier = self.first_created - DAY  # the oldest go first, so what has finished is older still
        bounds = (usual, last.draining_since, self.first_created, earlier)
        return min(bound for bound in bounds if bound is not None)

    def after(self, ended: list[EventGroup], before: Timestamp) -> "OldBacklog":
        """Finished events stay in the window for some checks, and must stay in sight as long."""
        first = least_of([group for group in ended if group.finished], CREATED, before)
        return replace(self, draining_since=first if first < before else None)
