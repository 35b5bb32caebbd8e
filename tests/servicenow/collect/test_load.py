"""What a check costs the instance: how far back it scans, and the bounds of the Table API's way."""

import pytest

from monitor.queries.query import UNFINISHED
from monitor.servicenow.collect import from_rows
from tests.support.reading import DAY, HOUR, MINUTE
from tests.support.simulator import NOW, event


@pytest.fixture(params=[set(), {"*"}], ids=["aggregates", "rows"])
def either_way(rig, request):
    rig.switches.stats_refused = request.param
    rig.add(*(event(state="processed", created=NOW - n * HOUR) for n in range(7 * 24)))
    return rig


def widest_scan(rig):
    return max(request.shards for request in rig.asked if request.table == "sysevent")


def test_the_whole_table_is_scanned_every_four_hours_and_an_old_claim_stays_in_sight(either_way):
    rig = either_way
    rig.add(event("old", state="queued.gone", created=NOW - 5 * DAY))
    rig.add(event("dated", created=NOW - 3 * DAY, process_on=NOW + 90 * MINUTE))
    rig.check()
    scans = []
    for _ in range(8):
        now = rig.clock.advance(HOUR)
        rig.add(event(state="processed", created=now - 30), event(state="processed", created=now - 20))
        values = rig.values()
        assert (values["oldest_claim"], values["oldest_wait"]) == (
            now - NOW + 5 * DAY,
            max(now - NOW - 5400, 0),
        )
        scans.append(
            any(request.query.startswith(UNFINISHED) and request.shards > 6 for request in rig.asked)
        )
    assert scans == [False, False, False, True] * 2


def test_a_calm_check_opens_one_shard_and_an_old_event_set_back_to_ready_is_found(either_way):
    rig = either_way
    rig.check()
    rig.clock.advance(30 * MINUTE)
    rig.add(event(created=NOW - 5 * DAY))
    rig.check()
    assert widest_scan(rig) == 1
    rig.clock.advance(4 * HOUR)
    assert rig.values()["backlog"] == 1


@pytest.fixture
def small_budget(rig, monkeypatch):
    """A tenth of the real one, so that hundreds of events are a flood."""
    for name in ("MOST_ROWS", "_ROWS", "_KEPT_FOR_SAMPLES", "_FIRST_PAGE", "_SAMPLE"):
        monkeypatch.setattr(from_rows, name, getattr(from_rows, name) // 10)
    rig.switches.stats_refused = {"*"}
    rig.add_trouble()
    return rig


def test_a_flood_is_counted_under_its_name_and_the_other_events_are_read(small_budget):
    rig = small_budget
    rig.add(*(event("flood", created=NOW - HOUR + n) for n in range(3000)))
    rig.add(*(event("flood", state="queued.1", created=NOW - HOUR - 9) for _ in range(50)))
    snapshot = rig.check()
    flood, values = snapshot.events["default"]["flood"], snapshot.queue_values("default")
    assert (snapshot.complete, snapshot.method, snapshot.by_queue_only) == (True, "counts", set())
    assert (flood.backlog, flood.claimed, flood.oldest_wait) == (3050, 50, HOUR)
    assert (values["backlog"], values["late"], values["created"]) == (3053, 1, None)


def test_queues_of_many_names_are_counted_and_their_names_are_absent(small_budget):
    rig = small_budget
    for queue in ("", "busy"):
        rig.add(*(event(f"n{n % 40}", queue=queue, created=NOW - 2 * HOUR + n) for n in range(2000)))
    done = ("processed",) * 9 + ("error",)
    rig.add(*(event(f"n{n % 41}", state=done[n % 10], created=NOW - 30 - n % 800) for n in range(2000)))
    rig.add(*(event("later", created=NOW - 3 * HOUR, process_on=NOW - 5) for _ in range(30)))

    snapshot = rig.check()

    default, busy = snapshot.queue_values("default"), snapshot.queue_values("busy")
    assert (snapshot.complete, snapshot.requests <= 40) == (True, True)
    assert (default["backlog"], default["oldest_wait"], busy["backlog"]) == (2033, 2 * HOUR, 2000)
    assert (default["finished"], default["errors"], default["idle_for"]) == (2002, 201, 30)
    assert (default["max_duration"], default["late"]) == (None, None)
    assert snapshot.values_of([snapshot.events["default"]["n1"]])["backlog"] is None


def test_a_url_that_was_refused_is_not_sent_again_after_a_restart(rig):
    rig.switches.longest_url = 2048
    rig.add(*(event(state="processed", created=NOW - ago - 400, delay=400) for ago in range(1, 900, 5)))
    assert rig.values()["late"] == 180
    rig.restart(rig.memory)
    assert rig.values()["late"] == 180
    assert 414 not in {request.status for request in rig.asked}
