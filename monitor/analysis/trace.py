"""What became of one record's events and mails, in a sentence and as JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from monitor.causes.cause import Cause, CauseKind, causes_as_json
from monitor.model.events import EventRow, MailRow
from monitor.model.message import duration, joined, message, timestamp
from monitor.queries import links
from monitor.util.clock import Seconds, Timestamp, rfc3339, rfc3339_or_none
from monitor.util.locale import N_

_WRITING: Seconds = 5  # how long after an event's run its mail may be dated
_BECAUSE: Mapping[CauseKind, str] = {
    "flood": N_("behind a flood of %(event)s"),
    "slow_handler": N_("behind slow runs of %(event)s"),
    "no_processor": N_("while the queue lacked a processor"),
    "stuck_claims": N_("while events were stuck on a processor"),
    "upgrade": N_("during an upgrade"),
}


class _Step(NamedTuple):
    """An event with the mail that it made. Either may be missing."""

    event: EventRow | None
    mail: MailRow | None


@dataclass(frozen=True, kw_only=True)
class Trace:
    url: str  # of the instance
    table: str
    sys_id: str
    number: str
    read_on: str  # the instance's host, if the address had another; clones share their sys_ids
    since: Timestamp
    now: Timestamp
    unread_before: str  # why there may have been earlier events; empty if there were none
    late_after: Seconds
    events: Sequence[EventRow]
    mails: Sequence[MailRow] | None  # None: they could not be read
    causes: Mapping[str, Sequence[Cause]] = field(default_factory=dict)  # by a late event's sys_id
    problems: Sequence[str] = ()

    @property
    def link(self) -> str:
        return links.record(self.url, self.table, self.sys_id) if self.table else ""

    def link_to(self, row: EventRow | MailRow) -> str:
        return links.record(self.url, "sysevent" if isinstance(row, EventRow) else "sys_email", row.sys_id)

    def delay_of(self, row: EventRow | MailRow | None) -> Seconds | None:
        """How long it waited, or has waited so far. None if it is not due, or that is not known."""
        if isinstance(row, MailRow):
            return max((row.sent or self.now) - row.created, 0) if row.sent or row.is_waiting else None
        if row is None or row.due is None or row.due > self.now:
            return None
        return row.delay if row.processed or row.finished or row.transferred else self.now - row.due

    def is_late(self, row: EventRow | MailRow | None) -> bool:
        return (self.delay_of(row) or 0) > self.late_after

    @property
    def answer(self) -> str:
        """One sentence on the worst that happened, which can be translated."""
        due = [each for each in self.events if each.due is not None and each.due <= self.now]
        mails = [each for each in self.mails or () if not each.is_sms]
        steps = [_Step(_maker_of(mail, due), mail) for mail in mails]
        steps += (_Step(each, None) for each in due if all(each is not step.event for step in steps))
        if troubled := list(filter(self._is_troubled, steps)):
            event, mail = max(troubled, key=self._harm)
            first, second = self._of_event(event), self._of_mail(event, mail)
        else:
            first, second = self._of_all_events(due), self._of_all_mails(mails)
            if self.unread_before:
                second = message("%(mails)s; %(limit)s", mails=second, limit=self.unread_before)
        name = self.number or f"{self.table} {self.sys_id}".strip()
        if self.read_on:
            name = message("%(record)s on %(host)s", record=name, host=self.read_on)
        return message("%(record)s: %(events)s, and %(mails)s.", record=name, events=first, mails=second)

    def _is_troubled(self, step: _Step) -> bool:
        event, mail = step
        is_unsent = mail and not mail.sent and mail.type != "send-ignored"
        is_unclear = event and (event.state != "processed" or event.delay is None)
        return bool(is_unsent or is_unclear or any(map(self.is_late, step)))

    def _harm(self, step: _Step) -> tuple[bool, bool, bool, Seconds]:
        """Ranks what is late and still waits first, then a mail that was hurt, then an event that was."""
        event, mail = step
        waiting = (
            event if event and not event.processed else None,
            mail if mail and mail.is_waiting else None,
        )
        has_failed = bool((event and event.state == "error") or (mail and mail.type == "send-failed"))
        is_hurt = has_failed or any(map(self.is_late, step))
        delay = sum(self.delay_of(row) or 0 for row in step)
        return any(map(self.is_late, waiting)), is_hurt and bool(mail), is_hurt, delay

    def _of_event(self, event: EventRow | None) -> str:
        if event is None:
            return message("no event is on record for its mail")
        if self.delay_of(event) is None:
            text = N_("its event %(event)s waited for a time that is not known")
        elif not self.is_late(event):
            text = (
                N_("its event %(event)s started on time")
                if event.finished
                else N_("its event %(event)s has been due for %(wait)s")
            )
        elif event.processed:
            text = N_("its event %(event)s waited %(wait)s in queue %(queue)s from %(due)s %(why)s")
        else:
            text = N_(
                "its event %(event)s has waited %(wait)s so far in queue %(queue)s, since %(due)s, %(why)s"
            )
        causes = [
            message(_BECAUSE[each.kind], event=each.event or "") for each in self.causes.get(event.sys_id, ())
        ]
        why = joined(causes[:2], N_("%(first)s, and also %(rest)s")) or message(
            "for a reason that is not known"
        )
        wait, due = duration(self.delay_of(event) or 0), timestamp(event.due or 0)
        told = message(text, event=event.name, queue=event.queue, wait=wait, due=due, why=why)
        return message("%(event)s, then ended in error", event=told) if event.state == "error" else told

    def _of_mail(self, event: EventRow | None, mail: MailRow | None) -> str:
        if self.mails is None:
            return self._of_all_mails([])
        if mail is None and self.mails and event and event.finished:
            return message("none of the record's mails could be matched to it")
        if mail is None:
            return (
                message("it made no mail") if event and event.finished else message("it has made no mail yet")
            )
        texts = {
            "sent": N_("the sender then took %(wait)s to send the mail of %(time)s"),
            "send-failed": N_("the mail of %(time)s was refused for good"),
            "send-ignored": N_("the mail of %(time)s was dropped as a duplicate or for lack of a recipient"),
        }
        text = texts.get(mail.type, N_("the mail of %(time)s has waited %(wait)s for the sender (%(type)s)"))
        return message(
            text, wait=duration(self.delay_of(mail) or 0), time=timestamp(mail.created), type=mail.type
        )

    def _of_all_events(self, due: Sequence[EventRow]) -> str:
        if due:
            longest = max(self.delay_of(each) or 0 for each in due)
            return message("every event was on time, waiting at most %(wait)s", wait=duration(longest))
        if self.events:
            return message("none of its events is known to have been due yet")
        return (
            message("no event was made since %(time)s", time=timestamp(self.since))
            if self.unread_before
            else message("no event was made")
        )

    def _of_all_mails(self, mails: Sequence[MailRow]) -> str:
        if self.mails is None:
            return message("its mails could not be read")
        if waits := [self.delay_of(each) or 0 for each in mails if each.sent]:
            return message("the sender took at most %(wait)s for each mail", wait=duration(max(waits)))
        if mails:
            return self._of_mail(None, mails[-1])
        return message("no mail was found") if self.unread_before else message("no mail was made")

    def as_json(self) -> dict[str, Any]:
        record = {"table": self.table, "sys_id": self.sys_id, "number": self.number, "link": self.link}
        return {
            "record": {name: value or None for name, value in record.items()},
            "answer": self.answer,
            "since": rfc3339(self.since),
            "problems": [*self.problems],
            "events": list(map(self._event_as_json, self.events)),
            "mails": None if self.mails is None else list(map(self._mail_as_json, self.mails)),
        }

    def _event_as_json(self, event: EventRow) -> dict[str, Any]:
        return {
            "name": event.name,
            "queue": event.queue,
            "state": event.state,
            "due": rfc3339_or_none(event.due),
            "started": rfc3339_or_none(event.processed),
            "delay": self.delay_of(event),
            "duration": event.duration,
            **causes_as_json(self.causes.get(event.sys_id, ())),
            "link": self.link_to(event),
        }

    def _mail_as_json(self, mail: MailRow) -> dict[str, Any]:
        return {
            "type": mail.type,
            "created": rfc3339(mail.created),
            "sent": rfc3339_or_none(mail.sent),
            "delay": self.delay_of(mail),
            "link": self.link_to(mail),
        }


def _maker_of(mail: MailRow, events: Sequence[EventRow]) -> EventRow | None:
    """Finds the event that ran when a mail was written, and ended nearest to that. No column links them."""
    running = [
        each
        for each in events
        if each.processed and each.processed <= mail.created <= (each.ended or 0) + _WRITING
    ]
    return min(running, key=lambda each: abs((each.ended or 0) - mail.created), default=None)
