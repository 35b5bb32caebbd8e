"""Each scenario has, in its rows, the shape that was reported of the real thing."""

from collections import Counter

import pytest

from monitor.simulator.scenarios import FAILURES, LOOK_ALIKES, SCENARIOS
from tests.support.simulator import NOW

pytestmark = pytest.mark.slow


class Scene:
    def __init__(self, instance, name):
        self.instance = instance
        self.platform = SCENARIOS[name].set_up(instance)

    def backlog(self, queue=None):
        rows = self.instance.rows("sysevent", queue=queue)
        unfinished = (row for row in rows if row["state"] not in ("processed", "error", "transferred"))
        return [row for row in unfinished if row["process_on"] <= self.platform.now]

    def wait(self, queue=None):
        waits = (self.platform.now - max(r["process_on"], r["sys_created_on"]) for r in self.backlog(queue))
        return max(waits, default=0)

    def finished(self, queue=None):
        rows = self.instance.rows("sysevent", queue=queue, state="processed")
        return [row for row in rows if row["sys_updated_on"] > self.platform.now - 900]

    def job_states(self):
        rows = self.instance.rows("sys_trigger", name="events process 0")
        return [row["state"] for row in rows if row["system_id"] in self.platform.nodes]

    def late_queues(self):
        return {
            queue for queue in {r["queue"] for r in self.instance.rows("sysevent")} if self.wait(queue) > 60
        }

    def advance(self, seconds):
        self.platform.advance(self.platform.now + seconds)


@pytest.fixture
def scene(instance):
    return lambda name: Scene(instance, name)


def share(rows, name):
    return sum(row["name"] == name for row in rows) / len(rows)


@pytest.mark.parametrize(
    ("name", "event", "grows"),
    [("rollup_flood", "relationship.rollup", True), ("bulk_update", "ci.affected", False)],
)
def test_one_name_dominates_the_backlog(scene, name, event, grows):
    scene = scene(name)
    backlog = scene.backlog()
    assert len(backlog) > 5000
    assert 0.9 < share(backlog, event) < 1
    assert scene.wait() > 600
    scene.advance(60)
    assert (len(scene.backlog()) > len(backlog)) == grows


def test_a_slow_call_holds_the_processors_while_other_events_wait(scene):
    scene = scene("slow_outbound_call")
    slow = [row["processing_duration"] for row in scene.finished() if row["name"] == "vendor.ticket.sync"]
    assert slow == pytest.approx([99_000] * len(slow), rel=0.06)
    assert sum(slow) > 0.9 * sum(row["processing_duration"] for row in scene.finished())
    assert share(scene.backlog(), "vendor.ticket.sync") < 0.2
    assert scene.wait() > 600


def test_one_name_takes_minutes(scene):
    rows = scene("slow_event_rule").finished()
    assert {row["name"] for row in rows if row["processing_duration"] > 120_000} == {
        "event_rule.update_events"
    }


@pytest.mark.parametrize(
    ("name", "states"),
    [
        ("job_stuck_queued", [2, 2]),
        ("job_in_error", [-1, -1]),
        ("vanished_processors", []),
        ("failed_provisioning", []),
    ],
)
def test_the_default_queue_stops(scene, name, states):
    scene = scene(name)
    assert (scene.job_states(), scene.finished(), scene.late_queues()) == (states, [], {None})
    assert {row["state"] for row in scene.backlog()} == {"ready"}
    assert scene.wait() > 1800


def test_failed_provisioning_shows_in_the_registry(scene, instance):
    scene("failed_provisioning")
    (config,) = instance.rows("sysevent_queue_config", status="error")
    assert instance.rows("sysevent_queue", sys_id=config["queue_ref"])[0]["queue"] == "DEFAULT"
    assert (config["requested_jobs"], config["actual_jobs"]) == (2, 0)


def test_after_a_failed_clone_queues_stall_together(scene, instance):
    assert len(scene("failed_clone").late_queues()) == 4
    assert (instance.count("sysevent_queue"), instance.count("sysevent_queue_config")) == (5, 1)


def test_orphaned_claims_age_while_others_flow(scene, instance):
    scene = scene("orphaned_claims")
    old = [row for row in scene.backlog() if row["sys_updated_on"] < NOW - 1800]
    (gone,) = instance.rows("sys_cluster_state", status="offline")
    assert [(row["state"][:7], row["claimed_by"]) for row in old] == [("queued.", gone["system_id"])] * 40
    assert len(scene.finished()) > 200


def test_a_flow_burst_is_bound_to_nodes_for_five_minutes(scene):
    backlog = scene("flow_burst").backlog("flow_engine")
    bound = [row for row in backlog if row["state"].startswith("ready.")]
    assert len({row["state"] for row in bound}) == 2
    assert min(len(bound), Counter(row["state"] for row in backlog)["ready"]) > 1000
    assert min(row["sys_created_on"] for row in bound) >= NOW - 300


def test_nothing_serves_the_custom_queue(scene, instance):
    assert scene("unserved_queue").late_queues() == {"x_acme_billing"}
    assert {row["state"] for row in instance.rows("sysevent", queue="x_acme_billing")} == {"ready"}
    assert not any("billing" in str(row) for row in instance.rows("sys_trigger"))


@pytest.mark.parametrize("name", sorted(SCENARIOS.keys() - LOOK_ALIKES.keys() - {"unserved_queue"}))
def test_it_recovers_once_mended(scene, name):
    scene = scene(name)
    scene.platform.stop()
    scene.advance(2700)
    assert scene.late_queues() == set()
    assert [state in (0, 1) for state in scene.job_states()] == [True, True]


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_nothing_waits_or_fails_in_a_look_alike(scene, name):
    scene = scene(name)
    assert scene.late_queues() == set()
    assert [state in (0, 1) for state in scene.job_states()] == [True, True]


def test_future_dated_events_are_ready_but_not_due(scene, instance):
    assert len(scene("future_dated").backlog()) < 20
    assert instance.count("sysevent", state="ready") > 5000


def test_back_dated_events_look_days_late(scene):
    assert sum(row["process_on"] < NOW - 86400 for row in scene("back_dated").backlog()) > 100


def test_a_fresh_burst_is_large_and_soon_gone(scene):
    scene = scene("fresh_burst")
    assert len(scene.backlog()) > 1000
    scene.advance(120)
    assert len(scene.backlog()) < 20


def test_an_idle_night_has_only_old_rows(scene, instance):
    scene("idle_night")
    assert max(row["sys_created_on"] for row in instance.rows("sysevent")) <= NOW - 3 * 3600


def test_the_framework_has_no_processor_rows(scene, instance):
    scene("framework_queues")
    assert (instance.count("sys_event_processor"), instance.count("sysevent_queue_config")) == (0, 5)


def test_rotation_looks_like_a_burst_of_new_events(scene, instance):
    scene("rotation")
    assert instance.count("sysevent", state="transferred") > 5000
    assert instance.count("sysevent", state="ready", sys_created_on=NOW - 60) > 5000


def test_flows_start_ten_seconds_late(scene):
    delays = [row["processed"] - row["process_on"] for row in scene("late_flow").finished("flow_engine")]
    assert 10 <= max(delays) < 20


def test_an_upgrade_holds_every_queue_and_is_on_record(scene, instance):
    scene = scene("upgrade")
    assert (len(scene.late_queues()), instance.count("sys_upgrade_history", upgrade_finished=None)) == (5, 1)
    scene.platform.stop()
    assert instance.count("sys_upgrade_history", upgrade_finished=None) == 0


def test_a_reindex_holds_only_the_text_index(scene):
    assert scene("reindex").late_queues() == {"text_index"}


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_can_be_watched_from_its_start(instance, name):
    platform = FAILURES[name].set_up(instance, age=0)
    assert (platform.now, platform.incidents) == (NOW, [FAILURES[name].incident])
    assert instance.count("sysevent", state="processed") > 800
