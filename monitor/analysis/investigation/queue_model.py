"""A small model of a queue: processors that poll, claim a batch of the oldest events and run them in turn."""

import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, TypeAlias

from monitor.util.clock import Seconds, Timestamp

# When a processor that has finished a batch polls again: at the next tick of a steady clock,
# one interval after it last began, one interval after it finished, or at once.
Schedule: TypeAlias = Literal["clock", "from_start", "from_end", "at_once"]


@dataclass(frozen=True)
class QueueModel:
    processors: int
    batch: int = 100
    poll: Seconds = 10
    schedule: Schedule = "clock"
    phase: Seconds | None = None  # of polls by the clock, if the processors are in step
    shared: bool = (
        False  # processors that poll together share the events out, or else the first takes a batch
    )
    overhead: Seconds = 0  # for each event, beyond its recorded duration

    def starts(
        self,
        dues: Sequence[Timestamp],
        durations: Sequence[Seconds],
        *,
        stagger: float = 0,
        duration_at: Callable[[int, Timestamp], Seconds] | None = None,
    ) -> list[Timestamp]:
        """When each event would start. They must be in order of due time.

        Unless they are in step, the processors' first polls are `stagger` intervals apart. `duration_at`
        overrides the durations with ones that depend on an event's place and start.
        """
        if self.overhead:
            durations = [duration + self.overhead for duration in durations]
        starts, taken, poll = [0.0] * len(dues), 0, self.poll
        origin = (min(dues[:1], default=0) // poll - 1) * poll + (self.phase or 0)
        stagger = stagger if self.phase is None else 0
        polls = [origin + number * stagger % 1 * poll for number in range(1, self.processors + 1)]  # the next
        while taken < len(dues):
            due = dues[taken] + 0.5  # a recorded time is cut to the second
            polls = [at if at >= due else at + math.ceil((due - at) / poll) * poll for at in polls]
            now = min(polls)
            takers = [number for number, at in enumerate(polls) if at == now][: None if self.shared else 1]
            step = len(takers)
            end = max(
                bisect_right(dues, now - 0.5, taken, min(len(dues), taken + self.batch * step)), taken + 1
            )
            for first, number in zip(range(taken, end), takers, strict=False):
                if duration_at:
                    times = [now]
                    for place in range(first, end, step):
                        times.append(times[-1] + duration_at(place, times[-1]) + self.overhead)
                else:
                    times = list(accumulate(durations[first:end:step], initial=now))
                polls[number] = self._next_poll(now, times.pop())
                starts[first:end:step] = times
            taken = end
        return starts

    def _next_poll(self, began: Timestamp, ended: Timestamp) -> Timestamp:
        if self.schedule == "clock":
            return began + ((ended - began) // self.poll + 1) * self.poll
        if self.schedule == "from_start":
            return max(ended, began + self.poll)
        return ended + self.poll if self.schedule == "from_end" else ended
