"""What the loop and the pages share while the daemon runs."""

import hashlib
import threading
from dataclasses import dataclass
from pathlib import Path

from monitor.config.load import load_settings
from monitor.config.settings import Settings
from monitor.model.health import ProcessHealth
from monitor.notify.templates import Templates, load_templates
from monitor.rules.loading import load_rules
from monitor.rules.rule import RuleSet
from monitor.servicenow.api.client import Client
from monitor.store import memory
from monitor.store.database import Database
from monitor.util.clock import Clock
from monitor.util.memory import Memory
from monitor.util.problems import InputError, Problem


@dataclass(frozen=True)
class Setup:
    """Everything that users write, checked as a whole. A reload replaces it as a whole."""

    settings: Settings
    rules: RuleSet
    templates: Templates

    @property
    def checksum(self) -> str:
        """A hash that is equal among replicas that agree on which rules, instances and channels exist."""
        parts = (self.rules.checksum, sorted(self.settings.instances), sorted(self.settings.channels))
        return hashlib.sha256(repr(parts).encode()).hexdigest()


def load_setup(config: Path | None) -> Setup:
    settings = load_settings(config)
    problems: list[Problem] = []
    try:
        rules = load_rules(settings)
    except InputError as error:
        problems += error.problems
    try:
        templates = load_templates(settings)
    except InputError as error:
        problems += error.problems
    if problems:
        raise InputError(*problems)
    return Setup(settings, rules, templates)


class Runtime:
    def __init__(self, setup: Setup, database: Database, clock: Clock) -> None:
        self.setup = setup  # read it once for each piece of work, since a reload may replace it
        self.database = database
        self.clock = clock
        self.health = ProcessHealth()
        self._lock = threading.RLock()
        self._clients: dict[tuple[str, bool], Client] = {}
        self._replaced: list[Client] = []

    def client(self, instance: str, *, writing: bool = False) -> Client:
        """Returns an instance's client. Writes have their own, so that none holds up a check."""
        key = instance, writing
        with self._lock:
            if key not in self._clients:
                target = self.setup.settings.instances[instance]
                self._clients[key] = Client(target, self.clock, self.memory(instance))
            return self._clients[key]

    def memory(self, instance: str) -> Memory:
        return memory.stored(self.database, memory.instance_scope(instance))

    def setup_and_client(self, instance: str) -> tuple[Setup, Client | None]:
        """Returns the setup and a client made from it, or no client if a reload removed the instance."""
        with self._lock:
            return self.setup, self.client(instance) if instance in self.setup.settings.instances else None

    def replace_setup(self, setup: Setup) -> None:
        with self._lock:
            self.setup = setup
            # A check may still be using the old clients, so they are closed one reload later.
            unused, self._replaced, self._clients = self._replaced, list(self._clients.values()), {}
        for client in unused:
            client.close()

    def close(self) -> None:
        for client in [*self._replaced, *self._clients.values()]:
            client.close()
        self.database.close()
