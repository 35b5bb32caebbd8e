import pytest

from monitor.analysis.rule_tests import load_tests
from monitor.config.settings import Settings
from monitor.rules.loading import load_rules
from monitor.util.problems import InputError

RULES = """\
rules:
  - {name: mine, when: backlog > 1, notify: [elsewhere], summary: "{{ backlog // (late or errors) }}"}
  - {name: rows, table: t, by: agent, when: count > 1 or max(n) > 5}
  - {name: derived, when: longest_wait > 2h or late_ratio > 50% and finished > 9 or utilization > 50%}
"""


def outcome(folder, checks, header="rule_files: r.yaml"):
    (folder / "r.yaml").write_text(RULES)
    path = folder / "r_test.yaml"
    path.write_text(f"{header}\ntests:\n  - name: t\n    checks: [{checks}]\n")
    [test] = load_tests([path], lambda: load_rules(Settings()))
    return "\n".join(map(str, test.run()))


@pytest.mark.parametrize(
    "checks",
    [
        "{measures: {backlog: 2, late: 1, oldest_wait: 1h}, firing: mine}",
        "{measures: {backlog: 2, late: 1}, firing: mine}, {unknown: backlog, times: 4, firing: mine}, {}",
        "{measures: {longest_wait: 3h}, firing: derived}, {measures: {oldest_wait: 3h}, firing: derived}, {}",
        "{measures: {late: 6, finished: 10}, firing: derived}, {measures: {late: 5, finished: 10}}",
        "{measures: {busy_time: 10m, jobs: 1}, firing: derived}, {measures: {busy_time: 10m, jobs: 2}}",
        "{tables: {rows: {agent: a, max(n): 6}}, firing: {rule: rows, labels: {agent: a}}}, {}",
        "{tables: {rows: [{agent: a, count: 2}, {agent: b, count: '1,000'}]},"
        " firing: [rows, {rule: rows, labels: {agent: a}}]}",
    ],
)
def test_passing(tmp_path, checks):
    assert outcome(tmp_path, checks) == ""


@pytest.mark.parametrize(
    ("checks", "said"),
    [
        ("{times: 2}, {firing: mine}", "At 30m, the alerts are not as expected"),
        ("{firing: mine}", "expected, but not firing: mine"),
        ("{pending: mine}", "expected, but not pending: mine"),
        ("{measures: {backlog: 2, late: 1}}", 'firing, but not expected: mine {queue: default} "2"'),
        ("{measures: {backlog: 2, late: 1}, firing: [mine, mine]}", "expected, but not firing"),
        ("{measures: {backlog: 2, late: 1}, firing: {rule: mine, summary: '3'}}", 'not firing: mine "3"'),
        ("{measures: {backlog: 2, late: 1}, firing: {rule: mine, labels: {queue: q}}}", "mine {queue: q}"),
        ("{measures: {backlog: 2}, firing: mine}", "not expected: rule_broken {rule: mine}"),
    ],
)
def test_failing(tmp_path, checks, said):
    assert said in outcome(tmp_path, checks)


def test_without_rule_files_every_rule_in_force_is_compared(tmp_path):
    assert "not expected: queue_delayed" in outcome(tmp_path, "{measures: {late: 10}}", header="")


@pytest.mark.parametrize(
    ("checks", "said"),
    [
        ("", "must have at least 1"),
        ("{firing: min}", "Did you mean `mine`?"),
        ("{measures: {baclog: 1}}", "Did you mean `backlog`?"),
        ("{measures: {oldest_wait: 5}}", "needs a unit"),
        ("{measures: {error_ratio: 5%}}", "Give errors and finished"),
        ("{measures: {utilization: 5%}}", "Give busy_time and jobs"),
        ("{measures: {oldest_wait: 2m, longest_wait: 1m}}", "cannot be less than `oldest_wait`"),
        ("{measures: {errors: 2, finished: 1}}", "cannot be more than `finished`"),
        ("{measures: [{backlog: 1}, {late: 1}]}", "given twice"),
        ("{unknown: lat}", "Did you mean `late`?"),
        ("{tables: {row: []}}", "Did you mean `rows`?"),
        ("{tables: {rows: {agnt: a}}}", "Did you mean `agent`?"),
        ("{tables: {rows: {count: many}}}", "not a value for count"),
        ("{tables: {rows: {count: ''}}}", "not a value for count"),
        ("{times: 10001}", "limit of 10,000"),
    ],
)
def test_a_mistake_in_a_test_is_bad_input(tmp_path, checks, said):
    with pytest.raises(InputError) as caught:
        outcome(tmp_path, checks)
    assert said in str(caught.value)
