import threading
import zlib
from itertools import islice

import httpx
import pytest

from monitor.simulator import BAD_REPLIES, Reply

pytestmark = pytest.mark.slow

PATH = "/api/now/table/sysevent"
UNBOUNDED = {"dripping", "dripping_headers", "endless", "no_answer", "gzip_bomb"}


def is_sound(ask):
    try:
        reply = ask()
        body = reply.json()
    except (httpx.HTTPError, ValueError, RecursionError):
        return False
    return reply.status_code == 200 and body == {"result": []}


@pytest.mark.parametrize("name", sorted(BAD_REPLIES.keys() - UNBOUNDED))
def test_a_bad_reply_spoils_one_request(instance, table, name):
    instance.faults.inject(name, nth=2)
    assert [is_sound(table) for _ in range(3)] == [True, False, True]
    assert [request.fault for request in instance.requests] == [None, name, None]


def test_aiming(instance, table, stats):
    aim = instance.faults.inject(
        "unavailable", when=lambda request: request.api == "stats", nth=2, times=None
    )
    assert [ask().status_code for ask in (table, stats, stats, table, stats)] == [200, 200, 503, 200, 503]
    instance.faults.clear()
    assert (stats().status_code, aim.hits) == (200, 2)


def test_replies_of_ones_own(instance, table):
    instance.faults.inject(Reply(418, b"tea"))
    instance.faults.inject(lambda request, run: Reply(200, run().body.upper()))
    assert [table().text for _ in range(2)] == ["tea", '{"RESULT":[]}']


@pytest.mark.parametrize(("name", "records"), [("connection_reset", 0), ("reset_after_running", 1)])
def test_a_reset_before_or_after_a_write(instance, http, name, records):
    instance.faults.inject(name)
    with pytest.raises(httpx.ReadError):
        http.post("/api/now/table/incident", json={})
    assert instance.count("incident") == records


def test_a_drip_never_pauses_for_long(instance, http):
    instance.faults.inject("dripping")
    with http.stream("GET", PATH) as reply:
        assert list(islice(reply.iter_raw(1), 3)) == [b"{", b'"', b"r"]


def test_dripping_headers_never_end(instance, server, http):
    def hang_up(request, run):
        threading.Timer(0.3, server.drop_connections).start()
        return BAD_REPLIES["dripping_headers"](request, run)

    instance.faults.inject(hang_up)
    with pytest.raises(httpx.RemoteProtocolError):
        http.get(PATH)


def test_an_endless_reply(instance, http):
    instance.faults.inject("endless")
    with http.stream("GET", PATH) as reply:
        assert len(list(islice(reply.iter_raw(2**20), 20))) == 20


def test_no_answer(instance, http):
    instance.faults.inject("no_answer")
    with pytest.raises(httpx.ReadTimeout):
        http.get(PATH, timeout=0.2)


def test_the_bomb_is_small_and_valid(instance, http):
    instance.faults.inject("gzip_bomb")
    unpacker = zlib.decompressobj(wbits=31)
    with http.stream("GET", PATH) as reply:
        size = sum(len(unpacker.decompress(piece)) for piece in reply.iter_raw(2048))
    assert unpacker.eof
    assert size > 2**30 > 500 * instance.requests[0].bytes_sent
