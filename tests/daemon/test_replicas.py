"""Several daemons on one database, judged by the soak's oracle."""

import time
from collections import Counter

import psycopg
import pytest

from tests.soak import oracle
from tests.soak.world import INSTANCES, World
from tests.support.daemon import eventually
from tests.support.postgres import Postgres

pytestmark = pytest.mark.slow

# What a replica says of itself, and not of the instances.
OWN = ("process_", "sysevent_store_up")


def all_up(world):
    for daemon in world.daemons:
        daemon.wait_until_up()
    eventually(lambda: all(world.daemons[0].metrics()["sysevent_up", name] for name in INSTANCES), timeout=60)


def more_incidents(world, count=2):
    enough = len(world.incidents) + count
    eventually(lambda: len(world.incidents) >= enough, timeout=60)


def shared_metrics(daemon):
    gauges = daemon.metrics().items()
    return {key: value for key, value in gauges if not (key[0].startswith(OWN) or key[0].endswith("_total"))}


def test_three_replicas_killed_in_turn_lose_nothing(tmp_path, postgres):
    with World(tmp_path, seed=3, replicas=3, database=postgres.new_database()) as world:
        all_up(world)  # they started together, on an empty database
        with world.incidents_coming_and_going():
            for daemon in world.daemons:
                more_incidents(world, 1)
                arrived = len(world.fates.arrivals)
                eventually(lambda arrived=arrived: len(world.fates.arrivals) > arrived, timeout=60)
                daemon.kill()
                daemon.start()
        assert world.settle(interruptions=3) == []


def test_the_work_of_a_replica_that_dies_in_mid_check_is_taken_over_within_a_minute(tmp_path, postgres):
    dead = []

    def kill_the_first(request):
        if not dead:
            world.sender_of(request).kill()
            dead.append(world.sender_of(request))

    database = postgres.new_database()
    with World(tmp_path, seed=4, replicas=3, kind=True, database=database) as world:
        all_up(world)
        with world.incidents_coming_and_going():
            more_incidents(world)
            world.instances["prod"].before_request.append(kill_the_first)
            eventually(lambda: dead)
            died_at, survivor = time.time(), next(each for each in world.daemons if each not in dead)
            with psycopg.connect(database) as connection:  # spares the test the wait for its leases to end
                owned = [f"%:{dead[0].port}"]
                [(ends,)] = connection.execute(
                    "SELECT max(expires_at) FROM leases WHERE owner LIKE %s", owned
                )
                connection.execute(
                    "UPDATE leases SET expires_at = %s WHERE owner LIKE %s", [died_at + 1, *owned]
                )
            assert ends < died_at + 30
            key = ("sysevent_last_success_timestamp_seconds", "prod")
            eventually(lambda: survivor.metrics()[key] > died_at, timeout=30)
        assert world.settle(interruptions=1) == []


@pytest.mark.parametrize(("kind", "replicas"), [("postgresql", 3), ("sqlite", 2)])
def test_replicas_read_once_a_slot_send_once_and_show_the_same(tmp_path, request, kind, replicas):
    database = (
        "sqlite:///monitor.db" if kind == "sqlite" else request.getfixturevalue("postgres").new_database()
    )
    with World(tmp_path, seed=5, replicas=replicas, kind=True, database=database, interval="2s") as world:
        all_up(world)
        with world.incidents_coming_and_going():
            more_incidents(world, 6)
        assert world.settle(interruptions=0) == []
        assert oracle.repeats(world.fates.arrivals) == 0
        eventually(lambda: len({str(sorted(shared_metrics(each).items())) for each in world.daemons}) == 1)

    for instance in world.instances.values():
        # Each check reads the nodes once. A slow one does so in the next slot, so count from the start.
        reads = Counter(each.time // 2 for each in instance.requests if each.table == "sys_cluster_state")
        first = instance.requests[0].time // 2 - 1
        assert len(reads) >= 3
        assert all(sum(n for at, n in reads.items() if at <= slot) <= slot - first + 1 for slot in reads)


def test_a_crash_of_the_database_loses_nothing(tmp_path):
    with Postgres() as server, World(tmp_path, seed=6, replicas=3, database=server.new_database()) as world:
        all_up(world)
        with world.incidents_coming_and_going():
            eventually(lambda: world.fates.arrivals, timeout=60)
            server.stop()
            for daemon in world.daemons:
                assert (daemon.get("/healthz").status_code, daemon.get("/readyz").status_code) == (200, 503)
                assert daemon.metrics()["sysevent_up", "prod"] == 0
                eventually(lambda daemon=daemon: "The database failed" in daemon.log)
            server.start()
            more_incidents(world)
        assert world.settle(interruptions=1) == []
        assert [daemon.process.poll() for daemon in world.daemons] == [None] * 3
        assert not any("Traceback" in daemon.log for daemon in world.daemons)
