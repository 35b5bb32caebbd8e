"""Mail, as text and HTML."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime

from monitor.alerts.notice import Notice
from monitor.config.channels import EmailSettings
from monitor.notify.channel import Channel, DeliveryError, Receipt
from monitor.notify.channels.attempt import record_key
from monitor.notify.channels.smtp import MailServer
from monitor.notify.templates import Draft, Templates
from monitor.notify.view import started_at
from monitor.util.clock import Clock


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
        message = self._compose(notice, draft, recipients)
        # Folding can put a blank before a subject. Only encoded words need lines to be short.
        wire = message.as_bytes(policy=SMTP.clone(max_line_length=998 if draft.subject.isascii() else 78))
        detail, refused = self._server.deliver(wire, recipients)
        return Receipt(detail, refused, draft.error)

    def preview(self, notice: Notice) -> str:
        draft = self._templates.draft(notice)
        return f"Subject: {draft.subject}\n\n{draft.text}"

    def _compose(self, notice: Notice, draft: Draft, recipients: Sequence[str]) -> EmailMessage:
        domain = self._settings.sender.rpartition("@")[2]
        oldest = min(notice.alerts, key=lambda alert: (started_at(alert), alert.id, alert.fingerprint))
        message = EmailMessage(SMTP)
        message["From"] = self._settings.sender
        message["To"] = ", ".join(filter(None, notice.recipients)) or ", ".join(recipients)
        # A mail program would decode an encoded word that came in a queue's name.
        message["Subject"] = draft.subject.replace("=?", "= ?")
        message["Date"] = format_datetime(datetime.fromtimestamp(notice.created_at, UTC))
        message["Message-ID"] = _identifier(notice.id, domain)
        # Not the sender's domain: with a long one the header would be encoded, and no longer thread.
        message["In-Reply-To"] = message["References"] = _identifier(
            record_key(oldest, notice), "alert.invalid"
        )
        message["Auto-Submitted"] = "auto-generated"
        message["X-Auto-Response-Suppress"] = "All"  # Exchange's own way to say the same
        message.set_content(draft.text, cte="quoted-printable")
        message.add_alternative(draft.html, subtype="html", cte="quoted-printable")
        return message


def _identifier(local: str, domain: str) -> str:
    return "<{}@{}>".format(*(re.sub(r"[^A-Za-z0-9_.-]", "-", part) for part in (local, domain)))
