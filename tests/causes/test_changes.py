"""What counts as a change. `make scorecard` scores it on many seeded fortnights."""

import random
from datetime import UTC

import pytest

from monitor.causes.baseline import Hour, Runs
from monitor.causes.changes import QueueComparison, lasting_changes
from tests.support.simulator import NOW

HOUR, DAY = 3600, 86400
MONDAY = NOW // DAY * DAY + DAY


def week(since, until, **names):
    """Each name is a function of the time, which gives its count and mean in that hour."""
    names = {"other": lambda _: (1000, 0.2)} | names
    return {
        start: Hour(
            HOUR, events={n: Runs(c, c * mean) for n, of in names.items() for c, mean in [of(start)] if c}
        )
        for start in range(int(since), int(until), HOUR)
    }


def found(since, hours_after, **names):
    hours = week(since - 7 * DAY, since + hours_after * HOUR, **names)
    return {(each.event, each.kind) for each in QueueComparison("q", hours, since, UTC).changes()}


def office(time):
    return 500 if 8 <= time % DAY / HOUR < 18 and (time - MONDAY) // DAY % 7 < 5 else 20, 0.2


@pytest.mark.parametrize("since", [MONDAY + day * DAY + hour * HOUR for day in (0, 2, 5) for hour in (1, 9)])
@pytest.mark.parametrize("length", [3, 24, 72])
def test_day_and_night_weekends_batches_and_an_earlier_incident_are_not_changes(since, length):
    assert not found(
        since,
        length,
        office=office,
        nightly=lambda time: (9000 * (time % DAY == 2 * HOUR), 0.5),
        weekly=lambda time: (9000 * ((time - MONDAY) % (7 * DAY) == 10 * HOUR), 0.5),
        flood=lambda time: (30_000 if since - 5 * HOUR <= time < since else 100, 0.2),
        slow=lambda time: (100, 40 if since - 7 * DAY <= time < since - 7 * DAY + 5 * HOUR else 0.2),
    )


@pytest.mark.parametrize("days", [1, 2, 4])
def test_a_fix_is_compared_with_what_it_mended_and_not_with_the_time_before_that(days):
    fix = MONDAY + 4 * DAY + 10 * HOUR
    names = {
        "slow": lambda time: (43, 4 if fix - days * DAY <= time < fix else 0.1),
        "extra": lambda time: (875 * (fix - days * DAY <= time < fix), 0.05),
        "unmended": lambda time: (43, 4 if time >= fix - days * DAY else 0.1),
    }
    assert found(fix, 2, **names) == {("slow", "faster"), ("extra", "gone")}


def test_a_change_late_in_the_period_is_found_and_dated():
    release = MONDAY + 2 * DAY
    hours = week(MONDAY - 7 * DAY, release + 14 * HOUR, slow=lambda time: (43, 4 if time >= release else 0.1))
    [change] = QueueComparison("q", hours, MONDAY, UTC).changes()
    assert (change.kind, change.began) == ("slower", release)
    assert (*change.before, *change.after, change.effect) == pytest.approx((43, 0.1, 43, 4, 43 * 24 * 3.9))


def test_one_long_run_and_a_holiday_are_not_changes():
    assert not found(MONDAY, 24, once=lambda time: (100, 30 if time == MONDAY + HOUR else 0.2))
    names = {f"office{n}": lambda time: (20, 0.2) if time >= MONDAY else office(time) for n in range(6)}
    assert not found(MONDAY, 24, **names)


def test_a_small_event_is_judged_only_if_it_is_named():
    small = {"small": lambda time: (5, 0.03 if time >= MONDAY else 0.01), "large": lambda _: (900, 0.2)}
    comparison = QueueComparison("q", week(MONDAY - 7 * DAY, MONDAY + DAY, **small), MONDAY, UTC)
    assert (comparison.changes(), [each.kind for each in comparison.changes("small".__eq__)]) == (
        [],
        ["slower"],
    )


@pytest.mark.parametrize(("began", "ended", "is_lasting"), [(13, 0, True), (6, 0, False), (30, 24, False)])
def test_an_incident_is_not_a_lasting_change(began, ended, is_lasting):
    now = MONDAY + 3 * DAY
    hours = week(now - 9 * DAY, now, slow=lambda t: (43, 4 if ended < (now - t) / HOUR <= began else 0.1))
    assert bool(lasting_changes("q", hours, now, UTC)) == is_lasting


@pytest.mark.parametrize("seed", range(150))
def test_any_hours_can_be_compared(seed):
    dice, hours = random.Random(seed), {}
    for start in dice.sample(
        range(int(MONDAY - 3 * DAY), int(MONDAY + DAY), HOUR), dice.choice([1, 3, 40, 96])
    ):
        counts = {name: dice.choice([0.2, 1, 50, 9000]) for name in "abc" if dice.random() < 0.6}
        events = {name: Runs(count, count * dice.choice([0, 0.1, 50])) for name, count in counts.items()}
        hours[start] = Hour(dice.choice([1, 900, HOUR, HOUR, HOUR]), events=events)
    for change in QueueComparison("q", hours, MONDAY, UTC).changes() + lasting_changes(
        "q", hours, MONDAY + DAY, UTC
    ):
        assert change.before != change.after
