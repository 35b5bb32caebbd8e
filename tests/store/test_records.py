import zlib
from dataclasses import replace

import pytest
from sqlalchemy import func, select

from monitor.alerts.alert import Cause, Diagnosis
from monitor.config.settings import Retention
from monitor.incidents.silences import Silence
from monitor.model.measures import QueueFacts, Tally
from monitor.model.snapshot import Failure, Snapshot, TableAnswer, TableGroup, TableQuestion
from monitor.store import alerts, checks, memory, outbox, retention, silences, tables
from monitor.store.checks import Check
from monitor.util.memory import MemoryKey
from tests.support.records import alert, notice
from tests.support.simulator import NOW

DAY = 86400
SNAPSHOT = Snapshot(
    time=NOW,
    window=900,
    events={"default": {"通知.送信": Tally(backlog=3, oldest_wait=12.5)}},
    facts={"default": QueueFacts(jobs=2)},
    tables=(
        TableAnswer(TableQuestion(table="ecc_queue", by=("agent",)), (TableGroup(("mid",), {"count": 4}),)),
    ),
    unknown=frozenset({"late"}),
    failure=Failure("cancelled", "Too slow."),
)


@pytest.fixture
def connection(database):
    with database.writing() as connection:
        yield connection


def save_check(connection, slot, snapshot=SNAPSHOT):
    check = Check(
        instance="prod",
        slot=slot,
        checked_at=slot,
        complete=False,
        queues={"default": snapshot.queue_values("default")},
    )
    checks.save(connection, check, {}, snapshot)
    return check


def count(connection, table):
    return connection.scalar(select(func.count()).select_from(table))


def test_a_snapshot_comes_back_whole_and_a_retry_replaces_it(connection):
    save_check(connection, NOW, replace(SNAPSHOT, nodes=9))
    check = save_check(connection, NOW)
    assert list(checks.history(connection, "prod", 0)) == [(NOW, SNAPSHOT)]
    assert checks.latest(connection, ["prod", "dev"]) == {"prod": check}
    [sample] = connection.execute(select(tables.queue_samples))
    assert (sample.backlog, sample.late) == (3, None)


def test_an_alert_comes_back_whole(connection):
    cause = Cause(kind="flood", event="a\0b", text="", mend="")
    full = alert(
        "a\0b",
        culprits=frozenset({"a\0b"}),
        diagnosis=Diagnosis(cause=cause),
        values={"late": None},
    )
    saved = alerts.save(connection, full)
    assert alerts.get(connection, saved.id) == saved == replace(full, id=saved.id)
    assert alerts.get(connection, 10**30) is None


def test_a_reset_during_a_check_survives_its_commit(connection):
    saved = alerts.save(connection, alert())
    alerts.reset(connection, saved.id, NOW + 5)
    alerts.save(connection, replace(saved, summary="later"))
    assert alerts.get(connection, saved.id) == replace(saved, summary="later", reset_at=NOW + 5)


def test_an_id_is_never_used_again(connection):
    first = alerts.save(connection, alert(state="pending"))
    alerts.discard(connection, [first.id])
    assert alerts.save(connection, alert()).id > first.id


def test_a_silence_can_be_ended_once(connection):
    silence = silences.add(connection, Silence(matchers={"queue": ["a*"]}, starts_at=NOW, ends_at=NOW + 60))
    assert silences.ending_after(connection, NOW) == [silence]
    assert [silences.end(connection, silence.id, NOW + 1) for _ in range(2)] == [True, False]
    assert silences.ending_after(connection, NOW + 1) == []


def test_retention_forgets_the_old_but_no_open_alert_and_no_waiting_notice(connection):
    for age in (31, 29):
        save_check(connection, NOW - age * DAY)
    long_ago = NOW - 401 * DAY
    still_open = alerts.save(connection, alert("open", active_at=long_ago))
    recent = alerts.save(connection, alert("recent", state="resolved", resolved_at=NOW - 399 * DAY))
    old = alerts.save(connection, alert("old", state="resolved", resolved_at=long_ago))
    alerts.note_suppression(connection, old.id, long_ago, "silence 1")
    outbox.enqueue(connection, [notice(each, created_at=long_ago) for each in (still_open, old, old)])
    *delivered, waiting = outbox.waiting(connection, "hook")
    for delivery in delivered:
        outbox.record(connection, delivery, "sent", "", long_ago)

    retention.prune(connection, Retention(), NOW)

    assert [slot for slot, _ in checks.history(connection, "prod", 0)] == [NOW - 29 * DAY]
    assert alerts.find(connection) == [recent, still_open]
    assert [each.notice for each in outbox.waiting(connection, "hook")] == [waiting.notice]
    left = (tables.queue_samples, tables.suppressions, tables.notices, tables.attempts)
    assert [count(connection, table) for table in left] == [1, 0, 2, 1]


def test_memory_is_kept_by_scope(database):
    key = MemoryKey("waits", dict[str, int])
    memory.stored(database, "prod").remember(key, {"until": 5})
    assert memory.stored(database, "prod").recall(key) == {"until": 5}
    assert memory.stored(database, "dev").recall(key) == {}


@pytest.mark.parametrize(
    "stored", [b"\x02anything", b"\x01not compressed", b"\x01" + zlib.compress(b"[]"), b""]
)
def test_a_record_that_cannot_be_decoded_is_logged_once(stored, caplog):
    assert [checks.SNAPSHOT.unpack(stored, "snapshot at noon") for _ in range(2)] == [None, None]
    assert caplog.messages == ["The stored snapshot at noon is damaged, so it is not used"]
