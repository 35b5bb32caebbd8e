"""`report`, after real checks of a simulated platform."""

import csv
import io

import pytest

from monitor.simulator import Platform
from monitor.simulator.model import incidents
from monitor.util.clock import rfc3339
from tests.support.cli import cli
from tests.support.daemon import instance_at, write_config
from tests.support.simulator import NOW, event
from tests.support.watch import SLOT, watching

HOUR = 3600
PERIOD = ("--since", rfc3339(NOW), "--until", rfc3339(NOW + 4 * HOUR))
SLOW = "vendor.ticket.sync"


@pytest.fixture(scope="module")
def watch(tmp_path_factory):
    """Four hours with a slow handler in the first, and an instance that is away for the third."""
    with watching(tmp_path_factory.mktemp("report")) as watch:
        for table in ("sysevent", "sys_trigger", "sys_cluster_state", "sys_event_processor"):
            watch.instance.delete(table)
        watch.instance.before_request.clear()
        platform = Platform(watch.instance, start=NOW - HOUR, rate=0.05)
        platform.start(incidents.slow_handler(), at=NOW, lasting=HOUR)
        watch.configure([{"name": "slow", "when": "late > 3"}], timezone="Asia/Tokyo")
        for slot in range(1, 17):
            if slot == 9:
                watch.break_down()
            if slot == 13:
                watch.instance.faults.clear()
            platform.advance(NOW + slot * SLOT + 0.999)  # what ends later in that second, no check sees
            watch.turn(SLOT)
        yield watch


def report(watch, *arguments):
    return cli("report", "--config", watch.config, *arguments)


def test_the_figures_agree_with_a_count_of_the_rows(watch):
    rows = [
        row
        for row in watch.instance.rows("sysevent")
        if row["state"] in ("processed", "error") and not row["queue"]
        if 0 < (ended := row["sys_updated_on"] - NOW) <= 2 * HOUR or 3 * HOUR < ended <= 4 * HOUR
    ]
    delays = [row["processed"] - max(row["process_on"], row["sys_created_on"]) for row in rows]
    [instance] = report(watch, *PERIOD, "--json").json["instances"]
    queue = instance["queues"]["default"]
    late = queue["late"]  # a check may miss an event that was late by less than 30 seconds
    assert 10 < sum(delay > 330 for delay in delays) <= late <= sum(delay > 300 for delay in delays)
    assert (instance["name"], instance["observed"]) == ("prod", 0.75)
    assert instance["unobserved"] == [{"since": rfc3339(NOW + 2 * HOUR), "until": rfc3339(NOW + 3 * HOUR)}]
    assert {name: queue[name] for name in ("finished", "on_time", "errors", "utilization")} == (
        pytest.approx(
            {
                "finished": len(rows),
                "on_time": 1 - late / len(rows),
                "errors": sum(row["state"] == "error" for row in rows),
                "utilization": sum(row["processing_duration"] for row in rows) / 1000 / (2 * 3 * HOUR),
            },
            rel=1e-4,
        )
    )
    assert (queue["top_events"][0]["event"], queue["previous"]) == (SLOW, None)
    assert [each["cause"] for each in instance["incidents"]] == [{"kind": "slow_handler", "event": SLOW}]


def test_a_month_and_a_typed_time_are_in_the_configured_zone(watch):
    month = report(watch, "--month", "2026-11", "--json").json
    assert (month["since"], month["until"]) == ("2026-10-31T15:00:00Z", "2026-11-30T15:00:00Z")
    assert month["instances"][0]["observed"] == pytest.approx(3 / 720, rel=1e-4)
    typed = report(watch, "--since", "2026-11-01", "--until", "2026-12-01", "--json").json
    assert typed["instances"] == month["instances"]


def test_a_period_that_was_not_observed_has_no_figures(watch):
    [instance] = report(watch, "--month", "2026-09", "--json").json["instances"]
    assert (instance["observed"], instance["queues"]) == (0, {})
    assert "Nothing of this period was observed" in report(watch, "--month", "2026-09", "-o", "-").out


def test_csv_has_a_row_for_each_queue(watch):
    queues = report(watch, *PERIOD, "--json").json["instances"][0]["queues"]
    rows = csv.DictReader(io.StringIO(report(watch, *PERIOD, "--csv").out))
    assert {row["queue"]: int(row["late"]) for row in rows} == {q: each["late"] for q, each in queues.items()}


def test_csv_holds_the_totals_the_verdict_and_the_worst_incident_that_the_page_leads_with(watch):
    options = (*PERIOD, "--target", "99%")
    [instance] = report(watch, *options, "--json").json["instances"]
    rows = {row["queue"]: row for row in csv.DictReader(io.StringIO(report(watch, *options, "--csv").out))}
    row = rows["default"]
    assert float(row["instance_on_time"]) == instance["on_time"] < 0.99
    assert (row["target"], row["instance_target_met"], instance["target_met"]) == ("0.99", "False", False)
    assert float(row["headroom"]) == instance["queues"]["default"]["headroom"]
    assert (row["worst_incident_cause"], row["worst_incident_event"]) == ("slow_handler", SLOW)


def test_a_target_is_judged_only_where_it_is_given_and_something_was_counted(watch):
    def verdicts(*options):
        [instance] = report(watch, *PERIOD, *options, "--json").json["instances"]
        return instance["target_met"], instance["queues"]["default"]["target_met"]

    assert verdicts() == verdicts("--target", "1%", "--event", "nothing.*") == (None, None)
    assert (verdicts("--target", " 1 % "), verdicts("--target", "100")) == ((True, True), (False, False))
    page = report(watch, *PERIOD, "--target", "1%", "-o", "-").out
    assert "The target of 1% was met in the 75% of the period that was observed." in page


def test_with_chosen_hours_the_verdict_says_how_much_of_those_was_observed(watch):
    def verdict(hours):
        return report(watch, *PERIOD, "--target", "1%", "--hours", hours, "-o", "-").out

    assert "was met in the 50% of the period that was observed." in verdict("22:00-00:00")
    assert "The target of 1% was met." in verdict("21:00-23:00")
    assert "That is with all events, in all hours." in verdict("21:00-23:00")


def test_a_target_is_not_met_while_the_events_that_wait_could_miss_it(tmp_path):
    with watching(tmp_path) as stalled:
        stalled.instance.insert("sysevent", [event("import.row", created=NOW - 600)] * 50)
        stalled.instance.insert("sysevent", [event(state="processed", created=NOW + 60)] * 50)
        stalled.turn(SLOT)

    def judged(*options):
        [instance] = report(stalled, *PERIOD, "--json", *options).json["instances"]
        return instance["waiting"], instance["target_met"], instance["queues"]["default"]["target_met"]

    assert judged("--target", "99%") == (50, None, None)
    assert judged("--target", "40%") == (50, True, True)
    assert judged("--target", "99%", "--exclude-event", "import.*") == (0, True, True)
    page = report(stalled, *PERIOD, "--target", "99%", "-o", "-").out
    assert ("50 events were still waiting" in page, "Target met" in page) == (True, False)


def test_an_incident_is_not_in_a_period_only_because_the_daemon_was_off(tmp_path):
    with watching(tmp_path) as off:
        off.configure([{"name": "held", "when": "backlog > 3"}])
        off.instance.insert("sysevent", [event(created=NOW - 60)] * 5)
        off.turn()
        off.instance.delete("sysevent", state="ready")
        off.turn(8 * HOUR)

    def listed(since):
        period = ("--since", rfc3339(since), "--until", rfc3339(NOW + 9 * HOUR))
        return len(report(off, *period, "--json").json["instances"][0]["incidents"])

    assert (listed(NOW), listed(NOW + 7 * HOUR)) == (1, 0)


def test_by_default_it_writes_a_file_and_prints_the_three_sentences(watch, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    heading, on_time, full, trouble, wrote = report(watch, "--month", "2026-11").out.splitlines()
    assert (heading, wrote) == ("prod, November 2026 (0.4% observed)", "Wrote report-2026-11.html")
    assert "events started within 5m of being due." in on_time
    assert "the fullest queue, default," in full
    assert f"(slow handler: {SLOW})" in trouble
    assert on_time.strip() in (tmp_path / "report-2026-11.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--month", "2026-13"], "not a month"),
        (["--month", "2026-11", "--since", "3d"], "not both"),
        (["--since", "1d", "--until", "2d"], "must be before"),
        (["--target", "0.99"], "not a percentage"),
        (["--target", "101%"], "not a percentage"),
        (["--hours", "08:30-18:00"], "whole hours"),
        (["--hours", "office"], "not a span of hours"),
        (["--hours", "mon-fri 8-18"], "not a span of hours"),
        (["--event", "^hr"], "not a regular expression"),
        (["--instance", "dev"], "no instance dev"),
        (["--json", "--csv"], "not both"),
    ],
)
def test_bad_options_are_refused(watch, arguments, words):
    result = report(watch, *arguments)
    assert (result.status, result.out) == (2, "")
    assert words in result.err


def test_it_needs_the_instances_name_but_not_its_password(watch, tmp_path):
    unreadable = {"url": watch.url, "auth": {"username": "monitor", "password_file": "missing"}}
    for instances, status in (({"prod": unreadable}, 0), ({}, 2)):
        config = write_config(tmp_path, instances=instances, database=str(watch.folder / "monitor.db"))
        assert cli("report", "--json", "--config", config).status == status


def test_without_a_database_it_makes_none(tmp_path):
    config = write_config(tmp_path, instances={"prod": instance_at("http://127.0.0.1:9")})
    assert cli("report", "--json", "--config", config).status == 3
    assert not (tmp_path / "monitor.db").exists()
