"""The daemon within what its host allows: few open files, and a log that nobody reads."""

import fcntl
import os
import subprocess
import threading
import time

import pytest

from monitor.daemon.tasks import Tasks
from monitor.http.session import most_connections
from monitor.model.health import ProcessHealth
from monitor.simulator import Instance, serve
from tests.support.daemon import COMMAND, eventually, instance_at, write_config
from tests.support.programs import free_port
from tests.support.receivers import Receiver
from tests.support.simulator import add_healthy_jobs, event

pytestmark = pytest.mark.slow


@pytest.fixture
def instance():
    instance = Instance(time.time)
    add_healthy_jobs(instance)
    instance.insert("sysevent", [event(state="processed", created=time.time() - 5)])
    with serve(instance) as server:
        instance.url = server.url
        yield instance


def test_more_instances_than_open_files_are_all_checked_and_told(tmp_path, instance):
    (tmp_path / "rules.yaml").write_text("rules: [{name: always, by: [], when: backlog >= 0}]")
    instances = {f"i{number}": instance_at(instance.url) for number in range(50)}
    with Receiver() as hook:
        channels = {"hook": {"type": "webhook", "url": hook.url}}
        write_config(tmp_path, instances=instances, rules=["rules.yaml"], channels=channels)
        limited = ["sh", "-c", 'ulimit -n 48; exec "$0" run --once', COMMAND]
        result = subprocess.run(limited, cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert result.returncode == 0, result.stderr[-2000:]
    assert {post.json["groupLabels"]["sn_instance"] for post in hook.posts} == instances.keys()


def test_a_pool_runs_only_so_many_tasks_and_a_slow_one_holds_up_no_other():
    tasks, began = Tasks(ProcessHealth(), threading.Event()), []
    slow, others = threading.Event(), threading.Event()
    tasks.start("slow", slow.wait, pool="checks")
    for number in range(100):
        tasks.start(f"i{number}", lambda: began.append(1) or others.wait(), pool="checks")
    assert sum(thread.name.removeprefix("i").isdigit() for thread in threading.enumerate()) == (
        most_connections() - 1
    )
    others.set()
    eventually(lambda: len(began) == 100)
    slow.set()
    assert tasks.wait(30)


def test_with_standard_error_full_it_goes_on_alerting_and_stops_when_asked(tmp_path, instance):
    (tmp_path / "rules.yaml").write_text("rules: [{name: always, by: [], when: backlog >= 0}]")
    reading, writing = os.pipe()
    with Receiver() as hook, os.fdopen(reading), os.fdopen(writing, "wb", buffering=0) as full:
        full.write(bytes(fcntl.fcntl(writing, fcntl.F_GETPIPE_SZ)))
        channels = {"hook": {"type": "webhook", "url": hook.url}}
        listen = f"127.0.0.1:{free_port()}"
        write_config(tmp_path, instance.url, rules=["rules.yaml"], channels=channels, listen=listen)
        with subprocess.Popen([COMMAND, "run"], cwd=tmp_path, stderr=full) as daemon:
            try:
                hook.wait_for(1, timeout=60)
                daemon.terminate()
                assert daemon.wait(20) == 0
            finally:
                daemon.kill()
