"""Roll-ups, held against a plain count of the rows that the checks measured."""

import random
from bisect import bisect_left
from contextlib import closing
from dataclasses import astuple, replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest
from sqlalchemy import delete, select, update

from monitor.analysis.criteria import Criteria, read_criteria
from monitor.analysis.report import any_period, month_period
from monitor.analysis.rollup import Span
from monitor.config.settings import Retention, Settings
from monitor.model.events import EventRow
from monitor.model.measures import QueueFacts, Tally
from monitor.model.snapshot import Failure, Snapshot, failed_snapshot
from monitor.model.tallying import measure
from monitor.store import checks, retention, rollups
from monitor.store.changes import find_changes
from monitor.store.opening import open_database
from monitor.store.report import make_report
from monitor.store.tables import event_rollups, observed_spans, queue_rollups, snapshots
from monitor.util.clock import DAY, HOUR
from monitor.util.times import Period
from tests.support.simulator import NOW

pytestmark = pytest.mark.slow

SLOT = 900


class History:
    def __init__(self, connection):
        self.connection, self.zone, self.rows = connection, UTC, []

    def traffic(self, since, until, every):
        """Uneven, with a burst of late events about every two hours."""
        chance, time = random.Random(1), since
        while (time := time + chance.expovariate(1 / every)) < until:
            burst = chance.random() < every / 7200
            for _ in range(20 if burst else 1):
                row = EventRow(
                    sys_id=str(len(self.rows)),
                    name=chance.choice(["a", "b"]),
                    state="error" if chance.random() < 0.1 else "processed",
                    queue="default",
                    created=time - (400 if burst else 3),
                    process_on=time - (400 if burst else 3),
                    processed=time - 2,
                    duration=2,
                    updated=time,
                )
                self.rows.append(row)

    def between(self, since, until):
        first, last = (bisect_left(self.rows, time, key=lambda row: row.updated) for time in (since, until))
        return self.rows[first:last]

    def check(self, slot, interval=SLOT, window=SLOT, after=0):
        at = slot + after
        self.store(slot, measure(self.between(at - window - 9, at + 9), at, window), interval)

    def store(self, slot, snapshot, interval=SLOT):
        queues = {queue: snapshot.queue_values(queue) for queue in snapshot.queues}
        checks.save_snapshot(self.connection, "prod", slot, snapshot, queues)
        rollups.add(self.connection, "prod", slot, snapshot, interval, self.zone)

    def report(self, period, criteria=None):
        settings = Settings.model_validate({"timezone": str(self.zone)})
        return make_report(
            self.connection, settings, ["prod"], period, criteria or Criteria(), NOW
        ).instances[0]

    def reported(self, since, until):
        report = self.report(any_period(since, until))
        return (report.observed, *report.totals[:4])

    def counted(self, *spans):
        rows = [row for span in spans for row in self.between(*span)]
        late, errors = sum(row.delay > 300 for row in rows), sum(row.state == "error" for row in rows)
        return len(rows), late, errors, 2 * len(rows)


@pytest.fixture
def history(tmp_path):
    with closing(open_database(f"sqlite:///{tmp_path}/m.db")) as database, database.writing() as connection:
        yield History(connection)


def slots(since, until, interval=SLOT):
    return range(int(since) + interval, int(until) + 1, interval)


def steady(time, busy_time=90, **fields):
    events = {"default": {"a": Tally(finished=100, late=1, busy_time=busy_time)}}
    return Snapshot(time=time, window=SLOT, events=events, facts={"default": QueueFacts(jobs=2)}, **fields)


def test_two_weeks_with_an_outage_agree_with_a_count_of_the_rows(history):
    end, outage = NOW + 14 * DAY, Span(NOW + 5 * DAY, NOW + 6 * DAY + 2 * HOUR)
    history.traffic(NOW, end, every=300)
    for slot in slots(NOW, end, HOUR):
        if not outage.since < slot <= outage.until:
            history.check(slot, HOUR, HOUR)
        elif slot < outage.since + 5 * HOUR:  # the instance is away, and later the monitor is too
            history.store(slot, failed_snapshot(slot, HOUR, Failure("network", "Away.")), HOUR)
    expected = history.counted((NOW, outage.since), (outage.until, end))
    assert history.reported(NOW, end) == pytest.approx((1 - 26 / 336, *expected))
    report = history.report(any_period(NOW, end))
    assert report.gaps == [outage]
    assert sum(event.busy_time for event in report.queues[0].top_events) == pytest.approx(expected[3])


@pytest.mark.parametrize(("interval", "window"), [(300, 900), (900, 3600), (900, 900), (7200, 7200)])
def test_each_event_counts_once_whatever_the_window(history, interval, window):
    end = NOW + 4 * HOUR
    history.traffic(NOW - DAY, end, every=60)
    for slot in slots(NOW - interval, end, interval):
        history.check(slot, interval, window)
    assert history.reported(NOW, end) == pytest.approx((1, *history.counted((NOW, end))))


def test_the_first_check_counts_at_once_and_a_burst_in_it_never_again(history):
    history.traffic(NOW - 10, NOW, every=0.1)
    for slot in range(int(NOW) + 7, int(NOW) + 100):
        history.check(slot, 1, 60)
        assert history.reported(NOW - DAY, NOW + DAY)[1] == pytest.approx(len(history.rows))


def test_a_retry_and_a_second_of_jitter_change_nothing(history):
    for number, slot in enumerate(slots(NOW, NOW + HOUR)):
        for after in (number, 10):
            history.store(slot, steady(slot + after))
    assert history.reported(NOW, NOW + HOUR)[:3] == pytest.approx((1, 400, 4))


def test_a_late_retry_leaves_a_gap_and_counts_its_overlap_once(history):
    for slot, after in zip(slots(NOW, NOW + HOUR), (0, 90, 0, 0), strict=True):
        history.store(slot, steady(slot + after))
    assert history.reported(NOW, NOW + HOUR)[:2] == pytest.approx((0.975, 390))


def test_the_interval_may_change_and_need_not_divide_the_window(history):
    for hour, interval in enumerate((300, 900, 600, 300)):
        for slot in slots(NOW + hour * HOUR, NOW + (hour + 1) * HOUR, interval):
            history.store(slot, steady(slot), interval)
    assert history.reported(NOW, NOW + 4 * HOUR)[:2] == pytest.approx((1, 1600))


def test_a_longer_window_covers_for_missed_checks(history):
    for minute in (5, 10, 15, 20, 25, 40, 45, 50, 90):
        history.store(NOW + 60 * minute, steady(NOW + 60 * minute), 300)
    assert history.reported(NOW, NOW + 5400)[:2] == pytest.approx((65 / 90, 100 * 65 / 15))


@pytest.mark.parametrize("lacking", [{"unknown": {"late"}}, {"unknown": {"finished"}}, {"absent": {"late"}}])
def test_a_window_whose_lateness_is_not_known_is_not_observed(history, lacking):
    history.store(NOW, steady(NOW, **{key: frozenset(names) for key, names in lacking.items()}))
    assert history.reported(NOW - SLOT, NOW)[:2] == (0, 0)


def test_utilization_covers_only_the_time_whose_processors_were_known(history):
    history.store(NOW, steady(NOW, busy_time=900, absent=frozenset({"jobs"})))
    assert history.report(any_period(NOW - SLOT, NOW)).totals.utilization is None
    history.store(NOW + SLOT, steady(NOW + SLOT, busy_time=450))
    [queue] = history.report(any_period(NOW - SLOT, NOW + SLOT)).queues
    assert (queue.totals.utilization, queue.totals.busy_time, queue.assumed_processors) == (0.25, 1350, 1)


def test_an_hour_that_the_period_cuts_counts_by_its_observed_time(history):
    for slot in slots(NOW, NOW + 2 * SLOT):
        history.store(slot, steady(slot))
    assert history.reported(NOW + SLOT, NOW + HOUR)[:2] == pytest.approx((1 / 3, 100))
    assert history.report(any_period(NOW + 2 * SLOT, NOW + HOUR)).queues == []


@pytest.mark.parametrize("zone", ["Asia/Kolkata", "Asia/Kathmandu", "Asia/Tokyo", "America/St_Johns"])
def test_a_month_ends_at_the_zones_midnight(history, zone):
    history.zone = ZoneInfo(zone)
    midnight = datetime(2026, 12, 1, tzinfo=history.zone).timestamp()
    for slot in slots(midnight - HOUR, midnight + HOUR):
        history.store(slot, steady(slot, busy_time=900 if slot > midnight else 90))
    months = [history.report(month_period(each, "", history.zone)) for each in ("2026-11", "2026-12")]
    assert [month.totals.busy_time for month in months] == [360, 3600]
    assert [month.queues[0].top_events[0].busy_time for month in months] == [360, 3600]
    assert [max(range(168), key=lambda hour: month.queues[0].heat[hour] or 0) for month in months] == [
        23,
        24,
    ]  # Monday, then Tuesday


@pytest.mark.parametrize(
    ("zone", "month", "days", "hours"),
    [("America/New_York", 3, (2, 9), 743), ("Europe/Berlin", 10, (19, 26), 745)],
)
def test_the_heat_map_follows_daylight_saving(database, zone, month, days, hours):
    """Two Mondays at nine, on either side of a change of the clocks."""
    with database.writing() as connection:
        history = History(connection)
        history.zone = ZoneInfo(zone)
        for day in days:
            slot = datetime(2026, month, day, 9, 15, tzinfo=history.zone).timestamp()
            history.store(slot, steady(slot))
        period = month_period(f"2026-{month}", "", history.zone)
        report = history.report(period)
    assert period.span.length == hours * HOUR
    assert {hour: value for hour, value in enumerate(report.queues[0].heat) if value is not None} == {9: 0.05}
    assert [day for day, bar in enumerate(report.bars, 1) if bar.totals.late] == list(days)


def test_growth_compares_time_observed_and_not_totals(history):
    for slot in slots(NOW - 2 * SLOT, NOW + HOUR):
        snapshot = steady(slot)
        extra = {"new": Tally(finished=1, busy_time=5)} if slot > NOW else {}
        history.store(slot, replace(snapshot, events={"default": {**snapshot.events["default"], **extra}}))
    [queue] = history.report(any_period(NOW, NOW + HOUR)).queues
    assert [(event.name, event.growth) for event in queue.top_events] == [("a", 0), ("new", 20)]
    assert [event.name for event in queue.grown_events] == ["new"]


def test_names_that_are_too_long_or_alike_once_cleaned_stay_apart(database):
    chance = random.Random(1)
    long = "".join(chr(chance.randrange(0x20000, 0x2A000)) for _ in range(3000))
    names = ["a\0b", "a?b", f"{long}1", f"{long}2"]
    events = {queue: dict.fromkeys(names, Tally(finished=1, busy_time=1)) for queue in names}
    with database.writing() as connection:
        history = History(connection)
        history.store(NOW, Snapshot(time=NOW, window=SLOT, events=events))
        report = history.report(any_period(NOW - HOUR + 1, NOW))
    assert [len(queue.top_events) for queue in report.queues] == [4, 4, 4, 4, 0]


@pytest.mark.parametrize("zone", ["UTC", "Asia/Kolkata"])
def test_an_upgrade_adds_the_events_that_were_not_kept_and_changes_no_total(database, zone):
    events = {f"e{n}": Tally(finished=n, late=n % 2, busy_time=n) for n in range(1, 15)}
    stored = [select(table).order_by(*table.primary_key) for table in (queue_rollups, event_rollups)]
    with database.writing() as connection:
        history = History(connection)
        history.zone = ZoneInfo(zone)
        for slot in slots(NOW, NOW + 3 * HOUR):
            history.store(slot, Snapshot(time=slot, window=SLOT, events={"default": events}))
        expected = [connection.execute(each).all() for each in stored]
        # As 0.2.0 left them.
        connection.execute(delete(event_rollups).where(event_rollups.c.event.in_(["e1", "e2", "e3", "e4"])))
        connection.execute(update(event_rollups).values(late=None))
        connection.execute(update(queue_rollups).values(seconds=None, behind=None))
        rollups.fill(connection)
        assert [connection.execute(each).all() for each in stored] == expected
        assert history.reported(NOW, NOW + 3 * HOUR)[:2] == (1, 12 * 105)


def test_an_upgrade_leaves_an_hour_whose_snapshots_are_partly_gone(history):
    for slot in slots(NOW, NOW + 2 * HOUR):
        history.store(slot, steady(slot))
    history.connection.execute(update(queue_rollups).values(seconds=None, behind=None))
    history.connection.execute(delete(snapshots).where(snapshots.c.slot <= NOW + SLOT))
    rollups.fill(history.connection)
    hours = rollups.hours_for(history.connection, "prod", steady(NOW + 3 * HOUR), {})["default"]
    assert {start: each.events["a"].finished for start, each in hours.items()} == {NOW + HOUR: 400}
    assert history.reported(NOW, NOW + 2 * HOUR)[:2] == (1, 800)


def test_roll_ups_outlast_snapshots_until_their_own_retention(history):
    for age in (401, 399):
        history.store(NOW - age * DAY, steady(NOW - age * DAY))
    retention.prune(history.connection, Retention(), NOW)
    assert list(checks.history(history.connection, "prod", 0)) == []
    assert history.reported(NOW - 500 * DAY, NOW)[:2] == pytest.approx((SLOT / 500 / DAY, 100))


def in_office(local):
    return local.weekday() < 5 and 8 <= local.hour < 18


def test_a_filtered_report_agrees_with_a_count_of_the_rows(history):
    history.zone, start = ZoneInfo("Asia/Kolkata"), NOW + HOUR / 2
    end = start + 8 * DAY
    history.traffic(start, end, every=600)
    for slot in slots(start, end, HOUR):
        history.check(slot, HOUR, HOUR)
    for events, excluded, hours, counts in [
        (["A"], [], "", lambda name, _: name == "a"),
        ([], ["a"], "", lambda name, _: name == "b"),
        ([], [], "Mon-Fri 08:00 - 18:00", lambda _, local: in_office(local)),
        (["a, b"], ["b*"], "weekdays 8am to 6pm", lambda name, local: name == "a" and in_office(local)),
        ([], [], "22:00-06:00", lambda _, local: not 6 <= local.hour < 22),
        ([], [], "sun 22:00-02:00", lambda _, local: f"{local:%a%H}" in ("Sun22", "Sun23", "Mon00", "Mon01")),
        ([], [], "sat,sun", lambda _, local: local.weekday() >= 5),
    ]:
        report = history.report(any_period(start, end), read_criteria(events, excluded, hours, ""))
        rows = [r for r in history.rows if counts(r.name, datetime.fromtimestamp(r.updated, history.zone))]
        assert report.totals[:2] == pytest.approx((len(rows), sum(row.delay > 300 for row in rows)))
        assert sum(bar.totals.finished for bar in report.bars) == pytest.approx(len(rows))
        assert (report.totals.busy_time, report.unnamed) == (pytest.approx(2 * len(history.rows)), 0)


def test_a_filter_by_name_leaves_out_the_hours_whose_names_were_not_stored_and_says_so(history):
    for slot in slots(NOW, NOW + 3 * HOUR):
        history.store(slot, steady(slot))
    history.connection.execute(update(queue_rollups).filter_by(start=NOW).values(seconds=None))
    history.connection.execute(update(event_rollups).filter_by(start=NOW + HOUR).values(event=""))
    report = history.report(any_period(NOW, NOW + 3 * HOUR), Criteria(excluded=("b",)))
    assert (report.totals.finished, report.unnamed) == (400, 800)
    assert (report.observed, report.counted) == (1, pytest.approx(1 / 3))


def test_headroom_is_that_of_the_busiest_hours_and_has_a_trend_from_four_weeks(history):
    start = NOW // DAY * DAY
    for hour in range(28 * 24):
        share = 1 if hour % 24 == 2 else 0.3 + 0.1 * (hour // 168) if 8 <= hour % 24 < 18 else 0.05
        row = {"instance": "prod", "queue": "default", "start": start + hour * HOUR, "seconds": HOUR}
        used = share * 2 * HOUR
        sums = {"finished": 1, "late": 0, "busy_time": used, "used": used, "capacity": 2 * HOUR}
        history.connection.execute(queue_rollups.insert(), row | sums)
    history.connection.execute(
        observed_spans.insert(), {"instance": "prod", "since": start, "until": start + 28 * DAY}
    )

    def headroom(day):
        return history.report(any_period(start + (day - 6) * DAY, start + day * DAY)).queues[0].headroom

    assert (headroom(21).more_work, headroom(21).growth, headroom(26).full_at) == (
        pytest.approx(1),
        None,
        None,
    )
    assert astuple(headroom(28)) == pytest.approx((0.6, 0.1, start + 56 * DAY), rel=1e-6)


def test_filters_headroom_and_changes_work_in_each_database(database_url):
    with closing(open_database(database_url)) as database, database.writing() as connection:
        history = History(connection)
        for slot in slots(NOW, NOW + 4 * HOUR):
            history.store(slot, steady(slot, busy_time=90 if slot <= NOW + 2 * HOUR else 900))
        report = history.report(any_period(NOW, NOW + 4 * HOUR), read_criteria(["a"], [], "12:00-14:00", ""))
        assert (report.totals.finished, report.queues[0].headroom.more_work) == (800, 1)
        found = find_changes(connection, "prod", Period(NOW + 2 * HOUR, NOW + 4 * HOUR), DAY, (), UTC)
        assert [each.kind for each in found.changes] == ["slower"]
