"""The overview says that all is well only when it can see that."""

import json
import re
from dataclasses import replace

import pytest
from sqlalchemy import update

from monitor.store import outbox, tables
from monitor.store.history import SlotValues
from monitor.util.times import Period
from monitor.web.pages import overview
from monitor.web.trends import MOST_POINTS, thin
from tests.support.daemon import instance_at
from tests.support.records import alert, notice
from tests.support.simulator import NOW, event
from tests.web.watched import SLOW, watching

pytestmark = pytest.mark.slow


def verdict(watched):
    return re.search(r'class="card verdict (\w+)"', watched.http.get("/").text)[1]


def charts(watched, path="/"):
    """By title, each series' values by time."""
    found = map(json.loads, re.findall(r"data-trend='([^']*)'", watched.http.get(path).text))
    return {s["title"]: dict(zip(c["times"], s["values"], strict=True)) for c in found for s in c["series"]}


def assert_not_green(watched, why):
    assert verdict(watched) == "unknown"
    assert "badge ok" not in watched.http.get("/").text
    for path in ("/", "/alerts", "/rules"):
        assert why in watched.text(path)


def test_green_needs_a_fresh_check(watched):
    assert_not_green(watched, "prod has not been checked yet")
    watched.check()
    assert (verdict(watched), "All clear" in watched.text("/")) == ("ok", True)
    watched.clock.advance(1801)
    assert_not_green(watched, "The figures of prod are stale")
    assert "badge ok" not in watched.http.get("/rules").text


def test_a_failed_check_is_unknown_and_not_zero(watched):
    watched.check()
    watched.instance.faults.inject("bad_gateway", times=None)
    watched.check(after=900)
    assert_not_green(watched, "prod cannot be read")
    assert "default Unknown unknown unknown unknown" in watched.text("/")


def test_a_broken_rule_is_not_green(watched):
    watched.reload("name: lost, table: no_such_table, when: count > 1", "name: rule_broken, severity: info")
    watched.check()
    assert_not_green(watched, "1 rule cannot be judged on prod")
    assert "Broken prod" in watched.text("/rules")


def test_a_rule_that_cannot_fire_is_not_green_and_one_that_lacks_a_measure_says_so(watched):
    watched.instance.switches.refused_tables = {"sys_trigger"}
    watched.check()
    assert verdict(watched) == "ok"
    assert "It is judged without jobs_failing, jobs_missing." in watched.text("/rules")
    watched.instance.switches.unreadable_fields = {"sysevent.processing_duration"}
    watched.check(after=900)
    assert_not_green(watched, "1 rule cannot fire on prod")
    assert "For lack of a measure: event_slow." in watched.text("/")
    assert "Cannot fire prod" in watched.text("/rules")


def test_one_unread_instance_spoils_the_verdict(watched):
    watched.check()
    watched.reload(instances=dict.fromkeys(["prod", "test"], instance_at(watched.instance_url)))
    assert verdict(watched) == "unknown"
    assert "Trends test" in watched.text("/?instance=test")
    assert "Trends prod" in watched.text("/?instance=PROD")


def test_the_monitors_own_troubles_are_shown(watched):
    watched.check()
    watched.runtime.health.reload_error = "rules.yaml:3: <wrong>"
    assert verdict(watched) == "warning"
    watched.runtime.health.note_fault("outbox", "The database failed: disk full")
    with watched.runtime.database.writing() as connection:
        outbox.enqueue(connection, [notice(alert(), created_at=NOW - 600), notice(alert(), channel="ops")])
        outbox.record(connection, outbox.waiting(connection, "ops")[0], "refused", "550", NOW)
    assert verdict(watched) == "critical"
    assert "a restart will fail" in watched.text("/")
    for shown in ("rules.yaml:3: <wrong>", "disk full", "hook are not getting through", "not deliver to ops"):
        assert shown in watched.text("/")
        assert shown in watched.text("/rules")


def test_a_damaged_check_is_not_shown_as_healthy(watched):
    watched.check()
    with watched.runtime.database.writing() as connection:
        connection.execute(update(tables.checks).values(record=b"\x01junk"))
    assert_not_green(watched, "prod has not been checked yet")


def test_a_store_failure_is_a_clear_page(held_up):
    with held_up.runtime.database.writing() as connection:
        tables.checks.drop(connection)
    for path in ("/", "/alerts", "/alerts/1", "/rules", "/silences", "/timeline", "/totals"):
        assert "database does not answer" in held_up.text(path, 503)


def test_what_is_wrong_comes_first_and_costs_the_instance_nothing(tmp_path, database_url):
    with watching(tmp_path, database=database_url) as watched:
        watched.hold_up_the_queue()
        watched.check()
        asked = watched.instance.request_count
        text = watched.text("/")
        assert text.index("1 incident is open") < text.index(f"%). {SLOW} is slow") < text.index("Trends")
        assert "default Warning 5 1 6m 40s 6m 40s 30 1 77.4% 47.5% 2 2 Timeline" in text
        assert "measured with the Aggregate API" in text
        assert f"By processing time per 15m {SLOW} 13m 12s" in text
        assert "2 alerts" in watched.text("/alerts?queue=DEFAULT&state=open&period=5h")
        assert watched.instance.request_count == asked
        watched.instance.delete("sysevent", name=SLOW)
        watched.instance.delete("sysevent", name="incident.updated")
        assert "kept when an alert fired" in watched.text("/timeline?queue=default")


def test_trends_have_gaps_where_a_check_failed_or_never_ran(watched):
    watched.instance.insert("sysevent", [event("a"), event("b"), event("b", queue="other")])
    watched.check()
    watched.instance.faults.inject("bad_gateway", times=None)
    watched.check(after=900)
    watched.instance.faults.clear()
    watched.check(after=1800)
    for path, backlog in {"/": 3, "/?queue=other": 1, "/?event=B": 2, "/?event=b&queue=default": 1}.items():
        values = charts(watched, path)["Backlog"]
        assert [values[NOW + 900 * slot] for slot in range(4)] == [backlog, None, None, backlog]


def test_thinning_keeps_the_worst_of_each_step():
    period = Period(NOW - 30 * 86400, NOW)
    samples = [SlotValues(NOW - 900 * slot, {"backlog": 5, "jobs": 2}) for slot in range(2880)]
    samples[1234] = SlotValues(samples[1234].slot, {"backlog": 9000, "jobs": 0})
    samples[99] = SlotValues(samples[99].slot, {"backlog": None, "jobs": None})
    trend = thin(samples, ["backlog", "jobs"], period, 900, falling={"jobs"})
    assert len(trend.times) <= MOST_POINTS + 1
    assert (trend.peak("backlog"), 0 in trend.series["jobs"], len(trend.unread)) == (9000, True, 1)
    assert thin([], ["backlog"], replace(period, since=NOW - 1), 900).peak("backlog") is None


def test_a_history_too_large_to_unpack_says_what_it_covers_and_keeps_the_peak(watched, monkeypatch):
    monkeypatch.setattr(overview, "_TOP_EVENTS_BUDGET", 1)
    monkeypatch.setattr(overview, "_ONE_EVENT_BUDGET", 1)
    for name, count in (("before", 1), ("flood", 50), ("after", 2)):
        watched.instance.delete("sysevent", state="ready")
        watched.instance.insert(
            "sysevent", [event(name, created=watched.clock() + 899) for _ in range(count)]
        )
        watched.check(after=900)
    assert "By backlog flood 50" in watched.text("/")
    assert "Ranked on the 1 busiest of the period's 3 checks" in watched.text("/")
    assert "reach back only to 2026-11-01 12:45 UTC" in watched.text("/?event=after")
    assert "checks before 2026-11-01 12:45 UTC were not searched" in watched.text("/?event=flood")


@pytest.mark.parametrize(
    ("query", "why"),
    [
        ("period=soon", "is not a duration"),
        ("period=0", "at least a second"),
        ("since=yesterday", "is not a time"),
        ("since=0001-01-01", "ten years away"),
        ("since=1h&until=2h", "ends before it begins"),
        ("instance=nope", "Choose from: prod"),
        (f"event={'x' * 501}", "longer than 500"),
        ("queue=%00", "is not text"),
    ],
)
def test_a_bad_filter_is_explained(watched, query, why):
    for path in ("/", "/timeline", "/totals"):
        assert why in watched.text(f"{path}?{query}", 400)
    assert watched.instance.request_count == 0


def test_an_instance_that_was_never_read_is_not_the_one_charted(held_up):
    held_up.reload(instances={name: instance_at(held_up.instance_url) for name in ("new", "prod")})
    assert "Trends prod" in held_up.text("/")
    held_up.instance.faults.inject("bad_gateway", times=None)
    held_up.check(instance="new")
    assert "new cannot be read" in held_up.text("/")
    assert "Trends prod" in held_up.text("/")
    assert "Trends prod" in held_up.text("/?queue=default")


def test_an_offset_survives_in_an_address(held_up):
    assert charts(held_up, "/?since=2026-11-01T20:00+09:00") == charts(held_up, "/?since=2026-11-01T11:00")


def test_a_pattern_for_an_event_is_explained(held_up):
    for path in ("/?event=vendor.*", "/timeline?queue=default&event=vendor.*"):
        assert "takes a whole name" in held_up.text(path)
    assert "takes a whole name" not in held_up.text(f"/?event={SLOW}")


@pytest.mark.parametrize(
    ("query", "words"),
    [
        ("event=vendor.tikcet.sync", f"an event named “vendor.tikcet.sync”. Did you mean {SLOW}?"),
        ("queue=defualt", "a queue named “defualt”. Did you mean default?"),
        (f"queue=defualt&event={SLOW}", "a queue named “defualt”. Did you mean default?"),
    ],
)
def test_an_unknown_name_says_so_and_draws_no_zeros(held_up, query, words):
    assert words in held_up.text(f"/?{query}")
    assert charts(held_up, f"/?{query}") == {}


def test_a_refused_filter_comes_back_with_its_values_and_no_figures(held_up):
    reply = held_up.http.get("/?event=mine&since=2026-11-01T11:00Z&until=2026-11-01T10:00")
    assert (reply.status_code, "data-trend" in reply.text) == (400, False)
    for shown in ("ends before it begins", 'value="mine"', "2026-11-01T11:00:00", "2026-11-01T10:00:00"):
        assert shown in reply.text


def test_a_japanese_page_names_parameters_and_labels_in_japanese(held_up):
    held_up.reload(language="ja")
    for path, name in (
        ("/?since=x", "開始"),
        ("/?period=x", "期間"),
        ("/changes?baseline=x", "比較対象"),
        ("/report?month=x", "年月"),
    ):
        assert f"{name}\uff1a" in held_up.http.get(path).text
    assert "ステータスに「x」は指定できません" in held_up.http.get("/alerts?state=x").text
    assert "キューごと" in held_up.text("/rules")


def test_a_configured_zone_is_shown_and_typed(held_up):
    in_utc = charts(held_up, "/?since=2026-11-01T11:00")
    held_up.reload(timezone="Asia/Tokyo")
    assert "checked 2026-11-01 21:00 JST" in held_up.text("/")
    assert charts(held_up, "/?since=2026-11-01T20:00") == in_utc


def test_an_event_has_a_chart_of_its_processing_time_with_gaps_where_it_did_not_run(held_up):
    held_up.check(900)
    assert "Mean processing time" not in held_up.text("/")
    assert "Mean processing time Peak 1m 39s" in held_up.text(f"/?event={SLOW}")
    charts = re.findall(r"data-trend='(.*?)'", held_up.http.get(f"/?event={SLOW}").text)
    assert set(json.loads(charts[-1])["series"][0]["values"]) == {None, 99}
