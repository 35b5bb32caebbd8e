"""A stand-in for a ServiceNow instance: its tables, its REST APIs with their traps, and its event queues."""

from monitor.simulator.faults import BAD_REPLIES
from monitor.simulator.instance import Instance
from monitor.simulator.model import incidents
from monitor.simulator.model.platform import Platform
from monitor.simulator.server import Server, serve
from monitor.simulator.switches import Switches
from monitor.simulator.wire import Reply, Request

__all__ = [
    "BAD_REPLIES",
    "Instance",
    "Platform",
    "Reply",
    "Request",
    "Server",
    "Switches",
    "incidents",
    "serve",
]
