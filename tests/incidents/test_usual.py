"""Which warnings are usual, when one is news again, and what the digest lists."""

from dataclasses import replace
from datetime import UTC, datetime, time
from zoneinfo import ZoneInfo

import pytest

from monitor.incidents.digest import last_due
from monitor.incidents.silences import Silence
from monitor.model.measures import Tally
from monitor.model.snapshot import Failure, failed_snapshot
from tests.support.days import DAY, HOUR, MAIL, SLOT, START, Days, failing, flood, slow


def test_the_third_night_says_so_once_and_the_fourth_waits_for_the_digest():
    days = Days().nights(3)
    texts = [draft.text for draft in days.drafts() if not draft.is_digest]
    assert ["it will wait for the daily digest" in text for text in texts] == [*[False] * 5, True]

    assert days.check(flood(), flood(), channel="hook") == ["firing", ""]
    assert days.replay.alerts[-1].held.endswith("It fired at about this time on 3 of the last 7 days.")
    assert days.check({}) == [""]
    assert days.at(3, 8.75).check({}, {}, {}) == ["", "digest", ""]
    assert "each day's peak: – / – / – / 6m 40s / 6m 40s / 6m 40s / 6m 40s (steady)" in days.last_text()
    assert days.at(4, 9).check({}) == [""], "there is nothing to say"


@pytest.mark.parametrize("burst", [flood(), slow(400)])
def test_an_hourly_burst_is_told_twice_and_the_digest_dates_its_last_time(burst):
    days = Days()
    heard = [each for each in days.check(*[burst, {}, {}, {}] * 96) if each]
    assert heard == ["firing", "resolved"] * 2 + ["digest"] * 4
    days.at(4, 5).check(burst, *[{}] * 16)
    assert "Last time: 15m from 2026-11-05 05:00 UTC" in days.last_text()
    assert "1 incident" not in days.drafts()[-1].subject


@pytest.mark.parametrize("hours", [1, 24])
def test_an_event_that_gets_15_percent_slower_each_day_is_told_at_each_doubling(hours):
    days = Days()
    for day in range(21):
        slower = {"sync": replace(slow()["sync"], max_duration=70 * 1.15**day)}
        days.at(day, 0).check(*[slower] * (4 * hours), *[{}] * (9 if hours < 24 else 0))
    told = [(each.created_at - START) // DAY for each in days.mails() if each.reason == "firing"]
    assert [day for day in told if day > 2] == [5, 10, 15, 20]


def test_two_unlike_troubles_make_no_third_usual():
    days = Days()
    for name in ("one", "other"):
        days.check(flood(backlog=5), flood(name), *[{}] * 8)
    assert days.check(flood(backlog=5)) == ["firing"]
    assert "usual" not in days.last_text()


def test_the_digest_lists_the_incidents_since_the_last_one():
    days = Days()
    days.check(flood(wait=2200), {})
    assert days.at(0, 9).check({}) + days.at(1, 9).check({}) == ["digest", ""]
    assert days.drafts()[-1].subject == "[DIGEST] prod: 1 incident"
    assert "Critical, ended: Queue default is no longer late." in days.last_text()
    assert "Blamed: batch." in days.last_text()


@pytest.mark.parametrize(
    ("checks", "heard", "words"),
    [
        ([flood(), flood(wait=790)], ["", ""], None),
        ([flood(), flood(wait=800)], ["", "firing"], "Worst delay: 13m 20s, against a usual 6m 40s"),
        ([flood()] * 5, ["", "", "", "", "firing"], "at least twice its usual 30m"),
        ([flood("other")], ["firing"], "other is to blame this time"),
        ([flood(), flood("other")], ["", "firing"], "other is to blame this time"),
        ([flood(backlog=5)] * 2, ["", "firing"], "the usual culprit is not to blame"),
        ([flood(), flood(wait=1900)], ["", "firing"], "Queue default is stalled"),
    ],
)
def test_a_usual_warning_is_news_again_and_then_its_end_is_told(checks, heard, words):
    days = Days().nights(4)
    assert days.check(*checks) == heard
    assert words is None or words in days.last_text()
    assert days.check({}) == ["resolved" if words else ""]


@pytest.mark.parametrize(("hour", "heard"), [(1, ""), (3, ""), (6, "firing")])
def test_a_queue_alert_is_usual_only_at_about_its_hour(hour, heard):
    assert Days().nights(3).at(3, hour).check(flood()) == [heard]


@pytest.mark.parametrize(("day", "heard"), [(7, "digest"), (8, "firing digest")])
def test_only_the_last_seven_days_count(day, heard):
    assert Days().nights(3).at(day, 2).check(flood()) == [heard]


def test_a_critical_alert_is_never_usual():
    assert Days().nights(5, flood(wait=1900)).check(flood(wait=1900), {}) == ["firing", "resolved"]


def test_one_bad_night_does_not_make_the_next_usual():
    days = Days().nights(3)
    for day in (3, 4):
        assert days.at(day, 2).check(flood(wait=1500), {}) == ["firing", "resolved"]
        days.at(day, 9).check({})


def test_a_users_own_rule_is_always_told(tmp_path):
    (tmp_path / "own.yaml").write_text("rules: [{name: own, when: backlog > 0}]")
    days = Days(rules=[tmp_path / "own.yaml"]).nights(4)
    assert days.check(flood(), {}) == ["firing", "resolved"]
    assert [alert.rule for alert in days.mails()[-1].alerts] == ["own"]


def test_a_warning_that_never_ends_becomes_usual_and_is_news_while_it_is_worse():
    days = Days()
    heard = days.check(*[failing()] * (4 * 96))
    assert [each for each in heard if each not in ("", "digest")] == [
        "firing",
        "reminder",
        "reminder",
        "usual",
    ]
    assert days.check(failing(30), failing(80), *[failing()] * 9) == ["", "firing", *[""] * 8, "usual"]
    assert "Back to its usual level" in days.last_text()
    assert days.check(failing(80)) == ["firing"]


@pytest.mark.parametrize(("created", "heard"), [(200, ""), (800, "firing")])
def test_the_failures_of_a_queue_that_catches_up_are_no_rise(created, heard):
    four_times = {"push": Tally(created=created, finished=800, errors=80, idle_for=1)}
    assert Days().nights(3, failing(), *[{}] * 9).check(four_times) == [heard]


def test_an_orphaned_claim_that_only_ages_does_not_get_worse():
    orphans = ({"x": Tally(backlog=1, claimed=1, oldest_claim=HOUR + n * SLOT)} for n in range(40))
    assert [each for each in Days().check(*orphans) if each] == ["firing", "digest"]


@pytest.mark.parametrize(
    "checks",
    [
        [flood(backlog=900) | flood("other"), flood(backlog=3000)],
        [flood() | flood("other"), flood(wait=1900)],
        [flood("other"), flood(), flood()],
    ],
)
def test_a_flood_at_the_batchs_hour_is_told_beside_the_batch(checks):
    days = Days().nights(3)
    assert days.check(*checks, {})[0] == "firing"
    assert "other floods" in days.last_text()
    assert "batch floods" in days.last_text()


def test_the_batch_stays_usual_beside_ordinary_traffic():
    assert Days().nights(3).check(flood(backlog=900) | flood("other", backlog=5)) == [""]


def test_the_end_says_since_when_it_was_clear_and_the_digest_that_a_warning_goes_on():
    days = Days()
    days.check(failing(), *[{}] * 9)
    assert "has been clear since 2026-11-01 00:15 UTC. It lasted 15m." in days.last_text()
    days.check(*[failing()] * (3 * 96 + 30))
    assert "Still firing, since 2026-11-01 02:30 UTC." in days.last_text()


def test_a_silence_keeps_a_usual_warning_out_of_the_digest_and_its_end_lets_the_news_out():
    days = Days().nights(3)
    days.silences.append(
        Silence(matchers={"queue": ["*"]}, starts_at=0, ends_at=START + 4 * DAY + 2.2 * HOUR)
    )
    assert days.check(flood(), {}) + days.at(3, 9).check({}) == ["", "", ""]
    assert days.at(4, 2).check(flood(wait=900), flood(wait=900)) == ["", "firing"]


def test_an_outage_does_not_make_a_usual_warning_long():
    days = Days().nights(3)
    down = failed_snapshot(0, SLOT, Failure("network", "Down."))
    days.check(flood(), *[down] * 6, {})
    assert {alert.rule for mail in days.mails()[9:] for alert in mail.alerts} == {"instance_unreadable"}


def test_a_digest_lists_only_what_its_channel_would_have_got():
    days = Days({"mail": MAIL, "pager": MAIL | {"min_severity": "critical"}}).nights(4)
    assert {each.channel for each in days.notices if each.reason == "digest"} == {"mail"}


@pytest.mark.parametrize(
    ("first", "at", "hours"),
    [
        (datetime(2026, 3, 7, 20, tzinfo=UTC), time(9), ["13:00", "13:00"]),
        (datetime(2026, 3, 7, 20, tzinfo=UTC), time(2, 30), ["07:30", "06:30"]),  # the first has no 02:30
        (datetime(2026, 10, 31, 20, tzinfo=UTC), time(9), ["14:00", "14:00"]),
        (
            datetime(2026, 10, 31, 20, tzinfo=UTC),
            time(1, 30),
            ["05:30", "06:30"],
        ),  # the first has two of 01:30
    ],
)
def test_the_digest_is_due_once_a_day_across_daylight_saving(first, at, hours):
    slots = [first.timestamp() + n * SLOT for n in range(2 * 96)]
    days = [last_due(slot, at, ZoneInfo("America/New_York")).date() for slot in slots]
    due = [slot for slot, day, before in zip(slots[1:], days[1:], days, strict=False) if day != before]
    assert [f"{datetime.fromtimestamp(slot, UTC):%H:%M}" for slot in due] == hours
