"""Mail, as text and HTML."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime

from monitor.alerts.notice import Notice
from monitor.config.channels import EmailSettings
from monitor.notify.channel import Channel, DeliveryError, Receipt, record_key
from monitor.notify.channels.smtp import MailServer
from monitor.notify.templates import NoticeTexts, Templates
from monitor.util.clock import Clock

_MOST_ROOTS = 100  # about 5 kB of header


class Email(Channel):
    def __init__(self, settings: EmailSettings, templates: Templates, clock: Clock) -> None:
        self._settings = settings
        self._templates = templates
        self._server = MailServer(settings, clock)

    def send(self, notice: Notice, recipients: Sequence[str]) -> Receipt:
        recipients = [each for each in recipients if each]
        if not recipients:
            raise DeliveryError("the channel has no recipients; list some under `to`", permanent=True)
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
        mail["Subject"] = draft.subject.replace("=?", "= ?")
        mail["Date"] = format_datetime(datetime.fromtimestamp(notice.created_at, UTC))
        mail["Message-ID"] = _identifier(notice.id, domain)
        if roots := _thread_roots(notice):
            mail["In-Reply-To"] = roots[0]
            mail["References"] = " ".join(roots)
        mail["Auto-Submitted"] = "auto-generated"
        mail["X-Auto-Response-Suppress"] = "All"  # Exchange's own way to say the same
        mail.set_content(draft.text, cte="quoted-printable")
        mail.add_alternative(draft.html, subtype="html", cte="quoted-printable")
        return mail


def _thread_roots(notice: Notice) -> list[str]:
    """A made-up first message for each trouble that the notice tells of, the oldest first."""
    if notice.trends:
        return []
    alerts = sorted(notice.alerts, key=lambda alert: (alert.started_at, alert.id, alert.fingerprint))
    keys = dict.fromkeys(alert.thread.key or record_key(alert, notice) for alert in alerts)
    # Not the sender's domain: with a long one the header would be encoded, and no longer thread.
    return [_identifier(key, "alert.invalid") for key in list(keys)[:_MOST_ROOTS]]


def _identifier(local: str, domain: str) -> str:
    return "<{}@{}>".format(*(re.sub(r"[^A-Za-z0-9_.-]", "-", part) for part in (local, domain)))
