"""The records, an alert's page, silences and the rules."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from monitor.incidents.silences import covers
from monitor.store import alerts, silences
from monitor.util.resources import RUNBOOKS
from monitor.web.pages.alerts import runbook_of
from tests.support import records
from tests.support.simulator import NOW, event
from tests.web.test_overview import charts
from tests.web.watched import SLOW, watching

pytestmark = pytest.mark.slow


def store(watched, *made):
    with watched.runtime.database.writing() as connection:
        return [alerts.save(connection, alert) for alert in made]


def in_force(watched):
    with watched.runtime.database.reading() as connection:
        return silences.ending_after(connection, watched.clock())


def test_records_are_filtered_and_paged_with_the_open_ones_first(watched):
    assert "No alert is on record" in watched.text("/alerts")
    store(watched, records.alert("old", severity="critical"))
    store(watched, *(records.alert(f"q{number}", state="resolved") for number in range(60)))

    def listed(query):
        return list(map(int, re.findall(r'href="/alerts/(\d+)"', watched.http.get(f"/alerts?{query}").text)))

    assert listed("") + listed("page=2") == [1, *range(61, 1, -1)]
    assert listed("page=99") == listed("page=2")
    assert listed("severity=critical") == listed("state=open") == listed("queue=OLD") == [1]
    assert 'href="/alerts?page=2&amp;state=resolved"' in watched.http.get("/alerts?state=resolved").text
    assert "No alert matches" in watched.text("/alerts?rule=other")
    assert "whole number" in watched.text("/alerts?page=-1", 400)


def test_an_alert_shows_its_cause_measures_runbook_and_deliveries(watched):
    watched.reload(channels={"hook": {"type": "webhook", "url": f"{watched.url}/secret-path"}})
    watched.hold_up_the_queue()
    watched.check()
    path = f"/alerts/{watched.alert('queue_delayed').id}"
    text = watched.text(path)
    for shown in ("Cause: slow handler", "Oldest wait 6m 40s", "Read the outlook", "Waiting Firing, to hook"):
        assert shown in text
    assert "secret-path" not in text
    assert charts(watched, path)["Backlog"][NOW] == 6


def test_an_alerts_charts_are_of_its_own_group(watched):
    watched.reload(
        "name: some, match: {event: 'vendor.*'}, when: finished > 0",
        "name: rows, table: sysevent, query: state=ready, by: [queue], when: count > 1",
    )
    watched.hold_up_the_queue()
    watched.instance.insert("sysevent", [event(queue="other"), event(queue="other")])
    watched.check()
    assert charts(watched, f"/alerts/{watched.alert('some').id}")["Finished"][NOW] == 8
    rows = watched.alert("rows")
    assert charts(watched, f"/alerts/{rows.id}")["Count"][NOW] == rows.values["count"]
    assert watched.alert("event_slow").labels["event"] == SLOW
    assert charts(watched, f"/alerts/{watched.alert('event_slow').id}")["Longest processing time"][NOW] == 99

    watched.reload("name: unrelated, when: backlog > 99999")
    assert "there is no chart" in watched.text(f"/alerts/{rows.id}")


def test_an_alert_with_no_measures_or_with_a_bad_link_has_a_page(watched):
    [bare] = store(watched, records.alert(rule="../pages", labels={}, runbook_url="javascript:alert(1)"))
    page = watched.http.get(f"/alerts/{bare.id}")
    assert page.status_code == 200
    assert 'href="javascript' not in page.text
    assert runbook_of("../pages") is None
    for missing in ("99", "0", "x", "9" * 5000):
        assert "no such alert" in watched.text(f"/alerts/{missing}", 404)
        assert watched.http.post(f"/alerts/{missing}/silence").status_code == 404


@pytest.mark.parametrize("path", sorted(RUNBOOKS.glob("*.md")), ids=lambda path: path.stem)
def test_runbooks_render_without_dead_links(path):
    html = runbook_of(path.stem)
    assert "<h3>" in html
    assert all(link.startswith("http") for link in re.findall('href="([^"]*)"', html))


def test_silencing_an_alert_covers_no_other(watched):
    odd, other = store(watched, records.alert("flow*[0-9]?"), records.alert("flow_12"))
    watched.http.post(f"/alerts/{odd.id}/silence", data={"duration": "8h", "comment": "<known>"})
    [silence] = in_force(watched)
    assert (covers(silence.matchers, odd), covers(silence.matchers, other)) == (True, False)
    assert "Silenced until 2026-11-01 20:00 UTC . <known>" in watched.text(f"/alerts/{odd.id}")
    for _ in range(2):
        ended = watched.http.post(f"/silences/{silence.id}/end", data={"alert": odd.id})
        assert ended.headers["Location"] == f"/alerts/{odd.id}"
    assert in_force(watched) == []


def test_silences_and_maintenance_windows_are_listed(held_up):
    held_up.reload(maintenance=[{"name": "patching", "start": "11:00", "end": "13:00", "timezone": "UTC"}])
    assert held_up.http.post("/silences", data={"queue": " def* ", "duration": "30m"}).status_code == 303
    text = held_up.text("/silences")
    assert "In force queue def* Silence 1 event_slow" in text
    assert "2026-11-01 12:00 UTC 2026-11-01 12:30 UTC 2 End" in text
    assert "In force patching" in text


def test_the_form_reads_globs_as_the_command_does_and_warns(watched):
    watched.http.post("/silences", data={"instance": "prd", "queue": "ａ, b"})
    assert in_force(watched)[0].matchers == {"sn_instance": ["prd"], "queue": ["a", "b"]}
    assert "prd matches no instance. Did you mean prod ?" in watched.text("/silences")
    for queue in ("text_%", "text_index instance=prod"):
        assert watched.http.post("/silences", data={"queue": queue}).status_code == 400


@pytest.mark.parametrize(
    ("form", "status"),
    [({}, 400), ({"rule": "*", "duration": "ever"}, 400), ({"rule": "*", "comment": "x" * 20_000}, 413)],
)
def test_a_bad_silence_is_refused(watched, form, status):
    assert watched.http.post("/silences", data=form).status_code == status
    assert in_force(watched) == []


def test_rules_show_their_last_value_and_health(held_up):
    held_up.reload("name: fresh, when: backlog > 5", "name: event_errors, enabled: false")
    text = held_up.text("/rules")
    assert "1 firing prod Oldest wait 6m 40s" in text
    assert "Not judged yet prod" in text
    assert "Turned off: event_errors" in text


def test_an_edited_rule_is_not_judged_yet(watched):
    watched.reload("name: mine, when: backlog > 5")
    watched.check()
    assert "Not judged yet" not in watched.text("/rules")
    watched.reload("name: mine, when: backlog < 5")
    assert watched.text("/rules").count("Not judged yet") == 1


def test_the_list_takes_a_period_and_finds_the_alerts_that_blame_an_event(held_up):
    def listed(query):
        found = re.findall(r'href="/alerts/\d+">(\w+)', held_up.http.get(f"/alerts?{query}").text)
        return sorted(found)

    days_ago = {"active_at": NOW - 3 * 86400, "fired_at": NOW - 3 * 86400, "resolved_at": NOW - 2 * 86400}
    store(held_up, replace(records.alert(rule="earlier", state="resolved"), **days_ago))
    assert listed(f"event={SLOW.upper()}") == listed("since=1d") == ["event_slow", "queue_delayed"]
    assert (
        listed("until=2026-10-31") == listed("since=2026-10-30T06:00&until=2026-10-30T07:00") == ["earlier"]
    )
    assert listed("until=2026-10-29T11:00") == []
    assert f"Did you mean {SLOW}?" in held_up.text("/alerts?event=vendor.tiket.sync")


def test_a_double_tap_makes_one_silence(tmp_path, database_url):
    with watching(tmp_path, database=database_url) as watched, ThreadPoolExecutor() as taps:
        [alert] = store(watched, records.alert())
        list(taps.map(watched.http.post, [f"/alerts/{alert.id}/silence"] * 4))
        assert len(in_force(watched)) == 1
        watched.http.post(f"/alerts/{alert.id}/silence", data={"duration": "8h"})
        assert len(in_force(watched)) == 2


def test_ending_a_silence_shows_what_else_it_holds_and_clears_held_at_once(watched):
    watched.http.post("/silences", data={"cause": "vendor.*"})
    watched.hold_up_the_queue()
    watched.check()
    path = f"/alerts/{watched.alert('event_slow').id}"
    assert "cause vendor.* It also holds 1 other open alert: queue_delayed" in watched.text(path)
    assert watched.text("/alerts").count("Notices held") == 2
    watched.http.post("/silences/1/end")
    assert watched.alert("event_slow").held == "silence 1", "as of the last check"
    for page in ("/", "/alerts", path):
        assert "Notices held" not in watched.text(page)


def test_a_refused_silence_comes_back_with_its_values_and_the_error(held_up):
    for path in ("/silences", "/alerts/1/silence"):
        reply = held_up.http.post(path, data={"queue": "a", "duration": "ever", "comment": "<why>"})
        assert reply.status_code == 400
        for shown in ("is not a duration", "<option selected>ever", 'value="&lt;why&gt;"'):
            assert shown in reply.text


def backlogs(watched, *counts):
    """A check for each count, at which that many events have waited for six minutes."""
    for count in counts:
        watched.instance.delete("sysevent", state="ready")
        watched.instance.insert("sysevent", [event(created=watched.clock() + 540) for _ in range(count)])
        watched.check(after=900)


def test_an_alerts_page_leads_with_its_worst_check_and_charts_no_neighbour(watched):
    backlogs(watched, 450, 0, 7, 15, 3, 0, 300)
    with watched.runtime.database.reading() as connection:
        _, alert, _ = (each for each in alerts.find(connection) if each.rule == "queue_delayed")
    path = f"/alerts/{alert.id}"
    assert [value for value in charts(watched, path)["Backlog"].values() if value] == [7, 15, 3]
    for page in (path, "/alerts"):
        assert re.search(r"At its worst, 2026-11-01 13:00 UTC :[^()]*\(backlog 15\)", watched.text(page))
    assert "Backlog 7 2026-11-01 12:45 UTC 15 2026-11-01 13:00 UTC 0 2026-11-01 13:30 UTC" in watched.text(
        path
    )


@pytest.mark.usefixtures("marked_catalogue")
def test_an_alerts_page_is_in_the_configured_language(held_up):
    held_up.reload(language="ja")
    path = f"/alerts/{held_up.alert('queue_delayed').id}"
    assert '<html lang="ja">' in held_up.http.get(path).text
    text = held_up.text(path)
    for shown in (
        "«Queue default is delayed",
        f"«{SLOW} is slow",
        "«Who was hurt»",
        "«Cause: «slow handler»»",
    ):
        assert shown in text
    assert re.search(r"«[^«»]*Read the outlook", text), "the runbook"


def test_an_alerts_page_links_the_queues_other_alerts_and_its_downloads(held_up):
    store(held_up, records.alert("other"), records.alert(state="resolved", resolved_at=NOW - 900))
    html = held_up.http.get(f"/alerts/{held_up.alert('event_slow').id}").text
    related = re.search(r'id="related">(.*?)</p>', html, re.DOTALL)[1]
    assert re.findall(r">(\w+ \(.*?)</bdi>", related) == ["queue_delayed (<bdi>prod, default"]
    downloads = [held_up.http.get(link) for link in re.findall(r'href="(/analysis[^"]*)"', html)]
    assert [SLOW in reply.text for reply in downloads] == [True, True]
