"""`timeline` against a simulated instance."""

import csv
import io
import json
import os
import pty
import subprocess
import time
from datetime import datetime
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pytest
from typer.testing import CliRunner

from monitor.cli.app import app
from monitor.util.problems import InputError
from tests.support.browser import chromium, tab
from tests.support.daemon import COMMAND, instance_at, write_config
from tests.support.simulator import event
from tests.web.watched import FORMULA, SCRIPT, SLOW, watching

pytestmark = pytest.mark.slow


@pytest.fixture
def watched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with watching(tmp_path) as watched:
        watched.instance.delete("sysevent", queue="")
        watched.clock.now = time.time() // 1
        watched.hold_up_the_queue()
        write_config(tmp_path, watched.instance_url)
        yield watched


def timeline(*arguments):
    return CliRunner().invoke(app, ["timeline", "--queue", "default", *arguments], catch_exceptions=False)


def test_json_holds_every_event_once(watched):
    result = timeline("--since", "1h", "--json")
    data = json.loads(result.stdout)
    ran = {
        row["sys_id"]
        for row in watched.instance.rows("sysevent")
        if row["state"] not in ("ready", "transferred")
    }
    assert sorted(each["sys_id"] for each in data["events"]) == sorted(ran)
    assert (result.exit_code, result.stderr, data["total"], data["truncated"]) == (0, "", 31, False)
    assert [each["delay"] for each in data["events"] if each["name"] == SLOW] == list(range(0, 800, 100))


@pytest.mark.parametrize("skew", [-3 * 3600, 3 * 3600])
def test_a_duration_counts_back_from_the_instances_clock(watched, monkeypatch, skew):
    monkeypatch.setattr("monitor.cli.timeline.time", SimpleNamespace(time=lambda: time.time() + skew))
    assert json.loads(timeline("--since", "1h", "--json").stdout)["total"] == 31


def test_times_are_typed_and_shown_in_the_configured_zone(watched, tmp_path):
    write_config(tmp_path, watched.instance_url, timezone="Asia/Tokyo")
    since = datetime.fromtimestamp(watched.clock.now - 3600, ZoneInfo("Asia/Tokyo")).strftime(
        "%Y-%m-%d %H:%M"
    )
    assert json.loads(timeline("--since", since, "--json").stdout)["total"] == 31
    assert f"{since} JST" in timeline("--since", since, "-o", "-").stdout


def test_a_blind_account_gets_no_empty_timeline(watched):
    watched.instance.switches.blind_tables = {"sysevent"}
    result = timeline("--since", "1m", "--event", "unkept", "--json")
    assert (result.exit_code, result.stdout) == (3, "")
    assert "sees no rows" in result.stderr


def test_past_the_limit_the_longest_are_kept(watched):
    result = timeline("--limit", "3", "--json")
    data = json.loads(result.stdout)
    assert (len(data["events"]), data["total"], data["truncated"]) == (3, 31, True)
    assert SLOW in {each["name"] for each in data["events"]}
    assert "31 events ran" in result.stderr


def test_no_csv_cell_is_a_formula(watched, tmp_path):
    names = ["+1", "-1", "@a", "\t=1", " =1", "＝1", "a;=1", "a\n=1", "受注\x1b[2J"]
    watched.instance.insert(
        "sysevent", [event(n, state="processed", created=time.time() - 60) for n in names]
    )
    assert timeline("--output", "Events.CSV").exit_code == 0
    text = (tmp_path / "Events.CSV").read_text(encoding="utf-8-sig")
    written = {row["name"] for row in csv.DictReader(io.StringIO(text))}
    assert written >= {
        f"'{FORMULA}",
        "'+1",
        "'-1",
        "'@a",
        "'=1",
        "'＝1",
        "a;'=1",
        "a =1",
        "受注 [2J",
        SCRIPT,
    }
    assert timeline("--csv").stdout_bytes == (tmp_path / "Events.CSV").read_bytes()


def test_the_html_file_needs_nothing_else(watched, tmp_path):
    result = timeline()
    [path] = tmp_path.glob("timeline-prod-default-*.html")
    assert SLOW in result.stdout
    assert path.name in result.stdout
    with chromium() as browser, tab(browser, offline=True) as page:
        page.goto(path.as_uri())
        page.wait_for_selector("#timeline.drawn")
        assert page.locator("#ranking bdi").all_inner_texts()[:3] == [SLOW, SCRIPT, FORMULA]
        assert page.faults == []


def test_an_unreadable_instance_exits_with_3_and_leaves_the_file_alone(watched, tmp_path):
    (tmp_path / "kept.json").write_text("earlier")
    watched.instance.faults.inject("hibernating", times=None)
    result = timeline("--output", "kept.json")
    assert (result.exit_code, result.stdout, (tmp_path / "kept.json").read_text()) == (3, "", "earlier")
    assert result.stderr.startswith("prod: ")


def test_a_forgotten_period_comes_from_what_alerts_kept(watched):
    watched.check()
    watched.instance.delete("sysevent", queue="")
    data = json.loads(timeline("--json").stdout)
    assert (data["source"], data["truncated"], len(data["events"])) == ("kept", True, 30)


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        (["--json", "--csv"], "not both"),
        (["--output", "events.txt"], "which format"),
        (["--output", "nowhere/events.csv"], "Cannot write"),
        (["--since", "1h", "--until", "2h"], "must be before"),
        (["--instance", "prd"], "Did you mean `prod`"),
    ],
)
def test_bad_usage_is_refused_before_the_instance_is_asked(watched, arguments, why):
    with pytest.raises(InputError, match=why):
        timeline(*arguments)
    assert watched.instance.request_count == 0


def test_the_instance_must_be_named_when_there_are_several(watched, tmp_path):
    write_config(tmp_path, instances=dict.fromkeys(["prod", "test"], instance_at(watched.instance_url)))
    with pytest.raises(InputError, match="--instance: prod, test"):
        timeline("--json")
    assert json.loads(timeline("--json", "--instance", "TEST").stdout)["instance"] == "test"


def test_a_terminal_gets_a_progress_bar(watched):
    screen, terminal = pty.openpty()
    environment = os.environ | {"TERM": "xterm"}
    process = subprocess.Popen(
        [COMMAND, "timeline", "--json"], stdout=subprocess.PIPE, stderr=terminal, env=environment
    )
    shown = b""
    os.close(terminal)
    try:
        while b"31/31" not in shown:
            shown += os.read(screen, 4096)
        assert json.loads(process.communicate()[0])["total"] == 31
    finally:
        os.close(screen)


def test_a_dash_is_standard_output(watched, tmp_path):
    assert json.loads(timeline("--json", "-o", "-").stdout)["events"]
    assert not (tmp_path / "-").exists()


def test_an_event_filter_that_leaves_nothing_is_named(watched):
    said = timeline("--json", "--event", "vendor.*").stderr
    assert "No event named vendor.* ran" in said
    assert "whole name" in said
