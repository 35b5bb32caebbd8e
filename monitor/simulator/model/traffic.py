"""The events that an instance raises, and the streams in which they arrive."""

import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from monitor.util.clock import Seconds, Timestamp

DEFAULT = ""  # the default queue, as sysevent spells it
CUSTOM = "x_acme_integration"
SECRET = "simulated-secret"  # in every parm2, so that a test can prove that it was never fetched


@dataclass(frozen=True)
class Kind:
    name: str
    queue: str = DEFAULT
    duration: Seconds = 0.05  # the median
    weight: float = 1  # its share of a stream
    table: str = ""
    error_ratio: float = 0
    due_in: Seconds = 0  # process_on less the creation time: negative when back-dated
    pickup: Seconds = 0  # how long after it is due a processor can first take it
    node_bound: bool = False


ORDINARY = (
    Kind("incident.inserted", DEFAULT, 0.22, 4, "incident"),
    Kind("incident.updated", DEFAULT, 0.09, 10, "incident"),
    Kind("incident.commented", DEFAULT, 0.18, 5, "incident"),
    Kind("incident.assigned.to.group", DEFAULT, 0.25, 3, "incident"),
    Kind("change.updated", DEFAULT, 0.12, 3, "change_request"),
    Kind("sc_req_item.change_stage", DEFAULT, 0.15, 4, "sc_req_item"),
    Kind("approval.inserted", DEFAULT, 0.35, 2, "sysapproval_approver"),
    Kind("notification_engine.process", DEFAULT, 0.3, 9, "incident", error_ratio=0.002),
    Kind("email.read", DEFAULT, 0.6, 3, "sys_email", error_ratio=0.005),
    Kind("attachment.uploaded", DEFAULT, 0.02, 4, "sys_attachment"),
    Kind("session.established", DEFAULT, 0.004, 8, "sys_user"),
    Kind("login", DEFAULT, 0.006, 4, "sys_user"),
    Kind("sla.warning", DEFAULT, 0.2, 0.6, "task_sla", due_in=4 * 3600),
    Kind("contract.reminder", DEFAULT, 0.2, 0.1, "ast_contract", due_in=2 * 86400),
    Kind("task.overdue", DEFAULT, 0.1, 0.3, "task", due_in=-3 * 3600),
    Kind("text_index", "text_index", 0.08, 14, "task"),
    Kind("metric.update", "metric_update", 0.03, 9, "incident"),
    Kind("flow.fire", "flow_engine", 0.7, 12, "sys_flow_context", error_ratio=0.001),
    Kind("x_acme.order.export", CUSTOM, 0.9, 3, "x_acme_order", error_ratio=0.005),
    Kind("x_acme.asset.sync", CUSTOM, 0.4, 2, "alm_asset"),
)


@dataclass(slots=True)
class Event:
    kind: Kind
    created: Timestamp
    process_on: Timestamp
    updated: Timestamp
    luck: float  # from 0 to 1: decides whether it fails, and varies a slow handler's time
    duration: Seconds
    sys_id: str = ""
    record: str = ""  # its sys_id, if the instance has the record
    state: str = "ready"
    claimed_by: str | None = None
    started: Timestamp | None = None  # written with the duration, when it has finished

    def row(self) -> dict[str, Any]:
        return {
            "sys_id": self.sys_id,
            "name": self.kind.name,
            "queue": self.kind.queue,
            "table": self.kind.table,
            "instance": self.record or self.sys_id[::-1],
            "parm2": SECRET,
            "state": self.state,
            "claimed_by": self.claimed_by,
            "sys_created_on": self.created,
            "sys_updated_on": self.updated,
            "process_on": self.process_on,
            "processed": self.started,
            "processing_duration": 0 if self.started is None else round(self.duration * 1000),
        }


class Stream:
    """Poisson arrivals. Each stream has its own dice, so an incident leaves the other traffic as it was."""

    def __init__(self, kinds: Sequence[Kind], rate: float, start: Timestamp, seed: str) -> None:
        self._kinds = kinds
        self._weights = list(accumulate(kind.weight for kind in kinds))
        self._rate = rate
        self._dice = random.Random(seed)
        self._next = start + self._dice.expovariate(rate) if rate else math.inf

    def until(self, end: Timestamp) -> Iterator[Event]:
        while self._next <= end:
            yield self.draw(self._next)
            self._next += self._dice.expovariate(self._rate)

    def draw(self, time: Timestamp) -> Event:
        (kind,) = self._dice.choices(self._kinds, cum_weights=self._weights)
        duration = kind.duration * math.exp(self._dice.gauss(0, 0.5))
        return Event(kind, time, time + kind.due_in, time, self._dice.random(), duration)
