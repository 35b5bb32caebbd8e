"""The rows that describe how a queue is served: its jobs, its processors and its entry in the registry."""

import hashlib
from collections.abc import Iterator
from typing import Any, TypeAlias

from monitor.simulator.model.queues import Layout, Processor, Queue
from monitor.simulator.model.traffic import DEFAULT
from monitor.util.clock import Timestamp

TableRow: TypeAlias = tuple[str, dict[str, Any]]

_FRAMEWORK_JOB = "d43002a443233110114b9c0d7ab8f291"
_NOWMQ_JOB = "9dc04ab4eb0212100679ed9c425228cf"
_NO_JOB = ("vanished", "failed", "unprovisioned")
_READY, _RUNNING = 0, 1
_STOPPED_STATES = {"error": -1, "queued": 2, "stopped": _READY}


def fixed_id(*names: object) -> str:
    return hashlib.sha256(repr(names).encode()).hexdigest()[:32]


def describe(queue: Queue, now: Timestamp, installed: Timestamp) -> Iterator[TableRow]:
    layout = queue.layout
    job = _job(layout) | {"trigger_type": 1, "repeat": layout.poll, "upgrade_safe": layout.name == DEFAULT}
    if layout.model in ("delegated", "flow"):
        # A template for the jobs on each node. It never runs, so its next_action never moves.
        scope = "ACTIVE NODES" if layout.model == "delegated" else "PRIMARY NODES"
        template = fixed_id("template", layout.name)
        never_run = {"state": _READY, "next_action": installed}
        yield "sys_trigger", job | {"sys_id": template, "system_id": scope} | never_run
        job["parent"] = template
    for processor in queue.processors:
        exists = processor.outage not in _NO_JOB
        if exists:
            pinned = {"sys_id": processor.id, "system_id": processor.node if layout.per_node else None}
            yield "sys_trigger", job | pinned | _progress(queue, processor, now)
        if layout.model == "delegated" or (layout.model == "dedicated" and exists):
            yield "sys_event_processor", _processor(layout, processor, exists=exists)
    if layout.model == "framework":
        yield from _registry(queue)


def _job(layout: Layout) -> dict[str, Any]:
    if layout.model == "delegated":
        return {"name": "events process 0", "job_context": "GlideEventManager.processDelegatedEvents();"}
    if layout.model == "dedicated":
        context = f"fcScriptName=javascript\\:GlideEventManager('{layout.name}').process();"
        return {"name": f"{layout.name.replace('_', ' ')} events process", "job_context": context}
    if layout.model == "flow":
        return {"name": "Flow Engine Event Handler"}
    if layout.name == "flow_engine":
        return {"name": "Flow Engine [0-9] Event Handler", "job_id": _NOWMQ_JOB}
    return {"name": f"events process {layout.name or 0}", "job_id": _FRAMEWORK_JOB}


def _progress(queue: Queue, processor: Processor, now: Timestamp) -> dict[str, Any]:
    if processor.outage in _STOPPED_STATES:
        state, next_action = _STOPPED_STATES[processor.outage], processor.outage_since
    elif processor.batch:
        state, next_action = _RUNNING, processor.claimed_at
    else:
        state, next_action = _READY, queue.next_poll(now)
    return {"state": state, "next_action": next_action, "claimed_by": processor.node if state > 0 else None}


def _processor(layout: Layout, processor: Processor, *, exists: bool) -> dict[str, Any]:
    return {
        "sys_id": fixed_id("processor", processor.id),
        "processor": processor.id,
        "queue": layout.name,
        "state": "active" if exists else "inactive",
        "processor_type": layout.model,
    }


def _registry(queue: Queue) -> Iterator[TableRow]:
    layout = queue.layout
    entry = {
        "sys_id": fixed_id("queue", layout.name),
        "queue": {DEFAULT: "DEFAULT", "flow_engine": "flow_engine.[0-9]"}.get(layout.name, layout.name),
        "automatic_processing": True,
        "processing_order": "parallel",
        "job_config": "jobs_per_node" if layout.per_node else "job_count",
        "job_config_value": layout.jobs,
        "poll_interval": layout.poll,
    }
    yield "sysevent_queue", entry
    outages = [processor.outage for processor in queue.processors]
    config = {
        "sys_id": fixed_id("config", layout.name),
        "queue_ref": entry["sys_id"],
        "status": "error" if "failed" in outages else "active",
        "requested_jobs": len(outages),
        "actual_jobs": sum(outage not in _NO_JOB for outage in outages),
    }
    if "unprovisioned" not in outages:
        yield "sysevent_queue_config", config
