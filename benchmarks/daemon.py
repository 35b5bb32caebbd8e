"""The daemon at scale and over time: many instances, scrapes during checks, memory and growth.

One simulator, in a process of its own, stands for every instance. It holds five queues and 50 event names,
and one queue has an incident, so alerts and notices are part of each figure. Needs Linux, for /proc.

The last part takes by far the longest. To run only some: python -m benchmarks.daemon scrapes memory
"""

import logging
import multiprocessing
import os
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import httpx

from monitor.simulator import Instance, serve
from tests.support.daemon import Crank, Daemon, eventually, instance_at, write_config
from tests.support.receivers import Mailbox, Receiver
from tests.support.simulator import NOW, add_healthy_jobs, event

LATENCY = 0.2
MANY, IN_TURN, MANY_TARGET = 200, 4, 60
SCRAPED, SCRAPES, SCRAPE_TARGET = 10, 1000, 150
MEMORY_TARGET = 128
CYCLES, SETTLED, SLOT = 5_000, 1_000, 900
MEMORY_NOISE, DATABASE_NOISE = 1, 0.05  # MiB, and a share
QUEUES = ("", "text_index", "metric_update", "flow_engine", "x_acme_integration")
MIB = 2**20


@dataclass
class Outside:
    url: str
    channels: dict

    def config(self, folder: Path, instances: int, **settings: object) -> Path:
        named = {f"i{number}": instance_at(self.url) for number in range(instances)}
        folder = Path(tempfile.mkdtemp(dir=folder))
        return write_config(folder, instances=named, channels=self.channels, **settings)


def simulate(pipe: Connection, latency: float, shared_time) -> None:
    """On a shared clock the rows follow the slots, with an incident in four of every ten."""
    instance = Instance((lambda: shared_time.value) if shared_time else time.time)
    instance.switches.latency, instance.switches.semaphore_places = latency, 10 * MANY
    add_healthy_jobs(instance)
    instance.insert("sysevent", [event(state="processed", created=instance.clock() - 60)] * 2)
    filled = None

    def fill(_: object) -> None:
        nonlocal filled
        now = instance.clock()
        slot = now // SLOT if shared_time else 0
        if slot == filled:
            return
        filled = slot
        instance.delete("sysevent", instance="benchmark")
        rows = [
            event(f"app.event{number}", state="processed", queue=QUEUES[number % 5], created=now - 2 - number)
            for number in range(50)
        ]
        if slot % 10 < 4:
            rows += [event(f"app.flood{slot:.0f}", created=now - 400)] * 20
        instance.insert("sysevent", [row | {"instance": "benchmark"} for row in rows])

    fill(None)
    instance.before_request.append(fill)
    with serve(instance) as server, Receiver() as hook, Mailbox() as mailbox:
        channels = {"hook": {"type": "webhook", "url": hook.url}, "mail": mailbox.settings()}
        pipe.send((server.url, channels))
        pipe.recv()


@contextmanager
def outside(latency: float, shared_time=None) -> Iterator[Outside]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(
        target=simulate, args=(theirs, latency, shared_time)
    )
    process.start()
    theirs.close()
    try:
        yield Outside(*ours.recv())
    finally:
        process.kill()


def memory_of(pid: int | str, key: str = "VmHWM") -> float:
    return int(re.search(rf"{key}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def table(*headings: str) -> None:
    print(f"\n| {' | '.join(headings)} |\n| --- |{' ---: |' * (len(headings) - 2)} --- |")


def row(*cells: str, met: bool) -> bool:
    print(f"| {' | '.join(cells)} | {'yes' if met else 'NO'} |", flush=True)
    return met


def many_instances(folder: Path) -> bool:
    """`run --once` from start to exit, which fails unless every check is complete and every notice sent."""
    table(
        "Check", f"One at a time ({IN_TURN}, scaled to {MANY})", f"{MANY} at once", f"Under {MANY_TARGET} s"
    )
    with (
        outside(LATENCY) as world,
        closing(Crank(world.config(folder, IN_TURN, interval="1s"), time.time)) as crank,
    ):
        daemon, met = Daemon(world.config(folder, MANY, interval="1s")), []
        for which in ("The first, with its proofs", "A later one"):
            began = time.perf_counter()
            crank.turn()
            in_turn = (time.perf_counter() - began) * MANY / IN_TURN
            began = time.perf_counter()
            result = daemon.cli("run", "--once")
            took = time.perf_counter() - began
            if result.returncode or result.stderr.count(" Checked ") != MANY:
                sys.exit(f"Not every check passed, so the time means nothing:\n{result.stderr[-2000:]}")
            met.append(row(which, f"{in_turn:.0f} s", f"{took:.1f} s", met=took < MANY_TARGET))
    return all(met)


def total(daemon: Daemon, metric: str) -> float:
    return sum(value for key, value in daemon.metrics().items() if key[0] == metric)


def scrape_times(config: Path) -> tuple[list[float], float]:
    """In milliseconds, and the checks that ended meanwhile."""
    with Daemon(config) as daemon, httpx.Client(base_url=daemon.url, trust_env=False) as http:
        eventually(lambda: total(daemon, "sysevent_notices_sent_total") >= 2 * SCRAPED, timeout=60)
        before, times = total(daemon, "sysevent_checks_total"), []
        for _ in range(SCRAPES):
            began = time.perf_counter()
            http.get("/metrics").raise_for_status()
            times.append((time.perf_counter() - began) * 1000)
            time.sleep(0.01)
        if total(daemon, "sysevent_up") != SCRAPED:
            sys.exit("Not every instance was up, so the scrapes were too short.")
        return times, total(daemon, "sysevent_checks_total") - before


def scrapes(folder: Path) -> bool:
    """A check takes longer than a second, so at that interval all ten are always under way."""
    table(
        f"{SCRAPES:,} scrapes", "Checks meanwhile", "Median", "99th percentile", f"Under {SCRAPE_TARGET} ms"
    )
    met = []
    for which, interval in (("Idle", "24h"), (f"While {SCRAPED} instances are checked", "1s")):
        with outside(LATENCY) as world:
            times, checks = scrape_times(world.config(folder, SCRAPED, interval=interval))
        median, worst = statistics.median(times), statistics.quantiles(times, n=100)[-1]
        met.append(
            row(which, f"{checks:.0f}", f"{median:.1f} ms", f"{worst:.1f} ms", met=worst < SCRAPE_TARGET)
        )
    return all(met)


def footprint(folder: Path) -> bool:
    """A first start, which also creates the database; then ten checks, a mail and a webhook."""
    table("Daemon with one instance", "When it first answers", "Peak", f"Under {MEMORY_TARGET} MiB")
    with outside(LATENCY) as world, Daemon(world.config(folder, 1, interval="1s")) as daemon:
        at_start = memory_of(daemon.process.pid)
        eventually(lambda: total(daemon, "sysevent_checks_total") >= 10, timeout=120)
        eventually(lambda: total(daemon, "sysevent_notices_sent_total") >= 2)
        for page in ("/", "/alerts", "/alerts/1", "/rules"):
            daemon.get(page)
        peak = memory_of(daemon.process.pid)
    return row("Resident memory", f"{at_start:.1f} MiB", f"{peak:.1f} MiB", met=peak < MEMORY_TARGET)


def growth(folder: Path) -> bool:
    """The loop's own parts on a clock that jumps from slot to slot, with a retention of under 700 cycles."""
    shared_time, sizes = multiprocessing.get_context("spawn").Value("d", NOW, lock=False), {}
    with outside(0, shared_time) as world:
        config = world.config(folder, 1, retention={"snapshots": "2d", "alerts": "7d", "history": "7d"})
        with closing(Crank(config, lambda: shared_time.value)) as crank:
            for cycle in range(1, CYCLES + 1):
                crank.turn()
                shared_time.value += SLOT
                if cycle in (SETTLED, CYCLES):
                    with crank.runtime.database.reading() as connection:
                        size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                        stored = connection.exec_driver_sql(size).scalar()
                    # Not the libraries' pages, which the kernel may drop and so hide a leak.
                    sizes[cycle] = memory_of("self", "RssAnon"), stored
            sent = {name: crank.runtime.health.total("notices_sent", name) for name in world.channels}
    # The webhook hears each incident begin and end. Mail soon finds them usual, and gets a digest a day.
    if sent["hook"] < 2 * (CYCLES // 10) or sent["mail"] < CYCLES * SLOT // 86400:
        sys.exit(f"Too few notices went, so incidents were missed: {sent}")
    table(f"With {sum(sent.values()):,} notices", f"After {SETTLED:,} cycles", f"After {CYCLES:,}", "Steady")
    (memory_before, stored_before), (memory, stored) = sizes.values()
    steady = [
        row(
            f"Resident heap, within {MEMORY_NOISE} MiB",
            f"{memory_before:.1f} MiB",
            f"{memory:.1f} MiB",
            met=memory < memory_before + MEMORY_NOISE,
        ),
        row(
            f"Database, within {DATABASE_NOISE:.0%}",
            f"{stored_before / MIB:.2f} MiB",
            f"{stored / MIB:.2f} MiB",
            met=stored < stored_before * (1 + DATABASE_NOISE),
        ),
    ]
    return all(steady)


def main(*wanted: str) -> int:
    logging.getLogger("monitor").setLevel(logging.ERROR)
    parts = {"instances": many_instances, "scrapes": scrapes, "memory": footprint, "growth": growth}
    if not set(wanted) <= parts.keys():
        sys.exit(f"Name any of these, or none for all: {', '.join(parts)}")
    with tempfile.TemporaryDirectory() as folder:
        met = [parts[name](Path(folder)) for name in wanted or parts]
    return 0 if all(met) else 1


if __name__ == "__main__":
    if "MALLOC_ARENA_MAX" not in os.environ:  # as the unit and the image set it; glibc reads it at the start
        os.execve(sys.executable, sys.orig_argv, os.environ | {"MALLOC_ARENA_MAX": "1"})
    sys.exit(main(*sys.argv[1:]))
