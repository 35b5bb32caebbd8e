"""What `backfill` costs an instance, beside a PySNC script that downloads the same period; and its memory."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from pysnc import ServiceNowClient

from benchmarks.reading import COLUMNS, literal, sent
from monitor.simulator import Instance, Platform, incidents, serve
from tests.support.daemon import COMMAND, instance_at, write_config
from tests.support.simulator import PASSWORD, USERNAME, Tls

HOUR, DAY = 3600, 86400
HOURS, MOST_REQUESTS = 4, 12
RATES = {0.3: 2, 30: 12}  # events a second, and the nodes that keep up with them
MOST_GROWTH = 1.1

# A child's peak starts at its parent's size, and this process holds the simulator. So a small one runs it.
PEAK_OF = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def backfill(url, since, **instance):
    """Returns what it printed, its peak memory in MiB, and the seconds that it took."""
    with tempfile.TemporaryDirectory() as folder:
        config = write_config(Path(folder), url, instances={"prod": instance_at(url) | instance})
        options = ["--since", since, "--yes", "--config", str(config)]
        began = time.perf_counter()
        said = subprocess.check_output(
            [sys.executable, "-c", PEAK_OF, COMMAND, "backfill", *options], text=True
        )
    *words, peak = said.split()
    return " ".join(words), int(peak) / 1024, time.perf_counter() - began


def download(url, since):
    """As lean as the library allows: only the needed columns, raw values, large pages, no rows kept."""
    record = ServiceNowClient(url, (USERNAME, PASSWORD)).GlideRecord("sysevent", 10_000, rewindable=False)
    record.fields, record.display_value = COLUMNS, False
    record.add_encoded_query(f"sys_created_on>={literal(since)}")
    record.query()
    return sum(1 for _ in record)


def cost(rate, nodes, tls):
    """Prints a row of the table, and returns the requests for each slot. One hour has a slow handler."""
    now = time.time()
    with closing(Instance(lambda: now)) as instance, serve(instance, tls.server()) as server:
        platform = Platform(instance, seed=1, start=now - (HOURS + 0.25) * HOUR, rate=rate, nodes=nodes)
        platform.start(incidents.slow_handler(), at=now - 3 * HOUR, lasting=HOUR)
        platform.advance(now)
        instance.clock = time.time
        said, _, seconds = backfill(server.url, f"{HOURS}h", ca_file=str(tls.ca_file))
        ours = list(instance.requests)
        instance.requests.clear()
        rows = download(server.url, now - HOURS * HOUR)
        theirs = list(instance.requests)
    slots, estimate = int(re.search(r"Stored (\d+)", said)[1]), re.search(r"needs about (.*?)\. ", said)[1]
    print(
        f"| {rate} | {slots} | {len(ours)} | {len(ours) / slots:.1f} | {sent(ours):,} | {seconds:.0f} s "
        f"| {estimate} | {rows:,} | {len(theirs)} | {sent(theirs):,} |"
    )
    return len(ours) / slots


def growth():
    with closing(Instance(time.time)) as instance:
        Platform(instance, start=time.time() - 6 * DAY - HOUR, rate=min(RATES)).advance(time.time())
        with serve(instance) as server:
            (_, one, _), (said, six, seconds) = (backfill(server.url, f"{days}d") for days in (1, 6))
    print(f"\n{said}\nIt took {seconds:.0f} s.")
    print(f"Peak memory: {one:.0f} MiB for one day, {six:.0f} MiB for six (target: {MOST_GROWTH} times)")
    return six / one


def main():
    print(
        "| Events a second | Slots | Requests | A slot | Bytes | Time | Its estimate "
        "| PySNC's rows | Its requests | Its bytes |"
    )
    with tempfile.TemporaryDirectory() as folder:
        tls = Tls(Path(folder))
        os.environ["REQUESTS_CA_BUNDLE"] = str(tls.ca_file)
        requests = [cost(rate, nodes, tls) for rate, nodes in RATES.items()]
    sys.exit(growth() > MOST_GROWTH or max(requests) > MOST_REQUESTS)


if __name__ == "__main__":
    main()
