"""The overview on 30 days of history and a timeline of 10,000 events, served by the daemon as a process."""

import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from pathlib import Path

import httpx
from playwright.sync_api import Page

from monitor.model.measures import Tally
from monitor.model.snapshot import Snapshot
from monitor.simulator import Instance, serve
from monitor.store import checks
from monitor.store.opening import open_database
from monitor.util.clock import slot_of
from tests.support.browser import chromium, tab, wait_for_charts
from tests.support.daemon import Daemon, eventually, write_config
from tests.support.simulator import add_healthy_jobs, event

OVERVIEW_TARGET, TIMELINE_TARGET, MEMORY_TARGET = 0.3, 2, 128
CHECKS, QUEUES, NAMES, EVENTS = 30 * 96, 20, 300, 10_000
RUNS, VISITORS = 5, 20

# From the last byte of the page, which holds the data, to the frame after the chart is drawn.
WATCH_FOR_THE_CHART = """
window.drawnAfter = new Promise((resolve) => new MutationObserver((changes) => {
  if (!changes.some(({ target }) => target.classList.contains("drawn"))) return;
  const [page] = performance.getEntriesByType("navigation");
  requestAnimationFrame(() => setTimeout(() => resolve((performance.now() - page.responseEnd) / 1000)));
}).observe(document, { subtree: true, attributeFilter: ["class"] }));
"""
ORDINARY_TRACES = """async () => {
  const { events } = JSON.parse(document.getElementById("timeline-data").textContent);
  const [, , y, base, x, delay] = events[0].map((_, column) => events.map((event) => event[column]));
  const bars = { type: "bar", orientation: "h", x, y, base };
  const dots = { mode: "markers", x: base, y: delay, yaxis: "y2" };
  const plot = document.body.insertBefore(document.createElement("div"), document.body.firstChild);
  const began = performance.now();
  await Plotly.newPlot(plot, [bars, dots], { yaxis: { domain: [0.5, 1] }, yaxis2: { domain: [0, 0.4] } });
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return (performance.now() - began) / 1000;
}"""


def write_history(address: str, now: float) -> float:
    """Gives the baseline: how long it takes to unpack every snapshot."""
    chance = random.Random(1)
    kinds = [_busy_window(chance) for _ in range(50)]
    with closing(open_database(address)) as database:
        with database.writing() as connection:
            for ago in range(CHECKS - 1, 0, -1):
                slot, (snapshot, queues) = slot_of(now, 900) - 900 * ago, chance.choice(kinds)
                check = checks.Check(
                    instance="prod", slot=slot, checked_at=slot, complete=True, queues=queues
                )
                checks.save(connection, check, {}, snapshot)
        with database.reading() as connection:
            return _timed(lambda: sum(1 for _ in checks.history(connection, "prod", 0)))


def _busy_window(chance: random.Random) -> tuple[Snapshot, dict]:
    events: dict[str, dict[str, Tally]] = {}
    for number in range(NAMES):
        count, backlog = chance.randint(1, 900), chance.randint(0, 40)
        figures = {"created": count, "finished": count, "timed": count, "errors": chance.randint(0, 1)}
        tally = Tally(backlog=backlog, busy_time=round(count * chance.random(), 3), **figures)
        events.setdefault(f"queue{number % QUEUES}" if number % QUEUES else "default", {})[
            f"app.event{number}"
        ] = tally
    snapshot = Snapshot(time=0, window=900, events=events)
    return snapshot, {queue: snapshot.queue_values(queue) for queue in events}


def busy_instance(now: float) -> Instance:
    chance, instance = random.Random(1), Instance(time.time)
    add_healthy_jobs(instance)
    rows = (
        event(
            f"app.event{chance.randrange(40)}",
            state="error" if number % 200 == 0 else "processed",
            created=now - 3900 + number * 0.35,
            delay=chance.uniform(0, 280),
            duration=chance.expovariate(1.5),
            claimed_by=f"node{number % 8}",
        )
        for number in range(EVENTS)
    )
    instance.insert("sysevent", rows)
    return instance


def _timed(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def visit_overview(daemon: Daemon, http: httpx.Client) -> None:
    if "From 2,8" not in http.get(f"{daemon.url}/?period=30d").text:
        sys.exit("The overview did not cover the history, so the figure means nothing.")


def time_overview(daemon: Daemon) -> float:
    with httpx.Client(trust_env=False, timeout=60) as http:
        return statistics.median(_timed(lambda: visit_overview(daemon, http)) for _ in range(RUNS))


def memory_of(daemon: Daemon) -> float:
    return daemon.metrics()[("process_resident_memory_bytes",)] / 2**20


def peak_memory_in_a_crowd(daemon: Daemon) -> float:
    with httpx.Client(trust_env=False, timeout=300) as http, ThreadPoolExecutor(VISITORS) as pool:
        visits = [pool.submit(visit_overview, daemon, http) for _ in range(VISITORS)]
        peak = memory_of(daemon)
        while wait(visits, timeout=0.1).not_done:
            peak = max(peak, memory_of(daemon))
        for visit in visits:
            visit.result()
    return max(peak, memory_of(daemon))


def time_timeline(daemon: Daemon) -> tuple[float, float, float]:
    """Coming from the overview; as a browser's very first page, which must compile plotly; the baseline."""

    def draw(page: Page) -> float:
        page.add_init_script(WATCH_FOR_THE_CHART)
        page.goto(f"{daemon.url}/timeline?queue=default&period=2h")
        if page.faults or f"{EVENTS:,} events in" not in page.inner_text("figcaption"):
            sys.exit(f"The timeline was not whole, so the time means nothing. {page.faults}")
        return page.evaluate("drawnAfter")

    times = []
    with chromium() as browser:
        for _ in range(RUNS):
            with tab(browser) as page:
                page.goto(daemon.url)
                wait_for_charts(page)
                times.append(draw(page))
        with tab(browser) as page:
            return statistics.median(times), draw(page), page.evaluate(ORDINARY_TRACES)


def main() -> int:
    now = time.time()
    with tempfile.TemporaryDirectory() as folder, serve(busy_instance(now)) as server:
        unpacking = write_history(f"sqlite:///{folder}/monitor.db", now)
        with Daemon(write_config(Path(folder), server.url)) as daemon:
            eventually(lambda: daemon.metrics()["sysevent_up", "prod"], timeout=120)
            before = memory_of(daemon)
            overview = time_overview(daemon)
            timeline, first, ordinary = time_timeline(daemon)
            after = memory_of(daemon)
            crowded = peak_memory_in_a_crowd(daemon)

    history = f"Overview of 30 days, {QUEUES} queues and {NAMES} event names"
    rows = [
        (
            history,
            "ms",
            overview * 1000,
            OVERVIEW_TARGET * 1000,
            unpacking * 1000,
            "unpacking every snapshot",
        ),
        (
            f"Timeline of {EVENTS:,} events, from its data to drawn, after the overview",
            *("ms", timeline * 1000, TIMELINE_TARGET * 1000, ordinary * 1000),
            "plotly's own bars and points, script already loaded",
        ),
        ("The daemon's memory after both", "MiB", after, MEMORY_TARGET, before, "before any page"),
        (
            f"The daemon's peak memory while {VISITORS} visit that overview at once",
            *("MiB", crowded, MEMORY_TARGET, after, "after one visitor at a time"),
        ),
    ]
    print("| Page | Measured | Baseline | Target | Met |\n| --- | ---: | --- | ---: | --- |")
    for what, unit, value, target, baseline, of in rows:
        met = "yes" if value < target else "NO"
        print(
            f"| {what} | {value:,.0f} {unit} | {baseline:,.0f} {unit}: {of} | {target:,.0f} {unit} | {met} |"
        )
    print(f"\nAs a browser's very first page, which must compile plotly, the timeline took {first:.1f} s.")
    return int(any(value >= target for _, _, value, target, *_ in rows))


if __name__ == "__main__":
    sys.exit(main())
