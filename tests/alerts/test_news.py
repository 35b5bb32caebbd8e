"""What people hear over several days: threads, usual warnings and the digest, with the built-in rules."""

from dataclasses import replace
from datetime import UTC, datetime, time
from zoneinfo import ZoneInfo

import pytest

from monitor.alerts.digest import last_due
from monitor.alerts.silences import Silence
from monitor.analysis.backtest import Replay
from monitor.config.settings import Settings
from monitor.model.measures import QueueFacts, Tally
from monitor.model.snapshot import Failure, Snapshot, failed_snapshot
from monitor.notify.templates import load_templates
from monitor.rules.loading import load_rules
from tests.support.simulator import NOW

SLOT, HOUR, DAY = 900, 3600, 86400
START = NOW // DAY * DAY
MAIL = {"type": "email", "host": "127.0.0.1", "sender": "monitor@example.com", "to": ["ops@example.com"]}
HOOK = {"type": "webhook", "url": "http://127.0.0.1/hook"}


def flood(name="batch", wait=400, backlog=600):
    ran = {"finished": 100, "timed": 100, "busy_time": 280 if backlog > 5 else 1, "idle_for": 1}
    return {name: Tally(backlog=backlog, oldest_wait=wait, created=backlog, **ran)}


def failing(errors=20, name="push"):
    return {name: Tally(created=200, finished=200, errors=errors, idle_for=1)}


def slow(wait=0, name="sync"):
    figures = {"finished": 9, "timed": 9, "busy_time": 890, "max_duration": 99, "idle_for": 1}
    return {name: Tally(backlog=30 if wait else 0, oldest_wait=wait, **figures)}


class Days:
    """Checks of one queue. Time passes in long steps while nothing happens."""

    def __init__(self, channels=None, **settings):
        self.settings = Settings.model_validate(
            {"channels": channels or {"mail": MAIL, "hook": HOOK}} | settings
        )
        self.silences, self.notices, self.slot = [], [], START
        self.replay = Replay(load_rules(self.settings), "prod", self.settings, self.silences)

    def check(self, *checks, channel="mail"):
        """Gives what the channel heard at each."""
        heard = []
        for events in checks:
            snapshot = Snapshot(
                time=self.slot, window=SLOT, events={"default": events}, facts={"default": QueueFacts(jobs=2)}
            )
            notices = self.replay.feed(self.slot, events if isinstance(events, Snapshot) else snapshot)
            self.notices += notices
            own = [each for each in notices if each.channel == channel]
            heard.append(" ".join("worse" if each.worse else each.reason for each in own))
            self.slot += SLOT
        return heard

    def at(self, day, hour):
        self.slot = START + day * DAY + hour * HOUR
        return self

    def nights(self, count, *checks):
        for day in range(count):
            self.at(day, 2).check(*checks or (flood(), flood()), {})
            self.at(day, 9).check({})
        return self.at(count, 2)

    def mails(self):
        return [each for each in self.notices if each.channel == "mail"]

    def last_text(self):
        return load_templates(self.settings).draft(self.mails()[-1]).text


def test_one_trouble_is_told_at_its_start_when_it_gets_worse_and_when_it_is_over():
    days = Days()
    heard = days.check(slow(), slow(400), slow(1300), slow(2200), slow(400), {}, *[{}] * 9)
    assert heard == ["firing", "", "", "worse", "", "resolved", *[""] * 9]
    assert len({alert.thread.key for mail in days.mails() for alert in mail.alerts}) == 1
    assert [alert.rule for alert in days.mails()[-1].alerts] == ["queue_stalled", "queue_delayed"]
    assert "event_slow in default (sync) has been clear since" in days.last_text()
    assert sum(len(each.alerts) for each in days.notices if each.channel == "hook") == 6


def test_with_the_digest_off_people_hear_what_machines_do():
    days = Days(digest="off").nights(5)
    days.check(slow(), slow(400), slow(2200), *[{}] * 10)
    mail, hook = (
        [(n.reason, n.alerts) for n in days.notices if n.channel == name] for name in ("mail", "hook")
    )
    assert mail == hook


def test_a_warning_that_joins_a_thread_waits_an_hour_at_most():
    assert Days().check(slow(), *[slow(400)] * 6) == ["firing", "", "", "", "", "worse", ""]


def test_the_end_of_a_critical_alert_waits_an_hour_at_most():
    days = Days()
    assert days.check(slow(2200), *[slow()] * 5) == ["firing", "", "", "", "", "resolved"]
    assert "event_slow in default (sync) is still firing." in days.last_text()


def test_a_critical_alert_that_comes_back_within_its_thread_is_no_news_but_is_reminded_of():
    heard = Days().check(slow(2200), slow(400), *[slow(2200)] * 17)
    assert heard == ["firing", *[""] * 17, "reminder"]


def test_figures_from_an_earlier_check_are_dated_and_those_of_a_slow_check_are_not():
    days = Days()
    days.check(slow(2200))
    slow_check = replace(days.mails()[0], created_at=START + 600)
    assert "measured" not in load_templates(days.settings).draft(slow_check).text
    days.check(*[slow()] * 5)
    assert "Last measured 2026-11-01 00:15 UTC" in days.last_text()


def test_an_alert_that_matches_again_after_the_all_clear_is_told_again():
    assert Days().check(slow(400), {}, {}, slow()) == ["firing", "resolved", "", "firing"]


def test_another_culprit_is_another_thread_and_a_change_of_culprit_is_told():
    days = Days()
    assert days.check(flood(), flood() | failing(), flood("other") | failing()) == [
        "firing",
        "firing",
        "new_cause",
    ]
    first, second, third = (mail.alerts[0].thread.key for mail in days.mails())
    assert first == third != second


def test_a_warning_that_was_told_and_later_doubles_is_told_again():
    assert Days().check(*[failing()] * 6, failing(80), failing(80))[1:] == [*[""] * 5, "worse", ""]


def test_the_third_night_says_so_once_and_the_fourth_waits_for_the_digest():
    days = Days().nights(3)
    texts = [load_templates(days.settings).draft(mail).text for mail in days.mails()]
    assert ["usual from now on" in text for text in texts] == [*[False] * 5, True]
    assert "at least 3 of the last 7 days" in texts[-1]

    assert days.check(flood(), flood(), channel="hook") == ["firing", ""]
    assert days.replay.alerts[-1].held.startswith("usual: it fired on 3 of the last 7 days")
    assert days.check({}) == [""]
    assert days.at(3, 8.75).check({}, {}, {}) == ["", "digest", ""]
    assert (
        "Oldest wait, each day's peak: – / – / – / 6m 40s / 6m 40s / 6m 40s / 6m 40s (steady)"
        in days.last_text()
    )
    assert days.at(4, 9).check({}) == [""], "there is nothing to say"
    assert len(days.mails()) == 7


@pytest.mark.parametrize(
    ("checks", "heard", "words"),
    [
        ([flood(), flood(wait=790)], ["", ""], None),
        ([flood(), flood(wait=800)], ["", "firing"], "Oldest wait: 13m 20s, against a usual 6m 40s"),
        ([flood()] * 5, ["", "", "", "", "firing"], "at least twice its usual 30m"),
        ([flood("other")], ["firing"], "other is to blame this time"),
        ([flood(), flood("other")], ["", "firing"], "other is to blame this time"),
        ([flood(backlog=5)] * 2, ["", "firing"], "the usual culprit is not to blame"),
        ([flood(), flood(wait=1900)], ["", "firing"], "CRITICAL on prod: queue_stalled"),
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


@pytest.mark.parametrize(("day", "heard"), [(7, "digest"), (8, "firing")])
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
    assert [each for each in heard if each] == ["firing", "reminder", "reminder", "usual", "digest"]
    assert days.check(failing(30), failing(80), *[failing()] * 9) == ["", "firing", *[""] * 8, "usual"]
    assert "Back to its usual level" in days.last_text()
    assert days.check(failing(80)) == ["firing"]


@pytest.mark.parametrize(
    ("daily", "errors", "heard"),
    [
        ([50], [60, 20, 60, 60], ["", "", "", "firing"]),  # one bad check a day hides no lasting rise
        ([28], [45], ["firing"]),
        ([60, 60, 60], [60, 60, 60, 130], ["", "", "", "firing"]),  # a daily busy hour is usual too
    ],
)
def test_a_lasting_warning_is_compared_with_what_it_usually_sustains(daily, errors, heard):
    days = Days()
    for _ in range(3):
        days.check(*map(failing, daily + [20] * (96 - len(daily))))
    assert days.check(failing(), *map(failing, errors)) == ["usual", *heard]


@pytest.mark.parametrize(("created", "heard"), [(200, ""), (800, "firing")])
def test_the_failures_of_a_queue_that_catches_up_are_no_rise(created, heard):
    four_times = {"push": Tally(created=created, finished=800, errors=80, idle_for=1)}
    assert Days().nights(3, failing(), *[{}] * 9).check(four_times) == [heard]


def test_a_warning_that_comes_and_goes_is_long_only_against_its_whole_day():
    days = Days().nights(3, *[slow(), *[{}] * 9] * 2)
    assert days.check(*[slow()] * 5) == ["", "", "", "", "firing"]


def test_an_orphaned_claim_that_only_ages_does_not_get_worse():
    orphans = ({"x": Tally(backlog=1, claimed=1, oldest_claim=HOUR + n * SLOT)} for n in range(40))
    assert [each for each in Days().check(*orphans) if each] == ["firing"]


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
    assert "Resolved after 2h 15m. It has been clear since 2026-11-01 00:15 UTC." in days.last_text()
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
    assert {alert.rule for mail in days.mails()[6:] for alert in mail.alerts} == {"instance_unreadable"}


def test_a_digest_lists_only_what_its_channel_would_have_got():
    days = Days({"mail": MAIL, "pager": MAIL | {"min_severity": "critical"}}).nights(4)
    assert [each.channel for each in days.notices if each.reason == "digest"] == ["mail"]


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
