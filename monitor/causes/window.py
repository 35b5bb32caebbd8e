"""One queue in one check's window, as evidence."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import ceil
from typing import NamedTuple

from monitor.causes.baseline import Baseline
from monitor.model.measures import QueueFacts, Tally, Values
from monitor.model.snapshot import Snapshot
from monitor.util.clock import Seconds, Timestamp


class Seen(NamedTuple):
    """How many processors the rows name in `claimed_by`, or 0 without it. A check sees jobs instead."""

    usual: int
    working: int


@dataclass(frozen=True)
class QueueWindow:
    """A measure that is unknown or absent counts as 0 here, so it supports no cause."""

    time: Timestamp
    length: Seconds
    events: Mapping[str, Tally]
    facts: QueueFacts
    values: Values
    upgrading: bool
    baseline: Baseline | None = None
    seen: Seen | None = None

    def __getitem__(self, measure: str) -> float:
        return self.values[measure] or 0

    @property
    def wait(self) -> Seconds:
        """The longest wait of an event, whether it has started or not."""
        return max(self["longest_wait"], self["max_delay"])

    @property
    def processors(self) -> int:
        """How many the queue should have. Where nothing says, as many as its traffic needs."""
        named = self.seen.usual if self.seen else int(self["jobs"] + self["jobs_missing"])
        usual = ceil(self.baseline.load) if self.baseline else 0
        return named or max(usual, round(self["busy_time"] / self.length), 1)

    @property
    def spare(self) -> float:
        """How many processors were idle, on average."""
        return max(self.processors - self["busy_time"] / self.length, 0)


def window_of(
    snapshot: Snapshot, queue: str, baseline: Baseline | None = None, seen: Seen | None = None
) -> QueueWindow:
    events, facts = snapshot.events.get(queue, {}), snapshot.facts.get(queue, QueueFacts())
    values = snapshot.queue_values(queue)
    return QueueWindow(
        snapshot.time, snapshot.window, events, facts, values, snapshot.upgrading, baseline, seen
    )
