"""A stored record that cannot be decoded is logged, and costs no check, alert or notice."""

import uuid

import pytest
from sqlalchemy import select, update

from monitor.incidents.silences import Silence
from monitor.store import checks, silences, tables
from tests.support.simulator import NOW
from tests.support.watch import PILED_UP, SLOT

FIRED, RESOLVED = ("piled_up", "firing"), ("piled_up", "resolved")


def damage(watch, column, value):
    with watch.runtime.database.writing() as connection:
        assert connection.execute(update(column.table).values({column: value})).rowcount


def garbage():
    """New each time, since the same damage is logged only once."""
    return b"\1" + uuid.uuid4().bytes


@pytest.mark.parametrize(
    "column",
    [
        tables.snapshots.c.record,
        tables.checks.c.record,
        tables.alerts.c.record,
    ],
    ids=["snapshots", "the latest check", "the open alert"],
)
def test_the_checks_go_on_and_the_alert_is_told_and_resolved_once(watch, caplog, column):
    watch.configure([PILED_UP | {"by": []}])  # with no queue, no cause comes up to be told
    watch.pile_up()
    watch.turn()
    damage(watch, column, garbage())
    watch.turn(SLOT)
    assert "is damaged" in caplog.text
    watch.drain()
    watch.turn(SLOT)
    assert watch.heard() == [FIRED, RESOLVED]
    assert [alert.state for alert in watch.alerts()] == ["resolved"]
    assert watch.read(checks.latest, ["prod"])["prod"].succeeded_at == NOW + 2 * SLOT


@pytest.mark.parametrize("form", ["not JSON {}", '["{}"]', '{{"at": "{}", "logins": 1, "history": 2}}'])
def test_no_remembered_record_stops_a_check(watch, caplog, form):
    watch.configure([PILED_UP, {"name": "ecc", "table": "ecc_queue", "when": "count > 5"}])
    watch.pile_up()
    watch.turn()
    keys = watch.read(lambda connection: set(connection.scalars(select(tables.memory.c.key))))
    assert keys >= {
        "client",
        "profile",
        "pace",
        "extent",
        "waits",
        "jobs",
        "tables",
        "prod",
        "clock",
        "setup",
    }
    damage(watch, tables.memory.c.value, form.format(uuid.uuid4()))
    watch.drain()
    watch.turn(SLOT)
    assert "The stored record `waits` is damaged" in caplog.text
    assert (watch.heard(), watch.slots()) == ([FIRED, RESOLVED], {0: True, SLOT: True})


def test_a_damaged_alert_that_ends_at_once_is_still_ended_at_the_receiver(watch):
    watch.pile_up()
    watch.turn()
    damage(watch, tables.alerts.c.record, garbage())
    watch.drain()
    watch.turn(SLOT)
    fired, ended = (post.json["alerts"][0] for post in watch.hook.posts)
    assert (ended["status"], ended["fingerprint"]) == ("resolved", fired["fingerprint"])


def test_damaged_alerts_whose_labels_are_lost_end_and_fire_anew(watch):
    for agent in ("a", "b"):
        watch.instance.add("ecc_queue", agent=agent)
    watch.configure([{"name": "ecc", "table": "ecc_queue", "by": ["agent"], "when": "count > 0"}])
    watch.turn()
    damage(watch, tables.alerts.c.record, garbage())
    watch.turn(SLOT)
    assert [alert.state for alert in watch.alerts()] == ["resolved", "resolved", "firing", "firing"]
    assert [alert.labels for alert in watch.alerts()[2:]] == [{"agent": "a"}, {"agent": "b"}]


def test_a_damaged_silence_holds_nothing_back(watch, caplog):
    with watch.runtime.database.writing() as connection:
        silences.add(connection, Silence(matchers={"queue": ["*"]}, starts_at=NOW, ends_at=NOW + SLOT))
    damage(watch, tables.silences.c.matchers, uuid.uuid4().hex)
    watch.pile_up()
    watch.turn()
    assert (watch.heard(), "The stored silence 1 is damaged" in caplog.text) == ([FIRED], True)


def test_a_damaged_notice_goes_with_the_present_state_of_its_alerts(watch):
    watch.pile_up()
    watch.crank.checker.check("prod")
    damage(watch, tables.notices.c.record, garbage())
    watch.turn()
    assert watch.heard() == [FIRED]
