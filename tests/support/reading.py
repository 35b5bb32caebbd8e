"""A simulated instance with a reader pointed at it, and tables that make a check ask every question."""

from contextlib import closing, contextmanager

from monitor.config.instance import BasicAuth
from monitor.config.instance import Instance as Target
from monitor.config.settings import Settings
from monitor.model.tallying import measure
from monitor.queries.query import literal
from monitor.servicenow.api.client import Client
from monitor.servicenow.api.events import COLUMNS, TIMES, read_event
from monitor.servicenow.collect.reader import read_snapshot
from monitor.simulator import Instance, serve
from monitor.util.memory import Memory
from tests.support.simulator import NOW, PASSWORD, USERNAME, ManualClock, add_healthy_jobs, event

MINUTE, HOUR, DAY = 60, 3600, 86400


def truth(instance, window=900, late_after=300):
    """What `measure` makes of every row that the instance holds, past all its switches."""

    def text(name, value):
        return "" if value is None else literal(value) if name in TIMES else str(value)

    since = instance.clock() - window
    rows = instance.execute(
        f"SELECT {', '.join(COLUMNS)} FROM sysevent WHERE coalesce(state, '') NOT IN ('processed', 'error') "
        "OR max(coalesce(sys_updated_on, 0), coalesce(processed + processing_duration / 1000, 0)) >= ?",
        [since - 1],
    )
    events = [
        read_event({name: text(name, value) for name, value in zip(COLUMNS, row, strict=True)})
        for row in rows
    ]
    return measure(events, instance.clock(), window, late_after=late_after)


class Rig:
    def __init__(self, instance, url):
        self.instance = instance
        self.clock = instance.clock
        self.switches = instance.switches
        self.url = url
        self.skew = 0  # of the monitor's own clock
        self.deadline = 10
        self.asked = []  # the requests of the latest check
        self.client = None
        self.restart(Memory())

    def restart(self, memory):
        self.close()
        self.memory = memory
        target = Target(url=self.url, auth=BasicAuth(username=USERNAME, password=PASSWORD))
        self.client = Client(target, self.local_time, memory, deadline=self.deadline)

    def local_time(self):
        return self.clock.now + self.skew

    def add(self, *events):
        self.instance.insert("sysevent", events)

    def add_history(self):
        """What even an idle instance holds."""
        self.add(*(event("old.news", state="processed", created=NOW - hours * HOUR) for hours in (5, 6)))

    def add_trouble(self):
        """A backlog, a claim, errors and late events, under healthy jobs."""
        add_healthy_jobs(self.instance)
        self.add(
            *(event("stuck", created=NOW - minutes * MINUTE) for minutes in (40, 30)),
            event("stuck", state="queued.abc", created=NOW - HOUR),
            event("future", process_on=NOW + HOUR, created=NOW - 2 * HOUR),
            event("slow", state="processed", created=NOW - 20 * MINUTE, delay=600, duration=90),
            event("broken", state="error", created=NOW - 5 * MINUTE),
            event("done", state="processed", created=NOW - 3 * HOUR),
        )

    def check(self, *questions, **settings):
        before = self.instance.request_count
        snapshot = read_snapshot(self.client, self.memory, Settings(**settings), self.local_time, questions)
        self.asked = [request for request in self.instance.requests if request.number > before]
        return snapshot

    def values(self, queue="default", **settings):
        snapshot = self.check(**settings)
        assert snapshot.failure is None
        return snapshot.queue_values(queue)

    def flip(self, switches):
        for name, value in switches.items():
            setattr(self.switches, name, value)

    def close(self):
        if self.client:
            self.client.close()


@contextmanager
def rigged():
    instance = Instance(ManualClock())
    with serve(instance) as server, closing(Rig(instance, server.url)) as rig:
        yield rig
