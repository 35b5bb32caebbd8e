"""How the report counts, times and ranks incidents."""

from dataclasses import replace

from monitor.analysis.criteria import Criteria
from monitor.analysis.report import Figures, IncidentRow, Report, any_period, report_on, worst_first
from monitor.analysis.rollup import Span
from monitor.incidents.figures import Delay, delay_after
from monitor.incidents.grouping import members
from monitor.model.measures import Tally
from monitor.util.locale import UTC_ZONE
from monitor.web.report_wording import headlines
from tests.support.days import DAY, HOUR, SLOT, START, Days, failing, flood


def rows(days, now=None):
    alerts = {alert.id: alert for alert in days.replay.alerts}
    return worst_first(
        IncidentRow(each, members(each, alerts), now or days.slot) for each in days.replay.incidents
    )


def test_time_in_which_the_daemon_was_off_is_not_an_incidents_length():
    days = Days().at(0, 17)
    days.check(*[flood()] * 4)
    [still_open] = rows(days, START + 2 * DAY)
    days.at(1, 9).check({}, {}, {})
    [ended] = rows(days)
    assert (still_open.lasted, ended.lasted, ended.span.until) == (HOUR, HOUR, START + 18 * HOUR)
    assert ended.record.end == ended.span.until


def test_nor_is_it_when_the_trouble_is_still_there_afterwards():
    days = Days().at(0, 17)
    days.check(*[failing()] * 4)
    days.at(1, 9).check(failing(), {}, {})
    [row] = rows(days)
    assert (row.lasted, row.span.length) == (HOUR + SLOT, 16 * HOUR + SLOT)


def late(count, wait=400):
    return flood(wait=wait) | {"other": Tally(finished=count, late=count)}


def test_incidents_are_ranked_by_severity_and_then_by_the_events_that_were_late():
    days = Days()
    for day, checks in enumerate([[failing()] * 20, [late(10)] * 8, [late(900)], [late(5, wait=3000)]]):
        days.at(day, 1 + 4 * day).check(*checks, *[{}] * 12)
    assert [row.late for row in rows(days)] == [5, 900, 80, None]


def test_a_stall_in_which_nothing_has_started_yet_ranks_by_its_backlog():
    days = Days().at(0, 1)
    days.check(late(14, wait=3000), *[{}] * 12)
    days.at(1, 9).check(*[{"held": Tally(backlog=540, oldest_wait=3000)}] * 2)
    assert [(row.late, row.waiting) for row in rows(days)] == [(None, 540), (14, 0)]


def test_an_incident_that_ran_late_twice_counts_the_late_events_of_both():
    delay = Delay(since=START, until=START + HOUR, worst=900, late=94)
    days = Days().at(0, 5)
    days.check(late(48))
    after = delay_after(delay, days.replay.alerts, days.replay.alerts[0].fired_at)
    [row] = rows(days)
    assert (after.late, replace(row, record=replace(row.record, delay=after)).late) == (48, 142)


def test_usual_warnings_are_summed_in_a_line():
    days = Days().nights(7)
    period = any_period(START, days.slot)
    figures = Figures(period=period.span, observed=[Span(*period.span)], queues={}, events={}, hours={})
    instance = report_on("prod", figures, figures, rows(days), {}, {}, UTC_ZONE)
    report = Report(
        period=period, made_at=days.slot, late_after=300, criteria=Criteria(), instances=[instance]
    )
    trouble = headlines(report, instance)[2]
    assert trouble.startswith("There were 3 incidents; ")
    assert trouble.endswith("None was critical. 4 usual warnings waited for the digest: batch (4).")
