import pytest

from monitor.alerts.alert import Alert
from monitor.config.matchers import split_matchers, typed_matchers
from monitor.incidents.silences import covers


def read(text):
    return typed_matchers(split_matchers(text))


@pytest.mark.parametrize(
    ("text", "matchers"),
    [
        ("Rule=a rule=b instance=prod", {"alertname": ["a", "b"], "sn_instance": ["prod"]}),
        ("rule=team alertname=rule_broken", {"alertname": ["rule_broken"], "rule": ["team"]}),
        ("sn_instance=prod instance=abc", {"sn_instance": ["prod"], "instance": ["abc"]}),
        ("Cause=vendor.*,mail.[0,1]", {"cause": ["vendor.*", "mail.[0,1]"]}),
    ],
)
def test_labels_and_their_aliases(text, matchers):
    assert read(text) == matchers


@pytest.mark.parametrize(
    ("rule", "labels", "silenced"),
    [("rule_broken", {"rule": "team"}, True), ("rule_broken", {"rule": "other"}, False), ("team", {}, False)],
)
def test_one_broken_rule_can_be_silenced_alone(rule, labels, silenced):
    alert = Alert(instance="prod", rule=rule, labels=labels, severity="warning", state="firing", active_at=0)
    assert covers(read("alertname=rule_broken rule=team"), alert) is silenced
