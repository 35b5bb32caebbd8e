"""Causes through `step`, on an even stream of events whose every figure can be worked out by hand."""

from dataclasses import replace
from operator import attrgetter

import pytest

from monitor.analysis.backtest import Replay
from monitor.config.settings import Settings
from monitor.model.measures import QueueFacts
from monitor.model.snapshot import Failure, failed_snapshot
from monitor.model.tallying import measure
from monitor.rules.loading import load_rules
from tests.scorecard.causes import ADVISES_A_STOP
from tests.scorecard.queue import SLOT, Design, Event, Outage, serve, snapshots
from tests.support.simulator import NOW

HOUR = 3600
DESIGN = Design(processors=2, batch=100, poll=10, pause="clock")
RULES = load_rules(Settings())
COMMON = {
    "incident.updated": (2.5, 0.1),
    "login": (12, 0.1),
    "email.read": (12, 0.5),
}  # every so often, so long
HEAVY = COMMON | {"pdf.render": (9, 10)}


def stream(name, every, seconds, since=NOW - 2 * HOUR, until=NOW + 4 * HOUR):
    return [Event(since + every * (n + 0.5), name, seconds) for n in range(int((until - since) / every))]


def served(traffic, *extra, outages=(), slow=None, history=2 * HOUR):
    """`slow` is a name, a factor, and the time from and to which it applies."""
    events = [event for name, each in traffic.items() for event in stream(name, *each, NOW - history)]
    events += (event for each in extra for event in each)
    name, factor, since, until = slow or ("", 1, 0, 0)
    return serve(
        sorted(events, key=attrgetter("due")),
        DESIGN,
        outages,
        lambda event: factor if event.name == name and since <= event.started < until else 1,
    )


def diagnoses(checks, **settings):
    """Those of `queue_delayed`, at each check on which it matched."""
    replay, found = Replay(RULES, "prod", Settings.model_validate(settings)), []
    for snapshot in checks:
        replay.feed(snapshot.time, snapshot)
        matching = (each for each in replay.state.open_alerts if each.latest.at == snapshot.time)
        found += (each.diagnosis for each in matching if each.rule == "queue_delayed")
    return found


def checks_of(traffic, *extra, outages=(), history=2 * HOUR, **changes):
    events = served(traffic, *extra, outages=outages, history=history, **changes)
    slots = range(int(NOW - history + SLOT), int(NOW + 4 * HOUR), SLOT)
    return list(snapshots(events, DESIGN, outages, slots))


def keys(found):
    return {tuple(cause.key for cause in each.causes) for each in found}


@pytest.mark.parametrize("traffic", [COMMON, HEAVY], ids=["most events", "most work"])
@pytest.mark.parametrize("looks", ["missing", "failing", "healthy"])
@pytest.mark.parametrize("history", [0, 2 * HOUR])
def test_when_the_processors_stop_the_biggest_event_is_never_blamed(traffic, looks, history):
    found = diagnoses(checks_of(traffic, outages=[Outage(NOW, NOW + HOUR, 2, looks)], history=history))
    assert keys(found) == {("no_processor",)}
    assert "this has ended" not in found[2].cause.mend
    assert "this has ended" in found[-1].cause.mend


@pytest.mark.parametrize(
    ("looks", "words"), [("missing", "1 of the usual 2 processors worked"), ("healthy", "worked only")]
)
def test_half_the_processors_lost(looks, words):
    found = diagnoses(checks_of(HEAVY, outages=[Outage(NOW, NOW + 2 * HOUR, 1, looks)]))
    assert keys(found) == {("no_processor",)}
    assert words in found[-1].cause.text


def test_the_event_that_turned_slow_is_blamed_until_the_queue_has_drained():
    found = diagnoses(checks_of(HEAVY, slow=("incident.updated", 41, NOW, NOW + HOUR)))
    assert keys(found) == {("slow_handler incident.updated",)}
    assert found[1].cause.text == "incident.updated has turned slow: now 4.1s each, usually 100ms."
    assert ADVISES_A_STOP.search(found[1].cause.mend)
    assert not ADVISES_A_STOP.search(found[-1].cause.mend)


def test_an_event_that_has_failed_for_three_days_is_blamed_when_it_turns_slow():
    traffic = {"push": (30, 0.1), "victim": (20, 0.1)}
    checks = checks_of(traffic, slow=("push", 1200, NOW, NOW + HOUR), history=80 * HOUR)
    for snapshot in checks:
        events = snapshot.events["default"]
        events["push"] = replace(events["push"], errors=events["push"].finished)
    assert keys(diagnoses(checks)) == {("slow_handler push",)}


def test_a_handler_that_was_mended_while_many_waited_is_still_the_cause():
    found = diagnoses(checks_of(COMMON, slow=("incident.updated", 600, NOW, NOW + HOUR)))
    assert keys(found) == {("slow_handler incident.updated",)}


def test_a_flood_and_then_a_slow_handler_are_both_causes():
    flood = stream("ci.affected", 0.1, 0.4, NOW, NOW + SLOT)
    last = diagnoses(checks_of(COMMON, flood, stream("sync", 20, 90, NOW + SLOT, NOW + HOUR)))[-1]
    assert [(each.key, each.share) for each in last.causes] == [
        ("slow_handler sync", 0.77),
        ("flood ci.affected", 0.23),
    ]
    assert last.causes[1].text == "ci.affected floods the queue: 9,000 came in 15m, usually 0."


def test_a_flood_of_events_too_quick_to_keep_the_processors_busy_is_a_flood():
    found = diagnoses(checks_of(COMMON, stream("login", 0.02, 0.002, NOW, NOW + SLOT)))
    assert keys(found) == {("flood login",)}


def test_when_all_events_rise_together_none_is_blamed():
    more = (stream(name, every / 1.5, seconds, NOW, NOW + HOUR) for name, (every, seconds) in HEAVY.items())
    assert keys(diagnoses(checks_of(HEAVY, *more))) == {()}


def test_with_no_history_the_heaviest_event_is_mentioned_and_not_blamed():
    other = stream("other", 10, 11, NOW, NOW + 2 * HOUR)
    found = diagnoses(checks_of(HEAVY, other, history=0))
    assert keys(found) == {()}
    assert "There is no calm history to compare that with" in found[0].remark


def test_with_no_history_an_unmistakable_cause_is_named_with_no_advice_to_stop_it():
    found = diagnoses(checks_of(HEAVY, stream("sync", 20, 90, NOW, NOW + HOUR), history=0))
    assert keys(found) == {("slow_handler sync",)}
    assert not any(ADVISES_A_STOP.search(f"{each.cause.mend} {each.cause.fix}") for each in found)


def test_a_shared_event_gets_no_advice_to_deactivate_its_script_action():
    cause = diagnoses(checks_of(COMMON, slow=("email.read", 100, NOW, NOW + HOUR)))[1].cause
    assert cause.key == "slow_handler email.read"
    assert "script action" not in cause.mend


def test_a_failed_check_loses_no_cause():
    checks = checks_of(HEAVY, stream("ci.affected", 0.1, 0.4, NOW, NOW + SLOT))
    checks[9] = failed_snapshot(checks[9].time, SLOT, Failure("network", "Away."))
    assert keys(diagnoses(checks)) == {("flood ci.affected",)}


def test_without_durations_a_flood_shows_in_the_counts():
    checks = checks_of(COMMON, stream("ci.affected", 0.1, 0.4, NOW, NOW + SLOT))
    untimed = [
        replace(each, absent=each.absent | {"busy_time", "avg_duration", "max_duration"}) for each in checks
    ]
    assert keys(diagnoses(untimed)) == {("flood ci.affected",)}


def test_where_windows_overlap_the_drain_after_a_stop_is_no_flood():
    events = served({"only": (2, 2)}, outages=[Outage(NOW, NOW + HOUR, 2, "healthy")])
    checks = []
    for slot in range(int(NOW - HOUR), int(NOW + 3 * HOUR), 300):
        snapshot = measure([each.row(slot) for each in events if each.due <= slot], slot, HOUR)
        facts = replace(snapshot.facts.get("default", QueueFacts()), jobs=2)
        checks.append(replace(snapshot, facts={"default": facts}, absent=frozenset()))
    assert keys(diagnoses(checks, interval="5m", window="1h")) == {("no_processor",)}
