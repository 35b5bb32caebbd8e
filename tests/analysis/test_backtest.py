"""`rules backtest`, over the demo's day of history."""

import pytest

from monitor.analysis.suggestions import suggest
from monitor.demo.running import running_demo
from monitor.model.measures import Tally
from monitor.model.snapshot import Snapshot
from tests.support.cli import cli
from tests.support.daemon import write_config

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def demo():
    with running_demo() as demo:
        yield demo


def backtest(demo, *arguments):
    return cli("rules", "backtest", *arguments, "--config", demo.config)


def test_it_gives_the_alerts_that_the_daemon_recorded_and_asks_the_instance_nothing(demo):
    requests = demo.platform.instance.request_count
    [report] = backtest(demo, "--json").json["instances"]
    replayed = [
        {"rule": rule["rule"], **alert} for rule in report["rules"] for alert in rule["trial"]["alerts"]
    ]
    recorded = cli("alerts", "list", "--all", "--json", "--config", demo.config).json

    def essence(alerts):
        return sorted(
            (a["fired_at"], a["rule"], str(a["labels"]), a["resolved_at"], a["summary"]) for a in alerts
        )

    assert essence(replayed) == essence(recorded)
    assert len({alert["rule"] for alert in recorded}) == 5
    posted = sum(
        len({each["labels"]["alertname"] for each in post["alerts"]}) for post in demo.inbox.webhooks
    )
    assert sum(rule["trial"]["notices"] for rule in report["rules"]) > posted
    assert sorted(report["messages"]["trial"].values()) == sorted(
        map(len, (demo.inbox.mails, demo.inbox.webhooks))
    )
    assert demo.platform.instance.request_count == requests


def test_a_file_is_shown_beside_the_rules_in_force(demo, tmp_path):
    draft = tmp_path / "draft.yaml"
    draft.write_text(
        "rules:\n"
        "- {name: event_errors, when: errors > 100000}\n"
        "- {name: big_flood, by: [queue, event], when: created > 5000}\n"
        "- {name: ecc, table: ecc_queue, query: state=ready, when: count > 0}\n"
    )
    result = backtest(demo, draft, "--since", "2d")
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in result.out.splitlines() if line.strip()}
    assert result.status == 0
    assert rows["event_errors"].startswith("never fires 1 alert, ")
    assert rows["big_flood"] == "1 alert, 30m, 4 notices -"
    assert rows["ecc"] == "no history: its query was never asked -"
    assert rows["rule_broken"] == "never fires never fires"


def test_suggestions_load_as_they_are_and_say_that_a_day_is_short(demo, tmp_path):
    suggested = backtest(demo, "--suggest").out
    assert "too short" in suggested
    (tmp_path / "pasted.yaml").write_text(suggested)
    [report] = backtest(demo, tmp_path / "pasted.yaml", "--json").json["instances"]
    alerts = {rule["rule"]: len(rule["trial"]["alerts"]) for rule in report["rules"]}
    assert (alerts["unusual_load_demo_default"], alerts["unusual_load_demo_flow_engine"]) == (1, 0)


def history(checks, queue):
    for number in range(1, checks + 1):
        tally = Tally(backlog=number, oldest_wait=number, created=1234)
        yield number * 900, Snapshot(time=0, window=900, events={queue: {"a": tally}})


def test_a_suggestion_is_twice_the_95th_percentile_rounded_up():
    lines = suggest("prod", history(1000, "flow[*]"))
    assert "  when: oldest_wait > 32m" in lines
    assert "  when: backlog > 1900 or created > 2500" in lines
    assert '  match: {sn_instance: "prod", queue: "flow[[][*]]"}' in lines
    assert not any("too short" in line for line in lines)


def test_a_few_checks_give_no_suggestion():
    assert suggest("prod", history(39, "default")) == [
        "# prod: the history is too short: 39 checks, of 40 needed."
    ]


def test_without_history_nothing_is_claimed(demo, tmp_path):
    assert cli("rules", "backtest", "--config", write_config(tmp_path, "http://127.0.0.1:1")).status == 3
    result = backtest(demo, "--since", "now")
    assert (result.status, "no snapshots" in result.out) == (3, True)


def test_without_an_instance_it_says_so(demo, tmp_path):
    database = demo.daemon.runtime.setup.settings.database.get_secret_value()
    result = cli("rules", "backtest", "--config", write_config(tmp_path, instances={}, database=database))
    assert (result.status, "No instance is configured" in result.err) == (3, True)
