"""Names the cause of a queue alert, where the snapshot holds evidence of one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from monitor.alerts.alert import Alert
from monitor.alerts.diagnosis import Cause, Diagnosis, TopEvent
from monitor.model.measures import Values
from monitor.model.snapshot import Snapshot, Tally
from monitor.util.clock import Seconds
from monitor.util.units import format_duration

_DOMINANT = 0.6  # of the backlog, the arrivals or the processing time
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


@dataclass(frozen=True)
class _Queue:
    """The evidence. What is unknown or absent counts as 0 here, so it supports no cause."""

    events: Mapping[str, Tally]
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
        """Claims from long before the wait began. They hold nothing up, and show no processor at work."""
        return tally.claimed if tally.oldest_claim > self["oldest_wait"] + _STUCK else 0


def diagnose(alert: Alert, snapshot: Snapshot, previous: Snapshot | None) -> Diagnosis:
    if alert.grounds and alert.grounds <= _SELF_EXPLAINING:
        return Diagnosis()
    name = alert.labels["queue"]
    queue = _Queue(snapshot.events.get(name, {}), snapshot.queue_values(name), snapshot.window)
    return Diagnosis(
        cause=_upgrade() if snapshot.upgrading else _cause(queue, alert.grounds),
        top_events=_top_events(queue),
        outlook=_outlook(name, snapshot, previous),
    )


def _cause(queue: _Queue, grounds: frozenset[str]) -> Cause | None:
    jobs_down = queue["jobs_failing"] + queue["jobs_missing"] > 0
    jobs_at_work = queue["jobs"] > queue["jobs_failing"]
    idle = queue["oldest_wait"] > _IDLE and queue["idle_for"] > _IDLE
    if jobs_down and (idle or not jobs_at_work or grounds & {"jobs", "jobs_failing", "jobs_missing"}):
        # A job that is still working through a slow batch is overdue, but it is not down.
        in_long_batch = not queue["jobs_missing"] and queue["oldest_claim"] > _STUCK
        return (in_long_batch and _slow_batch(queue)) or _no_processor(queue)
    if grounds and grounds <= {"oldest_claim", "claimed"}:
        return _slow_batch(queue) or _stuck_claims(queue, _STUCK)
    if idle:
        if any(tally.claimed > queue.orphans(tally) for tally in queue.events.values()):
            return _slow_handler(queue) or _stuck_claims(queue, _IDLE) or _unmistakable_flood(queue)
        return (jobs_at_work and (_slow_handler(queue) or _unmistakable_flood(queue))) or _no_processor(queue)
    if found := _slow_handler(queue) or _flood(queue):
        return found
    return _no_processor(queue) if jobs_down else _slow_handler(queue, _BUSY_FAILING_ALL_ELSE)


def _upgrade() -> Cause:
    return Cause(
        kind="upgrade",
        text="An upgrade has started and not finished. The platform holds most events meanwhile.",
        mend="Wait for it to end, then see that the backlog drains: event jobs can go missing in one.",
    )


def _no_processor(queue: _Queue) -> Cause:
    facts = []
    if missing := queue["jobs_missing"]:
        facts.append(f"{missing:,.0f} of {missing + queue['jobs']:,.0f} expected jobs missing")
    if failing := queue["jobs_failing"]:
        facts.append(f"{failing:,.0f} of {queue['jobs']:,.0f} jobs in error or overdue")
    if not facts and queue.values["jobs"] == 0:
        facts.append("no job serves it")
    if queue["waiting"] and queue["idle_for"] > _IDLE:
        idle = ("at least " if queue["idle_for"] >= queue.window else "") + format_duration(queue["idle_for"])
        facts.append(f"nothing finished for {idle}, with {queue['waiting']:,.0f} waiting")
    return Cause(
        kind="no_processor",
        text=f"The queue lacks processors: {'; '.join(facts)}.",
        mend="Restore the queue's job: look in System Scheduler > Scheduled Jobs, and in the Queue Registry.",
    )


def _stuck_claims(queue: _Queue, untouched_for: Seconds) -> Cause | None:
    if queue["oldest_claim"] <= untouched_for:
        return None
    return Cause(
        kind="stuck_claims",
        text=f"Claimed events are not finishing: {queue['claimed']:,.0f} claimed, "
        f"the oldest untouched for {format_duration(queue['oldest_claim'])}.",
        mend="If the node in claimed_by is gone, reprocess its events. If it runs, look for a hung handler.",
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
    return Cause(
        kind="slow_handler",
        event=name,
        text=f"{name} took {tally.busy_time / queue['busy_time']:.0%} of the processing time: "
        f"{format_duration(mean)} each for {tally.finished:,}, "
        f"the longest {format_duration(tally.max_duration)}.",
        mend=f"Speed up what handles {name} (a script action or notification), or give it its own queue.",
    )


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
    parts = [("backlog", "backlog", tally.backlog), ("arrivals", "created", tally.created)]
    if leader is drained and tally.finished > tally.created:
        parts.append(("finished events", "finished", tally.finished))
    shares = [
        f"{part / queue[measure]:.0%} of the {noun} ({part:,} of {queue[measure]:,.0f})"
        for noun, measure, part in parts
        if part and queue[measure]
    ]
    return Cause(
        kind="flood",
        event=name,
        text=f"{name} floods the queue: it is {' and '.join(shares)}.",
        mend=f"Stop the business rule, import or job that fires {name}, or move it to a queue of its own.",
    )


def _top_events(queue: _Queue) -> tuple[TopEvent, ...]:
    def weight(tally: Tally) -> float:
        # The largest share of anything, so that a slow handler is listed though it has no backlog.
        parts = (("backlog", tally.backlog), ("created", tally.created), ("busy_time", tally.busy_time))
        return max((part / queue[measure] for measure, part in parts if queue[measure]), default=0)

    ranked = sorted(queue.events.items(), key=lambda item: (-weight(item[1]), item[0]))
    return tuple(
        TopEvent(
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
        return "" if backlog is None else "No backlog is left."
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
    span = format_duration(elapsed)
    if change > 0:
        return f"The backlog is growing: up {change:,.0f} in {span}."
    if change < 0:
        left = format_duration(max(60, round(backlog / -change * elapsed / 60) * 60))
        return f"The backlog is draining: down {-change:,.0f} in {span}, so it will be gone in about {left}."
    return f"The backlog has not changed in {span}."
