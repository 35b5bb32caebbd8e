"""Both ways of reading, against `measure` on every row that the instance holds."""

import random

import pytest

from monitor.simulator import Platform, incidents
from tests.support.reading import DAY, HOUR, MINUTE, truth
from tests.support.simulator import NOW, event

pytestmark = pytest.mark.slow

WINDOW, LATE_AFTER, STEP = 900, 300, 30
STATES = ["ready"] * 4 + ["processed"] * 6 + ["error", "error", "encore-ready", None]
STATES += ["queued.1f", "resumed.2e", "ready.node1", "READY"]
OF_JOBS = ("jobs", "jobs_failing", "jobs_missing", "nodes", "utilization")


def random_row(rng):
    created = (
        NOW - 1 - rng.choice([rng.randrange(20 * MINUTE), rng.randrange(2 * HOUR), rng.randrange(5 * DAY)])
    )
    shift = rng.choice([0, 0, 0, rng.randrange(-2 * DAY, 0), rng.randrange(2 * HOUR), rng.randrange(DAY)])
    row = {
        "name": rng.choice(["a.one", "A.One", "b^two", None]),
        "queue": rng.choice([None, None, "DEFAULT", "text_index", "Text_Index"]),
        "state": rng.choice(STATES),
        "sys_created_on": created,
        "process_on": None if shift == 0 and rng.random() < 0.1 else created + shift,
        "sys_updated_on": rng.randint(int(min(created + max(shift, 0), NOW - 1)), int(NOW) - 1),
        "processed": None,
        "processing_duration": rng.choice([0, None]),
    }
    if row["state"] in ("processed", "error"):
        delay = rng.choice([rng.randrange(20), rng.randrange(270, 360), rng.randrange(HOUR)])
        duration = rng.choice([0, rng.randrange(2000), rng.randrange(40 * MINUTE * 1000)])
        ended = NOW - 10 * rng.randrange(150)  # so that events often start together
        started = ended - duration // 1000
        row |= {"sys_updated_on": ended, "processed": started, "processing_duration": duration}
        row |= {
            "sys_created_on": started - delay - max(shift, 0),
            "process_on": started - delay + min(shift, 0),
        }
        if rng.random() < 0.1:
            row[rng.choice(["processed", "processing_duration"])] = None
    return row


def assert_equal(snapshot, defined, surely_late):
    """`late` may miss the events that were late by less than a step."""

    def figures(of):
        found = {(queue.lower(),): of.queue_values(queue) for queue in of.queues}
        for queue, names in of.events.items():
            found |= {(queue.lower(), name.lower()): of.values_of([tally]) for name, tally in names.items()}
        return found

    measured, expected, least = map(figures, (snapshot, defined, surely_late))
    for key, values in expected.items():
        exact = {
            name: value for name, value in values.items() if name not in (*OF_JOBS, "late", "late_ratio")
        }
        assert {name: measured[key][name] for name in exact} == pytest.approx(exact), key
        assert least[key]["late"] <= measured[key]["late"] <= values["late"]
    assert not any(
        measured[key]["backlog"] or measured[key]["finished"] for key in measured.keys() - expected.keys()
    )


@pytest.mark.parametrize("seed", range(60))
def test_a_read_equals_the_definition(rig, seed):
    rng = random.Random(seed)
    rig.add(*(random_row(rng) for _ in range(rng.choice([3, 20, 100, 400]))), event(state="processed"))
    rig.add_history()
    rig.switches.grouped_zero = rng.choice(["no_groups", "zero_group"])
    rig.switches.empty_aggregate = rng.choice(["blank", "absent"])
    method = "rows" if seed % 4 == 3 else "aggregates"
    rig.switches.stats_refused = {"*"} if method == "rows" else set()

    snapshot = rig.check(lookback="2d")

    assert (snapshot.complete, snapshot.method) == (True, method)
    assert_equal(snapshot, truth(rig.instance), truth(rig.instance, late_after=LATE_AFTER + STEP - 1))


@pytest.mark.parametrize("stamped", [True, False])
@pytest.mark.parametrize("stats", [True, False])
def test_claimed_and_waiting_events_keep_their_waits_through_midnight(rig, stamped, stats):
    midnight = NOW + 12 * HOUR
    rig.clock.now = midnight - 10 * MINUTE
    rig.flip({"rotation_sets_updated": stamped, "stats_refused": set() if stats else {"*"}})
    platform = Platform(rig.instance, seed=1, start=midnight - 2 * HOUR, rate=0.3)
    platform.start(incidents.slow_handler(seconds=99, rate=0.1), at=midnight - HOUR)
    platform.follow_clock()
    for _ in range(6):
        snapshots = rig.check(), truth(rig.instance)
        measured, defined = (each.events["default"]["vendor.ticket.sync"] for each in snapshots)
        assert measured.oldest_wait == pytest.approx(defined.oldest_wait, abs=1)
        assert measured.claimed_wait == pytest.approx(defined.claimed_wait, abs=1)
        rig.clock.advance(15 * MINUTE)
    assert defined.claimed_wait > rig.clock.now - midnight


def test_a_back_dated_and_a_future_dated_event_in_one_second_make_no_long_delay(rig):
    rig.add(event(state="processed", created=NOW - 63, process_on=NOW - 3 * HOUR, delay=3))
    rig.add(event(state="processed", created=NOW - 4 * HOUR, process_on=NOW - 62, delay=2))
    assert rig.values()["max_delay"] == 3


def test_the_mean_duration_is_not_the_platforms(rig):
    rig.add(*(event(state="processed", created=NOW - 60, duration=seconds) for seconds in (0, 1, 5)))
    assert rig.values()["avg_duration"] == 2
    assert not any("sysparm_avg_fields" in request.params for request in rig.asked)


def test_an_idle_instance_reads_zero(rig):
    rig.add_history()
    values = rig.values()
    assert (values["backlog"], values["finished"], values["late"], values["idle_for"]) == (0, 0, 0, WINDOW)


def test_one_event_is_enough_to_prove_the_filters(rig):
    rig.add(event(created=NOW - HOUR))
    assert [rig.values()["oldest_wait"] for _ in range(2)] == [HOUR, HOUR]


def test_an_event_with_no_times_is_backlog_of_no_known_age(rig):
    rig.add_history()
    rig.add(event(created=None), event(state="queued.1", created=None))
    values = rig.values()
    assert (values["backlog"], values["oldest_wait"], values["oldest_claim"]) == (2, 0, 0)


def test_a_queue_keeps_the_spelling_that_labels_its_alerts(rig):
    rig.add(event(queue="Acme"), event(queue="Acme"))
    assert "Acme" in rig.check().queues
    rig.instance.update("sysevent", {"queue": "ACME"})
    assert rig.check().queue_values("Acme")["backlog"] == 2


def test_a_long_window_splits_the_staircase_and_keeps_its_step(rig):
    starts = range(10, 3 * HOUR, 20)
    rig.add(*(event("late", state="processed", created=NOW - ago - 331, delay=331) for ago in starts))
    rig.add(*(event("in.time", state="processed", created=NOW - ago - 300, delay=300) for ago in starts))

    snapshot = rig.check(window="3h")

    assert {name: tally.late for name, tally in snapshot.events["default"].items()} == {
        "late": 540,
        "in.time": 0,
    }
    assert 7000 < max(len(request.origin + request.target) for request in rig.asked) < 8000


def test_a_slow_handler_that_started_late_before_the_window_counts(rig):
    rig.add(event(state="processed", created=NOW - 3 * HOUR, delay=600, duration=3 * HOUR - 660))
    assert rig.values()["late"] == 1


@pytest.mark.parametrize("skew", [-3 * DAY, -200, 200, 3 * DAY])
def test_a_skewed_local_clock_changes_nothing(rig, skew):
    rig.add_trouble()
    expected = rig.values()
    rig.skew = skew
    assert [rig.values(), rig.values()] == [expected, expected]
    assert rig.check().time == NOW


def test_a_check_with_every_question_stays_within_its_requests_and_fetches_no_secret(rig):
    rig.add_trouble()
    rig.add(*(event(f"name.{n}", created=NOW - 20 * MINUTE - age) for n in range(300) for age in (0, 1)))
    rig.add(*(event(state="processed", created=NOW - ago - 400, delay=400) for ago in range(1, 900, 5)))
    first, second = rig.check(), rig.check()
    assert (first.complete, first.requests, second.requests, len(rig.asked)) == (True, 17, 11, 11)
    assert not any(
        "parm1" in request.target or "user_" in request.target for request in rig.instance.requests
    )
