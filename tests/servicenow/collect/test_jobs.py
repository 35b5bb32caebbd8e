"""Jobs and nodes, and a check that has to do without their tables."""

import pytest

from monitor.servicenow.collect.jobs import accept
from monitor.simulator.scenarios import SCENARIOS
from monitor.simulator.wire import json_reply
from tests.support.reading import DAY, HOUR
from tests.support.simulator import NODES, NOW, add_healthy_jobs, event

pytestmark = pytest.mark.slow

JOB_MEASURES = {"jobs", "jobs_failing", "jobs_missing"}
FRAMEWORK = "d43002a443233110114b9c0d7ab8f291"
LONG = "x_acme_integration_outbound_priority"


def jobs(snapshot):
    return {
        queue: (facts.jobs, facts.jobs_failing, facts.jobs_missing) for queue, facts in snapshot.facts.items()
    }


def add_job(rig, name, **columns):
    rig.instance.add("sys_trigger", **{"name": name, "state": 0, "next_action": NOW} | columns)


def register(rig, queue, requested, actual, status="active"):
    entry = rig.instance.add("sysevent_queue", queue=queue)
    counts = {"requested_jobs": requested, "actual_jobs": actual}
    rig.instance.add("sysevent_queue_config", queue_ref=entry, status=status, **counts)


@pytest.fixture
def healthy(rig):
    rig.add_history()
    add_healthy_jobs(rig.instance)
    return rig


@pytest.mark.parametrize(
    ("scenario", "default"),
    [
        ("calm", (2, 0, 0)),
        ("framework_queues", (2, 0, 0)),
        ("job_in_error", (2, 2, 0)),
        ("job_stuck_queued", (2, 2, 0)),
        ("vanished_processors", (0, 0, 2)),
        ("failed_provisioning", (0, 0, 2)),
        ("failed_clone", (0, 0, 2)),
    ],
)
def test_each_model_of_the_platform(rig, scenario, default):
    SCENARIOS[scenario].set_up(rig.instance)
    snapshot = rig.check()
    found = jobs(snapshot)
    assert (snapshot.complete, snapshot.absent, snapshot.nodes, found.pop("default")) == (
        True,
        set(),
        2,
        default,
    )
    assert all(count and not failing and not missing for count, failing, missing in found.values())
    assert len(found) == 4 or scenario == "failed_clone"


@pytest.mark.parametrize(
    ("name", "columns", "queue"),
    [
        (
            "Mail worker",
            {"job_context": "fcScriptName=javascript\\:GlideEventManager('Mail').process();"},
            "mail",
        ),
        ("metric update events process", {}, "metric_update"),
        (
            f"{LONG.replace('_', ' ')} events process",
            {"job_context": "GlideEventManager(name).process()"},
            LONG,
        ),
        (f"events process {LONG}", {"job_id": FRAMEWORK}, LONG),
        (f"events process {LONG}"[:40], {"job_id": FRAMEWORK}, LONG),
        (f"events process {LONG[:-2]}", {"job_id": FRAMEWORK}, LONG[:-2]),
        ("Order worker", {"job_context": "gs.processDelegatedEvents('orders');"}, "orders"),
        ("events process 1", {"job_context": 'gs.processDelegatedEvents("orders");'}, "orders"),
        ("Flow Engine Interactive Event Handler", {}, "flow_engine"),
        ("Flow Engine [0-2] Event Handler", {}, "flow_engine"),
    ],
)
def test_a_job_is_tied_to_its_queue(healthy, name, columns, queue):
    healthy.add(event(queue=LONG))
    add_job(healthy, name, **columns)
    register(healthy, "text_index", 1, 1)
    add_job(healthy, "Some Other Event Handler", state=-1)
    assert jobs(healthy.check()) == {"default": (2, 0, 0), "text_index": (1, 0, 0), queue: (1, 0, 0)}


@pytest.mark.parametrize(
    ("columns", "failing"),
    [
        ({"next_action": NOW - 900}, 0),
        ({"next_action": NOW - 901}, 1),
        ({"next_action": None}, 0),
        ({"state": 1}, 0),
        ({"state": -1}, 1),
        ({"state": 4}, 1),
    ],
)
def test_a_job_fails_when_in_error_or_overdue(healthy, columns, failing):
    add_job(healthy, "events process mail", **columns)
    assert jobs(healthy.check())["mail"] == (1, failing, 0)


@pytest.mark.parametrize(
    ("node", "nodes"),
    [
        ({"status": "offline", "schedulers": "any"}, 2),
        ({"status": "online", "schedulers": "none"}, 2),
        ({"status": "online", "schedulers": "any"}, 3),
        ({"status": "online", "node_type": "standby"}, 2),
        ({"status": "online", "schedulers": "any", "node_type": "standby"}, 2),
    ],
)
def test_the_delegator_wants_a_job_on_each_active_node(healthy, node, nodes):
    healthy.instance.add("sys_node_type", sys_id="standby", schedulers="none")
    healthy.instance.add("sys_cluster_state", system_id="third", **node)
    values = healthy.values()
    assert (values["nodes"], values["jobs_missing"]) == (nodes, nodes - 2)


def test_an_on_demand_job_is_switched_off_and_not_failing(healthy):
    add_job(healthy, "Sidebar notification events process", trigger_type=2, next_action=NOW - 400 * DAY)
    assert jobs(healthy.check()) == {"default": (2, 0, 0), "text_index": (1, 0, 0)}
    healthy.instance.update("sys_trigger", {"trigger_type": 2}, name="events process 0")
    assert jobs(healthy.check())["default"] == (0, 0, 2)


@pytest.mark.parametrize(
    ("daily_counts", "missing"),
    [
        ([6, 6, 2, 2, 6], [0, 0, 4, 4, 0]),
        ([6, 0], [0, 6]),
        ([2, 6, 6, 2], [0, 0, 0, 0]),  # more for a while is not the usual number
        ([2, *[6] * 7, 2], [*[0] * 8, 4]),
        ([6, 5, "accept", 5, 4], [0, 1, 0, 1]),
        ([6, 0, "accept", 0], [0, 6, 0]),
    ],
)
def test_a_queue_is_held_to_the_jobs_that_it_had_all_week(healthy, daily_counts, missing):
    found, values = [], {}
    for count in daily_counts:
        if count == "accept":
            accept(healthy.memory, "flow_engine", values["jobs"], healthy.clock())
            continue
        healthy.instance.delete("sys_trigger", name="Flow Engine Event Handler")
        for _ in range(count):
            add_job(healthy, "Flow Engine Event Handler")
        values = healthy.values("flow_engine")
        found.append(values["jobs_missing"])
        healthy.clock.advance(DAY)
    assert found == missing


def test_one_job_for_the_whole_instance_is_healthy(healthy):
    healthy.instance.delete("sys_trigger")
    add_job(healthy, "events process")
    assert jobs(healthy.check()) == {"default": (1, 0, 0)}


@pytest.mark.parametrize(
    ("seen", "entry", "waited", "expected"),
    [
        (2, (2, 2), 0, (2, 0, 0)),
        (1, (3, 1), 0, (1, 0, 2)),
        (1, (2, 2), 0, (1, 0, 1)),
        (0, (0, 0, "error"), 0, (0, 0, 1)),
        (0, (2, 2), 0, (2, 0, 0)),
        (0, (2, 2), HOUR, (0, 0, 2)),
    ],
)
def test_a_framework_queue_is_held_to_its_request(healthy, seen, entry, waited, expected):
    register(healthy, "mail", *entry)
    healthy.add(event(queue="mail", created=NOW - waited))
    for _ in range(seen):
        add_job(healthy, "events process mail", job_id=FRAMEWORK)
    assert jobs(healthy.check())["mail"] == expected


@pytest.mark.parametrize("mid_run", [False, True])
@pytest.mark.parametrize(
    ("switch", "value", "absent"),
    [
        *(
            (switch, {"sys_trigger"}, JOB_MEASURES)
            for switch in ("missing_tables", "refused_tables", "blind_tables")
        ),
        ("unreadable_fields", {"sys_trigger.next_action"}, JOB_MEASURES),
        ("query_range", {"sys_trigger.*": "empty"}, JOB_MEASURES),
        ("query_range", {"sys_trigger.job_context": "empty"}, JOB_MEASURES),
        ("refused_tables", {"sys_cluster_state"}, {"nodes", "jobs_missing"}),
        ("blind_tables", {"sys_cluster_state"}, {"nodes", "jobs_missing"}),
        (
            "unreadable_fields",
            {"sys_cluster_state.schedulers", "sys_cluster_state.node_type"},
            {"nodes", "jobs_missing"},
        ),
        ("missing_tables", {"sysevent_queue_config"}, set()),
    ],
)
def test_a_table_that_the_account_lacks_is_absent_and_listed(healthy, switch, value, absent, mid_run):
    if mid_run:
        healthy.check()
    setattr(healthy.switches, switch, value)
    snapshot = healthy.check()
    (problem,) = snapshot.problems
    assert (snapshot.complete, snapshot.absent_somewhere) == (True, absent | {"utilization"})
    without_value = {name for name, value in snapshot.queue_values("default").items() if value is None}
    assert without_value == absent | ({"utilization"} if "jobs" in absent else set())
    assert f"Without {next(iter(value)).partition('.')[0]}," in problem


@pytest.mark.parametrize("emptied_part", ["matches_all", "ignored"])
def test_a_dropped_filter_on_jobs_does_no_harm(healthy, emptied_part):
    add_job(healthy, "Clean the cache", state=-1)
    healthy.switches.query_range["sys_trigger.*"] = "dropped"
    healthy.switches.emptied_part = emptied_part
    assert jobs(healthy.check()) == {"default": (2, 0, 0), "text_index": (1, 0, 0)}


def test_no_default_job_at_all_shows_even_without_the_nodes(healthy):
    healthy.switches.refused_tables.add("sys_cluster_state")
    healthy.instance.delete("sys_trigger")
    add_job(healthy, "Clean the cache")
    assert healthy.values()["jobs_missing"] == 1
    add_job(healthy, "events process 0", system_id=NODES[0])
    assert [healthy.values()["jobs_missing"] for _ in range(2)] == [0, 0]  # or its alert would never end


@pytest.mark.parametrize("loss", ["refused_tables", "blind_tables"])
@pytest.mark.parametrize(
    ("table", "queue", "others"),
    [("sys_cluster_state", "default", 2), ("sysevent_queue_config", "mail", 1)],
)
def test_losing_the_table_that_showed_a_shortfall_does_not_end_it(healthy, loss, table, queue, others):
    healthy.instance.add("sys_cluster_state", system_id="third", status="online", schedulers="any")
    register(healthy, "mail", 2, 0, "error")
    missing = {"default": 1, "mail": 2}
    assert healthy.values(queue)["jobs_missing"] == missing[queue]
    setattr(healthy.switches, loss, {table})
    for _ in range(2):
        snapshot = healthy.check()
        found = {name: snapshot.queue_values(name)["jobs_missing"] for name in missing}
        assert (found.pop(queue), *found.values()) == (None, others)
        assert "jobs_missing" in snapshot.absent_somewhere


def test_an_empty_registry_is_not_believed_beside_the_frameworks_jobs(healthy):
    add_job(healthy, "events process mail", job_id=FRAMEWORK)
    snapshot = healthy.check()
    assert jobs(snapshot) == {"default": (2, 0, 0), "text_index": (1, 0, 0), "mail": (1, 0, None)}
    assert "sees no rows in sysevent_queue_config" in snapshot.problems[0]


@pytest.mark.parametrize("hidden", [True, False])
def test_a_job_known_by_its_script_is_gone_only_if_scripts_can_be_searched(healthy, hidden):
    add_job(healthy, "Mail worker", state=-1, job_context="GlideEventManager('mail').process();")
    assert healthy.values("mail")["jobs_failing"] == 1
    healthy.instance.delete("sys_trigger", name="Mail worker")
    if hidden:
        nothing = json_reply(200, {"result": []})
        healthy.instance.faults.inject(nothing, when=lambda r: "job_contextNOT LIKE" in r.query, times=None)
    assert [healthy.values("mail")["jobs_failing"] for _ in range(2)] == [None if hidden else 0] * 2


def test_a_queue_keeps_its_label_when_its_first_event_spells_it_otherwise(healthy):
    add_job(healthy, "Orders", state=-1, job_context="GlideEventManager('Acme_Orders').process();")
    before = healthy.check().queues
    healthy.add(event(queue="Acme_Orders"))
    assert healthy.check().queues == before


def test_a_refused_table_is_left_alone_for_an_hour(healthy):
    healthy.switches.refused_tables.add("sys_trigger")
    asked = []
    for _ in range(7):
        assert healthy.check().absent == JOB_MEASURES
        asked.append(any(request.table == "sys_trigger" for request in healthy.asked))
        healthy.clock.advance(900)
    assert asked == [True, True, False, False, False, True, False]
    healthy.switches.refused_tables.clear()
    healthy.clock.advance(HOUR)
    assert healthy.values()["jobs"] == len(NODES)


@pytest.mark.parametrize(
    ("table", "unknown"),
    [
        ("sys_trigger", JOB_MEASURES),
        ("sys_cluster_state", {"nodes", "jobs_missing"}),
        ("sysevent_queue_config", {"jobs_missing"}),
    ],
)
def test_a_passing_fault_on_an_optional_table_is_unknown_and_fails_the_check(healthy, table, unknown):
    healthy.instance.faults.inject("null_body", when=lambda request: request.table == table)
    snapshot = healthy.check()
    assert (snapshot.failure.kind, snapshot.unknown, snapshot.absent) == ("bad_reply", unknown, set())
    assert healthy.check().complete


@pytest.mark.parametrize(
    ("started", "finished", "upgrading"),
    [
        (NOW - HOUR, None, True),
        (NOW - HOUR, NOW - 60, False),
        (NOW - 90 * DAY, None, False),
        (None, None, False),
    ],
)
def test_an_upgrade_runs_if_it_lately_started_and_has_not_finished(healthy, started, finished, upgrading):
    healthy.add(event(created=NOW - HOUR))
    healthy.instance.add("sys_upgrade_history", upgrade_started=started, upgrade_finished=finished)
    assert healthy.check().upgrading is upgrading


def test_the_first_check_asks_about_an_upgrade_however_much_else_it_asked(rig):
    rig.add_trouble()
    rig.add(*(event(state="processed", created=NOW - ago - 400, delay=400) for ago in range(1, 3600, 30)))
    rig.instance.add("sys_upgrade_history", upgrade_started=NOW - HOUR)
    first = rig.check(window="1h")
    assert first.upgrading
    assert 12 < first.requests <= 30


def test_the_upgrade_question_is_never_the_thirteenth_request_and_its_answer_stands(rig):
    rig.add_trouble()
    rig.instance.add("sys_upgrade_history", upgrade_started=NOW - HOUR)
    rig.check()
    asked = []
    for minutes in range(0, 80, 10):  # each stretch of late starts lengthens the late_query
        starts = range(minutes * 60 + 1, minutes * 60 + 600, 30)
        rig.add(*(event(state="processed", created=NOW - ago - 400, delay=400) for ago in starts))
        snapshot = rig.check(window="2h")
        assert snapshot.upgrading
        asked.append((snapshot.requests, rig.asked[-1].table == "sys_upgrade_history"))
    assert (12, False) in asked
    assert (13, True) not in asked
