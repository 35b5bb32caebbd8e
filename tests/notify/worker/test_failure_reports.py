"""What the other channels are told when one fails."""

from dataclasses import replace

import pytest

from monitor.store import outages, outbox
from tests.support.office import HOUR, ended
from tests.support.receivers import Answer
from tests.support.records import alert

pytestmark = pytest.mark.slow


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
        assert outages.told_of(connection) == {}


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
