"""Past slots of a busy instance: their figures are those of the rows, and cost no more than checks."""

from itertools import groupby

import pytest

from monitor.config.settings import Settings
from monitor.model.tallying import measure
from monitor.queries.query import literal
from monitor.servicenow.api.client import ReadError
from monitor.servicenow.api.events import COLUMNS, TIMES, read_event
from monitor.servicenow.past import PastReader
from monitor.servicenow.verify.proofs import proven_time
from monitor.simulator import Platform, incidents
from tests.support.reading import DAY, HOUR, rigged
from tests.support.simulator import NOW, event

pytestmark = pytest.mark.slow

SLOT = 900
SLOTS = [NOW - back * SLOT for back in range(5, 0, -1)]


@pytest.fixture
def rig(monkeypatch):
    monkeypatch.setattr("monitor.servicenow.past.time.sleep", lambda _: None)
    with rigged() as rig:
        yield rig


def past_of(rig):
    proven_time(rig.client, rig.clock)
    return PastReader(rig.client, Settings())


def read(rig, slots):
    past = past_of(rig)
    return [snapshot for stretch in past.plan(slots) for snapshot in past.read(stretch)]


def events_of(instance):
    def text(name, value):
        return "" if value is None else literal(value) if name in TIMES else str(value)

    return [
        read_event({name: text(name, row[name]) for name in COLUMNS}) for row in instance.rows("sysevent")
    ]


@pytest.mark.parametrize("incident", ["slow_handler", "flood", "orphaned_claims", "failing_event"])
def test_aggregates_give_the_figures_of_the_rows_in_at_most_12_requests_a_slot(rig, incident):
    platform = Platform(rig.instance, seed=3, start=NOW - 2 * HOUR, rate=2)
    platform.start(getattr(incidents, incident)(), at=NOW - 4000, lasting=1800)
    platform.advance(NOW)
    rig.add(event("lost", state="queued.gone", created=NOW - 3 * DAY))

    snapshots = read(rig, SLOTS)

    assert [(each.time, each.method) for each in snapshots] == [(slot, "aggregates") for slot in SLOTS[::-1]]
    assert rig.instance.request_count <= 12 * len(SLOTS)
    assert not [each for each in rig.instance.requests if int(each.params.get("sysparm_limit", 0)) > 200]
    rows = events_of(rig.instance)
    for snapshot in snapshots:
        true = measure(rows, snapshot.time, SLOT)
        assert (snapshot.complete, snapshot.queues) == (True, true.queues)
        for queue in true.queues:
            values, expected = snapshot.queue_values(queue), true.queue_values(queue)
            for name in ("late", "late_ratio"):  # aggregates miss those that were late by under 30 seconds
                assert values.pop(name) == pytest.approx(expected.pop(name), rel=0.15)
            assert values == pytest.approx(expected)


def test_a_slots_queries_examine_neither_later_events_nor_the_days_since_an_old_claim(rig):
    rig.add(*(event(state="processed", created=NOW - ago) for ago in range(0, 3 * DAY, 30)))
    rig.add(*(event(state="processed", created=NOW - DAY - n % 800) for n in range(2000)))
    rig.add(event("lost", state="queued.gone", created=NOW - 3 * DAY))
    [snapshot] = read(rig, [NOW - DAY])
    assert snapshot.queue_values("default")["oldest_claim"] == 2 * DAY
    assert max(each.rows_examined for each in list(rig.instance.requests)[-6:]) < 2100


def test_each_stretch_is_read_in_its_cheaper_way(rig):
    rig.add(*(event(state="processed", created=NOW - ago) for ago in range(0, 9 * HOUR, 60)))
    rig.add(*(event("burst", state="processed", created=NOW - 5 * HOUR) for _ in range(17_000)))
    snapshots = read(rig, [NOW - back * SLOT for back in range(32, 0, -1)])
    assert [method for method, _ in groupby(each.method for each in snapshots)] == ["rows", "aggregates"]
    assert sum(each.queue_values("default")["finished"] for each in snapshots) == 17_000 + 32 * 15


def test_without_aggregates_a_slot_that_would_cost_more_than_a_check_is_left_out(rig):
    rig.switches.stats_refused = {"*"}
    rig.add(*(event(state="processed", created=NOW - 1000 - n % 500) for n in range(12_000)))
    past = past_of(rig)
    [stretch] = past.plan([NOW - SLOT])
    assert (past.can_read(stretch), list(past.read(stretch))) == (False, [])


@pytest.mark.parametrize(("count", "stored"), [(3999, 1), (4000, 0), (9500, 0)])
def test_without_aggregates_a_gap_of_one_slot_takes_at_most_12_requests(rig, count, stored):
    rig.switches.stats_refused = {"*"}
    rig.add(*(event(state="processed", created=NOW - 1000 - n % 500) for n in range(count)))
    past = past_of(rig)
    before = rig.instance.request_count
    [stretch] = past.plan([NOW - SLOT])
    assert (stretch.events, len(list(past.read(stretch)))) == (count, stored)
    assert rig.instance.request_count - before <= 12


@pytest.mark.parametrize("count", [50, 2000])
def test_a_day_that_rotation_drops_meanwhile_is_not_stored_as_calm(rig, count):
    rig.add_history()
    rig.add(*(event("old", state="processed", created=NOW - 6 * DAY - 100) for _ in range(count)))
    past = past_of(rig)
    [stretch] = past.plan([NOW - 6 * DAY])
    rig.instance.delete("sysevent", name="old")
    assert list(past.read(stretch)) == []


@pytest.mark.parametrize("nth", range(2, 8))
def test_a_slot_that_met_strain_is_not_stored_in_part(rig, nth):
    rig.add(*(event(state="processed", created=NOW - 1500, delay=400) for _ in range(2000)))
    past = past_of(rig)
    [stretch] = past.plan([NOW - SLOT])
    before = rig.instance.request_count
    rig.instance.faults.inject("cancelled_500", nth=nth)
    with pytest.raises(ReadError):
        next(past.read(stretch))
    assert rig.instance.request_count - before == nth
