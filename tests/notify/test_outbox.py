"""The outbox against real receivers, with the clock in the test's hand."""

import threading
from dataclasses import replace

import pytest

from monitor.alerts.alert import Destination
from monitor.config.settings import Settings
from monitor.model.health import ProcessHealth
from monitor.notify.channels import open_channel
from monitor.notify.outbox.throttle import retry_wait
from monitor.notify.outbox.worker import OutboxWorker
from monitor.notify.templates import load_templates
from monitor.store import alerts, outages, outbox
from monitor.store.leases import Leases
from tests.support.reading import rigged
from tests.support.receivers import Answer, Mailbox, Receiver
from tests.support.records import alert, notice
from tests.support.simulator import ManualClock

HOUR, DAY = 3600, 86400


class Office:
    def __init__(self, database, hook, mailbox):
        self.database, self.hook, self.mailbox, self.clock = database, hook, mailbox, ManualClock()
        channels = {"hook": {"type": "webhook", "url": hook.url}, "mail": mailbox.settings()}
        self.settings = Settings.model_validate({"channels": channels})
        self.templates = load_templates(self.settings)
        self.clients = {}

    def add(self, **sections):
        self.settings = Settings.model_validate({"channels": {**self.settings.channels, **sections}})

    def configure(self, **section):
        self.settings = Settings.model_validate({"channels": {"hook": section}})

    def save(self, record):
        with self.database.writing() as connection:
            return alerts.save(connection, record)

    def owe(self, *records, **fields):
        owed = notice(*records, **{"created_at": self.clock()} | fields)
        with self.database.writing() as connection:
            outbox.enqueue(connection, [owed])
        return owed

    def worker(self, name="hook"):
        """A new one each time, as after a restart."""
        known = name in self.settings.channels
        return OutboxWorker(
            name=name,
            channel=open_channel(name, self.settings, self.templates, self.clock, self.clients.get)
            if known
            else None,
            channels=self.settings.channels,
            database=self.database,
            leases=Leases(self.database, self.clock, "us"),
            clock=self.clock,
            health=ProcessHealth(),
            stopping=threading.Event(),
            is_reloaded=lambda: False,
        )

    def deliver(self, name="hook", *, after=0):
        self.clock.advance(after)
        return self.worker(name).deliver()

    def outcomes(self, record):
        with self.database.reading() as connection:
            return [attempt.outcome for attempt in outbox.attempts_of(connection, record.id)]

    def heard(self):
        return [
            (each["labels"]["queue"], each["status"])
            for post in self.hook.posts
            for each in post.json["alerts"]
        ]


@pytest.fixture
def office(database):
    with Receiver() as hook, Mailbox() as mailbox:
        yield Office(database, hook, mailbox)


def ended(firing):
    return replace(firing, state="resolved", resolved_at=firing.fired_at + 900)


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


def test_many_refusals_are_one_report_through_the_other_channels(office):
    records = [office.save(alert(f"queue{number}")) for number in range(10)]
    for record in records:
        office.owe(record)
    office.hook.usual = Answer(410)
    for name in ("hook", "mail", "hook", "mail"):
        office.deliver(name, after=300)
    [mail] = office.mailbox.mails
    assert "Channel hook could not deliver" in mail.text
    assert "and 7 more" in mail.text
    assert office.outcomes(records[0]) == ["refused"]


def test_a_dead_address_is_reported_once_for_each_alert(office):
    office.mailbox.refused = {"gone@example.com": "550 5.1.1 Unknown"}
    first, second = office.save(alert("first")), office.save(alert("second"))
    reports = []
    for record, reason in [
        (first, "firing"),
        (first, "reminder"),
        (second, "firing"),
        (ended(first), "resolved"),
    ]:
        office.owe(record, reason=reason, channel="mail", recipients=("gone@example.com",))
        office.deliver("mail")
        office.deliver()
        reports.append(len(office.hook.posts))
    assert reports == [1, 1, 2, 2]


def told(mail):
    return " ".join(mail.text.split())


def test_a_notice_expires_after_three_days_of_trying_and_that_is_reported(office):
    record = office.save(alert())
    office.owe(record)
    office.hook.usual = Answer(503)
    office.deliver()
    for _ in range(71):
        office.deliver(after=HOUR)
    assert office.outcomes(record)[-2:] == ["failed", "waiting"]
    office.deliver(after=HOUR)
    office.deliver("mail")
    assert office.outcomes(record)[-1] == "expired"
    _, lost, ended = map(told, office.mailbox.mails)
    assert f"alert {record.id}, queue_delayed, firing" in lost
    assert "has stopped trying" in ended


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


def test_a_lasting_refusal_is_reported_once_within_five_minutes_and_so_is_its_end(office):
    for instance in ("prod", "test"):
        office.owe(office.save(replace(alert(), instance=instance)))
    office.hook.usual = Answer(404, b"no such hook")
    reports = []
    for wait in [0, *[30] * 10, HOUR, HOUR]:
        office.deliver(after=wait)
        office.deliver("mail")
        reports.append(len(office.mailbox.mails))
    assert (reports[4], reports[10], reports[-1]) == (0, 1, 1)
    office.hook.usual = Answer()
    for name in ("hook", "mail", "hook", "mail"):
        office.deliver(name, after=300)
    failing, over = map(told, office.mailbox.mails)
    assert "Channel hook has not been able to deliver since" in failing
    assert "HTTP 404: no such hook. The notices are kept" in failing
    assert "Channel hook delivers again" in over
    assert len(office.heard()) == 2


def test_an_outage_pages_only_for_what_would_page_and_closes_its_incident(office):
    office.add(
        pager={"type": "pagerduty", "url": office.hook.url, "routing_key": "k", "min_severity": "critical"}
    )
    office.mailbox.refused = {"ops@example.com": "550 5.4.5 Daily sending quota exceeded"}
    events = []
    for severity in ("warning", "critical", None):
        if severity:
            record = office.save(alert(severity, severity=severity))
            office.owe(record, channel="mail", recipients=("ops@example.com",))
        else:
            office.mailbox.refused = {}
        for name in ("mail", "mail", "pager"):
            office.deliver(name, after=300)
        events.append([post.json["event_action"] for post in office.hook.posts])
    assert events == [[], ["trigger"], ["trigger", "resolve"]]
    assert len({post.json["dedup_key"] for post in office.hook.posts}) == 1
    assert "deliver to ops@example.com" in office.hook.posts[0].json["payload"]["summary"]
    assert len(office.mailbox.mails) == 2


def test_a_full_mailbox_does_not_hide_that_others_have_begun_to_fail(office):
    for name in ("full", "ops"):
        office.mailbox.refused[f"{name}@example.com"] = "452 4.2.2 Mailbox full"
        office.owe(office.save(alert(name)), channel="mail", recipients=(f"{name}@example.com",))
        for channel in ("mail", "mail", "mail", "hook"):
            office.deliver(channel, after=300)
    summaries = [post.json["commonAnnotations"]["summary"] for post in office.hook.posts]
    assert ["ops@example.com" in each for each in summaries] == [False, True]


def test_alertmanager_is_not_left_to_forget_an_outage(office):
    office.add(hook={"type": "alertmanager", "url": office.hook.url})
    office.mailbox.stop()
    office.owe(office.save(alert()), channel="mail", recipients=("ops@example.com",))
    for name in ("mail", "mail", "hook"):
        office.deliver(name, after=300)
    office.worker().resend()
    first, again = (post.json[0] for post in office.hook.posts)
    assert (again["labels"], again["startsAt"]) == (first["labels"], first["startsAt"])


def test_the_end_of_an_outage_is_told_though_the_process_stopped_before_it_could(office):
    office.owe(office.save(alert()))
    office.hook.throttle(HOUR)
    office.deliver()
    with office.database.writing() as connection:
        outbox.record(connection, outbox.waiting(connection, "hook")[0], "sent", "", office.clock())
    for name in ("hook", "mail"):
        office.deliver(name)
    assert "delivers again" in told(office.mailbox.mails[1])
    with office.database.reading() as connection:
        assert outages.reported(connection) == {}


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


def test_two_refusing_channels_do_not_report_to_each_other_for_ever(office):
    office.owe(office.save(alert()))
    office.hook.usual, office.mailbox.refused = Answer(410), {"ops@example.com": "550 Unknown"}
    for name in ("hook", "mail", "hook"):
        office.deliver(name, after=300)
    with office.database.reading() as connection:
        assert outbox.channels_with_work(connection) == set()
    assert len(office.hook.attempts) == 1


def test_a_notice_for_a_removed_channel_is_reported(office):
    office.owe(office.save(alert()), channel="old")
    office.deliver("old")
    office.deliver()
    assert (
        "removed from the configuration" in office.hook.posts[0].json["alerts"][0]["annotations"]["summary"]
    )


def test_a_channel_has_one_sender(office):
    office.owe(office.save(alert()))
    with Leases(office.database, office.clock, "another replica").claim("channel hook"):
        assert office.deliver() is False
    assert office.hook.attempts == []


def test_resending_repeats_only_what_the_channel_has_been_told(office):
    told = (Destination("hook"),)
    office.save(alert("told", told=told))
    office.save(alert("silenced from the start"))
    office.save(ended(alert("over", told=told)))
    office.owe(office.save(alert("on its way", told=told)))
    worker = office.worker()
    worker.resend()
    assert office.heard() == [("told", "firing")]


def test_alertmanagers_replicas_hear_a_late_end_again_unless_the_alert_is_back(office):
    told = (Destination("hook"),)
    office.configure(type="alertmanager", url=[office.hook.url, office.hook.url])
    for queue in ("over", "back"):
        office.save(ended(alert(queue, told=told)))
    office.save(alert("back", told=told))
    resent = []
    for wait in (960, 900):
        office.clock.advance(wait)
        office.hook.posts.clear()
        office.worker().resend()
        resent.append(sorted(each["labels"]["queue"] for post in office.hook.posts for each in post.json))
    assert resent == [["back", "back", "over", "over"], ["back", "back"]]
