"""The measures against a count made one row at a time."""

import random
from collections import defaultdict

import pytest

from tests.support.reading import DAY, HOUR, MINUTE
from tests.support.simulator import NOW, event

WINDOW, LATE_AFTER, STEP = 900, 300, 30
STATES = ["ready"] * 4 + ["processed"] * 6 + ["error", "error", "transferred", "encore-ready", None]
STATES += ["queued.1f", "resumed.2e", "ready.node1", "READY"]


def random_row(rng):
    created = NOW - rng.choice([rng.randrange(20 * MINUTE), rng.randrange(2 * HOUR), rng.randrange(5 * DAY)])
    shift = rng.choice([0, 0, 0, rng.randrange(-2 * DAY, 0), rng.randrange(2 * HOUR), rng.randrange(DAY)])
    row = {
        "name": rng.choice(["a.one", "A.One", "b^two", "c three", None]),
        "queue": rng.choice([None, None, "DEFAULT", "text_index", "Text_Index"]),
        "state": rng.choice(STATES),
        "sys_created_on": created,
        "process_on": created + shift,
        "sys_updated_on": rng.randint(int(created), int(NOW) - 1) if created < NOW else NOW - 1,
        "processed": None,
        "processing_duration": None,
    }
    if row["state"] in ("processed", "error"):
        delay = rng.choice([rng.randrange(20), rng.randrange(270, 360), rng.randrange(HOUR)])
        duration = rng.choice([0, rng.randrange(2000), rng.randrange(40 * MINUTE * 1000)])
        ended = NOW - rng.randrange(25 * MINUTE)
        started = ended - duration // 1000
        row |= {"sys_updated_on": ended, "processed": started, "processing_duration": duration}
        row |= {
            "sys_created_on": started - delay - max(shift, 0),
            "process_on": started - delay + min(shift, 0),
        }
    for column in ("process_on", "processed", "processing_duration", "sys_updated_on"):
        if rng.random() < 0.08:
            row[column] = None
    return row


def due(row):
    return max(row["sys_created_on"], row["process_on"] or 0)


def group_due(rows):
    return max(
        min(row["sys_created_on"] for row in rows),
        min((r["process_on"] for r in rows if r["process_on"]), default=0),
    )


def count_by_hand(rows):
    def state(row):
        return (row["state"] or "").lower()

    def within(time):
        return time is not None and NOW - WINDOW < time <= NOW

    backlog = [
        row for row in rows if state(row) not in ("processed", "error", "transferred") and due(row) <= NOW
    ]
    claimed = [row for row in backlog if state(row).startswith(("queued.", "resumed.", "ready."))]
    waiting = [row for row in backlog if row not in claimed]
    finished = [row for row in rows if state(row) in ("processed", "error") and within(row["sys_updated_on"])]
    errors = sum(state(row) == "error" for row in finished)
    durations = [
        row["processing_duration"] / 1000 for row in finished if row["processing_duration"] is not None
    ]
    claims, seconds = defaultdict(list), defaultdict(list)
    for row in claimed:
        claims[row["queue"] and row["queue"].lower(), (row["name"] or "").lower(), state(row)].append(row)
    for row in finished:
        if row["processed"]:
            seconds[row["queue"] and row["queue"].lower(), row["processed"]].append(row)
    touched = [
        min((r["sys_updated_on"] for r in same if r["sys_updated_on"]), default=group_due(same))
        for same in claims.values()
    ]
    return {
        "backlog": len(backlog),
        "claimed": len(claimed),
        "waiting": len(waiting),
        "oldest_wait": max((NOW - due(row) for row in waiting), default=0),
        "oldest_claim": NOW - min(touched, default=NOW),
        "created": sum(within(row["sys_created_on"]) and state(row) != "transferred" for row in rows),
        "finished": len(finished),
        "errors": errors,
        "error_ratio": errors / len(finished) if finished else 0,
        "avg_duration": sum(durations) / len(durations) if durations else 0,
        "max_duration": max(durations, default=0),
        "busy_time": sum(durations),
        "idle_for": min((NOW - row["sys_updated_on"] for row in finished), default=WINDOW),
        "max_delay": max((started - group_due(same) for (_, started), same in seconds.items()), default=0),
    }, [row["processed"] - due(row) for row in finished if row["processed"]]


def assert_agrees(values, rows):
    expected, delays = count_by_hand(rows)
    expected = {name: value for name, value in expected.items() if name in values}
    # Where a group's durations are all 0, the API does not tell how many of them are empty.
    if any(row["processing_duration"] == 0 for row in rows):
        assert values["avg_duration"] <= expected.pop("avg_duration") + 1e-6
    assert {name: values[name] for name in expected} == pytest.approx(expected)
    assert sum(delay >= LATE_AFTER + STEP for delay in delays) <= values["late"]
    assert values["late"] <= sum(delay > LATE_AFTER for delay in delays)


@pytest.mark.parametrize("seed", range(60))
def test_every_measure_equals_a_row_by_row_count(rig, seed):
    rng = random.Random(seed)
    rows = [random_row(rng) for _ in range(rng.choice([3, 20, 100, 400]))]
    if seed % 2:
        rows = [row for row in rows if row["processing_duration"] != 0]
    rig.add(*rows)
    rig.add_history()
    rig.switches.grouped_zero = rng.choice(["no_groups", "zero_group"])
    rig.switches.empty_aggregate = rng.choice(["blank", "absent"])

    snapshot = rig.check(lookback="2d")

    assert snapshot.complete
    by_queue = defaultdict(list)
    for row in rows:
        by_queue[(row["queue"] or "default").lower()].append(row)
    spelt = {queue.lower(): queue for queue in snapshot.queues}
    assert len(spelt) == len(snapshot.queues)
    for queue, in_queue in by_queue.items():
        assert_agrees(snapshot.queue_values(spelt.get(queue, queue)), in_queue)
        for name, tally in snapshot.events.get(spelt.get(queue), {}).items():
            named = [row for row in in_queue if (row["name"] or "").lower() == name.lower()]
            assert_agrees(snapshot.roll_up([tally]), named)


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
    assert (first.complete, first.requests, second.requests, len(rig.asked)) == (True, 12, 11, 11)
    assert not any(
        "parm1" in request.target or "user_" in request.target for request in rig.instance.requests
    )
