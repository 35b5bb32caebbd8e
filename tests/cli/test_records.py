"""`alerts` and `silences`."""

import time
from datetime import date, timedelta

import pytest

from monitor.store import alerts, outbox
from monitor.store.opening import open_database
from tests.support.cli import cli
from tests.support.daemon import write_config
from tests.support.records import alert, notice
from tests.support.simulator import NOW


@pytest.fixture(autouse=True)
def _configured(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_config(tmp_path, "http://127.0.0.1:1")


@pytest.fixture
def records(tmp_path):
    database = open_database(f"sqlite:///{tmp_path / 'monitor.db'}")
    with database.writing() as connection:
        alerts.save(connection, alert("old", state="resolved"))
        figures = {
            "values": {"oldest_wait": 70},
            "at_firing": {"oldest_wait": 400},
            "at_peak": {"oldest_wait": 800},
        }
        firing = alerts.save(connection, alert(watches=("oldest_wait",), **figures))
        alerts.note_suppression(connection, firing.id, NOW - 900, "silence 7 (clone)")
        outbox.enqueue(connection, [notice(firing)])
        outbox.record(connection, outbox.waiting(connection, "hook")[0], "failed", "HTTP 503", NOW, NOW + 1)
    database.close()


def test_looking_makes_no_database_and_says_that_there_is_none(tmp_path):
    result = cli("alerts", "list", "--json")
    assert (result.status, result.json) == (0, [])
    assert "no database" in result.err
    assert not (tmp_path / "monitor.db").exists()


@pytest.mark.usefixtures("records")
def test_the_list_has_the_open_alerts_or_all_and_warns_when_it_may_be_stale():
    assert [each["id"] for each in cli("alerts", "list", "--json").json] == [2]
    ended = cli("alerts", "list", "--all", "--json").json[1]
    assert (ended["state"], ended["fired_at"], ended["resolved_at"]) == (
        "resolved",
        "2026-11-01T12:00:00Z",
        "2026-11-01T12:15:00Z",
    )
    listed = cli("alerts", "list")
    assert listed.out.splitlines()[1].split()[:6] == [
        "2",
        "firing",
        "warning",
        "prod",
        "queue_delayed",
        "queue=default",
    ]
    assert "prod has no fresh, complete check" in listed.err


@pytest.mark.usefixtures("records")
def test_show_gives_the_figures_every_attempt_and_every_suppression():
    out = " ".join(cli("alerts", "show", 2).out.split())
    assert "Oldest wait 6m 40s 13m 20s 1m 10s" in out
    assert (
        out.index("held silence 7 (clone)")
        < out.index("failed Firing, to hook. HTTP 503")
        < out.index("waiting Firing")
    )
    shown = cli("alerts", "show", 2, "--json").json
    assert [each["outcome"] for each in shown["attempts"]] == ["failed", "waiting"]
    assert shown["suppressions"] == [{"at": "2026-11-01T11:45:00Z", "reason": "silence 7 (clone)"}]


@pytest.mark.usefixtures("records")
def test_a_reset_alert_goes_on_firing():
    assert cli("alerts", "reset", 2).status == 0
    [record] = cli("alerts", "list", "--json").json
    assert (record["state"], bool(record["reset_at"])) == ("firing", True)
    assert "already resolved" in cli("alerts", "reset", 1).out


@pytest.mark.usefixtures("records")
@pytest.mark.parametrize("command", [("alerts", "show"), ("alerts", "reset"), ("silences", "remove")])
def test_an_unknown_id_is_bad_usage(command):
    result = cli(*command, 10**20)
    assert (result.status, result.err.startswith("There is no")) == (2, True)


@pytest.mark.usefixtures("records")
def test_a_silence_is_added_listed_and_removed():
    added = cli("silences", "add", "Rule=queue_*", 'queue="default"', "--for", "90 min", "--comment", "clone")
    assert "Open alerts that it matches: 1" in added.out
    [silence] = cli("silences", "list", "--json").json
    assert (silence["matchers"], silence["comment"]) == (
        {"alertname": ["queue_*"], "queue": ["default"]},
        "clone",
    )
    assert "alertname=queue_* queue=default" in cli("silences", "list").out
    assert cli("silences", "remove", silence["id"]).status == 0
    assert cli("silences", "list", "--json").json == []


@pytest.mark.parametrize(
    "matchers",
    [
        ["queue=default,flow_engine", "instance=prod"],
        ["queue=default, flow_engine instance=prod"],
        ["queue=[default, flow_engine],instance='prod'"],
        ["queue='default','flow_engine'", "sn_instance=prod"],
        ["ｑｕｅｕｅ＝ｄｅｆａｕｌｔ、flow_engine\u3000instance=ｐｒｏｄ"],
    ],
)
def test_matchers_are_read_as_they_are_listed(matchers):
    assert cli("silences", "add", *matchers).err == ""
    [silence] = cli("silences", "list", "--json").json
    assert silence["matchers"] == {"queue": ["default", "flow_engine"], "sn_instance": ["prod"]}


@pytest.mark.parametrize(
    ("matcher", "words"),
    [
        ("instance=prd", "Did you mean `prod`?"),
        ("rule=queue_dealyed", "Did you mean `queue_delayed`?"),
        ("severity=warn", "Did you mean `warning`?"),
        ("instnce=prod", "Did you mean `instance`?"),
        ("event=.*", "only a dot"),
        ("cause=slow_handler", "is a kind of cause"),
        ("rule=queue_delayed event=vendor.sync", "use `cause`"),
        ("rule=instance_unreadable cause=vendor.sync", "can never match"),
        ("rule=queue_stalled severity=info", "can never match"),
    ],
)
def test_a_silence_that_can_match_nothing_is_added_with_a_warning(matcher, words):
    result = cli("silences", "add", matcher)
    assert (result.status, words in result.err) == (0, True)


def test_a_broken_rule_file_does_not_stop_a_silence(tmp_path):
    (tmp_path / "rules.d").mkdir()
    (tmp_path / "rules.d/mine.yaml").write_text("rules: {name: mine}")
    result = cli("silences", "add", "rule=mine", "team=db")
    assert (result.status, result.err) == (0, "")


def test_a_silence_can_be_planned_in_any_zone():
    year = time.gmtime().tm_year + 1
    cli("silences", "add", "instance=prod", "--start", f"{year}-03-02T22:00+01:00", "--for", "4h")
    [silence] = cli("silences", "list", "--json").json
    assert (silence["starts_at"], silence["ends_at"]) == (
        f"{year}-03-02T21:00:00Z",
        f"{year}-03-03T01:00:00Z",
    )


def next_sunday(month, first_day):
    start = date(time.gmtime().tm_year + 1, month, first_day)
    return start + timedelta(6 - start.weekday())


@pytest.mark.parametrize(
    ("day", "shown", "hours", "unclear"),
    [
        (next_sunday(3, 8), ("00:30 EST", "05:30 EDT"), ("05:30", "09:30"), "02:30"),
        (next_sunday(11, 1), ("00:30 EDT", "05:30 EST"), ("04:30", "10:30"), "01:30"),
    ],
)
def test_times_are_typed_and_shown_in_the_configured_zone_as_the_clocks_change(
    tmp_path, day, shown, hours, unclear
):
    write_config(tmp_path, "http://127.0.0.1:1", timezone="America/New_York")
    added = cli("silences", "add", "queue=a", "--start", f"{day}T00:30", "--until", f"{day}T05:30")
    for out in (added.out, cli("silences", "list").out):
        assert [text for text in shown if f"{day} {text}" not in out] == []
    [silence] = cli("silences", "list", "--json").json
    assert (silence["starts_at"], silence["ends_at"]) == tuple(f"{day}T{hour}:00Z" for hour in hours)
    refused = cli("silences", "add", "queue=a", "--start", f"{day}T{unclear}")
    assert (refused.status, "Name the offset" in refused.err) == (2, True)


@pytest.mark.usefixtures("records")
def test_alerts_are_shown_in_the_configured_zone(tmp_path):
    write_config(tmp_path, "http://127.0.0.1:1", timezone="Asia/Tokyo")
    for out in (cli("alerts", "list").out, cli("alerts", "show", 2).out):
        assert ("2026-11-01 21:00 JST" in out, "UTC" in out) == (True, False)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["default"], "not a matcher"),
        (["queue!=default"], "not a matcher"),
        (["queue=~def.*"], "not a matcher"),
        (["queue=a instance!=b"], "not a matcher"),
        (["queue=text_%"], "LIKE pattern"),
        (["queue=a|b"], "regular expression"),
        (["queue=“a”"], "curly quote"),
        (["queue=,"], "not a matcher"),
        (["queue=a", "--for", "1M"], "months or minutes"),
        (["queue=a", "--for", "2"], "not a duration"),
        (["queue=a", "--for", "9999w"], "ten years"),
        (["queue=a", "--until", "tomorrow"], "not a time"),
        (["queue=a", "--until", "2025-01-01"], "over before it began"),
        (["queue=a", "--until", "1h", "--for", "1h"], "not both"),
    ],
)
def test_a_bad_silence_is_refused_with_the_reason(arguments, words):
    result = cli("silences", "add", *arguments)
    assert (result.status, words in result.err) == (2, True)


def test_a_damaged_database_is_one_clear_message(tmp_path):
    (tmp_path / "monitor.db").write_text("not a database, " * 100)
    result = cli("alerts", "list")
    assert (result.status, "is damaged" in result.err) == (2, True)
