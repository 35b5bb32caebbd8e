"""Names the cause of a queue alert, where the snapshot holds evidence of one."""

import shlex
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

from monitor.alerts.alert import Alert, Cause, Diagnosis
from monitor.model.events import EventFigures
from monitor.model.measures import QueueFacts, Tally, Values
from monitor.model.message import duration, joined, message
from monitor.model.snapshot import Snapshot
from monitor.util.clock import Seconds
from monitor.util.locale import N_

_DOMINANT = 0.6  # of the backlog, the arrivals or the processing time
_BESIDE = 0.25  # of a queue's events, for a second flood beside a usual one
_FLOOD_BACKLOG = 200
_FLOOD_ARRIVALS = 500
_UNMISTAKABLE_BACKLOG = 1000
_UNMISTAKABLE_SHARE = 0.9
_SLOW_MEAN = 1  # seconds; a flood of quick events holds the processors too
_VERY_SLOW_MEAN = 10  # at this pace the handler is to blame even for a backlog of its own events
_BUSY = 1 / 4  # of the window, spent on one name
_BUSY_FAILING_ALL_ELSE = 1 / 15
_IDLE = 300
_STUCK = 900
_BATCH = 500  # the most events that a processor is likely to claim at once
_TOP = 5

# An alert on these alone already names its trouble.
_SELF_EXPLAINING = {"errors", "error_ratio", "avg_duration", "max_duration"}
_ABOUT_CLAIMS = {"oldest_claim", "claimed", "longest_wait", "max_delay"}
_RESTORE_THE_JOB = N_(
    "Restore the queue's job: look in System Scheduler > Scheduled Jobs, and in the Queue Registry."
)
_FIND_THE_JOB = N_(
    "Find the queue's job in System Scheduler > Scheduled Jobs or the Queue Registry, and see that it runs."
)
_SHARE_OF = {
    "backlog": N_("%(share)s of the backlog (%(part)s of %(whole)s)"),
    "created": N_("%(share)s of the arrivals (%(part)s of %(whole)s)"),
    "finished": N_("%(share)s of the finished events (%(part)s of %(whole)s)"),
}


@dataclass(frozen=True)
class _Queue:
    """The evidence. What is unknown or absent counts as 0 here, so it supports no cause."""

    name: str
    instance: str  # empty if it is not known, as for exported rows
    events: Mapping[str, Tally]
    facts: QueueFacts
    values: Values
    window: float

    def __getitem__(self, measure: str) -> float:
        return self.values[measure] or 0

    def leader(
        self, figure: Callable[[Tally], float], measure: str, least: float
    ) -> tuple[str, Tally] | None:
        """The one name that makes up most of a measure."""
        if not self.events or not self[measure]:
            return None
        name, tally = max(self.events.items(), key=lambda item: figure(item[1]))
        total = sum(map(figure, self.events.values()))
        return (name, tally) if figure(tally) >= max(least, _DOMINANT * total) else None

    def orphans(self, tally: Tally) -> int:
        """Claims from long before the wait began, which delay nothing and show no processor at work."""
        return tally.claimed if tally.oldest_claim > self["longest_wait"] + _STUCK else 0


def diagnose(
    alert: Alert,
    snapshot: Snapshot,
    previous: Snapshot | None,
    usual: Collection[str] = (),
    earlier: Cause | None = None,
) -> Diagnosis:
    """Rather than a `usual` event, it blames another that floods the queue too, or the `earlier` cause."""
    if alert.grounds and alert.grounds <= _SELF_EXPLAINING:
        return Diagnosis()
    queue = _evidence(snapshot, alert.labels["queue"], alert.instance)
    cause = _upgrade() if snapshot.upgrading else _cause(queue, alert.grounds)
    if cause.event in usual if cause else any(name in queue.events for name in usual):
        cause = _flood_beside(queue, usual) or (cause and earlier) or cause
    return Diagnosis(
        cause=cause, top_events=_top_events(queue), outlook=_outlook(queue.name, snapshot, previous)
    )


def cause_of(snapshot: Snapshot, queue: str, grounds: frozenset[str] = frozenset()) -> Cause | None:
    """Why a queue is in trouble, without an alert. `grounds` are the measures that showed the trouble."""
    return _upgrade() if snapshot.upgrading else _cause(_evidence(snapshot, queue), grounds)


def _evidence(snapshot: Snapshot, queue: str, instance: str = "") -> _Queue:
    events, facts = snapshot.events.get(queue, {}), snapshot.facts.get(queue, QueueFacts())
    return _Queue(queue, instance, events, facts, snapshot.queue_values(queue), snapshot.window)


def _cause(queue: _Queue, grounds: frozenset[str]) -> Cause | None:
    jobs_down = queue["jobs_failing"] + queue["jobs_missing"] > 0
    jobs_at_work = queue["jobs"] > queue["jobs_failing"]
    idle = queue["longest_wait"] > _IDLE and queue["idle_for"] > _IDLE
    if jobs_down and (idle or not jobs_at_work or grounds & {"jobs", "jobs_failing", "jobs_missing"}):
        # A job that is overdue because it still runs, on an event that does not finish, is not down.
        all_running = not queue["jobs_missing"] and queue["jobs_failing"] <= len(queue.facts.long_runs)
        hung = all_running and not _slow_batch(queue) and _stuck_claims(queue, _IDLE)
        return hung or _no_processor(queue)
    if grounds & {"oldest_claim", "claimed"} and grounds <= _ABOUT_CLAIMS:
        return _slow_batch(queue) or _stuck_claims(queue, _STUCK)
    if idle:
        if any(tally.claimed > queue.orphans(tally) for tally in queue.events.values()):
            return _slow_handler(queue) or _stuck_claims(queue, _IDLE) or _unmistakable_flood(queue)
        return (jobs_at_work and (_slow_handler(queue) or _unmistakable_flood(queue))) or _no_processor(queue)
    if found := _slow_handler(queue) or _flood(queue):
        return found
    return _no_processor(queue) if jobs_down else _slow_handler(queue, _BUSY_FAILING_ALL_ELSE)


def _upgrade() -> Cause:
    text = N_("An upgrade has started and not finished. The platform holds most events meanwhile.")
    mend = N_("Wait for it to end, then see that the backlog drains: event jobs can go missing in one.")
    return Cause(kind="upgrade", text=message(text), mend=message(mend))


def _no_processor(queue: _Queue) -> Cause:
    facts = []
    if usual := queue.facts.usual_jobs:
        facts.append(
            message(
                "it has %(jobs)s of the %(usual)s jobs that it had all week",
                jobs=queue["jobs"],
                usual=usual,
            )
        )
    elif missing := queue["jobs_missing"]:
        fact = N_("%(missing)s of %(expected)s expected jobs missing")
        facts.append(message(fact, missing=missing, expected=missing + queue["jobs"]))
    if failing := queue["jobs_failing"]:
        fact = N_("%(failing)s of %(jobs)s jobs in error or overdue")
        facts.append(message(fact, failing=failing, jobs=queue["jobs"]))
    if queue["waiting"] and queue["idle_for"] > _IDLE:
        fact = (
            N_("nothing finished for at least %(idle)s, with %(waiting)s waiting")
            if queue["idle_for"] >= queue.window
            else N_("nothing finished for %(idle)s, with %(waiting)s waiting")
        )
        facts.append(message(fact, idle=duration(queue["idle_for"]), waiting=queue["waiting"]))
    # A count of 0 jobs proves nothing, since a scheduled script need not name the queue that it serves.
    if queue["jobs_missing"] or queue["jobs_failing"]:
        text, mend = N_("The queue lacks processors: %(facts)s."), _RESTORE_THE_JOB
    else:
        text, mend = N_("The queue is not moving: %(facts)s."), _FIND_THE_JOB
    return Cause(
        kind="no_processor",
        text=message(text, facts=joined(facts, N_("%(first)s; %(rest)s"))),
        mend=joined([message(mend), _how_to_accept(queue) if usual else ""]),
    )


def _how_to_accept(queue: _Queue) -> str:
    instance = ["--instance", queue.instance] if queue.instance else []
    command = shlex.join(["sysevent-monitor", "accept-jobs", queue.name, *instance])
    return message("If the lower number is intended, run `%(command)s`.", command=command)


def _stuck_claims(queue: _Queue, untouched_for: Seconds) -> Cause | None:
    if queue["oldest_claim"] <= untouched_for:
        return None
    text = N_("Claimed events are not finishing: %(claimed)s claimed, the oldest untouched for %(age)s.")
    mend = N_("If the node in claimed_by is gone, reprocess its events. If it runs, look for a hung handler.")
    return Cause(
        kind="stuck_claims",
        text=message(text, claimed=queue["claimed"], age=duration(queue["oldest_claim"])),
        mend=message(mend),
    )


def _slow_handler(queue: _Queue, share: float = _BUSY) -> Cause | None:
    leader = queue.leader(lambda tally: tally.busy_time, "busy_time", min(queue.window * share, _IDLE))
    if leader is None:
        return None
    name, tally = leader
    mean = _mean(tally)
    flood = _flood(queue)
    if mean < (_VERY_SLOW_MEAN if flood and flood.event == name else _SLOW_MEAN):
        return None
    text = message(
        "%(event)s took %(share)s of the processing time: %(mean)s each for %(count)s, the longest %(max)s.",
        event=name,
        share=f"{tally.busy_time / queue['busy_time']:.0%}",
        mean=duration(mean),
        count=tally.finished,
        max=duration(tally.max_duration),
    )
    mend = N_("Speed up what handles %(event)s (a script action or notification), or give it its own queue.")
    return Cause(kind="slow_handler", event=name, text=text, mend=message(mend, event=name))


def _slow_batch(queue: _Queue) -> Cause | None:
    """The slow handler, if it is slow enough to keep a batch claimed for as long as the oldest claim."""
    cause = _slow_handler(queue)
    if cause is None or cause.event is None:
        return None
    return cause if queue["oldest_claim"] <= _BATCH * _mean(queue.events[cause.event]) else None


def _mean(tally: Tally) -> Seconds:
    return tally.busy_time / max(tally.timed, 1)


def _unmistakable_flood(queue: _Queue) -> Cause | None:
    """In a queue that stands still, the commonest ordinary event soon makes up most of the backlog."""
    cause = _flood(queue)
    if cause is None or cause.event is None:
        return None
    backlog = queue.events[cause.event].backlog
    return cause if backlog >= min(_UNMISTAKABLE_BACKLOG, _UNMISTAKABLE_SHARE * queue["backlog"]) else None


def _flood(queue: _Queue) -> Cause | None:
    waiting = queue.leader(lambda tally: tally.backlog - queue.orphans(tally), "backlog", _FLOOD_BACKLOG)
    arriving = queue.leader(lambda tally: tally.created, "created", _FLOOD_ARRIVALS)
    # A burst from before the window may have drained, and left only its own events and late ones.
    drained = queue.leader(lambda tally: tally.finished, "finished", max(_FLOOD_ARRIVALS, queue["created"]))
    leader = waiting or drained or arriving
    if leader is None:
        return None
    name, tally = leader
    parts = {"backlog": tally.backlog, "created": tally.created}
    if leader is drained and tally.finished > tally.created:
        parts["finished"] = tally.finished
    shares = [
        message(_SHARE_OF[measure], share=f"{part / queue[measure]:.0%}", part=part, whole=queue[measure])
        for measure, part in parts.items()
        if part and queue[measure]
    ]
    listed = joined(shares, N_("%(first)s and %(rest)s"))
    mend = N_("Stop the business rule, import or job that fires %(event)s, or move it to a queue of its own.")
    return Cause(
        kind="flood",
        event=name,
        text=message("%(event)s floods the queue: it is %(shares)s.", event=name, shares=listed),
        mend=message(mend, event=name),
    )


def _flood_beside(queue: _Queue, usual: Collection[str]) -> Cause | None:
    """A flood among the other events, if it is a fair part of the whole."""
    cause = _flood(replace(queue, events={k: v for k, v in queue.events.items() if k not in usual}))
    if cause is None or cause.event is None:
        return None
    tally = queue.events[cause.event]
    is_large = tally.backlog + tally.finished >= _BESIDE * (queue["backlog"] + queue["finished"])
    return cause if is_large else None


def _top_events(queue: _Queue) -> tuple[EventFigures, ...]:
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


def _outlook(queue: str, snapshot: Snapshot, previous: Snapshot | None) -> str:
    now = snapshot.queue_values(queue)
    backlog = now["backlog"]
    if not backlog:
        return "" if backlog is None else message("No backlog is left.")
    elapsed = snapshot.time - previous.time if previous else 0
    before = (
        previous.queue_values(queue)["backlog"] if previous and 0 < elapsed <= 2 * snapshot.window else None
    )
    if before is not None:
        change = backlog - before
    elif now["created"] is not None and now["finished"] is not None:
        change, elapsed = now["created"] - now["finished"], snapshot.window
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
