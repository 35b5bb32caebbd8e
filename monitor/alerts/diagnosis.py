"""What one check can say of an alert on a queue: its causes, its top events and the outlook."""

import shlex
from dataclasses import replace

from monitor.alerts.alert import Alert, Diagnosis
from monitor.causes.advice import can_move
from monitor.causes.attribution import Attribution
from monitor.causes.cause import Cause
from monitor.causes.processors import fault_in
from monitor.causes.window import QueueWindow, window_of
from monitor.model.events import EventFigures
from monitor.model.measures import Tally
from monitor.model.message import duration, joined, message
from monitor.model.snapshot import Snapshot
from monitor.util.clock import Timestamp
from monitor.util.locale import N_

_TOP = 5
# An alert on these alone already names its trouble.
_SELF_EXPLAINING = {"errors", "error_ratio", "avg_duration", "max_duration"}
_ABOUT_PROCESSORS = {"jobs", "jobs_failing", "jobs_missing", "oldest_claim", "claimed"}


def needs_cause(alert: Alert) -> bool:
    return not (alert.grounds and alert.grounds <= _SELF_EXPLAINING)


def diagnose(
    alert: Alert, attribution: Attribution, snapshot: Snapshot, previous: Snapshot | None, slot: Timestamp
) -> Diagnosis:
    """Gives an alert what was found for its queue. One on jobs or claims gets only their fault."""
    queue = alert.labels["queue"]
    window = window_of(snapshot, queue)
    own = alert.grounds - {"longest_wait", "max_delay"}
    if own and own <= _ABOUT_PROCESSORS and (fault := fault_in(window)):
        attribution = Attribution((replace(fault, share=1),))
    causes = [replace(_with_command(each, alert, window), at=slot) for each in attribution.causes]
    diagnosis = Diagnosis(
        remark=attribution.remark, top_events=_top_events(window), outlook=_outlook(queue, window, previous)
    )
    return diagnosis.with_causes(causes)


def _with_command(cause: Cause, alert: Alert, window: QueueWindow) -> Cause:
    """Adds the monitor's own command that bears on the cause."""
    if cause.event and can_move(cause.event):
        hint = message(
            "`sysevent-monitor analyze` shows whether a queue of its own would help, and how to make one."
        )
        return replace(cause, fix=joined([cause.fix, hint]))
    if cause.kind != "no_processor" or not window.facts.usual_jobs:
        return cause
    command = shlex.join(
        ["sysevent-monitor", "accept-jobs", alert.labels["queue"], "--instance", alert.instance]
    )
    hint = message("If the lower number is intended, run `%(command)s`.", command=command)
    return replace(cause, mend=joined([cause.mend, hint]))


def _top_events(queue: QueueWindow) -> tuple[EventFigures, ...]:
    def weight(tally: Tally) -> float:
        # The largest share of anything, so that a slow handler is listed though it has no backlog.
        parts = (("backlog", tally.backlog), ("created", tally.created), ("busy_time", tally.busy_time))
        return max((part / queue[measure] for measure, part in parts if queue[measure]), default=0)

    ranked = sorted(queue.events.items(), key=lambda item: (-weight(item[1]), item[0]))
    return tuple(
        EventFigures(
            name=name,
            backlog=None if queue.values["backlog"] is None else tally.backlog,
            created=None if queue.values["created"] is None else tally.created,
            busy_time=None if queue.values["busy_time"] is None else tally.busy_time,
        )
        for name, tally in ranked[:_TOP]
        if weight(tally)
    )


def _outlook(queue: str, window: QueueWindow, previous: Snapshot | None) -> str:
    now = window.values
    backlog = now["backlog"]
    if not backlog:
        return "" if backlog is None else message("No backlog is left.")
    elapsed = window.time - previous.time if previous else 0
    before = (
        previous.queue_values(queue)["backlog"] if previous and 0 < elapsed <= 2 * window.length else None
    )
    if before is not None:
        change = backlog - before
    elif now["created"] is not None and now["finished"] is not None:
        change, elapsed = now["created"] - now["finished"], window.length
    else:
        return ""
    span = duration(elapsed)
    if change > 0:
        return message("The backlog is growing: up %(change)s in %(span)s.", change=change, span=span)
    if change < 0:
        text = N_(
            "The backlog is draining: down %(change)s in %(span)s, so it will be gone in about %(left)s."
        )
        left = max(60, round(backlog / -change * elapsed / 60) * 60)
        return message(text, change=-change, span=span, left=duration(left))
    return message("The backlog has not changed in %(span)s.", span=span)
