"""Forecasts, held against the simulator run with the change and against a queue that is built otherwise."""

import heapq
import html
import random
import re
from collections import deque
from contextlib import closing
from dataclasses import replace

import pytest

from monitor.simulator import Instance, Platform, incidents
from monitor.simulator.model import platform
from monitor.simulator.model.queues import LAYOUTS, Layout
from monitor.util.problems import InputError
from tests.support.exports import DEFAULT_LIST, LABELS, analyzed, export, late_delays, run_analyze, simulate
from tests.support.simulator import NOW, event

pytestmark = pytest.mark.slow

FLOOD = incidents.Incident("flood", replace(incidents.flood().kind, duration=1.1), rate=3)
SLOW = incidents.slow_handler(rate=1 / 20)


def forecast(tmp_path, rows, *change, columns=LABELS):
    what_if = analyzed(export(tmp_path / "events.csv", rows, columns), *change)["what_if"]
    assert what_if["fits"], what_if
    return {name: queue["late"] for name, queue in what_if["queues"].items()}


@pytest.mark.parametrize(("incident", "lasting"), [(FLOOD, 1200), (SLOW, 3000)], ids=["flood", "slow"])
def test_forecasts_match_the_simulator_run_with_the_change(tmp_path, monkeypatch, incident, lasting):
    run = {"lasting": lasting, "until": 5 * 3600, "rate": 0.1}
    rows, name = simulate(incident, **run), incident.kind.name
    within = 0.1 * len(late_delays(rows))
    assert within > 20
    for count in (1, 3, 6):
        real = len(late_delays(simulate(incident, nodes=count, **run)))
        assert forecast(tmp_path, rows, "--processors", count) == {"default": pytest.approx(real, abs=within)}

    own = name.replace(".", "_")
    monkeypatch.setattr(platform, "LAYOUTS", (*LAYOUTS, Layout(own, "dedicated")))
    moved = simulate(replace(incident, kind=replace(incident.kind, queue=own)), **run)
    real = {"default": len(late_delays(moved)), own: len(late_delays(moved, own))}
    assert forecast(tmp_path, rows, "--move", name.upper()) == pytest.approx(real, abs=within)


def arrivals(trouble, seed=1):
    """Time, name and duration: ordinary events for two hours, and a flood or a slow handler among them."""
    dice = random.Random(seed)
    ordinary = [(dice.uniform(0, 7200), "incident.updated", dice.expovariate(4)) for _ in range(1200)]
    count, lasting, seconds = (2500, 600, 1.2) if trouble == "flood" else (150, 2400, 70)
    extra = [
        (dice.uniform(1200, 1200 + lasting), trouble, seconds * dice.uniform(0.8, 1.2)) for _ in range(count)
    ]
    return sorted(ordinary + extra)


def serve(events, workers, batch, poll, sleeps, gap=0.0):
    """Workers out of step with each other, one event at a time, that sleep `always` or only when `idle`."""
    waiting, rows = deque(events), []
    agenda = [(number * poll / workers + 0.3, number, ()) for number in range(workers)]
    while agenda:
        now, number, claimed = heapq.heappop(agenda)
        if not claimed:
            while waiting and waiting[0][0] <= now and len(claimed) < batch:
                claimed += (waiting.popleft(),)
        if claimed:
            (came, name, took), *rest = claimed
            ran = {"delay": now - came, "duration": took, "claimed_by": f"node{number}"}
            rows.append(event(name, state="processed", created=NOW + came, **ran))
            pause = poll if sleeps == "always" and not rest else 0
            heapq.heappush(agenda, (now + took + gap + pause, number, tuple(rest)))
        elif waiting:
            heapq.heappush(agenda, (now + poll, number, ()))
    times = ("sys_created_on", "process_on", "processed", "sys_updated_on")
    return [row | {name: int(row[name]) for name in times} for row in rows]


@pytest.mark.parametrize("trouble", ["flood", "slow"])
@pytest.mark.parametrize(
    "design", [(20, 30, "always"), (500, 5, "always"), (1, 2, "idle"), (35, 15, "idle", 0.1)], ids=str
)
def test_forecasts_match_a_queue_that_is_built_otherwise(tmp_path, trouble, design):
    events = arrivals(trouble)
    rows = serve(events, 2, *design)
    within = 0.1 * len(late_delays(rows))
    assert within > 20
    real = len(late_delays(serve(events, 4, *design)))
    assert forecast(tmp_path, rows, "--processors", 4) == {"default": pytest.approx(real, abs=within)}
    real = {
        "default": len(late_delays(serve([each for each in events if each[1] != trouble], 2, *design))),
        trouble: len(late_delays(serve([each for each in events if each[1] == trouble], 1, *design))),
    }
    assert forecast(tmp_path, rows, "--move", trouble) == pytest.approx(real, abs=within)


def test_the_default_list_is_enough_for_a_forecast(tmp_path):
    rows = simulate(SLOW, lasting=3000, until=3 * 3600)
    assert forecast(tmp_path, rows, "--move", SLOW.kind.name, columns=DEFAULT_LIST)["default"] == 0


def test_a_forecast_for_an_incident_that_is_not_over_ends_where_the_rows_do(tmp_path):
    rows, real = simulate(FLOOD, until=1800), simulate(FLOOD, until=1800, nodes=1)
    within = 0.1 * len(late_delays(rows))
    late = forecast(tmp_path, rows, "--processors", 1)["default"]
    assert late == pytest.approx(len(late_delays(real)), abs=within)


@pytest.mark.parametrize("incident", [incidents.vanished_processors(), incidents.orphaned_claims()])
def test_there_is_no_forecast_for_what_the_model_cannot_replay(tmp_path, incident):
    path = export(tmp_path / "events.csv", simulate(incident, lasting=1800))
    what_if = analyzed(path, "--processors", 4)["what_if"]
    assert (what_if["fits"], what_if["queues"]) == (False, {})
    assert what_if["unchanged"]["default"]["recorded"]["late"] >= 40
    report = tmp_path / "report.html"
    assert "does not fit" in run_analyze(path, "--processors", 4, "-o", report).stdout
    assert "Run 4 processors" not in report.read_text()


def report_on(tmp_path, rows):
    """The incident, and the report's text."""
    path, report = export(tmp_path / "events.csv", rows), tmp_path / "report.html"
    [incident] = analyzed(path, "-o", report)["incidents"]
    body = report.read_text().partition("<main")[2].partition("</main>")[0]
    return incident, " ".join(html.unescape(re.sub(r"<[^>]*>", "", body)).split())


def with_history(*planted, heavy=0.3):
    """Two calm hours with one heavy event, and then incidents, each with how long it lasts."""
    with closing(Instance(lambda: NOW - 7200)) as instance:
        running = Platform(instance, seed=1, rate=0.1)
        running.start(incidents.slow_handler("pdf.render", seconds=4, rate=heavy))
        for incident, lasting in planted:
            running.start(incident, at=NOW, lasting=lasting)
        running.advance(NOW + 4 * 3600)
        return instance.rows("sysevent")


@pytest.mark.parametrize(("jobs", "words"), [(1, "1 of the usual 2 processors"), (None, "nothing finished")])
def test_lost_processors_are_found_in_rows_and_restoring_them_is_the_remedy(tmp_path, jobs, words):
    incident, text = report_on(tmp_path, with_history((incidents.vanished_processors(jobs=jobs), 3600)))
    assert [(each["kind"], each["event"]) for each in incident["causes"]] == [("no_processor", None)]
    assert words in incident["evidence"]
    assert not late_delays(with_history())
    assert re.search(r"Restore the lost processors\s*default\s*2\s*0 ", text)
    assert "own queue" not in text


def test_each_cause_gets_a_remedy_and_only_those_that_help_are_recommended(tmp_path):
    lost = incidents.vanished_processors(jobs=1)
    incident, text = report_on(tmp_path, with_history((lost, 7200), (SLOW, 1200), heavy=0.35))
    assert {each["kind"] for each in incident["causes"]} == {"no_processor", "slow_handler"}
    helpful, _, futile = text.partition("Tried, and not enough to help:")
    assert "Restore the lost processors + Move vendor.ticket.sync to its own queue" in helpful
    assert "Move vendor.ticket.sync to its own queue" in futile


def test_the_steps_keep_the_jobs_call_whole_and_give_a_scoped_queue_its_scope(tmp_path):
    _, text = report_on(
        tmp_path, simulate(incidents.slow_handler("x_acme.order.push"), lasting=2400, until=7200)
    )
    assert "GlideEventManager('x_acme_order_push').process()" in text
    assert "as the Queue Registry shows it: x_acme.order_push" in text


def test_no_steps_are_offered_for_flows(tmp_path):
    _, text = report_on(tmp_path, simulate(incidents.flow_burst(), lasting=900))
    assert "flow.fire floods" in text
    assert "own queue" not in text
    assert "queue of its own" not in text
    assert (
        "cannot move flow.fire"
        in run_analyze(tmp_path / "events.csv", "--move", "flow.fire", "-o", tmp_path / "a.html").stderr
    )


def test_a_misspelt_event_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"Did you mean `incident\.updated`"):
        analyzed(export(tmp_path / "events.csv", simulate(until=0)), "--move", "incident.update")
