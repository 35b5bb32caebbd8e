"""`analyze` on a CSV of a million events, beside a pandas script that only reads and groups the same file.

The file covers six days of five queues, with a flood and a slow handler in it. `analyze`
writes its whole report. Each runs as a process of its own; a figure is the best of three runs.
"""

import csv
import heapq
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from monitor.exports.sheet import COLUMNS

MILLION = 1_000_000
# Rows and event names
SMALL, LARGE, VARIED = (100_000, 20), (MILLION, 20), (MILLION, 200)
TARGET = 4  # times pandas' time
RUNS = 3
START, DAY, POLL = 1_793_000_000, 86400, 10
QUEUES = ("", "", "", "", "text_index", "metric_update", "flow_engine", "x_acme_integration")

PANDAS = """
import sys
import pandas as pd

rows = pd.read_csv(sys.argv[1], parse_dates=["process_on", "sys_created_on", "processed", "sys_updated_on"])
rows["delay"] = (rows.processed - rows[["process_on", "sys_created_on"]].max(axis=1)).dt.total_seconds()
rows["late"] = rows.delay > 300
groups = rows.groupby([rows.queue.fillna("default"), "name"]).agg(
    events=("name", "size"), late=("late", "sum"), worst=("delay", "max"), busy=("processing_duration", "sum")
)
print(groups.events.sum(), groups.late.sum())
"""


def arrivals(count: int, names: int, dice: random.Random) -> Iterator[tuple[float, str, str, float]]:
    """Time, name, queue and duration. A smaller file covers less time at the same rate."""
    length, flood, slow = 6 * DAY * count / MILLION, count // 50, count // 5000
    step = length / (count - flood - slow)

    def ordinary(place: int) -> tuple[float, str, str, float]:
        kind = int(names * dice.random() ** 2)
        return START + place * step, f"app{kind % 20}.event{kind}", QUEUES[kind % 8], dice.expovariate(7)

    return heapq.merge(
        map(ordinary, range(count - flood - slow)),
        ((START + length / 3 + place / 20, "relationship.rollup", "", 0.5) for place in range(flood)),
        ((START + length * 2 / 3 + place * 15, "vendor.ticket.sync", "", 99.0) for place in range(slow)),
    )


def write_export(path: Path, count: int, names: int) -> None:
    """Each queue has two processors, which take the oldest event, or poll for the next if there is none."""
    dice, free = random.Random(1), {queue: [0.0, 0.0] for queue in QUEUES}

    def spelt(moment: float) -> str:
        return time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(moment))

    with path.open("w", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerow(COLUMNS)
        for created, name, queue, duration in arrivals(count, names, dice):
            node = free[queue].index(ready := min(free[queue]))
            start = ready if ready >= created else (created // POLL + 1) * POLL
            free[queue][node] = start + duration
            state = "error" if dice.random() < 0.001 else "processed"
            texts = (
                f"{dice.getrandbits(128):032x}",
                name,
                state,
                queue,
                f"app0{node}.example.com:acme00{node}",
            )
            times = (spelt(created), spelt(created), spelt(start))
            writer.writerow((*texts, *times, round(duration * 1000), spelt(start + duration)))


def run(folder: Path, *arguments: object) -> tuple[float, float, str]:
    """Processor seconds, peak megabytes, and what it printed."""
    with tempfile.TemporaryFile("w+") as printed:
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)], stdout=printed, stderr=subprocess.DEVNULL, cwd=folder
        )
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{arguments[:3]} failed.")
        printed.seek(0)
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, printed.read()


def compare(folder: Path, count: int, names: int) -> tuple[float, float, float, float]:
    """Our seconds and megabytes, then pandas'."""
    write_export(folder / "events.csv", count, names)
    command = ("-m", "monitor", "analyze", "events.csv")
    pairs = [
        (run(folder, *command, "-o", "report.html"), run(folder, "-c", PANDAS, "events.csv"))
        for _ in range(RUNS)
    ]
    (ours, our_memory, _), (theirs, their_memory, counted) = map(min, zip(*pairs, strict=True))
    found = json.loads(run(folder, *command, "--json")[2])
    late = sum(incident["late"] for incident in found["incidents"])
    if counted.split() != [str(found["events"]), str(late)] or not late:
        sys.exit("The two count differently, so the times mean nothing.")
    figures = f"{ours:.1f} s | {our_memory:.0f} MB | {theirs:.1f} s | {their_memory:.0f} MB"
    print(f"| {count:,} | {names} | {figures} | {ours / theirs:.1f} |", flush=True)
    return ours, our_memory, theirs, their_memory


def main() -> int:
    print("| Rows | Event names | `analyze` | Its memory | pandas | Its memory | Time ratio |")
    print("| ---: | ---: | ---: | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as folder:
        small, large, varied = (compare(Path(folder), *size) for size in (SMALL, LARGE, VARIED))
    targets = {
        f"At most {TARGET} times pandas' time": all(run[0] <= TARGET * run[2] for run in (large, varied)),
        "Less memory": all(run[1] < run[3] for run in (large, varied)),
        "No worse than linear": large[0] / LARGE[0] <= small[0] / SMALL[0],
    }
    print("\n" + " ".join(f"{target}: {'yes' if met else 'NO'}." for target, met in targets.items()))
    return int(not all(targets.values()))


if __name__ == "__main__":
    sys.exit(main())
