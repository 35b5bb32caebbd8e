"""The order, pace and retries of notices."""

from dataclasses import replace

import pytest

from monitor.incidents.notice import Destination
from monitor.notify.worker import retry_wait
from monitor.store import outbox
from monitor.store.leases import Leases
from tests.support.office import DAY, ended
from tests.support.reading import rigged
from tests.support.receivers import Answer
from tests.support.records import alert

pytestmark = pytest.mark.slow


def test_backoff_runs_from_a_second_to_five_minutes_with_jitter():
    assert retry_wait(1) == 1
    assert 6 <= retry_wait(4) <= 8
    waits = {retry_wait(5000) for _ in range(20)}
    assert len(waits) > 1
    assert all(225 <= wait <= 300 for wait in waits)


def test_a_notice_is_retried_after_its_backoff_under_the_same_id_until_it_goes(office):
    record = office.save(alert())
    owed = office.owe(record)
    office.hook.fail(503, times=2)
    for wait, attempts in [(0, 1), (0.5, 1), (0.5, 2), (2, 3), (300, 3)]:
        office.deliver(after=wait)
        assert len(office.hook.attempts) == attempts
    assert {post.headers["webhook-id"] for post in office.hook.attempts} == {owed.id}
    assert office.outcomes(record) == ["failed", "failed", "sent"]


def test_an_end_waits_for_its_firing_while_other_alerts_go_ahead(office):
    first, other = office.save(alert("first")), office.save(alert("other"))
    for record in (first, ended(first), other):
        office.owe(record)
    office.hook.fail(500)
    office.deliver()
    assert office.heard() == [("other", "firing")]
    office.deliver(after=1)
    assert office.heard()[1:] == [("first", "firing"), ("first", "resolved")]


def test_a_recurrence_waits_for_the_end_of_the_alert_before_it(office):
    office.owe(office.save(ended(alert())))
    office.owe(office.save(alert()))
    office.hook.fail(500)
    office.deliver()
    office.deliver(after=1)
    assert office.heard() == [("default", "resolved"), ("default", "firing")]


def test_retry_after_holds_the_whole_channel_and_no_other(office):
    office.owe(office.save(alert("first")))
    second = office.save(alert("second"))
    office.owe(second)
    office.owe(second, channel="mail", recipients=("ops@example.com",))
    office.hook.throttle(120)
    office.deliver()
    office.deliver("mail")
    office.deliver(after=119)
    assert (len(office.hook.attempts), len(office.mailbox.mails)) == (1, 1)
    office.deliver(after=1)
    assert office.heard() == [("first", "firing"), ("second", "firing")]


def test_a_dead_receiver_is_not_tried_with_every_notice_at_once(office):
    for number in range(20):
        office.owe(office.save(alert(f"queue{number}")))
    office.hook.usual = Answer(503)
    office.deliver()
    assert len(office.hook.attempts) == 3
    office.hook.usual = Answer()
    office.deliver(after=1)
    assert len(office.heard()) == 20


def test_a_dead_receiver_is_tried_ever_less_however_many_notices_wait(office):
    for number in range(70):
        office.owe(office.save(alert(f"queue{number}")))
    office.hook.usual = Answer(503)
    for _ in range(120):
        office.deliver(after=1)
    assert len(office.hook.attempts) <= 50  # six a round, in rounds 1, 2, 4 ... 60 s apart
    office.hook.usual = Answer()
    office.deliver(after=300)
    assert len(office.heard()) == 70


@pytest.mark.parametrize(("warnings", "place"), [(1, 1), (30, 0)])
def test_a_critical_alert_overtakes_warnings_only_in_a_storm(office, warnings, place):
    critical = office.save(alert("critical", severity="critical"))
    for record in (*(office.save(alert(f"queue{n}")) for n in range(warnings)), critical, ended(critical)):
        office.owe(record)
    office.deliver()
    assert office.heard()[place : place + 2] == [("critical", "firing"), ("critical", "resolved")]


def test_a_long_round_makes_way_for_what_was_written_since(office):
    for number in range(30):
        office.owe(office.save(alert(f"queue{number}")))
    slow = replace(office.worker(), clock=lambda: office.clock() + 6 * len(office.hook.posts))
    slow.deliver()
    office.owe(office.save(alert("critical", severity="critical")))
    slow.deliver()
    assert [queue for queue, _ in office.heard()] == ["queue0", "queue1", "critical", "queue2"]


def test_a_reload_ends_the_round(office):
    for number in range(5):
        office.owe(office.save(alert(f"queue{number}")))
    replace(office.worker(), is_reloaded=lambda: len(office.hook.posts) == 2).deliver()
    assert len(office.hook.attempts) == 2


def test_a_storm_reaches_an_instance_at_sixty_notices_a_minute(office):
    office.configure(type="servicenow")
    with rigged() as rig:
        office.clients["prod"] = rig.client
        for number in range(70):
            office.owe(office.save(alert(f"queue{number}")))
        opened = []
        for wait in (0, 59, 1):
            office.deliver(after=wait)
            opened.append(rig.instance.count("incident"))
    assert opened == [60, 60, 70]


def test_a_waiting_notice_is_split_for_a_channel_that_has_changed_its_type(office):
    office.owe(office.save(alert("first")), office.save(alert("second")))
    office.configure(type="pagerduty", routing_key="k" * 32, url=office.hook.url)
    office.deliver()
    assert [post.json["payload"]["component"] for post in office.hook.posts] == ["first", "second"]


def test_notices_that_keep_failing_do_not_hold_up_a_new_one(office):
    for number in range(3):
        office.owe(office.save(alert(f"queue{number}")))
    office.hook.fail(500, times=6)
    office.deliver()
    office.owe(office.save(alert("new")))
    office.deliver(after=1)
    assert office.heard() == [("new", "firing")]


def test_a_full_mailbox_does_not_end_the_round_for_the_others(office):
    office.mailbox.refused = {"full@example.com": "452 4.2.2 Mailbox full"}
    for number, name in enumerate(["full"] * 4 + ["good"]):
        office.owe(office.save(alert(f"queue{number}")), channel="mail", recipients=(f"{name}@example.com",))
    office.deliver("mail")
    assert [mail.recipients for mail in office.mailbox.mails] == [["good@example.com"]]


def test_a_clock_set_back_prolongs_no_wait(office):
    office.owe(office.save(alert()))
    office.hook.throttle(120)
    office.deliver()
    office.deliver(after=-86400)
    assert office.heard() == [("default", "firing")]


def test_after_an_outage_the_receiver_gets_the_end_and_no_stale_reminder(office):
    record = office.save(alert())
    office.owe(record, reason="reminder")
    office.owe(office.save(ended(record)))
    office.deliver()
    assert office.heard() == [("default", "resolved")]
    assert office.outcomes(record) == ["dropped", "sent"]


def test_one_refused_recipient_delays_and_repeats_nothing_for_the_rest(office):
    record, everyone = office.save(alert()), ("good@example.com", "full@example.com", "gone@example.com")
    office.mailbox.refused = {
        "full@example.com": "452 4.2.2 Mailbox full",
        "gone@example.com": "550 5.1.1 Unknown",
    }
    office.owe(record, channel="mail", recipients=everyone)
    office.owe(ended(record), channel="mail", recipients=everyone[:2])
    office.deliver("mail")
    assert [mail.recipients for mail in office.mailbox.mails] == [["good@example.com"]] * 2
    office.mailbox.refused = {}
    office.deliver("mail", after=1)
    assert [mail.recipients for mail in office.mailbox.mails[2:]] == [["full@example.com"]] * 2
    office.deliver()
    [report] = office.hook.posts[0].json["alerts"]
    assert report["labels"]["alertname"] == "notice_undelivered"
    assert "gone@example.com" in report["annotations"]["summary"]


@pytest.mark.parametrize("jump", [4 * DAY, 730 * DAY])
@pytest.mark.parametrize("set_back", [False, True])
def test_a_clock_that_jumps_ahead_gives_up_no_notice(office, jump, set_back):
    office.owe(office.save(alert()))
    office.hook.fail(503, times=4)
    for wait in (0, jump, 60, 60, -jump if set_back else 60):
        office.deliver(after=wait)
    assert office.heard() == [("default", "firing")]


def test_a_digest_holds_up_no_news_and_is_dropped_by_a_channel_for_machines(office):
    record = office.save(alert())
    office.owe(record, reason="digest")
    with office.database.reading() as connection:
        assert [each.fingerprints for each in outbox.waiting(connection, "hook")] == [set()]
    office.deliver()
    assert (office.outcomes(record), office.hook.attempts) == (["dropped"], [])


def test_a_404_during_a_deployment_costs_only_a_delay(office):
    office.owe(office.save(alert()))
    office.hook.usual = Answer(404)
    for _ in range(9):
        office.deliver(after=10)
    office.hook.usual = Answer()
    office.deliver(after=60)
    office.deliver("mail")
    assert (office.heard(), office.mailbox.mails) == ([("default", "firing")], [])


def test_a_storm_reaches_pagerduty_at_120_events_a_minute(office):
    office.configure(type="pagerduty", routing_key="k" * 32, url=office.hook.url)
    record = office.save(alert())
    for _ in range(121):
        office.owe(record)
    sent = []
    for wait in (0, 59, 1):
        office.deliver(after=wait)
        sent.append(len(office.hook.posts))
    assert sent == [120, 120, 121]


def test_a_channel_has_one_sender(office):
    office.owe(office.save(alert()))
    with Leases(office.database, office.clock, "another replica").claim("channel hook"):
        assert office.deliver() is False
    assert office.hook.attempts == []


def test_resending_repeats_only_what_the_channel_has_been_told(office):
    told = (Destination("hook"),)
    office.save(alert("told"), told)
    office.save(alert("silenced from the start"))
    office.save(ended(alert("over")))
    office.owe(office.save(alert("on its way"), told))
    worker = office.worker()
    worker.resend()
    assert office.heard() == [("told", "firing")]


def test_alertmanagers_replicas_hear_a_late_end_again_unless_the_alert_is_back(office):
    told = (Destination("hook"),)
    office.configure(type="alertmanager", url=[office.hook.url, office.hook.url])
    for queue in ("over", "back"):
        office.owe(office.save(ended(alert(queue))))
    office.save(ended(alert("never told")))
    office.deliver()
    office.save(alert("back"), told)
    resent = []
    for wait in (960, 900):
        office.clock.advance(wait)
        office.hook.posts.clear()
        office.worker().resend()
        resent.append(sorted(each["labels"]["queue"] for post in office.hook.posts for each in post.json))
    assert resent == [["back", "back", "over", "over"], ["back", "back"]]
