"""The measures that rules, gauges, notices and pages share, and how each reads to a person."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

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
    _measure("backlog", "count", "event", "backlog_events", "Backlog",
             "Events that are due and unfinished"),
    _measure("claimed", "count", "event", "claimed_events", "Claimed",
             "Events of the backlog that are tied to a processor or node"),
    _measure("waiting", "count", "event", "waiting_events", "Waiting",
             "Events of the backlog that nothing has claimed"),
    _measure("oldest_wait", "seconds", "event", "oldest_wait_seconds", "Oldest wait",
             "The longest time that a waiting event has been due"),
    _measure("oldest_claim", "seconds", "event", "oldest_claim_seconds", "Oldest claim",
             "Time since the least recently updated claim"),
    _measure("created", "count", "event", "created_events", "Created",
             "Events created in the window"),
    _measure("finished", "count", "event", "finished_events", "Finished",
             "Events finished in the window, errors included"),
    _measure("errors", "count", "event", "error_events", "Errors",
             "Events that ended in error in the window"),
    _measure("error_ratio", "ratio", "event", "error_ratio", "Error ratio",
             "The share of the finished events that ended in error"),
    _measure("avg_duration", "seconds", "event", "avg_duration_seconds", "Mean processing time",
             "Mean processing time of the finished events"),
    _measure("max_duration", "seconds", "event", "max_duration_seconds", "Longest processing time",
             "Longest processing time among the finished events"),
    _measure("busy_time", "seconds", "event", "busy_seconds", "Total processing time",
             "Summed processing time of the finished events"),
    _measure("late", "count", "event", "late_events", "Started late",
             "Finished events that started more than late_after after they were due"),
    _measure("idle_for", "seconds", "event", "idle_seconds", "Idle for",
             "Time since an event last finished, at most the window"),
    _measure("max_delay", "seconds", "queue", "max_delay_seconds", "Worst delay",
             "The longest time from due to start among the finished events"),
    _measure("jobs", "count", "queue", "jobs", "Jobs",
             "Scheduled jobs that serve the queue"),
    _measure("jobs_failing", "count", "queue", "failing_jobs", "Failing jobs",
             "Jobs of the queue that are in error or over 15 minutes overdue"),
    _measure("jobs_missing", "count", "queue", "missing_jobs", "Missing jobs",
             "How many fewer jobs serve the queue than expected"),
    _measure("nodes", "count", "instance", "active_nodes", "Active nodes",
             "Nodes of the instance that are online and run jobs"),
)}
# fmt: on


def title_of(name: str) -> str:
    """A heading for a measure, or for a table rule's figure such as `oldest` or `max(priority)`."""
    return MEASURES[name].title if name in MEASURES else name.capitalize()


def format_value(name: str, value: float | None) -> str:
    """A figure in human units: `20,063`, `13m 20s`, `5.2%` or `unknown`."""
    if value is None:
        return "unknown"
    unit = MEASURES[name].unit if name in MEASURES else "seconds" if name == "oldest" else "count"
    if unit == "seconds":
        return format_duration(value)
    if unit == "ratio":
        return f"{round(value * 100, 1):g}%"
    return f"{value:,.2f}".rstrip("0").rstrip(".")
