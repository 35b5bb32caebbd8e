"""Each kind of bad reply on every request of a check: a measure is either right or not a number."""

import json
from dataclasses import replace
from itertools import product

import pytest

from monitor.config.settings import Settings
from monitor.incidents.step import State, step
from monitor.model.measures import MEASURES
from monitor.model.snapshot import TableQuestion
from monitor.queries.query import UNFINISHED
from monitor.rules.loading import load_files
from monitor.servicenow.verify.proofs import proven_time
from monitor.simulator.faults import Reply
from monitor.util.memory import Memory
from tests.support.reading import DAY, HOUR
from tests.support.simulator import NOW, event

pytestmark = pytest.mark.slow

# One for each error that can reach a check. The client's tests show which error each bad reply becomes.
OTHERS = (
    *("session_overflow", "rate_limited", "redirect", "invalid_table", "unauthenticated", "ip_rule"),
    *("url_too_long", "internal_error", "bad_gateway", "wrong_result_type", "bad_gzip", "connection_closed"),
)
LEFT_OUT = {"created", "late", "max_delay"}


def blanks(snapshot):
    return {name for name, value in snapshot.queue_values("default").items() if value is None}


RULES = load_files([])


def judged(snapshot, open_alerts=()):
    """A day later, so that no `keep_firing_for` hides a false recovery."""
    clearing = [replace(each, clearing_since=0) for each in open_alerts]
    state = State(instance="prod", alerts=clearing, next_id=100 + len(clearing))
    return step(state, snapshot, RULES, Settings(), 86400, 86400)[0].alerts


# These are also tried on a first check, which learns the instance, and on the Table API's way.
KINDS = ("api_acl", "cancelled_500", "null_result")
CASES = [(fault, "later") for fault in (*KINDS, *OTHERS)]
CASES += product(KINDS, ("first", "rows"))


@pytest.mark.parametrize(("fault", "check"), CASES)
def test_a_bad_reply_never_reads_as_a_number_nor_resolves_an_alert(rig, fault, check):
    rig.add_trouble()
    rig.switches.stats_refused = {"*"} if check == "rows" else set()
    rig.check()
    memory = Memory() if check == "first" else rig.memory
    rig.restart(memory.draft())
    good = rig.check()
    truth, open_alerts = good.queue_values("default"), judged(good)
    assert good.complete
    assert len(open_alerts) >= 3

    for nth in range(1, good.requests + 1):
        rig.restart(memory.draft())
        rig.instance.faults.clear()
        aim = rig.instance.faults.inject(fault, nth=nth)
        snapshot = rig.check()

        assert aim.hits
        assert not {n: v for n, v in snapshot.queue_values("default").items() if v not in (None, truth[n])}, (
            nth
        )
        still_open = {each.fingerprint for each in judged(snapshot, open_alerts) if each.state != "resolved"}
        assert still_open >= {each.fingerprint for each in open_alerts}
        assert snapshot.failure or not snapshot.unknown
        assert snapshot.failure or snapshot.problems or not blanks(snapshot)


def grouped_by(fields):
    return lambda request: request.params.get("sysparm_group_by") == fields


def asks_created(request):
    return request.api == "stats" and request.query.startswith("sys_created_on>=")


def asks_whole_backlog(request):
    return request.query == UNFINISHED


@pytest.mark.parametrize("fault", ["rate_limited", "semaphores_full", "cancelled_500", "bad_gateway"])
def test_an_instance_in_trouble_is_asked_no_more_and_what_was_learned_is_kept(rig, fault):
    rig.add_trouble()
    rig.instance.faults.inject(fault, when=asks_created)
    snapshot = rig.check(TableQuestion(table="ecc_queue"))
    assert rig.asked[-1].fault == fault
    assert snapshot.unknown == LEFT_OUT | {"jobs", "jobs_failing", "jobs_missing", "nodes"}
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


@pytest.mark.parametrize("fault", ["semaphores_full", "cancelled_beside_result", "unavailable", "bad_gzip"])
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
    rig.switches.quota_rows, rig.switches.cancellation = 300, form

    assert rig.check().failure.kind == "cancelled"
    light = rig.check()
    assert light.failure is None
    assert light.requests <= 12
    assert [light.queue_values("default")[name] for name in ("backlog", "oldest_claim")] == [13, 9 * DAY]

    assert rig.values() == truth
    rig.clock.advance(5 * HOUR)
    assert rig.values()["backlog"] == 14
    assert not any(map(asks_whole_backlog, rig.asked))

    rig.switches.quota_rows = None
    rig.clock.advance(DAY)
    assert rig.check().complete
    assert any(map(asks_whole_backlog, rig.asked))


def test_slow_replies_lighten_the_next_checks(rig):
    rig.add_trouble()
    rig.instance.before_request.append(lambda _: rig.clock.advance(55))
    checks = [rig.check() for _ in range(9)]
    assert [each.complete for each in checks] == [True, False, True, False, False, True, False, False, False]
    assert not any(each.failure for each in checks)


def test_retries_after_a_gateway_time_out_do_not_scan_the_whole_table(rig):
    rig.add_trouble()
    proven_time(rig.client, rig.clock)
    rig.instance.faults.inject(
        Reply(504), when=lambda request: request.query.startswith("stateNOT IN"), times=None
    )
    for _ in range(20):
        rig.clock.advance(180)
        assert rig.check().failure
    assert sum(map(asks_whole_backlog, rig.instance.requests)) == 1


def test_a_refinement_that_fails_keeps_its_estimate(rig):
    rig.add_trouble()
    truth = rig.values()
    rig.instance.faults.inject("field_acl", when=lambda request: "name=stuck" in request.query, times=None)
    snapshot = rig.check()
    assert (snapshot.complete, snapshot.method, snapshot.queue_values("default")) == (
        True,
        "aggregates",
        truth,
    )
    assert "estimate stands" in snapshot.problems[0]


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


def test_a_total_duration_with_no_longest_one_is_unknown_and_then_read_from_rows(rig):
    def lose_the_longest(groups):
        for group in groups:
            group["stats"]["max"]["processing_duration"] = ""
        return groups

    rig.add_trouble()
    rig.check()
    rewrite(rig, lambda request: "sysparm_sum_fields" in request.params, lose_the_longest)
    assert "max_duration" in rig.check().unknown
    again = rig.check()
    assert (again.method, again.queue_values("default")["max_duration"]) == ("rows", 90)


def test_a_start_at_the_end_of_time_does_not_crash_the_check(rig):
    rig.add_trouble()
    rig.instance.update("sysevent", {"processed": "9999-12-31 23:59:59"}, name="broken")
    assert rig.check().complete
