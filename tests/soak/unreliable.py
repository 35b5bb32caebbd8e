"""A webhook and a mail server that fail, hang, throttle, and take a notice without saying so."""

import asyncio
import random
import re
from collections import Counter

from tests.soak.oracle import Arrival, Incident
from tests.support.receivers import Answer, Mail, Mailbox, Receiver

RECIPIENTS = ("ops@example.com", "oncall@example.com")
DESTINATIONS = ("hook", *RECIPIENTS)
_FATES = {"take": 12, "fail": 2, "throttle": 2, "hang": 1, "drop": 2}
_STATUSES = {"[RESOLVED]": "resolved", "[DIGEST]": "digest", "[UPDATE]": "update"}
_HANG = 3  # seconds
_MOST_FAULTS = 3  # for one notice, which keeps its back-off short enough to wait for


def incidents_in(text):
    found = re.findall(r"Incident (\w+)/(\w+)/(\d+)", text)
    return tuple(sorted({Incident(instance, queue, int(number)) for instance, queue, number in found}))


class Fates:
    """Decides what becomes of each attempt, and keeps the list that the oracle reads."""

    def __init__(self, seed, *, kind=False):
        self.kind = kind
        self.arrivals = []
        self.dealt = Counter()
        self.on_arrival = lambda: None
        self._chance = random.Random(seed)
        self._faults = Counter()

    def meet(self, destinations, notice, status, incidents, threads=frozenset()):
        [fate] = self._chance.choices(list(_FATES), _FATES.values())
        if self.kind or self._faults[notice] == _MOST_FAULTS:
            fate = "take"
        self._faults[notice] += fate != "take"
        self.dealt[fate] += 1
        taken, confirmed = fate in ("take", "drop"), fate == "take"
        self.arrivals += [
            Arrival(each, notice, status, incidents, taken, confirmed, threads) for each in destinations
        ]
        self.on_arrival()
        return fate

    def defers(self):
        """Whether one recipient is put off, while the others may get the mail."""
        deferred = not self.kind and self._chance.random() < 0.05
        self.dealt["defer"] += deferred
        return deferred


class Hook(Receiver):
    def __init__(self, fates):
        super().__init__()
        self._fates = fates

    def take(self, post):
        incidents = incidents_in(" ".join(each["annotations"]["summary"] for each in post.json["alerts"]))
        fate = self._fates.meet(["hook"], post.headers["webhook-id"], post.json["status"], incidents)
        if fate == "drop":
            raise ConnectionAbortedError  # the server hangs up
        return {
            "take": Answer(),
            "fail": Answer(503),
            "throttle": Answer(429, headers={"Retry-After": "1"}),
            "hang": Answer(504, delay=_HANG),
        }[fate]


class MailServer(Mailbox):
    def __init__(self, fates):
        super().__init__()
        self._fates, self._by_thread = fates, {}

    async def handle_RCPT(self, server, session, envelope, address, options):  # noqa: N802
        if self._fates.defers():
            return "452 4.2.2 Mailbox full"
        return await super().handle_RCPT(server, session, envelope, address, options)

    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        mail = Mail(envelope.mail_from, envelope.rcpt_tos, envelope.content, None, False)
        status = _STATUSES.get(mail.subject.split()[0], "firing")
        threads = frozenset(mail.message.get("References", "").split())
        notice = str(mail.message["Message-ID"])
        # Once an update has said that the first alert ended, only the thread tells which incident it is.
        named = incidents_in(mail.text) or self._by_thread.get(threads, ())
        self._by_thread.update({threads: named} if threads else {})
        fate = self._fates.meet(mail.recipients, notice, status, named, threads)
        if fate == "hang":
            await asyncio.sleep(_HANG)
        elif fate == "drop":
            server.transport.abort()
        return {"take": "250 Queued", "throttle": "421 4.7.0 Slow down"}.get(fate, "451 4.3.0 Try again")
