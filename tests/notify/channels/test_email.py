import base64
import json
import socket
import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs

import pytest

from monitor.alerts.alert import Usual
from monitor.config.settings import Settings
from monitor.incidents.incident import Acknowledgement
from monitor.notify import samples
from monitor.notify.channel import DeliveryError
from monitor.notify.templates import load_templates
from tests.support.notices import EXTERNAL_URL, OPS, channel, notice, stalled
from tests.support.programs import free_port
from tests.support.receivers import Answer, Mailbox
from tests.support.simulator import NOW, ManualClock, Tls

pytestmark = pytest.mark.slow

TEAM = ("ops@example.com", "gone@example.com", "full@example.com")
REFUSALS = {"gone@example.com": "550 5.1.1 No such user", "full@example.com": "452 4.2.2 Mailbox full"}


@pytest.fixture
def tls(tmp_path):
    return Tls(tmp_path)


def mail_of(mailbox, sent):
    channel(mailbox.settings()).send(sent, OPS)
    return mailbox.mails[-1]


def refusal(section, recipients=OPS):
    with pytest.raises(DeliveryError) as raised:
        channel(section).send(notice(), recipients)
    return raised.value


def test_the_mail_gives_the_harm_the_cause_the_change_the_first_step_and_a_link_in_that_order(mailbox):
    alert = stalled(runbook_url="https://example.com/runbook")
    mail = mail_of(mailbox, samples.about_the_queue("firing", alert, NOW))
    assert mail.subject == "[CRITICAL] prod: queue_stalled in default"
    cause, change = alert.diagnosis.cause, "was changed by admin"
    expected = [
        "42m late",
        "20,063",
        "11:18 UTC",
        cause.text,
        change,
        cause.mend,
        f"{EXTERNAL_URL}/incidents/7",
    ]
    for part in (mail.text, mail.html):
        places = [part.index(words) for words in [*expected, alert.link, alert.runbook_url]]
        assert places == sorted(places)
        assert "oldest_wait" not in part


def test_the_fullest_mail_has_25_lines():
    causes = [replace(stalled().diagnosis.cause, event=f"e{n}", mend=f"Step {n}.") for n in range(5)]
    usual = Usual(state="departed", days=3, text="Often.", departure="Not so.")
    lead = stalled(
        runbook_url="https://example.com/", usual=usual, labels={"queue": "q", "event": "cmdb.rollup"}
    )
    lead = replace(lead, diagnosis=lead.diagnosis.with_causes([stalled().diagnosis.cause, *causes]))
    others = [replace(samples.failing("prod", NOW, n), id=10 + n) for n in range(30)]
    sample = samples.about_the_queue("reminder", lead, NOW)
    first = replace(
        sample.incidents[0], alerts=(7, *range(10, 20)), acknowledged=Acknowledgement(by="Kim", at=NOW)
    )
    incidents = (first, *(replace(first, id=each.id, alerts=(each.id,)) for each in others[10:]))
    for reason in ("reminder", "test"):
        fullest = replace(sample, reason=reason, alerts=(lead, *others), incidents=incidents)
        text = load_templates(Settings(external_url=EXTERNAL_URL)).draft(fullest).text
        assert 22 <= len(text.splitlines()) <= 25


def test_the_end_says_how_bad_it_was_or_why_it_ended_and_advises_nothing(mailbox):
    mail = mail_of(
        mailbox, samples.about_the_queue("resolved", samples.recovered(stalled(), NOW + 2700), NOW)
    )
    assert "it ran up to 58m late. About 9,814 events started late." in mail.text
    assert "First step" not in mail.text + mail.html
    mail = mail_of(mailbox, notice("resolved", stalled(resolution="the rule was removed")))
    assert all("has ended: the rule was removed." in part for part in (mail.text, mail.html))


def test_an_incidents_mails_have_outlooks_headers_for_one_conversation(mailbox):
    sent = [notice(), notice("resolved"), notice("firing", stalled(fired_at=NOW + 9000))]
    first, last, other = (mail_of(mailbox, each).message for each in sent)
    assert first["Thread-Topic"] == last["Thread-Topic"] == "prod: queue_stalled in default"
    assert first["Thread-Index"] == last["Thread-Index"] != other["Thread-Index"]
    index = base64.b64decode(first["Thread-Index"])
    began = datetime(1601, 1, 1, tzinfo=UTC) + timedelta(
        microseconds=(int.from_bytes(index[1:6]) << 24) // 10
    )
    assert (len(index), index[0], began.timestamp()) == (22, 1, pytest.approx(NOW, abs=2))


@pytest.mark.parametrize(
    ("reason", "tag", "words"),
    [
        ("reminder", "[REMINDER]", "still going on"),
        ("new_cause", "[NEW CAUSE]", "new cause"),
        ("test", "[TEST]", "a test"),
    ],
)
def test_a_later_notice_says_what_it_is(mailbox, reason, tag, words):
    mail = mail_of(mailbox, notice(reason))
    assert mail.subject.startswith(tag)
    assert words in mail.text
    assert words in mail.html


def test_a_retry_has_the_same_id_and_an_alert_keeps_its_thread(mailbox):
    first, later = notice(), samples.failing("prod", NOW + 900)
    recurrence = stalled(fired_at=NOW + 9000)
    sent = [
        first,
        first,
        notice("reminder", later, stalled()),
        notice("resolved"),
        notice("firing", recurrence),
    ]
    messages = [mail_of(mailbox, each).message for each in sent]
    assert messages[0]["Message-ID"] == messages[1]["Message-ID"] == f"<{first.id}@example.com>"
    assert len({message["Message-ID"] for message in messages}) == 4
    threads = [message["In-Reply-To"] for message in messages]
    assert len(set(threads[:4])) == 1
    assert threads[4] != threads[0]
    assert (messages[0]["References"], messages[0]["Auto-Submitted"]) == (threads[0], "auto-generated")


def test_outside_text_makes_no_header_markup_or_script_link(mailbox):
    odd = "<img src=x>\r\nBcc: x@example.com =?utf-8?q?a=0Ab?= キュー"
    alerts = [
        stalled(labels={"queue": f"{n}{odd}"}, summary=odd, link="javascript:alert(1)") for n in range(7)
    ]
    mail = mail_of(mailbox, notice("firing", *alerts))
    assert mail.message["Bcc"] is None
    assert mail.raw.isascii()
    assert "キュー" in mail.text
    assert "<img" not in mail.html
    assert "javascript:" not in mail.html
    assert "キュー" in mail_of(mailbox, notice("firing", alerts[0])).subject


def test_a_storm_stays_under_the_size_at_which_gmail_clips(mailbox):
    mail = mail_of(mailbox, notice("firing", *samples.storm(stalled())))
    assert mail.subject == "[CRITICAL] prod: queue_stalled in default; event_errors in default (499 alerts)"
    assert len(mail.html) < 100_000
    assert all(f"integration.sync.{number:03}" in mail.html for number in range(1, 500))


@pytest.mark.parametrize("mode", ["starttls", "implicit"])
def test_tls_and_a_password(mode, tls):
    with Mailbox(tls=mode, context=tls.server(), passwords={"monitor": "pässword"}) as mailbox:
        section = mailbox.settings(username="monitor", password="pässword")
        assert "not trusted" in str(refusal(section))
        section["ca_file"] = tls.ca_file
        wrong = refusal(section | {"password": "wrong"})
        assert ("refused the login: 535" in str(wrong), wrong.permanent) == (True, False)
        assert not refusal(mailbox.settings(ca_file=tls.ca_file)).permanent
        channel(section).send(notice(), OPS)
        assert [(mail.login, mail.encrypted) for mail in mailbox.mails] == [("monitor", True)]


def test_a_server_that_offers_only_login(mailbox, monkeypatch):
    monkeypatch.delattr("aiosmtpd.smtp.SMTP.auth_PLAIN")
    mailbox.passwords = {"monitor": "password"}
    channel(mailbox.settings(username="monitor", password="password")).send(notice(), OPS)
    assert mailbox.mails[0].login == "monitor"


def test_a_certificate_for_another_name_is_refused(tls):
    context = tls.server()
    tls.ca.issue_cert("other.example.com").configure_cert(context)
    with Mailbox(tls="starttls", context=context) as mailbox:
        error = str(refusal(mailbox.settings(ca_file=tls.ca_file)))
    assert ("mismatch" in error, "ca_file" in error) == (True, False)


def test_it_never_falls_back_to_clear_text(mailbox):
    assert "does not offer STARTTLS" in str(refusal(mailbox.settings(tls="starttls")))
    assert "TLS failed" in str(refusal(mailbox.settings(tls="implicit")))
    assert mailbox.mails == []


def test_a_refused_recipient_costs_the_others_nothing(mailbox):
    mailbox.refused = dict(REFUSALS)
    out, sent = channel(mailbox.settings()), replace(notice(), recipients=TEAM)
    receipt = out.send(sent, TEAM)
    assert {who: error.permanent for who, error in receipt.refused.items()} == {TEAM[1]: True, TEAM[2]: False}
    mailbox.refused = {}
    out.send(sent, TEAM[2:])
    assert [mail.recipients for mail in mailbox.mails] == [[TEAM[0]], [TEAM[2]]]


def test_all_refused_is_permanent_only_if_each_refusal_is(mailbox):
    mailbox.refused = dict(REFUSALS)
    assert refusal(mailbox.settings(), TEAM[1:2]).permanent
    assert not refusal(mailbox.settings(), TEAM[1:]).permanent


@pytest.mark.parametrize(
    ("reply", "for_recipient", "for_message"),
    [
        ("550 5.1.1 No such user", True, True),
        ("550 Unknown user", True, True),
        ("554 5.6.0 Message content rejected", True, True),
        ("552 5.3.4 Message size exceeds fixed limit", False, True),
        ("554 5.7.1 Relay access denied", False, True),
        ("504 5.5.2 Helo command rejected", False, True),
        ("550 5.4.5 Daily user sending limit exceeded", False, False),
        ("552 5.2.2 Mailbox full", False, False),
        ("554 5.2.0 STOREDRV.Submission.Exception:SubmissionQuotaExceededException", False, False),
        ("554 5.2.252 SendAsDenied; a@example.com not allowed to send as b@example.com", False, False),
        ("554 5.2.0 STOREDRV.Submission.Exception:SendAsDeniedException; Failed", False, False),
        ("550 5.7.60 SMTP; Client does not have permissions to send as this sender", False, False),
        ("550 5.1.8 Access denied, bad outbound sender", False, False),
        ("530 5.7.0 Authentication required", False, False),
        ("451 4.3.0 Local error", False, False),
    ],
)
def test_which_refusals_are_final(mailbox, reply, for_recipient, for_message):
    mailbox.data_replies.append(reply)
    assert refusal(mailbox.settings()).permanent is for_message
    mailbox.refused = {OPS[0]: reply}
    assert refusal(mailbox.settings()).permanent is for_recipient


def test_each_reply_is_awaited_as_long_as_rfc_5321_asks(mailbox, monkeypatch):
    waits, timer = [], threading.Timer
    monkeypatch.setattr("threading.Timer", lambda wait, cut: waits.append(wait) or timer(wait, cut))
    mail_of(mailbox, notice())
    greeting, ehlo, sender, recipient, _, accepted, goodbye = waits
    assert (greeting, ehlo, sender, recipient, accepted, goodbye) == (300, 300, 300, 300, 600, 2)


def test_the_greeting_is_this_hosts_name_or_the_one_that_is_set(mailbox):
    for section in (mailbox.settings(), mailbox.settings(hello="monitor.example.com")):
        channel(section).send(notice(), OPS)
    usual, named = (mail.hello for mail in mailbox.mails)
    assert usual in (socket.getfqdn(), socket.gethostname())
    assert named == "monitor.example.com"


@pytest.mark.parametrize(
    ("setting", "cause"),
    [({"hello": "a b\r\nRSET"}, "not a host name"), ({"proxy": "proxy:3128"}, "only for")],
)
def test_a_setting_that_cannot_work_is_refused(mailbox, setting, cause):
    with pytest.raises(ValueError, match=cause):
        channel(mailbox.settings(**setting))


def test_a_token_too_long_for_a_command_is_fetched_through_the_proxy_and_logs_in(receiver):
    token = "t" * 3000
    receiver.usual = Answer(body=json.dumps({"access_token": token}).encode())
    oauth = {"token_url": f"http://127.0.0.1:{free_port()}/token", "client_id": "a", "client_secret": "s"}
    with Mailbox(tokens={token}) as mailbox:
        channel(mailbox.settings(oauth=oauth, proxy=receiver.url)).send(notice(), OPS)
    assert (receiver.posts[0].path, mailbox.mails[0].login) == (oauth["token_url"], "monitor@example.com")


def test_xoauth2_keeps_its_token_and_renews_it_when_it_ages_or_is_refused(tls, receiver):
    receiver.answers.extend(
        Answer(body=json.dumps({"access_token": f"token{n}", "expires_in": 3600}).encode()) for n in (1, 2, 3)
    )
    oauth = {"token_url": receiver.url, "client_id": "app", "client_secret": "s3cr3t&more"}
    clock = ManualClock()
    with Mailbox(tls="starttls", context=tls.server(), tokens={"token1"}) as mailbox:
        out = channel(mailbox.settings(oauth=oauth, ca_file=tls.ca_file), clock=clock)
        out.send(notice(), OPS)
        out.send(notice(), OPS)
        assert len(receiver.posts) == 1

        clock.advance(3500)
        mailbox.tokens = {"token2"}
        out.send(notice(), OPS)

        mailbox.tokens = {"token3"}
        with pytest.raises(DeliveryError, match="535") as raised:
            out.send(notice(), OPS)
        assert not raised.value.permanent
        out.send(notice(), OPS)
    assert [mail.login for mail in mailbox.mails] == ["monitor@example.com"] * 4
    assert parse_qs(receiver.posts[0].body.decode()) == {
        "grant_type": ["client_credentials"],
        "client_id": ["app"],
        "client_secret": ["s3cr3t&more"],
        "scope": ["https://outlook.office365.com/.default"],
    }


@pytest.mark.parametrize(
    "answer", [Answer(400, b"wrong secret s3cr3t"), Answer(200, b"[]"), Answer(200, b"<p>")]
)
def test_no_token_is_a_fault_to_mend_and_retry(mailbox, receiver, answer):
    receiver.usual = answer
    error = refusal(
        mailbox.settings(oauth={"token_url": receiver.url, "client_id": "a", "client_secret": "s3cr3t"})
    )
    assert ("no token" in str(error), "s3cr3t" in str(error), error.permanent) == (True, False, False)


@pytest.mark.parametrize("echo", ["s3cr3t%2Bx%2Fy%3D", "s3cr3t%2Bx/y%3D", r"s3cr3t+x\/y="])
def test_a_client_secret_that_comes_back_encoded_is_masked(receiver, mailbox, echo):
    receiver.usual = Answer(400, f"wrong secret {echo}".encode())
    oauth = {"token_url": receiver.url, "client_id": "a", "client_secret": "s3cr3t+x/y="}
    with pytest.raises(DeliveryError, match=r"wrong secret \*\*\*$"):
        channel(mailbox.settings(oauth=oauth)).send(notice(), ["ops@example.com"])
