import json
import math
from contextlib import suppress

import pytest

from monitor.servicenow.api.client import ReadError
from monitor.simulator.wire import failure
from monitor.util.memory import Memory
from tests.support.connection import basic, connect, error_of
from tests.support.simulator import CLIENT_ID, CLIENT_SECRET, PASSWORD, USERNAME

WRONG = basic("wrong-password")
WRONG_GRANT = WRONG | {"type": "oauth", "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}
DAYS_OF_CHECKS = [*[1] * 10, *[120] * 20, *[7200] * 30]


class Crash(BaseException):
    pass


@pytest.fixture
def sn():
    with connect() as connection:
        yield connection


def ask(client):
    return client.count("sysevent", "")


def crash_after_sending(sn, auth):
    """A process that dies with its request sent and the outcome unrecorded."""
    remember, sent = sn.memory.remember, sn.instance.request_count

    def dying(key, value):
        if sn.instance.request_count > sent:
            raise Crash
        remember(key, value)

    sn.memory.remember = dying
    with suppress(Crash, ReadError):
        ask(sn.new_client(auth))
    sn.memory.remember = remember


@pytest.mark.parametrize("auth", [WRONG, WRONG_GRANT])
@pytest.mark.parametrize("restarting", [False, True])
def test_a_wrong_password_never_reaches_five_failures(sn, auth, restarting):
    sn.instance.switches.lock_out = math.inf
    client = sn.new_client(auth)
    for step in DAYS_OF_CHECKS:
        sn.clock.advance(step)
        error = error_of(ask, sn.new_client(auth) if restarting else client)
        assert (error.failure.kind, error.status, "refused" in error.failure.text) == ("login", 401, True)
    assert (sn.instance.request_count, sn.instance.accounts.lock_outs) == (4, 0)
    assert "no longer tries by itself. To resume at once, send it SIGHUP" in error.failure.mend


@pytest.mark.parametrize(("refused_for", "resumes_after"), [(10, 15), (100, 120), (400, 480)])
def test_a_password_that_is_refused_for_some_minutes_is_tried_again(sn, refused_for, resumes_after):
    ask(sn.client)
    for minute in range(0, resumes_after, 15):
        sn.instance.switches.basic_allowed = minute >= refused_for
        assert "To resume at once" in error_of(ask, sn.client).failure.mend
        sn.clock.advance(900)
    sn.instance.switches.basic_allowed = True
    assert ask(sn.client) == 0


def test_a_crash_loop_stays_under_five_failures_in_any_lock_out_period(sn):
    for step in [*[1] * 10, *[60] * 60]:
        sn.clock.advance(step)
        crash_after_sending(sn, WRONG)
    times = [request.time for request in sn.instance.requests]
    assert max(sum(start <= time <= start + 900 for time in times) for start in times) == 3


def test_a_crash_loop_after_a_refusal_stops_at_four(sn):
    error_of(ask, sn.new_client(WRONG))
    for step in DAYS_OF_CHECKS:
        sn.clock.advance(step)
        crash_after_sending(sn, WRONG)
    assert sn.instance.request_count == 4


@pytest.mark.parametrize(("crashes", "blind_for"), [(1, 0), (2, 0), (10, 16 * 60)])
def test_crashes_do_not_blind_a_good_password_for_long(sn, crashes, blind_for):
    for _ in range(crashes):
        crash_after_sending(sn, basic())
    sn.clock.advance(blind_for)
    assert ask(sn.new_client()) == 0


@pytest.mark.parametrize("fault", ["connection_closed", "bad_gateway", "hibernating", "semaphores_full"])
def test_an_outage_costs_no_attempts(sn, fault):
    sn.instance.faults.inject(fault, times=8)
    for _ in range(8):
        assert error_of(ask, sn.new_client()).failure.kind != "login"
    assert ask(sn.client) == 0


def test_an_outage_does_not_wipe_out_a_refusal(sn):
    client = sn.new_client(WRONG)
    sn.clock.advance(error_of(ask, client).retry_after)
    sn.instance.faults.inject("bad_gateway", times=3)
    for _ in range(3):
        assert error_of(ask, client).failure.kind == "network"
    assert error_of(ask, client).retry_after == 6000


def test_a_password_changed_on_the_instance_holds_back_every_client(sn):
    clients = [sn.new_client() for _ in range(6)]
    assert list(map(ask, clients)) == [0] * 6
    sn.instance.accounts.passwords[USERNAME] = "rotated"
    assert {error_of(ask, client).failure.kind for client in clients} == {"login"}
    assert sn.instance.accounts.failed_logins == 1
    assert ask(sn.new_client(basic("rotated"))) == 0


def test_replicas_with_two_wrong_passwords_do_not_reset_each_other(sn):
    clients = [sn.new_client(basic("one")), sn.new_client(basic("two"))]
    for client in clients * 10:
        error_of(ask, client)
    assert sn.instance.request_count == 2


def test_allow_login_permits_one_attempt_by_any_client(sn):
    sn.instance.switches.basic_allowed = False
    error_of(ask, sn.client)
    sn.client.allow_login()
    for _ in range(3):
        error_of(ask, sn.new_client())
    assert sn.instance.request_count == 2
    sn.instance.switches.basic_allowed = True
    sn.client.allow_login()
    assert ask(sn.client) == ask(sn.new_client()) == 0


def test_the_memory_holds_no_secret_and_is_not_written_while_all_is_well(sn):
    error_of(ask, sn.new_client(WRONG))
    assert "wrong-password" not in sn.stored["client"]
    ask(sn.client)
    assert PASSWORD not in sn.stored["client"]
    assert json.loads(sn.stored["client"])["logins"] == {}
    sn.memory.remember = None
    assert ask(sn.client) == 0


@pytest.mark.parametrize(
    ("fault", "wait"),
    [
        ("rate_limited", 60),
        ("rate_limited_until_date", 60),
        (failure(503, "Down", headers={"Retry-After": "30"}), 30),
        (failure(429, "Slow down", headers={"Retry-After": "99999999"}), 3600),
    ],
)
def test_retry_after_outlasts_a_restart_and_a_sighup(sn, fault, wait):
    sn.instance.faults.inject(fault)
    first = error_of(ask, sn.client)
    sn.clock.advance(wait - 1)
    sn.client.allow_login()
    later = error_of(ask, sn.new_client())
    assert (first.retry_after, later.retry_after, later.failure) == (wait, 1, first.failure)
    assert sn.instance.request_count == 1
    sn.clock.advance(1)
    assert ask(sn.client) == 0


def test_a_wait_timed_by_a_wrong_clock_is_dropped(sn):
    sn.instance.faults.inject("rate_limited")
    error_of(ask, sn.client)
    sn.clock.advance(-86400)
    assert ask(sn.client) == 0


def test_only_the_daemon_says_when_it_tries_again(sn):
    assert "at its first check after 2026-11-01 12:05 UTC" in error_of(ask, sn.new_client(WRONG)).failure.mend
    sn.memory = Memory()
    mend = error_of(ask, sn.new_client(WRONG)).failure.mend
    assert ("daemon" in mend, "locking the account" in mend) == (False, True)
