"""What a check costs as the backlog grows, beside a PySNC script that downloads the same events.

    python benchmarks/reading.py [--sizes 10000 100000 1000000]

A size is the number of events, half of them in the backlog and half finished in the window. They lie on a
week of ordinary history. The simulator, the monitor and the script each run in a process of their own, over
TLS and with gzip. The monitor reads once more with the Aggregate API refused.
Rows examined are the simulator's model, in which only sys_created_on has an index.
"""

import argparse
import multiprocessing
import os
import random
import resource
import ssl
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

NOW = 1_793_534_400
WINDOW, DAY = 900, 86400
HISTORY = 70_000
NAMES = [f"app{number % 12}.event{number}" for number in range(60)]
QUEUES = ["", "", "", "", "", "text_index"]
COLUMNS = "name,queue,state,process_on,processed,processing_duration,sys_created_on,sys_updated_on"

WEEK_RATE = 0.03  # events a second

MOST_REQUESTS, MOST_AT_FIRST, MOST_FOR_ROWS = 12, 30, 40
FEWER_BYTES = {100_000: 50, 1_000_000: 500}
MEMORY_GROWTH = 0.10


@dataclass
class Run:
    backlog: int
    finished: int
    seconds: float
    mebibytes: float


@dataclass
class Result:
    size: int
    first: list
    check: list
    monitor: Run
    download: list
    script: Run
    by_table: list
    table: Run


def events(size):
    chance = random.Random(1)

    def row(created, state, started=None):
        number = 0 if chance.random() < 0.7 else chance.randrange(len(NAMES))
        duration = None if started is None else int(chance.expovariate(1 / 80))
        return {
            "name": NAMES[number],
            "queue": QUEUES[number % len(QUEUES)],
            "state": state,
            "sys_created_on": created,
            "process_on": created,
            "processed": started,
            "processing_duration": duration,
            "sys_updated_on": started or created,
        }

    for number in range(HISTORY):
        created = NOW - 7 * DAY + number * (7 * DAY - 3600) // HISTORY
        yield row(created, "processed", created + 5)
    half = size // 2
    for number in range(half):  # first in, first out, twenty minutes behind
        started = NOW - WINDOW + 1 + number * (WINDOW - 1) // half
        yield row(started - 1200, "error" if chance.random() < 0.01 else "processed", started)
    for number in range(size - half):
        yield row(NOW - 1200 + number * 1200 // half, "queued.1f" if number < 200 else "ready")


def with_monitor(url, ca_file, password):
    from monitor.config.instance import BasicAuth, Instance
    from monitor.config.settings import Settings
    from monitor.servicenow.api.client import Client
    from monitor.servicenow.collect.reader import read_snapshot
    from monitor.util.memory import Memory

    memory = Memory()
    target = Instance(url=url, auth=BasicAuth(username="monitor", password=password), ca_file=ca_file)
    client = Client(target, lambda: NOW, memory)
    first = read_snapshot(client, memory, Settings(), lambda: NOW)
    began = time.perf_counter()
    snapshot = read_snapshot(client, memory, Settings(), lambda: NOW)
    seconds = time.perf_counter() - began
    if not (first.complete and snapshot.complete):
        raise RuntimeError(f"the check failed: {first.failure or snapshot.failure}")
    tallies = [tally for names in snapshot.events.values() for tally in names.values()]
    values = snapshot.values_of(tallies, snapshot.queues)
    return first.requests, Run(values["backlog"], values["finished"], seconds, peak_memory())


def with_pysnc(url, ca_file, password):
    """As lean as the library allows: only the needed columns, raw values, large pages, no rows kept."""
    from pysnc import ServiceNowClient

    os.environ["REQUESTS_CA_BUNDLE"] = str(ca_file)
    client = ServiceNowClient(url, ("monitor", password))
    began = time.perf_counter()
    counts = []
    for query in (
        f"stateNOT INprocessed,error,transferred^process_on<={literal(NOW)}",
        f"stateINprocessed,error^sys_updated_on>{literal(NOW - WINDOW)}^sys_created_on>{literal(NOW - DAY)}",
    ):
        record = client.GlideRecord("sysevent", batch_size=10_000, rewindable=False)
        record.fields = COLUMNS
        record.display_value = False
        record.add_encoded_query(query)
        record.query()
        counts.append(sum(1 for _ in record))
    return Run(*counts, time.perf_counter() - began, peak_memory())


def literal(moment):
    return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(moment))


def peak_memory():
    """In MiB. On Linux, getrusage would carry over the peak of the process that started this one."""
    status = Path("/proc/self/status")
    if status.exists():
        return int(status.read_text().partition("VmHWM:")[2].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def apart(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def week():
    """The rows that a week of checks examines, beside a scan of all shards and the lookback in each."""
    from monitor.config.instance import BasicAuth
    from monitor.config.instance import Instance as Target
    from monitor.config.settings import Settings
    from monitor.servicenow.api.client import Client
    from monitor.servicenow.collect.reader import read_snapshot
    from monitor.simulator import Instance, Platform, serve
    from monitor.simulator.accounts import PASSWORD
    from monitor.util.memory import Memory

    now, memory, settings = NOW, Memory(), Settings()
    instance = Instance(lambda: now)
    platform = Platform(instance, seed=1, start=NOW - 7 * DAY, rate=WEEK_RATE)
    examined, unbounded, requests = 0, 0, []
    with serve(instance) as server:
        target = Target(url=server.url, auth=BasicAuth(username="monitor", password=PASSWORD))
        client = Client(target, lambda: now, memory)
        for now in range(NOW, NOW + 7 * DAY, WINDOW):
            platform.advance(now)
            instance.requests.clear()
            requests.append(read_snapshot(client, memory, settings, instance.clock).requests)
            examined += sum(each.rows_examined for each in instance.requests if each.table == "sysevent")
            recent = "SELECT count(*) FROM sysevent WHERE sys_created_on >= ?"
            unbounded += (
                instance.count("sysevent") + instance.execute(recent, [now - settings.lookback])[0][0]
            )
        client.close()
    return examined, unbounded, statistics.median(requests), max(requests[1:])


def measure(size, folder):
    import trustme

    from monitor.simulator import Instance, serve
    from monitor.simulator.accounts import PASSWORD

    instance = Instance(lambda: NOW)
    instance.insert("sysevent", events(size))
    for node in ("one", "two"):
        instance.add("sys_cluster_state", system_id=node, status="online", schedulers="any")
        instance.add("sys_trigger", name="events process 0", system_id=node, state=0, next_action=NOW)
    ca, ca_file, tls = trustme.CA(), folder / "ca.pem", ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    ca.cert_pem.write_to_path(ca_file)
    ca.issue_cert("127.0.0.1").configure_cert(tls)
    with serve(instance, tls) as server:
        at_first, monitor = apart(with_monitor, server.url, ca_file, PASSWORD)
        checks = len(instance.requests)
        script = apart(with_pysnc, server.url, ca_file, PASSWORD)
        downloaded = len(instance.requests)
        instance.switches.stats_refused.add("*")
        learning, table = apart(with_monitor, server.url, ca_file, PASSWORD)
    log = instance.requests
    if not all("gzip" in request.headers.get("accept-encoding", "") for request in log):
        raise RuntimeError("a client did not ask for gzip")
    return Result(
        size,
        log[:at_first],
        log[at_first:checks],
        monitor,
        log[checks:downloaded],
        script,
        log[downloaded + learning :],
        table,
    )


def sent(requests):
    """Both ways: the URLs and the replies."""
    return sum(len(request.target) + request.bytes_sent for request in requests)


def question(request):
    if request.table != "sysevent":
        return request.table
    by = request.params.get("sysparm_group_by", "")
    if by == "queue,name,state":
        starts = {"stateNOT": "Unfinished", "stateIN": "Finished", "sys_created_on": "Created"}
        return next(name for start, name in starts.items() if request.query.startswith(start))
    return {"": "Proof", "queue,processed": "Worst delay", "queue,name": "Late events"}.get(
        by, "Longest waits"
    )


def print_table(headings, rows):
    for row in (headings, ["---", *["---:"] * (len(headings) - 1)], *rows):
        print("| " + " | ".join(f"{cell:,}" if isinstance(cell, int) else cell for cell in row) + " |")
    print()


def report(results):
    sizes = [f"{result.size:,} events" for result in results]
    figures = {
        "Requests, first check": lambda r: len(r.first),
        "Requests, later checks": lambda r: len(r.check),
        "Requests, Table API": lambda r: len(r.by_table),
        "Requests, PySNC": lambda r: len(r.download),
        "Bytes": lambda r: sent(r.check),
        "Bytes, Table API": lambda r: sent(r.by_table),
        "Bytes, PySNC": lambda r: sent(r.download),
        "Times fewer bytes": lambda r: sent(r.download) // sent(r.check),
        "Peak MiB": lambda r: f"{r.monitor.mebibytes:.1f}",
        "Peak MiB, Table API": lambda r: f"{r.table.mebibytes:.1f}",
        "Peak MiB, PySNC": lambda r: f"{r.script.mebibytes:.1f}",
        "Seconds, with the simulator's": lambda r: f"{r.monitor.seconds:.1f}",
        "Seconds, PySNC": lambda r: f"{r.script.seconds:.1f}",
    }
    print_table(["One check", *sizes], [[name, *map(figure, results)] for name, figure in figures.items()])

    def examined(result, name):
        asked = [request for request in result.check if question(request) == name]
        rows, shards = (
            sum(each.rows_examined for each in asked),
            max((each.shards for each in asked), default=0),
        )
        return f"{rows:,} ({shards})"

    names = dict.fromkeys(question(each) for r in results for each in r.check if each.table == "sysevent")
    rows = [[name, *(examined(result, name) for result in results)] for name in names]
    rows.append(["Table API, all", *(sum(each.rows_examined for each in r.by_table) for r in results)])
    rows.append(["PySNC, all pages", *(sum(each.rows_examined for each in r.download) for r in results)])
    print_table([f"Rows examined (shards), over {HISTORY:,} older events", *sizes], rows)


def misses(results):
    for result in results:
        ours, theirs = ((run.backlog, run.finished) for run in (result.monitor, result.script))
        if ours != theirs or sum(ours) != result.size:
            yield f"at {result.size:,} the monitor counted {ours} and PySNC {theirs}"
        if len(result.check) > MOST_REQUESTS or len(result.first) > MOST_AT_FIRST:
            yield f"at {result.size:,} two checks took {len(result.first)} and {len(result.check)} requests"
        if (result.table.backlog, result.table.finished) != theirs or len(result.by_table) > MOST_FOR_ROWS:
            yield f"at {result.size:,} {len(result.by_table)} Table API requests gave {result.table}"
        wanted = max((times for size, times in FEWER_BYTES.items() if size <= result.size), default=0)
        if sent(result.download) < wanted * sent(result.check):
            yield f"at {result.size:,} the bytes are not {wanted} times fewer"
    if results[-1].monitor.mebibytes > (1 + MEMORY_GROWTH) * results[0].monitor.mebibytes:
        yield f"memory grew by over {MEMORY_GROWTH:.0%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--sizes", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    os.environ["no_proxy"] = "127.0.0.1"
    with tempfile.TemporaryDirectory() as folder:
        results = [measure(size, Path(folder)) for size in sorted(parser.parse_args().sizes)]
    report(results)
    missed = list(misses(results))
    examined, unbounded, usual, most = week()
    figures = [
        ["Rows examined", examined],
        ["Rows examined, if every check scanned all shards", unbounded],
        ["Share", f"{examined / unbounded:.0%}"],
        ["Requests of a check, median and most", f"{usual:g}, {most}"],
    ]
    print_table(["A week of even traffic", f"{WEEK_RATE} events a second"], figures)
    if 3 * examined > unbounded or usual > MOST_REQUESTS:
        missed.append("the week's checks examined over a third of the rows, or made too many requests")
    for miss in missed:
        print(f"Missed: {miss}.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
