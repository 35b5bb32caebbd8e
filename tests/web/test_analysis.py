"""The analysis and its events as downloads, and `analyze --alert`."""

import csv
import io
from types import SimpleNamespace

from monitor.web.pages import analysis
from tests.support.daemon import write_config
from tests.support.exports import analyzed
from tests.web.watched import FORMULA, SLOW


def test_an_alerts_report_is_a_download(held_up):
    reply = held_up.http.get("/analysis.html", params={"alert": held_up.alert("queue_delayed").id})
    assert reply.headers["content-disposition"].startswith(
        "attachment; filename*=UTF-8''analysis-prod-default"
    )
    assert "Incident 1" in reply.text
    assert SLOW in reply.text


def test_the_csv_shares_the_reports_read_and_holds_no_formula(held_up):
    params = {"queue": "default", "period": "1h"}
    held_up.http.get("/analysis.html", params=params)
    asked = held_up.instance.request_count
    names = [
        row["name"]
        for row in csv.DictReader(io.StringIO(held_up.http.get("/analysis.csv", params=params).text))
    ]
    assert held_up.instance.request_count == asked
    assert (names.count(SLOW), FORMULA in names, f"'{FORMULA}" in names) == (8, False, True)


def test_what_cannot_be_read_is_explained(held_up, monkeypatch):
    assert "no such alert" in held_up.text("/analysis.html?alert=999", 404)
    monkeypatch.setattr(analysis, "MOST_EVENTS", 10)
    assert "a page reads 10 at most" in held_up.text("/analysis.html?period=1h", 400)
    held_up.instance.switches.hourly_limit = 0
    assert "could not be read" in held_up.text("/analysis.html?period=2h", 502)
    held_up.text("/analysis.csv?period=3h", 429)


def test_the_command_reads_an_alerts_period(held_up, tmp_path, monkeypatch):
    monkeypatch.setattr("monitor.cli.analyze.time", SimpleNamespace(time=held_up.clock))
    config = write_config(tmp_path, held_up.instance_url)
    found = analyzed("--alert", held_up.alert("queue_delayed").id, "--config", config)
    assert (list(found["queues"]), found["incidents"][0]["late"]) == (["default"], 24)
