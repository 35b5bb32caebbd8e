import os
import subprocess
import sys

import pytest

from monitor.config.settings import Settings
from monitor.model.snapshot import TableQuestion
from monitor.rules import loading
from monitor.rules.loading import load_rules
from monitor.util.problems import InputError
from tests.support.rules import rules_from

FIVE = ["queue_stalled", "queue_delayed", "processor_down", "event_errors", "event_slow"]
HOOK = {"hook": {"type": "webhook", "url": "https://example.com/hook"}}
MAIL = {"ops": {"type": "email", "host": "example.com", "from": "a@example.com", "to": ["b@example.com"]}}


def write(folder, name, *entries):
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("rules:\n" + "".join(f"  - {{{entry}}}\n" for entry in entries))
    return path


def test_the_built_in_rules_and_their_reminders():
    rules = load_rules(Settings()).rules
    assert [rule.name for rule in rules] == [*FIVE, "instance_unreadable", "rule_broken"]
    assert [rule.repeat / 3600 for rule in rules] == [4, 24, 24, 24, 24, 4, 24]
    assert {str(place) for rule in rules for place in rule.origins} == {"built-in"}


def test_a_built_in_name_changes_only_the_keys_given(tmp_path):
    rules = rules_from(
        tmp_path,
        "name: Processor_Down, severity: CRITICAL, notify: OPS, watch_list: a@example.com",
        "name: event_slow, enabled: false",
        "name: instance_unreadable, for: 30m, notify: []",
        channels=MAIL,
    )
    rule, before = rules.get("processor_down"), load_rules(Settings()).get("processor_down")
    assert (rule.severity, rule.repeat, rule.notify) == ("critical", 14400, ("ops",))
    assert (rule.when, rule.summary, rule.pending_for) == (before.when, before.summary, 900)
    assert list(map(str, rule.origins)) == ["built-in", f"{tmp_path / 'rules.yaml'}:2"]
    assert [each.name for each in rules.disabled] == ["event_slow"]
    own = rules.get("instance_unreadable")
    assert (own.severity, own.pending_for, own.notify) == ("critical", 1800, ())


@pytest.mark.parametrize(
    ("change", "kept"),
    [
        ("when: oldest_wait > 9m", True),
        ("when: errors > 1", False),
        ("by: []", False),
        ("by: [queue, event]", False),
    ],
)
def test_a_built_in_summary_is_dropped_once_it_would_mislead(tmp_path, change, kept):
    assert bool(rules_from(tmp_path, f"name: queue_delayed, {change}").get("queue_delayed").summary) is kept


@pytest.mark.parametrize(
    ("marked", "said"),
    [
        ("name: r, ^wehn: backlog > 1", "Did you mean `when`?"),
        ("name: ^queue_delyed, for: 5m", "Did you mean the built-in `queue_delayed`?"),
        ("name: r, when: 'backlog > 1 and oldest_wait > ^5'", "needs a unit"),
        ("name: r, when: backlog > 1, clear_when: ^baclog < 1", "Did you mean `backlog`?"),
        ("name: r, by: [queue, event], when: ^jobs > 1", "does not exist for single events"),
        ("name: r, exclude: {event: a}, when: ^max_delay > 1m", "does not exist for single events"),
        ("name: ^processor_down, match: {event: a}", "does not exist for single events"),
        ("name: r, when: late > 1, by: [queue, ^evnt]", "Did you mean `event`?"),
        ("name: r, when: late > 1, labels: {^severity: x}", "sets itself"),
        ("name: r, when: late > 1, labels: {^sn_instance: x}", "sets itself"),
        ("name: r, when: late > 1, labels: {^my-team: x}", "not a label name"),
        ("name: r, when: late > 1, labels: {^queue: x}", "already has the label"),
        ("name: r, when: late > 1, notify: [hook, ^hok]", "Did you mean `hook`?"),
        ("name: r, when: late > 1, ^watch_list: a@example.com", "needs an email channel"),
        ("name: r, when: late > 1, repeat: ^0", "greater than 0"),
        ("name: r, when: late > 1, runbook_url: ^wiki/page", "not a web address"),
        ("name: r, when: late > 1, summary: '{% if late > 999 %}{{ ^baclog }}{% endif %}'", "`backlog`?"),
        ("name: r, when: late > 1, summary: 'the event {{ ^event }}'", "Add `event` to `by`"),
        ("name: r, when: late > 1, summary: '{{ late | ^nmber }}'", "No filter named"),
        ("name: r, when: late > 1, summary: '^{{ queue * 5000 }}'", "longer than 1,000"),
        ("name: r, when: late > 1, match: {event: ^\u201ca.*\u201d}", "curly quote"),
        ("name: r, when: late > 1, match: {event: ^a|b}", "not a regular expression"),
        ("name: r, when: late > 1, match: {event: [a, ^incident.%]}", "not a regular expression"),
        ("name: r, when: late > 1, exclude: {queue: ^a\\..*}", "not a regular expression"),
        ("name: r, when: backlog > ^1.000", "Did you mean 1000?"),
        ("name: r, when: error_ratio > ^1", "Did you mean 1%?"),
        ("name: r, when: late > 1 ^for 5m", "a key of the rule"),
        ("name: r, when: ^oldest wait > 5m", "Did you mean `oldest_wait`?"),
        ("name: r, when: late > 1, ^within: 1h", "belongs to a table rule"),
        ("name: r, table: ^ECC Queue, when: count > 1", "not a table's"),
        ("name: r, table: t, when: count > 1, by: [^severity]", "sets itself"),
        ("name: r, table: t, when: count > 1, match: {^queue: a}", "no `queue` to match"),
        ("name: r, table: t, when: count > 1, query: ^state==ready", "no operator"),
        ("name: r, table: t, when: count > 1, query: '^/u_list.do?sysparm_query=a=1'", "Write `table: u`"),
        ("name: r, table: sysevent, when: count > 1, by: ^parm1", "can hold secrets"),
        ("name: r, table: sysevent, when: ^max(parm2) > 1", "can hold secrets"),
        ("name: queue_delayed, ^table: incident", "cannot become a table rule"),
        ("name: rule_broken, ^when: late > 1", "raises about itself"),
        ("name: instance_unreadable, exclude: {^queue: a}", "Only `sn_instance`"),
    ],
)
def test_a_mistake_is_one_problem_with_a_caret_and_a_mend(tmp_path, marked, said):
    with pytest.raises(InputError) as caught:
        rules_from(tmp_path, marked.replace("^", ""), channels=HOOK)
    [problem] = caught.value.problems
    assert said in str(problem)
    assert (problem.place.line, problem.place.column) == (2, len("  - {") + marked.index("^") + 1)


def test_every_broken_rule_is_reported_at_once(tmp_path):
    write(tmp_path, "a.yaml", "name: a, severity: high, when: lat > 1", "name: b, when: late > 1m")
    write(tmp_path, "b.yaml", "name: B, when: late >")
    (tmp_path / "c.yaml").write_text("rules: [")
    (tmp_path / "d.yaml").write_text("- name: d\n")
    with pytest.raises(InputError) as caught:
        load_rules(Settings(rules=[tmp_path, tmp_path / "nowhere"]))
    places = [str(problem.place).removeprefix(f"{tmp_path}/") for problem in caught.value.problems]
    assert places == ["a.yaml:2", "a.yaml:3", "b.yaml:2", "c.yaml:1", "d.yaml:1", "nowhere"]
    assert f"given twice: also at {tmp_path}/a.yaml:3" in str(caught.value)


def test_two_files_may_change_a_built_in_but_not_differ_over_a_key(tmp_path):
    write(tmp_path, "a.yaml", "name: queue_delayed, for: 5m")
    write(tmp_path, "b.yaml", "name: queue_delayed, severity: info")
    rule = load_rules(Settings(rules=[tmp_path])).get("queue_delayed")
    assert (rule.pending_for, rule.severity, len(rule.origins)) == (300, "info", 3)
    write(tmp_path, "c.yaml", "name: queue_delayed, for: 6m")
    with pytest.raises(InputError, match="`for` of `queue_delayed` is set twice"):
        load_rules(Settings(rules=[tmp_path]))


def test_a_folder_is_read_in_name_order_without_what_is_hidden_or_a_test(tmp_path):
    for name in ("B.YML", "a.yaml", "sub/d.yaml", "..2026_12/c.yaml", ".x.yaml", "x_test.yaml", "x.yaml.bak"):
        write(tmp_path, name, f"name: '{name}', when: late > 1")
    (tmp_path / "..data").symlink_to("..2026_12")
    (tmp_path / "c.yaml").symlink_to("..data/c.yaml")
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    (tmp_path / "empty.yaml").write_text("# nothing yet\n---\nrules:\n")
    rules = load_rules(Settings(rules=[tmp_path, tmp_path / "a.yaml"])).rules
    assert [rule.name for rule in rules[7:]] == ["a.yaml", "B.YML", "..2026_12/c.yaml", "sub/d.yaml"]


def test_rules_in_a_file_named_like_a_test_get_a_warning(tmp_path):
    write(tmp_path, "smoke_test.yaml", "name: smoke, when: late > 1")
    (tmp_path / "real_test.yaml").write_text("tests: [{name: a, rules: smoke, checks: {}}]")
    [warning] = load_rules(Settings(rules=[tmp_path])).warnings
    assert "smoke_test.yaml: These rules are not in force" in str(warning)


def test_extra_files_replace_or_change_the_rules_in_force(tmp_path):
    in_force = write(tmp_path, "a.yaml", "name: a, when: late > 1, for: 5m", "name: b, when: late > 1")
    extra = write(tmp_path, "b.yaml", "name: a, when: late > 2", "name: b, for: 1m")
    rules = load_rules(Settings(rules=[in_force]), [in_force, extra]).rules
    assert [(rule.condition, rule.pending_for) for rule in rules[7:]] == [("late > 2", 0), ("late > 1", 60)]


def test_equal_questions_are_asked_once_and_only_where_a_rule_applies(tmp_path):
    rules = rules_from(
        tmp_path,
        "name: a, table: T, query: x=1, when: count > 1, summary: '{{ oldest }}'",
        "name: b, table: t, query: ' x=1', when: oldest > 1m and count > 0",
        "name: c, table: u, by: f, within: 1h, when: max(n) > 1, match: {sn_instance: dev}",
        "name: d, table: v, when: count > 1, enabled: false",
    )
    shared = TableQuestion(table="t", query="x=1", figures=("count", "oldest"))
    assert rules.questions("prod") == (shared,)
    only_dev = TableQuestion(table="u", by=("f",), within=3600, figures=("count", "max(n)"))
    assert rules.questions("dev") == (shared, only_dev)


def test_the_digest_follows_content_and_not_path_or_process(tmp_path):
    entry = "name: r, when: late < 1 or errors < 1, labels: {a: b, c: d}, summary: '{{ late }}{{ queue }}'"
    path = write(tmp_path, "elsewhere/x.yaml", entry)
    script = (
        "import sys; from monitor.rules.loading import *; from pathlib import Path;"
        "print(load_files([Path(sys.argv[1])]).checksum)"
    )
    environment = {**os.environ, "PYTHONHASHSEED": "1"}
    other = subprocess.run(
        [sys.executable, "-c", script, path], env=environment, capture_output=True, text=True
    )
    assert rules_from(tmp_path, entry).checksum == other.stdout.strip()
    changes = [
        "for: 1m",
        "enabled: no",
        "exclude: {queue: a}",
        "clear_when: late > 5",
        "repeat: 1h",
        "notify: []",
    ]
    entries = [entry, entry.replace("queue", "errors"), *(f"{entry}, {change}" for change in changes)]
    assert len({rules_from(tmp_path, each).checksum for each in entries}) == len(entries)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ("match: {event: a}, when: created == 0", "use `by: []`"),
        ("when: idle_for > 15m", "never true"),
        ("when: late > 1, exclude: {sn_instance: prd}", "Did you mean `prod`?"),
        ("when: late > 1, match: {sn_instance: prd}", "Did you mean `prod`?"),
    ],
)
def test_what_is_probably_not_meant_is_a_warning(tmp_path, keys, said):
    prod = {"url": "https://example.com", "auth": {"type": "basic", "username": "u", "password": "p"}}
    [warning] = rules_from(tmp_path, f"name: r, {keys}", instances={"prod": prod}).warnings
    assert said in str(warning)


def test_too_many_rules_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "MAX_RULES", 1)
    assert rules_from(tmp_path, "name: a, when: late > 1").get("a")
    with pytest.raises(InputError, match="more rules than the limit of 1"):
        rules_from(tmp_path, "name: a, when: late > 1", "name: b, when: late > 1")


def test_a_file_as_people_type_it_reads_like_a_clean_one(tmp_path):
    clean = rules_from(
        tmp_path,
        "name: 通知の遅れ, severity: critical, by: [queue, event], match: {event: 'a.*'}, for: 5m,"
        " when: late > 1, labels: {at: '22:00', ok: 'no'}",
    )
    typed = tmp_path / "typed.yml"
    typed.write_text(
        "Rules:\n  Name: 通知の遅れ\n  Severity: Critical\n  By: Event, Queue\n  Match:\n    event: a.＊\n"
        "  exclude:\n  For: 5 minutes\n  when: late　>  1\n  labels:\n    ok: no\n    at: 22:00\n",
        encoding="utf-16",
        newline="\r\n",
    )
    assert load_rules(Settings(rules=[typed])).checksum == clean.checksum


def test_pasted_text_loses_its_invisible_spaces_but_keeps_its_emoji(tmp_path):
    team = "\U0001f469\u200d\U0001f4bb"
    entry = f"name: r, when: late > 1, match: {{queue: mail\u200b}}, labels: {{team: {team}}}"
    rule = rules_from(tmp_path, entry).get("r")
    assert (rule.selection.match.queue, rule.labels) == (("mail",), {"team": team})


@pytest.mark.parametrize(
    ("written", "globs"),
    [("flow_[0,1]", ("flow_[0,1]",)), ("a, flow_[0,1]；b", ("a", "flow_[0,1]", "b")), ("{a,b}", ("a", "b"))],
)
def test_a_list_of_globs_is_not_split_between_brackets(tmp_path, written, globs):
    rule = rules_from(tmp_path, f"name: r, when: late > 1, match: {{queue: '{written}'}}").get("r")
    assert rule.selection.match.queue == globs


def test_durations_may_be_written_in_japanese(tmp_path):
    rule = rules_from(tmp_path, "name: r, when: oldest_wait > 1時間30分, for: ５分").get("r")
    assert (rule.when.root.other, rule.pending_for) == (5400, 300)


def test_a_configuration_among_the_rules_is_not_quoted(tmp_path):
    (tmp_path / "monitor.yaml").write_text("instances: {prod: {auth: {password: hunter2}}}")
    with pytest.raises(InputError, match="This is a configuration") as caught:
        load_rules(Settings(rules=[tmp_path]))
    assert "hunter2" not in str(caught.value)
