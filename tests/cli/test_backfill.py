"""`backfill`, from a simulated instance and from its exports."""

import io
import json
import re
import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from monitor.cli.backfill import Backfill
from monitor.config.load import load_settings
from monitor.model.snapshot import Snapshot
from monitor.simulator import Instance, serve
from monitor.store import checks, outbox, state
from monitor.store.leases import Leases
from monitor.store.opening import open_database
from monitor.util.clock import rfc3339, slot_of
from tests.support.cli import cli
from tests.support.daemon import write_config
from tests.support.exports import DEFAULT_LIST, export
from tests.support.simulator import add_healthy_jobs, event

pytestmark = pytest.mark.slow

HOUR, DAY, SLOT = 3600, 86400, 900


@pytest.fixture
def past(tmp_path):
    """Four hours that ended two hours ago, of an event every 6 seconds. Every tenth was late."""
    start = slot_of(time.time(), HOUR) - 6 * HOUR
    with closing(Instance(time.time)) as instance, serve(instance) as server:
        add_healthy_jobs(instance)
        ends = range(3, 4 * HOUR, 6)
        delays = ((end, 400 if number % 10 == 0 else 1) for number, end in enumerate(ends))
        rows = [event(state="processed", created=start + end - d, delay=d, duration=1) for end, d in delays]
        instance.insert("sysevent", rows)
        config = write_config(tmp_path, server.url)
        with closing(open_database(f"sqlite:///{tmp_path}/monitor.db")) as database:
            yield SimpleNamespace(start=start, instance=instance, config=config, database=database)


def backfill(past, *arguments):
    return cli("backfill", "--config", past.config, *arguments)


def stored(past):
    with past.database.reading() as connection:
        return dict(checks.history(connection, "prod", 0))


def reported(past, hours=4):
    period = ("--since", rfc3339(past.start), "--until", rfc3339(past.start + hours * HOUR))
    [instance] = cli("report", "--config", past.config, *period, "--json").json["instances"]
    queue = instance["queues"].get("default", {})
    return instance["observed"], queue.get("finished"), queue.get("late"), queue.get("utilization")


@pytest.mark.parametrize("since", ["6d", "30d"])
def test_the_instances_days_feed_the_report_and_nothing_is_sent(past, since):
    with past.database.writing() as connection:
        state.note_relearned(connection, "prod")
    result = backfill(past, "--since", since, "--yes")
    assert result.status == 0, result.err
    assert re.search(
        r"reads 2,\d{3} rows from .* in about \d+ requests.* needs about \d", " ".join(result.out.split())
    )
    assert reported(past) == (1, 2400, 240, None)
    assert min(stored(past)) == past.start, "the time before the first row is not known to be calm"
    assert all("jobs" in snapshot.absent for snapshot in stored(past).values())
    with past.database.reading() as connection:
        assert (checks.progress(connection), outbox.backlogs(connection)) == ({}, {})
        assert state.must_relearn(connection, "prod")


def test_windows_that_overlap_count_once_although_the_newest_come_first(past):
    past.config.write_text(json.dumps(json.loads(past.config.read_text()) | {"window": "1h"}))
    assert backfill(past, "--yes").status == 0
    assert reported(past) == (1, 2400, 240, None)


def test_a_real_check_is_never_replaced_and_a_second_run_adds_nothing(past):
    slot = past.start + HOUR
    real = Snapshot(time=slot + 1, window=SLOT, nodes=2)
    with past.database.writing() as connection:
        checks.save_snapshot(connection, "prod", slot, real, {"default": real.queue_values("default")})
    backfill(past, "--yes")
    first = stored(past)
    assert first[slot] == real
    assert "nothing to add" in backfill(past, "--yes").out
    assert first.items() <= stored(past).items()


@pytest.mark.parametrize(
    ("answer", "status", "stores"), [("y\n", 0, True), ("n\n", 0, False), ("", 2, False)]
)
def test_it_states_the_cost_and_asks_first(past, monkeypatch, answer, status, stores):
    monkeypatch.setattr("sys.stdin", io.StringIO(answer))
    result = backfill(past)
    assert (result.status, bool(stored(past))) == (status, stores)
    assert result.out.index("needs about") < result.out.index("Go on?")


def test_it_stops_when_the_instance_strains_and_goes_on_from_there(past):
    def is_page(request):
        return request.api == "table" and int(request.params["sysparm_limit"]) >= 500

    def is_older(request):
        return is_page(request) and bool(stored(past))

    fault = past.instance.faults.inject("rate_limited", when=is_older, times=None)
    result = backfill(past, "--yes")
    assert (result.status, fault.hits) == (3, 1)
    assert 0 < reported(past)[0] < 1
    assert max(stored(past)) > time.time() - 2 * SLOT, "the newest come first"
    past.instance.faults.clear()
    backfill(past, "--yes")
    assert reported(past) == (1, 2400, 240, None)


def test_exports_fill_only_the_slots_that_they_cover(past, tmp_path):
    rows = sorted(past.instance.rows("sysevent"), key=lambda row: row["sys_created_on"])
    kept = [row for row in rows if not 1 < (row["sys_created_on"] - past.start) / HOUR < 2]
    files = [export(tmp_path / "a.csv", kept[:607]), export(tmp_path / "b.json", kept[607:])]
    requests = past.instance.request_count
    result = backfill(past, *files, "--yes")
    assert (result.status, past.instance.request_count) == (0, requests)
    slots = [(slot - past.start) / SLOT for slot in stored(past)]
    assert {2, 3, 10, 15} <= {*slots}
    assert not {5, 6, 7, 8} & {*slots}


def test_an_export_with_holes_stores_no_false_calm(past, tmp_path):
    rows = sorted(past.instance.rows("sysevent"), key=lambda row: row["sys_created_on"])
    result = backfill(past, export(tmp_path / "a.csv", rows[500:1000] + rows[:500]), "--yes")
    assert (result.status, stored(past)) == (2, {})
    assert "not sorted by creation time" in result.err
    assert backfill(past, export(tmp_path / "a.csv", rows[:1000][::-1]), "--yes").status == 0
    assert max(stored(past)) <= rows[999]["sys_created_on"]


def test_an_export_with_impossible_times_is_not_stored(past, tmp_path):
    rows = [row | {"processed": row["processed"] - 12 * HOUR} for row in past.instance.rows("sysevent")]
    result = backfill(past, export(tmp_path / "a.csv", rows), "--yes")
    assert (result.status, stored(past), "12-hour clock" in " ".join(result.err.split())) == (2, {}, True)


def test_an_export_that_cannot_tell_lateness_is_not_counted_as_on_time(past, tmp_path):
    result = backfill(past, export(tmp_path / "a.csv", past.instance.rows("sysevent"), DEFAULT_LIST), "--yes")
    assert "not observed" in result.err
    assert stored(past)
    assert reported(past)[0] == 0


def test_it_waits_for_the_daemons_check_and_then_leaves_its_slot_alone(past, database, monkeypatch):
    job = Backfill(database, load_settings(past.config), "prod")
    waiting, real = threading.Event(), Snapshot(time=past.start, window=SLOT, nodes=2)
    clock = SimpleNamespace(sleep=lambda _: (waiting.set(), time.sleep(0.01)))
    monkeypatch.setattr("monitor.cli.backfill.time", clock)
    storing = threading.Thread(target=job.store, args=[Snapshot(time=past.start, window=SLOT)])
    with Leases(database, time.time, "daemon").claim("instance prod"):
        storing.start()
        assert waiting.wait(30)
        with database.writing() as connection:
            checks.save_snapshot(connection, "prod", past.start, real, {"default": {}})
    storing.join()
    with database.reading() as connection:
        assert (job.stored, list(checks.history(connection, "prod", 0))) == (0, [(past.start, real)])


def test_without_the_aggregate_api_it_and_analyze_read_more_than_10000_rows(past):
    past.instance.insert(
        "sysevent", [event("burst", state="processed", created=past.start + HOUR + 5)] * 8000
    )
    past.instance.switches.stats_refused = {"*"}
    result = backfill(past, "--since", "30d", "--yes")
    assert (result.status, result.err) == (0, "")
    assert reported(past) == (1, 10_400, 240, None)
    assert cli("analyze", "--since", "7h", "--json", "--config", past.config).json["events"] == 10_400
