"""Everything around the daemons: instances on which incidents come and go, and the receivers."""

import json
import random
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import httpx

from monitor.simulator import Instance, serve
from tests.soak import days, oracle
from tests.soak.oracle import USUAL, Incident
from tests.soak.unreliable import DESTINATIONS, RECIPIENTS, Fates, Hook, MailServer, incidents_in
from tests.support.daemon import Daemon, write_config
from tests.support.simulator import USERNAME, add_healthy_jobs, event

INSTANCES = ("prod", "test")
QUEUES = ("mail", "flows", "sync")
THREADED = "sync"  # a second alert outlasts each of its incidents, so the mail of the end must wait for it
_SUMMARY = "Incident {{ sn_instance }}/{{ queue }}/{{ backlog }}"
RULES = [
    {"name": "queue_delayed", "exclude": {"queue": USUAL}, "summary": _SUMMARY, "digest": False},
    {
        "name": USUAL,
        "match": {"queue": USUAL},
        "when": "oldest_wait > 5m",
        "summary": _SUMMARY,
        "digest": True,
    },
    {"name": "piled_up", "when": "backlog > 0", "match": {"queue": THREADED}, "notify": ["mail"]},
    {"name": "queue_stalled", "enabled": False},
    {"name": "processor_down", "enabled": False},
]


class World:
    """Each queue is calm, then has an incident, then is calm again.

    A spell lasts until some daemon's backlog gauge shows it, which proves that a check was committed while it
    lasted. So each incident owes one record and two notices, and the alert tables have no say in that.
    """

    def __init__(self, folder, seed, *, replicas=1, kind=False, digests=False, **settings):
        self.fates = Fates(seed, kind=kind)
        self.instances = {name: Instance(time.time) for name in INSTANCES}
        self.incidents = []
        self.daemons = []
        self.on_request = lambda _: None
        self._folder, self._replicas, self._settings = folder, replicas, settings
        self._chance = random.Random(seed)
        self._digests = digests
        queues = (*QUEUES, USUAL) if digests else QUEUES
        self._backlogs = {(instance, queue): 0 for instance in INSTANCES for queue in queues}
        self._easing = set()

    def __enter__(self):
        with ExitStack() as stack:
            hook, mail = stack.enter_context(Hook(self.fates)), stack.enter_context(MailServer(self.fates))
            urls = {name: stack.enter_context(serve(each)).url for name, each in self.instances.items()}
            (self._folder / "rules.yaml").write_text(json.dumps({"rules": RULES}))
            config = write_config(
                self._folder,
                instances={name: {"url": url, "auth": {"type": "api_key"}} for name, url in urls.items()},
                channels={"hook": {"type": "webhook", "url": hook.url}, "mail": mail.settings(to=RECIPIENTS)},
                **{"interval": "1s", "rules": ["rules.yaml"]} | self._settings,
            )
            if self._digests:
                days.make_usual(config, INSTANCES, USUAL)
            for instance in self.instances.values():
                add_healthy_jobs(instance)
                instance.before_request.append(lambda request: self.on_request(request))
                instance.insert("sysevent", [event(state="processed", created=time.time() - 5)] * 2)
                instance.accounts.api_keys = {f"key-{n}": USERNAME for n in range(self._replicas)}
            for number in range(self._replicas):
                keys = {f"SYSEVENT_INSTANCES__{name.upper()}__AUTH__KEY": f"key-{number}" for name in urls}
                self.daemons.append(Daemon(config, env=keys).start(wait=False))
                stack.callback(self.daemons[-1].kill)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def sender_of(self, request):
        """Each replica has a key of its own."""
        return self.daemons[int(request.headers["x-sn-apikey"].removeprefix("key-"))]

    @contextmanager
    def incidents_coming_and_going(self):
        def work():
            while not over.wait(0.2):
                self._step(more=True)

        over = threading.Event()
        thread = threading.Thread(target=work)
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()

    def calm_down(self, patience=60):
        """Ends the incidents, and lets the daemons catch up."""
        self.fates.kind = True
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline and not self._step(more=False):
            time.sleep(0.2)

    def settle(self, interruptions, patience=60):
        """Gives the oracle's findings, once all is calm."""
        self.calm_down(patience)
        listed = self.daemons[0].cli("alerts", "list", "--all", "--json")
        records = [
            (next(iter(incidents_in(each["summary"])), each["rule"]), each["state"])
            for each in json.loads(listed.stdout)
            if each["rule"] != "piled_up" or each["state"] != "resolved"
        ]
        return oracle.faults(self.incidents, self.fates.arrivals, records, DESTINATIONS, interruptions)

    def _step(self, *, more):
        """Says whether all is calm and sent."""
        gauges = self._scrape()
        seen = [
            (instance, queue)
            for (instance, queue), backlog in self._backlogs.items()
            if gauges.get(("sysevent_up", instance))
            and gauges.get(("sysevent_queue_backlog_events", queue, instance), 0) == backlog
        ]
        calm = len(seen) == len(self._backlogs) and not any(self._backlogs.values())
        for instance, queue in seen:
            moves = not more or self._chance.random() < 0.1
            if moves and self._backlogs[instance, queue]:
                self._end(instance, queue)
            elif moves and more and self._is_digested(instance, queue):
                self._begin(instance, queue)
        return calm and not any(
            value for key, value in gauges.items() if key[0] == "sysevent_notices_waiting"
        )

    def _begin(self, instance, queue):
        number = 1 + sum(each[:2] == (instance, queue) for each in self.incidents)
        self.instances[instance].insert(
            "sysevent", [event("late", queue=queue, created=time.time() - 400)] * number
        )
        self._backlogs[instance, queue] = number
        self.incidents.append(Incident(instance, queue, number))

    def _end(self, instance, queue):
        """On the threaded queue, fresh events first take the place of the late ones."""
        key, rows = (instance, queue), self.instances[instance]
        if queue == THREADED and key not in self._easing:
            self._easing.add(key)
            rows.insert(
                "sysevent", [event("fresh", queue=queue, created=time.time() - 5)] * (self._backlogs[key] + 1)
            )
            rows.delete("sysevent", queue=queue, name="late")
            self._backlogs[key] += 1
        else:
            self._easing.discard(key)
            rows.delete("sysevent", queue=queue)
            self._backlogs[key] = 0

    def _is_digested(self, instance, queue):
        """A digest lists only a warning's latest alert, so the next waits until the last was listed."""
        usual = [each for each in self.incidents if each[:2] == (instance, USUAL) and queue == USUAL]
        return all(
            oracle.is_digested(one, to, self.fates.arrivals) for one in usual[-1:] for to in RECIPIENTS
        )

    def _scrape(self):
        for daemon in self.daemons:
            with suppress(httpx.TransportError):
                return daemon.metrics()
        return {}
