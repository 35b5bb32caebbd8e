"""A queue that shares no code with the simulator, and what the daemon and an export would see of it."""

import heapq
from bisect import bisect_right
from collections import deque
from dataclasses import dataclass, replace
from math import inf

from monitor.model.events import EventRow
from monitor.model.measures import QueueFacts, measures_from
from monitor.model.tallying import classify_claims, tally_rows

SLOT = 900


@dataclass(frozen=True)
class Design:
    processors: int
    batch: int
    poll: int
    pause: str  # after a batch: to the next tick of a "clock", "always" a whole poll, or only when "idle"

    def cost(self, mean):
        """The processor time that an event takes while the queue is full, with its part of the pause."""
        work = self.batch * mean
        waits = {"clock": max(self.poll - work, self.poll / 2), "always": self.poll, "idle": 0}
        return mean + waits[self.pause] / self.batch


@dataclass(frozen=True)
class Outage:
    since: float
    until: float
    processors: int
    looks: str  # the jobs are "missing", "failing" or "healthy"


@dataclass(slots=True)
class Event:
    due: float
    name: str
    duration: float
    claimed: float = inf
    started: float = inf
    processor: int = 0

    def row(self, at):
        """As it stood at that time, in whole seconds."""
        due, node, ended = self.due // 1, f"node{self.processor}", self.started + self.duration
        if ended <= at:
            ran = (self.started // 1, round(self.duration, 3), ended // 1)
            return EventRow("", self.name, "processed", "default", node, due, due, *ran)
        if self.claimed <= at:
            state = f"queued.{self.processor}"
            return EventRow("", self.name, state, "default", node, due, due, None, 0, self.claimed // 1)
        return EventRow("", self.name, "ready", "default", None, due, due, None, 0, due)


def serve(events, design, outages=(), slowdown=lambda event: 1):
    """Runs events, which are in order of due time. `slowdown` multiplies a duration as the event starts."""
    waiting, poll = deque(events), design.poll
    agenda = [(events[0].due + poll * n / design.processors, n) for n in range(design.processors)]
    while waiting:
        now, number = heapq.heappop(agenda)
        if down := [o.until for o in outages if o.since <= now < o.until and number < o.processors]:
            heapq.heappush(agenda, (max(down), number))
            continue
        free = now
        for _ in range(design.batch):
            if not waiting or waiting[0].due > now:
                break
            event = waiting.popleft()
            event.claimed, event.started, event.processor = now, free, number
            event.duration *= slowdown(event)
            free += event.duration
        if design.pause == "clock" or free == now:
            free = now + ((free - now) // poll + 1) * poll
        elif design.pause == "always":
            free += poll
        heapq.heappush(agenda, (free, number))
    return events


def snapshots(events, design, outages, slots):
    """Yields the snapshot of each slot, with the jobs as the daemon would count them."""
    held, taken = [], 0
    for slot in slots:
        coming = bisect_right(events, slot, key=lambda event: event.due)
        held = [each for each in held + events[taken:coming] if each.started + each.duration > slot - SLOT]
        taken = coming
        snapshot = tally_rows([each.row(slot) for each in held], slot, SLOT, 300)
        delay = snapshot.facts.get("default", QueueFacts()).max_delay
        facts = replace(_jobs(held, design, outages, slot), max_delay=delay)
        absent = snapshot.absent - set(measures_from("jobs"))
        yield classify_claims(replace(snapshot, facts={"default": facts}, absent=absent))


def _jobs(events, design, outages, now):
    def down(looks):
        return max(
            (o.processors for o in outages if o.since <= now < o.until and o.looks == looks), default=0
        )

    claims = {each.claimed for each in events if each.claimed <= now < each.started + each.duration}
    long_runs = tuple(now - claimed for claimed in claims if now - claimed > SLOT)
    jobs = design.processors - down("missing")
    failing = min(down("failing") + len(long_runs), jobs)
    return QueueFacts(jobs=jobs, jobs_missing=down("missing"), jobs_failing=failing, long_runs=long_runs)
