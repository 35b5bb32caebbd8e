"""A seeded week through the daemon: `python -m tests.support.week --seed 3` prints the mails to read.

Every day has a nightly batch, one event that is always slow and one that always fails. The last three days
also hold four real troubles.
"""

import argparse
import random
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from monitor.simulator import Instance, Platform, incidents, serve
from tests.support.daemon import Crank, instance_at, write_config
from tests.support.receivers import Mailbox, Receiver
from tests.support.simulator import NOW, ManualClock

SLOT, HOUR, DAY = 900, 3600, 86400
START = NOW // DAY * DAY
STEADY = START + 4 * DAY
BATCH, SLOW, FAILING = "import.row.loaded", "report.export", "x_acme.stock.push"


@dataclass(frozen=True)
class Week:
    troubles: dict[str, float]  # when each began, by its culprit
    mails: list[tuple[float, object]]  # each with its time
    posts: list[object]
    config: Path

    def steady_mails(self):
        return [mail for time, mail in self.mails if time >= STEADY]


def live_a_week(folder, seed=1, *, instances=1, rate=0.01, **settings):
    """The troubles strike the first instance. `rate` is its ordinary events a second."""
    clock, chance = ManualClock(), random.Random(seed)
    clock.advance(START - clock())
    with ExitStack() as stack:
        mailbox, hook = stack.enter_context(Mailbox()), stack.enter_context(Receiver())
        platforms = [
            Platform(Instance(clock), seed + n, start=START - HOUR, rate=rate) for n in range(instances)
        ]
        for platform in platforms:
            _add_routine(platform, chance)
        troubles = _add_troubles(platforms[0], chance)
        urls = [stack.enter_context(serve(each.instance)).url for each in platforms]
        config = write_config(
            folder,
            instances={f"prod{number or ''}": instance_at(url) for number, url in enumerate(urls)},
            channels={"mail": mailbox.settings(), "hook": {"type": "webhook", "url": hook.url}},
            **settings,
        )
        daemon, mails = stack.enter_context(closing(Crank(config, clock))), []
        while clock() < START + 7 * DAY:
            for platform in platforms:
                platform.advance(clock())
            daemon.turn()
            mails += [(clock(), mail) for mail in mailbox.mails[len(mails) :]]
            clock.advance(SLOT)
        return Week(troubles, mails, hook.posts, config)


def _add_routine(platform, chance):
    for day in range(7):
        batch = incidents.burst(BATCH, count=round(chance.uniform(900, 1200)), seconds=0.9)
        platform.start(batch, at=START + day * DAY + 2 * HOUR + chance.uniform(0, 1200), lasting=60)
    platform.start(incidents.slow_handler(SLOW, "flow_engine", seconds=75, rate=1 / 900), at=START)
    platform.start(incidents.failing_event(FAILING, ratio=0.5, rate=1 / 40), at=START)


def _add_troubles(platform, chance):
    def begin(incident, day, hour, lasting):
        at = STEADY + day * DAY + hour * HOUR
        platform.start(incident, at=at, lasting=lasting)
        return at

    flood = incidents.burst("relationship.rollup", count=3000, seconds=0.9)
    worse = incidents.failing_event(FAILING, ratio=0.5, rate=3 / 40)
    return {
        "vendor.ticket.sync": begin(incidents.slow_handler(), 0, chance.uniform(10, 14), HOUR),
        "relationship.rollup": begin(flood, 1, chance.uniform(2, 2.3), 60),
        "x_acme.invoice.post": begin(
            incidents.failing_event("x_acme.invoice.post"), 1, chance.uniform(10, 16), 2 * HOUR
        ),
        FAILING: begin(worse, 2, chance.uniform(10, 16), 2 * HOUR),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--instances", type=int, default=1)
    parser.add_argument("--rate", type=float, default=0.01)
    parser.add_argument("--digest", default="09:00")
    with tempfile.TemporaryDirectory() as folder:
        week = live_a_week(Path(folder), **vars(parser.parse_args()))
    for time, mail in week.mails:
        day, minute = divmod(int(time - START) // 60, 1440)
        sys.stdout.write(
            f"=== Day {day + 1} {minute // 60:02}:{minute % 60:02} {mail.subject}\n{mail.text}\n"
        )
    sys.stdout.write(f"=== {len(week.mails)} mails, {len(week.steady_mails())} in the last three days\n")
