"""The email channel: writes a mail as text and HTML, and delivers it over SMTP."""

import base64
import hashlib
import json
import re
import smtplib
import socket
import ssl
import threading
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime
from functools import cache
from urllib.parse import urlencode

from monitor.config.channels import EmailSettings, MailOAuth
from monitor.http.errors import HttpError
from monitor.http.tls import tls_context, untrusted
from monitor.incidents.notice import Notice
from monitor.model.message import duration, message
from monitor.notify import channel
from monitor.notify.channel import Channel, DeliveryError, Receipt, listed, record_key
from monitor.notify.channels.endpoint import Endpoint, text_of
from monitor.notify.templates import NoticeTexts, Templates
from monitor.util.clock import Clock, Seconds, Timestamp
from monitor.util.locale import N_

_MOST_ROOTS = 100  # about 5 kB of header
_BEFORE_1970: int = 11_644_473_600  # seconds from 1601, where a FILETIME begins
# RFC 5321, 4.5.3.2. A server that is slow to accept a message usually delivers it all the same, so a client
# that gives up early sends a copy with each retry.
_REPLY_TIMEOUT: Seconds = 300
_ACCEPT_TIMEOUT: Seconds = 600
_QUIT_TIMEOUT: Seconds = 2

# These refuse our login or its absence, not the mail: once the settings are mended it will pass.
_LOGIN_CODES = (530, 534, 535, 538)
# Conditions that pass, though many servers give them a 5xx: RFC 3463's full mailbox or system, routing
# failure, congestion and too many recipients, and quotas in the words of the large providers.
_PASSING = re.compile(
    r"^5\.(2\.2|3\.[12]|4\.[235]|5\.3)\b|quota|(rate|daily|sending|relay) limit|at a rate|try again",
    re.IGNORECASE,
)
# Microsoft 365 waits for the whole message before it refuses the sender, whose permission can be mended.
_ABOUT_THE_SENDER = re.compile(r"^5\.(1\.[78]|2\.252|7\.60)\b|SendAsDenied", re.IGNORECASE)
# Relays wait for RCPT before they refuse the client itself: its greeting, address or right to relay.
_ABOUT_THE_CLIENT = re.compile(r"^5\.[57]\.\d+\b|relay(ing| access| not)|unable to relay", re.IGNORECASE)


class Email(Channel):
    def __init__(self, settings: EmailSettings, templates: Templates, clock: Clock) -> None:
        self._settings = settings
        self._templates = templates
        self._server = MailServer(settings, clock)

    def send(self, notice: Notice, recipients: Sequence[str]) -> Receipt:
        recipients = [each for each in recipients if each]
        if not recipients:
            raise DeliveryError(
                message("the channel has no recipients; list some under `to`"), permanent=True
            )
        draft = self._templates.draft(notice)
        mail = self._compose(notice, draft, recipients)
        # Folding can put a blank before a subject. Only encoded words need lines to be short.
        wire = mail.as_bytes(policy=SMTP.clone(max_line_length=998 if draft.subject.isascii() else 78))
        detail, refused = self._server.deliver(wire, recipients)
        return Receipt(detail, refused, draft.error)

    def preview(self, notice: Notice) -> str:
        draft = self._templates.draft(notice)
        return f"Subject: {draft.subject}\n\n{draft.text}"

    def _compose(self, notice: Notice, draft: NoticeTexts, recipients: Sequence[str]) -> EmailMessage:
        domain = self._settings.sender.rpartition("@")[2]
        mail = EmailMessage(SMTP)
        mail["From"] = self._settings.sender
        mail["To"] = ", ".join(filter(None, notice.recipients)) or ", ".join(recipients)
        # A mail program would decode an encoded word that came in a queue's name.
        subject = draft.subject.replace("=?", "= ?")
        mail["Subject"] = subject
        mail["Date"] = format_datetime(datetime.fromtimestamp(notice.created_at, UTC))
        mail["Message-ID"] = _identifier(notice.id, domain)
        if threads := _threads(notice):
            # Not the sender's domain: with a long one the header would be encoded, and no longer thread.
            roots = [_identifier(key, "alert.invalid") for key in threads]
            mail["In-Reply-To"] = roots[0]
            mail["References"] = " ".join(roots)
            mail["Thread-Topic"] = re.sub(r"^\[[^\]]*\]\s*", "", subject)
            mail["Thread-Index"] = _thread_index(threads[0])
        mail["Auto-Submitted"] = "auto-generated"
        mail["X-Auto-Response-Suppress"] = "All"  # Exchange's own way to say the same
        mail.set_content(draft.text, cte="quoted-printable")
        mail.add_alternative(draft.html, subtype="html", cte="quoted-printable")
        return mail


def _threads(notice: Notice) -> list[str]:
    """Returns the keys of the threads that the notice belongs to, the oldest first."""
    if notice.is_digest:
        return []
    keys = [key for each in sorted(notice.incidents, key=lambda i: (i.start, i.id)) for key in each.threads]
    keys = keys or [record_key(alert, notice) for alert in sorted(notice.alerts, key=lambda a: a.started_at)]
    return list(dict.fromkeys(keys))[:_MOST_ROOTS]


def _thread_index(key: str) -> str:
    """Makes the 22 bytes by which Outlook knows a conversation (MS-OXOMSG, 2.2.1.3): 1, a time and a GUID."""
    began = key.rpartition("-")[2]  # an alert's or an incident's key ends in its start
    filetime = (int(began if began.isdecimal() and len(began) < 12 else 0) + _BEFORE_1970) * 10**7
    header = b"\1" + filetime.to_bytes(8)[:5] + hashlib.sha256(key.encode()).digest()[:16]
    return base64.b64encode(header).decode()


def _identifier(local: str, domain: str) -> str:
    return "<{}@{}>".format(*(re.sub(r"[^A-Za-z0-9_.-]", "-", part) for part in (local, domain)))


class _Session(smtplib.SMTP):
    """An SMTP connection with a deadline for each whole reply. smtplib's own starts again with each byte."""

    def __init__(self, hello: str, implicit: ssl.SSLContext | None) -> None:
        super().__init__(local_hostname=hello)
        self.deadline = channel.DEADLINE  # of the step that is under way
        self.expired = False
        self._implicit = implicit
        self._wire: socket.socket | None = None

    def getreply(self) -> tuple[int, bytes]:
        timer = threading.Timer(self.deadline, self._expire)
        timer.daemon = True
        timer.start()
        try:
            reply = super().getreply()
        finally:
            timer.cancel()
        if self.expired:  # a line that was cut looks whole
            raise TimeoutError
        return reply

    def finish(self) -> None:
        self.deadline = _QUIT_TIMEOUT
        with suppress(OSError):  # the outcome is known, whatever happens to QUIT
            self.quit()
        self.close()
        if self._wire:
            self._wire.close()

    def _get_socket(self, host: str, port: int, timeout: float) -> socket.socket:
        connection = socket.create_connection((host, port), self.deadline)
        self._wire = connection.dup()  # TLS takes the original over
        self._host = host  # `starttls` verifies this name
        if self._implicit:
            connection = self._implicit.wrap_socket(connection, server_hostname=host)
        self.deadline = _REPLY_TIMEOUT
        connection.settimeout(_ACCEPT_TIMEOUT)  # for writes
        return connection

    def _expire(self) -> None:
        self.expired = True
        if self._wire:
            with suppress(OSError):
                self._wire.shutdown(socket.SHUT_RDWR)


@cache
def _host_name() -> str:
    """This machine's full name, if it has one. Finding that can take a DNS query."""
    full = socket.getfqdn()
    name = socket.gethostname() if full.startswith("localhost") or full.endswith(".arpa") else full
    return re.sub(r"[^A-Za-z0-9.-]", "-", name)


class MailServer:
    def __init__(self, settings: EmailSettings, clock: Clock) -> None:
        self._settings = settings
        self._token = settings.oauth and MailToken(settings.oauth, settings, clock)
        self._where = "{}:{}".format(*settings.address)
        self._secrets: list[str] = []

    def deliver(self, mail: bytes, recipients: Sequence[str]) -> tuple[str, dict[str, DeliveryError]]:
        """Sends the message. Returns what the server said, and the recipients that it refused."""
        tls = self._settings.tls
        context = None if tls == "none" else self._context()
        token = self._token.get() if self._token else None
        session = _Session(self._settings.hello or _host_name(), context if tls == "implicit" else None)
        try:
            self._expect(session.connect(*self._settings.address), message("the connection"))
            session.ehlo_or_helo_if_needed()
            if tls == "starttls":
                self._secure(session, context)
            self._log_in(session, token)
            return self._transact(session, mail, recipients)
        except (OSError, UnicodeError) as error:  # smtplib's and ssl's errors are all OSErrors
            raise DeliveryError(self._explain(error, session)) from None
        finally:
            session.finish()

    def _context(self) -> ssl.SSLContext:
        """A context that verifies the server. smtplib's own would accept any certificate."""
        try:
            return tls_context(self._settings.ca_file)
        except HttpError as error:
            raise DeliveryError(text_of(error)) from None

    def _secure(self, session: _Session, context: ssl.SSLContext | None) -> None:
        if not session.has_extn("starttls"):
            text = N_("%(server)s does not offer STARTTLS; check the settings port and tls")
            raise DeliveryError(message(text, server=self._where))
        session.starttls(context=context)
        session.ehlo_or_helo_if_needed()

    def _log_in(self, session: _Session, token: str | None) -> None:
        """Tries one mechanism once. smtplib's `login` tries them all, which hastens a lock-out."""
        user = self._settings.username or self._settings.sender
        offered = session.esmtp_features.get("auth", "").upper().split()
        if token:
            secret, mechanism, steps = token, "XOAUTH2", [f"user={user}\1auth=Bearer {token}\1\1", ""]
        elif self._settings.password:
            secret = self._settings.password.get_secret_value()
            mechanism, steps = "PLAIN", [f"\0{user}\0{secret}"]
            if "PLAIN" not in offered:
                mechanism, steps = "LOGIN", [user, secret]
        else:
            return
        if mechanism not in offered:
            wanted = "XOAUTH2" if token else message("PLAIN or LOGIN")
            text = N_("%(server)s offers no login by %(mechanism)s; check the settings port and tls")
            raise DeliveryError(message(text, server=self._where, mechanism=wanted))
        lines = [base64.b64encode(step.encode()).decode() for step in steps]
        self._secrets = [secret, *lines]
        # RFC 4954: what would make the command too long, as a token does, must wait for the 334.
        at_once = mechanism == "PLAIN" and len(f"AUTH PLAIN {lines[0]}\r\n") <= 512
        reply = session.docmd("AUTH", f"{mechanism} {lines.pop(0)}" if at_once else mechanism)
        while reply[0] == 334 and lines:
            reply = session.docmd(lines.pop(0))
        if reply[0] != 235 and self._token:
            self._token.forget()
        self._expect(reply, message("the login"))

    def _transact(
        self, session: _Session, mail: bytes, recipients: Sequence[str]
    ) -> tuple[str, dict[str, DeliveryError]]:
        sender = self._settings.sender
        self._expect(session.mail(sender), message("the sender %(address)s", address=sender))
        refused = {}
        for recipient in recipients:
            if (reply := session.rcpt(recipient))[0] not in (250, 251):
                what = message("the recipient %(address)s", address=recipient)
                refused[recipient] = self._refusal(reply, what, final=_is_final_for_recipient(reply))
        if refused.keys() == set(recipients):
            text = listed([error.text for error in refused.values()])
            raise DeliveryError(text, permanent=all(error.permanent for error in refused.values()))
        session.deadline = _ACCEPT_TIMEOUT
        try:
            reply = session.data(mail)
        except smtplib.SMTPDataError as error:
            said = error.smtp_error
            reply = error.smtp_code, said.encode() if isinstance(said, str) else said
        if reply[0] != 250:
            raise self._refusal(reply, message("the message"), final=_is_final(reply))
        return self._said(reply), refused

    def _expect(self, reply: tuple[int, bytes], what: str) -> None:
        if not 200 <= reply[0] < 300:
            raise self._refusal(reply, what, final=False)

    def _refusal(self, reply: tuple[int, bytes], what: str, *, final: bool) -> DeliveryError:
        text = message(
            "%(server)s refused %(what)s: %(reply)s", server=self._where, what=what, reply=self._said(reply)
        )
        return DeliveryError(text, permanent=final)

    def _said(self, reply: tuple[int, bytes]) -> str:
        return channel.quote(f"{reply[0]} {reply[1].decode(errors='replace')}", self._secrets)

    def _explain(self, error: Exception, session: _Session) -> str:
        if isinstance(error, ssl.SSLCertVerificationError):
            return text_of(untrusted(self._where, error, self._settings.ca_file))
        if session.expired or isinstance(error, TimeoutError):
            cause = message("no complete answer within %(time)s", time=duration(session.deadline))
            if self._settings.port == 465 and self._settings.tls != "implicit":
                cause = listed([cause, message("port 465 needs tls: implicit")])
        elif isinstance(error, ssl.SSLError):
            cause = message(
                "TLS failed (%(reason)s); check the settings port and tls", reason=str(error.reason)
            )
        elif isinstance(error, socket.gaierror | UnicodeError):
            cause = message("the name does not resolve; check the setting host")
        else:
            cause = channel.quote(getattr(error, "strerror", None) or str(error), self._secrets)
        return message("%(what)s: %(cause)s", what=self._where, cause=cause)


def _is_final(reply: tuple[int, bytes]) -> bool:
    code, text = reply[0], reply[1].decode(errors="replace")
    may_pass = code in _LOGIN_CODES or _PASSING.search(text) or _ABOUT_THE_SENDER.search(text)
    return code >= 500 and not may_pass


def _is_final_for_recipient(reply: tuple[int, bytes]) -> bool:
    """RFC 5321 has a client take 552 to RCPT for 452."""
    code, text = reply
    return _is_final(reply) and code != 552 and not _ABOUT_THE_CLIENT.search(text.decode(errors="replace"))


class MailToken:
    def __init__(self, oauth: MailOAuth, settings: EmailSettings, clock: Clock) -> None:
        self._oauth = oauth
        self._clock = clock
        self._endpoint = Endpoint(oauth.token_url, settings, secrets=[oauth.client_secret])
        self._token = ""
        self._renew_at: Timestamp = 0

    def get(self) -> str:
        if not self._token or self._clock() >= self._renew_at:
            self._renew()
        return self._token

    def forget(self) -> None:
        self._token = ""

    def _renew(self) -> None:
        form = {
            "grant_type": "client_credentials",
            "client_id": self._oauth.client_id,
            "client_secret": self._oauth.client_secret.get_secret_value(),
            "scope": self._oauth.scope,
        }
        asked_at = self._clock()
        try:
            reply = self._endpoint.post(
                urlencode(form).encode(), {"content-type": "application/x-www-form-urlencoded"}
            )
        except DeliveryError as error:  # never permanent: it is the login that is wrong, not the notice
            text = message("no token for XOAUTH2: %(cause)s", cause=error.text)
            raise DeliveryError(text, retry_after=error.retry_after) from None
        try:
            grant = json.loads(reply.body)
            token, lifetime = grant["access_token"], float(grant.get("expires_in", 0))
        except (ValueError, TypeError, KeyError, RecursionError):
            token, lifetime = None, 0
        if not token or not isinstance(token, str):
            raise DeliveryError(
                message("no token for XOAUTH2: the reply holds no access_token; check oauth.token_url")
            )
        self._token, self._renew_at = token, asked_at + lifetime * 0.9
