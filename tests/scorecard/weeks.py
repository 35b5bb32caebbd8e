"""Seeded weeks of two instances, with troubles, routines, silences and outages, as checks would see them."""

import random
from collections import Counter, defaultdict, deque
from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from monitor.incidents.silences import Silence
from monitor.model.measures import QueueFacts, Tally
from monitor.model.snapshot import Failure, Snapshot, failed_snapshot

MINUTE, SLOT, HOUR, DAY = 60, 900, 3600, 86400
ZONE = ZoneInfo("Europe/Berlin")
INSTANCES, QUEUES, JOBS = ("prod", "test"), ("default", "mail"), 2
WEEKLY = "weekly.import"
# A week in which the clocks go forward, one in which they go back, and one with no change.
_STARTS = [datetime(*day, tzinfo=UTC).timestamp() for day in ((2027, 3, 24), (2026, 10, 21), (2027, 1, 6))]
_EVENTS = ("hr.case.sync", "hr.import", "vendor.sync", "cmdb.rollup")


@dataclass(frozen=True)
class Span:
    since: float
    until: float

    def __contains__(self, time):
        return self.since <= time < self.until


@dataclass(frozen=True)
class Load:
    span: Span
    name: str
    per_minute: float
    seconds: float
    fails: float = 0


class Queue:
    """First in, first out, a minute at a time."""

    def __init__(self):
        self.loads, self.lost = [], []  # `lost` holds spans, each with how many jobs are gone
        self._waiting, self._last_finish = deque(), 0

    def check(self, slot, dice):
        """Runs the window before the slot. Returns the tallies and the facts."""
        sums, delay = defaultdict(Counter), 0
        loads = [each for each in self.loads if each.span.since < slot and each.span.until > slot - SLOT]
        for now in range(int(slot) - SLOT + MINUTE, int(slot) + 1, MINUTE):
            for load in (each for each in loads if now in each.span):
                count = load.per_minute * dice.uniform(0.6, 1.4)
                self._waiting.append([now, load, count])
                sums[load.name]["created"] += count
            delay = max(delay, self._serve(now, sums))
        for due, load, count in self._waiting:
            own = sums[load.name]
            own["backlog"], own["oldest_wait"] = own["backlog"] + count, max(own["oldest_wait"], slot - due)
        idle = slot - self._last_finish if slot - self._last_finish < SLOT else None
        tallies = {
            name: Tally(idle_for=idle, **{key: round(value) for key, value in own.items()})
            for name, own in sums.items()
        }
        return tallies, QueueFacts(
            jobs=self._jobs(slot), jobs_missing=JOBS - self._jobs(slot), max_delay=delay
        )

    def _jobs(self, now):
        return JOBS - max((count for span, count in self.lost if now in span), default=0)

    def _serve(self, now, sums):
        time, delay = self._jobs(now) * MINUTE, 0
        while self._waiting and time > 0.001:
            due, load, count = first = self._waiting[0]
            done = min(count, time / load.seconds)
            time, first[2], delay = time - done * load.seconds, count - done, max(delay, now - due)
            own, self._last_finish = sums[load.name], now
            own.update(finished=done, timed=done, busy_time=done * load.seconds, errors=done * load.fails)
            own["late"] += done * (now - due > 300)
            own["max_duration"] = max(own["max_duration"], load.seconds)
            if first[2] <= 0:
                self._waiting.popleft()
        return delay


class Week:
    def __init__(self, seed):
        dice = self.dice = random.Random(seed)
        self.start = _STARTS[seed % 3]
        self.slots = range(int(self.start), int(self.start + 7 * DAY), SLOT)
        self.queues = {(instance, name): Queue() for instance in INSTANCES for name in QUEUES}
        for queue in self.queues.values():
            queue.loads.append(
                Load(Span(0, self.slots[-1] + 1), "incident.updated", 30, dice.uniform(0.3, 1.5))
            )
        self._add_routines(self.queues["prod", "default"])
        for _ in range(dice.randint(4, 14)):
            self._add_trouble(self.queues[dice.choices(list(self.queues), (6, 2, 1, 1))[0]])
        both = self._spans(2, 3 * HOUR)
        self.unreadable = {name: both + self._spans(1, 2 * HOUR) for name in INSTANCES}
        self.stopped, self.mail_down = self._spans(3, 3 * HOUR), self._spans(4, 5 * HOUR)
        labels = ({"queue": ["default"]}, {"alertname": ["queue_stalled"]}, {"alertname": ["processor_down"]})
        self.silences = [
            Silence(matchers=dice.choice(labels), starts_at=each.since, ends_at=each.until)
            for each in self._spans(4, 12 * HOUR)
        ]

    def snapshot(self, instance, slot):
        """Call it for every slot, in order: the queues run whether or not anyone can see them."""
        found = {name: self.queues[instance, name].check(slot, self.dice) for name in QUEUES}
        if any(slot in span for span in self.unreadable[instance]):
            return failed_snapshot(slot, SLOT, Failure("network", "It did not answer."))
        events, facts = ({name: pair[index] for name, pair in found.items()} for index in (0, 1))
        return Snapshot(time=slot, window=SLOT, events=events, facts=facts, nodes=2)

    def _spans(self, most, longest):
        starts = (
            self.start + self.dice.uniform(3 * HOUR, 6.5 * DAY) for _ in range(self.dice.randint(0, most))
        )
        return [Span(since, since + self.dice.uniform(SLOT, longest)) for since in starts]

    def _burst(self, queue, name, since, minutes):
        """Adds work that takes the processors so many minutes."""
        queue.loads.append(Load(Span(since, since + MINUTE), name, minutes * MINUTE * JOBS / 0.5, 0.5))

    def _add_routines(self, queue):
        dice, whole = self.dice, Span(self.start, self.start + 7 * DAY)
        if dice.random() < 0.7:
            for day in range(7):
                local = datetime.fromtimestamp(self.start + day * DAY, ZONE).replace(hour=4)
                self._burst(queue, "nightly.import", local.timestamp() + dice.uniform(0, 900), 10)
        if dice.random() < 0.25:
            for hour in range(int(whole.since), int(whole.until), HOUR):
                self._burst(queue, "hourly.sync", hour + 300, 9)
        if dice.random() < 0.4:
            queue.loads.append(Load(whole, "stock.push", 1.5, 0.1, fails=0.5))
        if dice.random() < 0.3:
            queue.loads.append(Load(whole, "report.export", 0.1, 75))
        self._burst(queue, WEEKLY, self.start + dice.randint(3, 6) * DAY + 20 * HOUR, dice.choice([20, 70]))

    def _add_trouble(self, queue):
        """Adds one trouble, which may flap, and may bring others close behind it."""
        dice, since = self.dice, self.start + self.dice.uniform(3 * HOUR, 6.3 * DAY)
        for _ in range(dice.choice([1, 1, 2, 3])):
            kind, name = dice.choice(["flood", "slow", "failing", "jobs"]), dice.choice(_EVENTS)
            for _ in range(dice.choice([1, 1, 1, 4])):
                span = Span(since, since + dice.uniform(600, 2 * HOUR))
                if kind == "flood":
                    self._burst(queue, name, since, dice.uniform(8, 80))
                elif kind == "slow":
                    queue.loads.append(Load(span, name, dice.uniform(0.5, 2.5), 99))
                elif kind == "failing":
                    queue.loads.append(Load(span, name, dice.uniform(1, 10), 0.2, fails=1))
                else:
                    queue.lost.append((span, dice.randint(1, JOBS)))
                since = span.until + dice.uniform(0, HOUR)
            since -= dice.uniform(0, 2 * HOUR)
