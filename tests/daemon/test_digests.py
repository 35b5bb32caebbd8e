"""Digests and threads through the daemon: restarts, replicas, backfills and many instances."""

import pytest

from monitor.model.measures import Tally
from monitor.model.snapshot import Snapshot
from monitor.store import alerts, outbox, state
from monitor.store.checks import SNAPSHOT
from monitor.store.tables import snapshots
from tests.support.daemon import instance_at
from tests.support.notices import texts_in
from tests.support.receivers import Mailbox, Receiver
from tests.support.simulator import NOW, event
from tests.support.watch import PILED_UP, SLOT

pytestmark = pytest.mark.slow

HOUR, DAY = 3600, 86400
RULE = PILED_UP | {"digest": True}


@pytest.fixture
def mailbox():
    with Mailbox() as mailbox:
        yield mailbox


def tags(mailbox):
    return [mail.subject.split("]")[0][1:] for mail in mailbox.mails]


def backfill(watch, record=None):
    """Three days on which the default queue piled up at this hour."""
    with watch.runtime.database.writing() as connection:
        for slot in (NOW - ago * DAY + after for ago in (1, 2, 3) for after in (0, SLOT)):
            tally = Tally(backlog=int(slot % DAY == NOW % DAY))
            snapshot = Snapshot(time=slot, window=SLOT, events={"default": {"piled": tally}})
            row = {"instance": "prod", "slot": slot, "record": record or SNAPSHOT.pack(snapshot)}
            connection.execute(snapshots.insert(), row)
        state.ask_to_relearn(connection, "prod")


def test_after_a_backfill_a_warning_is_usual_and_each_channel_gets_one_digest_at_its_hour(watch, mailbox):
    with Receiver() as chat:
        channels = {
            "mail": mailbox.settings(to=["a@example.com", "b@example.com"]),
            "slack": {"type": "slack", "url": chat.url, "timezone": "Asia/Tokyo"},
            "teams": {"type": "teams", "url": chat.url, "timezone": "Asia/Tokyo"},
            "hook": {"type": "webhook", "url": watch.hook.url},
        }
        watch.configure([RULE], channels=channels)
        backfill(watch)
        watch.pile_up()
        watch.turn()
        assert watch.read(alerts.suppressions_of, 1)[0][1].endswith("on 3 of the last 7 days.")
        watch.drain()
        watch.turn(SLOT)
        assert (len(watch.heard()), mailbox.mails, chat.posts) == (2, [], [])

        counts = []
        for hour in (23.75, 24, 24, 32.75, 33, 33, 57):  # each time a new process, as a replica or a restart
            watch.turn(NOW // DAY * DAY + hour * HOUR - watch.clock(), crank=watch.replica(f"{len(counts)}"))
            counts.append((len(chat.posts), len(mailbox.mails)))
        assert counts == [(0, 0), (2, 0), (2, 0), (2, 0), (2, 1), (2, 1), (2, 1)]
        assert all("21:00 JST" in " ".join(texts_in(post.json)) for post in chat.posts)
    [mail] = mailbox.mails
    assert (mail.subject, len(mail.recipients)) == ("[DIGEST] prod: 1 usual warning", 2)


def test_a_damaged_old_snapshot_holds_up_no_alert(watch, mailbox):
    watch.configure([RULE], channels={"mail": mailbox.settings()})
    watch.turn()
    backfill(watch, b"\1damaged")
    watch.pile_up()
    watch.turn(SLOT)
    assert tags(mailbox) == ["WARNING"]


@pytest.mark.parametrize(("before", "after"), [("09:00", "09:00"), ("off", "09:00"), ("09:00", "off")])
def test_a_thread_outlasts_a_restart_and_a_change_of_the_digest(watch, mailbox, before, after):
    rules = [RULE, {"name": "grave", "severity": "critical", "when": "backlog > 1", "digest": True}]
    watch.configure(rules, channels={"mail": mailbox.settings()}, digest=before)
    watch.pile_up()
    watch.turn()
    watch.instance.insert("sysevent", [event("more", created=watch.clock())])
    watch.turn(SLOT)
    watch.instance.delete("sysevent", name="more")
    watch.turn(SLOT)
    watch.write(rules, channels={"mail": mailbox.settings()}, digest=after)
    restarted = watch.replica("us")
    watch.drain()
    watch.turn(SLOT, crank=restarted)
    assert tags(mailbox) == ["WARNING", "CRITICAL", *["RESOLVED"] * (1 + (before == "off"))]
    assert all(name in " ".join(mail.text for mail in mailbox.mails[2:]) for name in ("grave", "piled_up"))
    assert len({mail.message["References"] for mail in mailbox.mails}) == 1


def test_instances_that_become_unreadable_together_are_one_thread(watch, mailbox):
    instances = {f"sn{number}": instance_at(watch.url) for number in range(7)}
    channels = {"mail": mailbox.settings(), "hook": {"type": "webhook", "url": watch.hook.url}}
    watch.configure(instances=instances, channels=channels)
    watch.break_down()
    for wait in (0, SLOT, 4 * HOUR):
        watch.turn(wait)
    watch.instance.faults.clear()
    watch.turn(SLOT)
    subjects = [f"[{tag}] 7 instances: instance_unreadable" for tag in ("CRITICAL", "REMINDER", "RESOLVED")]
    assert [mail.subject for mail in mailbox.mails] == subjects
    assert all(name in mail.text for name in instances for mail in mailbox.mails)
    assert len({mail.message["References"] for mail in mailbox.mails}) == 1
    assert len(watch.heard()) == 3 * 7


def test_an_unreadable_instance_does_not_wait_long_for_one_that_is_never_checked(watch, mailbox):
    watch.configure(
        instances={name: instance_at(watch.url) for name in ("a", "b")}, channels={"mail": mailbox.settings()}
    )
    watch.break_down()
    sent = []
    for wait in (0, SLOT, 60, 60):
        watch.clock.advance(wait)
        watch.crank.checker.check("a")
        watch.crank.dispatcher.dispatch()
        watch.crank.loop._finish_tasks()
        sent.append(len(mailbox.mails))
    assert sent == [0, 0, 0, 1]


def test_the_end_of_an_incident_does_not_overtake_a_notice_about_another_of_its_alerts(watch, mailbox):
    rules = [{"name": "one", "when": "backlog == 1"}, {"name": "two", "when": "backlog == 2"}]
    watch.configure(rules, channels={"mail": mailbox.settings()})
    for change in (watch.pile_up, watch.pile_up, watch.drain):
        change()
        watch.clock.advance(SLOT)
        watch.crank.checker.check("prod")
    with watch.runtime.database.writing() as connection:
        outbox.record(connection, outbox.waiting(connection, "mail")[0], "failed", "", 0, watch.clock() + 60)
    watch.turn()
    assert tags(mailbox) == []
    watch.turn(60)
    assert tags(mailbox) == ["WARNING", "WARNING", "RESOLVED"]


@pytest.mark.parametrize("name", ["nul\0", "キュー", "x" * 20_000, "{{ 1 }} %s <b>"], ids=range(4))
def test_no_name_keeps_an_instances_alerts_from_being_recorded_and_told(watch, mailbox, monkeypatch, name):
    tally = Tally(backlog=600, oldest_wait=400, created=600, finished=100, errors=50, idle_for=1)
    events = {queue: {name: tally} for queue in ("default", name, name.replace("\0", "?"))}
    snapshot = Snapshot(time=NOW, window=SLOT, events=events)
    monkeypatch.setattr("monitor.daemon.checking.read_snapshot", lambda *_, **__: snapshot)
    watch.configure([RULE], channels={"mail": mailbox.settings()})
    watch.turn()
    assert any("piled_up in queue default" in mail.text for mail in mailbox.mails)
