"""A daemon's parts, a simulated instance and a webhook, all on a clock in the test's hand."""

import json
import threading
from contextlib import ExitStack, closing, contextmanager

from monitor.daemon.loop import Loop
from monitor.service.runtime import load_setup
from monitor.simulator import Instance, serve
from monitor.store import alerts, checks
from tests.support.daemon import Crank, write_config
from tests.support.receivers import Receiver
from tests.support.simulator import NOW, ManualClock, add_healthy_jobs, event

SLOT = 900
PILED_UP = {"name": "piled_up", "when": "backlog > 0"}
_OFF = [{"name": name, "enabled": False} for name in ("queue_stalled", "queue_delayed", "processor_down")]


class Watch:
    """`piled_up` stands in for the built-in rules on queues, so that an ageing incident stays one alert."""

    def __init__(self, folder, stack):
        self.folder, self._stack, self.clock = folder, stack, ManualClock()
        self.instance = Instance(self.clock)
        add_healthy_jobs(self.instance)
        self.instance.insert("sysevent", [event(state="processed", created=NOW - 60)] * 2)
        self.url = stack.enter_context(serve(self.instance)).url
        self.hook = stack.enter_context(Receiver())
        self.write()
        self.crank = self.replica("us")
        self.runtime = self.crank.runtime

    def write(self, rules=(PILED_UP,), **settings):
        (self.folder / "rules.yaml").write_text(json.dumps({"rules": [*_OFF, *rules]}))
        usual = {"rules": ["rules.yaml"], "channels": {"hook": {"type": "webhook", "url": self.hook.url}}}
        self.config = write_config(self.folder, self.url, **usual | settings)

    def configure(self, rules=(PILED_UP,), **settings):
        self.write(rules, **settings)
        self.crank.reload()

    def replica(self, owner, clock=None):
        return self._stack.enter_context(closing(Crank(self.config, clock or self.clock, owner)))

    def turn(self, after=0, *, crank=None, mended=False):
        """Gives the number of requests that the instance got."""
        self.clock.advance(after)
        before = self.instance.request_count
        (crank or self.crank).turn(mended=mended)
        return self.instance.request_count - before

    @contextmanager
    def running(self, load=None, **options):
        """The real loop, in place of `turn`."""
        loop = Loop(self.runtime, load or (lambda: load_setup(self.config)), "us", **options)
        thread = threading.Thread(target=loop.run)
        thread.start()
        try:
            yield loop
        finally:
            loop.ask_to_stop()
            thread.join()

    def pile_up(self, queue=""):
        self.instance.insert("sysevent", [event("piled", queue=queue, created=self.clock() - 10)])

    def drain(self):
        self.instance.delete("sysevent", name="piled")

    def break_down(self, reply="bad_gateway", when=lambda _: True):
        return self.instance.faults.inject(reply, when=when, times=None)

    def read(self, query, *arguments):
        with self.runtime.database.reading() as connection:
            return query(connection, *arguments)

    def alerts(self):
        """The oldest first."""
        return self.read(alerts.find)[::-1]

    def slots(self):
        """Counted from `NOW`, each with whether its snapshot is complete."""
        stored = self.read(lambda connection: list(checks.history(connection, "prod", 0)))
        return {slot - NOW: snapshot.complete for slot, snapshot in stored}

    def heard(self):
        posts = self.hook.posts
        return [
            (each["labels"]["alertname"], each["status"]) for post in posts for each in post.json["alerts"]
        ]


@contextmanager
def watching(folder):
    with ExitStack() as stack:
        yield Watch(folder, stack)
