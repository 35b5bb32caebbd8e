"""Seeded fortnights of a queue's hourly totals, with planted changes and much that only looks like one."""

import math
import random
from dataclasses import dataclass
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from monitor.causes.baseline import Hour, Runs
from monitor.causes.changes import QueueComparison, lasting_changes

HOUR, DAY = 3600, 86400
KINDS = ("slower", "faster", "more", "fewer", "new", "gone")
SHAPES = ("office", "office", "machine", "machine", "nightly")
_ZONES = ("Europe/Berlin", "America/New_York", "Asia/Tokyo", "UTC")
_FIRST = datetime(2026, 10, 5, tzinfo=UTC).timestamp()  # the clocks change within the next five weeks


@dataclass
class Name:
    shape: str
    per_day: float
    mean: float
    spread: float  # of single runs, as a lognormal sigma
    night: float = 1  # an office event's share of its day rate, as is `weekend`
    weekend: float = 1
    hour: int = 2  # of a batch, which starts up to an hour late
    weekday: int = 6


class Fortnight:
    """One queue. A week of it lies before `since`, and a week after."""

    def __init__(self, seed):
        dice = self.dice = random.Random(seed)
        self.zone = ZoneInfo(dice.choice(_ZONES))
        self.since = _FIRST + dice.uniform(7, 35) * DAY
        self.noise = dice.choice([0.05, 0.1, 0.15])  # of a name's count from one day to the next
        volume, count = 10 ** dice.uniform(4.3, 6), dice.choice([8, 30, 100])
        weights = [1 / (rank + 1) ** 0.8 for rank in range(count)]
        self.names = {f"event.{n}": self._name(volume * w / sum(weights)) for n, w in enumerate(weights)}
        for shape in ("weekly", "irregular"):
            self.names[f"{shape}.import"] = Name(shape, volume / 30, 0.3, 0.5, weekday=dice.randrange(7))
        self.incidents = [self._incident() for _ in range(dice.randint(2, 6))]
        self.planted = {}

    def _name(self, per_day):
        dice = self.dice
        shares = {
            "night": dice.uniform(0.02, 0.3),
            "weekend": dice.uniform(0.05, 0.5),
            "hour": dice.randrange(24),
        }
        return Name(
            dice.choice(SHAPES), per_day, math.exp(dice.gauss(-1.5, 1)), dice.uniform(0.3, 1.2), **shares
        )

    def _incident(self):
        """A flood or a slow handler of up to six hours."""
        dice, since = self.dice, self.since + self.dice.uniform(-9, 7) * DAY
        factors = dice.choice([(dice.uniform(5, 100), 1), (1, dice.uniform(5, 200))])
        return dice.choice(list(self.names)), since, since + dice.uniform(0.5, 6) * HOUR, *factors

    def plant(self):
        """Changes up to three names threefold at `since`. Each takes 1% to 3% of the queue's work."""
        ordinary = [name for name, each in self.names.items() if each.shape in SHAPES]
        work = sum(each.per_day * each.mean for each in self.names.values() if each.shape in SHAPES)
        for name in self.dice.sample(ordinary[3:], 3):
            self.names[name].mean = self.dice.uniform(0.01, 0.03) * work / self.names[name].per_day
            self.planted[name] = self.dice.choice(KINDS)
        return self

    def hours(self):
        dice, found, days = self.dice, {}, {}
        first = int(self.since // HOUR - 9 * 24) * HOUR
        off = self.since + dice.uniform(-9, 7) * DAY
        for start in range(first, first + 17 * DAY, HOUR):
            local, events = datetime.fromtimestamp(start, self.zone), {}
            for name, each in self.names.items():
                if (name, local.date()) not in days:
                    days[name, local.date()] = dice.lognormvariate(0, self.noise), dice.random()
                of_day, luck = days[name, local.date()]
                more, slower = self._factors(name, start)
                rate = each.per_day * of_day * self._share(each, local, luck) * more
                if count := _poisson(dice, rate * dice.lognormvariate(0, 0.15)):
                    load = 1.3 if 9 <= local.hour < 17 else 1  # a busy instance runs everything slower
                    events[name] = Runs(count, _total(dice, count, each.mean * slower * load, each.spread))
            if not off <= start < off + 5 * HOUR:  # the daemon is off
                found[start] = Hour(HOUR, events=events)
        return found

    def _share(self, name, local, luck):
        """The share of a usual day's events that falls into this hour."""
        if name.shape == "office":
            level = (1 if 8 <= local.hour < 18 else name.night) * (name.weekend if local.weekday() > 4 else 1)
            return level / (10 + 14 * name.night)
        if name.shape == "irregular":  # someone starts it now and then
            return self.dice.expovariate(1) if 8 <= local.hour < 18 and self.dice.random() < 0.1 else 0
        if name.shape == "weekly" and local.weekday() != name.weekday:
            return 0
        return 1 / 24 if name.shape == "machine" else local.hour == (name.hour + (luck < 0.3)) % 24

    def _factors(self, name, start):
        """What multiplies an hour's count, and its processing time."""
        after, kind = min(max((start + HOUR - self.since) / HOUR, 0), 1), self.planted.get(name)
        more = {"more": 1 + 2 * after, "fewer": 1 - 2 / 3 * after, "new": after, "gone": 1 - after}.get(
            kind, 1
        )
        slower = {"slower": 1 + 2 * after, "faster": 1 - 2 / 3 * after}.get(kind, 1)
        for culprit, since, until, flood, slowdown in self.incidents:
            if culprit == name and since - HOUR < start < until:
                more, slower = more * flood, slower * slowdown
        return more, slower

    def struck(self, since, until):
        return {name for name, start, end, *_ in self.incidents if start < until and end > since - HOUR}


def _poisson(dice, mean):
    if mean > 30:
        return max(round(dice.gauss(mean, math.sqrt(mean))), 0)
    count, time = 0, dice.expovariate(1)
    while time < mean:
        count, time = count + 1, time + dice.expovariate(1)
    return count


def _total(dice, count, mean, spread):
    if count > 30:
        spread, mean, count = math.sqrt(math.log1p(math.expm1(spread**2) / count)), mean * count, 1
    return sum(dice.lognormvariate(math.log(mean) - spread**2 / 2, spread) for _ in range(count))


def _asked(world, hours, days):
    """What `changes --since` answers so many days on."""
    own = {s: hour for s, hour in hours.items() if world.since - 7 * DAY <= s < world.since + days * DAY}
    return {(each.event, each.kind) for each in QueueComparison("q", own, world.since, world.zone).changes()}


def _digested(world, hours):
    """What the digests of the following week find."""
    found = set()
    for day in range(1, 8):
        now = (world.since // DAY + day) * DAY + 8 * HOUR
        own = {start: hour for start, hour in hours.items() if now - 9 * DAY <= start < now}
        found |= {(each.event, each.kind) for each in lasting_changes("q", own, now, world.zone)}
    return found


def score_changes(seed):
    """For each judge, the planted changes with whether each was found, and the false ones of a quiet week.

    An incident in the period that is asked about is a real difference, so the command may report it.
    """
    world, quiet = Fortnight(seed).plant(), Fortnight(seed)
    hours, calm = world.hours(), quiet.hours()
    real = quiet.struck(quiet.since, quiet.since + 7 * DAY)
    scores = {}
    for judge, found, false in (
        ("a day after", _asked(world, hours, 1), [c for c in _asked(quiet, calm, 1) if c[0] not in real]),
        ("a week after", _asked(world, hours, 7), [c for c in _asked(quiet, calm, 7) if c[0] not in real]),
        ("the digests", _digested(world, hours), list(_digested(quiet, calm))),
    ):
        planted = [(kind, (name, kind) in found, world.names[name]) for name, kind in world.planted.items()]
        scores[judge] = planted, [(kind, quiet.names[name]) for name, kind in false]
    return scores
