from dataclasses import replace

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from monitor.alerts.lifecycle import RULE_CHANGED, RULE_REMOVED, advance
from monitor.rules.evaluation import Finding, Verdict
from monitor.rules.rule import Rule

SLOT = 900
RULE = Rule(name="late", watches=("backlog",))


def finding(holds, queue="default", *, cleared=..., **values):
    if cleared is ...:
        cleared = None if holds is None else not holds
    return Finding(labels=(("queue", queue),), holds=holds, cleared=cleared, values=values)


def step(alerts, slot, *findings, rule=RULE, **options):
    still_open = [alert for alert in alerts if alert.state != "resolved"]
    return advance(still_open, [Verdict(rule=rule, findings=findings)], instance="prod", slot=slot, **options)


def states(rule, *results):
    alerts, seen = [], []
    for number, each in enumerate(results):
        alerts = step(alerts, number * SLOT, each if isinstance(each, Finding) else finding(each), rule=rule)
        seen.append(alerts[0].state if alerts else None)
    return seen


@pytest.mark.parametrize(
    ("timers", "results", "expected"),
    [
        ({}, [False, True, False], [None, "firing", "resolved"]),
        ({"pending_for": 1}, [True, True], ["pending", "firing"]),
        ({"pending_for": SLOT}, [True, True], ["pending", "firing"]),
        ({"pending_for": SLOT + 1}, [True, True, True], ["pending", "pending", "firing"]),
        ({"pending_for": SLOT}, [True, False, True], ["pending", None, "pending"]),
        ({"pending_for": SLOT}, [True, None, True], ["pending", "pending", "firing"]),
        ({}, [None, True, None, None], [None, "firing", "firing", "firing"]),
        ({"keep_firing_for": SLOT}, [True, False, False], ["firing", "firing", "resolved"]),
        ({"keep_firing_for": SLOT}, [True, False, True, False], ["firing"] * 4),
        ({"keep_firing_for": SLOT}, [True, False, None, False], ["firing", "firing", "firing", "resolved"]),
    ],
)
def test_timelines(timers, results, expected):
    assert states(replace(RULE, **timers), *results) == expected


def test_between_the_two_thresholds_an_alert_goes_on_firing_but_none_begins():
    between = finding(False, cleared=False)
    assert states(RULE, between, True, between, False) == [None, "firing", "firing", "resolved"]


def test_the_record_keeps_the_measures_at_firing_at_the_peak_and_at_the_end():
    rule, alerts = replace(RULE, falling=frozenset({"created"})), []
    for number, (holds, backlog, created) in enumerate(
        [(True, 5, 3), (True, 9, 1), (None, None, None), (False, 0, 8)]
    ):
        alerts = step(alerts, number * SLOT, finding(holds, backlog=backlog, created=created), rule=rule)
    [alert] = alerts
    assert alert.at_firing == {"backlog": 5, "created": 3}
    assert alert.at_peak == {"backlog": 9, "created": 1}
    assert alert.values == {"backlog": 0, "created": 8}
    assert (alert.fired_at, alert.resolved_at) == (0, 3 * SLOT)


def test_a_removed_rule_resolves_with_that_reason_but_only_for_the_newest_rules():
    firing = step([], 0, finding(True))
    assert advance(firing, [], instance="prod", slot=SLOT, may_retire=False) == firing
    [ended] = advance(firing, [], instance="prod", slot=SLOT)
    assert (ended.state, ended.resolution) == ("resolved", RULE_REMOVED)


def test_a_rule_that_no_longer_covers_a_queue_ends_its_alert_unless_the_rule_is_broken():
    firing = step([], 0, finding(True))
    assert step(firing, SLOT)[0].resolution == RULE_CHANGED
    assert (
        advance(firing, [Verdict(rule=RULE, findings=(), health="broken")], instance="prod", slot=SLOT)
        == firing
    )


def test_a_new_severity_ends_the_alert_and_fires_its_successor_at_once():
    slow = replace(RULE, pending_for=SLOT)
    firing = step(step([], 0, finding(True), rule=slow), SLOT, finding(True), rule=slow)
    old, new = step(firing, 2 * SLOT, finding(True), rule=replace(slow, severity="critical"))
    assert (old.state, old.severity, old.resolution) == ("resolved", "warning", RULE_CHANGED)
    assert (new.state, new.severity, new.fired_at) == ("firing", "critical", 2 * SLOT)


class PrometheusRules(RuleBasedStateMachine):
    """The expected state is worked out from the whole history of results, with no timers to share a fault."""

    @initialize(hold=st.sampled_from([0, 1, 900, 901, 2700]), keep=st.sampled_from([0, 1, 900, 1800]))
    def begin(self, hold, keep):
        self.rule = replace(RULE, pending_for=hold, keep_firing_for=keep)
        self.slot, self.alerts = 0, []
        self.history = {"a": [], "b": []}  # the known results since each queue's alert began

    @rule(slots=st.integers(0, 3), results=st.tuples(*[st.sampled_from([True, False, None])] * 2))
    def check(self, slots, results):
        self.slot += slots * SLOT  # none: a retry; several: missed slots
        findings = [finding(result, queue) for queue, result in zip("ab", results, strict=True)]
        self.alerts = step(self.alerts, self.slot, *findings, rule=self.rule)
        for queue, result in zip("ab", results, strict=True):
            if self.expected(queue)[0] in (None, "resolved"):
                self.history[queue] = []
            if result is not None:
                self.history[queue].append((self.slot, result))

    def expected(self, queue):
        history = self.history[queue]
        fired = [at for at, holds in history if holds and at - history[0][0] >= self.rule.pending_for]
        if not fired:
            return ("pending" if history and history[-1][1] else None), None
        last_true = max(index for index, (_, holds) in enumerate(history) if holds)
        calm = [at for at, _ in history[last_true + 1 :]]
        return "resolved" if calm and calm[-1] - calm[0] >= self.rule.keep_firing_for else "firing", fired[0]

    @invariant()
    def alerts_are_as_expected(self):
        for queue in "ab":
            found = [(alert.state, alert.fired_at) for alert in self.alerts if alert.labels["queue"] == queue]
            assert (found or [(None, None)]) == [self.expected(queue)]


TestPrometheusRules = PrometheusRules.TestCase
TestPrometheusRules.settings = settings(max_examples=150, stateful_step_count=25)
