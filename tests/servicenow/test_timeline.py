import random

import pytest

from monitor.model.events import EventRow
from monitor.model.timeline import SLICES, Timeline, timeline_of
from monitor.servicenow import period
from monitor.servicenow.period import PeriodReader, totals_by_state
from monitor.servicenow.timeline import longest_running, read_timeline
from monitor.util.times import Period
from tests.support.connection import connect, error_of
from tests.support.simulator import NODES, NOW, event

pytestmark = pytest.mark.slow

SINCE, UNTIL = NOW - 3600, NOW - 600
PERIOD = Period(SINCE, UNTIL)
DAY = 86400


@pytest.fixture
def sn(monkeypatch):
    monkeypatch.setattr(period, "PAGE_SIZE", 7)
    with connect() as connection:
        yield connection


def done(name="done", created=SINCE + 60, **columns):
    return event(name, state="processed", created=created, **columns)


def read(sn, limit=1000, queue="default", **options):
    return read_timeline(sn.client, queue, PERIOD, limit, **options)


def names(events):
    return sorted(each.name for each in events)


def test_which_events_ran_in_the_period(sn):
    inside = [
        done("at the start", SINCE),
        done("ran into it", SINCE - 100, duration=200),
        done("ran out of it", UNTIL - 1, duration=200),
        done("waited for days", SINCE - 3 * DAY, delay=3 * DAY + 5),
        done("no times", processed=None, processing_duration=None, process_on=None),
        done("spelt", queue="DEFAULT"),
        event("failed", state="error", created=SINCE + 5),
        event("stuck", state="queued.1", created=SINCE - 4 * DAY),
        event("bound", state="ready.node1", created=SINCE + 5),
    ]
    outside = [
        done("before", SINCE - 100, duration=99),
        done("after", UNTIL - 5, delay=5),
        done("elsewhere", queue="text_index"),
        event("claimed later", state="queued.1", created=SINCE, sys_updated_on=UNTIL + 1),
        event("waiting", created=SINCE + 5),
        event("copy", state="transferred", created=SINCE + 5, processed=SINCE + 6),
    ]
    sn.instance.insert("sysevent", inside + outside)
    timeline = read(sn)
    assert names(timeline.events) == sorted(row["name"] for row in inside)
    assert (timeline.total, timeline.truncated, timeline.events[0].name) == (9, False, "stuck")
    assert names(read(sn, queue="TEXT_index").events) == ["elsewhere"]
    assert names(read(sn, event="failed").events) == ["failed"]
    assert read(sn, queue="idle") == Timeline()


def test_a_row_and_what_it_costs(sn):
    sn.instance.insert("sysevent", [done(sys_id="a1", delay=2, duration=3), done("old", SINCE - 2 * DAY)])
    start = SINCE + 60
    times = {
        "created": start,
        "process_on": start,
        "processed": start + 2,
        "updated": start + 5,
        "duration": 3,
    }
    expected = EventRow(
        sys_id="a1", name="done", state="processed", queue="default", claimed_by=NODES[0], **times
    )
    assert read(sn).events == (expected,)
    assert [request.rows_examined for request in sn.instance.requests] == [1, 1, 1, 2, 1, 1]


@pytest.mark.parametrize("seed", range(8))
def test_ties_and_hidden_rows_lose_and_double_nothing(sn, seed):
    dice = random.Random(seed)
    rows = [
        done(
            f"e{n}",
            SINCE + dice.randrange(3),
            duration=dice.randrange(4),
            table=dice.choice(["shown", "hidden"]),
        )
        for n in range(60)
    ]
    rows += [done("wall", SINCE + 1, duration=2.5, table="hidden")] * 30
    sn.instance.insert("sysevent", [row | {"sys_id": f"{dice.getrandbits(128):032x}"} for row in rows])
    sn.instance.switches.hidden_rows["sysevent"] = "table=hidden"
    visible = [row for row in rows if row["table"] == "shown"]
    whole, part = read(sn), read(sn, limit=15)
    assert (names(whole.events), whole.total) == (sorted(row["name"] for row in visible), 90)
    assert (whole.truncated, whole.hidden, part.truncated, part.hidden) == (True, True, True, False)
    longest = sorted(row["processing_duration"] / 1000 for row in visible)[-15:]
    assert sorted(each.duration for each in part.events) == longest


def test_rows_that_change_during_the_read_are_read_once(sn):
    sn.instance.insert(
        "sysevent", [event(f"e{n:02}", state="queued.1", created=SINCE + n) for n in range(30)]
    )

    def change(request):
        if "sys_id>" in request.query:
            sn.instance.update("sysevent", {"state": "ready"}, name="e00")
            sn.instance.update("sysevent", {"state": "processed", "processed": SINCE + 40}, state="queued.1")

    sn.instance.before_request.append(change)
    steps = []
    assert names(read(sn, progress=lambda *step: steps.append(step)).events) == [
        f"e{n:02}" for n in range(30)
    ]
    assert steps == [(7, 30), (14, 30), (21, 30), (28, 30), (30, 30)]


def test_past_the_limit_the_culprits_are_kept(sn):
    sn.instance.insert("sysevent", [done("quick")] * 50 + [done("untimed", processing_duration=None)] * 3)
    sn.instance.insert("sysevent", [event("running", state="queued.1", created=SINCE + n) for n in range(20)])
    sn.instance.insert("sysevent", [done("slow", UNTIL - 5, duration=99)])
    timeline = read(sn, limit=10)
    assert (timeline.total, timeline.truncated) == (74, True)
    assert names(timeline.events) == [*["quick"] * 8, "running", "slow"]
    assert names(read(sn, limit=1).events) == ["slow"]
    assert len(read(sn, limit=73).events) == 73


def test_past_the_limit_the_figures_cover_the_whole_period(sn):
    sn.instance.insert(
        "sysevent", [done("flood", SINCE + 1500 + n // 10, duration=0.01) for n in range(1500)]
    )
    sn.instance.insert("sysevent", [done("innocent", SINCE + 100 * n, duration=0.2) for n in range(20)])
    timeline = read(sn, limit=14)
    assert set(names(timeline.events)) == {"innocent"}
    usage = {each.name: (each.events, each.busy_time, each.longest) for each in timeline.usage}
    assert usage == {"flood": (1500, 15, 0.01), "innocent": (20, 4, 0.2)}
    flooded = [(each.since, each.starts["flood"]) for each in timeline.slices if "flood" in each.starts]
    assert (len(timeline.slices), flooded) == (SLICES, [(SINCE + 1500, 1500)])
    assert sum(each.starts.get("innocent", 0) for each in timeline.slices) == 20
    from_rows = timeline_of(read(sn, limit=2000).events, SINCE, UNTIL, 14)
    assert (from_rows.slices, names(from_rows.events)) == (timeline.slices, names(timeline.events))


@pytest.mark.parametrize("stats", ["counted", "filtered"])
def test_rows_that_an_acl_hides_make_it_truncated(sn, stats):
    sn.instance.insert("sysevent", [done("shown"), done("shown"), done("secret")])
    sn.instance.switches.hidden_rows["sysevent"] = "name=secret"
    sn.instance.switches.stats_on_hidden_rows = stats
    timeline = read(sn)
    assert (len(timeline.events), timeline.total, timeline.truncated) == (2, 3, True)


@pytest.mark.parametrize(
    ("switch", "value"),
    [
        *(("query_range", {f"sysevent.{name}": "dropped"}) for name in ("sys_id", "processed", "state", "*")),
        *(("query_range", {f"sysevent.{name}": "empty"}) for name in ("sys_id", "processed", "state")),
        ("hidden_rows", {"sysevent": "nameANYTHING"}),
    ],
)
def test_a_timeline_that_cannot_be_trusted_is_an_error(sn, switch, value):
    dice = random.Random(1)
    sn.instance.insert("sysevent", [done(sys_id=f"{dice.getrandbits(128):032x}") for _ in range(20)])
    sn.instance.insert("sysevent", [done("after", SINCE, delay=3500), event(created=SINCE)])
    setattr(sn.instance.switches, switch, value)
    mend = error_of(read, sn).failure.mend
    assert ("query_range" if switch == "query_range" else "read ACL") in mend


def test_longest_running_takes_one_request(sn):
    sn.instance.insert(
        "sysevent", [done(f"e{n}", duration=n) for n in range(10)] + [done(processing_duration=None)]
    )
    assert [each.name for each in longest_running(sn.client, "default", PERIOD, 3)] == [
        "e9",
        "e8",
        "e7",
    ]
    assert sn.instance.request_count == 1


def test_totals_by_state(sn):
    states = [
        "ready",
        "encore-ready",
        "queued.1",
        "resumed.2",
        "ready.node",
        "processed",
        "error",
        "transferred",
    ]
    sn.instance.insert("sysevent", [event("a", state=state, created=SINCE) for state in states])
    sn.instance.insert("sysevent", [event("b", created=SINCE, queue="other"), event("a", created=UNTIL)])
    totals = totals_by_state(PeriodReader(sn.client, PERIOD, "created", "default"))
    assert totals == {"ready": 2, "claimed": 3, "processed": 1, "error": 1, "transferred": 1}
    assert sum(totals_by_state(PeriodReader(sn.client, PERIOD, "created", event="b")).values()) == 1
    sn.instance.switches.query_range["sysevent.*"] = "dropped"
    assert error_of(totals_by_state, PeriodReader(sn.client, PERIOD, "created")).failure.kind == "unproven"
