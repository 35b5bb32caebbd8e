"""How many jobs each queue had all week, which shows a loss that no table of the instance does."""

from collections.abc import Mapping
from typing import Any

from monitor.servicenow.api.groups import DAY, queue_key
from monitor.servicenow.api.memory import Memory
from monitor.util.clock import Timestamp

# A key of its own, so that a check that is under way does not overwrite what a user accepts meanwhile.
_ACCEPTED = "accepted jobs"
_WEEK = 7 * DAY
_HOUR = 3600


def accept(memory: Memory, queue: str, jobs: int, now: Timestamp) -> None:
    """From the next check, expects no more than this many jobs of the queue."""
    memory.remember(_ACCEPTED, memory.recall(_ACCEPTED) | {queue_key(queue): {"jobs": jobs, "at": now}})


class JobHistory:
    """For each queue, when it last had each number of jobs. A shortfall is not recorded, so it lasts."""

    def __init__(self, stored: Mapping[str, Any], memory: Memory) -> None:
        self._seen: dict[str, dict[int, Timestamp]] = {
            queue: dict(pairs) for queue, pairs in stored.get("seen", {}).items()
        }
        self._accepted = memory.recall(_ACCEPTED)
        for queue, accepted in self._accepted.items():
            if accepted != stored.get("accepted", {}).get(queue):
                self._seen[queue] = {min(accepted["jobs"], self.usual(queue)): accepted["at"]}

    @property
    def queues(self) -> list[str]:
        return [queue for queue in self._seen if self.usual(queue)]

    def usual(self, queue: str) -> int:
        return min(self._seen.get(queue, ()), default=0)

    def record(self, queue: str, jobs: int, now: Timestamp) -> None:
        if jobs >= self.usual(queue):
            recent = {count: at for count, at in self._seen.get(queue, {}).items() if now - at < _WEEK}
            self._seen[queue] = recent | {jobs: now - now % _HOUR}  # so that it is saved once an hour

    def stored(self) -> dict[str, Any]:
        seen = {queue: [list(pair) for pair in counts.items()] for queue, counts in self._seen.items()}
        return {"seen": seen, "accepted": self._accepted}
