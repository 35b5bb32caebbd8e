"""What a first check, with no baseline, says of an alert."""

from dataclasses import replace

import pytest

from monitor.alerts import diagnosis
from monitor.causes.checks import CauseFinder
from monitor.model.measures import QueueFacts, Tally
from monitor.model.snapshot import Snapshot
from tests.support.records import alert

JOBS = ("jobs", "jobs_failing", "jobs_missing")


def flowing(**figures):
    return Tally(**{"created": 100, "finished": 100, "timed": 100, "busy_time": 10, "idle_for": 1} | figures)


ORDINARY = {name: flowing(backlog=150, oldest_wait=400) for name in "abc"}
STILL = {name: Tally(backlog=150, created=100, oldest_wait=1200) for name in "abc"}
FLOOD = flowing(
    backlog=20_000, created=30_000, finished=10_000, timed=10_000, busy_time=1700, oldest_wait=400
)
SLOW = flowing(created=18, finished=18, timed=18, busy_time=18 * 99, max_duration=99)
ORPHAN = Tally(backlog=1, claimed=1, oldest_claim=86400)
MANY_ORPHANS = Tally(backlog=50_000, claimed=50_000, oldest_claim=86400)
RARE_AND_SLOW = flowing(created=2, finished=2, timed=2, busy_time=2 * 99, max_duration=99)


def snapshot(events, facts=None, time=900, **more):
    return Snapshot(
        time=time,
        window=900,
        events={"default": events},
        facts={"default": facts or QueueFacts(jobs=2)},
        **more,
    )


def diagnose(record, now, previous=None):
    found = CauseFinder({}, {}, now, previous).attribution("default")
    return diagnosis.diagnose(record, found, now, previous, now.time)


def cause(events, facts=None, grounds=("oldest_wait",), **more):
    found = diagnose(alert(grounds=frozenset(grounds)), snapshot(events, facts, **more), None).cause
    return found and (found.kind, found.event)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        (ORDINARY, None),
        (ORDINARY | {"x": FLOOD}, ("flood", "x")),
        (ORDINARY | {"x": FLOOD, "y": FLOOD}, ("flood", "x")),
        (ORDINARY | {"dated in the future": flowing(created=9000)}, None),
        ({"x": flowing(backlog=20, oldest_wait=400)}, None),
        (ORDINARY | {"x": SLOW}, ("slow_handler", "x")),
        ({"x": SLOW, "victim": flowing(backlog=5000, oldest_wait=400)}, ("slow_handler", "x")),
        ({"x": flowing(backlog=500, finished=18, timed=18, busy_time=1782)}, ("slow_handler", "x")),
        ({"x": flowing(backlog=9000, finished=900, timed=900, busy_time=1800)}, ("flood", "x")),
        (STILL, ("no_processor", None)),
        (STILL | {"x": ORPHAN}, ("no_processor", None)),
        (STILL | {"x": Tally(backlog=9, claimed=9, oldest_claim=1250)}, ("stuck_claims", None)),
        (STILL | {"x": Tally(backlog=2, claimed=2, oldest_claim=720)}, ("stuck_claims", None)),
        (STILL | {"common": Tally(backlog=900, created=600, oldest_wait=1200)}, ("no_processor", None)),
        (STILL | {"x": Tally(backlog=5000, oldest_wait=1200)}, ("no_processor", None)),
        ({"x": Tally(backlog=300, oldest_wait=1200)}, ("no_processor", None)),
        ({"x": flowing(created=0, finished=6000), "y": flowing(created=900, finished=900)}, ("flood", "x")),
        (ORDINARY | {"x": FLOOD, "y": ORPHAN}, ("flood", "x")),
        (ORDINARY | {"x": MANY_ORPHANS}, None),
        (ORDINARY | {"x": FLOOD, "y": MANY_ORPHANS}, ("flood", "x")),
        (ORDINARY | {"x": RARE_AND_SLOW}, None),
        ({"x": RARE_AND_SLOW, "y": flowing(backlog=5000, oldest_wait=400)}, ("flood", "y")),
        ({"x": flowing(backlog=20, oldest_wait=400, finished=9, timed=9, busy_time=30)}, None),
    ],
)
def test_the_cause_follows_the_evidence(events, expected):
    assert cause(events) == expected


def test_a_backlog_of_one_name_is_no_flood_when_nothing_serves_the_queue():
    events = {"x": Tally(backlog=5000, oldest_wait=1200)}
    assert cause(events, QueueFacts(jobs_missing=2)) == ("no_processor", None)
    assert cause(events, absent=frozenset(JOBS)) == ("no_processor", None)


def test_one_missing_job_is_the_cause_only_when_nothing_else_stands_out():
    short = QueueFacts(jobs=3, jobs_missing=1)
    assert cause(ORDINARY | {"x": FLOOD}, short) == ("flood", "x")
    assert cause(ORDINARY, short) == ("no_processor", None)


def test_an_alert_on_old_claims_names_them_though_other_events_flow():
    assert cause(ORDINARY | {"x": ORPHAN}, grounds=["oldest_claim"]) == ("stuck_claims", None)


@pytest.mark.parametrize(
    ("claimed_wait", "expected"), [(3600, ("slow_handler", "y")), (0, ("stuck_claims", None))]
)
def test_a_handler_is_blamed_for_an_old_claim_only_if_a_processor_works_through_it(claimed_wait, expected):
    events = {
        "x": Tally(backlog=1, claimed=1, oldest_claim=3600, claimed_wait=claimed_wait),
        "y": replace(SLOW, backlog=9),
    }
    assert cause(events, grounds=["oldest_claim"]) == expected


def test_a_slow_batch_is_the_handlers_doing_though_nothing_finished_lately():
    batch = Tally(backlog=90, claimed=90, oldest_claim=2400, claimed_wait=2500)
    events = {"x": replace(SLOW, idle_for=400), "victim": batch}
    assert cause(events, grounds=["longest_wait"]) == ("slow_handler", "x")


def test_a_job_that_still_runs_on_one_event_is_not_down():
    events = {"x": Tally(backlog=9, claimed=9, oldest_claim=2400, claimed_wait=2500)}
    assert cause(events, QueueFacts(jobs=1, jobs_failing=1, long_runs=(2400,))) == ("stuck_claims", None)
    assert cause(events, QueueFacts(jobs=1, jobs_failing=1)) == ("no_processor", None)


def test_where_no_job_is_recognised_the_cause_says_only_what_was_seen():
    found = diagnose(alert(), snapshot(STILL, QueueFacts(jobs=0)), None).cause
    assert found.text == "The queue is not moving: nothing finished for at least 15m, with 450 waiting."


def test_fewer_jobs_than_all_week_says_how_to_accept_that():
    short = snapshot(ORDINARY, QueueFacts(jobs=2, jobs_missing=4, usual_jobs=6))
    found = diagnose(alert(grounds=frozenset({"jobs_missing"})), short, None).cause
    assert "it has 2 of the 6 jobs that it had all week" in found.text
    assert "accept-jobs default --instance prod" in found.mend


def test_an_upgrade_explains_everything_but_errors():
    assert cause(STILL, upgrading=True) == ("upgrade", None)
    assert not diagnosis.needs_cause(alert(grounds=frozenset({"errors"})))


def test_what_is_unknown_is_no_evidence():
    assert cause(STILL, unknown=frozenset({"idle_for", "finished", "busy_time"})) is None


def test_the_text_gives_the_figures_and_the_top_events_include_the_slow_one():
    many = {f"e{number}": flowing(backlog=50) for number in range(9)}
    found = diagnose(alert(), snapshot(many | {"x": SLOW}))
    assert found.cause.text.startswith("x is slow: 1m 39s each, and 93% of the work. There is no calm")
    assert [event.name for event in found.top_events] == ["x", "e0", "e1", "e2", "e3"]


@pytest.mark.parametrize(
    ("before", "outlook"),
    [
        (400, "The backlog is growing: up 600 in 15m."),
        (1500, "The backlog is draining: down 500 in 15m, so it will be gone in about 30m."),
        (1000, "The backlog has not changed in 15m."),
        (None, "The backlog is growing: up 200 in 15m."),
    ],
)
def test_the_outlook_compares_with_the_last_check_or_else_arrivals_with_throughput(before, outlook):
    previous = before and snapshot({"a": Tally(backlog=before)}, time=0)
    assert diagnose(alert(), snapshot({"a": flowing(backlog=1000, created=300)}), previous).outlook == outlook
