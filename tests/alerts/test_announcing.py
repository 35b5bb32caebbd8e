from dataclasses import replace

import pytest

from monitor.alerts.alert import Cause, Destination, Diagnosis
from monitor.alerts.announcing import announce
from monitor.alerts.composing import compose, gathered
from monitor.alerts.notice import Offer
from monitor.alerts.routing import route
from monitor.config.channels import EmailSettings, WebhookSettings
from monitor.rules.rule import Rule
from tests.support.records import alert, notice
from tests.support.simulator import NOW

MAIL = EmailSettings(host="127.0.0.1", sender="monitor@example.com", to=["ops@example.com"])
HOOK = WebhookSettings(url="http://127.0.0.1/hook")
TO_OPS, TO_HOOK = Destination("mail", "ops@example.com"), Destination("hook")
DELAYED, STALLED = Rule(name="queue_delayed", repeat=3600), Rule(name="queue_stalled", severity="critical")


def tell(*alerts, after=0, quiet="", rules=(DELAYED, STALLED), channels=None, **options):
    return announce(
        alerts,
        rules={rule.name: rule for rule in rules},
        channels=channels or {"hook": HOOK},
        slot=NOW + after,
        why_quiet=lambda _: quiet,
        **options,
    )


@pytest.fixture
def told():
    return tell(alert(id=1))[0].alert


def ended(firing):
    return replace(firing, state="resolved", resolved_at=NOW + 900)


def caused(firing, kind, event=None):
    return replace(firing, diagnosis=Diagnosis(cause=Cause(kind=kind, event=event, text="", mend="")))


def test_a_firing_alert_is_announced_once_and_a_pending_one_never(told):
    assert tell(alert())[0].owed == {TO_HOOK: "firing"}
    assert tell(told, after=900)[0].owed == {}
    assert tell(alert(state="pending"))[0].owed == {}


def test_reminders_come_after_the_rules_repeat_and_stop_at_a_reset(told):
    assert tell(told, after=3599)[0].owed == {}
    [reminded] = tell(told, after=3600)
    assert reminded.owed == {TO_HOOK: "reminder"}
    assert tell(reminded.alert, after=4500)[0].owed == {}
    assert tell(replace(told, reset_at=NOW), after=3600)[0].owed == {}


def test_no_reminder_piles_up_behind_a_notice_that_still_waits(told):
    [skipped] = tell(told, after=3600, undelivered={(TO_HOOK, 1)})
    assert skipped.owed == {}
    assert tell(skipped.alert, after=4500)[0].owed == {}, "nor does one follow hard on the late notice"


def test_a_new_cause_is_announced_despite_a_reset_but_only_once(told):
    [flood] = tell(caused(replace(told, reset_at=NOW), "flood", "a.b"))
    [slow] = tell(caused(flood.alert, "slow_handler", "a.b"))
    assert flood.owed == slow.owed == {TO_HOOK: "new_cause"}
    assert tell(caused(slow.alert, "flood", "a.b"))[0].owed == {}


def test_an_alert_that_outlasts_its_silence_is_announced_and_one_that_does_not_is_never_mentioned():
    [held] = tell(alert(), quiet="silence 1")
    assert (held.owed, held.alert.held) == ({}, "silence 1")
    [later] = tell(held.alert, after=900)
    assert (later.owed, later.alert.held) == ({TO_HOOK: "firing"}, "")
    assert tell(ended(held.alert))[0].owed == {}


def test_whoever_was_told_hears_the_end_whatever_has_changed(told):
    assert tell(ended(told), quiet="silence 1", rules=(), channels={"mail": MAIL})[0].owed == {
        TO_HOOK: "resolved"
    }


def test_a_channel_added_later_is_told_and_the_others_not_again(told):
    assert tell(told, channels={"hook": HOOK, "mail": MAIL})[0].owed == {TO_OPS: "firing"}


def test_stalled_holds_back_delayed_for_its_own_queue_until_it_ends():
    stalled = alert(rule="queue_stalled", severity="critical")
    _, same, other = tell(stalled, alert(), alert("flow_engine"))
    assert (same.owed, same.alert.held) == ({}, "queue_stalled is firing for this queue")
    assert other.owed == {TO_HOOK: "firing"}
    assert tell(ended(stalled), same.alert)[1].owed == {TO_HOOK: "firing"}


def test_stalled_holds_nothing_back_from_those_who_do_not_hear_of_it():
    _, delayed = tell(
        alert(rule="queue_stalled", severity="critical"),
        alert(),
        rules=(DELAYED, replace(STALLED, notify=("hook",))),
        channels={"hook": HOOK, "mail": MAIL},
    )
    assert delayed.owed == {TO_OPS: "firing"}


@pytest.mark.parametrize(
    ("limit", "reached"),
    [
        ({"instances": ("prod",)}, True),
        ({"instances": ("dev",)}, False),
        ({"min_severity": "warning"}, True),
        ({"min_severity": "critical"}, False),
    ],
)
def test_a_channel_takes_only_its_instances_and_severities(limit, reached):
    assert route(alert(), DELAYED, {"hook": HOOK.model_copy(update=limit)}) == [TO_HOOK] * reached


def test_a_watch_list_is_mailed_beside_the_recipients_and_nobody_twice():
    rule = replace(DELAYED, watch_list=("OPS@example.com", "dba@example.com"))
    assert route(alert(), rule, {"mail": MAIL}) == [TO_OPS, ("mail", "dba@example.com")]


def test_a_watch_list_is_mailed_though_the_rule_notifies_only_another_channel():
    rule = replace(DELAYED, notify=("hook",), watch_list=("dba@example.com",))
    assert route(alert(), rule, {"mail": MAIL, "hook": HOOK}) == [TO_HOOK, ("mail", "dba@example.com")]


def test_a_storm_is_one_message_for_people_and_splits_for_machines_with_nothing_dropped():
    channels = {"mail": MAIL, "hook": HOOK}
    storm = [alert(f"queue{number}", id=number) for number in range(1, 501)]
    notices = compose(tell(*storm, channels=channels), channels, NOW)
    assert [len(each.alerts) for each in notices if each.channel == "mail"] == [500]
    pieces = [each.alerts for each in notices if each.channel == "hook"]
    assert max(map(len, pieces)) == HOOK.alerts_per_notice
    assert [each.id for piece in pieces for each in piece] == list(range(1, 501))
    assert len({each.id for each in notices}) == len(notices)


def test_a_watcher_gets_only_the_alerts_watched_and_equal_messages_are_shared():
    channels = {"mail": MAIL.model_copy(update={"to": ("a@example.com", "b@example.com")})}
    rules = (DELAYED, replace(STALLED, watch_list=("dba@example.com",)))
    alerts = (alert(id=1), alert("other", id=2, rule="queue_stalled", severity="critical"))
    notices = compose(tell(*alerts, rules=rules, channels=channels), channels, NOW)
    assert {each.recipients: [one.id for one in each.alerts] for each in notices} == {
        ("a@example.com", "b@example.com"): [2, 1],
        ("dba@example.com",): [2],
    }


def test_what_fires_goes_before_what_resolved(told):
    notices = compose(tell(ended(told), alert("other", id=2)), {"hook": HOOK}, NOW)
    assert [each.reason for each in notices] == ["firing", "resolved"]


def test_whoever_refused_the_firing_is_offered_it_again_in_place_of_a_reminder(told):
    refused = [Offer(TO_HOOK, HOOK.target, taken=False)]
    assert tell(told, after=900, offers={told.id: refused})[0].owed == {}
    assert tell(told, after=3600, offers={told.id: refused})[0].owed == {TO_HOOK: "firing"}
    taken_later = [*refused, Offer(TO_HOOK, HOOK.target, taken=True)]
    assert tell(told, after=3600, offers={told.id: taken_later})[0].owed == {TO_HOOK: "reminder"}


@pytest.mark.parametrize(("heard", "owed"), [((), {TO_HOOK: "firing"}), ((TO_HOOK,), {})])
def test_a_silenced_stall_holds_back_the_delay_only_from_those_who_heard_of_it(heard, owed):
    delayed, _ = announce(
        [alert(), alert(rule="queue_stalled", severity="critical", told=heard)],
        rules={rule.name: rule for rule in (DELAYED, STALLED)},
        channels={"hook": HOOK},
        slot=NOW,
        why_quiet=lambda each: "silence 1" * (each.rule == "queue_stalled"),
    )
    assert delayed.owed == owed


def test_an_alert_that_was_mailed_before_threads_existed_keeps_its_thread_its_reminders_and_its_end():
    old = caused(alert(id=1, told=(TO_OPS,), told_causes=("flood a.b",), notified_at=NOW), "flood", "a.b")
    people = {"channels": {"mail": MAIL}, "digest": True}
    [adopted] = tell(old, after=900, **people)
    assert (adopted.owed, adopted.alert.thread.key) == ({}, f"sysevent-{old.fingerprint}-{NOW:.0f}")
    assert tell(adopted.alert, after=3600, **people)[0].owed == {TO_OPS: "reminder"}
    assert tell(ended(old), after=900, **people)[0].owed == {TO_OPS: "resolved"}


def test_like_notices_of_several_instances_are_joined_without_reordering_any_instance():
    def of(instance, state):
        return notice(alert(instance=instance, state=state), instance=instance)

    joined = gathered([of("a", "resolved"), of("b", "firing"), of("c", "firing"), of("b", "resolved")])
    told = [(each.reason, [one.instance for one in each.alerts]) for each in joined]
    assert told == [("resolved", ["a"]), ("firing", ["b", "c"]), ("resolved", ["b"])]
