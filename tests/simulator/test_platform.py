from collections import defaultdict
from itertools import pairwise

import pytest

from monitor.simulator import Instance, Platform, incidents
from tests.support.simulator import NOW

HOUR, DAY = 3600, 86400


def events_of(instance):
    return sorted(instance.rows("sysevent"), key=lambda row: row["sys_id"])


def test_the_events_depend_on_the_seed_and_not_on_the_steps(clock):
    def run(seed, step):
        platform = Platform(Instance(clock), seed)
        for incident in (incidents.slow_handler(), incidents.flow_burst(2), incidents.orphaned_claims()):
            platform.start(incident, at=NOW + 100, lasting=700)
        platform.start(incidents.job_in_error(), at=NOW + 900, lasting=200)
        platform.at(NOW + 1000, platform.rotate)
        for time in range(step, 1400 + 1, step):
            platform.advance(NOW + time)
        return events_of(platform.instance)

    assert run(1, 7) == run(1, 1400) != run(2, 1400)


def test_a_processor_runs_one_event_at_a_time_and_none_early(instance):
    platform = Platform(instance)
    platform.start(incidents.slow_handler(), lasting=600)
    platform.start(incidents.orphaned_claims(), at=NOW + 1500, lasting=300)
    platform.advance(NOW + HOUR)
    lanes = defaultdict(list)
    for row in instance.rows("sysevent", state="processed"):
        assert max(row["process_on"], row["sys_created_on"]) <= row["processed"] <= row["sys_updated_on"]
        assert abs(row["sys_updated_on"] - row["processed"] - row["processing_duration"] / 1000) <= 1
        lanes[row["queue"], row["claimed_by"]].append((row["processed"], row["sys_updated_on"]))
    assert {node for queue, node in lanes if queue is None} == set(platform.nodes)
    assert all(one[1] <= other[0] for lane in lanes.values() for one, other in pairwise(sorted(lane)))


@pytest.mark.parametrize("rate", [0, 0.5, 2])
def test_the_rate(instance, rate):
    Platform(instance, rate=rate).advance(NOW + HOUR)
    assert instance.count("sysevent") == pytest.approx(rate * HOUR, rel=0.1)


def test_it_follows_the_clock(instance, clock, stats, table):
    Platform(instance).follow_clock()
    clock.advance(HOUR)
    assert int(stats().json()["result"]["stats"]["count"]) > 1500
    stale = table("sys_trigger", query="next_actionRELATIVELT@minute@ago@1", fields="system_id").json()[
        "result"
    ]
    assert {row["system_id"] for row in stale} == {"ACTIVE NODES", "PRIMARY NODES"}


def test_each_midnight_leaves_a_transferred_row_and_seven_shards_are_kept(instance):
    platform = Platform(instance, rate=0)
    platform.start(incidents.burst(count=1, due_in=30 * DAY))
    platform.advance(NOW + 10 * DAY)
    (waiting,) = instance.rows("sysevent", state="ready")
    assert (waiting["sys_created_on"], waiting["process_on"]) == (NOW + 9.5 * DAY, NOW + 30 * DAY)
    assert instance.count("sysevent", state="transferred") == 6


def test_a_failing_event(instance):
    platform = Platform(instance)
    platform.start(incidents.failing_event("login", queue=""))
    platform.advance(NOW + 900)
    assert instance.count("sysevent", name="login", state="error") > 30
    assert instance.count("sysevent", name="login", state="processed") == 0


def test_one_job_can_vanish_while_the_other_carries_on(instance):
    platform = Platform(instance)
    platform.start(incidents.vanished_processors(jobs=1))
    platform.advance(NOW + 900)
    lanes = {row["claimed_by"] for row in instance.rows("sysevent", queue=None, state="processed")}
    assert lanes == {platform.nodes[1]}
    assert instance.count("sys_event_processor", state="inactive") == 1
    platform.stop()
    assert instance.count("sys_trigger", name="events process 0") == 3
