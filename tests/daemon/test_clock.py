"""Retention when this machine's clock is wrong."""

import pytest
from sqlalchemy import func, select

from monitor.store import tables
from tests.support.watch import SLOT, watching

pytestmark = pytest.mark.slow

DAY = 86400
KEPT = (tables.snapshots, tables.queue_samples, tables.queue_rollups, tables.alerts, tables.notices)


@pytest.fixture
def watch(tmp_path):
    """With one resolved alert behind it."""
    with watching(tmp_path) as watch:
        watch.pile_up()
        watch.turn()
        watch.drain()
        watch.turn(SLOT)
        yield watch


def oldest(watch):
    """The first key of each table that retention thins out."""
    keys = [
        table.primary_key.columns.values()[1 if "slot" in table.c or "start" in table.c else 0]
        for table in KEPT
    ]
    return [watch.read(lambda connection, key=key: connection.scalar(select(func.min(key)))) for key in keys]


@pytest.mark.parametrize("ahead", [31 * DAY, 730 * DAY])
def test_checks_with_the_clock_far_ahead_delete_nothing(watch, ahead):
    before = oldest(watch)
    assert None not in before
    for step in (ahead, SLOT, SLOT, -ahead, SLOT):
        watch.turn(step)
    assert oldest(watch) == before


@pytest.mark.parametrize("answers", [True, False])  # with the clock ahead, its certificate may have expired
def test_a_clock_that_stays_ahead_of_the_instances_deletes_nothing(watch, answers):
    before = oldest(watch)
    wrong = watch.replica("us", clock=lambda: watch.clock() + 730 * DAY)
    if not answers:
        watch.break_down()
    for _ in range(4):
        watch.turn(DAY, crank=wrong)
    assert oldest(watch) == before
    assert list(watch.slots().values())[-1] is answers


def test_after_a_long_stop_the_old_goes_once_the_clock_has_run_for_a_day(watch):
    before = oldest(watch)
    watch.turn(730 * DAY)
    watch.turn(DAY - SLOT)
    assert oldest(watch) == before
    watch.turn(SLOT)
    assert all(now != then for now, then in zip(oldest(watch), before, strict=True))
