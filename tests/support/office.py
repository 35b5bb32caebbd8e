"""The outbox against real receivers, with the clock in the test's hand."""

import threading
from dataclasses import replace

from monitor.config.settings import Settings
from monitor.incidents.news import Told
from monitor.model.health import ProcessHealth
from monitor.notify.channels import open_channel
from monitor.notify.templates import load_templates
from monitor.notify.worker import OutboxWorker
from monitor.store import alerts, incidents, outbox
from monitor.store.leases import Leases
from tests.support.records import notice
from tests.support.simulator import ManualClock

HOUR, DAY = 3600, 86400


class Office:
    def __init__(self, database, hook, mailbox):
        self.database, self.hook, self.mailbox, self.clock = database, hook, mailbox, ManualClock()
        channels = {"hook": {"type": "webhook", "url": hook.url}, "mail": mailbox.settings()}
        self.settings = Settings.model_validate({"channels": channels})
        self.templates = load_templates(self.settings)
        self.clients = {}

    def add(self, **sections):
        self.settings = Settings.model_validate({"channels": {**self.settings.channels, **sections}})

    def configure(self, **section):
        self.settings = Settings.model_validate({"channels": {"hook": section}})

    def save(self, record, told=()):
        with self.database.writing() as connection:
            saved = alerts.save(connection, record)
            incidents.save_told(connection, saved.id, dict.fromkeys(told, Told()))
        return saved

    def owe(self, *records, **fields):
        owed = notice(*records, **{"created_at": self.clock()} | fields)
        with self.database.writing() as connection:
            outbox.enqueue(connection, [owed])
        return owed

    def worker(self, name="hook"):
        """A new one each time, as after a restart."""
        known = name in self.settings.channels
        return OutboxWorker(
            name=name,
            channel=open_channel(name, self.settings, self.templates, self.clock, self.clients.get)
            if known
            else None,
            channels=self.settings.channels,
            others_are_checking=lambda _: False,
            database=self.database,
            leases=Leases(self.database, self.clock, "us"),
            clock=self.clock,
            health=ProcessHealth(),
            stopping=threading.Event(),
            is_reloaded=lambda: False,
        )

    def deliver(self, name="hook", *, after=0):
        self.clock.advance(after)
        return self.worker(name).deliver()

    def outcomes(self, record):
        with self.database.reading() as connection:
            return [attempt.outcome for attempt in outbox.attempts_of(connection, [record.id])]

    def heard(self):
        return [
            (each["labels"]["queue"], each["status"])
            for post in self.hook.posts
            for each in post.json["alerts"]
        ]


def ended(firing):
    return replace(firing, state="resolved", resolved_at=firing.fired_at + 900)
