"""The soak: one daemon, killed again and again at moments that a seed picks."""

import random
import threading
import time
from collections import Counter
from dataclasses import dataclass

from tests.soak import days, oracle
from tests.soak.world import World
from tests.support.daemon import eventually

_AIMS = {"starting": 1, "reading": 2, "committing": 3, "sending": 5, "at any time": 1}
_LONGEST_WAIT = 5  # seconds, for the moment that was aimed at


@dataclass
class Outcome:
    kills: Counter
    world: World
    faults: list[str]
    seconds: float

    def __str__(self):
        arrivals, dealt = self.world.fates.arrivals, self.world.fates.dealt
        rows = {
            "Kills": f"{self.kills.total()}: " + ", ".join(f"{self.kills[aim]} {aim}" for aim in _AIMS),
            "Incidents": len(self.world.incidents),
            "Notices, by recipient": len({(each.destination, each.id) for each in arrivals}),
            "Of those, digests": len(
                {(each.destination, each.id) for each in arrivals if each.status == "digest"}
            ),
            "Attempts spoilt": f"{dealt['fail']} failed, {dealt['hang']} hung, "
            f"{dealt['throttle']} throttled, "
            f"{dealt['drop']} taken without an answer, {dealt['defer']} recipients put off",
            "Notices taken again": oracle.repeats(arrivals),
            "Broken promises": len(self.faults),
            "Time": f"{self.seconds:.0f} s",
        }
        table = ["| Figure | Value |", "| --- | --- |", *(f"| {key} | {rows[key]} |" for key in rows)]
        return "\n".join([*table, "", *self.faults]).strip()


def soak(folder, seed, kills):
    began, chance, made = time.monotonic(), random.Random(seed), Counter()
    with World(folder, seed, digests=True) as world:
        [daemon] = world.daemons
        with world.incidents_coming_and_going():
            for _ in range(kills):
                made[_kill(world, daemon, chance)] += 1
                days.make_digest_due(daemon.config)
                daemon.start(wait=False)
            daemon.wait_until_up()
        world.calm_down()
        daemon.stop()
        days.make_digest_due(daemon.config)
        daemon.start()
        eventually(lambda: not days.is_digest_due(daemon.config))
        return Outcome(made, world, world.settle(kills), time.monotonic() - began)


def _kill(world, daemon, chance):
    """Gives the kind of moment at which it struck."""
    [aim] = chance.choices(list(_AIMS), _AIMS.values())
    lead, delay = chance.uniform(0, 1.5), chance.choice([0, chance.uniform(0, 0.02)])
    if aim == "committing":
        delay = chance.uniform(0.005, 0.05)
    table = "sys_cluster_state" if aim == "committing" else "sysevent"  # among a check's last, and the rest
    if aim != "starting":
        daemon.wait_until_up()
    time.sleep(lead)

    process, struck = daemon.process, threading.Event()

    def strike():
        struck.set()
        if delay:
            threading.Timer(delay, process.kill).start()
        else:
            process.kill()  # before the receiver or the instance answers

    def on_request(request):
        if request.table == table and aim in ("reading", "committing") and not struck.is_set():
            strike()

    if aim in ("reading", "committing", "sending"):
        world.on_request = on_request
        if aim == "sending":
            world.fates.on_arrival = strike
        if struck.wait(_LONGEST_WAIT):
            process.wait()
        else:
            aim = "at any time"
        world.on_request, world.fates.on_arrival = (lambda _: None), (lambda: None)
    daemon.kill()
    assert process.returncode < 0, f"It ended by itself:\n{daemon.log[-2000:]}"
    return aim
