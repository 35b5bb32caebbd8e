"""More events than can be read as rows: what is still exact, what is estimated, and what is unknown."""

import random

import pytest

from monitor.config.settings import Settings
from monitor.incidents.step import first_step
from monitor.rules.loading import load_rules
from monitor.simulator import Platform, incidents
from tests.support.reading import HOUR, truth
from tests.support.simulator import NOW, add_healthy_jobs, event

pytestmark = pytest.mark.slow

EXACT = ("backlog", "claimed", "oldest_wait", "created", "finished", "errors", "max_duration", "idle_for")


@pytest.fixture
def rig(rig):
    rig.switches.stats_refused = {"*"}
    rig.add_history()
    add_healthy_jobs(rig.instance)
    return rig


def ran(chance, name, **columns):
    """An event that started at some time in the window."""
    columns = {"state": "processed", "delay": chance.randrange(10), "duration": 0.01} | columns
    return event(name, created=NOW - chance.randrange(100, 880) - columns["delay"], **columns)


def add_traffic(rig, chance, count, names):
    weights = [1 / (rank + 1) ** chance.choice([0, 1]) for rank in range(names)]
    rig.add(*(ran(chance, f"n{n}") for n in chance.choices(range(names), weights, k=count)))


def firing(snapshot):
    alerts = first_step("prod", snapshot, load_rules(Settings()), Settings()).alerts
    return {(alert.rule, alert.labels.get("event")) for alert in alerts}


@pytest.mark.parametrize(("count", "names"), [(9000, 20), (10_500, 1), (10_500, 20), (40_000, 300)])
def test_the_same_trouble_fires_the_same_rules_however_many_events_there_are(rig, count, names):
    chance = random.Random(count + names)
    add_traffic(rig, chance, count, names)
    rig.add(*(ran(chance, "n0", delay=310) for _ in range(12)), ran(chance, "n0", duration=70))
    rig.add(*(ran(chance, "broken", state="error") for _ in range(4)))
    rig.add(*(ran(chance, "flaky", state=state) for state in ("error", "processed") * 4))

    snapshot = rig.check()

    assert firing(snapshot) == {("queue_delayed", None), ("event_slow", "n0"), ("event_errors", "broken")}
    assert (snapshot.complete, snapshot.absent, snapshot.requests <= 40) == (True, set(), True)
    values, true = snapshot.queue_values("default"), truth(rig.instance).queue_values("default")
    assert [values[name] for name in (*EXACT, "late", "max_delay")] == [
        true[name] for name in (*EXACT, "late", "max_delay")
    ]
    assert values["busy_time"] == pytest.approx(true["busy_time"], rel=0.05)


def test_a_calm_instance_with_too_many_events_is_judged_and_calm(rig):
    add_traffic(rig, random.Random(1), 25_000, 40)
    snapshot = rig.check()
    assert (snapshot.complete, snapshot.method, firing(snapshot)) == (True, "counts", set())
    assert sum(int(request.params.get("sysparm_limit", 0)) > 10_000 for request in rig.asked) == 0


def test_a_flood_is_counted_under_its_name_and_the_other_events_are_read(rig):
    rig.add(*(event("flood", created=NOW - HOUR + n // 4) for n in range(14_000)))
    rig.add(*(event("flood", state="queued.1", created=NOW - HOUR - 9) for _ in range(50)))
    rig.add(event("victim", created=NOW - 1000), event("later", created=NOW - 3 * HOUR, process_on=NOW - 5))
    snapshot = rig.check()
    assert (snapshot.complete, snapshot.events) == (True, truth(rig.instance).events)


def test_queues_of_many_names_are_counted_exactly_and_their_names_are_estimated(rig):
    chance = random.Random(2)
    for queue in ("", "busy"):
        rig.add(*(event(f"n{n % 40}", queue=queue, created=NOW - HOUR + n // 5) for n in range(16_000)))
    rig.add(*(ran(chance, f"n{n % 41}", delay=200 + n % 400) for n in range(12_000)))

    snapshot, true = rig.check(), truth(rig.instance)

    assert (snapshot.complete, snapshot.requests <= 40) == (True, True)
    for queue in ("default", "busy"):
        values, expected = snapshot.queue_values(queue), true.queue_values(queue)
        assert [values[name] for name in EXACT] == [expected[name] for name in EXACT]
        assert values["late"] == pytest.approx(expected["late"], rel=0.1)


@pytest.mark.parametrize("seed", [100, 110])
def test_five_busy_queues_are_judged_even_at_the_first_check(rig, seed):
    platform = Platform(rig.instance, seed=seed, start=NOW - 1300, rate=30, nodes=12)
    platform.start(incidents.slow_handler() if seed == 100 else incidents.failing_event(), at=NOW - 1200)
    platform.advance(NOW)
    snapshot = rig.check()
    assert (snapshot.complete, snapshot.requests <= 40) == (True, True)
    assert firing(snapshot) == firing(truth(rig.instance)) != set()


def test_what_load_takes_away_is_unknown_and_not_absent(rig):
    add_traffic(rig, random.Random(3), 10_500, 20)
    rig.switches.query_range = {"sysevent.processing_duration": "dropped"}  # so the longest cannot be found
    snapshot = rig.check()
    assert ("max_duration" in snapshot.unknown, snapshot.absent, snapshot.failure) == (True, set(), None)
    assert "too many events to measure" in snapshot.problems[0]


def test_a_check_that_runs_out_of_rows_says_so_and_blames_no_acl(rig):
    chance = random.Random(4)
    rig.add(*(event(f"n{n % 40}", created=NOW - HOUR + n // 5) for n in range(9900)))
    rig.add(*(ran(chance, f"n{n % 41}", queue=f"q{n % 80}") for n in range(24_000)))
    rig.check()
    snapshot = rig.check()
    assert (snapshot.failure, snapshot.queue_values("default")["backlog"]) == (None, 9900)
    assert ({"finished", "late"} <= snapshot.unknown, snapshot.requests <= 40) == (True, True)
