import gzip
import logging
import os
import select
import socket
import socketserver
import threading
import tracemalloc
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from monitor.http.errors import HttpError
from monitor.http.session import Reply, Session, most_connections
from monitor.http.tls import tls_context
from monitor.simulator import Instance, serve
from tests.support.daemon import eventually
from tests.support.deadlines import passing_on
from tests.support.receivers import Answer, Receiver
from tests.support.simulator import ManualClock, Tls


@pytest.fixture(autouse=True)
def _no_proxy_variables(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture(scope="module")
def tls(tmp_path_factory):
    return Tls(tmp_path_factory.mktemp("tls"))


class Tunnel(socketserver.StreamRequestHandler):
    """A CONNECT proxy that reaches only this machine."""

    def handle(self):
        head = b"".join(iter(self.rfile.readline, b"\r\n")).decode()
        self.server.heads.append(head)
        if self.server.refusing:
            self.wfile.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            return
        with socket.create_connection(("127.0.0.1", int(head.split()[1].rpartition(":")[2]))) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)


@pytest.fixture
def proxy():
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.daemon_threads, server.heads, server.refusing = True, [], False
        server.handle_error = lambda *_: None
        server.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def open_files():
    return len(list(Path("/dev/fd").iterdir()))


def get(url, *, session=None, **options):
    with closing(Session(url, **session or {})) as opened:
        return opened.request("GET", url, **options)


def error_of(url, **options):
    with pytest.raises(HttpError) as caught:
        get(url, **options)
    return caught.value


@pytest.mark.parametrize("secure", [False, True])
@pytest.mark.parametrize("fault", ["dripping", "dripping_headers", "no_answer"])
def test_the_deadline_covers_the_whole_exchange_on_a_reused_connection(tls, fault, secure):
    instance = Instance(ManualClock())
    with (
        serve(instance, tls.server() if secure else None) as server,
        closing(Session(server.url, ca_file=tls.ca_file)) as session,
    ):
        assert session.request("GET", server.url).status
        began = threading.Event()
        instance.faults.inject(fault, when=lambda _: began.set() or True)
        with passing_on(began), pytest.raises(HttpError) as caught:
            session.request("GET", server.url)
        assert caught.value.kind == "timeout"
        assert session.request("GET", server.url).status


def test_the_deadline_holds_through_a_proxy(tls, proxy):
    instance = Instance(ManualClock())
    began = threading.Event()
    instance.faults.inject("dripping_headers", when=lambda _: began.set() or True)
    with serve(instance, tls.server()) as server, passing_on(began):
        session = {"ca_file": tls.ca_file, "proxy": proxy.address}
        assert error_of(server.url, session=session).kind == "timeout"


def test_a_bomb_is_never_unpacked_past_the_limit():
    with Receiver() as receiver:
        receiver.usual = Answer(200, gzip.compress(bytes(50_000_000)), {"Content-Encoding": "gzip"})
        tls_context()
        tracemalloc.start()
        error = error_of(receiver.url, limit=2**20)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert (error.kind, "1 MiB" in error.text) == ("body", True)
    assert peak < 10 * 2**20


@pytest.mark.parametrize("packed", [False, True])
def test_the_limit_is_exact(packed):
    with Receiver() as receiver:
        body = b"x" * 1000
        receiver.usual = (
            Answer(200, gzip.compress(body), {"Content-Encoding": "gzip"}) if packed else Answer(200, body)
        )
        assert get(receiver.url, limit=1000).body == body
        assert error_of(receiver.url, limit=999).kind == "body"


def test_compressed_data_that_is_cut_short_is_an_error():
    with Receiver() as receiver:
        receiver.usual = Answer(200, gzip.compress(b"{}")[:-4], {"Content-Encoding": "gzip"})
        assert "cut short" in error_of(receiver.url).text


def test_a_redirect_is_not_followed_and_the_urls_own_query_is_kept():
    with Receiver() as receiver:
        receiver.usual = Answer(302, b"", {"Location": f"{receiver.url}/elsewhere"})
        assert get(f"{receiver.url}/hook?sig=a%2Fb", params={}).status == 302
    assert [post.path for post in receiver.attempts] == ["/hook?sig=a%2Fb"]


def test_neither_errors_nor_logs_hold_a_path_query_or_header(caplog):
    caplog.set_level(logging.DEBUG)
    with Receiver() as receiver:
        url = receiver.url.replace("//", "//me:hush@") + "/hush?sig=hush"
        get(url)
        errors = [error_of(url, headers={"X-Token": bad}) for bad in ("hush\n", "hush\u2603")]
        errors.append(error_of(url + "\x00"))
    errors.append(error_of(url))
    assert [error.kind for error in errors] == ["setup", "setup", "setup", "connect"]
    assert "hush" not in caplog.text + "".join(map(str, errors))
    assert all(error.__cause__ is None and error.__suppress_context__ for error in errors)


def test_a_private_ca_is_trusted_only_when_named(tls):
    with Receiver(context=tls.server()) as receiver:
        assert "ca_file" in error_of(receiver.url).mend
        assert get(receiver.url, session={"ca_file": tls.ca_file}).status == 200


def test_the_system_store_is_trusted_beside_a_private_ca(tls, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tls.ca_file))
    with Receiver(context=tls.server()) as receiver:
        assert get(receiver.url, session={"ca_file": Tls(tmp_path).ca_file}).status == 200


def test_a_context_is_shared_until_its_file_changes(tmp_path):
    ca_file = Tls(tmp_path).ca_file
    first = tls_context(ca_file)
    assert tls_context(ca_file) is first
    os.utime(ca_file, (1, 1))
    assert tls_context(ca_file) is not first


@pytest.mark.parametrize("setting", ["ca_file", "cert_file"])
@pytest.mark.parametrize("content", [None, "not PEM"])
def test_an_unusable_certificate_file_is_named(tmp_path, setting, content):
    if content:
        (tmp_path / "odd.pem").write_text(content)
    with Receiver() as receiver:
        error = error_of(receiver.url, session={setting: tmp_path / "odd.pem"})
    assert (error.kind, "odd.pem" in error.text) == ("setup", True)


def test_the_proxy_setting_is_used_with_its_login(tls, proxy, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    session = {"ca_file": tls.ca_file, "proxy": f"http://me:hush@{proxy.address}"}
    with Receiver(context=tls.server()) as receiver:
        assert get(receiver.url, session=session).status == 200
        assert "Proxy-Authorization: Basic bWU6aHVzaA==" in proxy.heads[0]
        proxy.refusing = True
        error = error_of(receiver.url, session=session)
    assert "407" in error.text
    assert "hush" not in str(error)


@pytest.mark.parametrize(
    ("host", "no_proxy", "proxied"),
    [
        ("127.0.0.1", "", True),
        ("127.0.0.1", "10.0.0.0/8, fd00::/8, .example.com", True),
        ("127.0.0.1", "fd00::/8,127.0.0.0/8", False),
        ("127.0.0.1", "127.0.0.1:{port}", False),
        ("127.0.0.1", "127.0.0.1:1", True),
        ("127.0.0.1", "*", False),
        ("localhost", ".LocalHost", False),
        ("localhost", "host", True),
    ],
)
def test_proxy_variables(tls, proxy, monkeypatch, host, no_proxy, proxied):
    with Receiver(context=tls.server()) as receiver:
        monkeypatch.setenv("HTTPS_PROXY", proxy.address)
        monkeypatch.setenv("NO_PROXY", no_proxy.format(port=receiver.port))
        assert get(f"https://{host}:{receiver.port}", session={"ca_file": tls.ca_file}).status == 200
    assert bool(proxy.heads) == proxied


def test_clear_text_for_this_machine_is_not_sent_to_a_proxy(proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.address)
    with Receiver() as receiver:
        assert get(receiver.url).status == 200
    assert proxy.heads == []


@pytest.mark.parametrize("cut", "#/?")
def test_a_proxy_variable_whose_login_changes_the_host_is_refused(monkeypatch, cut):
    with Receiver() as wrong_host:
        monkeypatch.setenv("no_proxy", "")
        monkeypatch.setenv("https_proxy", f"{wrong_host.url}{cut}Winter@localhost:{wrong_host.port}")
        error = error_of(f"https://localhost:{wrong_host.port}")
    assert (error.kind, "Winter" in str(error)) == ("setup", False)


def test_a_socks_proxy_is_refused_in_words(proxy):
    with Receiver() as receiver:
        assert "http://" in error_of(receiver.url, session={"proxy": f"socks5://{proxy.address}"}).mend


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"retry-after": "120"}, 120),
        ({"retry-after": "-5"}, 0),
        ({"retry-after": "Thu, 01 Jan 1970 00:02:00 GMT"}, 20),
        ({"retry-after": "Thu Jan  1 00:02:00 1970", "date": "Thu, 01 Jan 1970 00:01:00 GMT"}, 60),
        *(({"retry-after": text}, None) for text in ("", "soon", "nan", "inf")),
        ({}, None),
    ],
)
def test_retry_after(headers, wait):
    assert Reply(429, headers, b"").retry_after(now=100) == wait


def test_idle_sessions_give_up_their_connections_and_keep_their_cookies(monkeypatch):
    monkeypatch.setattr("tests.support.receivers._Handler.protocol_version", "HTTP/1.1")
    with Receiver() as receiver, ExitStack() as stack:
        receiver.usual = Answer(headers={"Set-Cookie": "session=kept"})
        sessions = [stack.enter_context(closing(Session(receiver.url))) for _ in range(100)]
        before = open_files()
        for session in sessions:
            session.request("GET", receiver.url)
        # Both ends of each connection are in this process.
        eventually(lambda: open_files() - before <= 2 * (most_connections() + 8), timeout=10)
        sessions[0].request("GET", receiver.url)
        sessions[0].close()
        sessions[0].request("GET", receiver.url)
    assert [post.headers.get("cookie") for post in receiver.posts[-2:]] == ["session=kept", None]
