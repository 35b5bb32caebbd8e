"""What the outbox relies on, held against every channel with a real server at the other end."""

import json
import logging
import socket
import threading
import time
import traceback
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from zoneinfo import ZoneInfo

import pytest

from monitor.alerts.alert import Cause, Diagnosis
from monitor.config.instance import Instance as InstanceSettings
from monitor.config.settings import Settings
from monitor.model.events import EventFigures
from monitor.notify import samples
from monitor.notify.channel import DeliveryError
from monitor.notify.templates import Templates
from monitor.servicenow.api.client import Client
from monitor.simulator import Instance, serve
from monitor.simulator.wire import Reply
from monitor.util.locale import Locale, current
from tests.support.deadlines import passing_on
from tests.support.notices import OPS, channel, notice, stalled, texts_in
from tests.support.programs import free_port
from tests.support.receivers import Answer, Mailbox, Receiver
from tests.support.simulator import USERNAME, ManualClock, Tls

pytestmark = pytest.mark.slow

SECRET = "hush0123456789hush"
KINDS = ["email", "webhook", "slack", "teams", "pagerduty", "alertmanager", "servicenow"]
MOST_BYTES = {"teams": 28_000, "pagerduty": 512_000}


class HttpEnd:
    def __init__(self, kind, stack, context=None):
        self.kind, self.server = kind, stack.enter_context(Receiver(context=context))
        self.scheme, self.port = "https" if context else "http", self.server.port

    def section(self):
        section = {
            "type": self.kind,
            "url": f"{self.scheme}://127.0.0.1:{self.port}/in/{SECRET}?sig={SECRET}",
        }
        return section | ({"routing_key": SECRET} if self.kind == "pagerduty" else {})

    def open(self, **settings):
        return channel(self.section(), **settings)

    def refuse(self, status, headers=None):
        self.server.answers.append(Answer(status, f"cannot take /in/{SECRET}".encode(), headers or {}))

    def received(self):
        return [post.body for post in self.server.posts]

    def words(self):
        return "\n".join(text for body in self.received() for text in texts_in(json.loads(body)))


class MailEnd:
    kind = "email"

    def __init__(self, kind, stack, context=None):
        tls = "starttls" if context else "none"
        self.server = stack.enter_context(Mailbox(tls=tls, context=context, passwords={"monitor": SECRET}))
        self.port = self.server.port

    def section(self):
        return self.server.settings(port=self.port, username="monitor", password=SECRET)

    def open(self, **settings):
        return channel(self.section(), **settings)

    def refuse(self, status, headers=None):
        self.server.data_replies.append(f"{ {400: 554, 401: 530}.get(status, 451) } cannot take {SECRET}")

    def received(self):
        return [mail.raw for mail in self.server.mails]

    def words(self):
        return "\n".join(f"{mail.subject}\n{mail.text}" for mail in self.server.mails)


class InstanceEnd:
    kind = "servicenow"

    def __init__(self, kind, stack, context=None):
        self.stack, self.clock = stack, ManualClock()
        self.instance = Instance(self.clock)
        self.instance.accounts.passwords[USERNAME] = SECRET
        self.scheme, self.port = (
            "https" if context else "http",
            stack.enter_context(serve(self.instance, context)).port,
        )

    def section(self):
        return {"type": "servicenow"}

    def open(self, **settings):
        auth = {"type": "basic", "username": USERNAME, "password": SECRET}
        where = InstanceSettings.model_validate(
            {"url": f"{self.scheme}://127.0.0.1:{self.port}", "auth": auth}
        )
        client = self.stack.enter_context(closing(Client(where, self.clock)))
        return channel(self.section(), client_for=lambda name: client, **settings)

    def refuse(self, status, headers=None):
        body = json.dumps({"error": {"message": f"cannot take {SECRET}"}}).encode()
        self.instance.faults.inject(Reply(status, body, headers or {}))

    def received(self):
        writes = [request for request in self.instance.requests if request.method != "GET"]
        return [request.body for request in writes if request.status in (200, 201)]

    words = HttpEnd.words


def end_of(kind, stack, context=None):
    return {"email": MailEnd, "servicenow": InstanceEnd}.get(kind, HttpEnd)(kind, stack, context)


@pytest.fixture(params=KINDS)
def end(request):
    with ExitStack() as stack:
        yield end_of(request.param, stack)


def send_all(end, out, sent):
    """Split as the outbox does."""
    size = Settings.model_validate({"channels": {"out": end.section()}}).channels["out"].alerts_per_notice
    size = size or len(sent.alerts)
    for start in range(0, len(sent.alerts), size):
        out.send(replace(sent, id=f"{sent.id}-{start}", alerts=sent.alerts[start : start + size]), OPS)


def failure(out, sent=None):
    with pytest.raises(DeliveryError) as raised:
        out.send(sent or notice(), OPS)
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    return raised.value


def test_the_firing_and_its_end_arrive(end):
    out = end.open()
    out.send(notice(), OPS)
    for word in ("prod", "default", "queue_stalled", "42m", "cmdb.rollup", "sysevent_list.do"):
        assert word in end.words()
    out.send(notice("resolved"), OPS)
    assert len(end.received()) == 2
    if end.kind != "pagerduty":  # a resolve there carries no text
        assert "45m" in end.words()
        assert "58m" in end.words()


def test_opening_and_previewing_send_nothing_and_show_no_secret(end):
    shown = end.open().preview(notice())
    assert "queue_stalled" in shown
    assert SECRET not in shown
    assert end.received() == []


def test_every_kind_of_notice_goes(end):
    out = end.open()
    for sent in samples.every_kind().values():
        send_all(end, out, sent)
    for word in ("instance_unreadable", "ecc_backlog", "notice_undelivered"):
        assert word in end.words()


@pytest.mark.parametrize("status", [408, 425, 429, 500, 503])
def test_a_passing_fault_is_one_attempt_and_the_retry_arrives(end, status):
    out, sent = end.open(), notice()
    end.refuse(status)
    assert not failure(out, sent).permanent
    assert end.received() == []
    out.send(sent, OPS)
    assert len(end.received()) == 1


FINAL = {"webhook": [410], "pagerduty": [400], "alertmanager": [400]}


@pytest.mark.parametrize("end", KINDS[1:], indirect=True)
def test_only_what_the_receiver_documents_as_final_is_permanent(end):
    permanent = []
    for status in (302, 400, 401, 403, 404, 405, 410, 413, 422):
        end.refuse(status)
        if failure(end.open()).permanent:
            permanent.append(status)
    assert permanent == FINAL.get(end.kind, [])


@pytest.mark.parametrize("end", KINDS[1:-1], indirect=True)
def test_a_channel_posts_through_its_own_proxy(end):
    with Receiver() as proxy:
        section = end.section() | {"proxy": proxy.url.replace("//", f"//me:{SECRET}proxy@")}
        proxy.fail(407, body=f"wrong password {SECRET}proxy".encode())
        assert str(failure(channel(section))).endswith("wrong password ***")
        channel(section).send(notice(), OPS)
    assert proxy.posts[0].path.startswith(f"http://127.0.0.1:{end.port}/in/")
    assert proxy.posts[0].headers["proxy-authorization"].startswith("Basic ")
    assert end.received() == []


@pytest.mark.parametrize("end", ["email", "slack", "teams", "pagerduty", "servicenow"], indirect=True)
def test_a_notice_is_worded_in_its_channels_locale(end, monkeypatch):
    out, seen, draft = end.open(language="ja", timezone="Asia/Tokyo"), set(), Templates.draft
    monkeypatch.setattr(Templates, "draft", lambda *given, **how: seen.add(current()) or draft(*given, **how))
    out.send(notice(), OPS)
    out.preview(notice())
    for_people = end.kind in ("email", "slack", "teams")
    assert seen == {Locale("ja", ZoneInfo("Asia/Tokyo")) if for_people else Locale()}


@pytest.mark.parametrize("end", KINDS[1:], indirect=True)
def test_retry_after_is_passed_on(end):
    end.refuse(429, {"Retry-After": "90"})
    assert failure(end.open()).retry_after == 90


def test_a_server_that_is_down_is_retried(end):
    end.port = free_port()
    error = failure(end.open())
    assert not error.permanent
    assert "refused" in str(error)


@pytest.mark.parametrize("kind", KINDS)
def test_an_untrusted_certificate_gets_nothing_and_is_retried(kind, tmp_path):
    with ExitStack() as stack:
        end = end_of(kind, stack, Tls(tmp_path).server())
        error = failure(end.open())
        assert (error.permanent, end.received()) == (False, [])
        assert "not trusted" in str(error)


def test_a_server_that_drips_is_cut_off_at_the_deadline(end):
    dripping, outlasted = threading.Event(), threading.Event()

    def drip(listener):
        with suppress(OSError), listener.accept()[0] as connection:
            connection.sendall(b"220-" if end.kind == "email" else b"HTTP/1.1 200 OK\r\nX: ")
            dripping.set()
            for _ in range(200):
                connection.sendall(b"a")
                time.sleep(0.05)
            outlasted.set()

    with socket.create_server(("127.0.0.1", 0)) as listener, passing_on(dripping):
        threading.Thread(target=drip, args=(listener,), daemon=True).start()
        end.port = listener.getsockname()[1]
        error = failure(end.open())
    assert not outlasted.is_set()
    assert not error.permanent
    assert "within" in str(error)


def test_no_secret_reaches_a_log_or_a_receipt(end, caplog):
    caplog.set_level(logging.DEBUG)
    out = end.open()
    end.refuse(400)
    assert "cannot take" in str(failure(out))
    assert SECRET not in repr(out.send(notice(), OPS))
    assert not [r for r in caplog.records if SECRET in r.getMessage() and not r.name.startswith("mail.")]


def test_a_storm_fits_and_only_chat_leaves_names_out(end):
    size = 20 if end.kind in ("pagerduty", "servicenow") else 500  # a request or two for each alert
    send_all(end, end.open(), notice("firing", *samples.storm(stalled(), size)))
    assert max(map(len, end.received())) < MOST_BYTES.get(end.kind, 200_000)
    words = end.words()
    if end.kind in ("email", "slack", "teams"):
        assert len(end.received()) == 1
        assert "500 alerts" in words
    if end.kind not in ("slack", "teams"):
        words = end.server.mails[0].html if end.kind == "email" else words
        assert all(f"integration.sync.{number:03}" in words for number in range(1, size))


@pytest.mark.parametrize(
    "odd", ['"}\\\r\nBcc: x@example.com\0\x1b[2J\ud800{{ 7*191 }}', "&" * 9000, "🔥" * 9000], ids=range(3)
)
def test_odd_or_long_text_from_the_instance_still_goes_as_text(end, odd):
    diagnosis = Diagnosis(
        cause=Cause(kind="flood", event=odd, text=odd, mend=odd),
        top_events=(EventFigures(name=odd, backlog=None, created=None, busy_time=None),) * 10,
    )
    alerts = [stalled(labels={"queue": f"{n}{odd}"}, summary=odd, diagnosis=diagnosis) for n in range(5)]
    send_all(end, end.open(), notice("firing", *alerts))
    assert "queue_stalled" in end.words()
    assert "1337" not in end.words()
    if end.kind == "slack":  # it counts characters
        assert len(end.words()) < 40_000
    assert max(map(len, end.received())) < MOST_BYTES.get(end.kind, 10**7)
    if end.kind not in ("webhook", "alertmanager"):  # these carry labels exactly as they are
        assert "\nBcc" not in end.words()
        assert "\x1b" not in end.words()


@pytest.mark.parametrize("end", ["email", "slack", "teams", "pagerduty", "servicenow"], indirect=True)
def test_a_template_that_fails_late_gives_way_to_the_built_in(end, tmp_path):
    (tmp_path / "subject.txt.j2").write_text("Trouble\n{{ 1 // (alert.id - 7) }}")
    receipt = end.open(templates=tmp_path).send(notice(), OPS)
    assert "subject.txt.j2:2" in receipt.template_error
    assert "prod: queue_stalled in default" in end.words()
