"""A queue and its processors: at each poll the free ones claim a batch, then run it an event at a time."""

import heapq
import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Literal

from monitor.simulator.model.incidents import Outage
from monitor.simulator.model.traffic import CUSTOM, DEFAULT, Event
from monitor.simulator.switches import Switches
from monitor.util.clock import Seconds, Timestamp


@dataclass(frozen=True)
class Layout:
    """How a queue is served."""

    name: str
    model: Literal["delegated", "dedicated", "flow", "framework", "unserved"]
    poll: Seconds = 10
    jobs: int = 1
    per_node: bool = False
    batch: int = 100


LAYOUTS = (
    Layout(DEFAULT, "delegated", per_node=True),
    Layout("text_index", "dedicated", poll=30, batch=500),
    Layout("metric_update", "dedicated", poll=5),
    Layout("flow_engine", "flow", poll=2, jobs=3, per_node=True, batch=10),
    Layout(CUSTOM, "framework", jobs=2),
)


@dataclass
class Processor:
    id: str  # of its job
    node: str
    name: str  # as in claimed_by
    free_at: Timestamp
    batch: deque[Event] = field(default_factory=deque)
    claimed_at: Timestamp = 0
    running: tuple[Seconds, str] | None = None  # how the first of the batch will end: duration and state
    outage: Outage | None = None
    outage_since: Timestamp = 0


class Queue:
    def __init__(
        self, layout: Layout, processors: list[Processor], changed: dict[str, Event], switches: Switches
    ) -> None:
        self._switches = switches
        self.layout = layout
        self.processors = processors
        self._changed = changed  # events whose rows are out of date, by sys_id
        self._waiting: list[tuple[Timestamp, int, Event]] = []
        self._arrivals = count()
        self._released_at: Timestamp = 0  # a released event is long due, but no earlier poll can have it

    def next_poll(self, time: Timestamp) -> Timestamp:
        return math.ceil(time / self.layout.poll) * self.layout.poll

    def add(self, event: Event) -> None:
        available = max(event.created, event.process_on) + event.kind.pickup
        heapq.heappush(self._waiting, (available, next(self._arrivals), event))
        self._changed[event.sys_id] = event

    def release(self, event: Event, now: Timestamp) -> None:
        event.state, event.claimed_by, event.updated = "ready", None, now
        self.add(event)
        self._released_at = now

    def set_outage(self, processor: Processor, outage: Outage | None, now: Timestamp) -> None:
        if outage == processor.outage:
            return
        processor.outage, processor.outage_since = outage, now
        if outage not in (None, "held"):
            processor.running = None
            while processor.batch:
                self.release(processor.batch.popleft(), now)
        if not processor.batch:
            processor.free_at = now

    def run(self, until: Timestamp, outcome: Callable[[Event], tuple[Seconds, str]]) -> None:
        while True:
            for processor in self.processors:
                if processor.batch:
                    self._work(processor, until, outcome)
            free = [p for p in self.processors if not p.batch and not p.outage]
            if not free or not self._waiting:
                return
            poll = self.next_poll(max(self._waiting[0][0], self._released_at, min(p.free_at for p in free)))
            if poll > until:
                return
            self._deal(sorted((p for p in free if p.free_at <= poll), key=lambda p: p.free_at), poll)

    def rotate(self, now: Timestamp, new_id: Callable[[], str]) -> None:
        """Copy the ready events into the new shard. Claimed and node-bound ones stay where they are."""
        self._waiting.sort()  # still a heap, and the copies get the same ids however the time was stepped
        for place, (due, arrival, event) in enumerate(self._waiting):
            if event.state == "ready":
                copy = replace(event, sys_id=new_id(), created=now, updated=now)
                event.state = "transferred"
                if self._switches.rotation_sets_updated:
                    event.updated = now
                self._waiting[place] = (due, arrival, copy)
                self._changed |= {event.sys_id: event, copy.sys_id: copy}

    def _deal(self, takers: list[Processor], now: Timestamp) -> None:
        for turn in range(self.layout.batch * len(takers)):
            if not self._waiting or self._waiting[0][0] > now:
                break
            event = heapq.heappop(self._waiting)[2]
            taker = takers[turn % len(takers)]
            taker.batch.append(event)
            taker.free_at = taker.claimed_at = now
            event.state, event.claimed_by = f"queued.{taker.id}", taker.name
            if self._switches.claim_sets_updated:
                event.updated = now
            self._changed[event.sys_id] = event

    def _work(
        self, processor: Processor, until: Timestamp, outcome: Callable[[Event], tuple[Seconds, str]]
    ) -> None:
        while processor.batch:
            duration, state = processor.running = processor.running or outcome(processor.batch[0])
            if processor.free_at + duration > until:
                return
            event = processor.batch.popleft()
            event.state, event.started, event.duration = state, processor.free_at, duration
            processor.free_at += duration
            if self._switches.finish_sets_updated:
                event.updated = processor.free_at
            processor.running = None
            self._changed[event.sys_id] = event
