"""Waits that the aggregates alone would get wrong: two rows, rotation, and a backlog past the lookback."""

import json

import pytest

from monitor.queries.query import literal
from monitor.simulator import Platform, incidents
from monitor.simulator.wire import json_reply
from monitor.util.memory import MemoryKey
from tests.support.reading import DAY, HOUR, MINUTE
from tests.support.simulator import NOW, event

pytestmark = pytest.mark.slow

BACK_DATED = {"created": NOW - 5, "process_on": NOW - 2 * DAY}
JUST_DUE = {"created": NOW - 20 * HOUR, "process_on": NOW - 8}


@pytest.mark.parametrize("name", ["plain.name", "odd^NQname", "javascript:gs.x()", "NULL", "", "x" * 300])
@pytest.mark.parametrize(("real", "expected"), [([], 8), ([NOW - 40 * MINUTE], 40 * MINUTE)])
def test_two_rows_do_not_make_one_long_wait_nor_hide_a_real_one(rig, name, real, expected):
    rig.add(event(name, **BACK_DATED), event(name, **JUST_DUE), *(event(name, created=at) for at in real))
    assert rig.values()["oldest_wait"] == expected


def test_a_false_wait_is_found_among_many_true_ones(rig):
    rig.add(*(event(f"{n:0100}", created=NOW - 100 - age) for n in range(50) for age in (0, 1)))
    rig.add(event(**BACK_DATED), event(**JUST_DUE))
    assert rig.values()["oldest_wait"] == 101


def test_a_fresh_event_does_not_hide_an_old_one_with_no_process_on(rig):
    rig.add(event(created=NOW - HOUR, process_on=None), event(created=NOW - 5))
    assert rig.values()["oldest_wait"] == HOUR


def test_the_oldest_event_being_taken_between_two_requests_costs_no_further_one(rig):
    rig.add(event(created=NOW - HOUR, sys_id="oldest"), event(created=NOW - 5))
    taken = {"state": "queued.1", "sys_updated_on": NOW}
    rig.instance.before_request.append(
        lambda request: "name=" in request.query and rig.instance.update("sysevent", taken, sys_id="oldest")
    )
    assert rig.values()["oldest_wait"] == HOUR
    assert sum("name=" in request.query for request in rig.asked) == 1


def test_a_wait_that_can_be_neither_confirmed_nor_corrected_stands(rig):
    rig.add(event(created=NOW - HOUR), event(created=NOW - 5))
    rig.instance.faults.inject(json_reply(200, {"result": []}), when=lambda r: "name=" in r.query, times=None)
    assert rig.values()["oldest_wait"] == HOUR


def transfer(rig, stamped, **which):
    updated = rig.clock.now if stamped else NOW - 3 * HOUR
    rig.instance.update("sysevent", {"state": "transferred", "sys_updated_on": updated}, **which)


def rotate(rig, *, stamped=True):
    now = rig.clock.now
    originals = rig.instance.rows("sysevent", state="ready")
    transfer(rig, stamped, state="ready")
    rig.add(*(event(row["name"], created=now, process_on=row["process_on"]) for row in originals))


@pytest.mark.parametrize("stamped", [True, False])
@pytest.mark.parametrize("names", [1, 250])
def test_a_wait_goes_on_counting_through_rotation(rig, stamped, names):
    rig.add(*(event(f"name.{n}", created=NOW - HOUR + n) for n in range(names)))
    rig.add_history()
    rig.check()
    rig.clock.advance(14 * MINUTE)
    rotate(rig, stamped=stamped)
    for minutes in (1, 15, 15):
        rig.clock.advance(minutes * MINUTE)
        waits = {name: tally.oldest_wait for name, tally in rig.check().events["default"].items()}
        assert waits == {f"name.{n}": rig.clock.now - NOW + HOUR - n for n in range(names)}
    assert len(json.dumps(rig.memory.recall(MemoryKey("waits", dict)))) < 5000


@pytest.mark.parametrize("stamped", [True, False])
@pytest.mark.parametrize("began", [1, 8, 13])
def test_a_draining_backlog_keeps_its_wait_through_a_slow_rotation(rig, stamped, began):
    """One event is copied each minute, so a check can fall among the copies. One finishes every five."""
    ids = [str(number) for number in range(12)]
    rig.add(*(event(created=NOW - 2 * HOUR + int(each), sys_id=each) for each in ids))
    rig.add_history()
    rig.check()
    for minute in range(1, 46):
        now = rig.clock.advance(MINUTE)
        if minute % 5 == 0:
            finish(rig, ids[minute // 5 - 1])
        if minute // 5 <= (place := minute - began + began // 5) < len(ids) and minute >= began:
            transfer(rig, stamped, sys_id=ids[place])
            ids[place] += " copied"
            rig.add(event(created=now, process_on=NOW - 2 * HOUR + place, sys_id=ids[place]))
        if minute % 15 == 0:
            assert rig.values()["oldest_wait"] == pytest.approx(2 * HOUR + minute * MINUTE, abs=len(ids))


def test_a_wait_is_unknown_while_its_originals_cannot_be_looked_for(rig):
    rig.add(*(event(created=NOW - HOUR + number, sys_id=str(number)) for number in range(2)))
    rig.check()
    rig.clock.advance(MINUTE)
    finish(rig, "0")
    rotate(rig, stamped=False)
    rig.instance.faults.inject("null_body", when=lambda request: "state=transferred" in request.query)
    assert "oldest_wait" in rig.check().unknown
    assert rig.values()["oldest_wait"] == HOUR + MINUTE - 1


def test_a_stall_on_the_modelled_platform_lasts_through_midnight(rig):
    midnight = NOW + 12 * HOUR
    rig.clock.now = midnight - 10 * MINUTE
    platform = Platform(rig.instance, seed=1, start=midnight - HOUR, rate=0.5)
    platform.start(incidents.vanished_processors(), at=midnight - 40 * MINUTE)
    platform.follow_clock()
    before = rig.values()
    rig.clock.advance(15 * MINUTE)
    after = rig.values()
    assert rig.instance.count("sysevent", state="transferred") > 500
    assert after["oldest_wait"] == before["oldest_wait"] + 15 * MINUTE
    assert after["created"] == pytest.approx(before["created"], rel=0.2)


def test_rotation_does_not_age_a_back_dated_event(rig):
    rig.add(event(**BACK_DATED))
    rig.add_history()
    rig.check()
    rig.clock.advance(10)
    rotate(rig)
    rig.clock.advance(10)
    assert rig.values()["oldest_wait"] == 25


@pytest.mark.parametrize("rotating", [False, True])
def test_a_new_back_dated_event_does_not_inherit_a_wait(rig, rotating):
    rig.add(event(created=NOW - HOUR))
    rig.add_history()
    rig.check()
    done = {"state": "processed", "processed": NOW + 60, "sys_updated_on": NOW + 60}
    rig.instance.update("sysevent", done, state="ready")
    now = rig.clock.advance(15 * MINUTE)
    rig.add(event(created=now - 5, process_on=NOW - 2 * DAY))
    if rotating:
        rotate(rig)
    assert rig.values()["oldest_wait"] == 5


def test_copies_are_not_a_flood_of_new_events(rig):
    rig.add(*(event(created=NOW - 20 * HOUR, process_on=NOW + DAY + n) for n in range(500)))
    rig.add(event(created=NOW - 30), event(created=NOW - 60, state="processed"))
    rotate(rig)
    values = rig.values()
    assert (values["created"], values["backlog"]) == (2, 1)


def looks_back_to(rig):
    (query,) = (
        request.query for request in rig.asked if "stateINprocessed,error,transferred" in request.query
    )
    return query.rpartition("sys_created_on>=")[2].partition("^")[0]


def finish(rig, sys_id):
    ago = rig.clock.now - 10
    rig.instance.update(
        "sysevent", {"state": "processed", "processed": ago, "sys_updated_on": ago}, sys_id=sys_id
    )


def test_an_old_backlog_that_drains_does_not_look_stalled(rig):
    rig.add(*(event(created=NOW - 3 * DAY + n, sys_id=f"old{n}") for n in range(3)))
    for _ in range(3):
        assert rig.values()["finished"] == 0
    for number in range(3):
        rig.clock.advance(MINUTE)
        finish(rig, f"old{number}")
        values = rig.values(interval="1m")
        assert (values["finished"], values["idle_for"]) == (number + 1, 10)
    rig.clock.advance(MINUTE)
    assert rig.values(interval="1m")["finished"] == 3


def test_the_first_check_sees_an_old_backlog_drain(rig):
    rig.add(*(event(created=NOW - 3 * DAY + n * HOUR, sys_id=f"old{n}") for n in range(3)))
    finish(rig, "old0")
    values = rig.values()
    assert (values["finished"], values["idle_for"], values["late"]) == (1, 10, 1)


def test_old_events_of_one_second_are_seen_to_drain(rig):
    rig.add(*(event(created=NOW - 3 * DAY, sys_id=f"old{n}") for n in range(3)))
    assert [rig.values()["finished"] for _ in range(2)] == [0, 0]
    finish(rig, "old1")
    assert rig.values()["finished"] == 1


def test_a_stranded_row_does_not_get_every_check_cancelled(rig):
    rig.add(event(state="queued.gone", created=NOW - 4 * DAY))
    rig.add_history()
    far_back = f"sys_created_on>={literal(NOW - 5 * DAY)}"
    rig.instance.faults.inject("cancelled_500", when=lambda request: far_back in request.query, times=None)
    assert [rig.check().failure is None for _ in range(3)] == [False, True, True]


def test_an_event_that_outgrows_the_lookback_between_checks_is_seen_to_finish(rig):
    rig.add(event(created=NOW - 25 * HOUR + MINUTE, sys_id="old"))
    rig.add_history()
    rig.check()
    rig.clock.advance(15 * MINUTE)
    finish(rig, "old")
    assert rig.values()["finished"] == 1


@pytest.mark.parametrize("state", ["queued.gone", "ready"])
def test_a_stranded_row_widens_the_lookback_only_once(rig, state):
    rig.add(event(state=state, created=NOW - 4 * DAY))
    rig.add_history()
    rig.check()
    assert looks_back_to(rig) == literal(NOW - 5 * DAY)
    for _ in range(2):
        now = rig.clock.advance(15 * MINUTE)
        rig.add(event(created=now - 1), event(state="processed", created=now - 9))
        rig.check()
        assert looks_back_to(rig) >= literal(now - 25 * HOUR)
