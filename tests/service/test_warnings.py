"""What loads but is probably not meant, as `rules lint` and the daemon's start tell it."""

import time
from pathlib import Path

import pytest

from monitor.daemon.service import started
from monitor.service.runtime import load_setup
from tests.support.cli import cli
from tests.support.daemon import write_config

MAIL = {"type": "email", "host": "127.0.0.1", "from": "m@example.com"}
WINDOW = {"start": "22:00", "end": "23:00", "timezone": "UTC"}


@pytest.fixture
def lint(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rules.d").mkdir()

    def lint(*files, rule=None, **settings):
        write_config(tmp_path, "http://127.0.0.1:1", **settings)
        if rule:
            Path("rules.d/mine.yaml").write_text(f"rules: [{{name: mine, when: late > 1, {rule}}}]")
        result = cli("rules", "lint", *files)
        assert result.status == 0, result.err
        return result.err

    return lint


def test_an_email_channel_with_nobody_to_tell(lint):
    assert "channel `ops` tells nobody" in lint(channels={"ops": MAIL})
    assert lint(channels={"ops": MAIL | {"to": "a@example.com"}}) == ""
    watched = "watch_list: a@example.com"
    assert lint(channels={"ops": MAIL}, rule=watched) == ""
    assert "`ops` tells nobody" in lint(channels={"ops": MAIL}, rule=f"{watched}, enabled: false")
    assert "`second` tells nobody" in lint(channels={"ops": MAIL, "second": MAIL}, rule=watched)


def test_a_rule_whose_channels_do_not_take_it(lint):
    channels = {"ops": MAIL | {"to": "a@example.com", "min_severity": "critical"}}
    assert "rule `mine` tells nobody" in lint(channels=channels, rule="notify: ops")
    assert lint(channels=channels, rule="notify: ops, severity: critical") == ""
    assert lint(channels=channels, rule="notify: []") == ""


@pytest.mark.parametrize(
    ("match", "meant"),
    [
        ({"sn_instance": "prd"}, "prod"),
        ({"rule": "queue_dealyed"}, "queue_delayed"),
        ({"severity": "warn"}, "warning"),
        ({"qeue": "a"}, "queue"),
        ({"Instance": "PROD", "rule": "mine, queue_*", "team": "db"}, None),
    ],
)
def test_a_maintenance_window_that_can_match_nothing(lint, match, meant):
    said = lint(maintenance=[WINDOW | {"match": match}], rule="labels: {team: db}")
    assert f"Did you mean `{meant}`?" in said if meant else said == ""


@pytest.mark.parametrize("name", ["a.yaml.txt", "a", "a.json"])
def test_a_file_that_is_passed_over(lint, name):
    for harmless in ("README", "notes.md", "a.yaml~", "#a.yaml#", "a.yaml.bak", ".hidden", "a.yml"):
        Path("rules.d", harmless).touch()
    assert lint() == ""
    Path("rules.d", name).touch()
    assert lint().count(f"{name}: This file is not read") == lint("rules.d").count("Warning") == 1
    assert lint(rules=["rules.d", f"rules.d/{name}"]) == ""


def test_the_configuration_in_a_linted_folder_is_the_configuration(lint):
    Path("monitor.db").touch()
    assert lint(".", rule="for: 1h") == ""
    assert lint(".", interval="5s") == lint("monitor.yaml", interval="5s") != ""
    Path("rules.d/mine.yaml").rename("rules.d/monitor.yaml")
    assert lint("rules.d") == lint(".") == ""


def test_the_daemon_warns_as_it_starts(lint, caplog):
    Path("rules.d/a.json").touch()
    lint(channels={"ops": MAIL}, listen="127.0.0.1:0")
    with started(lambda: load_setup(None), time.time) as daemon:
        pass
    daemon.runtime.close()
    assert "tells nobody" in caplog.text
    assert "a.json" in caplog.text
