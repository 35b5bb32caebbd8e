"""The built-in rules and the examples pass the YAML tests that ship with them."""

import pytest

from monitor.analysis.rule_tests import find_tests, load_tests
from monitor.config.settings import Settings
from monitor.rules.loading import load_rules
from monitor.util.resources import RULES


@pytest.mark.parametrize("path", find_tests([RULES]), ids=lambda path: path.name)
def test_yaml_tests_pass(path):
    tests = load_tests([path], lambda: pytest.fail("a shipped test names its rule files"))
    assert [str(problem) for test in tests for problem in test.run()] == []


def test_the_examples_load_together_without_a_warning_and_each_is_seen_to_fire():
    rule_set = load_rules(Settings(rules=[RULES / "examples"]))
    assert (rule_set.warnings, rule_set.disabled) == ((), ())
    tests = load_tests(find_tests([RULES]), lambda: rule_set)
    fired = {alert.rule for test in tests for check in test.case.checks for alert in check.firing}
    assert {rule.name for rule in rule_set.rules} - fired == {"rule_broken"}
