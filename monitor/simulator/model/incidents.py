"""What can happen to a platform. Each function describes an incident; `Platform.start` switches it on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from monitor.simulator.model.traffic import CUSTOM, DEFAULT, Kind
from monitor.util.clock import Seconds

# What has become of a queue's jobs. Under "held" they run on schedule and take nothing.
Outage: TypeAlias = Literal["vanished", "error", "queued", "stopped", "held", "failed", "unprovisioned"]


@dataclass(frozen=True, eq=False)
class Incident:
    name: str
    kind: Kind | None = None  # the event that it brings or affects
    rate: float = 0  # extra arrivals a second
    burst: int = 0  # extra arrivals at its start
    handler_time: Seconds | None = None
    error_ratio: float | None = None
    strands_burst: bool = False  # the burst is claimed by a node that has gone
    outages: Mapping[str, Outage] = field(default_factory=dict)  # by queue
    jobs: int | None = None  # how many of each queue's jobs the outage strikes; None for all
    upgrading: bool = False
    quiet: bool = False  # ordinary traffic stops


def flood(name: str = "relationship.rollup", queue: str = DEFAULT, rate: float = 12) -> Incident:
    """Two nodes clear about 7 of these a second."""
    return Incident("flood", Kind(name, queue, 0.22, table="cmdb_rel_ci"), rate=rate)


def burst(
    name: str = "ci.affected",
    queue: str = DEFAULT,
    count: int = 10_000,
    seconds: Seconds = 0.22,
    due_in: Seconds = 0,
) -> Incident:
    """All at once. A positive `due_in` dates them in the future, and a negative one in the past."""
    return Incident("burst", Kind(name, queue, seconds, due_in=due_in), burst=count)


def slow_handler(
    name: str = "vendor.ticket.sync", queue: str = DEFAULT, seconds: Seconds = 99, rate: float = 1 / 28
) -> Incident:
    """Two nodes keep up while `seconds` times `rate` is below 2."""
    return Incident("slow handler", Kind(name, queue, table="incident"), rate=rate, handler_time=seconds)


def failing_event(
    name: str = "x_acme.order.export", queue: str = CUSTOM, ratio: float = 1, rate: float = 0.05
) -> Incident:
    return Incident("failing event", Kind(name, queue), rate=rate, error_ratio=ratio)


def vanished_processors(queue: str = DEFAULT, jobs: int | None = None) -> Incident:
    return Incident("vanished processors", outages={queue: "vanished"}, jobs=jobs)


def job_in_error(queue: str = DEFAULT, jobs: int | None = None) -> Incident:
    return Incident("job in error", outages={queue: "error"}, jobs=jobs)


def job_stuck_queued(queue: str = DEFAULT, jobs: int | None = None) -> Incident:
    return Incident("job stuck queued", outages={queue: "queued"}, jobs=jobs)


def orphaned_claims(name: str = "incident.updated", queue: str = DEFAULT, count: int = 40) -> Incident:
    """Stopping it puts the claimed events back to ready."""
    return Incident("orphaned claims", Kind(name, queue), burst=count, strands_burst=True)


def unserved_queue(
    name: str = "x_acme.invoice.posted", queue: str = "x_acme_billing", rate: float = 0.05
) -> Incident:
    """Stopping it ends the arrivals. Nothing ever processes those that came."""
    return Incident("unserved queue", Kind(name, queue), rate=rate)


def failed_provisioning(queue: str = DEFAULT) -> Incident:
    """The queue has no jobs, and under the framework its configuration is in error."""
    return Incident("failed provisioning", outages={queue: "failed"})


def lost_provisioning(
    queues: tuple[str, ...] = (DEFAULT, "flow_engine", "metric_update", CUSTOM),
) -> Incident:
    """As after a clone whose clean-up failed: the queues have neither jobs nor configuration."""
    return Incident("lost provisioning", outages=dict.fromkeys(queues, "unprovisioned"))


def flow_burst(rate: float = 6, seconds: Seconds = 2.5) -> Incident:
    """Flow events that are each aimed at one node, faster than the handlers can run them."""
    kind = Kind("flow.fire", "flow_engine", seconds, table="sys_flow_context", node_bound=True)
    return Incident("flow burst", kind, rate=rate)


def upgrade() -> Incident:
    outages: dict[str, Outage] = {DEFAULT: "held", "flow_engine": "held", CUSTOM: "held"}
    outages |= {"text_index": "stopped", "metric_update": "stopped"}
    return Incident("upgrade", outages=outages, upgrading=True)


def reindex() -> Incident:
    return Incident("re-index", outages={"text_index": "held"})


def idle() -> Incident:
    return Incident("idle", quiet=True)


def late_flows(seconds: Seconds = 10) -> Incident:
    return Incident("late flows", Kind("flow.fire", "flow_engine", 0.7, pickup=seconds), rate=0.1)
