"""`analyze` on exports of the simulator's failures, and on the instance."""

import time
from contextlib import closing
from dataclasses import replace
from datetime import timedelta, timezone
from urllib.parse import parse_qs, urlsplit
from zoneinfo import ZoneInfo

import pytest

from monitor.simulator import Instance, Platform, incidents, serve
from monitor.simulator.model.traffic import SECRET
from monitor.simulator.scenarios import FAILURES, LOOK_ALIKES
from monitor.util.clock import rfc3339
from monitor.util.problems import InputError
from tests.support.browser import chromium, tab, wait_for_charts
from tests.support.daemon import write_config
from tests.support.exports import (
    DEFAULT_LIST,
    FORMATS,
    LABELS,
    analyzed,
    export,
    late_delays,
    run_analyze,
    simulate,
    table,
    write_csv,
)
from tests.support.simulator import NOW, event
from tests.web.watched import SCRIPT

pytestmark = pytest.mark.slow

SLOW = incidents.slow_handler()
# What the daemon names, as tests/daemon/test_scenarios.py shows.
CAUSES = dict.fromkeys(FAILURES, ("no_processor", None)) | {
    "rollup_flood": ("flood", "relationship.rollup"),
    "bulk_update": ("flood", "ci.affected"),
    "flow_burst": ("flood", "flow.fire"),
    "slow_outbound_call": ("slow_handler", "vendor.ticket.sync"),
    "slow_event_rule": ("slow_handler", "event_rule.update_events"),
    "orphaned_claims": ("stuck_claims", None),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def slow_rows():
    return simulate(SLOW, lasting=2400, until=4500)


@pytest.mark.parametrize("name", FAILURES)
def test_each_failure_gets_the_daemons_cause_and_plain_counts(folder, name):
    scenario = FAILURES[name]
    rows = simulate(scenario.incident, until=scenario.age, framework=scenario.framework, rate=0.3)
    found = analyzed(export(folder / "events.csv", rows))
    assert {tuple(each["cause"].values()) for each in found["incidents"]} == {CAUSES[name]}
    assert (found["events"], found["problems"], found["what_if"]) == (len(rows), [], None)
    for queue, figures in found["queues"].items():
        own = [row for row in rows if (row["queue"] or "default") == queue]
        assert figures["events"] == len(own)
        assert figures["errors"] == sum(row["state"] == "error" for row in own)
        assert figures["late"] == len(late_delays(own, own[0]["queue"]))
        assert figures["late"] == sum(each["late"] for each in found["incidents"] if each["queue"] == queue)


@pytest.mark.parametrize("name", ["job_in_error", "orphaned_claims"])
def test_the_cause_still_shows_after_it_was_mended(folder, name):
    found = analyzed(export(folder / "events.csv", simulate(FAILURES[name].incident, lasting=2700)))
    (incident,) = found["incidents"]
    assert (tuple(incident["cause"].values()), incident["waiting"]) == (CAUSES[name], [])


@pytest.mark.parametrize("name", ["calm", "future_dated", "back_dated"])
def test_a_look_alike_is_no_incident_with_or_without_process_on(folder, name):
    incident = LOOK_ALIKES[name].incident
    rows = simulate(incident and replace(incident, burst=300), until=5 * 3600, rate=0.1)
    assert analyzed(export(folder / "all.csv", rows))["incidents"] == []
    assert analyzed(export(folder / "list.csv", rows, DEFAULT_LIST))["incidents"] == []


def test_every_format_gives_the_same_incident_and_no_parameter(folder, slow_rows):
    first, *others = (analyzed(export(folder / f"events.{ending}", slow_rows)) for ending in FORMATS)
    assert all(each | {"assumed_timezone": "UTC"} == first for each in others)
    late = [row for row in slow_rows if late_delays([row])]
    (incident,) = first["incidents"]
    assert incident["start"] == rfc3339(min(max(row["process_on"], row["sys_created_on"]) for row in late))
    assert incident["end"] == rfc3339(max(row["processed"] for row in late))
    assert incident["max_delay"] == max(late_delays(late))
    assert {each["event"] for each in incident["affected"]} == {row["name"] for row in late}
    assert {"queue_delayed", "event_slow"} <= {each["rule"] for each in first["alerts"]}
    for ending in ("html", "json", "csv"):
        printed = run_analyze("events.csv", "--output", f"out.{ending}").output
        assert SECRET not in printed + (folder / f"out.{ending}").read_text()
    assert analyzed("out.csv")["incidents"] == first["incidents"]


def test_the_default_list_gives_what_it_can(folder, slow_rows):
    found = analyzed(export(folder / "events.xlsx", slow_rows, DEFAULT_LIST))
    assert found["incidents"][0]["cause"] == {"kind": "slow_handler", "event": SLOW.kind.name}
    assert (found["queues"]["default"]["errors"], found["queues"]["default"]["processors"]) == (None, None)
    assert all(name in " ".join(found["problems"]) for name in ("state", "process_on", "claimed_by"))


def test_a_quiet_quarter_of_an_hour_ends_an_incident(folder):
    rows = [event(state="processed", created=NOW + due, delay=301) for due in (0, 1200, 2401)]
    rows += [event(state="processed", created=NOW + 1600, delay=300)]
    rows += [event(state="queued.1", created=NOW - 9000), event("INCIDENT.updated", created=NOW + 2700)]
    found = analyzed(export(folder / "events.csv", rows))["incidents"]
    expected = [(0, None), (2, rfc3339(NOW + 1501)), (1, rfc3339(NOW + 2702))]
    assert [(each["late"], each["end"]) for each in found] == expected
    assert found[0]["waiting"] == [{"event": "incident.updated", "waiting": 1, "longest_wait": 11702}]


def test_stranded_claims_hide_no_other_trouble(folder, slow_rows):
    stranded = [event(state="queued.1", created=NOW + 600, sys_id="stranded")]
    later = [event(state="processed", created=NOW + 86400, sys_id="later")]
    incident = analyzed(export(folder / "a.csv", slow_rows + stranded + later))["incidents"][0]
    assert (incident["cause"]["kind"], incident["end"]) == ("slow_handler", None)

    rows = [
        *simulate(incidents.job_in_error()),
        event(state="queued.1", created=NOW - 9000, sys_id="stranded"),
    ]
    causes = [each["cause"]["kind"] for each in analyzed(export(folder / "b.csv", rows))["incidents"]]
    assert causes == ["stuck_claims", "no_processor"]


def test_a_wait_goes_on_through_the_rotation_of_shards(folder):
    rows = simulate(incidents.job_in_error(), start=NOW + 12 * 3600 - 900, lasting=1800)
    found = analyzed(export(folder / "events.csv", rows))
    assert found["events"] == sum(row["state"] != "transferred" for row in rows) < len(rows)
    assert found["incidents"][0]["max_delay"] > 1750


def test_exactly_ten_thousand_rows_are_not_called_calm(folder):
    export(folder / "events.csv", [event(state="processed", created=NOW + n) for n in range(10_000)])
    assert "10,000 rows and was probably cut short" in run_analyze("events.csv", "-o", "out.html").stderr
    assert "No event was late" not in (folder / "out.html").read_text()


@pytest.mark.parametrize("columns", [LABELS, DEFAULT_LIST], ids=["all columns", "default list"])
def test_a_scheduled_event_that_ran_days_later_does_not_stretch_the_period(folder, columns):
    rows = [event(state="processed", created=NOW + 10 * n, duration=5, sys_id=str(n)) for n in range(360)]
    rows += [event("reminder", state="processed", created=NOW, process_on=NOW + 2 * 86400, sys_id="later")]
    found = analyzed(export(folder / "events.csv", rows, columns))
    assert (found["until"], found["incidents"]) == (rfc3339(NOW + 3595), [])
    assert found["queues"]["default"]["utilization"] in (None, pytest.approx(0.5, abs=0.01))


@pytest.mark.parametrize("ending", [{"state": "processed", "delay": 600}, {"state": "ready"}], ids=str)
def test_a_late_event_scheduled_past_the_rows_is_mentioned_and_gets_no_cause(folder, ending):
    rows = [event(state="processed", created=NOW + 10 * n, sys_id=str(n)) for n in range(360)]
    rows += [event("reminder", **ending, created=NOW, process_on=NOW + 7200, sys_id="late")]
    rows += [event("reminder", state="processed", created=NOW, process_on=NOW + 9000, sys_id="last")]
    found = analyzed(export(folder / "events.csv", rows))
    assert found["incidents"] == []
    assert "late with events scheduled for 2026-11-01 14:00 UTC" in found["problems"][0]


def test_files_can_be_narrowed(folder, slow_rows):
    export(folder / "events.csv", slow_rows)
    assert list(analyzed("events.csv", "--queue", "TEXT_index")["queues"]) == ["text_index"]
    before = analyzed("events.csv", "--until", rfc3339(NOW))
    assert before["events"] == sum(row["sys_created_on"] < NOW for row in slow_rows)
    assert "already late" in analyzed("events.csv", "--since", rfc3339(NOW + 1800))["problems"][0]


def test_an_incident_that_touches_an_edge_is_marked_and_one_inside_is_not(folder, slow_rows):
    def marks(*arguments):
        found = analyzed(*arguments)
        return [each["partial"] for each in found["incidents"]], " ".join(found["problems"])

    assert marks(export(folder / "events.csv", slow_rows)) == ([False], "")
    edge = NOW + 1500
    export(folder / "early.csv", [row for row in slow_rows if row["sys_created_on"] < edge])
    export(folder / "late.csv", [row for row in slow_rows if row["sys_created_on"] >= edge])
    for arguments, words in [
        (["events.csv", "--until", rfc3339(edge)], "still late where the events end, at 2026-11-01 12:25"),
        (["early.csv"], "still late where the events end, at 2026-11-01 12:2"),
        (["late.csv"], "already late where the events begin, at 2026-11-01 12:25"),
    ]:
        partial, problems = marks(*arguments)
        assert (partial, words in problems) == ([True], True)
    assert analyzed("early.csv")["until"] < rfc3339(edge + 301)
    assert "touches an edge" in run_analyze("early.csv", "-o", "out.html").stdout
    assert "Seen in part" in (folder / "out.html").read_text()


def test_failures_get_no_green_banner(folder):
    rows = [event(state=("error", "processed")[n % 2], created=NOW + 3 * n) for n in range(980)]
    assert "ended in error: 490" in run_analyze(export(folder / "a.csv", rows), "-o", "out.html").stdout
    assert "banner ok" not in (folder / "out.html").read_text()
    run_analyze(export(folder / "a.csv", rows[1::2]), "-o", "out.html")
    assert "banner ok" in (folder / "out.html").read_text()


def test_impossible_times_blame_nobody(folder, slow_rows):
    write_csv(
        folder / "a.csv",
        [LABELS, *table(slow_rows, zone=timezone(timedelta(minutes=30)), spelling="%Y-%m-%d %I:%M:%S")],
    )
    found = analyzed("a.csv")
    assert "12-hour clock" in found["problems"][0]
    assert {each["cause"] for each in found["incidents"]} == {None}


def test_a_zone_that_was_not_used_is_explained_and_another_only_changes_what_is_shown(folder, slow_rows):
    result = run_analyze(export(folder / "a.json", slow_rows), "--timezone", "Asia/Tokyo", "--json")
    assert "--timezone was not used for a.json" in result.stderr
    export(folder / "a.csv", slow_rows, zone=ZoneInfo("Asia/Tokyo"))
    options = ("a.csv", "--timezone", "Asia/Tokyo", "--since", "2026-11-01T20:50")
    shown = ("--display-timezone", "America/Denver")
    assert analyzed(*options, *shown) == analyzed(*options)
    assert "from 2026-11-01 04:50 MST" in run_analyze(*options, *shown, "-o", "out.html").stdout
    assert "JST" not in (folder / "out.html").read_text()


def test_a_processor_for_each_event_is_not_modelled(folder, slow_rows):
    found = analyzed(export(folder / "a.csv", [row | {"claimed_by": row["sys_id"]} for row in slow_rows]))
    assert (found["queues"]["default"]["processors"], found["incidents"][0]["cause"]["kind"]) == (
        None,
        "slow_handler",
    )
    assert "claimed_by has too many values" in found["problems"][0]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--queue", "text_indx"], "Did you mean `text_index`"),
        (["--since", "2026-11-05"], "They cover 2026-11-01T11:40"),
        (["--since", "1h", "--until", "2h"], "must be before"),
        (["--timezone", "Tokio"], "Asia/Tokyo"),
        (["--display-timezone", "Tokio"], "--display-timezone: Tokio"),
        (["--language", "fr"], "Choose from: en, ja"),
        (["--alert", "7"], "no alert 7"),
    ],
)
def test_a_wrong_option_is_explained(folder, options, words):
    with pytest.raises(InputError, match=words):
        run_analyze(export(folder / "events.csv", simulate(until=0)), *options)


def test_the_instance_gives_what_its_export_gives(folder):
    now = time.time()
    with closing(Instance()) as instance, serve(instance) as server:
        platform = Platform(instance, start=now - 6000, rate=0.2)
        platform.start(SLOW, at=now - 5000, lasting=2400)
        platform.advance(now - 5)
        write_config(folder, server.url)
        rows = instance.rows("sysevent")
        assert f"Fetching {len(rows):,} rows from prod" in run_analyze("--since", "2h").stderr
        assert len(list(folder.glob("analysis-*.html"))) == 1
        read, exported = analyzed("--since", "2h"), analyzed(export(folder / "events.csv", rows))
        assert read["incidents"] == exported["incidents"] != []
        assert read["events"] == exported["events"]
        assert "about six days" in analyzed("--since", "9d", "--until", "8d")["problems"][0]
        nothing = run_analyze("--queue", "nil", "--processors", 2, "-o", "nothing.html")
        assert "does not fit" in nothing.stdout
        assert "no event in this period" in (folder / "nothing.html").read_text()
        instance.switches.blind_tables.add("sysevent")
        assert run_analyze("--json").exit_code == 3


def test_the_export_link_needs_no_configuration():
    options = ("--instance", "acme", "--since", "2026-11-01T09:00", "--until", "2026-11-01T10:00")
    link = urlsplit(run_analyze("--export-link", "--timezone", "Asia/Tokyo", *options).stdout.strip())
    params = parse_qs(link.query)
    assert (link.netloc, link.path, link.query[:4]) == ("acme.service-now.com", "/sysevent_list.do", "CSV&")
    assert params["sysparm_query"][0].startswith("sys_created_on>=2026-11-01 00:00:00^sys_created_on<2026")
    assert {"state", "process_on", "claimed_by"} < set(params["sysparm_fields"][0].split(","))
    assert "parm1" not in link.query


def test_the_report_in_a_browser(folder, slow_rows):
    late = [event(SCRIPT, state="processed", queue=SCRIPT, delay=400, claimed_by=SCRIPT, sys_id="odd")]
    export(folder / "events.csv", slow_rows + late)
    summary = run_analyze("events.csv", "--timezone", "Asia/Tokyo", "-o", "report.html").stdout
    assert "slow handler" in summary
    with chromium() as browser, tab(browser, timezone_id="America/Denver") as page:
        page.goto((folder / "report.html").as_uri())
        wait_for_charts(page)
        text = page.inner_text("body")
        assert (page.faults, page.locator(".plot canvas").count()) == ([], 2)
    for words in (
        *("assumed to be in Asia/Tokyo", "2026-11-01 12:00:00 JST", SCRIPT, "Cause: slow handler."),
        *("Move vendor.ticket.sync to its own queue", "GlideEventManager('vendor_ticket_sync')", "Xanadu"),
    ):
        assert words in text
    assert "MST" not in text
    assert "needs JavaScript" not in text
