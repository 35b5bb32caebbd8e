"""One SMTP transaction, verified and within a deadline."""

import base64
import smtplib
import socket
import ssl
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from monitor.config.channels import EmailSettings
from monitor.http import HttpError, tls_context
from monitor.notify.channel import DeliveryError
from monitor.notify.channels import attempt
from monitor.notify.channels.mail_token import MailToken
from monitor.util.clock import Clock, Seconds

# These refuse our login or its absence, not the mail: once the settings are mended it will pass.
_LOGIN_CODES = (530, 534, 535, 538)


class _Session(smtplib.SMTP):
    """smtplib's time-out is per read, so a timer cuts the wire of a server that drips."""

    def __init__(self, seconds: Seconds, implicit: ssl.SSLContext | None) -> None:
        super().__init__(local_hostname="localhost", timeout=seconds)  # the default would wait for DNS
        self.expired = False
        self._implicit = implicit
        self._wire: socket.socket | None = None
        self._timer = threading.Timer(seconds, self._expire)
        self._timer.daemon = True
        self._timer.start()

    def finish(self) -> None:
        with suppress(OSError):  # the mail's fate is settled, whatever becomes of the goodbye
            self.quit()
        self._timer.cancel()
        self.close()
        if self._wire:
            self._wire.close()

    def _get_socket(self, host: str, port: int, timeout: float) -> socket.socket:
        connection = socket.create_connection((host, port), timeout)
        self._wire = connection.dup()  # TLS takes the original over
        if self.expired:
            connection.close()
            raise TimeoutError
        self._host = host  # `starttls` verifies this name
        own = connection.getsockname()[0]
        self.local_hostname = f"[IPv6:{own}]" if ":" in own else f"[{own}]"
        return self._implicit.wrap_socket(connection, server_hostname=host) if self._implicit else connection

    def _expire(self) -> None:
        self.expired = True
        if self._wire:
            with suppress(OSError):
                self._wire.shutdown(socket.SHUT_RDWR)


class MailServer:
    def __init__(self, settings: EmailSettings, clock: Clock) -> None:
        self._settings = settings
        self._token = settings.oauth and MailToken(settings.oauth, settings.ca_file, clock)
        self._where = "{}:{}".format(*settings.address)
        self._secrets: list[str] = []

    def deliver(self, message: bytes, recipients: Sequence[str]) -> tuple[str, dict[str, DeliveryError]]:
        """What the server said on taking the message, and the recipients that it refused."""
        ends = time.monotonic() + attempt.DEADLINE
        tls = self._settings.tls
        context = None if tls == "none" else self._context()
        token = self._token.get() if self._token else None
        session = _Session(max(ends - time.monotonic(), 0.1), context if tls == "implicit" else None)
        try:
            self._expect(session.connect(*self._settings.address), "the connection")
            session.ehlo_or_helo_if_needed()
            if tls == "starttls":
                self._secure(session, context)
            self._log_in(session, token)
            return self._transact(session, message, recipients)
        except (OSError, UnicodeError) as error:  # smtplib's and ssl's errors are all OSErrors
            raise DeliveryError(f"{self._where}: {self._explain(error, session.expired)}") from None
        finally:
            session.finish()

    def _context(self) -> ssl.SSLContext:
        """smtplib's own would accept any certificate."""
        try:
            return tls_context(self._settings.ca_file)
        except HttpError as error:
            raise DeliveryError(str(error)) from None

    def _secure(self, session: _Session, context: ssl.SSLContext | None) -> None:
        if not session.has_extn("starttls"):
            raise DeliveryError(f"{self._where} does not offer STARTTLS; check the settings port and tls")
        session.starttls(context=context)
        session.ehlo_or_helo_if_needed()

    def _log_in(self, session: _Session, token: str | None) -> None:
        """One try with one mechanism. smtplib's `login` tries them all, which hastens a lock-out."""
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
            wanted = "XOAUTH2" if token else "PLAIN or LOGIN"
            raise DeliveryError(f"{self._where} offers no login by {wanted}; check the settings port and tls")
        lines = [base64.b64encode(step.encode()).decode() for step in steps]
        self._secrets = [secret, *lines]
        reply = session.docmd("AUTH", mechanism if mechanism == "LOGIN" else f"{mechanism} {lines.pop(0)}")
        while reply[0] == 334 and lines:
            reply = session.docmd(lines.pop(0))
        if reply[0] != 235 and self._token:
            self._token.forget()
        self._expect(reply, "the login")

    def _transact(
        self, session: _Session, message: bytes, recipients: Sequence[str]
    ) -> tuple[str, dict[str, DeliveryError]]:
        self._expect(session.mail(self._settings.sender), f"the sender {self._settings.sender}")
        refused = {}
        for recipient in recipients:
            if (reply := session.rcpt(recipient))[0] not in (250, 251):
                refused[recipient] = self._refusal(reply, f"the recipient {recipient}", final=True)
        if refused.keys() == set(recipients):
            text = "; ".join(map(str, refused.values()))
            raise DeliveryError(text, permanent=all(error.permanent for error in refused.values()))
        try:
            reply = session.data(message)
        except smtplib.SMTPDataError as error:
            said = error.smtp_error
            reply = error.smtp_code, said.encode() if isinstance(said, str) else said
        if reply[0] != 250:
            raise self._refusal(reply, "the message", final=True)
        return self._said(reply), refused

    def _expect(self, reply: tuple[int, bytes], what: str) -> None:
        if not 200 <= reply[0] < 300:
            raise self._refusal(reply, what, final=False)

    def _refusal(self, reply: tuple[int, bytes], what: str, *, final: bool) -> DeliveryError:
        permanent = final and reply[0] >= 500 and reply[0] not in _LOGIN_CODES
        return DeliveryError(f"{self._where} refused {what}: {self._said(reply)}", permanent=permanent)

    def _said(self, reply: tuple[int, bytes]) -> str:
        return attempt.quote(f"{reply[0]} {reply[1].decode(errors='replace')}", self._secrets)

    def _explain(self, error: Exception, expired: bool) -> str:
        if expired or isinstance(error, TimeoutError):
            hint = "; port 465 needs tls: implicit" if self._settings.port == 465 else ""
            return f"no complete answer within {attempt.DEADLINE:g}s{hint}"
        match error:
            case ssl.SSLCertVerificationError():
                return (
                    f"its certificate is not trusted ({error.verify_message}); a private CA goes in ca_file"
                )
            case ssl.SSLError():
                return f"TLS failed ({error.reason}); check the settings port and tls"
            case socket.gaierror() | UnicodeError():
                return "the name does not resolve; check the setting host"
        return attempt.quote(getattr(error, "strerror", None) or str(error), self._secrets)
