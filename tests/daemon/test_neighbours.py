"""The daemon beside real servers that are not always there."""

import signal
import time

import pytest

from monitor.simulator import Instance, serve
from tests.support.alertmanager import alertmanager
from tests.support.daemon import Daemon, eventually, write_config
from tests.support.postgres import Postgres
from tests.support.programs import free_port
from tests.support.receivers import Receiver
from tests.support.simulator import add_healthy_jobs, event
from tests.support.watch import SLOT

pytestmark = pytest.mark.slow


def test_alertmanager_is_kept_firing_between_checks_and_across_its_restart_and_then_resolves(watch):
    """The real loop. Its clock comes up to Alertmanager's from behind: an end in the future is no end."""
    port, health = free_port(), watch.runtime.health
    watch.clock.now = (time.time() // SLOT - 1) * SLOT
    watch.configure(channels={"am": {"type": "alertmanager", "url": f"http://127.0.0.1:{port}"}})
    watch.pile_up()
    with Receiver() as paged, watch.running():
        eventually(lambda: health.total("notices_failed", "am"))  # it is not up yet
        with alertmanager(watch.folder, port, paged) as firing:
            watch.clock.advance(1)
            [first] = eventually(firing)
            paged.wait_for(1)
            eventually(lambda: watch.clock.advance(1) and firing()[0]["endsAt"] > first["endsAt"])
        with alertmanager(watch.folder, port, paged) as firing:
            watch.clock.advance(60)
            [again] = eventually(firing)
            assert (again["labels"], again["startsAt"]) == (first["labels"], first["startsAt"])
            assert health.total("checks", "prod") == 1
            assert {post.json["status"] for post in paged.posts} == {"firing"}

            eventually(lambda: len(paged.posts) > 1)
            watch.drain()
            watch.clock.now = time.time()
            eventually(lambda: paged.posts[-1].json["status"] == "resolved")
            assert firing() == []


@pytest.fixture
def url():
    instance = Instance(time.time)
    add_healthy_jobs(instance)
    instance.insert("sysevent", [event(state="processed", created=time.time() - 5)])
    with serve(instance) as server:
        yield server.url


def test_it_waits_for_postgresql_and_meanwhile_minds_its_signals(tmp_path, url):
    with Postgres() as server:
        config = write_config(tmp_path, url, database=server.new_database())
        server.stop()
        stopped, patient = Daemon(config).start(wait=False), Daemon(config).start(wait=False)
        try:
            eventually(lambda: all("Waiting for the database" in each.log for each in (stopped, patient)), 60)
            patient.process.send_signal(signal.SIGHUP)
            status = stopped.stop()
        finally:
            server.start()
            stopped.kill()
        try:
            patient.wait_until_up()
            eventually(lambda: patient.metrics()["sysevent_up", "prod"] and "Reloaded" in patient.log)
        finally:
            patient.kill()
    assert (status, "Traceback" in stopped.log) == (0, False)
