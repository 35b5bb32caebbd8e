"""Starts incidents on the demo's instance, and prints each check, incident and notice."""

import itertools
import textwrap
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from monitor.demo.running import INSTANCE, SLOT, Demo, body_of
from monitor.model.measures import format_value
from monitor.simulator import incidents
from monitor.simulator.model.incidents import Incident
from monitor.store import checks, outbox
from monitor.store import incidents as stored
from monitor.util.clock import Seconds, Timestamp, slot_of

_QUICK = SLOT / 1.2  # for the first incident: a check every 1.2 s
_LEISURELY = SLOT / 15  # afterwards, so that the pages hold still long enough to be read


@dataclass(frozen=True)
class _Episode:
    incident: Incident
    queue: str
    lasting: Seconds
    opening: str


_FIRST = _Episode(incidents.flood(), "default", 1200, "A business rule starts to flood the default queue.")
_LATER = (
    _Episode(
        incidents.slow_handler(), "default", 3000, "A script action starts to wait 99 s for a vendor's API."
    ),
    _Episode(incidents.failing_event(), "x_acme_integration", 2700, "An integration's events start to fail."),
    _Episode(incidents.vanished_processors(), "default", 2700, "The default queue's jobs vanish."),
    _FIRST,
)


class Narrator:
    """Runs the incidents and reports them through `say`, which takes a line and its style."""

    def __init__(self, demo: Demo, say: Callable[[str, str], None], stopping: threading.Event) -> None:
        self._demo = demo
        self._say = say
        self._stopping = stopping
        self._slot = slot_of(demo.clock(), SLOT)
        self._first_mail = self._mails = len(demo.inbox.mails)
        self._webhooks = len(demo.inbox.webhooks)
        self._states: dict[int, str] = {}  # of the incidents that are not closed

    def first_incident(self) -> None:
        self._play(_FIRST, _QUICK)

    def later_incidents(self) -> None:
        for episode in itertools.cycle(_LATER):
            if self._stopping.is_set():
                return
            self._play(episode, _LEISURELY)

    def _play(self, episode: _Episode, speed: float) -> None:
        """From a calm check, through the incident, until it is closed."""
        self._next_check(episode.queue, speed)
        begins = self._slot + 60
        self._demo.platform.start(episode.incident, at=begins, lasting=episode.lasting)
        self._line(begins, "trouble", episode.opening, "bold red")
        while self._slot + SLOT < begins + episode.lasting and not self._stopping.is_set():
            self._next_check(episode.queue, speed)
        self._line(begins + episode.lasting, "fixed", "Someone fixes it.", "bold green")
        self._next_check(episode.queue, speed)
        while self._states and not self._stopping.is_set():
            self._next_check(episode.queue, speed)

    def _next_check(self, queue: str, speed: float) -> None:
        """Moves the clock to the next slot and waits for the daemon, however slow the machine is."""
        clock, database = self._demo.clock, self._demo.daemon.runtime.database
        self._slot += SLOT
        clock.set(clock(), speed=speed)
        self._stopping.wait(max(0, self._slot - clock()) / speed)
        clock.set(max(clock(), self._slot), speed=1)
        while not self._stopping.wait(0.05):
            with database.reading() as connection:
                check = checks.latest(connection, [INSTANCE])[INSTANCE]
                states = {each.id: each.state for each in stored.going_on(connection, INSTANCE)}
                if check.slot < self._slot or outbox.backlogs(connection):
                    continue
            self._slot = check.slot
            figures = (
                format_value(name, check.queues[queue][name])
                for name in ("backlog", "oldest_wait", "late", "errors")
            )
            self._line(
                check.slot,
                "check",
                "{}: backlog {}, oldest wait {}, late {}, errors {}".format(queue, *figures),
                "",
            )
            self._tell_incidents(states)
            self._tell_arrivals()
            return

    def _tell_incidents(self, states: Mapping[int, str]) -> None:
        for number in sorted(states.keys() | self._states.keys()):
            if (state := states.get(number, "closed")) != self._states.get(number):
                style = "bold yellow" if state == "open" else "bold green"
                self._line(
                    self._slot, "incident", f"{state}  {self._demo.daemon.url}/incidents/{number}", style
                )
        self._states = {number: state for number, state in states.items() if state != "closed"}

    def _tell_arrivals(self) -> None:
        inbox = self._demo.inbox
        for post in inbox.webhooks[self._webhooks :]:
            self._webhooks += 1
            names = ", ".join(alert["labels"]["alertname"] for alert in post["alerts"])
            self._line(self._slot, "webhook", f"{post['status']}: {names}", "cyan")
        for mail in inbox.mails[self._mails :]:
            self._mails += 1
            self._line(self._slot, "mail", str(mail["Subject"]), "cyan")
            if self._mails == self._first_mail + 1:
                self._say(
                    textwrap.indent(f"\n{body_of(mail, 'plain').strip()}\n", "    | ", lambda _: True), "dim"
                )
            self._say(f"{'':17}Open it: {inbox.url}/mail/{self._mails}", "dim")

    def _line(self, at: Timestamp, what: str, text: str, style: str) -> None:
        if not self._stopping.is_set():
            self._say(f"{time.strftime('%H:%M', time.gmtime(at))}  {what:<9} {text}", style)
