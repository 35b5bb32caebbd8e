import json
import re

import pytest
import typer
from typer.testing import CliRunner

from monitor.cli.doctor import doctor
from monitor.model.explanation import TABLES
from monitor.servicenow.collect import optional
from monitor.simulator.faults import BAD_REPLIES
from monitor.simulator.wire import failure
from monitor.util.problems import InputError
from tests.support.reading import DAY, rigged
from tests.support.simulator import NOW, PASSWORD, USERNAME, event

pytestmark = pytest.mark.slow

SECRETS = ("sysevent.parm1", "sysevent.parm2", "sysevent.uri")
SCRIPTS = ("script", "condition_script")


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with rigged() as rig:
        rig.add_trouble()
        rig.add(*(event(state="processed", created=NOW - days * DAY) for days in range(2, 7)))
        for table in ("sysevent_alert_configuration", "sys_scope", *TABLES.values()):
            rig.instance.add(table)
        rig.switches.unreadable_fields |= {*SECRETS, *(f"sysevent_script_action.{each}" for each in SCRIPTS)}
        auth = f"{{type: basic, username: {USERNAME}, password: '{PASSWORD}'}}"
        (tmp_path / "monitor.yaml").write_text(f"instances:\n  prod: {{url: '{rig.url}', auth: {auth}}}\n")
        yield rig


def run(*arguments):
    app = typer.Typer()
    app.command()(doctor)
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def steps(result, outcome):
    (report,) = json.loads(result.stdout)["instances"]
    return {step["name"]: step for step in report["steps"] if step["outcome"] == outcome}


def test_a_sound_instance_is_ready_and_the_last_line_points_to_import(rig):
    result = run("--instance", "prod")
    assert result.exit_code == 0
    assert "Ready." in result.stdout
    assert result.stdout.rstrip().endswith("sysevent-monitor rules import")


def test_the_report_times_each_query_and_holds_no_secret(rig):
    result = run("--json")
    passed = steps(result, "ok")
    assert "3 due, and 2 finished in the last 15m" in passed["A check"]["detail"]
    assert all(passed[name]["seconds"] > 0 for name in ("Unfinished", "Finished", "Created", "Worst delay"))
    assert PASSWORD not in result.stdout


def test_the_database_is_tested_and_not_made(rig, tmp_path):
    assert "writable" in steps(run("--json"), "ok")["Database"]["detail"]
    assert [path.name for path in tmp_path.iterdir()] == ["monitor.yaml"]
    (tmp_path / "notes.db").write_text("not a database" * 100)
    with (tmp_path / "monitor.yaml").open("a") as config:
        config.write("database: notes.db\n")
    result = run("--json")
    assert (result.exit_code, list(steps(result, "failed"))) == (3, ["Database"])


def test_an_instance_behind_a_gateway_is_read_and_linked_through_it(rig, tmp_path):
    rig.switches.gateway_path = "/snow-gw"
    config = tmp_path / "monitor.yaml"
    config.write_text(config.read_text().replace(rig.url, f"{rig.url}/snow-gw"))
    link = steps(run("--json"), "warning")["queue_stalled"]["mend"]
    assert link.startswith(f"{rig.url}/snow-gw/sysevent_list.do?")


def test_a_refused_login_is_tried_once(rig):
    rig.instance.accounts.passwords[USERNAME] = "changed"
    result = run("--json")
    assert (result.exit_code, list(steps(result, "failed")), rig.instance.request_count) == (3, ["Login"], 1)


@pytest.mark.parametrize(
    ("switch", "value", "step", "words"),
    [
        ("refused_tables", {"sysevent"}, "sysevent", "read ACL"),
        ("blind_tables", {"sysevent"}, "sysevent", "sees no rows"),
        ("unreadable_fields", {"sysevent.state"}, "sysevent", "sysevent.state"),
        ("date_header_offset", 600, "sysevent", "proxy"),  # and this machine's clock is not the instance's
    ],
)
def test_a_failure_names_its_step_and_its_mend(rig, switch, value, step, words):
    setattr(rig.switches, switch, value)
    result = run("--json")
    failed = steps(result, "failed")
    assert (result.exit_code, list(failed)) == (3, [step])
    assert words in f"{failed[step]['detail']} {failed[step]['mend']}"


def test_a_cancelled_query_is_a_failure(rig):
    rig.instance.faults.inject("cancelled_500", when=lambda each: "stateNOT IN" in each.query, times=None)
    result = run("--json")
    assert result.exit_code == 3
    assert "cancelled" in str(steps(result, "failed"))


@pytest.mark.parametrize(
    ("switches", "step", "instead"),
    [
        ({"stats_refused": {"sysevent"}}, "Aggregate API", "through the Table API"),
        ({"literal_zone": "Asia/Tokyo"}, "Times in queries", "UTC+09:00"),
        ({"min_max_zone": "Asia/Tokyo"}, "Times in aggregates", "UTC+09:00"),
        ({"unreadable_fields": {"sysevent.processing_duration"}}, "Columns", "processing_duration"),
        ({"query_range": {"sysevent.process_on": "dropped"}}, "process_on", "query_range"),
        (
            {"hidden_rows": {"sysevent": "name=stuck"}, "stats_on_hidden_rows": "filtered"},
            "Hidden rows",
            "ACL",
        ),
    ],
)
def test_a_false_assumption_only_warns_and_says_what_is_done_instead(rig, switches, step, instead):
    assert step not in steps(run("--json"), "warning")
    for switch, value in switches.items():
        setattr(rig.switches, switch, value)
    result = run("--json")
    warning = steps(result, "warning")[step]
    assert (result.exit_code, warning["detail"][:6]) == (0, "False:")
    assert instead in f"{warning['detail']} {warning['mend']}"


def test_it_does_not_say_that_nothing_would_fire_while_a_rule_cannot(rig):
    rig.instance.delete("sysevent", name="stuck")
    rig.switches.unreadable_fields |= {"sysevent.processing_duration"}
    warned = steps(run("--json"), "warning")
    assert warned["event_slow"]["detail"] == "It cannot fire, since it lacks max_duration."
    assert warned["Alerts"]["detail"] == "No rule matches, but some could not be judged."


def test_each_table_rule_of_the_instance_is_tried(rig, tmp_path):
    rig.instance.add("ecc_queue", state="ready")
    rules = [
        {"name": "sound", "table": "ecc_queue", "query": "state=ready"},
        {"name": "misspelt", "table": "ecc_queue", "query": "stat=ready"},
        {"name": "unseen", "table": "sys_email"},
        {"name": "elsewhere", "table": "nothing", "exclude": {"sn_instance": "prod"}},
    ]
    (tmp_path / "mine.yaml").write_text(json.dumps({"rules": [r | {"when": "count > 9"} for r in rules]}))
    with (tmp_path / "monitor.yaml").open("a") as config:
        config.write("rules: mine.yaml\n")
    result = run("--json")
    assert (result.exit_code, list(steps(result, "failed"))) == (3, ["misspelt"])
    assert "no rows at all in sys_email" in steps(result, "warning")["unseen"]["detail"]
    assert "Some rows match" in steps(result, "ok")["sound"]["detail"]


def test_optional_tables_only_warn(rig):
    lacking = {"sys_trigger", "sysevent_alert_configuration", "sys_scope", *TABLES.values()}
    rig.switches.refused_tables |= lacking
    warned = steps(run("--json"), "warning")
    assert {name for name, step in warned.items() if step["section"] == "Optional tables"} == lacking
    result = run()
    assert result.exit_code == 0
    assert "sysevent-monitor rules import" not in result.stdout


def test_an_optional_table_is_sampled_once(rig):
    run("--json")
    for table in ("sysevent_alert_configuration", "sys_scope", *TABLES.values()):
        whole = [each for each in rig.instance.requests if each.path.endswith(f"/{table}") and not each.query]
        assert len([each for each in whole if each.params["sysparm_fields"] != "sys_id"]) == 1


@pytest.mark.parametrize("table", optional.COLUMNS)
def test_each_column_that_a_check_reads_of_an_optional_table_is_tested(rig, table):
    rig.instance.add(table)
    fields = {f"{table}.{name.partition('.')[0]}" for name in optional.COLUMNS[table]}
    rig.switches.unreadable_fields |= fields
    assert set(re.findall(r"\w+\.\w+", steps(run("--json"), "warning")["Fields"]["mend"])) == fields


@pytest.mark.parametrize("essential", [set(), {"sysevent.state"}])
def test_one_run_lists_all_that_is_still_to_grant(rig, essential):
    assert steps(run("--json"), "ok")["All"]["section"] == "Still to grant"
    rig.instance.add("sys_user", user_name="someone")
    fields = {"sysevent.claimed_by", "sys_trigger.state", "sys_trigger.job_id", "sys_user.email"} | essential
    rig.switches.unreadable_fields |= fields
    rig.switches.refused_tables |= {"sys_cluster_state", "sys_node_type", "sysevent_event_stats"}
    rig.switches.missing_tables |= {"sysevent_handler_stats"}
    rig.switches.stats_refused |= {"sysevent"}
    rig.switches.query_range = {"sysevent.processed": "dropped", "sys_trigger.name": "403"}

    warned = steps(run("--json"), "warning")

    assert "on sys_cluster_state, sys_node_type, sysevent_event_stats, with" in warned["Tables"]["mend"]
    assert "conditional_table_query_range on sysevent, sys_trigger, and" in warned["Range queries"]["mend"]
    assert set(re.findall(r"\w+\.\w+", warned["Fields"]["mend"])) == fields
    assert "snc_platform_rest_api_access" in warned["Aggregates"]["mend"]
    assert "hides it from everyone else" in warned["Fields"]["mend"]


def test_no_mend_asks_for_a_wildcard_field_acl(rig):
    rig.switches.blind_tables |= {"sys_trigger", "sysevent_register"}
    assert ".*" not in run("--json").stdout


def test_readable_parameters_get_a_warning_and_are_not_fetched(rig):
    rig.instance.update("sysevent", {"parm2": "one-time code"})
    assert "sysevent" not in steps(run("--json"), "warning")
    rig.switches.unreadable_fields -= {"sysevent.parm2", "sysevent.uri", "sysevent_script_action.script"}
    warned = steps(run("--json"), "warning")
    assert "can read parm2, uri, which" in warned["sysevent"]["detail"]
    assert "can read script, which" in warned["sysevent_script_action"]["detail"]
    for request in rig.instance.requests:
        asked = [value for key, value in request.params.items() if key != "sysparm_query"]
        assert not {"parm1", "parm2", "uri", *SCRIPTS} & {name for each in asked for name in each.split(",")}


def test_what_would_fire_comes_with_lines_that_exclude_it(rig, tmp_path):
    rig.instance.delete("sysevent", name="stuck")
    rig.add(event("old: a|b", queue="mail", created=NOW - 365 * DAY))
    rig.add(event("lost", state="queued.1", queue="flows", created=NOW - 365 * DAY))
    warned = steps(run("--json"), "warning")
    assert "at once as critical: Queue mail is stalled" in warned["queue_stalled"]["detail"]
    assert "after 15m as warning" in warned["processor_down"]["detail"]
    lines = warned["To exclude these"]["mend"]
    assert '- {queue: "text_index"}\n      - {queue: "mail", event: "old??a?b", sn_instance: "prod"}' in lines
    assert f"\n{lines}\n" in run().stdout

    (tmp_path / "mine.yaml").write_text(lines)
    with (tmp_path / "monitor.yaml").open("a") as config:
        config.write("rules: mine.yaml\n")
    assert steps(run("--json"), "ok")["Alerts"]["detail"] == "Nothing would fire."
    rig.add(event("another", queue="mail", created=NOW - 3600))
    assert "queue_stalled" in steps(run("--json"), "warning")


@pytest.mark.parametrize("fault", sorted({*BAD_REPLIES} - {"dripping", "dripping_headers", "no_answer"}))
def test_an_instance_that_only_answers_badly_is_not_ready(rig, fault):
    rig.instance.faults.inject(fault, times=None)
    result = run()
    assert (result.exit_code, "Not ready." in result.stdout) == (3, True)


def test_the_instance_cannot_drive_the_terminal(rig):
    rig.instance.faults.inject(failure(403, "[red]no\x1b[2J"), times=None)
    output = run().stdout
    assert "[red]no" in output
    assert "\x1b" not in output


def test_an_unknown_instance_is_bad_usage(rig):
    with pytest.raises(InputError, match="Did you mean `prod`"):
        run("--instance", "prd")
