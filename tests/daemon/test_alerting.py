"""Alerts from check to check: outages, quiet, reminders, reloads, evidence and retention."""

from dataclasses import replace

import pytest

from monitor.daemon.reloading import Reloader
from monitor.incidents.silences import Silence
from monitor.service.runtime import load_setup
from monitor.servicenow.collect.reader import MOST_REQUESTS
from monitor.store import alerts, outbox, silences
from monitor.store.errors import StoreError
from tests.support.daemon import instance_at
from tests.support.receivers import Answer
from tests.support.simulator import NOW, event
from tests.support.watch import PILED_UP, SLOT

pytestmark = pytest.mark.slow

FIRING, RESOLVED = ("piled_up", "firing"), ("piled_up", "resolved")
HOUR, DAY = 3600, 86400


def write(watch, change, *arguments):
    with watch.runtime.database.writing() as connection:
        return change(connection, *arguments)


def silence(watch, seconds):
    quiet = Silence(matchers={"queue": ["def*"]}, starts_at=NOW, ends_at=NOW + seconds, comment="Upgrade")
    write(watch, silences.add, quiet)


def asks_for_evidence(request):
    return "ORDERBYDESCprocessing_duration" in request.query


@pytest.mark.parametrize("reply", ["bad_gateway", "hibernating"])
def test_an_outage_is_one_alert_and_leaves_the_others_as_they_were(watch, reply):
    watch.pile_up()
    watch.turn()
    [before] = watch.alerts()
    watch.drain()
    watch.break_down(reply)
    for wait in (SLOT, 100, 100):
        watch.turn(wait)
    assert watch.heard() == [FIRING], "retries within one slot are not two slots"
    for _ in range(4):
        watch.turn(SLOT)
    assert watch.heard() == [FIRING, ("instance_unreadable", "firing")]
    assert watch.alerts()[0] == before

    watch.instance.faults.clear()
    watch.turn(SLOT)
    assert sorted(watch.heard()[2:]) == [("instance_unreadable", "resolved"), RESOLVED]
    assert [each.state for each in watch.alerts()] == ["resolved"] * 2


def test_a_bug_in_the_read_raises_the_same_alert_as_an_outage(watch, monkeypatch):
    monkeypatch.setattr("monitor.daemon.checking.read_snapshot", lambda *_: 1 / 0)
    watch.turn()
    watch.turn(SLOT)
    assert watch.heard() == [("instance_unreadable", "firing")]


def test_an_alert_that_outlasts_its_silence_is_then_announced_and_the_suppression_is_on_record(watch):
    silence(watch, 2 * SLOT)
    watch.pile_up()
    watch.turn()
    watch.turn(SLOT)
    [alert] = watch.alerts()
    assert (alert.state, watch.heard()) == ("firing", [])
    watch.turn(SLOT)
    assert watch.heard() == [FIRING]
    assert watch.read(alerts.suppressions_of, alert.id) == [(NOW, "silence 1 (Upgrade)")]


@pytest.mark.parametrize("told", [True, False])
def test_under_a_silence_the_end_goes_to_those_who_heard_the_start(watch, told):
    watch.pile_up()
    if told:
        watch.turn()
    silence(watch, DAY)
    watch.turn(SLOT)
    watch.drain()
    watch.turn(SLOT)
    assert watch.heard() == [FIRING, RESOLVED] * told


def test_a_maintenance_window_holds_notices_until_it_closes(watch):
    watch.configure(
        maintenance=[{"name": "patch", "start": "20:00", "end": "21:15", "timezone": "Asia/Tokyo"}]
    )
    watch.pile_up()
    watch.turn()
    assert (watch.alerts()[0].held, watch.heard()) == ("maintenance window (patch)", [])
    watch.turn(SLOT)
    assert watch.heard() == [FIRING]


def test_reminders_come_until_a_reset_and_the_end_comes_all_the_same(watch):
    watch.configure([PILED_UP | {"repeat": "1h", "by": []}])
    watch.pile_up()
    counts = []
    for wait in (0, HOUR - SLOT, SLOT, SLOT):
        watch.turn(wait)
        counts.append(len(watch.heard()))
    assert counts == [1, 1, 2, 2]
    write(watch, alerts.reset, watch.alerts()[0].id, watch.clock())
    watch.turn(2 * HOUR)
    watch.drain()
    watch.turn(SLOT)
    assert watch.heard() == [FIRING, FIRING, RESOLVED]


def test_a_long_outage_of_the_receiver_piles_up_no_reminders(watch):
    watch.configure([PILED_UP | {"repeat": "1h", "by": []}])
    watch.hook.stop()
    watch.pile_up()
    for _ in range(4):
        watch.turn(HOUR)
    watch.drain()
    watch.turn(HOUR)
    watch.hook.start()
    watch.turn(SLOT)
    assert watch.heard() == [FIRING, RESOLVED]


def test_what_is_past_retention_is_forgotten_but_an_open_alert_is_not(watch):
    watch.configure([PILED_UP | {"repeat": "30d"}], retention={"snapshots": "30min", "alerts": "1h"})
    watch.pile_up("short")
    watch.pile_up("long")
    watch.turn()
    [short] = [each for each in watch.alerts() if each.labels["queue"] == "short"]
    watch.instance.delete("sysevent", queue="short")
    for _ in range(5):
        watch.turn(SLOT)
    assert len(watch.alerts()) == 2
    watch.turn(SLOT)
    assert [each.labels["queue"] for each in watch.alerts()] == ["long"]
    assert list(watch.slots()) == [4 * SLOT, 5 * SLOT, 6 * SLOT]
    assert watch.read(alerts.events_of, short.id) is None


def test_the_alerts_of_a_removed_instance_end_with_that_reason(watch):
    watch.pile_up()
    watch.turn()
    watch.drain()
    watch.configure(instances={"other": instance_at(watch.url)})
    watch.turn()
    assert watch.heard() == [FIRING, RESOLVED]
    assert watch.alerts()[0].resolution == "the instance was removed"


@pytest.mark.parametrize("lacking", ["rule", "instance"])
def test_a_replica_with_older_files_retires_nothing(watch, lacking):
    watch.write(**{"rules": []} if lacking == "rule" else {"instances": {"other": instance_at(watch.url)}})
    older = watch.replica("older")
    watch.configure()
    watch.pile_up()
    watch.turn()
    watch.turn(SLOT, crank=older)
    assert watch.alerts()[0].state == "firing"
    older.runtime.replace_setup(replace(older.runtime.setup))
    older.upkeep.declare()  # now its files are the last loaded
    watch.turn(SLOT, crank=older)
    assert watch.alerts()[0].resolution == f"the {lacking} was removed"


def test_a_replica_with_older_files_leaves_a_new_channels_notices_alone(watch):
    watch.write(channels={})
    older = watch.replica("older")
    watch.configure()
    watch.pile_up()
    watch.crank.checker.check("prod")
    watch.turn(crank=older)
    assert [each.outcome for each in watch.read(outbox.attempts_of, [1])] == ["waiting"]


def test_evidence_is_kept_once_for_each_alert_and_within_the_budget_of_a_check(watch):
    queues = [f"queue{number}" for number in range(6)]
    watch.turn()
    watch.clock.advance(SLOT)
    for queue in queues:
        watch.pile_up(queue)
        ran = event(f"{queue}.slow", state="processed", queue=queue, created=watch.clock() - 100, duration=9)
        watch.instance.insert("sysevent", [ran])
    assert max(watch.turn(wait) for wait in (0, SLOT, SLOT, SLOT)) == MOST_REQUESTS
    kept = {each.labels["queue"]: watch.read(alerts.events_of, each.id) for each in watch.alerts()}
    assert {queue: [row.name for row in kept[queue]] for queue in kept} == {q: [f"{q}.slow"] for q in queues}
    assert sum(map(asks_for_evidence, watch.instance.requests)) == len(queues)


def test_a_snapshot_its_alert_and_its_notice_are_recorded_together_or_not_at_all(watch):
    refuse = "CREATE TRIGGER refuse BEFORE INSERT ON deliveries BEGIN SELECT RAISE(ABORT, 'no room'); END"
    write(watch, lambda connection: connection.exec_driver_sql(refuse))
    watch.pile_up()
    with pytest.raises(StoreError, match="no room"):
        watch.turn()
    assert (watch.slots(), watch.alerts()) == ({}, [])

    write(watch, lambda connection: connection.exec_driver_sql("DROP TRIGGER refuse"))
    watch.turn()
    assert (watch.slots(), len(watch.alerts()), watch.heard()) == ({0: True}, 1, [FIRING])


def test_the_very_first_check_has_room_for_the_evidence_of_many_queues(watch):
    for number in range(6):
        watch.pile_up(f"queue{number}")
    assert MOST_REQUESTS < watch.turn() <= 30
    assert None not in [watch.read(alerts.events_of, each.id) for each in watch.alerts()]


@pytest.mark.parametrize(("reply", "tries"), [("cancelled_500", 1), ("bad_gateway", 3)])
def test_evidence_is_asked_for_again_only_after_a_passing_fault(watch, reply, tries):
    watch.turn()
    spoilt = watch.break_down(reply, when=asks_for_evidence)
    watch.pile_up()
    for _ in range(3):
        watch.turn(SLOT)
    assert (spoilt.hits, watch.heard()[0]) == (tries, FIRING)


def test_an_alert_does_not_end_before_it_fired_when_the_interval_grows(watch):
    watch.pile_up()
    watch.turn(SLOT)
    watch.configure(interval="1h", instances={"other": instance_at(watch.url)})
    watch.turn(60)
    ended = watch.alerts()[0]
    assert ended.resolved_at == ended.fired_at == NOW + SLOT


def test_writes_do_not_take_turns_with_the_checks(watch):
    watch.configure(channels={"desk": {"type": "servicenow"}})
    watch.pile_up()
    requests = watch.turn()
    assert (watch.instance.count("incident"), watch.runtime.client("prod").requests) == (1, requests - 2)


def send_to(watch, url, name="hook"):
    """With a rule on the whole instance, which has no cause to announce later."""
    watch.configure([PILED_UP | {"by": []}], channels={name: {"type": "webhook", "url": url}})


@pytest.mark.parametrize("checks_between", [0, 2])
def test_a_renamed_channel_hears_no_second_firing_and_gets_the_end(watch, checks_between):
    send_to(watch, watch.hook.url)
    watch.pile_up()
    watch.turn()
    send_to(watch, watch.hook.url, "renamed")
    for _ in range(checks_between):
        watch.turn(SLOT)
    watch.drain()
    watch.turn(SLOT)
    watch.turn()
    assert watch.heard() == [FIRING, RESOLVED]


@pytest.mark.parametrize("first_answer", [200, 404, 503])
@pytest.mark.parametrize("name", ["hook", "renamed"])
def test_a_new_receiver_hears_the_firing_once_whatever_the_old_one_answered(watch, first_answer, name):
    watch.hook.usual = Answer(first_answer)
    send_to(watch, watch.hook.url)
    watch.pile_up()
    watch.turn()
    watch.hook.usual = Answer()
    watch.hook.posts.clear()
    send_to(watch, f"{watch.hook.url}/new", name)
    for wait in (5, SLOT, SLOT):
        watch.turn(wait)
    assert watch.heard().count(FIRING) == 1


def test_a_new_password_is_no_new_receiver(watch):
    send_to(watch, watch.hook.url)
    watch.pile_up()
    watch.turn()
    send_to(watch, watch.hook.url.replace("//", "//me:new@"))
    watch.turn(SLOT)
    assert watch.heard() == [FIRING]


def test_a_reload_warns_once_of_a_rule_that_can_never_fire(watch, caplog):
    for _ in range(2):
        watch.write([PILED_UP | {"match": {"queue": "a"}, "exclude": {"queue": "a"}}])
        assert Reloader(watch.runtime, lambda: load_setup(watch.config), 0).reload()
    assert caplog.text.count("can never fire") == 1


def test_people_are_told_once_rules_have_gone_unjudged_for_half_an_hour(watch):
    def add_too_many():
        done = event(state="processed", created=watch.clock() + SLOT - 60)
        watch.instance.insert("sysevent", [done] * 10_100)

    watch.instance.switches.stats_refused = {"*"}
    watch.instance.switches.query_range = {"sysevent.processing_duration": "dropped"}
    heard = []
    for _ in range(3):
        add_too_many()
        watch.turn(SLOT)
        heard.append(watch.heard())
    assert heard == [[], [], [("rule_broken", "firing")]]
    assert "event_slow cannot be judged on prod. There were too many events" in watch.alerts()[0].summary
    watch.turn(SLOT)
    assert watch.heard()[1:] == [("rule_broken", "resolved")]
