import re

import pytest
import typer
from typer.testing import CliRunner

from monitor.cli.rules import import_rules
from monitor.config.load import load_settings
from monitor.model.snapshot import Snapshot
from monitor.rules.evaluation import evaluate
from monitor.rules.loading import load_rules
from monitor.servicenow.collect.tables import answer
from monitor.util.problems import InputError
from tests.support.connection import connect
from tests.support.simulator import NOW, PASSWORD, USERNAME

MAIL = "channels: {ops: {type: email, host: 127.0.0.1, from: m@example.com, to: [ops@example.com]}}\n"

app = typer.Typer()
app.command()(import_rules)


@pytest.fixture
def sn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with connect() as connection:
        connection.config = tmp_path / "monitor.yaml"
        login = f"{{url: '{connection.url}', auth: {{username: {USERNAME}, password: {PASSWORD}}}}}"
        connection.config.write_text(f"instances: {{prod: {login}, test: {login}}}\n{MAIL}")
        yield connection


def configure(sn, **columns):
    usual = {"category": "queue", "subcategory": "Errors", "table": "sysevent_queue_stats", "active": True}
    sn.instance.add("sysevent_alert_configuration", **usual | {"condition": "error_count>5^EQ"} | columns)


def run(*arguments):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False)


def imported(sn):
    """The result of the command, and the rules that load from what it printed."""
    result = run("--instance", "prod")
    assert result.exit_code == 0
    path = sn.config.with_name("native.yaml")
    path.write_text(result.stdout, encoding="utf-8")
    return result, load_rules(load_settings(sn.config), [path])


def test_an_instance_is_named_in_any_letter_case(sn):
    configure(sn)
    result = run("--instance", "PROD")
    assert (result.exit_code, re.findall(r"sn_instance: (\w+)", result.stdout)) == (0, ["prod"])


def test_an_imported_alert_fires_on_the_rows_that_its_condition_selects(sn):
    configure(sn, condition="error_count>5^NQqueue=text_index^max_duration>100^EQ")
    rows = [
        ("DEFAULT", 9, 0, 60),
        ("text_index", 0, 500, 60),
        ("calm", 0, 500, 60),
        ("recovered", 9, 0, 7200),
    ]
    for queue, errors, duration, age in rows:
        columns = {"queue": queue, "error_count": errors, "max_duration": duration, "interval_end": NOW - age}
        sn.instance.add("sysevent_queue_stats", **columns)
    _, rules = imported(sn)

    def judge():
        tables = answer(sn.client, sn.memory, rules.questions("prod"), sn.clock.now)
        snapshot = Snapshot(time=sn.clock.now, window=900, tables=tables)
        verdicts = evaluate(rules, snapshot, instance="prod", known_queues=(), open_alerts={})
        return next(verdict for verdict in verdicts if verdict.rule.name == "prod_native_queue_errors")

    assert {dict(f.labels)["queue"].lower() for f in judge().findings if f.holds} == {"default", "text_index"}
    assert rules.questions("test") == ()
    sn.clock.advance(7200)
    assert judge().health != "ok"


def test_watchers_become_addresses_and_the_rest_are_listed(sn):
    users = [
        sn.instance.add("sys_user", user_name="one", email="one@example.com", active=True),
        sn.instance.add("sys_user", user_name="left", email="left@example.com", active=False),
        sn.instance.add("sys_user", user_name="mute", active=True),
    ]
    configure(sn, watch_list=",".join([*users, "two@example.com", "gone", "not an@address"]))
    result, rules = imported(sn)
    assert [r.watch_list for r in rules.rules if r.question] == [("one@example.com", "two@example.com")]
    for words in ("left: the user is inactive", "mute: the user has no", "gone: no such", "not an@address"):
        assert words in result.stderr
        assert words in result.stdout


@pytest.mark.parametrize(
    ("switch", "value", "words"),
    [
        ("refused_tables", {"sys_user"}, "read ACL on sys_user"),
        ("missing_fields", {"sysevent_alert_configuration.watch_list"}, "no column watch_list"),
    ],
)
def test_a_watch_list_that_cannot_be_read_does_not_stop_the_import(sn, switch, value, words):
    configure(sn, watch_list=sn.instance.add("sys_user", email="one@example.com", active=True))
    setattr(sn.instance.switches, switch, value)
    result, rules = imported(sn)
    assert (words in result.stderr, len(rules.questions("prod"))) == (True, 1)


def test_without_an_email_channel_the_watch_list_is_a_comment(sn):
    sn.config.write_text(sn.config.read_text().replace(MAIL, ""))
    configure(sn, watch_list="one@example.com")
    result, _ = imported(sn)
    assert '# watch_list: ["one@example.com"]' in result.stdout
    assert "add an email channel" in result.stderr


def test_odd_configurations_load_or_are_listed(sn):
    odd = "queue={{ a }}: 'b' #c \u9045"
    configure(sn, active=False)
    configure(sn, category="handler", table="", subcategory="\u9045\u5ef6\nrules: \x1b[2J", condition=odd)
    configure(sn, category="other", table="ecc_queue", condition="state=error")
    configure(sn, condition="")
    configure(sn, condition="interval_endRELATIVEGT@day@ago@1")
    configure(sn, category="unheard of", table="")
    configure(sn, condition="error_count>50")
    result, rules = imported(sn)
    assert {(question.table, question.query) for question in rules.questions("prod")} == {
        ("sysevent_handler_stats", odd),
        ("ecc_queue", "state=error"),
        ("sysevent_queue_stats", "error_count>50"),
    }
    assert "Imported 4 rules" in result.stderr
    assert result.stderr.count("the whole alert") == 3
    assert "\x1b" not in result.output


def test_no_configurations_make_a_file_that_loads(sn):
    result, rules = imported(sn)
    assert (rules.questions("prod"), "read ACL" in result.stderr) == ((), True)


def test_every_instance_goes_into_a_new_file_and_none_is_overwritten(sn, tmp_path):
    configure(sn)
    assert run("--output", "rules.d/native.yaml").exit_code == 0
    path = tmp_path / "rules.d/native.yaml"
    rules, written = load_rules(load_settings(sn.config), [path]), path.read_text()
    assert len(rules.questions("prod")) == len(rules.questions("test")) == 1
    configure(sn, subcategory="Another")
    with pytest.raises(InputError, match="already exists"):
        run("--output", "rules.d/native.yaml")
    assert path.read_text() == written


@pytest.mark.parametrize(
    ("switch", "value"),
    [
        ("refused_tables", {"sysevent_alert_configuration"}),
        ("unreadable_fields", {"sysevent_alert_configuration.condition"}),
        ("hidden_rows", {"sysevent_alert_configuration": "active=true"}),
    ],
)
def test_configurations_that_cannot_be_read_write_nothing(sn, tmp_path, switch, value):
    configure(sn)
    setattr(sn.instance.switches, switch, value)
    result = run("--output", "native.yaml")
    assert (result.exit_code, "ACL" in result.stderr) == (3, True)
    assert not (tmp_path / "native.yaml").exists()


def test_an_unknown_instance(sn):
    with pytest.raises(InputError, match="prod"):
        run("--instance", "prdo")
