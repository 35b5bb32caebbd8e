from tests.support.notices import channel, notice, stalled
from tests.support.simulator import NOW

KEY = "0123456789abcdef0123456789abcdef"


def events(receiver, *notices):
    out = channel({"type": "pagerduty", "url": receiver.url, "routing_key": KEY})
    for each in notices:
        out.send(each, [""])
    return [post.json for post in receiver.posts]


def test_one_key_follows_an_alert_to_its_end_and_a_recurrence_has_another(receiver):
    again = notice("firing", stalled(fired_at=NOW + 9000))
    trigger, cause, resolve, recurrence = events(
        receiver, notice(), notice("new_cause"), notice("resolved"), again
    )
    assert resolve == {"event_action": "resolve", "routing_key": KEY, "dedup_key": trigger["dedup_key"]}
    assert cause["dedup_key"] == trigger["dedup_key"] != recurrence["dedup_key"]
    assert (trigger["event_action"], trigger["routing_key"]) == ("trigger", KEY)
    wanted = {"source": "prod", "severity": "critical", "component": "default", "class": "queue_stalled"}
    assert trigger["payload"].items() >= wanted.items()


def test_a_reminder_cannot_reopen_an_incident(receiver):
    assert events(receiver, notice("reminder")) == []


def test_reports_do_not_hide_each_other(receiver):
    first, second = events(receiver, notice("report"), notice("report"))
    assert first["dedup_key"] != second["dedup_key"]


def test_the_summary_is_cut_to_fit(receiver):
    (trigger,) = events(receiver, notice("firing", stalled(summary="a" * 5000)))
    assert len(trigger["payload"]["summary"]) == 1024
