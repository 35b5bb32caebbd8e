"""Groups a snapshot's events for the rules. Rules that select and group alike share the work."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import TypeAlias

from monitor.model.measures import Values, measures_from
from monitor.model.snapshot import DEFAULT_QUEUE, Snapshot, TableAnswer, TableQuestion
from monitor.rules.rule import Labels, Selection
from monitor.util.globs import Names, is_exact

GroupKey: TypeAlias = tuple[str, ...]  # a group's values for the rule's `by` labels
_Picked: TypeAlias = dict[str, frozenset[str]]  # event names by queue

_BY_EVENT = ("queue", "event")


@dataclass
class Groups:
    by: tuple[str, ...]
    values: dict[GroupKey, Values]
    blank: Values  # of a group that the snapshot does not mention
    absent: frozenset[str]
    whole: Callable[[GroupKey], Values] | None = None  # if `values` holds only the measures that rules watch
    _worst: dict[tuple[str, bool], float | None] = field(default_factory=dict)
    _labels: dict[GroupKey, tuple[Labels, str]] = field(default_factory=dict)

    def all_values(self, key: GroupKey) -> Values:
        return self.whole(key) if self.whole else self.values[key]

    def worst(self, name: str, *, falling: bool) -> float | None:
        if (name, falling) not in self._worst:
            everyone = self.values.values() or [self.blank]
            known = [value for each in everyone if (value := each[name]) is not None]
            self._worst[name, falling] = (min if falling else max)(known, default=None)
        return self._worst[name, falling]

    def labels_of(self, key: GroupKey) -> tuple[Labels, str]:
        """A group's labels, and the same in words."""
        if key not in self._labels:
            labels = list(zip(self.by, key, strict=True))
            words = ", ".join(f"{name} {value or '(empty)'}" for name, value in labels)
            self._labels[key] = tuple(sorted(labels)), words
        return self._labels[key]


class EventGroups:
    """Groups of events, for measure rules."""

    def __init__(self, snapshot: Snapshot, known_queues: Collection[str], of_events: Collection[str]) -> None:
        """`of_events` are the measures that rules on single event names watch."""
        self._snapshot = snapshot
        self._watched = snapshot.some_values(of_events)
        self._of_event = cache(partial(_values_of_event, snapshot))
        queues = sorted({*snapshot.queues, *known_queues})
        self._events = {queue: frozenset(snapshot.events.get(queue, ())) for queue in queues}
        self._queue_names = Names(queues)
        self._nothing = snapshot.values_of([])
        self._absent = snapshot.absent_somewhere
        self._grouped: dict[tuple[Selection, tuple[str, ...]], Groups] = {}
        self._values: dict[tuple[str, frozenset[str], bool], Values] = {}

    @cached_property
    def _queues_of(self) -> dict[str, list[str]]:
        """By event name."""
        found = defaultdict(list)
        for queue, names in self._events.items():
            for name in names:
                found[name].append(queue)
        return found

    @cached_property
    def _event_names(self) -> Names:
        return Names(self._queues_of)

    def cut(self, selection: Selection, by: tuple[str, ...]) -> Groups:
        if (selection, by) not in self._grouped:
            whole_queues = "event" not in by and not selection.names_events
            blank = self._snapshot.values_of([], []) if whole_queues else self._nothing
            values = self._group(self._pick(selection), by, whole_queues)
            values.update(_expected(selection, by, values, blank))
            self._grouped[selection, by] = Groups(
                by, values, blank, self._absent, self._of_event if by == _BY_EVENT else None
            )
        return self._grouped[selection, by]

    def with_jobs(self, groups: Groups) -> Groups:
        """Gives groups of events the figures of their queues' jobs."""

        def joined(values: Values, queues: Collection[str]) -> Values:
            of_queues = self._snapshot.values_of([], queues)
            return {**values, **{name: of_queues[name] for name in measures_from("jobs")}}

        values = {
            key: joined(groups.all_values(key), key[:1] if "queue" in groups.by else self._events)
            for key in groups.values
        }
        return Groups(groups.by, values, joined(groups.blank, []), groups.absent)

    def _pick(self, selection: Selection) -> _Picked:
        match = selection.match
        queues = self._queues(match.queue)
        if match.event:
            found = self._find(match.event)
            picked = {queue: frozenset(found.get(queue, ())) for queue in queues}
        else:
            picked = {queue: self._events[queue] for queue in queues}
        for exclude in selection.exclude:
            found = self._find(exclude.event)
            for queue in self._queues(exclude.queue):
                if not exclude.event:
                    picked.pop(queue, None)
                elif queue in picked and queue in found:
                    picked[queue] = picked[queue].difference(found[queue])
        return picked

    def _queues(self, globs: tuple[str, ...]) -> Iterable[str]:
        return self._queue_names.matching(globs) if globs else self._events

    def _find(self, globs: tuple[str, ...]) -> Mapping[str, list[str]]:
        found = defaultdict(list)
        for name in self._event_names.matching(globs) if globs else ():
            for queue in self._queues_of[name]:
                found[queue].append(name)
        return found

    def _group(self, picked: _Picked, by: tuple[str, ...], whole_queues: bool) -> dict[GroupKey, Values]:
        if by == ("queue",):
            return {(queue,): self._values_of(queue, names, whole_queues) for queue, names in picked.items()}
        pairs = [(queue, name) for queue, names in picked.items() for name in sorted(names)]
        if by == _BY_EVENT:
            return {pair: self._watched[pair] for pair in pairs}
        events = self._snapshot.events
        if not by:
            tallies = [events[queue][name] for queue, name in pairs]
            return {(): self._snapshot.values_of(tallies, picked if whole_queues else None)}
        by_name = defaultdict(list)
        for queue, name in pairs:
            by_name[name].append(events[queue][name])
        return {(name,): self._snapshot.values_of(tallies) for name, tallies in by_name.items()}

    def _values_of(self, queue: str, names: frozenset[str], whole_queue: bool) -> Values:
        if not names and not whole_queue:
            return self._nothing
        key = (queue, names, whole_queue)
        if key not in self._values:
            tallies = [self._snapshot.events[queue][name] for name in sorted(names)]
            self._values[key] = self._snapshot.values_of(tallies, [queue] if whole_queue else None)
        return self._values[key]


def _values_of_event(snapshot: Snapshot, key: GroupKey) -> Values:
    queue, name = key
    tally = snapshot.events.get(queue, {}).get(name)
    return snapshot.values_of([tally] if tally else [])


def _expected(
    selection: Selection, by: tuple[str, ...], seen: Mapping[GroupKey, Values], blank: Values
) -> dict[GroupKey, Values]:
    """The groups that a rule names outright and the snapshot lacks: a rule may alert on that."""
    queues = list(filter(is_exact, selection.match.queue))
    events = list(filter(is_exact, selection.match.event))
    named: list[GroupKey] = []
    if by == ("queue",):
        named = [(queue,) for queue in queues if selection.covers(queue, None)]
    elif by == ("event",):
        named = [(event,) for event in events if selection.covers(None, event)]
    elif by:
        in_queues = queues or [DEFAULT_QUEUE]
        named = [(queue, event) for queue in in_queues for event in events if selection.covers(queue, event)]
    if not named:
        return {}
    present = {as_named(key, selection) for key in seen}
    return {key: blank for key in named if as_named(key, selection) not in present}


def as_named(key: GroupKey, selection: Selection) -> GroupKey:
    """The key in lower case, and without its queue unless the rule names queues."""
    names_queues = any(map(is_exact, selection.match.queue))
    return tuple(name.casefold() for name in (key if names_queues else key[-1:]))


def table_groups(
    question: TableQuestion, answer: TableAnswer | None, selection: Selection, by: tuple[str, ...]
) -> Groups:
    """Returns a table rule's groups. If no row matches, the count is 0; if unanswered, all is unknown."""
    if answer is None or answer.failure:
        return Groups(by, {}, dict.fromkeys(question.figures), frozenset())
    blank = {name: None if name.startswith(("min(", "max(", "avg(")) else 0 for name in question.figures}
    values: dict[GroupKey, Values] = {} if by else {(): blank}
    for group in answer.groups:
        labels = dict(zip(by, group.by, strict=True))
        if selection.covers(labels.get("queue"), labels.get("event")):
            values[group.by] = {name: group.figures[name] for name in question.figures}
    return Groups(by, values, blank, frozenset(question.figures))
