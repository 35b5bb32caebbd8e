"""The scrape example and the rules, under promtool."""

import pytest

from tests.support.deploy import DEPLOY, documents, run, spoil
from tests.support.programs import require

pytestmark = pytest.mark.slow

RULES = "sysevent-monitor.rules.yml"
ALERTS = [
    rule["alert"] for rule in documents((DEPLOY / "prometheus" / RULES).read_text())[0]["groups"][0]["rules"]
]


@pytest.fixture
def folder(deploy):
    return deploy / "prometheus"


def check_example(folder):
    run(require("promtool"), "check", "config", folder / "prometheus.yml")
    [scrape] = documents((folder / "prometheus.yml").read_text())[0]["scrape_configs"]
    assert f'job="{scrape["job_name"]}"' in (folder / RULES).read_text(), "the rules select another job"


def run_cases(folder):
    run(require("promtool"), "test", "rules", folder / "sysevent-monitor.rules.test.yml")


def test_the_example_loads_with_its_rules(folder):
    check_example(folder)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("static_configs", "static_config", "static_config"),
        ("name: sysevent-monitor", "name: x", "another job"),
    ],
)
def test_a_broken_example_does_not(folder, old, new, complaint):
    spoil(folder / "prometheus.yml", old, new)
    with pytest.raises(AssertionError, match=complaint):
        check_example(folder)


def test_the_rules_pass_their_cases(folder):
    run_cases(folder)


@pytest.mark.parametrize("alert", ALERTS)
def test_each_rule_has_a_case_that_needs_it(folder, alert):
    spoil(folder / RULES, f"alert: {alert}\n", "alert: Other\n")
    with pytest.raises(AssertionError, match=alert):
        run_cases(folder)


@pytest.mark.parametrize("merge", ["max", "min"])
def test_a_rule_that_fires_once_for_each_replica_fails_them(folder, merge):
    spoil(folder / RULES, f"{merge} without (instance, pod)", f"{merge} without (pod)")
    with pytest.raises(AssertionError, match="FAILED"):
        run_cases(folder)
