"""An alert's worst check, and who was hurt."""

from dataclasses import replace
from itertools import count

import pytest

from monitor.alerts.story import harm_of
from monitor.config.settings import Settings
from monitor.incidents.step import State, step
from monitor.model.events import EventFigures
from monitor.model.measures import Tally
from monitor.model.snapshot import Failure, Snapshot, failed_snapshot
from tests.support.records import alert
from tests.support.rules import rules_from

SLOT = 900


def snapshot(window=SLOT, **events):
    return Snapshot(time=0, window=window, events={"default": events})


def lived(rules, name, *tallies):
    """The rule's alert after a check for each tally."""
    state = State(instance="prod")
    for slot, tally in zip(count(0, SLOT), tallies):
        state, _ = step(state, snapshot(x=replace(tally, idle_for=1)), rules, Settings(), slot, slot)
    return next(each for each in state.alerts if each.rule == name)


def test_a_resolved_flood_is_told_at_its_height_and_not_as_it_drained(tmp_path):
    ended = lived(
        rules_from(tmp_path),
        "queue_delayed",
        Tally(backlog=1200, oldest_wait=100),
        Tally(backlog=4500, oldest_wait=400, late=50, finished=900),
        Tally(late=4000, finished=4500),
        Tally(),
    )
    assert (ended.state, ended.worst.at, ended.diagnosis.cause.at) == ("resolved", SLOT, 2 * SLOT)
    assert "(backlog 4,500)" in ended.summary
    assert ended.diagnosis.top_events[0].backlog == 4500
    assert (ended.peaked_at["backlog"], ended.peaked_at["late"], ended.measured_at) == (900, 1800, 2700)


def test_where_lower_is_worse_the_worst_check_has_the_lowest(tmp_path):
    rules = rules_from(tmp_path, "name: quiet, when: created < 10")
    found = lived(rules, "quiet", Tally(created=8), Tally(created=2), Tally(created=5))
    assert (found.worst.at, found.latest.at) == (SLOT, 2 * SLOT)


ENDED = replace(alert(state="resolved"), active_at=4 * SLOT, resolved_at=7 * SLOT)


@pytest.mark.parametrize("windows", [1, 2, 4])
def test_each_late_event_is_counted_once_however_long_the_window(windows):
    def late_in(last):  # ten in each slot of the alert
        return 10 * len({4, 5, 6, 7} & set(range(last - windows + 1, last + 1)))

    checks = [(n * SLOT, snapshot(windows * SLOT, a=Tally(late=late_in(n)), b=Tally())) for n in (7, 6, 5, 4)]
    harm = harm_of(ENDED, checks, 99 * SLOT, 300)
    assert (harm.events, harm.complete, harm.since, harm.until) == (
        [EventFigures("a", late=40)],
        True,
        3 * SLOT,
        7 * SLOT,
    )


@pytest.mark.parametrize("lost", [7, 5, 4])
def test_a_check_that_failed_makes_the_count_a_lower_bound(lost):
    blind = failed_snapshot(0, SLOT, Failure("network", ""))
    checks = [(n * SLOT, blind if n == lost else snapshot(a=Tally(late=10))) for n in (7, 6, 5, 4)]
    harm = harm_of(ENDED, checks, 99 * SLOT, 300)
    assert (harm.late, harm.complete) == (30, False)
    assert harm_of(ENDED, [(7 * SLOT, blind)], 99 * SLOT, 300) is None


def test_in_a_queue_that_stands_still_the_hurt_are_those_that_wait():
    firing = replace(alert(), active_at=SLOT)
    still = snapshot(old=Tally(backlog=7, oldest_wait=1200), fresh=Tally(backlog=9, oldest_wait=20))
    assert harm_of(firing, [(SLOT, still)], SLOT, 300).events == [EventFigures("old", waiting=7)]
