"""The analysis and its events as downloads, and `analyze --alert`."""

import csv
import io
import re
from html import unescape
from types import SimpleNamespace

import pytest

from monitor.simulator import incidents
from monitor.util.clock import rfc3339
from monitor.web.pages import analysis
from tests.support.daemon import write_config
from tests.support.exports import analyzed, export, simulate
from tests.support.simulator import NOW, event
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


def read_back(watched, folder, path):
    reply = watched.http.get(path)
    assert reply.status_code == 200, reply.text
    (folder / "saved.csv").write_bytes(reply.content)
    return analyzed(folder / "saved.csv")


def csv_link(watched, page):
    return unescape(
        re.search(r'href="([^"]*)"[^>]*>Download the events as CSV', watched.http.get(page).text)[1]
    )


@pytest.mark.parametrize("path", ["/analysis.csv?", "/timeline?format=csv&"])
def test_each_csv_of_events_is_read_back_with_the_figures_of_an_export(watched, tmp_path, path):
    rows = [
        row
        for row in simulate(incidents.slow_handler(), start=NOW - 4800, lasting=1800, until=4700)
        if row["processed"] and not row["queue"]
    ]
    watched.instance.delete("sysevent")
    watched.instance.insert("sysevent", rows)
    found, expected = (
        read_back(watched, tmp_path, f"{path}queue=default&period=2h"),
        analyzed(export(tmp_path / "a.xml", rows)),
    )
    assert found == expected
    assert found["incidents"][0]["cause"] == {"kind": "slow_handler", "event": SLOW}


@pytest.mark.parametrize("limit", [5, 1000])
def test_a_timelines_csv_keeps_its_filter_and_says_so(held_up, tmp_path, limit):
    held_up.reload(timeline_limit=limit)
    found = read_back(held_up, tmp_path, csv_link(held_up, f"/timeline?queue=default&event={SLOW}"))
    assert (found["events"], found["incidents"][0]["cause"]) == (8, None)
    assert "holds the events of one name only" in found["problems"][0]


@pytest.mark.parametrize("last_held", [NOW + 800, NOW + 7 * 86400], ids=["some are held", "none is"])
def test_an_alerts_events_past_six_days_do_not_pass_as_whole(held_up, tmp_path, last_held):
    path = f"/analysis.csv?alert={held_up.alert('queue_delayed').id}"
    held_up.instance.delete("sysevent")
    held_up.instance.insert("sysevent", [event(state="processed", created=last_held)])
    held_up.check(after=900)  # which ends the alert
    held_up.clock.advance(8 * 86400)
    if last_held < NOW + 900:
        assert "lacks part of the period" in read_back(held_up, tmp_path, path)["problems"][0]
    else:
        assert "no longer holds these events" in held_up.text(path, 404)
    period = f"since={rfc3339(NOW - 900)}&until={rfc3339(NOW)}"
    kept = read_back(held_up, tmp_path, csv_link(held_up, f"/timeline?queue=default&{period}"))
    assert "holds only some of its period's events" in kept["problems"][0]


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
