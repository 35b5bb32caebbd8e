"""A year's report on 20 queues and 300 event names, and what a year of roll-ups adds to a SQLite file."""

import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from datetime import UTC
from itertools import count
from pathlib import Path

from sqlalchemy import Connection, select

from monitor.analysis.criteria import Criteria
from monitor.analysis.report import any_period
from monitor.analysis.rollup import Rollup
from monitor.config.settings import Settings
from monitor.incidents.grouping import group
from monitor.model.measures import QueueFacts, Tally
from monitor.model.snapshot import Snapshot
from monitor.store import alerts, incidents, rollups, tables
from monitor.store.opening import open_database
from monitor.store.report import make_report
from monitor.util.clock import DAY, HOUR
from monitor.util.locale import using
from monitor.web import report_files
from tests.support.records import alert
from tests.support.simulator import NOW

TARGET = 1
DAYS, KEPT_DAYS, QUEUES, ALERTS, RUNS = 365, 400, 20, 1000, 5


def busy_hour(chance: random.Random, end: float) -> Snapshot:
    """The default queue has 243 names and each other queue 3, and all of them run in every hour."""
    events = {
        "default" if queue == 0 else f"queue_{queue}": {
            f"some.event_{queue}.name_{name}": Tally(
                finished=chance.randrange(1, 900), late=chance.randrange(3), busy_time=chance.uniform(1, 90)
            )
            for name in range(243 if queue == 0 else 3)
        }
        for queue in range(QUEUES)
    }
    return Snapshot(time=end, window=HOUR, events=events, facts=dict.fromkeys(events, QueueFacts(jobs=2)))


def write_history(connection: Connection) -> None:
    """In windows of an hour, which give the same rows as four checks would."""
    chance = random.Random(1)
    for day in range(KEPT_DAYS, 0, -1):
        rollup = Rollup(before := rollups.observed(connection, "prod", any_period(0, NOW).span), UTC)
        for hour in range(1, 25):
            end = NOW - day * DAY + hour * HOUR
            rollup.add(end, busy_hour(chance, end), HOUR)
        rollups.save(connection, "prod", rollup, before)
    for number in range(ALERTS):
        fired = NOW - chance.uniform(1, DAYS) * DAY
        ended = {"state": "resolved", "fired_at": fired, "resolved_at": fired + HOUR}
        saved = alerts.save(connection, alert(f"queue_{number % QUEUES}", **ended))
        incidents.save(connection, *group([], [saved], saved.resolved_at, count(1)))


def median_seconds(work: Callable[[], object]) -> float:
    def once() -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(RUNS))


def main() -> None:
    settings = Settings.model_validate({"timezone": "America/New_York"})
    period = any_period(NOW - DAYS * DAY, NOW)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "monitor.db")
        with closing(open_database(f"sqlite:///{path}")) as database, database.writing() as connection:
            write_history(connection)
        megabytes = path.stat().st_size / 1e6 * DAYS / KEPT_DAYS
        with closing(open_database(f"sqlite:///{path}")) as database, database.reading() as connection:

            def report() -> bytes:
                with using(settings.locale):
                    return report_files.as_html(
                        make_report(connection, settings, ["prod"], period, Criteria(), NOW)
                    )

            def fetch() -> object:
                return [
                    connection.execute(select(t)).all() for t in (tables.queue_rollups, tables.event_rollups)
                ]

            taken, baseline = median_seconds(report), median_seconds(fetch)
    print(
        f"A year's report on {QUEUES} queues, {ALERTS:,} alerts, as HTML: {taken:.2f} s (target: {TARGET} s)"
    )
    print(f"Baseline, only fetching every roll-up: {baseline:.2f} s")
    print(f"A year of roll-ups and alerts in SQLite, with 300 event names: {megabytes:.0f} MB")
    sys.exit(taken > TARGET)


if __name__ == "__main__":
    main()
