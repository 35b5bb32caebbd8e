"""Holds traces and filtered reports of a seeded, simulated day to a plain count of its rows."""

import random
import tempfile
import time
from contextlib import closing
from datetime import datetime
from fnmatch import fnmatch
from pathlib import Path
from zoneinfo import ZoneInfo

from monitor.simulator import Instance, Platform, incidents, serve
from monitor.util.clock import rfc3339
from tests.support.cli import cli
from tests.support.daemon import write_config

HOUR, DAY = 3600, 86400
_TRACES = 6


def count_a_day(seed):
    """Returns each comparison's name, with whether the monitor agreed."""
    dice, end = random.Random(seed), time.time() // HOUR * HOUR - HOUR
    zone = dice.choice(["UTC", "Asia/Tokyo", "America/New_York"])
    with (
        closing(Instance(time.time)) as instance,
        tempfile.TemporaryDirectory() as folder,
        serve(instance) as server,
    ):
        platform = Platform(instance, seed, start=end - DAY - HOUR, rate=0.05, tasks=True)
        kind, trouble = dice.choice(
            [
                ("slow_handler", incidents.slow_handler()),
                ("flood", incidents.burst("rollup", count=2500, seconds=0.9)),
            ]
        )
        platform.start(trouble, at=end - dice.uniform(4, 18) * HOUR, lasting=HOUR)
        platform.advance(time.time())
        config = ("--config", write_config(Path(folder), server.url, timezone=zone))
        assert cli("backfill", "--since", "27h", "--yes", *config).status == 0
        cause = {"kind": kind, "event": trouble.kind.name}
        return [
            *_traces(instance, dice, cause, config),
            *_reports(instance, dice, end, ZoneInfo(zone), config),
        ]


def _delay(row):
    return row["processed"] - max(row["process_on"], row["sys_created_on"])


def _first_created(instance):
    """Rotation copies a waiting event. This gives each copy the creation time of its original."""
    moved = {
        (r["name"], r["process_on"]): r["sys_created_on"]
        for r in instance.rows("sysevent", state="transferred")
    }
    rows = (row for row in instance.rows("sysevent") if row["processed"])
    return [
        r | {"sys_created_on": moved.get((r["name"], r["process_on"]), r["sys_created_on"])} for r in rows
    ]


def _traces(instance, dice, cause, config):
    rows = [
        row
        for row in _first_created(instance)
        if row["table"] == "incident" and row["processed"] < time.time() - HOUR
    ]
    rows = [row for row in rows if instance.count("task", sys_id=row["instance"])]
    late = [row for row in rows if _delay(row) > 300]
    for row in dice.sample(late, min(len(late), _TRACES // 2)) + dice.sample(rows, _TRACES // 2):
        [task] = instance.rows("task", sys_id=row["instance"])
        found = cli("trace", task["number"], "--json", *config).json
        own = sorted((each["name"], _delay(each)) for each in rows if each["instance"] == task["sys_id"])
        mails = [
            m["sys_updated_on"] - m["sys_created_on"]
            for m in instance.rows("sys_email", instance=task["sys_id"])
        ]
        yield "trace: events", sorted((each["name"], each["delay"]) for each in found["events"]) == own
        yield "trace: mails", sorted(each["delay"] for each in found["mails"]) == sorted(mails)
        yield (
            "trace: causes",
            all(each["cause"] == (cause if each["delay"] > 300 else None) for each in found["events"]),
        )


def _reports(instance, dice, end, zone, config):
    rows = [row for row in _first_created(instance) if end - DAY < row["sys_updated_on"] <= end]
    for _ in range(5):
        only, without = (
            dice.choice(["*", "incident.*", "*.sync"]),
            dice.choice(["none", "rollup", "*.updated"]),
        )
        first, last = sorted(dice.sample(range(25), 2))
        options = ("--event", only, "--exclude-event", without, "--hours", f"{first}:00-{last}:00")
        period = ("--since", rfc3339(end - DAY), "--until", rfc3339(end))
        [found] = cli("report", *period, *options, "--json", *config).json["instances"]
        own = [
            row
            for row in rows
            if fnmatch(row["name"], only) and not fnmatch(row["name"], without)
            # A window holds its last second, and not its first.
            if first <= datetime.fromtimestamp(row["sys_updated_on"] - 1, zone).hour < last
        ]
        yield "report: finished", found["finished"] == len(own)
        yield "report: late", found["late"] == sum(_delay(row) > 300 for row in own)
