"""The daemon as its supervisor sees it: a process with signals, a port and a log."""

import json
import signal
import socket
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from monitor.simulator import Instance, serve
from tests.support.daemon import Daemon, eventually, instance_at, write_config
from tests.support.programs import require
from tests.support.prometheus import prometheus
from tests.support.receivers import Mailbox, Receiver
from tests.support.simulator import PASSWORD, add_healthy_jobs, event

pytestmark = pytest.mark.slow

BACKLOG = ("sysevent_queue_backlog_events", "default", "prod")
FIRING = ("sysevent_alerts_firing", "queue_delayed", "warning", "prod")
UP = ("sysevent_up", "prod")
CHECKS = ("sysevent_checks_total", "prod")
RELOADED = ("sysevent_config_last_reload_successful",)


@pytest.fixture
def instance():
    instance = Instance(time.time)
    add_healthy_jobs(instance)
    instance.insert("sysevent", [event(state="processed", created=time.time() - 5)])
    with serve(instance) as server:
        instance.url = server.url
        yield instance


@pytest.fixture
def hook():
    with Receiver() as receiver:
        receiver.channel = {"type": "webhook", "url": f"{receiver.url}/secret-path"}
        yield receiver


def flood(instance):
    instance.insert("sysevent", [event("cmdb.rollup", created=time.time() - 400) for _ in range(1500)])


def two_more_checks(daemon):
    enough = daemon.metrics()[CHECKS] + 2
    eventually(lambda: daemon.metrics()[CHECKS] >= enough)


def test_one_incident_from_healthy_to_resolved_across_a_restart(tmp_path, instance, hook):
    with Mailbox() as mailbox, Receiver() as heartbeat:
        channels = {"ops": mailbox.settings(), "hook": hook.channel}
        config = write_config(
            tmp_path, instance.url, interval="1s", channels=channels, heartbeat_url=heartbeat.url
        )
        with Daemon(config) as daemon, prometheus(tmp_path, daemon.port) as query:
            eventually(lambda: daemon.metrics()[UP])
            assert (daemon.metrics()[BACKLOG], daemon.metrics()[FIRING]) == (0, 0)
            assert daemon.get("/readyz").status_code == 200

            flood(instance)
            mailbox.wait_for(1, timeout=30)
            hook.wait_for(1, timeout=30)
            assert (daemon.metrics()[BACKLOG], daemon.metrics()[FIRING]) == (1500, 1)
            eventually(lambda: query('sysevent_queue_backlog_events{sn_instance="prod"} == 1500'), timeout=60)
            lint = [require("promtool"), "check", "metrics"]
            linted = subprocess.run(lint, input=daemon.get("/metrics").text, capture_output=True, text=True)
            assert (linted.returncode, linted.stdout + linted.stderr) == (0, "")
            assert len(heartbeat.wait_for(3, timeout=30)) <= daemon.metrics()[CHECKS]

            assert daemon.stop() == 0
            daemon.start()
            two_more_checks(daemon)
            assert daemon.metrics()[FIRING] == 1

            instance.delete("sysevent", name="cmdb.rollup")
            mailbox.wait_for(2, timeout=30)
            hook.wait_for(2, timeout=30)
            two_more_checks(daemon)
            assert (daemon.metrics()[BACKLOG], daemon.metrics()[FIRING]) == (0, 0)
            assert daemon.stop() == 0

    [record] = json.loads(daemon.cli("alerts", "list", "--all", "--json").stdout)
    assert (record["rule"], record["labels"], record["state"]) == (
        "queue_delayed",
        {"queue": "default"},
        "resolved",
    )
    assert [record[moment]["backlog"] for moment in ("at_firing", "at_peak", "at_end")] == [1500, 1500, 0]
    assert [post.json["status"] for post in hook.attempts] == ["firing", "resolved"]
    firing, resolved = mailbox.mails
    assert all(word in firing.subject for word in ("prod", "default", "delayed"))
    assert all(words in firing.text for words in ("1,500", "cmdb.rollup", f"{instance.url}/sysevent_list.do"))
    assert "resolved" in resolved.subject.lower()
    assert {request.method for request in instance.requests} == {"GET"}
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("monitor.db*")).decode("latin-1")
    assert [secret for secret in (PASSWORD, "secret-path") if secret in stored + daemon.log] == []


def test_a_hanging_instance_delays_neither_another_nor_the_stop(tmp_path, instance):
    hanging = Instance(time.time)
    hanging.faults.inject("no_answer", when=lambda _: True, times=None)
    with serve(hanging) as server:
        instances = {"hanging": instance_at(server.url), "prod": instance_at(instance.url)}
        with Daemon(
            write_config(tmp_path, instances=instances, interval="1s"), "--log-format", "json"
        ) as daemon:
            two_more_checks(daemon)
            assert (daemon.metrics()[UP], daemon.metrics()["sysevent_up", "hanging"]) == (1, 0)
            assert daemon.get("/healthz").status_code == 200
            assert hanging.request_count == 1, "checks of one instance never overlap"
            assert daemon.stop() == 0
    lines = [json.loads(line) for line in daemon.log.splitlines()]
    assert {line["instance"] for line in lines if line["message"] == "Checked"} == {"prod"}


def test_changed_files_are_reloaded_and_a_bad_one_keeps_the_old_set(tmp_path, instance, hook):
    rules = tmp_path / "rules.d"
    rules.mkdir()
    (rules / "mine.yaml").symlink_to("..data/mine.yaml")

    def swap(version, text):
        """As the kubelet updates a ConfigMap."""
        (rules / f"..{version}").mkdir()
        (rules / f"..{version}" / "mine.yaml").write_text(text)
        (rules / "..new").symlink_to(f"..{version}")
        (rules / "..new").replace(rules / "..data")

    swap(1, "rules: [{name: always, by: [], when: backlog >= 0}]")
    with Daemon(
        write_config(tmp_path, instance.url, interval="1s", channels={"hook": hook.channel})
    ) as daemon:
        hook.wait_for(1, timeout=30)
        swap(2, "rules: [{name: always, by: [], when: baklog >= 0}]")
        eventually(lambda: daemon.metrics()[RELOADED] == 0)
        two_more_checks(daemon)
        assert "mine.yaml:1" in daemon.log
        assert daemon.metrics()["sysevent_alerts_firing", "always", "warning", "prod"] == 1

        swap(3, "rules: []")
        _, resolved = hook.wait_for(2, timeout=30)
        assert "the rule was removed" in resolved.body.decode().lower()
        assert daemon.metrics()[RELOADED] == 1


def test_a_refused_password_is_tried_again_on_sighup_and_when_it_changes(tmp_path, instance):
    secret = tmp_path / "password"
    secret.write_text("wrong\n")
    auth = {"type": "basic", "username": "monitor", "password_file": "password"}
    with Daemon(write_config(tmp_path, instances={"prod": {"url": instance.url, "auth": auth}})) as daemon:
        eventually(lambda: daemon.metrics()[CHECKS])
        daemon.kill()
        daemon.start()
        eventually(lambda: daemon.metrics()[CHECKS])
        assert instance.accounts.failed_logins == 1
        daemon.process.send_signal(signal.SIGHUP)
        eventually(lambda: instance.accounts.failed_logins == 2)
        secret.write_text(PASSWORD)
        eventually(lambda: daemon.metrics()[UP])


def test_a_locked_database_is_reported_and_recovered_from(tmp_path, instance, hook):
    with Daemon(
        write_config(tmp_path, instance.url, interval="1s", channels={"hook": hook.channel})
    ) as daemon:
        eventually(lambda: daemon.metrics()[UP])
        with closing(sqlite3.connect(tmp_path / "monitor.db", timeout=30, isolation_level=None)) as lock:
            lock.execute("BEGIN IMMEDIATE")
            flood(instance)
            eventually(lambda: daemon.metrics()["sysevent_store_up",] == 0)
            assert (daemon.get("/healthz").status_code, daemon.get("/readyz").status_code) == (200, 503)
            eventually(lambda: "database is locked" in daemon.log)
        hook.wait_for(1, timeout=30)
        eventually(lambda: daemon.get("/readyz").is_success)


@pytest.mark.parametrize("abstract", [False, True])
def test_systemd_hears_ready_the_watchdog_and_stopping(tmp_path_factory, instance, abstract):
    folder = tmp_path_factory.mktemp("sd")  # a socket's path must be short
    name = str(folder / "notify")
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind("\0" * abstract + name)
        manager.settimeout(30)
        env = {"NOTIFY_SOCKET": "@" * abstract + name, "WATCHDOG_USEC": "400000"}
        with Daemon(write_config(folder, instance.url), env=env) as daemon:
            assert b"READY=1" in manager.recv(100).split(b"\n")
            assert [manager.recv(100) for _ in range(3)] == [b"WATCHDOG=1"] * 3
            daemon.process.terminate()
            eventually(lambda: manager.recv(100) == b"STOPPING=1")
            assert daemon.process.wait(10) == 0


def test_a_port_in_use_is_one_clear_message(tmp_path, instance):
    daemon = Daemon(write_config(tmp_path, instance.url))
    with socket.create_server(("127.0.0.1", daemon.port)):
        result = daemon.cli("run")
    assert result.returncode == 2
    assert result.stderr.startswith(f"Cannot listen on 127.0.0.1:{daemon.port}: Address already in use.")
