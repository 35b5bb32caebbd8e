import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from monitor.cli.rules import app
from monitor.util.problems import InputError

MINE = "rules:\n  - name: mine\n    match: {queue: '[bold]'}\n    when: backlog > 5\n    for: 30m\n"
TEST = "tests:\n  - name: waits\n    checks: {measures: {queue: '[bold]', backlog: 6}, %s: mine}\n"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("monitor.yaml").write_text("rules: rules.d\n")
    Path("rules.d").mkdir()
    Path("rules.d/mine.yaml").write_text(MINE + "  - {name: event_slow, enabled: false}\n")


def run(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def refusal(*arguments):
    with pytest.raises(InputError) as caught:
        run(*arguments)
    return str(caught.value)


def test_list_shows_each_rule_and_its_origin():
    rows = {line.split()[0]: " ".join(line.split()) for line in run("list").stdout.splitlines()}
    assert rows["mine"].startswith("mine warning queue backlog > 5; only queue [bold]; for 30m")
    assert rows["mine"].endswith("mine.yaml:2")
    assert "disabled" in rows["event_slow"]
    assert rows["queue_stalled"].endswith("except queue text_index built-in")


def test_list_as_json():
    rules = {rule["name"]: rule for rule in json.loads(run("list", "--json").stdout)}
    assert (rules["mine"]["for"], rules["mine"]["match"]) == (1800, {"queue": ["[bold]"]})
    assert (rules["mine"]["digest"], rules["queue_delayed"]["digest"]) == (False, True)
    assert (rules["event_slow"]["enabled"], rules["event_slow"]["origins"][0]) == (False, "built-in")


@pytest.mark.parametrize("files", [(), ("rules.d/mine.yaml",), ("rules.d",)])
def test_lint_passes(files):
    result = run("lint", *files)
    assert (result.exit_code, result.stdout) == (0, "7 rules, no errors.\n")


def test_lint_needs_no_configuration_and_warns():
    Path("monitor.yaml").unlink()
    Path("new.yaml").write_text("rules: {name: new, when: idle_for > 1h, notify: ops, watch_list: a@x.jp}")
    result = run("lint", "new.yaml")
    assert (result.exit_code, result.stdout) == (0, "8 rules, no errors, 1 warning.\n")
    assert result.stderr.startswith("Warning: new.yaml:1:")


def test_lint_takes_the_configuration_as_a_file_and_shows_its_warnings():
    Path("monitor.yaml").write_text("interval: 5s\n")
    result = run("lint", "monitor.yaml")
    assert result.stdout == "7 rules, no errors, 1 warning.\n"
    assert "`interval` is 5s" in result.stderr


def test_lint_goes_on_to_the_rules_when_the_configuration_is_broken():
    Path("monitor.yaml").write_text("intervl: 5m\n")
    Path("rules.d/new.yaml").write_text("rules: {name: new}")
    assert "has no `when`" in refusal("lint")


def test_lint_says_that_rules_in_a_test_file_are_not_in_force():
    Path("rules.d/smoke_test.yaml").write_text(MINE)
    assert "not in force" in refusal("lint")


def test_lint_shows_the_line_a_caret_and_the_mend():
    Path("new.yaml").write_text("rules:\n  - name: new\n    when: backlog > 1 and oldest_wait > 5\n")
    assert refusal("lint", "new.yaml") == (
        "new.yaml:3: `when`: oldest_wait is a duration, so 5 needs a unit.\n"
        "        when: backlog > 1 and oldest_wait > 5\n"
        "                                            ^\n"
        "  Write 5s, 5m or 5h."
    )


def test_lint_reports_rules_and_templates_together():
    Path("monitor.yaml").write_text("rules: rules.d\ntemplates: templates.d\n")
    Path("templates.d").mkdir()
    Path("templates.d/nonsense.j2").write_text("{% if %}")
    Path("rules.d/bad.yaml").write_text("rules: {name: bad}")
    said = refusal("lint")
    assert "bad.yaml:1" in said
    assert "nonsense.j2" in said


def test_lint_checks_a_named_file_even_when_the_configuration_is_broken():
    Path("monitor.yaml").write_text("intervl: 5m\n")
    Path("new.yaml").write_text("rules: {name: new}")
    said = refusal("lint", "new.yaml")
    assert "intervl" in said
    assert "has no `when`" in said


@pytest.mark.parametrize("files", [(), ("rules.d",), ("rules.d/mine.yaml",), ("rules.d/mine_test.yaml",)])
@pytest.mark.parametrize(("state", "status"), [("pending", 0), ("firing", 1)])
def test_tests_are_found_and_a_failure_is_status_1(files, state, status):
    Path("rules.d/mine_test.yaml").write_text(TEST % state)
    result = run("test", *files)
    assert result.exit_code == status
    assert result.stdout.endswith(f"{1 - status} passed, {status} failed.\n")


def test_finding_no_tests_is_not_a_pass():
    assert "No rule tests" in refusal("test")
    assert "does not exist" in refusal("test", "typo.yaml")
    assert "has no tests" in refusal("test", "rules.d/mine.yaml")
    Path("empty_test.yaml").touch()
    assert "no tests" in refusal("test", "empty_test.yaml")


def test_lint_says_where_a_key_that_is_not_indented_belongs():
    Path("new.yaml").write_text("rules:\n- name: new\n  when: late > 1\n  match:\n  queue: a\n")
    assert "It belongs under `match` or `exclude`" in refusal("lint", "new.yaml")


def test_backtest_takes_an_instance_in_any_letter_case():
    Path("monitor.yaml").write_text("instances: {prod: acme, test: acme-test}\n")
    assert run("backtest", "--instance", "PROD").exit_code == 3  # it is known, and has no history yet
    assert "There is no instance prd" in refusal("backtest", "--instance", "prd")
