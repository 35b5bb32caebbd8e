"""How far back in creation time to look for finished events.

Too short, and a queue that works through an old backlog looks stalled. Too long, and every check scans a
week of shards for the sake of one stranded row. So the bound widens only while the old rows change.
"""

import hashlib
from dataclasses import dataclass
from typing import Any

from monitor.clock import Timestamp
from monitor.servicenow.groups import CREATED, EventGroup, least_of


@dataclass(frozen=True, slots=True)
class OldBacklog:
    """The unfinished events that are older than the lookback, or will be by the next check."""

    first_created: Timestamp | None = None
    mark: str = ""  # changes when they do
    draining_since: Timestamp | None = None  # the first creation time among old events that finished

    @classmethod
    def of(cls, backlog: list[EventGroup], before: Timestamp) -> "OldBacklog":
        old = [group for group in backlog if group.least.get(CREATED, before) < before]
        # A count that includes new events changes whether or not the old ones move.
        facts = sorted(
            (g.key, g.state, g.least[CREATED], g.count if g.greatest[CREATED] < before else 0) for g in old
        )
        mark = hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]
        return cls(least_of(old, CREATED, before), mark) if old else cls()

    @classmethod
    def recalled(cls, value: dict[str, Any]) -> "OldBacklog":
        return cls(value.get("first_created"), value.get("mark", ""), value.get("draining_since"))

    def widen(self, usual: Timestamp, last: "OldBacklog") -> Timestamp:
        bounds = [usual, last.draining_since]
        if self.mark != last.mark or last.draining_since is not None:
            bounds += [self.first_created, last.first_created]
        return min(bound for bound in bounds if bound is not None)

    def after(self, ended: list[EventGroup], before: Timestamp) -> "OldBacklog":
        """Finished events stay in the window for some checks, and must stay in sight as long."""
        first = least_of([group for group in ended if group.finished], CREATED, before)
        return OldBacklog(self.first_created, self.mark, first if first < before else None)
