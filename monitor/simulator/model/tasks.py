"""The incidents that events are about, and the mails that those events make and the sender sends."""

from collections.abc import Iterable
from typing import Any

from monitor.simulator.instance import Instance
from monitor.simulator.model.jobs import fixed_id
from monitor.simulator.model.traffic import SECRET, Event
from monitor.util.clock import Timestamp

_MAILING = ("incident.inserted", "incident.commented", "incident.assigned.to.group")
_WORKED_FOR = 60  # seconds in which events are about the same few records
_AT_ONCE = 2
_SENDER_EVERY = 60


class Tasks:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._unsent: list[dict[str, Any]] = []

    def assign(self, event: Event) -> None:
        """Makes a new event of the incident table name a task."""
        if event.kind.table == "incident":
            turn = int(event.created // _WORKED_FOR)
            number = f"INC{(turn * _AT_ONCE + int(event.luck * 1000) % _AT_ONCE) % 10**7:07}"
            event.record = fixed_id(number)
            row = {"sys_id": event.record, "number": number, "sys_class_name": "incident"}
            more = {"short_description": SECRET, "sys_created_on": turn * _WORKED_FOR}
            self._instance.insert("task", [row | more], replace=True)

    def mail(self, changed: Iterable[Event], now: Timestamp) -> None:
        """Writes the mails of the events that have run, and sends those that the sender has reached."""
        self._unsent += (
            {
                "sys_id": fixed_id("mail", event.sys_id),
                "target_table": "incident",
                "instance": event.record,
                "notification_type": "SMTP",
                **dict.fromkeys(("subject", "body", "recipients"), SECRET),
                "sys_created_on": (event.started or 0) + event.duration,
            }
            for event in changed
            if event.record and event.state == "processed" and event.kind.name in _MAILING
        )
        for row in self._unsent:
            sent = (row["sys_created_on"] // _SENDER_EVERY + 1) * _SENDER_EVERY
            row["type"], row["sys_updated_on"] = (
                ("sent", sent) if sent <= now else ("send-ready", row["sys_created_on"])
            )
        self._instance.insert("sys_email", self._unsent, replace=True)
        self._unsent = [row for row in self._unsent if row["type"] != "sent"]
