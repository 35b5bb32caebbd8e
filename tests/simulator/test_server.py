"""Headers, sessions and load, over TLS because the cookies are Secure."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor, as_completed
from itertools import islice
from pathlib import Path

import pytest

from monitor.simulator import serve
from tests.support.simulator import API_KEY, event


@pytest.fixture
def server(instance, tls):
    with serve(instance, tls.server()) as server:
        yield server


def test_the_date_is_the_instances(instance, stats):
    assert stats().headers["Date"] == "Sun, 01 Nov 2026 12:00:00 GMT"
    instance.switches.date_header_offset = -60
    assert stats().headers["Date"] == "Sun, 01 Nov 2026 11:59:00 GMT"
    instance.switches.date_header_offset = None
    assert "Date" not in stats().headers


def test_gzip_only_on_request(instance, http, table):
    instance.insert("sysevent", [event()] * 200)
    assert table().headers["Content-Encoding"] == "gzip"
    del http.headers["Accept-Encoding"]
    assert "Content-Encoding" not in table().headers
    packed, plain = (request.bytes_sent for request in instance.requests)
    assert packed * 5 < plain


def test_the_log_counts_the_bytes_on_the_wire(instance):
    with serve(instance) as server, socket.create_connection(("127.0.0.1", server.port)) as connection:
        head = f"GET /api/now/table/sysevent HTTP/1.1\r\nx-sn-apikey: {API_KEY}\r\nConnection: close\r\n\r\n"
        connection.sendall(head.encode())
        received = b"".join(iter(lambda: connection.recv(4096), b""))
    (request,) = instance.requests
    assert (request.table, request.status, request.bytes_sent) == ("sysevent", 200, len(received))


def test_cookies_keep_a_session_until_it_idles_out(instance, clock, http, stats):
    for pause in (0, 299, 299):
        clock.advance(pause)
        stats()
    assert instance.sessions.opened == 1
    clock.advance(300)
    stats()
    http.cookies.clear()
    stats()
    assert instance.sessions.opened == 3


@pytest.mark.parametrize(("places", "status", "served"), [(54, 202, 11), (3, 429, 3)])
def test_requests_beyond_the_queue_are_never_run(instance, stats, places, status, served):
    stats()
    instance.switches.semaphore_places = places
    with ThreadPoolExecutor(14) as pool:
        with instance.lock:  # holds up the first request until the surplus has been turned away
            calls = [pool.submit(stats) for _ in range(14)]
            dropped = [call.result() for call in islice(as_completed(calls, timeout=4), 14 - served)]
        assert [call.result().status_code for call in calls].count(200) == served
    assert {(reply.status_code, reply.content) for reply in dropped} == {(status, b"")}
    assert instance.peak_concurrent > instance.sessions.peak_requests == served


def test_latency(instance, stats):
    instance.switches.latency = 0.1
    assert stats().elapsed.total_seconds() >= 0.1


def test_an_hourly_limit(instance, clock, stats):
    instance.switches.hourly_limit = 1
    clock.advance(600)
    assert [stats().headers.get("Retry-After") for _ in range(2)] == [None, "3000"]
    clock.advance(3000)
    assert stats().status_code == 200


def test_the_examples_in_the_manual_run():
    manual = Path(__file__).parents[2] / "docs" / "simulator.md"
    examples = re.findall(r"```python\n(.*?)```", manual.read_text(), re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {})
