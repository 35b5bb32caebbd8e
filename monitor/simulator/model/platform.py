"""The platform: traffic arrives, queues run, shards rotate, incidents come and go, and the rows follow."""

import heapq
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import count

from monitor.simulator.dates import DAY
from monitor.simulator.instance import Instance
from monitor.simulator.model import jobs
from monitor.simulator.model.incidents import Incident
from monitor.simulator.model.queues import LAYOUTS, Layout, Processor, Queue
from monitor.simulator.model.tasks import Tasks
from monitor.simulator.model.traffic import ORDINARY, Event, Stream
from monitor.util.clock import Seconds, Timestamp

_SHARDS = 7
_NODE_BOUND_FOR = 300
_GONE_NODE = 99


def _node(number: int) -> str:
    return f"app{number:02}.example.service-now.com:acme{number:03}"


@dataclass
class _Episode:
    """An incident that is switched on."""

    id: str
    since: Timestamp
    stream: Stream | None = None
    stranded: list[Event] = field(default_factory=list)


class Platform:
    """Fills an instance from `start` (by default its clock's time). `rate` is ordinary events a second.

    With `framework`, every queue is served by the processing framework; without, only the custom one is.
    With `tasks`, it also fills `task` and `sys_email`.
    """

    def __init__(
        self,
        instance: Instance,
        seed: int = 0,
        *,
        start: Timestamp | None = None,
        rate: float = 0.5,
        nodes: int = 2,
        framework: bool = False,
        tasks: bool = False,
    ) -> None:
        self.instance = instance
        self.now = instance.clock() if start is None else start
        self.nodes = [_node(number) for number in range(1, nodes + 1)]
        self._seed = seed
        self._tasks = Tasks(instance) if tasks else None
        self._installed = self.now - 200 * DAY
        self._ordinary = Stream(ORDINARY, rate, self.now, str(seed))
        self._episodes: dict[Incident, _Episode] = {}
        self._agenda: list[tuple[Timestamp, int, Callable[[], None]]] = []
        self._serials = count()
        self._node_bound: deque[Event] = deque()
        self._changed: dict[str, Event] = {}
        self._described: set[tuple[str, str]] = set()
        self._queues: dict[str, Queue] = {}
        for layout in LAYOUTS:
            self._add_queue(replace(layout, model="framework") if framework else layout)
        self._record_upgrade(jobs.fixed_id("installed"), self._installed, self._installed + 3600)
        self.at((self.now // DAY + 1) * DAY, self._new_day)
        self._write()

    @property
    def incidents(self) -> list[Incident]:
        """Those that are switched on."""
        return list(self._episodes)

    def follow_clock(self) -> None:
        """Have the instance bring the platform up to its clock before it answers each request."""
        self.instance.before_request.append(lambda request: self.advance(request.time))

    def advance(self, to: Timestamp) -> None:
        """Run until `to`. The events are the same whether that takes one call or many."""
        with self.instance.lock:
            while self._agenda and self._agenda[0][0] <= to:
                time, _, action = heapq.heappop(self._agenda)
                self._run(time)
                action()
            self._run(to)
            self._write()

    def at(self, time: Timestamp, action: Callable[[], None]) -> None:
        """Call `action` when the platform reaches `time`."""
        with self.instance.lock:
            heapq.heappush(self._agenda, (time, next(self._serials), action))

    def start(
        self, incident: Incident, *, at: Timestamp | None = None, lasting: Seconds | None = None
    ) -> Incident:
        """Switch an incident on, at the platform's present time unless `at` is given."""
        with self.instance.lock:
            begins = self.now if at is None else at
            self.at(begins, lambda: self._begin(incident))
            if lasting is not None:
                self.at(begins + lasting, lambda: self._end(incident))
            self.advance(self.now)
        return incident

    def stop(self, incident: Incident | None = None) -> None:
        """Switch off one incident, or all that are on, at the platform's present time."""
        with self.instance.lock:
            for each in [incident] if incident else self.incidents:
                self._end(each)
            self._write()

    def rotate(self) -> None:
        """Start a new shard and empty the oldest. It happens by itself at midnight UTC."""
        with self.instance.lock:
            for queue in self._queues.values():
                queue.rotate(self.now, self.instance.new_id)
            self._write()
            oldest_kept = (self.now // DAY - _SHARDS + 1) * DAY
            self.instance.execute("DELETE FROM sysevent WHERE sys_created_on < ?", [oldest_kept])

    def _new_day(self) -> None:
        self.rotate()
        self.at(self.now + DAY, self._new_day)

    def _add_queue(self, layout: Layout) -> Queue:
        processors = []
        for number in range(layout.jobs * (len(self.nodes) if layout.per_node else 1)):
            turn, place = divmod(number, len(self.nodes))
            node = self.nodes[place]
            name = f"{node}:{turn}" if turn else node
            processors.append(Processor(jobs.fixed_id("job", layout.name, number), node, name, self.now))
        self._queues[layout.name] = Queue(layout, processors, self._changed, self.instance.switches)
        return self._queues[layout.name]

    def _queue(self, name: str) -> Queue:
        return self._queues.get(name) or self._add_queue(Layout(name, "unserved", jobs=0))

    def _run(self, until: Timestamp) -> None:
        if until <= self.now:
            return
        streams = [episode.stream.until(until) for episode in self._episodes.values() if episode.stream]
        ordinary = list(self._ordinary.until(until))
        if any(incident.quiet for incident in self._episodes):
            ordinary = []
        for event in heapq.merge(ordinary, *streams, key=lambda event: event.created):
            self._arrive(event)
        for queue in self._queues.values():
            queue.run(until, self._outcome)
        while self._node_bound and self._node_bound[0].created + _NODE_BOUND_FOR <= until:
            event = self._node_bound.popleft()
            if event.state.startswith("ready."):
                event.state, event.updated = "ready", event.created + _NODE_BOUND_FOR
                self._changed[event.sys_id] = event
        self.now = until

    def _arrive(self, event: Event) -> None:
        event.sys_id = self.instance.new_id()
        if self._tasks:
            self._tasks.assign(event)
        if event.kind.node_bound:
            event.state = f"ready.{jobs.fixed_id(self.nodes[int(event.luck * len(self.nodes))])}"
            self._node_bound.append(event)
        self._queue(event.kind.queue).add(event)

    def _outcome(self, event: Event) -> tuple[Seconds, str]:
        duration, error_ratio = event.duration, event.kind.error_ratio
        for incident in self._episodes:
            if incident.kind and incident.kind.name == event.kind.name:
                if incident.handler_time is not None:
                    duration = incident.handler_time * (0.95 + event.luck / 10)
                if incident.error_ratio is not None:
                    error_ratio = incident.error_ratio
        return duration, "error" if event.luck < error_ratio else "processed"

    def _begin(self, incident: Incident) -> None:
        if incident in self._episodes:
            return
        episode = _Episode(jobs.fixed_id("episode", next(self._serials)), self.now)
        self._episodes[incident] = episode
        if incident.kind:
            episode.stream = Stream([incident.kind], incident.rate, self.now, f"{self._seed} {episode.id}")
            for _ in range(incident.burst):
                event = episode.stream.draw(self.now)
                if incident.strands_burst:
                    self._strand(event, episode)
                else:
                    self._arrive(event)
        if incident.upgrading:
            self._record_upgrade(episode.id, episode.since, None)
        self._apply_outages()

    def _strand(self, event: Event, episode: _Episode) -> None:
        event.sys_id = self.instance.new_id()
        event.state, event.claimed_by = f"queued.{episode.id}", _node(_GONE_NODE)
        self._changed[event.sys_id] = event
        episode.stranded.append(event)

    def _end(self, incident: Incident) -> None:
        if episode := self._episodes.pop(incident, None):
            for event in episode.stranded:
                self._queue(event.kind.queue).release(event, self.now)
            if incident.upgrading:
                self._record_upgrade(episode.id, episode.since, self.now)
            self._apply_outages()

    def _apply_outages(self) -> None:
        for name, queue in self._queues.items():
            for number, processor in enumerate(queue.processors):
                striking = (i.outages.get(name) for i in self._episodes if i.jobs is None or number < i.jobs)
                # A job that is broken or gone is that, whether or not its events are also held.
                outage = min(filter(None, striking), key=lambda outage: outage == "held", default=None)
                queue.set_outage(processor, outage, self.now)

    def _record_upgrade(self, sys_id: str, started: Timestamp, finished: Timestamp | None) -> None:
        row = {"sys_id": sys_id, "from_version": "glide-zurich", "to_version": "glide-australia"}
        times = {"upgrade_started": started, "upgrade_finished": finished}
        stamps = {"sys_created_on": started, "sys_updated_on": finished or started}
        self.instance.insert("sys_upgrade_history", [row | times | stamps], replace=True)

    def _write(self) -> None:
        self.instance.insert("sysevent", (event.row() for event in self._changed.values()), replace=True)
        if self._tasks:
            self._tasks.mail(self._changed.values(), self.now)
        self._changed.clear()
        described = set()
        stamps = {"sys_created_on": self._installed, "sys_updated_on": self.now}
        for table, row in self._describe():
            self.instance.insert(table, [row | stamps], replace=True)
            described.add((table, row["sys_id"]))
        for table, sys_id in self._described - described:
            self.instance.delete(table, sys_id=sys_id)
        self._described = described

    def _describe(self) -> Iterator[jobs.TableRow]:
        nodes = [(node, "online", "any", self.now) for node in self.nodes]
        nodes.append(
            (_node(len(self.nodes) + 1), "online", "none", self.now)
        )  # a standby, which runs no jobs
        nodes += [
            (_node(_GONE_NODE), "offline", "any", e.since) for e in self._episodes.values() if e.stranded
        ]
        for node, status, schedulers, heard in nodes:
            names = {"sys_id": jobs.fixed_id(node), "node_id": jobs.fixed_id(node), "system_id": node}
            health = {"status": status, "schedulers": schedulers, "most_recent_message": heard}
            yield "sys_cluster_state", names | health
        for queue in self._queues.values():
            yield from jobs.describe(queue, self.now, self._installed)
