"""The measures that rules, gauges, notices and pages share, and how each reads to a person."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from monitor.util.locale import N_, _
from monitor.util.units import format_duration

Unit: TypeAlias = Literal["count", "seconds", "ratio"]
Scope: TypeAlias = Literal["event", "queue", "instance"]  # the finest level at which it exists
Values: TypeAlias = Mapping[str, float | None]  # None: unknown or absent


@dataclass(frozen=True)
class Measure:
    name: str
    unit: Unit
    scope: Scope
    gauge: str
    title: str
    meaning: str


def _measure(name: str, unit: Unit, scope: Scope, gauge: str, title: str, meaning: str) -> Measure:
    prefix = "sysevent_" if scope == "instance" else "sysevent_queue_"
    return Measure(name, unit, scope, prefix + gauge, title, meaning)


# fmt: off
MEASURES = {measure.name: measure for measure in (
    _measure("backlog", "count", "event", "backlog_events", N_("Backlog"),
             N_("Events that are due and unfinished")),
    _measure("claimed", "count", "event", "claimed_events", N_("Claimed"),
             N_("Events of the backlog that are tied to a processor or node")),
    _measure("waiting", "count", "event", "waiting_events", N_("Waiting"),
             N_("Events of the backlog that nothing has claimed")),
    _measure("oldest_wait", "seconds", "event", "oldest_wait_seconds", N_("Oldest wait"),
             N_("The longest time that a waiting event has been due")),
    _measure("oldest_claim", "seconds", "event", "oldest_claim_seconds", N_("Oldest claim"),
             N_("Time since the least recently updated claim")),
    _measure("longest_wait", "seconds", "event", "longest_wait_seconds", N_("Longest wait"),
             N_("The longest time that an event has been due, whether waiting or in a processor's batch")),
    _measure("created", "count", "event", "created_events", N_("Created"),
             N_("Events created in the window")),
    _measure("finished", "count", "event", "finished_events", N_("Finished"),
             N_("Events finished in the window, errors included")),
    _measure("errors", "count", "event", "error_events", N_("Errors"),
             N_("Events that ended in error in the window")),
    _measure("error_ratio", "ratio", "event", "error_ratio", N_("Error ratio"),
             N_("The share of the finished events that ended in error")),
    _measure("avg_duration", "seconds", "event", "avg_duration_seconds", N_("Mean processing time"),
             N_("Mean processing time of the finished events")),
    _measure("max_duration", "seconds", "event", "max_duration_seconds", N_("Longest processing time"),
             N_("Longest processing time among the finished events")),
    _measure("busy_time", "seconds", "event", "busy_seconds", N_("Total processing time"),
             N_("Summed processing time of the finished events")),
    _measure("late", "count", "event", "late_events", N_("Started late"),
             N_("Finished events that started more than late_after after they were due")),
    _measure("late_ratio", "ratio", "event", "late_ratio", N_("Late ratio"),
             N_("The share of the finished events that started late")),
    _measure("idle_for", "seconds", "event", "idle_seconds", N_("Idle for"),
             N_("Time since an event last finished, at most the window")),
    _measure("max_delay", "seconds", "queue", "max_delay_seconds", N_("Worst delay"),
             N_("The longest time from due to start among the finished events")),
    _measure("utilization", "ratio", "queue", "utilization_ratio", N_("Utilization"),
             N_("The share of the processors' time that the finished events took")),
    _measure("jobs", "count", "queue", "jobs", N_("Jobs"),
             N_("Scheduled jobs that serve the queue")),
    _measure("jobs_failing", "count", "queue", "failing_jobs", N_("Failing jobs"),
             N_("Jobs of the queue that are in error or over 15 minutes overdue")),
    _measure("jobs_missing", "count", "queue", "missing_jobs", N_("Missing jobs"),
             N_("How many fewer jobs serve the queue than expected")),
    _measure("nodes", "count", "instance", "active_nodes", N_("Active nodes"),
             N_("Nodes of the instance that are online and run jobs")),
)}
# fmt: on


def title_of(name: str) -> str:
    """A heading for a measure, or for a table rule's figure such as `oldest` or `max(priority)`."""
    return _(MEASURES[name].title) if name in MEASURES else name.capitalize()


def format_value(name: str, value: float | None) -> str:
    """A figure in human units: `20,063`, `13m 20s`, `5.2%` or `unknown`."""
    if value is None:
        return _("unknown")
    unit = MEASURES[name].unit if name in MEASURES else "seconds" if name == "oldest" else "count"
    if unit == "seconds":
        return format_duration(value)
    if unit == "ratio":
        return f"{round(value * 100, 1):g}%"
    return f"{value:,.2f}".rstrip("0").rstrip(".")
