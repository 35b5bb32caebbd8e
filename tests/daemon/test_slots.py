"""When an instance is asked, and when it is left alone."""

import datetime
from types import SimpleNamespace

import pytest
import schedule

from monitor.daemon.loop import tick
from monitor.simulator.wire import html_reply
from monitor.store import checks
from tests.support.daemon import instance_at
from tests.support.simulator import NOW
from tests.support.watch import PILED_UP, SLOT


def test_late_checks_do_not_make_the_slots_drift(watch):
    watch.clock.advance(437)
    asked = [bool(watch.turn(wait)) for wait in (0, 462, 1, 899, 40, 860, 3)]
    assert asked == [True, False, True, False, True, False, True]
    assert list(watch.slots()) == [0, SLOT, 2 * SLOT, 3 * SLOT]


def test_missed_slots_are_skipped(watch):
    assert [bool(watch.turn(wait)) for wait in (0, 10 * SLOT + 5, 1)] == [True, True, False]
    assert list(watch.slots()) == [0, 10 * SLOT]


def test_neither_a_restart_nor_a_replica_repeats_a_complete_check(watch):
    watch.turn()
    assert [watch.turn(5, crank=watch.replica(owner), mended=True) for owner in ("us", "other")] == [0, 0]


def test_a_network_fault_is_retried_ever_more_slowly_until_the_slot_is_complete(watch):
    watch.break_down()
    assert [watch.turn(wait) for wait in (0, 9, 1, 29, 1, 89)] == [1, 0, 1, 0, 1, 0]
    assert watch.slots() == {0: False}
    watch.instance.faults.clear()
    assert [bool(watch.turn(wait)) for wait in (1, 400)] == [True, False]
    assert watch.slots() == {0: True}
    assert watch.alerts() == []


@pytest.mark.parametrize("fault", [html_reply(504, "Gateway Timeout"), "internal_error", "truncated_json"])
def test_a_query_that_the_instance_may_have_run_in_vain_is_sent_only_once_more(watch, fault):
    watch.turn()
    watch.break_down(fault, when=lambda request: request.query.startswith("stateNOT IN"))
    tries = [bool(watch.turn(wait)) for wait in (SLOT, *[30] * 29)]
    assert sum(tries) == 2
    assert watch.turn(30)


def test_a_cancelled_query_is_not_tried_again_in_its_slot_even_after_a_restart(watch):
    watch.turn()
    watch.break_down("cancelled_500", when=lambda request: request.api == "stats")
    assert watch.turn(SLOT)
    assert [watch.turn(100), watch.turn(799, crank=watch.replica("us"), mended=True)] == [0, 0]
    assert watch.turn(1)


def test_what_a_check_learned_outlasts_a_restart(watch):
    first = watch.turn()
    assert watch.turn(SLOT, crank=watch.replica("us")) < first


def test_a_shorter_interval_takes_effect_at_once(watch):
    watch.turn()
    watch.configure(interval="1m")
    assert [bool(watch.turn(wait)) for wait in (430, 49, 1)] == [True, False, True]


def test_after_a_longer_interval_a_failed_check_is_retried_in_its_own_slot(watch):
    watch.configure(interval="1m")
    watch.turn()
    watch.break_down()
    watch.turn(420)
    watch.configure(interval="15m")
    watch.instance.faults.clear()
    assert [bool(watch.turn(wait)) for wait in (10, 469, 1)] == [True, False, True]
    assert watch.slots() == {0: True, 420: True, SLOT: True}


def test_a_clock_set_back_stops_neither_the_checks_nor_a_pending_alert(watch):
    watch.configure([PILED_UP | {"for": "15m"}])
    watch.pile_up()
    watch.turn(8 * SLOT)
    assert [bool(watch.turn(wait)) for wait in (-6 * SLOT, 1, SLOT)] == [True, False, True]
    assert watch.heard() == [("piled_up", "firing")]


def test_replicas_whose_clocks_disagree_do_not_take_turns_for_ever(watch):
    slow = watch.replica("slow", lambda: watch.clock() - 100)
    asked = [bool(watch.turn(1, crank=crank)) for crank in (watch.crank, slow) * 3]
    assert asked == [True, True, False, False, False, False]


def test_a_check_that_a_reload_overtakes_is_judged_by_the_rules_that_it_asked_for(watch):
    def reload(_):
        watch.instance.before_request.remove(reload)
        watch.configure([{"name": "jobs", "table": "sys_trigger", "when": "count > 0"}])

    watch.instance.before_request.append(reload)
    watch.turn()
    assert watch.alerts() == []
    watch.turn(SLOT)
    assert watch.heard() == [("jobs", "firing")]


def test_a_check_that_was_about_to_start_when_its_instance_was_removed_does_nothing(watch):
    watch.configure(instances={"other": instance_at(watch.url)})
    assert watch.crank.checker.check("prod")
    assert (watch.instance.request_count, watch.read(checks.progress)) == (0, {})


@pytest.mark.parametrize("change", [-3600, 3600])
def test_the_ticks_go_on_when_local_time_jumps(monkeypatch, change):
    local = SimpleNamespace(time=datetime.datetime.fromtimestamp(NOW, datetime.UTC).replace(tzinfo=None))

    class Wall(datetime.datetime):
        @classmethod
        def now(cls, tz=None):
            return local.time

    monkeypatch.setattr(schedule, "datetime", SimpleNamespace(**vars(datetime) | {"datetime": Wall}))
    scheduler, runs = schedule.Scheduler(), []
    scheduler.every(0.1).seconds.do(runs.append, "ran")
    counts = []
    for step in (0.1, 0.05, change, 0.05, 0.05):
        local.time += datetime.timedelta(seconds=step)
        tick(scheduler)
        counts.append(len(runs))
    assert counts == [1, 1, 2, 2, 3]
