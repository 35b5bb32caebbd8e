"""What machines hear, and people with `digest: off`: each alert by itself."""

from dataclasses import replace
from itertools import count
from typing import NamedTuple

import pytest

from monitor.alerts.alert import Cause, Diagnosis
from monitor.config.channels import EmailSettings, WebhookSettings
from monitor.config.settings import Settings
from monitor.incidents.composing import compose, gathered
from monitor.incidents.grouping import group
from monitor.incidents.news import Told
from monitor.incidents.notice import Destination, Offer
from monitor.incidents.routing import route
from monitor.incidents.telling import Receipts, Teller
from monitor.rules.rule import Rule
from tests.support import records
from tests.support.records import notice
from tests.support.simulator import NOW

MAIL = EmailSettings(host="127.0.0.1", sender="monitor@example.com", to=["ops@example.com"])
HOOK = WebhookSettings(url="http://127.0.0.1/hook")
TO_OPS, TO_HOOK = Destination("mail", "ops@example.com"), Destination("hook")
DELAYED, STALLED = Rule(name="queue_delayed", repeat=3600), Rule(name="queue_stalled", severity="critical")
KNOWN = {1: {TO_HOOK: Told(at=NOW)}}


def alert(queue="default", **fields):
    return records.alert(queue, **{"id": 1, "watches": ("oldest_wait",)} | fields)


def stalled(queue="default"):
    return alert(queue, id=2, rule="queue_stalled", severity="critical")


class Outcome(NamedTuple):
    owed: dict  # the reason, by the alert's id and the destination
    held: dict
    told: dict
    notices: list


def tell(
    *alerts, told=None, after=0, quiet=(), rules=(DELAYED, STALLED), channels=None, waits=(), offers=None
):
    settings = Settings.model_validate({"channels": channels or {"hook": HOOK}, "digest": "off"})
    teller = Teller(
        alerts={each.id: each for each in alerts},
        told={key: dict(own) for key, own in (told or {}).items()},
        rules={rule.name: rule for rule in rules},
        settings=settings,
        receipts=Receipts(
            {name: each.target for name, each in settings.channels.items()}, waits, offers or {}
        ),
        why_quiet=lambda each: "silence 1" * (each.id in quiet),
        slot=NOW + after,
    )
    for incident in group([], alerts, NOW + after, count(1)):
        teller.tell(incident)
    return Outcome(
        {(each.alerts[0].id, each.destination): each.news.reason for each in teller.owed},
        {key: each.held for key, each in teller.alerts.items() if each.held},
        teller.told,
        compose(teller.owed, settings, NOW),
    )


def ended(firing):
    return replace(firing, state="resolved", resolved_at=NOW + 900)


def caused(firing, kind, event=None):
    return replace(firing, diagnosis=Diagnosis(cause=Cause(kind=kind, event=event, text="", mend="")))


def test_a_firing_alert_is_announced_once_and_a_pending_one_never():
    first = tell(alert())
    assert first.owed == {(1, TO_HOOK): "firing"}
    assert tell(alert(), told=first.told, after=900).owed == {}
    assert tell(alert(state="pending")).owed == {}


def test_reminders_come_after_the_rules_repeat_and_stop_at_a_reset():
    assert tell(alert(), told=KNOWN, after=3599).owed == {}
    reminded = tell(alert(), told=KNOWN, after=3600)
    assert reminded.owed == {(1, TO_HOOK): "reminder"}
    assert tell(alert(), told=reminded.told, after=4500).owed == {}
    assert tell(alert(reset_at=NOW), told=KNOWN, after=3600).owed == {}


def test_an_alert_that_doubles_is_no_news():
    first = tell(alert(at_peak={"oldest_wait": 400}))
    assert tell(alert(values={"oldest_wait": 4000}), told=first.told, after=3600).owed == {
        (1, TO_HOOK): "reminder"
    }


def test_no_reminder_piles_up_behind_a_notice_that_still_waits():
    skipped = tell(alert(), told=KNOWN, after=3600, waits={(TO_HOOK, 1)})
    assert skipped.owed == {}
    assert tell(alert(), told=skipped.told, after=4500).owed == {}, (
        "nor does one follow hard on the late notice"
    )


def test_a_new_cause_is_announced_despite_a_reset_but_only_once():
    flood = tell(caused(alert(reset_at=NOW), "flood", "a.b"), told=KNOWN)
    slow = tell(caused(alert(), "slow_handler", "a.b"), told=flood.told)
    assert flood.owed == slow.owed == {(1, TO_HOOK): "new_cause"}
    assert tell(caused(alert(), "flood", "a.b"), told=slow.told).owed == {}


def test_an_alert_that_outlasts_its_silence_is_announced_and_one_that_does_not_is_never_mentioned():
    silenced = tell(alert(), quiet=[1])
    assert silenced[:2] == ({}, {1: "silence 1"})
    assert tell(alert(held="silence 1"), told=silenced.told, after=900)[:2] == ({(1, TO_HOOK): "firing"}, {})
    assert tell(ended(alert()), told=silenced.told).owed == {}


def test_whoever_was_told_hears_the_end_whatever_has_changed():
    last = tell(ended(alert()), told=KNOWN, quiet=[1], rules=(), channels={"mail": MAIL})
    assert (last.owed, last.told) == ({(1, TO_HOOK): "resolved"}, {1: {}})


def test_a_channel_added_later_is_told_and_the_others_not_again():
    assert tell(alert(), told=KNOWN, channels={"hook": HOOK, "mail": MAIL}).owed == {(1, TO_OPS): "firing"}


def test_stalled_holds_back_delayed_for_its_own_queue_until_it_ends():
    first = tell(stalled(), alert(), alert("flow_engine", id=3))
    assert (set(first.owed), first.held) == (
        {(2, TO_HOOK), (3, TO_HOOK)},
        {1: "queue_stalled is firing for this queue"},
    )
    assert tell(ended(stalled()), alert(), told=first.told).owed == {
        (1, TO_HOOK): "firing",
        (2, TO_HOOK): "resolved",
    }


def test_stalled_holds_nothing_back_from_those_who_do_not_hear_of_it():
    rules, channels = (DELAYED, replace(STALLED, notify=("hook",))), {"hook": HOOK, "mail": MAIL}
    assert set(tell(stalled(), alert(), rules=rules, channels=channels).owed) == {(2, TO_HOOK), (1, TO_OPS)}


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


HR = {"hr": {"match": {"event": "hr.*"}}, "ops": {"exclude": {"event": "hr.*", "severity": "warning"}}}


def blaming(*events, **fields):
    causes = [
        Cause(kind="flood" if each else "no_processor", event=each, text="", mend="") for each in events
    ]
    return alert(diagnosis=Diagnosis().with_causes(causes), **fields)


@pytest.mark.parametrize(
    ("about", "filters", "reached"),
    [
        (alert(), HR, "ops"),
        (alert(labels={"queue": "default", "event": "HR.case"}), HR, "hr"),
        (blaming("hr.case"), HR, "hr"),
        (blaming("hr.case", severity="critical"), HR, "hr ops"),
        (blaming("other", "hr.case"), HR, "hr ops"),
        (blaming("hr.case", None), HR, "hr ops"),
        (blaming("hr.case"), {"ops": HR["ops"], "it": {"match": {"event": "it.*"}}}, "ops"),
        (alert("mail"), {"a": {"match": {"queue": "ma*, flow"}}, "b": {"match": {"Rule": "*stalled"}}}, "a"),
        (alert(), {"a": {"match": {"team": "*"}}, "b": {"exclude": {"team": "*"}}}, "b"),
    ],
)
def test_an_alert_goes_to_its_owners_and_is_never_lost_to_exclusions(about, filters, reached):
    channels = {name: WebhookSettings(url="http://127.0.0.1/", **keys) for name, keys in filters.items()}
    assert [each.channel for each in route(about, DELAYED, channels)] == reached.split()


def test_a_storm_is_one_message_for_people_and_splits_for_machines_with_nothing_dropped():
    storm = [alert(f"queue{number}", id=number) for number in range(1, 501)]
    notices = tell(*storm, channels={"mail": MAIL, "hook": HOOK}).notices
    assert [len(each.alerts) for each in notices if each.channel == "mail"] == [500]
    pieces = [each.alerts for each in notices if each.channel == "hook"]
    assert max(map(len, pieces)) == HOOK.alerts_per_notice
    assert [each.id for piece in pieces for each in piece] == list(range(1, 501))
    assert len({each.id for each in notices}) == len(notices)


def test_a_watcher_gets_only_the_alerts_watched_and_equal_messages_are_shared():
    channels = {"mail": MAIL.model_copy(update={"to": ("a@example.com", "b@example.com")})}
    rules = (DELAYED, replace(STALLED, watch_list=("dba@example.com",)))
    notices = tell(alert(), stalled("other"), rules=rules, channels=channels).notices
    assert {each.recipients: [one.id for one in each.alerts] for each in notices} == {
        ("a@example.com", "b@example.com"): [2, 1],
        ("dba@example.com",): [2],
    }


def test_what_fires_goes_before_what_resolved():
    notices = tell(ended(alert()), alert("other", id=2), told=KNOWN).notices
    assert [each.reason for each in notices] == ["firing", "resolved"]


def test_whoever_refused_the_firing_is_offered_it_again_in_place_of_a_reminder():
    refused = [Offer(TO_HOOK, HOOK.target, taken=False)]
    assert tell(alert(), told=KNOWN, after=900, offers={1: refused}).owed == {}
    assert tell(alert(), told=KNOWN, after=3600, offers={1: refused}).owed == {(1, TO_HOOK): "firing"}
    taken_later = [*refused, Offer(TO_HOOK, HOOK.target, taken=True)]
    assert tell(alert(), told=KNOWN, after=3600, offers={1: taken_later}).owed == {(1, TO_HOOK): "reminder"}


@pytest.mark.parametrize(("told", "owed"), [({}, {(1, TO_HOOK): "firing"}), ({2: KNOWN[1]}, {})])
def test_a_silenced_stall_holds_back_the_delay_only_from_those_who_heard_of_it(told, owed):
    assert tell(alert(), stalled(), told=told, quiet=[2]).owed == owed


def test_like_notices_of_several_instances_are_joined_without_reordering_any_instance():
    def of(instance, state):
        return notice(alert(instance=instance, rule="instance_unreadable", state=state), instance=instance)

    joined = gathered([of("a", "resolved"), of("b", "firing"), of("c", "firing"), of("b", "resolved")])
    told = [(each.reason, [one.instance for one in each.alerts]) for each in joined]
    assert told == [("resolved", ["a"]), ("firing", ["b", "c"]), ("resolved", ["b"])]
