"""Every bad reply on every request of a check: a measure is either right or not a number."""

import json
from dataclasses import replace

import pytest

from monitor.alerts.judging import judge
from monitor.model.measures import MEASURES
from monitor.model.snapshot import TableQuestion
from monitor.rules.loading import load_files
from monitor.servicenow.api.memory import ProcessMemory
from monitor.simulator.faults import BAD_REPLIES, Reply
from tests.support.reading import DAY, HOUR
from tests.support.simulator import NOW, event

NEVER_ENDING = ("dripping", "dripping_headers", "no_answer")
LEFT_OUT = {"created", "late", "max_delay"}


def blanks(snapshot):
    return {name for name, value in snapshot.queue_values("default").items() if value is None}


RULES = load_files([])


def made_good(requests):
    """Whether the spoilt request was sent again, or a refused search was replaced by a plain read."""
    spoilt, *later = requests
    return bool(later) and later[0].table == spoilt.table and later[0].query in (spoilt.query, "")


def judged(snapshot, open_alerts=()):
    """A day later, so that no `keep_firing_for` hides a false recovery."""
    clearing = [replace(each, clearing_since=0) for each in open_alerts]
    return judge(RULES, snapshot, instance="prod", url="", slot=86400, open_alerts=clearing).alerts


@pytest.mark.parametrize("fault", BAD_REPLIES)
def test_a_bad_reply_never_reads_as_a_number_nor_resolves_an_alert(rig, fault):
    rig.add_trouble()
    first = rig.check()
    truth, tables = first.queue_values("default"), [request.table for request in rig.asked]
    assert (first.complete, len(tables)) == (True, 12)
    open_alerts = judged(first)
    assert len(open_alerts) >= 3
    rig.deadline = 0.15 if fault in NEVER_ENDING else rig.deadline

    for nth, table in enumerate(tables, 1):
        rig.restart(ProcessMemory())
        rig.instance.faults.clear()
        aim = rig.instance.faults.inject(fault, nth=nth)
        snapshot = rig.check()

        assert all(value in (None, truth[name]) for name, value in snapshot.queue_values("default").items())
        still_open = {each.fingerprint for each in judged(snapshot, open_alerts) if each.state != "resolved"}
        assert still_open >= {each.fingerprint for each in open_alerts}
        if fault in NEVER_ENDING and not aim.hits:  # a busy machine missed the short deadline earlier
            assert not snapshot.complete
        elif made_good(rig.asked[nth - 1 :]):
            assert snapshot.queue_values("default") == truth
        elif table == "sysevent":
            assert snapshot.failure
            assert blanks(snapshot) == snapshot.unknown != set()
        elif table != "sys_upgrade_history":
            assert snapshot.failure or snapshot.problems[0].startswith(f"Without {table}")
            assert blanks(snapshot) <= {"jobs", "jobs_failing", "jobs_missing", "nodes"}


def grouped_by(fields):
    return lambda request: request.params.get("sysparm_group_by") == fields


def asks_created(request):
    return request.api == "stats" and request.query.startswith("sys_created_on>=")


def asks_whole_backlog(request):
    return request.query.startswith("stateNOT IN") and "sys_created_on" not in request.query


@pytest.mark.parametrize("fault", ["rate_limited", "semaphores_full", "cancelled_500", "bad_gateway"])
def test_an_instance_in_trouble_is_asked_no_more_and_what_was_learned_is_kept(rig, fault):
    rig.add_trouble()
    rig.instance.faults.inject(fault, when=asks_created)
    snapshot = rig.check(TableQuestion(table="ecc_queue"))
    assert rig.asked[-1].fault == fault
    assert blanks(snapshot) == LEFT_OUT | {"jobs", "jobs_failing", "jobs_missing", "nodes"}
    assert snapshot.queue_values("default")["backlog"] == 3
    assert snapshot.tables == ()


def test_one_malformed_reply_costs_only_its_own_measures(rig):
    rig.add_trouble()
    rig.instance.faults.inject("truncated_json", when=asks_created)
    snapshot = rig.check(TableQuestion(table="sys_trigger"))
    assert (snapshot.failure.kind, blanks(snapshot)) == ("bad_reply", {"created"})
    assert snapshot.tables[0].groups[0].figures == {"count": 4}


def test_an_empty_answer_is_not_believed_if_the_proof_after_it_fails(rig):
    rig.add_history()
    rig.check()
    rig.instance.faults.inject("bad_gateway", when=lambda request: "sys_id=" in request.query, nth=2)
    assert blanks(rig.check()) == set(MEASURES)


@pytest.mark.parametrize("fault", ["semaphores_full", "cancelled_beside_result"])
def test_checks_lighten_after_strain_and_recover_by_themselves(rig, fault):
    rig.add_trouble()
    rig.check()
    for spell in (1, 2, 4, 8, 8):
        rig.instance.faults.inject(fault, when=grouped_by("queue,processed"))
        assert rig.check().failure
        for _ in range(spell):
            rig.restart(rig.memory)
            snapshot = rig.check()
            assert (snapshot.failure, snapshot.unknown, len(snapshot.problems)) == (None, LEFT_OUT, 1)
            assert not any(map(asks_created, rig.asked))
    assert rig.check().complete


@pytest.mark.parametrize("form", ["error_beside_result", "broken_json", "500"])
def test_a_backlog_too_heavy_for_one_query_is_read_a_day_at_a_time(rig, form):
    rig.add_trouble()
    rig.add(*(event(state="processed", created=NOW - HOUR - n * 600) for n in range(7 * 144)))
    rig.add(
        *(event(state="queued.1", created=NOW - days * DAY) for days in range(1, 10)), event(created=None)
    )
    rig.check()
    truth = rig.values()
    rig.switches.quota_rows, rig.switches.cancellation = 200, form

    assert rig.check().failure.kind == "cancelled"
    light = rig.check()
    assert light.failure is None
    assert light.requests <= 12
    assert [light.queue_values("default")[name] for name in ("backlog", "oldest_claim")] == [13, 9 * DAY]

    assert [rig.check().failure is None for _ in range(3)] == [False, True, True]
    assert rig.values() == truth
    assert not any(map(asks_whole_backlog, rig.asked))

    rig.switches.quota_rows = None
    rig.clock.advance(DAY)
    assert rig.check().complete
    assert any(map(asks_whole_backlog, rig.asked))


def rewrite(rig, when, change):
    """Replaces the result of each matching request with what `change` makes of it."""

    def answer(_request, run):
        return Reply(200, json.dumps({"result": change(json.loads(run().body)["result"])}).encode())

    rig.instance.faults.inject(answer, when=when, times=None)


def with_stats(**changes):
    return lambda groups: [group | {"stats": group["stats"] | changes} for group in groups]


@pytest.mark.parametrize("fields", ["queue,name,state", "queue,processed", "queue,name"])
@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda _: {"stats": {"count": "0"}}, id="an ungrouped zero"),
        pytest.param(lambda groups: groups * 3, id="repeated groups"),
        *(pytest.param(with_stats(count=count), id=count) for count in ("0", "-3", "1.5", "NaN")),
    ],
)
def test_a_well_formed_reply_that_cannot_be_true_is_unknown(rig, fields, change):
    rig.add_trouble()
    truth = rig.values()
    rewrite(rig, grouped_by(fields), change)
    snapshot = rig.check()
    assert snapshot.failure.kind == "bad_reply"
    assert all(value in (None, truth[name]) for name, value in snapshot.queue_values("default").items())


def test_a_total_duration_with_no_longest_one_is_unknown(rig):
    def lose_the_longest(groups):
        for group in groups:
            group["stats"]["max"]["processing_duration"] = ""
        return groups

    rig.add_trouble()
    rewrite(rig, lambda request: "sysparm_sum_fields" in request.params, lose_the_longest)
    assert "max_duration" in rig.check().unknown


def test_a_start_at_the_end_of_time_does_not_crash_the_check(rig):
    rig.add_trouble()
    rig.instance.update("sysevent", {"processed": "9999-12-31 23:59:59"}, name="broken")
    assert rig.check().queue_values("default")["errors"] == 1
