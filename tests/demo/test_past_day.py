"""Pages, mails, `alerts show` and `rules backtest` agree on the demo's past day, which is built once."""

import json
import re

import httpx
import pytest

from monitor.demo.running import body_of, running_demo
from monitor.model.measures import format_value, title_of
from tests.support.cli import cli
from tests.support.daemon import write_config
from tests.web.watched import text_of

pytestmark = pytest.mark.slow

TIME = r"\d{4}-\d\d-\d\d \d\d:\d\d UTC"


@pytest.fixture(scope="module")
def demo():
    with running_demo() as demo:
        yield demo


@pytest.fixture(scope="module")
def told(demo):
    """For each alert of the demo's past day: its JSON, its page's HTML, `alerts show`, and its mails."""
    with httpx.Client(base_url=demo.daemon.url, trust_env=False) as http:
        mails = [body_of(mail, "plain") for mail in demo.inbox.mails]
        found = []
        for record in cli("alerts", "list", "--all", "--json", "--config", demo.config).json:
            show, path = ("alerts", "show", record["id"], "--config", demo.config), f"/alerts/{record['id']}"
            whole = cli(*show, "--json").json
            own = [
                mail for mail in mails if re.search(rf"^Incident \d+: .*/{whole['incident']}$", mail, re.M)
            ]
            found.append((whole, http.get(path).text, squeezed(cli(*show).out), own))
    assert len(found) >= 6
    return found


def squeezed(text):
    return " ".join(text.split())


def shown(time):
    return f"{time[:10]} {time[11:16]} UTC"


def test_the_page_and_the_terminal_lead_with_the_worst_check(told):
    for record, html, terminal, _ in told:
        worst, page = record["worst"], text_of(html)
        assert f"At its worst, {shown(worst['at'])} : {worst['summary']}" in page
        assert f"At its worst {shown(worst['at'])}: {worst['summary']}" in terminal
        if cause := worst["cause"]:
            assert cause["text"] in page
            assert cause["text"] in terminal


def test_every_measure_is_the_same_on_the_page_and_on_the_terminal(told):
    compared = 0
    for record, html, terminal, _ in told:
        page = re.sub(f" {TIME}", "", text_of(html))
        for name in record["values"]:
            first, peak, end = (
                format_value(name, record[key][name]) for key in ("at_firing", "at_peak", "at_end")
            )
            assert f"{title_of(name)} {first} {peak} {end} " in page
            assert f"{title_of(name)} {first} {peak} {end} " in terminal
            compared += 1
    assert compared >= 20


def test_an_incidents_last_mail_its_page_and_the_command_give_the_same_harm(demo, told):
    compared = 0
    for record, *_, mails in told:
        shown = cli("incidents", "show", record["incident"], "--json", "--config", demo.config).json
        page = httpx.get(f"{demo.daemon.url}/incidents/{shown['id']}", trust_env=False).text
        assert (shown["state"], record["id"] in shown["alerts"]) == ("closed", True)
        assert shown["summary"] in text_of(page)
        if shown["affected"] and shown["affected"]["late"]:
            assert mails[-1].startswith(shown["summary"])
            assert f"About {shown['affected']['late']:,} events started late" in mails[-1]
            compared += 1
    assert compared >= 3


def test_each_chart_peaks_where_its_alert_did(told):
    for record, html, *_ in told:
        peaks = {title_of(name): value for name, value in record["at_peak"].items()}
        charts = [json.loads(each)["series"][0] for each in re.findall(r"data-trend='([^']*)'", html)]
        assert charts
        for series in charts:
            drawn = max(value for value in series["values"] if value is not None)
            assert drawn == pytest.approx(peaks[series["title"]], abs=1e-4), (record["rule"], series["title"])


def test_who_was_hurt_is_the_same_on_the_page_and_on_the_terminal(told):
    hurt = [each for each in told if each[0]["affected"] and each[0]["affected"]["late"]]
    assert len(hurt) >= 3
    for record, html, terminal, _ in hurt:
        harm = record["affected"]
        assert f", about {harm['late']:,} events of this queue" in text_of(html)
        assert f", about {harm['late']:,} were late" in terminal
        for each in harm["events"][:10]:
            assert f"{each['event']} {each['late']:,} " in text_of(html)
            assert f"{each['event']} {each['late']:,} " in terminal


def test_all_three_point_out_the_change_before_the_slow_handler(told):
    [(record, html, terminal, mails)] = [each for each in told if each[0]["rule"] == "event_slow"]
    [action] = record["explanation"]["script_actions"]
    change = f"“{action['name']}” was changed by developer 30m before this alert began."
    for text in (html, terminal, mails[0]):
        assert change in text
        assert action["link"] in text
    assert all(record["explanation"]["links"]["business_rules"] in text for text in (html, terminal))


def backtest(demo, *arguments):
    return cli("rules", "backtest", *arguments, "--config", demo.config)


def test_a_backtest_gives_the_alerts_that_the_daemon_recorded_and_asks_the_instance_nothing(demo):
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


def test_without_history_nothing_is_claimed(demo, tmp_path):
    assert cli("rules", "backtest", "--config", write_config(tmp_path, "http://127.0.0.1:1")).status == 3
    result = backtest(demo, "--since", "now")
    assert (result.status, "no snapshots" in result.out) == (3, True)


def test_without_an_instance_it_says_so(demo, tmp_path):
    database = demo.daemon.runtime.setup.settings.database.get_secret_value()
    result = cli("rules", "backtest", "--config", write_config(tmp_path, instances={}, database=database))
    assert (result.status, "No instance is configured" in result.err) == (3, True)
