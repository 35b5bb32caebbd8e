"""`check` and `run --once`: what they print, and their exit statuses."""

import subprocess

import pytest

from monitor.simulator import Instance, serve
from tests.support.cli import cli
from tests.support.daemon import COMMAND, instance_at, write_config
from tests.support.programs import free_port
from tests.support.receivers import Answer, Receiver
from tests.support.simulator import NOW, PASSWORD, USERNAME, ManualClock, add_healthy_jobs, event

pytestmark = pytest.mark.slow


@pytest.fixture
def instance(tmp_path, monkeypatch):
    """Its clock is far from ours, which must not matter."""
    monkeypatch.chdir(tmp_path)
    instance = Instance(ManualClock())
    add_healthy_jobs(instance)
    instance.insert("sysevent", [event(state="processed", created=NOW - 60)])
    with serve(instance) as server:
        instance.url = server.url
        write_config(tmp_path, server.url)
        yield instance


def flood(instance, name="cmdb.rollup"):
    instance.insert("sysevent", [event(name, created=NOW - 400) for _ in range(1200)])


def write_rules(tmp_path, text):
    (tmp_path / "rules.d").mkdir()
    (tmp_path / "rules.d/mine.yaml").write_text(text)


def run_once():
    return subprocess.run([COMMAND, "run", "--once"], capture_output=True, text=True)


def test_a_healthy_instance_is_all_clear_and_nothing_is_stored(instance, tmp_path):
    result = cli("check")
    assert (result.status, result.err) == (0, "")
    assert result.out.startswith("prod: all clear")
    assert [path.name for path in tmp_path.iterdir()] == ["monitor.yaml"]


def test_it_names_the_zone_and_the_method_and_shows_how_full_the_processors_are(instance, tmp_path):
    write_config(tmp_path, instance.url, timezone="Asia/Tokyo")
    instance.insert("sysevent", [event(state="processed", created=NOW - 800, delay=400, duration=179.9)])
    out = " ".join(cli("check").out.split())
    assert "2026-11-01 21:00:00 JST" in out
    assert "measured with the Aggregate API" in out
    assert "Late Late ratio Utilization Jobs default 0 0s 2 2 0 1 50% 10% 2" in out
    assert cli("check", "--json").json["instances"][0]["method"] == "aggregates"


def test_it_is_not_all_clear_while_a_rule_cannot_fire(instance):
    instance.switches.unreadable_fields = {"sysevent.processing_duration"}
    result = cli("check")
    assert result.out.startswith("prod: no match, but not every rule can fire")
    assert "Rule event_slow: It cannot fire, since it lacks max_duration." in result.out


def test_three_variables_are_enough(instance, tmp_path, monkeypatch):
    (tmp_path / "monitor.yaml").unlink()
    for name, value in {"URL": instance.url, "USERNAME": USERNAME, "PASSWORD": PASSWORD}.items():
        monkeypatch.setenv(f"SYSEVENT_{name}", value)
    assert cli("check").status == 0


def test_json_gives_the_measures_and_the_matches_with_a_users_rule_beside_the_built_in(instance, tmp_path):
    flood(instance)
    write_rules(tmp_path, "rules: [{name: mine, severity: critical, when: backlog > 5, for: 1h}]")
    result = cli("check", "--json")
    [prod] = result.json["instances"]
    assert result.status == 1
    assert (prod["name"], prod["status"], prod["time"], prod["problems"]) == (
        "prod",
        "ok",
        "2026-11-01T12:00:00Z",
        [],
    )
    assert prod["requests"] == instance.request_count
    assert {"backlog": 1200, "oldest_wait": 400, "late": 0}.items() <= prod["queues"]["default"].items()
    mine, delayed = prod["matches"]
    assert (mine["rule"], mine["severity"], delayed["rule"]) == ("mine", "critical", "queue_delayed")
    assert delayed["labels"] == {"queue": "default"}
    assert (delayed["cause"]["kind"], delayed["cause"]["event"]) == ("flood", "cmdb.rollup")


def test_a_name_from_the_instance_stays_text_on_the_terminal(instance):
    flood(instance, "[red]x\x1b[2J")
    out = cli("check").out
    assert "[red]x" in out
    assert "\x1b" not in out


def test_a_match_on_one_instance_outranks_another_that_cannot_be_read(instance, tmp_path):
    flood(instance)
    write_config(
        tmp_path,
        instances={"dev": instance_at(f"http://127.0.0.1:{free_port()}"), "prod": instance_at(instance.url)},
    )
    result = cli("check", "--json")
    assert (result.status, [each["status"] for each in result.json["instances"]]) == (1, ["unknown", "ok"])


@pytest.mark.parametrize(
    ("trouble", "words"), [("password", "refused"), ("connection", "Cannot connect"), ("html", "hibernat")]
)
def test_an_instance_that_cannot_be_read_is_one_clear_message_and_status_3(
    instance, tmp_path, trouble, words
):
    if trouble == "password":
        write_config(tmp_path, instances={"prod": instance_at(instance.url, "not-the-password")})
    elif trouble == "connection":
        write_config(tmp_path, f"http://127.0.0.1:{free_port()}")
    else:
        instance.faults.inject("hibernating", when=lambda _: True, times=None)

    result = cli("check", "--json")
    [prod] = result.json["instances"]
    assert (result.status, prod["status"], prod["matches"]) == (3, "unknown", [])
    assert set(prod["queues"]["default"].values()) == {None}
    [problem] = prod["problems"]
    assert words in problem
    assert instance.accounts.failed_logins == (trouble == "password")

    told, once = cli("check"), run_once()
    assert (told.status, once.returncode) == (3, 3)
    assert told.out.count(words) == once.stderr.count("Check failed") == 1
    assert "not-the-password" not in told.out + once.stderr
    assert "Traceback" not in once.stderr


@pytest.mark.parametrize("command", ["check", "run"])
def test_a_broken_rule_file_is_one_clear_message_and_status_2(instance, tmp_path, command):
    write_rules(tmp_path, "rules:\n  - name: mine\n    when: baklog > 5\n")
    result = subprocess.run([COMMAND, command], capture_output=True, text=True, timeout=60)
    assert (result.returncode, result.stdout, instance.request_count) == (2, "", 0)
    assert "mine.yaml:3" in result.stderr
    assert "`backlog`" in result.stderr


def test_a_misspelt_field_is_a_broken_rule_and_no_count_of_the_table(instance, tmp_path):
    instance.insert("ecc_queue", [{"state": "processed", "sys_created_on": NOW - 5}])
    write_rules(tmp_path, "rules: [{name: ecc, table: ecc_queue, query: staet=ready, when: count > 0}]")
    result = cli("check", "--json")
    [prod] = result.json["instances"]
    assert (result.status, prod["status"], prod["matches"]) == (3, "unknown", [])
    assert "staet" in prod["problems"][0]


def test_a_table_that_may_be_hidden_is_not_passed_over_in_silence(instance, tmp_path):
    instance.switches.blind_tables.add("ecc_queue")
    write_rules(tmp_path, "rules: [{name: ecc, table: ecc_queue, query: state=ready, when: count > 0}]")
    [problem] = cli("check", "--json").json["instances"][0]["problems"]
    assert "no rows at all in ecc_queue" in problem


def test_a_single_run_keeps_what_it_could_not_deliver_for_the_next(instance, tmp_path):
    flood(instance)
    with Receiver() as hook:
        write_config(
            tmp_path, instance.url, interval="7d", channels={"hook": {"type": "webhook", "url": hook.url}}
        )
        hook.usual = Answer(503)
        assert run_once().returncode == 3
        requests, hook.usual = instance.request_count, Answer()
        assert run_once().returncode == 0
    assert [post.json["status"] for post in hook.posts] == ["firing"]
    assert instance.request_count == requests, "a slot is read once"
