from dataclasses import replace

import pytest

from monitor.model.measures import QueueFacts
from monitor.model.snapshot import Failure, TableAnswer, TableGroup, failed_snapshot
from tests.support.rules import rules_from, snapshot, verdicts

DEFAULT = (("queue", "default"),)
DOWN = Failure("network", "The connection was refused.", "Check the address.")
JOBS = frozenset({"jobs", "jobs_failing", "jobs_missing"})
EVENTS = {
    "default/incident.a": {"backlog": 2, "oldest_wait": 60, "finished": 10, "errors": 5, "idle_for": 50},
    "default/incident.b": {"backlog": 3, "oldest_wait": 200, "finished": 30, "errors": 5, "idle_for": 9},
    "default/other": {"backlog": 100},
    "mail/incident.a": {"backlog": 7},
}


def holding(verdict, measure="backlog"):
    return {
        "/".join(value for _, value in finding.labels): finding.values[measure]
        for finding in verdict.findings
        if finding.holds
    }


def results(verdict):
    return [(finding.holds, finding.cleared) for finding in verdict.findings]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("by: queue", {"default": 105, "mail": 7, "quiet": 0}),
        ("by: []", {"": 112}),
        ("by: event", {"incident.a": 9, "incident.b": 3, "other": 100}),
        ("by: [event, queue], match: {event: '*.A'}", {"incident.a/default": 2, "incident.a/mail": 7}),
        ("match: {event: 'incident.*'}", {"default": 5, "mail": 7, "quiet": 0}),
        ("match: {queue: [MAIL, new]}", {"mail": 7, "new": 0}),
        ("exclude: {queue: 'q*'}", {"default": 105, "mail": 7}),
        ("by: [], exclude: {queue: mail, event: incident.a}", {"": 105}),
        ("by: [], exclude: [{queue: mail}, {event: incident.a}]", {"": 103}),
        ("by: [], exclude: {sn_instance: dev, queue: mail}", {"": 112}),
        ("by: [], exclude: {sn_instance: prod, queue: mail}", {"": 105}),
        ("by: [], match: {queue: 'none*'}", {"": 0}),
        ("by: [], labels: {team: ops}", {"ops": 112}),
    ],
)
def test_selecting_and_grouping(tmp_path, keys, expected):
    rules = rules_from(tmp_path, f"name: r, when: backlog >= 0, {keys}")
    assert holding(verdicts(rules, snapshot(EVENTS), known_queues=["quiet"])["r"]) == expected


def test_a_group_adds_counts_takes_worst_ages_and_works_out_ratios_again(tmp_path):
    rules = rules_from(tmp_path, "name: r, match: {event: 'incident.*'}, when: errors > 0 or backlog > 99")
    [finding] = verdicts(rules, snapshot(EVENTS))["r"].findings
    assert [finding.values[name] for name in ("oldest_wait", "idle_for", "error_ratio")] == [200, 9, 0.25]
    assert finding.grounds == {"errors"}
    assert finding.summary == "r in queue default: errors 10, backlog 5"


def test_queue_only_measures_combine_over_the_selected_queues(tmp_path):
    rules = rules_from(tmp_path, "name: r, by: [], exclude: {queue: c}, when: jobs > 0 and nodes == 2")
    facts = {name: QueueFacts(jobs=jobs) for name, jobs in (("a", 1), ("b", 2), ("c", 4))}
    assert holding(verdicts(rules, snapshot(facts=facts, nodes=2))["r"], "jobs") == {"": 3}


@pytest.mark.parametrize("keys", ["match: {sn_instance: 'PR*'}", "exclude: {sn_instance: dev}"])
def test_a_rule_for_other_instances_has_no_verdict(tmp_path, keys):
    rules = rules_from(tmp_path, f"name: r, when: backlog > 0, {keys}", "name: event_slow, enabled: no")
    assert "r" not in verdicts(rules, snapshot(), instance="dev")
    assert {"r", "event_slow"} & set(verdicts(rules, snapshot())) == {"r"}


@pytest.mark.parametrize("by", ["[]", "[event]", "[queue]", "[queue, event]"])
def test_an_expected_event_that_stops_fires_and_clears_when_it_is_back(tmp_path, by):
    rules = rules_from(tmp_path, f"name: r, by: {by}, match: {{event: Nightly.Sync}}, when: created == 0")
    [finding] = verdicts(rules, snapshot({"default/other": {"created": 5}}))["r"].findings
    assert finding.holds
    back = snapshot({"default/nightly.sync": {"created": 1}})
    assert results(verdicts(rules, back, open_alerts={"r": {finding.labels: finding.grounds}})["r"]) == [
        (False, True)
    ]


@pytest.mark.parametrize(("queues", "missing"), [("[a, b]", {"e/b": 0}), ("'*'", {})])
def test_an_expected_event_is_missed_in_each_queue_that_the_rule_names(tmp_path, queues, missing):
    keys = f"by: [queue, event], match: {{queue: {queues}, event: e}}, when: created == 0"
    rules = rules_from(tmp_path, f"name: r, {keys}")
    assert holding(verdicts(rules, snapshot({"a/e": {"created": 1}}))["r"]) == missing


def test_an_open_alert_that_the_snapshot_does_not_mention_is_judged_on_zeros(tmp_path):
    labels = (("event", "gone"), ("queue", "old"))
    open_alerts = {"event_errors": {labels: frozenset({"errors"})}}
    [finding] = verdicts(rules_from(tmp_path), snapshot(), open_alerts=open_alerts)["event_errors"].findings
    assert (finding.labels, finding.cleared, finding.values["error_ratio"]) == (labels, True, 0)


@pytest.mark.parametrize("change", ["exclude: {queue: default}", "by: []", "by: event", "labels: {a: b}"])
def test_an_alert_that_its_rule_no_longer_covers_has_no_finding(tmp_path, change):
    rules = rules_from(tmp_path, f"name: queue_delayed, {change}")
    verdict = verdicts(rules, snapshot(), open_alerts={"queue_delayed": {DEFAULT: frozenset()}})
    assert (verdict["queue_delayed"].findings, verdict["queue_delayed"].health) == ((), "ok")


def test_a_failed_read_leaves_every_rule_and_open_alert_unknown(tmp_path):
    rules = rules_from(tmp_path, "name: t, table: incident, by: state, when: count > 1")
    open_alerts = {
        "queue_delayed": {DEFAULT: frozenset()},
        "event_slow": {(("event", "e"), ("queue", "q")): frozenset()},
        "t": {(("state", "1"),): frozenset()},
        "rule_broken": {(("rule", "t"),): frozenset()},
    }
    found = verdicts(rules, failed_snapshot(0, 900, DOWN), open_alerts=open_alerts)
    assert {name: results(found[name]) for name in open_alerts} == {
        name: [(None, None)] for name in open_alerts
    }
    assert {each.health for each in found.values() if each.rule.kind != "monitor"} == {"unknown"}
    [finding] = found["instance_unreadable"].findings
    assert finding.summary == "Cannot read prod: The connection was refused. Check the address."


def test_a_rule_that_can_still_be_decided_acts(tmp_path):
    taken = snapshot({"default/e": {"oldest_wait": 400}}, unknown=frozenset({"late"}))
    found = verdicts(rules_from(tmp_path), taken, known_queues=["quiet"])
    assert results(found["queue_delayed"]) == [(True, False)]
    assert (found["queue_delayed"].health, found["queue_stalled"].health) == ("unknown", "ok")


@pytest.mark.parametrize(
    ("grounds", "expected"), [({"jobs_missing"}, (None, None)), ({"oldest_claim"}, (False, True))]
)
def test_an_absent_measure_is_false_unless_the_alert_fired_on_it(tmp_path, grounds, expected):
    rules, taken = rules_from(tmp_path), snapshot(absent=JOBS)
    calm = verdicts(rules, taken)["processor_down"]
    assert (calm.findings, calm.health) == ((), "ok")
    open_alerts = {"processor_down": {DEFAULT: frozenset(grounds)}}
    assert results(verdicts(rules, taken, open_alerts=open_alerts)["processor_down"]) == [expected]


def test_grounds_that_went_out_of_sight_are_kept(tmp_path):
    taken = snapshot({"default/e": {"oldest_claim": 1000}}, absent=JOBS)
    open_alerts = {"processor_down": {DEFAULT: frozenset({"jobs_missing"})}}
    [finding] = verdicts(rules_from(tmp_path), taken, open_alerts=open_alerts)["processor_down"].findings
    assert finding.grounds == {"jobs_missing", "oldest_claim", "longest_wait", "max_delay"}
    assert finding.summary == "Queue default has a processor down: a claimed event untouched for 16m 40s"


@pytest.mark.parametrize(
    ("backlog", "unknown", "expected"),
    [(11, (), (True, False)), (5, (), (False, False)), (0, (), (False, True)), (0, ["late"], (False, None))],
)
def test_clear_when(tmp_path, backlog, unknown, expected):
    rules = rules_from(tmp_path, "name: r, when: backlog > 10, clear_when: backlog == 0 and late == 0")
    taken = snapshot({"default/e": {"backlog": backlog}}, unknown=frozenset(unknown))
    assert results(verdicts(rules, taken, open_alerts={"r": {DEFAULT: frozenset()}})["r"]) == [expected]


def test_worst_is_the_highest_or_for_a_falling_measure_the_lowest(tmp_path):
    rules = rules_from(tmp_path, "name: r, when: backlog > 999 and finished < 1 and jobs > 0")
    verdict = verdicts(rules, snapshot(EVENTS, absent=JOBS))["r"]
    assert verdict.worst == {"backlog": 105, "finished": 0, "jobs": None}


def test_a_summary_reads_in_human_units_and_still_does_sums(tmp_path):
    summary = "{{ backlog }} in {{ queue }} on {{ sn_instance }}: {{ oldest_wait }}, {{ oldest_wait // 60 }}"
    rules = rules_from(tmp_path, f"name: r, when: backlog > 99, summary: '{summary}, {{{{ error_ratio }}}}'")
    [finding] = verdicts(rules, snapshot(EVENTS))["r"].findings
    assert finding.summary == "105 in default on prod: 3m 20s, 3.0, 25%"


def test_a_summary_that_fails_keeps_the_alert_and_raises_rule_broken(tmp_path):
    rules = rules_from(tmp_path, "name: r, by: [], when: backlog > 0, summary: '{{ backlog / late }}'")
    found = verdicts(rules, snapshot(EVENTS))
    assert [each.summary for each in found["r"].findings] == ["r in prod: backlog 112"]
    [broken] = found["rule_broken"].findings
    assert broken.labels == (("rule", "r"),)
    assert "division by zero" in broken.summary
    mended = verdicts(rules, snapshot(), open_alerts={"rule_broken": {broken.labels: frozenset()}})
    assert results(mended["rule_broken"]) == [(False, True)]


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ({"failure": DOWN}, (True, False)),
        ({"unknown": frozenset({"late"})}, (None, None)),
        ({}, (False, True)),
    ],
)
def test_instance_unreadable(tmp_path, state, expected):
    open_alerts = {"instance_unreadable": {(): frozenset()}}
    verdict = verdicts(rules_from(tmp_path), snapshot(**state), open_alerts=open_alerts)[
        "instance_unreadable"
    ]
    assert results(verdict) == [expected]
    assert (verdict.rule.severity, verdict.rule.pending_for, verdict.rule.repeat) == ("critical", 1, 14400)


def answered(rules, *groups, failure=None, **rest):
    [question] = rules.questions("prod")
    return snapshot(
        tables=(TableAnswer(question, tuple(TableGroup(*each) for each in groups), failure),), **rest
    )


def test_table_groups_fire_and_count_zero_once_they_vanish(tmp_path):
    rules = rules_from(tmp_path, "name: t, table: ecc_queue, by: agent.name, when: count > 5 or min(n) < 1")
    taken = answered(rules, (("a",), {"count": 6, "min(n)": None}), (("b",), {"count": 5, "min(n)": 1}))
    [finding] = verdicts(rules, taken)["t"].findings
    assert finding.labels == (("agent_name", "a"),)
    assert finding.summary == "t in table ecc_queue, agent_name a: count 6, min(n) no value"
    open_alerts = {"t": {finding.labels: frozenset({"count", "min(n)"})}}
    [finding] = verdicts(rules, answered(rules), open_alerts=open_alerts)["t"].findings
    assert (finding.cleared, finding.values["count"]) == (True, 0)


def test_a_table_with_no_rows_is_judged_and_rules_share_an_answer(tmp_path):
    rules = rules_from(tmp_path, "name: t, table: x, when: count == 0", "name: u, table: x, when: count > 1")
    found = verdicts(rules, answered(rules))
    assert (holding(found["t"], "count"), found["u"].health) == ({"": 0}, "ok")


@pytest.mark.parametrize("of_the_check", [None, DOWN, Failure("forbidden", "No role.")])
@pytest.mark.parametrize("own", ["unasked", None, DOWN, Failure("missing", "No such field.")])
def test_a_table_rule_whose_query_failed_always_raises_an_alert(tmp_path, of_the_check, own):
    rules = rules_from(tmp_path, "name: t, table: x, when: count == 0")
    # With no failure of its own, the answer lacks its figures, and evaluation raises.
    taken = snapshot() if own == "unasked" else answered(rules, ((), {}), failure=own)
    found = verdicts(rules, replace(taken, failure=of_the_check), open_alerts={"t": {(): frozenset()}})
    assert results(found["t"]) == [(None, None)]
    broken = own != "unasked" and (of_the_check is None or own != DOWN)
    assert found["t"].health == ("broken" if broken else "unknown")
    assert bool(found["rule_broken"].findings) == broken
    assert bool(found["instance_unreadable"].findings) == (of_the_check is not None)
