"""Turns the answers of one check into figures for each queue and event name."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from monitor.model.snapshot import DEFAULT_QUEUE, Tally
from monitor.servicenow.api.groups import PROCESS_ON, UPDATED, EventGroup, Key, by_key
from monitor.servicenow.collect.lateness import any_late
from monitor.servicenow.collect.rotation import count_created
from monitor.util.clock import Seconds, Timestamp

_MOST_SPELLINGS = 1000


@dataclass(slots=True)
class Answers:
    """None stands for a question that was not asked or not answered."""

    backlog: list[EventGroup] | None = None
    since: dict[Key, Timestamp] | None = None  # when each name's longest wait began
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
        return {
            name for answer, names in _MEASURES.items() if getattr(self, answer) is None for name in names
        }


_MEASURES = {
    "backlog": ("backlog", "claimed", "waiting", "oldest_claim", "oldest_wait"),
    "since": ("oldest_wait",),
    "ended": (
        *("finished", "errors", "error_ratio", "avg_duration", "max_duration", "busy_time", "idle_for"),
        *("max_delay", "late"),
    ),
    "created": ("created",),
    "starts": ("max_delay", "late"),
    "late": ("late",),
}


def spell_queues(
    groups: Iterable[EventGroup], others: Iterable[str], earlier: Mapping[str, str]
) -> dict[str, str]:
    """How the events' queues and the `others` are written. The first spelling stays: it labels alerts."""
    seen = {key: key for key in others}
    seen |= {group.queue: group.spelling[0] for group in sorted(groups, key=lambda group: group.spelling)}
    new = {key: spelt for key, spelt in seen.items() if key != DEFAULT_QUEUE and key not in earlier}
    return dict([*earlier.items(), *new.items()][-_MOST_SPELLINGS:])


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
        claimed_at = min((group.least.get(UPDATED, group.due) for group in claims), default=now)
        events.setdefault(key[0], {})[names.get(key, key[1])] = Tally(
            backlog=sum(group.count for group in unfinished),
            claimed=sum(group.count for group in claims),
            oldest_wait=max(now - since.get(key, now), 0),
            claimed_wait=max(now - min((group.due for group in claims), default=now), 0),
            oldest_claim=max(now - claimed_at, 0),
            created=created[key],
            finished=sum(group.count for group in done),
            errors=sum(group.count for group in done if group.state == "error"),
            timed=sum(group.timed for group in done),
            busy_time=sum(group.busy_time for group in done),
            max_duration=max((group.max_duration for group in done), default=0),
            late=late[key],
            idle_for=min((now - group.greatest[UPDATED] for group in done), default=None),
        )
    return events
