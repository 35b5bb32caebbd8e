"""Seeded instances with their ordinary traffic, and incidents with a known cause to plant in them."""

import math
import random
from dataclasses import dataclass, field
from operator import attrgetter

from tests.scorecard.queue import SLOT, Design, Event, Outage, serve
from tests.support.simulator import NOW

HOUR, DAY = 3600, 86400
TRAFFIC = ("even", "one name most events", "one name most work", "day and night", "nightly batch")
HISTORY = {"none": 0, "two hours": 2 * HOUR, "a week": 7 * DAY}
BATCH = "nightly.import"
LASTS = 6 * HOUR  # from the start of an incident to the end of the rows


class World:
    """An instance on which nothing is wrong until `begins`."""

    def __init__(self, seed):
        dice = self.dice = random.Random(seed)
        self.traffic, self.history = TRAFFIC[seed % 5], list(HISTORY)[seed % 3]
        pause = dice.choice(["clock", "clock", "always", "idle"])
        batch, poll = dice.choice([(20, 5), (100, 10), (100, 30), (500, 10)])
        self.design = Design(dice.choice([1, 2, 2, 2, 3, 4, 6]), batch, poll, pause)
        self.begins = NOW // DAY * DAY + dice.uniform(0, DAY)
        self.since = self.begins - HISTORY[self.history]
        self.load = dice.choice([dice.uniform(0.05, 0.5), dice.uniform(0.6, 0.75)])  # at the busiest hour
        self.rates, self.means = self._names()
        self.spread = dice.choice([0.3, 0.5, 0.8])
        # Each of these could be taken for a cause, and none makes the queue late.
        self.quirks = {
            each for each in ("hourly job", "rare and slow", "harmless burst") if dice.random() < 0.3
        }
        # Some names follow the working day, and a machine fires the others.
        self.daily = {name for name in self.rates if self.traffic == "day and night" and dice.random() < 0.75}

    def _names(self):
        dice, count = self.dice, self.dice.choice([3, 12, 40])
        weights = {f"ordinary.{n}": dice.uniform(0.3, 3) for n in range(count)}
        means = {name: math.exp(dice.uniform(-1.5, 1)) for name in weights}
        if self.traffic == "one name most events":
            weights["ordinary.0"] = sum(weights.values()) * dice.uniform(2, 6)
        elif self.traffic == "one name most work":
            work = sum(weights[name] * means[name] for name in weights) * dice.uniform(2, 9)
            means["ordinary.0"] = dice.uniform(5, 25)
            weights["ordinary.0"] = work / means["ordinary.0"]
        # A week is slower in events, or it would take hours to score.
        rate = dice.uniform(0.1, 0.2) if self.history == "a week" else dice.uniform(0.2, 1.5)
        rates = {name: rate * weight / sum(weights.values()) for name, weight in weights.items()}
        mean = sum(rates[name] * means[name] for name in rates) / rate
        scale = self.load * self.design.processors / rate / mean
        while self.design.cost(scale * mean) * rate > self.load * self.design.processors and scale > 0.02:
            scale *= 0.95
        longest = max(means.values()) * scale
        # No ordinary event is so slow that it makes others late by itself.
        shrink = min(1, 15 / longest)
        return (
            {name: each / shrink for name, each in rates.items()},
            {name: each * scale * shrink for name, each in means.items()},
        )

    def tide(self, name, time):
        """The share of its busiest rate: it rises from 07:00 to 09:00 and falls from 17:00 to 19:00."""
        hour = time % DAY / HOUR
        return 0.2 + 0.8 * min(max(min(hour - 7, 19 - hour) / 2, 0), 1) if name in self.daily else 1

    def used(self, time):
        """The processors that the ordinary traffic keeps busy."""
        costs = (
            self.tide(n, time) * rate * self.design.cost(self.means[n]) for n, rate in self.rates.items()
        )
        return sum(costs)

    def arrivals(self, dice, name, rate, mean, since, until):
        time = since
        while (time := time + dice.expovariate(rate)) < until:
            yield Event(time, name, dice.lognormvariate(math.log(mean) - self.spread**2 / 2, self.spread))

    def ordinary(self, dice, since, until):
        events = [
            event
            for name, rate in self.rates.items()
            for event in self.arrivals(dice, name, rate, self.means[name], since, until)
            if dice.random() < self.tide(name, event.due)
        ]
        if "hourly job" in self.quirks:
            for hour in range(int(since // HOUR + 1) * HOUR, int(until), HOUR):
                events += self.arrivals(dice, "hourly.sync", 2, self.design.processors / 3, hour, hour + 150)
        if "rare and slow" in self.quirks:
            events += self.arrivals(dice, "report.export", 1 / 2400, 40, since, until)
        if "harmless burst" in self.quirks and until > (start := self.begins + 600):
            events += self.arrivals(dice, "user.view", 10, 0.005, start, start + 30)
        for night in self.batches(since, until):
            events += self.arrivals(dice, BATCH, 2 * self.design.processors, 1.35, night, night + 300)
        return sorted(events, key=attrgetter("due"))

    def batches(self, since, until):
        """When each batch begins. It makes the queue late, so none lies in a history of two calm hours."""
        nights = range(int(since // DAY * DAY) + 2 * HOUR, int(until), DAY)
        calm = (self.begins - 4 * HOUR, self.begins) if self.history != "a week" else (0, 0)
        chosen = (night for night in nights if night >= since and not calm[0] < night < calm[1])
        return list(chosen) if self.traffic == "nightly batch" else []


@dataclass
class Incident:
    """What was planted, and the causes that would be right."""

    world: World
    dice: random.Random
    kinds: list[str] = field(default_factory=list)
    truths: list[set[tuple[str, str | None]]] = field(default_factory=list)  # one of each set must be named
    extra: list[Event] = field(default_factory=list)
    outages: list[Outage] = field(default_factory=list)
    slow: list[tuple[str, float, float, float]] = field(default_factory=list)

    @property
    def culprits(self):
        return {event for truth in self.truths for _, event in truth}

    def run(self, waiting):
        """Serves the events that were `waiting` at the start, the ordinary ones and the planted."""
        world = self.world
        ordinary = world.ordinary(self.dice, world.begins, world.begins + LASTS)
        earlier = [Event(each.due, each.name, each.duration) for each in waiting]
        events = sorted(earlier + ordinary + self.extra, key=attrgetter("due"))
        return serve(events, world.design, self.outages, self._slowdown)

    def _slowdown(self, event):
        spells = (
            by
            for name, since, until, by in self.slow
            if name == event.name and since <= event.started < until
        )
        return next(spells, 1)

    def _overload(self, at):
        """Extra work, in processors, that leaves the queue 0.2 to 2.5 times its capacity short."""
        world = self.world
        return world.design.processors * math.exp(self.dice.uniform(0.18, 1.25)) - world.used(at)

    def _victim(self):
        """An ordinary name that comes at least every two minutes: as often as not, the largest."""
        world = self.world
        names = [name for name in world.rates if name not in self.culprits]
        common = [n for n in names if world.rates[n] * world.tide(n, world.begins) > 1 / 120]
        common = common or [max(names, key=world.rates.get)]
        return common[0] if self.dice.random() < 0.5 else self.dice.choice(common)

    def flood(self, since, until, is_new):
        name = "new.flood" if is_new else self._victim()
        mean = (
            self.dice.choice([0.01, 0.1, 0.3, 1, 2] if not self.kinds else [0.3, 1])
            if is_new
            else self.world.means[name]
        )
        rate = self._overload(since) / self.world.design.cost(mean)
        if rate * (until - since) > 40_000:  # more would only make the run slow
            return self.flood(since, until, True) if not is_new else self._burst(name, since)
        squeeze = self.dice.choice([1, 1, 30])  # or all within a minute or two
        self.extra += self.world.arrivals(
            self.dice, name, rate * squeeze, mean, since, since + (until - since) / squeeze
        )
        return {("flood", name)}

    def _burst(self, name, since):
        work = self.world.design.processors * self.dice.uniform(900, 2400)
        count = work / self.world.design.cost(0.5)
        self.extra += self.world.arrivals(self.dice, name, count / 60, 0.5, since, since + 60)
        return {("flood", name)}

    def slow_handler(self, since, until, is_new):
        world, name = self.world, "new.slow" if is_new else self._victim()
        if is_new:
            mean = self.dice.choice([10, 30, 99])
            self.extra += world.arrivals(self.dice, name, self._overload(since) / mean, mean, since, until)
        else:
            work = world.rates[name] * world.tide(name, since) * world.means[name]
            self.slow.append((name, since, until, 1 + self._overload(since) / work))
        return {("slow_handler", name)}

    def outage(self, since, until, is_partial, looks):
        """A partial one leaves too few processors for the ordinary traffic, which may be none."""
        world = self.world
        left = min(int(world.used(since) / 1.15), world.design.processors - 1) if is_partial else 0
        self.outages.append(Outage(since, until + is_partial * HOUR, world.design.processors - left, looks))
        return {("no_processor", None)}

    def half_lost(self, since, until):
        lost = self.world.design.processors // 2
        self.outages.append(Outage(since, until, lost, self.dice.choice(["missing", "failing"])))
        return {("no_processor", None)}

    def hang(self, since, until):
        self.extra += [Event(since, "new.hung", until - since + SLOT)]
        self.extra += (Event(since + 0.001, self._victim(), 0.1) for _ in range(12))
        return {("stuck_claims", None), ("slow_handler", "new.hung")}


_SINGLE = {
    "flood, new name": lambda it, *span: it.flood(*span, True),
    "flood, ordinary name": lambda it, *span: it.flood(*span, False),
    "slow handler, new name": lambda it, *span: it.slow_handler(*span, True),
    "slow handler, ordinary name": lambda it, *span: it.slow_handler(*span, False),
    "all jobs lost": lambda it, *span: it.outage(*span, False, it.dice.choice(["missing", "failing"])),
    "some jobs lost": lambda it, *span: it.outage(*span, True, it.dice.choice(["missing", "failing"])),
    "jobs never start": lambda it, *span: it.outage(*span, it.dice.random() < 0.5, "healthy"),
    "hung event": Incident.hang,
}
KINDS = (*_SINGLE, "two together", "two in a row")


def plant(world, kind, seed):
    incident = Incident(world, random.Random(seed))
    dice, since = incident.dice, world.begins
    until = since + dice.uniform(1500, 3600)
    if kind in _SINGLE:
        parts = [(kind, since, until)]
    else:
        names = [dice.choice(list(_SINGLE)[:2]), dice.choice(list(_SINGLE)[2:4])]
        later = until if kind == "two in a row" else since
        if dice.random() < 0.4 and (later > since or world.design.processors > 1):
            names = ["all jobs lost" if later > since else "half lost", dice.choice(names)]
        parts = [(names[0], since, until), (names[1], later, later + until - since)]
    for name, *span in parts:
        incident.truths.append((_SINGLE | {"half lost": Incident.half_lost})[name](incident, *span))
        incident.kinds.append(name)
    return incident
