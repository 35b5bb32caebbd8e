"""Where the demo's notices arrive: a mailbox and a webhook receiver, both on loopback."""

import email
import email.policy
import json
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from email.message import EmailMessage
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import Envelope


@dataclass
class Inbox:
    smtp_port: int
    url: str = ""  # takes webhooks, and shows each mail at /mail/NUMBER
    mails: list[EmailMessage] = field(default_factory=list)
    webhooks: list[dict[str, Any]] = field(default_factory=list)

    async def handle_DATA(self, _server: object, _session: object, envelope: Envelope) -> str:  # noqa: N802
        self.mails.append(
            email.message_from_bytes(envelope.original_content or b"", policy=email.policy.default)
        )
        return "250 OK"


def body_of(mail: EmailMessage, kind: str) -> str:
    part = mail.get_body((kind,))
    return str(part.get_content()).replace("\r\n", "\n") if part else ""


@contextmanager
def receiving() -> Iterator[Inbox]:
    with socket.create_server(("127.0.0.1", 0)) as probe:  # aiosmtpd cannot pick a port itself
        inbox = Inbox(probe.getsockname()[1])
    smtp = Controller(
        inbox, hostname="127.0.0.1", port=inbox.smtp_port, server_hostname="localhost", ready_timeout=30
    )
    smtp.start()
    with _Server(inbox) as server:
        inbox.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield inbox
        finally:
            server.shutdown()
            smtp.stop()


class _Server(ThreadingHTTPServer):
    def __init__(self, inbox: Inbox) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.inbox = inbox


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        self.server.inbox.webhooks.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self._reply("")

    def do_GET(self) -> None:
        mails = {f"/mail/{number}": mail for number, mail in enumerate(self.server.inbox.mails, 1)}
        if self.path in mails:
            self._reply(body_of(mails[self.path], "html"))
        else:
            self.send_error(404)

    def log_message(self, format: str, *args: Any) -> None:
        """Logs nothing, since the narrator prints what arrives."""

    def _reply(self, html: str) -> None:
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(html.encode())
