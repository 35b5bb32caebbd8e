"""The daemon's own trouble: a full disk, tasks that fail or hang, the alarm and the heartbeat."""

import logging
import threading

import pytest
from sqlalchemy import event as sqlalchemy_event
from sqlalchemy.pool import Pool

from monitor.daemon.self_watch import FaultAlarm, Heartbeat
from monitor.daemon.tasks import Tasks
from monitor.model.health import ProcessHealth
from monitor.store.errors import StoreError
from tests.support.daemon import eventually, instance_at
from tests.support.programs import free_port
from tests.support.receivers import Receiver
from tests.support.simulator import NOW, Tls, event
from tests.support.watch import SLOT

pytestmark = pytest.mark.slow

ALARM, ALL_CLEAR = ("monitor_failing", "firing"), ("monitor_failing", "resolved")


def checks_made(watch):
    return watch.runtime.health.total("checks", "prod")


@pytest.fixture
def disk():
    """While `full` is set, SQLite may add no page, and fails as it does when the file system has no room."""
    full = threading.Event()

    def limit(connection, *_):
        connection.execute(f"PRAGMA max_page_count = {1 if full.is_set() else 10**9}")

    sqlalchemy_event.listen(Pool, "checkout", limit)
    yield full
    sqlalchemy_event.remove(Pool, "checkout", limit)


def test_a_full_disk_is_reported_and_the_check_is_recorded_later_without_being_repeated(
    watch, disk, caplog, monkeypatch
):
    reviewed, review = [], FaultAlarm.review
    monkeypatch.setattr(FaultAlarm, "review", lambda alarm: reviewed.append(review(alarm)))
    watch.turn()
    names = [f"{number**7:x}" for number in range(1000)]  # a snapshot that needs new pages
    watch.instance.insert("sysevent", [event(name, created=watch.clock()) for name in names])
    with watch.running():
        disk.set()
        watch.clock.advance(SLOT)
        eventually(lambda: "database or disk is full" in watch.runtime.health.fault)
        asked = watch.instance.request_count
        while not watch.heard():  # the alarm waits for two minutes, and the next slot must not come
            assert watch.clock() < NOW + 2 * SLOT - 125
            reviewed.clear()
            watch.clock.advance(125)
            eventually(lambda: len(reviewed) >= 2)
        assert watch.heard() == [ALARM]
        assert "disk is full" in watch.hook.posts[0].json["alerts"][0]["annotations"]["summary"]
        assert (watch.instance.request_count, checks_made(watch)) == (asked, 2)

        disk.clear()
        eventually(lambda: len(watch.heard()) == 3)
    assert sorted(watch.heard()[1:]) == [ALL_CLEAR, ("piled_up", "firing")]
    assert (watch.slots(), checks_made(watch)) == ({0: True, SLOT: True}, 2)
    assert caplog.text.count("disk is full") == 1


def test_a_reload_retries_a_failed_check_only_if_it_could_have_mended_it(watch):
    watch.break_down("api_acl")
    watch.turn()
    for change, made in [({"rules": []}, 1), ({"instances": {"prod": instance_at(watch.url, "new")}}, 2)]:
        watch.write(**change)
        watch.crank.loop.reload()
        watch.turn()
        assert checks_made(watch) == made


def test_files_that_changed_during_the_start_are_reloaded(watch):
    with watch.running(lambda: 1 / 0, loaded_at=watch.config.stat().st_ctime - 1):
        assert (
            eventually(lambda: watch.runtime.health.reload_error) == "An internal error (ZeroDivisionError)"
        )


class TestTasks:
    @pytest.fixture
    def tasks(self):
        self.health = ProcessHealth()
        return Tasks(self.health, threading.Event())

    def test_a_fault_stands_until_the_work_has_really_been_done(self, tasks):
        def fail():
            raise StoreError("no room")

        faults = []
        for work in (fail, lambda: False, lambda: None):
            tasks.allow_retries()
            tasks.start("work", work)
            tasks.wait()
            faults.append(self.health.fault)
        assert faults == ["The database failed: no room"] * 2 + [""]

    def test_a_bug_is_a_fault_and_does_not_spin(self, tasks):
        tasks.start("work", lambda: 1 / 0)
        tasks.wait()
        assert "ZeroDivisionError" in self.health.fault
        assert not tasks.start("work", lambda: None)

    def test_work_that_does_not_end_is_trouble(self, tasks):
        release = threading.Event()
        tasks.start("patient", release.wait)
        assert tasks.trouble() == ""
        tasks.start("slots", release.wait, time_limit=0)
        assert eventually(tasks.trouble) == "A task does not end (slots)"
        release.set()
        tasks.wait()
        assert tasks.trouble() == ""


def test_without_threads_the_loop_lives_on_but_is_not_healthy(watch, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr("monitor.model.health.LOOP_PATIENCE", 1.5)
    monkeypatch.setattr("monitor.daemon.tasks._NO_THREADS_FOR", 0.5)
    with watch.running():
        eventually(lambda: watch.slots())
        with monkeypatch.context() as limited:
            limited.setattr(threading.Thread, "start", refuse)
            eventually(lambda: not watch.runtime.health.is_alive)
            assert "no more threads" in watch.runtime.health.fault
        eventually(lambda: watch.runtime.health.is_alive and not watch.runtime.health.fault)


class TestAlarm:
    @pytest.fixture
    def review(self, watch):
        alarm = FaultAlarm(watch.runtime, watch.crank.dispatcher.send_unrecorded)

        def review(after, *, failing=True):
            watch.clock.advance(after)
            health = watch.runtime.health
            health.note_fault("work", "No room") if failing else health.clear_fault("work")
            alarm.review()
            return len(watch.hook.posts)

        return review

    def test_it_waits_two_minutes_and_then_reminds_every_four_hours(self, watch, review):
        assert [review(0), review(119), review(1, failing=False)] == [0, 0, 0]
        assert [review(wait) for wait in (1, 119, 1, 4 * 3600 - 1, 1)] == [0, 0, 1, 1, 2]
        assert [review(1, failing=False), review(100, failing=False)] == [3, 3]
        assert watch.heard() == [ALARM, ALARM, ALL_CLEAR]

    def test_it_is_retried_in_order_under_the_same_id(self, watch, review):
        watch.hook.fail(503, times=2)
        assert [review(0), review(120), review(59), review(1, failing=False)] == [0, 0, 0, 0]
        review(60, failing=False)
        assert watch.heard() == [ALARM, ALL_CLEAR]
        assert len({post.headers["webhook-id"] for post in watch.hook.attempts[:3]}) == 1

    def test_its_end_closes_the_incident_that_it_opened(self, watch, review):
        watch.configure(
            channels={"pd": {"type": "pagerduty", "url": watch.hook.url, "routing_key": "k" * 32}}
        )
        assert [review(0), review(120), review(1, failing=False)] == [0, 1, 2]
        trigger, resolve = (post.json for post in watch.hook.posts)
        assert (resolve["event_action"], resolve["dedup_key"]) == ("resolve", trigger["dedup_key"])

    def test_alertmanager_is_not_left_to_forget_it(self, watch, review):
        watch.configure(channels={"am": {"type": "alertmanager", "url": watch.hook.url}})
        assert [review(wait) for wait in (0, 120, 59, 1)] == [0, 1, 1, 2]


class TestHeartbeat:
    @pytest.fixture
    def beat(self, watch):
        heartbeat = Heartbeat(watch.runtime)

        def beat(*instances, after=0):
            watch.clock.advance(after)
            for instance in instances:
                watch.crank.checker.check(instance)
                heartbeat.note_check()
            heartbeat.beat()
            return len(self.service.posts)

        with Receiver() as self.service:
            instances = dict.fromkeys(("one", "two"), instance_at(watch.url))
            watch.configure(instances=instances, heartbeat_url=self.service.url)
            yield beat

    def test_one_ping_for_each_slot_that_every_instance_has_committed(self, beat):
        assert [beat("one"), beat("two"), beat("two"), beat("one", after=SLOT), beat("two")] == [
            0,
            1,
            1,
            1,
            2,
        ]

    def test_a_ping_that_failed_is_tried_again_in_a_minute(self, beat):
        self.service.fail()
        assert [beat("one", "two"), beat(after=59), beat(after=1)] == [0, 0, 1]

    @pytest.mark.parametrize(
        ("body", "said"), [("not found", "no such check"), ("rate limited", "too often")]
    )
    def test_a_ping_that_the_service_ignored_has_failed(self, beat, caplog, body, said):
        self.service.fail(200, body=f"OK ({body})".encode())
        assert [beat("one", "two"), beat(after=60), beat(after=60)] == [1, 2, 2]
        assert said in caplog.text

    def test_it_goes_through_its_own_proxy(self, watch, beat):
        url = f"http://127.0.0.1:{free_port()}/ping"
        watch.configure(heartbeat_url=url, heartbeat_proxy=self.service.url)
        assert beat("prod") == 1
        assert self.service.posts[0].path == url

    def test_it_trusts_its_own_ca_and_names_that_setting(self, watch, beat, caplog):
        tls = Tls(watch.folder)
        with Receiver(context=tls.server()) as self.service:
            watch.configure(heartbeat_url=self.service.url)
            assert beat("prod") == 0
            assert "set heartbeat_ca_file" in caplog.text
            watch.configure(heartbeat_url=self.service.url, heartbeat_ca_file="ca.pem")
            assert beat(after=60) == 1

    def test_no_ping_while_notices_cannot_go(self, watch, beat):
        watch.runtime.health.note_fault("outbox", "An internal error")
        assert beat("one", "two") == 0
        watch.runtime.health.clear_fault("outbox")
        assert beat() == 1


def test_an_outage_of_alertmanager_is_logged_once_and_resending_goes_on(watch, caplog):
    watch.configure(channels={"am": {"type": "alertmanager", "url": watch.hook.url}})
    watch.pile_up()
    watch.turn()
    sent = len(watch.hook.posts)
    watch.hook.fail(503, times=3)
    with caplog.at_level(logging.WARNING):
        for wait in (60, 30, 30, 60, 60):
            watch.turn(wait)
    assert (len(watch.hook.attempts), len(watch.hook.posts)) == (sent + 4, sent + 1)
    assert caplog.text.count("Could not resend") == 1
