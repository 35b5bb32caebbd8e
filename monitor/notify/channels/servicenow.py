"""A record on an instance, with notes as the alert goes on. The only writing that the monitor does."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from monitor.incidents.notice import Notice
from monitor.model.message import message
from monitor.notify.channel import Channel, DeliveryError, Receipt, as_preview, listed, record_key
from monitor.notify.templates import NoticeTexts, Templates
from monitor.notify.view import clip, one_line
from monitor.servicenow.api.client import Client, ReadError, Row
from monitor.util.locale import N_

_KEY = "correlation_id"
# Which notice was written last. It goes in the same request as the note, so a retry can tell that it has
# been written without reading the journal, which takes far wider rights.
_MARK = "correlation_display"
_JOURNALS = ("work_notes", "comments")  # these read back empty
_DUPLICATE_STATUSES = (400, 403, 409)  # how it refuses a sys_id that exists is not documented
_URGENCY = {"critical": "1", "warning": "2", "info": "3"}
_CANCELED = "8"  # unlike Resolved, it needs no close code, and those differ between releases
_SHORT_DESCRIPTION_LENGTH = 160
_DESCRIPTION_LENGTH = 4000


@dataclass(frozen=True)
class ServiceNow(Channel):
    name: str
    instance: str | None  # None: that of each notice
    table: str
    templates: Templates
    client_for: Callable[[str], Client]

    def send(self, notice: Notice, recipients: Sequence[str]) -> Receipt:
        instance = self.instance or notice.instance
        try:
            client = self.client_for(instance)
        except KeyError:
            # A replica with older files may not know it yet. An end comes when it has been removed.
            ended = notice.alerts[0].state == "resolved"
            text = message(
                N_("no instance is named %(instance)s; close the record whose correlation_id is %(key)s")
                if ended
                else N_("no instance is named %(instance)s; set the channel's `instance`"),
                instance=instance,
                key=record_key(notice.alerts[0], notice),
            )
            raise DeliveryError(text, permanent=ended) from None
        draft = self.templates.draft(notice, for_people=False)
        try:
            return Receipt(self._write(client, notice, draft), template_error=draft.error)
        except ReadError as error:
            # Never final: the platform answers 400 and 403 for a table or role that can be mended.
            raise DeliveryError(error.failure.whole, retry_after=error.retry_after) from None

    def preview(self, notice: Notice) -> str:
        draft = self.templates.draft(notice, for_people=False)
        return as_preview(self._record(notice, draft) if _opens(notice) else self._note(notice, draft))

    def _write(self, client: Client, notice: Notice, draft: NoticeTexts) -> str:
        found = self._find(client, notice)
        if found is None:
            if not _opens(notice):
                return message("no note: the %(table)s record was deleted or never opened", table=self.table)
            return self._open(client, notice, self._record(notice, draft))
        if _opens(notice) or found.get(_MARK) == _mark(notice):
            return message("%(number)s already has it", number=_number(found))
        fields = self._note(notice, draft)
        try:
            row = client.update(self.table, found["sys_id"], fields)
        except ReadError as error:
            if error.status == 404:
                return message("no note: %(number)s was deleted", number=_number(found))
            raise
        return _outcome(message("noted on %(number)s", number=_number(row)), row, fields)

    def _open(self, client: Client, notice: Notice, fields: Mapping[str, str]) -> str:
        # An insert that timed out may commit after the search. Under one sys_id, the second cannot.
        sys_id = hashlib.sha256(f"{self.table} {fields[_KEY]}".encode()).hexdigest()[:32]
        try:
            row = client.create(self.table, {**fields, "sys_id": sys_id})
        except ReadError as error:
            if error.status in _DUPLICATE_STATUSES and (found := self._find(client, notice)):
                return message("%(number)s already has it", number=_number(found))
            raise
        return _outcome(message("opened %(number)s", number=_number(row)), row, fields)

    def _find(self, client: Client, notice: Notice) -> Row | None:
        (alert,) = notice.alerts
        key = record_key(alert, notice)
        wanted = ["sys_id", "number", _KEY, _MARK]
        rows = client.rows(self.table, f"{_KEY}={key}", fields=wanted, limit=1, count=False).rows
        # The platform drops a term that it cannot use, and would hand over somebody else's record.
        if rows and (rows[0].get(_KEY) != key or not rows[0].get("sys_id")):
            text = N_(
                "the instance does not search %(table)s by correlation_id; "
                "choose a table that extends task, and let the account read that field"
            )
            raise DeliveryError(message(text, table=self.table))
        return rows[0] if rows else None

    def _record(self, notice: Notice, draft: NoticeTexts) -> dict[str, str]:
        fields = {"short_description": draft.subject, "description": draft.text}
        if self.table == "incident":
            fields["urgency"] = _URGENCY["info" if notice.reason == "test" else draft.view.severity]
        fields |= draft.fields(self.name, "fields")
        fields["short_description"] = clip(fields["short_description"], _SHORT_DESCRIPTION_LENGTH)
        fields["description"] = clip(fields["description"], _DESCRIPTION_LENGTH)
        return _inert(fields) | {_KEY: record_key(notice.alerts[0], notice), _MARK: _mark(notice)}

    def _note(self, notice: Notice, draft: NoticeTexts) -> dict[str, str]:
        fields = {"work_notes": draft.text}
        if draft.view.resolved:
            if notice.reason == "test":
                fields |= {"active": "false"} | ({"state": _CANCELED} if self.table == "incident" else {})
            fields |= draft.fields(self.name, "resolved_fields")
        return _inert(fields) | {_MARK: _mark(notice)}


def _opens(notice: Notice) -> bool:
    return notice.alerts[0].state != "resolved" and notice.reason not in ("reminder", "new_cause")


def _mark(notice: Notice) -> str:
    return f"sysevent-monitor {notice.id}"


def _number(row: Row) -> str:
    return one_line(row.get("number") or row["sys_id"])


def _inert(fields: Mapping[str, str]) -> dict[str, str]:
    """A journal shows what stands in [code] as HTML, and a value that starts with javascript: may be run."""
    return {
        name: re.sub(r"(?i)(\[/?code|\A\s*javascript)(?=[\]:])", r"\1 ", value)
        for name, value in fields.items()
    }


def _outcome(done: str, row: Row, sent: Mapping[str, str]) -> str:
    """The platform says nothing of a field that it lacks or may not write, but the record shows it."""
    ignored = [
        name
        for name, value in sent.items()
        if name not in row or (value and not row[name] and name not in _JOURNALS)
    ]
    text = N_("the instance ignored %(fields)s")
    if "active" in sent and row.get("active") == "true" != sent["active"]:
        ignored.append("active")
        text = N_("the instance ignored %(fields)s, so close the record by hand")
    return listed([done, message(text, fields=", ".join(ignored))]) if ignored else done
