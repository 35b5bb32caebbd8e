"""Turns the Aggregate API's answers into figures for each queue and event name."""

from collections import Counter
from dataclasses import dataclass
from math import inf

from monitor.model.measures import Read, Tally, measures_from
from monitor.servicenow.api.events import CREATED, PROCESS_ON, UPDATED
from monitor.servicenow.api.groups import EventGroup, Key, Line, by_key
from monitor.servicenow.collect.lateness import any_late
from monitor.servicenow.collect.rotation import count_created
from monitor.util.clock import Seconds, Timestamp

_READS: dict[str, Read] = {
    "backlog": "unfinished",
    "since": "waits",
    "ended": "finished",
    "created": "created",
    "starts": "starts",
    "late": "late",
}


@dataclass(slots=True)
class Answers:
    """None stands for a question that was not asked or not answered."""

    backlog: list[EventGroup] | None = None
    since: dict[Line, Timestamp] | None = None  # when each line's longest wait began
    ended: list[EventGroup] | None = None
    created: list[EventGroup] | None = None
    starts: list[EventGroup] | None = None
    late: Counter[Key] | None = None

    @property
    def finished(self) -> list[EventGroup]:
        return [group for group in self.ended or [] if group.finished]

    @property
    def groups(self) -> list[EventGroup]:
        every = (*(self.backlog or []), *(self.ended or []), *(self.created or []))
        return [group for group in every if not group.transferred]

    @property
    def queues(self) -> dict[str, str]:
        """How each queue is spelt."""
        return {group.queue: group.spelling[0] for group in sorted(self.groups, key=lambda g: g.spelling)}

    def empty(self, late_after: Seconds) -> list[str]:
        """The names of the answers that came back with no row to show that their range terms find any."""
        names = [name for name in ("ended", "created") if getattr(self, name) == []]
        if self.backlog is not None and not any(PROCESS_ON in group.least for group in self.backlog):
            names.append("backlog")
        if self.finished and self.starts == []:
            names.append("starts")
        if self.late == Counter() and any_late(self.starts or [], late_after):
            names.append("late")
        return names

    @property
    def unknown(self) -> set[str]:
        return set(measures_from(*(read for name, read in _READS.items() if getattr(self, name) is None)))


def tally(answers: Answers, now: Timestamp) -> dict[str, dict[str, Tally]]:
    """By queue, in lower case, and then by name."""
    backlog, finished = by_key(answers.backlog or []), by_key(answers.finished)
    created = count_created(answers.created or [], answers.ended or [])
    since, late = answers.since or {}, answers.late or Counter()
    names = {key: max(group.spelling[1] for group in same) for key, same in by_key(answers.groups).items()}
    events: dict[str, dict[str, Tally]] = {}
    for key in sorted({*names, *late}):
        unfinished, done = backlog.get(key, []), finished.get(key, [])
        claims = [group for group in unfinished if group.claimed]
        events.setdefault(key[0], {})[names.get(key, key[1])] = Tally(
            backlog=sum(group.count for group in unfinished),
            claimed=sum(group.count for group in claims),
            oldest_wait=max(now - since.get((key, False), now), 0),
            claimed_wait=max(now - since.get((key, True), now), 0),
            oldest_claim=max(now - min(map(_claimed_at, claims), default=now), 0),
            created=created[key],
            finished=sum(group.count for group in done),
            errors=sum(group.count for group in done if group.state == "error"),
            timed=sum(group.count for group in done),
            busy_time=round(sum(group.busy_time for group in done), 3),
            max_duration=max((group.max_duration for group in done), default=0),
            late=late[key],
            idle_for=min((now - group.greatest[UPDATED] for group in done), default=None),
        )
    return events


def _claimed_at(group: EventGroup) -> Timestamp:
    """A row that has not changed since it was created, such as one bound to a node, counts from when due."""
    updated = group.least.get(UPDATED)
    return (
        updated
        if updated and updated > group.least.get(CREATED, 0)
        else max(group.least.values(), default=inf)
    )
