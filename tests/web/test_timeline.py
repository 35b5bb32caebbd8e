"""The pages that read the instance, and how they spare it."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from monitor.analysis.timeline import TimelineReport
from monitor.model.events import EventRow
from monitor.model.timeline import Timeline
from monitor.util.times import Period
from monitor.web.live import READS_A_MINUTE, REST, REUSED_FOR, LiveReads, NotReadError
from tests.support.daemon import instance_at
from tests.support.simulator import NOW, ManualClock, event
from tests.web.watched import SLOW

pytestmark = pytest.mark.slow

PATH = "/timeline?queue=default"


def figure(watched, path=PATH):
    return json.loads(re.search(r'id="timeline-data">(.*?)</script>', watched.http.get(path).text)[1])


def test_nothing_is_read_until_a_queue_is_chosen(watched):
    assert "Choose a queue" in watched.text("/timeline")
    assert watched.instance.request_count == 0
    assert "No event ran in this period" in watched.text(f"{PATH}&since=3h&until=2h")


@pytest.mark.parametrize("page", ["/timeline", "/totals"])
@pytest.mark.parametrize(
    ("chosen", "said", "meant"),
    [
        ("queue=defualt", "No queue named defualt", "default"),
        ("queue=default&event=vendor.tickets.sync", "No event named vendor.tickets.sync", SLOW),
    ],
)
def test_an_unknown_name_gets_the_nearest_and_no_zeros(held_up, page, chosen, said, meant):
    text = held_up.text(f"{page}?{chosen}")
    assert said in text
    assert f"Did you mean {meant} ?" in text
    assert "Ready 0" not in text
    link = re.search(r'Did you mean <a href="([^"]*)"', held_up.http.get(f"{page}?{chosen}").text)[1]
    assert "Did you mean" not in held_up.text(link.replace("&amp;", "&"))


def test_the_figures_name_their_queue_and_event(held_up):
    assert f"8 events named {SLOW} in default" in held_up.text(f"{PATH}&event={SLOW}")
    assert f"Events named {SLOW} in all queues Ready 0 Claimed 0 Processed 8" in held_up.text(
        f"/totals?event={SLOW}"
    )


def test_the_csv_is_a_download_that_asks_nothing_more(held_up):
    link = re.search(r'href="([^"]*format=csv[^"]*)"', held_up.http.get(PATH).text)[1]
    asked = held_up.instance.request_count
    reply = held_up.http.get(link.replace("&amp;", "&"))
    assert "timeline-prod-default-" in reply.headers["content-disposition"]
    assert (len(reply.text.splitlines()), held_up.instance.request_count) == (1 + 32, asked)


@pytest.mark.parametrize("aggregates", [True, False])
def test_a_flood_of_quick_events_heads_the_ranking_and_is_drawn_though_none_is_plotted(watched, aggregates):
    watched.instance.switches.stats_refused = set() if aggregates else {"*"}
    rows = [
        event("flood", state="processed", created=NOW - 600 + n // 10, duration=0.01) for n in range(1500)
    ]
    rows += [event("innocent", state="processed", created=NOW - 100 * n - 9, duration=0.2) for n in range(20)]
    watched.instance.insert("sysevent", rows)
    watched.reload(timeline_limit=10)
    data, text = figure(watched), watched.text(PATH)
    assert data["names"][0] == "flood"
    assert 0 not in {name for _, name, *_ in data["events"]}
    assert sum(dict(counts).get(0, 0) for *_, counts in data["unplotted"]) == pytest.approx(
        1500, abs=0 if aggregates else 15
    )
    assert f"{'of the whole period' if aggregates else 'estimated from samples'} flood 15s" in text
    assert "the most numerous flood 1,5" in text


@pytest.mark.parametrize(
    ("switch", "value"),
    [
        ("stats_refused", {"*"}),
        ("literal_zone", "Asia/Tokyo"),
        ("min_max_zone", "America/Los_Angeles"),
        ("unreadable_fields", {"sysevent.processing_duration"}),
        ("unreadable_fields", {"sysevent.claimed_by"}),
        ("unreadable_fields", {"sysevent.processed"}),
        ("query_range", {"sysevent.processed": "dropped"}),
        ("longest_url", 2048),
        ("query_range", {"sysevent.sys_updated_on": "403"}),
        ("query_range", {"sysevent.processing_duration": "empty"}),
    ],
)
def test_both_pages_are_right_on_an_instance_that_differs(watched, switch, value):
    watched.hold_up_the_queue()
    watched.instance.insert("sysevent", [event("old", state="processed", created=NOW - 9 * 3600 - 60)])
    setattr(watched.instance.switches, switch, value)
    assert "Ready 5 Claimed 1 Processed 30 Error 1 Transferred 1" in watched.text("/totals?period=1h")
    assert len(figure(watched)["events"]) == 32
    watched.reload(timeline_limit=5)
    assert "32 events ran, and" in watched.text(f"{PATH}&period=2h")
    assert (f"{SLOW} unknown" in watched.text(f"{PATH}&period=2h")) == (
        value == {"sysevent.processing_duration"}
    )


def test_a_refused_form_comes_back_and_asks_nothing(watched):
    for path in ("/totals", "/timeline"):
        reply = watched.http.get(f"{path}?queue=default&event=typed.name&since=1h&until=2h")
        assert (reply.status_code, 'value="typed.name"' in reply.text) == (400, True)
    assert watched.instance.request_count == 0


def test_a_blind_account_gets_no_zeros(held_up):
    held_up.instance.switches.blind_tables.add("sysevent")
    assert "sees no rows" in held_up.text("/totals", 502)


def test_the_slow_handler_heads_the_ranking_and_copies_are_left_out(held_up):
    data = figure(held_up)
    assert (data["names"][0], len(data["lanes"]), len(data["events"])) == (SLOW, 3, 32)
    assert "copied.event" not in data["names"]
    assert {each[-1] for each in data["events"]} == {"processed", "error", "claimed"}
    assert figure(held_up, f"{PATH}&event={SLOW}")["names"] == [SLOW]


def test_past_the_limit_it_says_so_and_keeps_the_culprit(held_up):
    held_up.reload(timeline_limit=5)
    assert "32 events ran, and 5 are plotted" in held_up.text(PATH)
    assert figure(held_up)["names"][0] == SLOW


@pytest.mark.parametrize("loss", ["forgotten", "unreadable", "removed"])
def test_an_alerts_timeline_falls_back_to_the_events_that_it_kept(held_up, loss):
    page = held_up.http.get(f"/alerts/{held_up.alert('queue_delayed').id}").text
    path = re.search(r'href="(/timeline\?[^"]*)"', page)[1].replace("&amp;", "&")
    if loss == "forgotten":
        held_up.instance.delete("sysevent", queue="")
    elif loss == "unreadable":
        held_up.instance.faults.inject("bad_gateway", times=None)
    else:
        held_up.reload(instances={"other": instance_at(held_up.instance_url)})
    assert "the 31 longest-running events, kept when an alert fired" in held_up.text(path)
    assert figure(held_up, path)["names"][0] == SLOW


def test_a_failed_read_is_not_an_empty_timeline(watched):
    watched.instance.faults.inject("bad_gateway", times=None)
    for path in (PATH, "/totals"):
        text = watched.text(path, 502)
        assert "The instance could not be read" in text
        assert "No event ran" not in text


def test_a_read_that_drags_on_is_given_up(held_up, monkeypatch):
    monkeypatch.setattr("monitor.web.live._PATIENCE", -1)
    monkeypatch.setattr("monitor.servicenow.period.PAGE_SIZE", 10)
    assert "did not give the whole period" in held_up.text(PATH)


def test_totals_are_read_once_however_often_the_page_is_reloaded(held_up):
    held_up.text("/totals?period=1h")
    asked = held_up.instance.request_count
    for _ in range(15):
        held_up.clock.advance(1)
        assert "Ready 5 Claimed 1 Processed 30 Error 1 Transferred 1" in held_up.text("/totals?period=1h")
    assert held_up.instance.request_count == asked


def test_a_throttled_instance_is_left_alone(watched):
    watched.instance.faults.inject("semaphores_full")
    watched.check()
    asked = watched.instance.request_count
    for path in (PATH, "/totals"):
        assert "The instance was not asked" in watched.text(path, 429)
    assert watched.instance.request_count == asked


def test_a_second_read_is_turned_away_but_a_check_is_not(held_up):
    live = LiveReads(held_up.runtime, ManualClock())
    begun, finish = threading.Event(), threading.Event()

    def long_read(client):
        begun.set()
        while not finish.wait(0.001):
            client.count("sysevent", "state=error")

    with ThreadPoolExecutor() as pool:
        first = pool.submit(live.read, "prod", "first", long_read)
        try:
            assert begun.wait(30)
            with pytest.raises(NotReadError, match="under way"):
                live.read("prod", "second", long_read)
            again = pool.submit(live.read, "prod", "first", lambda _: "read twice")
            held_up.check(after=900)
        finally:
            finish.set()
        assert (first.result(), again.result()) == (None, None)
    assert "checked 2026-11-01 12:15 UTC" in held_up.text("/")
    assert held_up.instance.sessions.peak_requests == 1


def test_reads_are_few_and_rest_after_a_cancellation(watched):
    clock = ManualClock()
    live = LiveReads(watched.runtime, clock)

    def read(question):
        return live.read("prod", question, lambda client: client.count("sysevent", ""))

    assert [read(number) for number in range(READS_A_MINUTE)] == [1] * READS_A_MINUTE
    with pytest.raises(NotReadError, match="a minute at most"):
        read("one more")
    clock.advance(60)
    watched.instance.faults.inject("cancelled_500")
    for question in ("heavy", "heavy", "another"):
        with pytest.raises(NotReadError, match="cancel"):
            read(question)
    assert watched.instance.request_count == READS_A_MINUTE + 1
    clock.advance(max(REST, REUSED_FOR + 1))
    assert read("heavy") == 1


def test_percentiles_count_from_when_an_event_was_due():
    row = {"sys_id": "1", "name": "a", "state": "processed", "queue": "default", "created": NOW}
    events = [EventRow(**row, process_on=NOW, processed=NOW + delay) for delay in range(2, 101)]
    events += [EventRow(**row, process_on=NOW - 86400, processed=NOW + 1), EventRow(**row)]
    found = Timeline(tuple(events), len(events))
    report = TimelineReport(
        instance="a", url="", queue="default", period=Period(0, NOW), read_at=NOW, timeline=found
    )
    assert report.percentiles == {"Median": 50, "90th": 90, "99th": 99, "Worst": 100}
