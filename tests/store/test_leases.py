import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from monitor.store.errors import LeaseLostError
from monitor.store.leases import LIFETIME, Leases
from tests.support.simulator import ManualClock


@pytest.fixture
def clock():
    return ManualClock()


def gets(leases, name="work"):
    with leases.claim(name) as ours:
        return ours


def test_work_has_one_holder_until_it_is_released(database, clock):
    first, second = Leases(database, clock, "first"), Leases(database, clock, "second")
    with first.claim("work") as ours:
        assert (ours, gets(second), gets(second, "other work")) == (True, False, True)
    assert gets(second)


def test_of_many_that_ask_at_once_one_gets_it(database, clock):
    together = threading.Barrier(6)

    def ask(owner):
        together.wait()
        with Leases(database, clock, owner).claim("work") as ours:
            together.wait()
            return ours

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(ask, "abcdef")) == 1


def test_a_lease_lasts_while_it_is_renewed_and_then_passes_on(database, clock):
    first, second = Leases(database, clock, "first"), Leases(database, clock, "second")
    with first.claim("work"):
        clock.advance(LIFETIME - 1)
        first.renew()
        clock.advance(LIFETIME - 1)
        assert not gets(second)
        clock.advance(1)
        assert gets(second)
        with pytest.raises(LeaseLostError), database.writing() as connection:
            first.verify(connection, "work")


def test_a_restarted_daemon_takes_its_own_back_at_once(database, clock):
    with Leases(database, clock, "host:9863").claim("work"):
        other, restarted = Leases(database, clock, "host:9864"), Leases(database, clock, "host:9863")
        other.take_back()
        assert not gets(other)
        restarted.take_back()
        assert gets(restarted)


def test_taking_back_leaves_what_was_claimed_since_the_start(database, clock):
    ours, other = Leases(database, clock, "first"), Leases(database, clock, "second")
    with ours.claim("work"):
        ours.take_back()
        assert not gets(other)
        ours.give_up()
        assert gets(other)


def test_a_dead_replicas_lease_does_not_last_longer_when_the_clock_is_set_back(database, clock):
    other = Leases(database, clock, "second")
    with Leases(database, clock, "first").claim("work"):
        clock.advance(-30)
        assert not gets(other)
        clock.advance(-3600)
        assert gets(other)
