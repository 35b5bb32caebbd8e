"""Starts the demo: a simulated instance with a day of history, a daemon, and an inbox for its notices."""

import email
import email.policy
import json
import socket
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from email.message import EmailMessage
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from aiosmtpd.controller import Controller
from aiosmtpd.smtp import Envelope
from ruamel.yaml import YAML

from monitor.config.settings import Settings
from monitor.daemon.service import Daemon, started
from monitor.notify.templates import load_templates
from monitor.rules.loading import load_rules
from monitor.service.runtime import Setup
from monitor.simulator import Instance, Platform, incidents, serve
from monitor.simulator.accounts import PASSWORD, USERNAME
from monitor.util.clock import DAY, HOUR, Timestamp, slot_of

INSTANCE = "demo"
SLOT = 900
_MINUTE = 60
# What happened in the past day: the incident, how long ago it began, and how long it lasted.
_PAST = (
    (incidents.flood(), 20 * HOUR, 25 * _MINUTE),
    (incidents.failing_event(), 14 * HOUR, 50 * _MINUTE),
    (incidents.job_in_error("metric_update"), 9 * HOUR, 55 * _MINUTE),
    (incidents.slow_handler(), 4.5 * HOUR, 55 * _MINUTE),
)
# The events that those blame: their table, their script action, and how long ago someone changed that.
_HANDLERS = (
    ("relationship.rollup", "cmdb_rel_ci", "Roll up CI relationships", 200 * DAY),
    ("x_acme.order.export", "x_acme_order", "Export an order", 40 * DAY),
    ("vendor.ticket.sync", "incident", "Sync the ticket to the vendor", 4.75 * HOUR),
)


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


class DemoClock:
    """A fast clock that the daemon and the simulator share."""

    def __init__(self, now: Timestamp) -> None:
        self.set(now, speed=0)

    def __call__(self) -> Timestamp:
        origin, since, speed = self._setting
        return origin + (time.monotonic() - since) * speed

    def set(self, now: Timestamp, *, speed: float) -> None:
        self._setting = (now, time.monotonic(), speed)


@dataclass(frozen=True)
class Demo:
    daemon: Daemon
    platform: Platform
    inbox: Inbox
    clock: DemoClock  # it stands still until someone sets it going
    config: Path  # lets the other commands look at the demo


@contextmanager
def running_demo(port: int = 0) -> Iterator[Demo]:
    now = slot_of(time.time(), SLOT)
    clock = DemoClock(now - DAY)
    instance = Instance(clock)
    platform = Platform(instance, seed=1, start=now - DAY - SLOT, rate=0.15, tasks=True)
    for incident, ago, lasting in _PAST:
        platform.start(incident, at=now - ago, lasting=lasting)
    _register_events(instance, now)

    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sysevent-demo-")))
        inbox = stack.enter_context(receiving())
        keys = _configuration(stack.enter_context(serve(instance)).url, inbox, folder, port)
        daemon = stack.enter_context(started(lambda: _setup(keys), clock))
        keys["external_url"] = daemon.url
        daemon.runtime.replace_setup(_setup(keys))
        YAML().dump(keys, folder / "monitor.yaml")

        for slot in range(int(clock()), int(now) + 1, SLOT):
            clock.set(slot, speed=0)
            platform.advance(slot)
            daemon.loop.step()
        platform.follow_clock()
        loop = threading.Thread(target=daemon.loop.run, name="loop")
        loop.start()
        stack.callback(loop.join)
        stack.callback(daemon.loop.stopping.set)
        yield Demo(daemon, platform, inbox, clock, folder / "monitor.yaml")


def _register_events(instance: Instance, now: Timestamp) -> None:
    for event, table, action, ago in _HANDLERS:
        shared = {"event_name": event, "sys_updated_by": "developer"}
        instance.add("sysevent_register", **shared, table=table, sys_updated_on=now - 300 * DAY)
        instance.add("sysevent_script_action", **shared, name=action, active=True, sys_updated_on=now - ago)
    notification = {"name": "Incident opened for me", "collection": "incident", "active": True}
    instance.add("sysevent_email_action", event_name="incident.inserted", **notification)


def _configuration(url: str, inbox: Inbox, folder: Path, port: int) -> dict[str, Any]:
    mail = {"type": "email", "host": "127.0.0.1", "port": inbox.smtp_port, "tls": "none"}
    return {
        "instances": {
            INSTANCE: {"url": url, "auth": {"type": "basic", "username": USERNAME, "password": PASSWORD}}
        },
        "database": f"sqlite:///{folder / 'monitor.db'}",
        "listen": f"127.0.0.1:{port}",
        "channels": {
            "ops": {**mail, "from": "monitor@example.com", "to": ["ops@example.com"]},
            "hook": {"type": "webhook", "url": f"{inbox.url}/hook"},
        },
    }


def _setup(keys: dict[str, Any]) -> Setup:
    # Not through the loader, which would add the user's own instances and channels from the environment.
    settings = Settings.model_validate(keys)
    return Setup(settings, load_rules(settings), load_templates(settings))
