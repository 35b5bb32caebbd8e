"""Real places for notices to go, on loopback: a mailbox and an HTTP receiver. Both are context managers."""

import base64
import email
import email.policy
import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import SMTP, AuthResult

from tests.support.programs import free_port


def _wait_for(items, count, timeout):
    deadline = time.monotonic() + timeout
    while len(items) < count:
        assert time.monotonic() < deadline, f"{len(items)} of {count} arrived within {timeout} s"
        time.sleep(0.02)
    return list(items)


@dataclass
class Mail:
    sender: str
    recipients: list[str]
    raw: bytes
    login: str | None
    encrypted: bool
    hello: str = ""

    @property
    def message(self):
        return email.message_from_bytes(self.raw, policy=email.policy.default)

    @property
    def subject(self):
        return str(self.message["Subject"])

    @property
    def text(self):
        return self.message.get_body(("plain",)).get_content().replace("\r\n", "\n")

    @property
    def html(self):
        return self.message.get_body(("html",)).get_content()


class _Controller(Controller):
    class _Smtp(SMTP):
        line_length_limit = 12288  # RFC 4954, for the lines of a login. A command still has 512

    def factory(self):
        return self._Smtp(self.handler, **self.SMTP_kwargs)


class Mailbox:
    """An SMTP server that keeps what it accepts in `mails`.

    `tls` is none, starttls or implicit; the last two need a server `context`. With `passwords` (by user) or
    `tokens` (for XOAUTH2) it demands a login. `refused` maps an address to the reply to its RCPT, and
    `data_replies` holds replies with which to refuse the next messages. `stop` and `start` keep the port.
    """

    def __init__(self, *, tls="none", context=None, passwords=None, tokens=None, refused=None):
        self.tls, self.context = tls, context
        self.passwords, self.tokens = passwords, tokens
        self.refused = dict(refused or {})
        self.data_replies = deque()
        self.mails = []
        self.port = free_port()
        self._controller = None

    def settings(self, **more):
        """A channel's section of the configuration."""
        where = {"type": "email", "host": "127.0.0.1", "port": self.port, "tls": self.tls}
        return where | {"from": "monitor@example.com", "to": ["ops@example.com"]} | more

    def wait_for(self, count=1, timeout=10):
        return _wait_for(self.mails, count, timeout)

    def start(self):
        starttls = self.tls == "starttls"
        self._controller = _Controller(
            self,
            hostname="127.0.0.1",
            port=self.port,
            server_hostname="localhost",
            ready_timeout=30,
            ssl_context=self.context if self.tls == "implicit" else None,
            tls_context=self.context if starttls else None,
            require_starttls=starttls,
            auth_require_tls=starttls,  # aiosmtpd does not count implicit TLS
            authenticator=self._check_password,
        )
        self._controller.start()
        return self

    def stop(self):
        if self._controller:
            self._controller.stop()
            self._controller = None

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    def _check_password(self, server, session, envelope, mechanism, given):
        user = given.login.decode()
        right = (self.passwords or {}).get(user) == given.password.decode()
        return AuthResult(success=right, handled=False, auth_data=user)

    async def auth_XOAUTH2(self, server, arguments):  # noqa: N802
        given = base64.b64decode(arguments[1]) if arguments[1:] else await server.challenge_auth("")
        user, token, *_ = given.decode().split("\x01")
        if token.removeprefix("auth=Bearer ") in (self.tokens or ()):
            return AuthResult(success=True, auth_data=user.removeprefix("user="))
        await server.challenge_auth('{"status":"401"}')  # the client must answer before it hears the 535
        return AuthResult(success=False, handled=False)

    async def handle_MAIL(self, server, session, envelope, address, options):  # noqa: N802
        if (self.passwords is not None or self.tokens is not None) and not session.authenticated:
            return "530 5.7.0 Authentication required"
        envelope.mail_from = address
        return "250 OK"

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if address in self.refused:
            return self.refused[address]
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        if self.data_replies:
            return self.data_replies.popleft()
        encrypted = server.transport.get_extra_info("ssl_object") is not None
        login = session.auth_data if session.authenticated else None
        self.mails.append(
            Mail(envelope.mail_from, envelope.rcpt_tos, envelope.content, login, encrypted, session.host_name)
        )
        return "250 2.0.0 Queued"


@dataclass
class Post:
    method: str
    path: str  # with its query
    headers: dict[str, str]  # names in lower case
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Answer:
    status: int = 200
    body: bytes = b"ok"
    headers: dict[str, str] = field(default_factory=dict)
    delay: float = 0


class Receiver:
    """An HTTP server. `attempts` holds every request, and `posts` those that it answered with success.

    `fail`, `throttle` and `hang` queue up answers for the next requests; after them it gives `usual`.
    """

    def __init__(self, *, context=None):
        self.context = context
        self.attempts, self.posts = [], []
        self.usual = Answer()
        self.answers = deque()
        self.port = 0
        self._server = None

    @property
    def url(self):
        return f"{'https' if self.context else 'http'}://127.0.0.1:{self.port}"

    def fail(self, status=500, *, times=1, body=b"no"):
        self.answers.extend([Answer(status, body)] * times)

    def throttle(self, retry_after=1, *, times=1):
        self.answers.extend([Answer(429, b"slow down", {"Retry-After": str(retry_after)})] * times)

    def hang(self, seconds=3600, *, times=1):
        """Say nothing for so long, or until `stop`, and then fail."""
        self.answers.extend([Answer(504, delay=seconds)] * times)

    def wait_for(self, count=1, timeout=10):
        return _wait_for(self.posts, count, timeout)

    def start(self):
        self._server = server = _Server(("127.0.0.1", self.port), _Handler)
        server.receiver, server.stopping = self, threading.Event()
        if self.context:
            server.socket = self.context.wrap_socket(server.socket, server_side=True)
        self.port = server.server_port
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def stop(self):
        if self._server:
            self._server.stopping.set()
            self._server.shutdown()
            self._server.server_close()
            self._server = None

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    def take(self, post):
        try:
            answer = self.answers.popleft()
        except IndexError:
            answer = self.usual
        self.attempts.append(post)
        if answer.status < 300:
            self.posts.append(post)
        return answer


class _Server(ThreadingHTTPServer):
    def handle_error(self, request, client_address):
        """A sender that gives up or is killed is part of many tests."""


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length:
            return
        headers = {name.lower(): value for name, value in self.headers.items()}
        answer = self.server.receiver.take(Post(self.command, self.path, headers, body))
        self.server.stopping.wait(answer.delay)
        self.send_response(answer.status)
        for name, value in {"Content-Length": str(len(answer.body)), **answer.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(answer.body)

    def do_GET(self):
        self.do_POST()

    def log_message(self, *_):
        pass
