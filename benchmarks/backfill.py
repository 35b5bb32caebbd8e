"""The peak memory of `backfill` as a process, for one day of the instance's rows and for six."""

import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

from monitor.simulator import Instance, Platform, serve
from tests.support.daemon import COMMAND, write_config

DAY, RATE, MOST_GROWTH = 86400, 0.3, 1.1

# A child's peak starts at its parent's size, and this process holds the simulator. So a small one runs it.
PEAK_OF = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def peak_mebibytes(url: str, days: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        options = ["--since", f"{days}d", "--yes", "--config", str(write_config(Path(folder), url))]
        began = time.perf_counter()
        said = subprocess.check_output(
            [sys.executable, "-c", PEAK_OF, COMMAND, "backfill", *options], text=True
        )
    plan, *_, peak = said.splitlines()
    print(f"{plan}\n  {days}d: {int(peak) / 1024:.0f} MiB at the peak, {time.perf_counter() - began:.0f} s")
    return int(peak) / 1024


def main() -> None:
    with closing(Instance(time.time)) as instance:
        Platform(instance, start=time.time() - 6 * DAY - 3600, rate=RATE).advance(time.time())
        with serve(instance) as server:
            one, six = (peak_mebibytes(server.url, days) for days in (1, 6))
    print(f"Six days take {six / one:.2f} times the memory of one (target: at most {MOST_GROWTH})")
    sys.exit(six > one * MOST_GROWTH)


if __name__ == "__main__":
    main()
