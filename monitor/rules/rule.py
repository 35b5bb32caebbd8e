"""The rules in force, and which instances, queues and events each is about."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeAlias

from monitor.model.measures import Values
from monitor.model.severity import Severity
from monitor.model.snapshot import Snapshot, TableAnswer, TableQuestion
from monitor.rules.conditions import NEVER, Condition
from monitor.rules.summaries import Summary
from monitor.util.clock import Seconds
from monitor.util.globs import matches
from monitor.util.locale import N_
from monitor.util.problems import Place, Problem

RuleKind: TypeAlias = Literal["measure", "table", "monitor"]  # monitor: an alert about the monitor itself
Labels: TypeAlias = tuple[tuple[str, str], ...]  # the rule's `by` labels and its own, sorted by name

QUEUE_STALLED = "queue_stalled"
INSTANCE_UNREADABLE = "instance_unreadable"
RULE_BROKEN = "rule_broken"
BUILT_IN = Place("built-in")


@dataclass(frozen=True, slots=True, kw_only=True)
class Selector:
    """Globs by label. It picks what fits every label that it gives."""

    queue: tuple[str, ...] = ()
    event: tuple[str, ...] = ()
    sn_instance: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Selection:
    """What `match` picks, less what any entry of `exclude` picks."""

    match: Selector = Selector()
    exclude: tuple[Selector, ...] = ()

    @property
    def names_events(self) -> bool:
        return any(each.event for each in (self.match, *self.exclude))

    def on(self, instance: str) -> "Selection | None":
        """The selection for one instance; None if it leaves that instance out."""
        exclude = tuple(each for each in self.exclude if _fits(each.sn_instance, instance))
        if not _fits(self.match.sn_instance, instance) or any(not e.queue and not e.event for e in exclude):
            return None
        return Selection(self.match, exclude)

    def covers(self, queue: str | None, event: str | None) -> bool:
        """Whether it leaves anything of a group. None stands for a label that the group does not have."""
        for globs, name in ((self.match.queue, queue), (self.match.event, event)):
            if name is not None and not _fits(globs, name):
                return False
        return not any(_fits(each.queue, queue) and _fits(each.event, event) for each in self.exclude)


def _fits(globs: tuple[str, ...], name: str | None) -> bool:
    return not globs or (name is not None and matches(globs, name))


@dataclass(frozen=True, kw_only=True)
class Rule:
    name: str
    kind: RuleKind = "measure"
    severity: Severity = "warning"
    condition: str = ""  # `when`, as written
    watches: tuple[str, ...] = ()  # the measures that `when` names, in order
    falling: frozenset[str] = frozenset()  # those of them that are worse when lower
    event_globs: tuple[str, ...] = ()  # `match.event`
    question: TableQuestion | None = None  # a table rule's
    pending_for: Seconds = 0  # `for`
    keep_firing_for: Seconds = 0
    repeat: Seconds = 86400
    digest: bool = False  # its usual warnings wait for the digest
    notify: tuple[str, ...] | None = None  # None: every channel
    watch_list: tuple[str, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    runbook_url: str = ""

    by: tuple[str, ...] = ()  # the labels that tell its groups apart
    selection: Selection = field(default_factory=Selection)
    when: Condition = NEVER
    clear_when: Condition | None = None
    summary: Summary | None = None  # None: a plain one
    enabled: bool = True
    origins: tuple[Place, ...] = ()  # where it is defined, then where it is changed

    @property
    def checksum(self) -> str:
        """A hash of what it measures and compares, to tell whether it was edited after a check."""
        parts = (self.condition, self.by, self.selection, self.question)
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def worst_of(self, many: Iterable[Values]) -> dict[str, float]:
        """The worst known value of each measure."""
        worst: dict[str, float] = {}
        for values in many:
            for name, value in values.items():
                if value is not None:
                    worst[name] = (min if name in self.falling else max)(value, worst.get(name, value))
        return worst


# The alerts that the monitor raises about itself. Between them, no rule goes unjudged in silence.
OWN_RULES = {
    INSTANCE_UNREADABLE: Rule(
        name=INSTANCE_UNREADABLE,
        kind="monitor",
        severity="critical",
        condition=N_("the check fails"),
        pending_for=1,  # two slots in a row, whatever the interval
        origins=(BUILT_IN,),
    ),
    RULE_BROKEN: Rule(
        name=RULE_BROKEN,
        kind="monitor",
        condition=N_("a rule's own query or evaluation fails, or it lacks an unknown measure for 30m"),
        by=("rule",),
        origins=(BUILT_IN,),
    ),
}


@dataclass(frozen=True)
class RuleSet:
    rules: tuple[Rule, ...]  # those that are enabled
    disabled: tuple[Rule, ...] = ()
    warnings: tuple[Problem, ...] = ()  # what is allowed, but is probably not what was meant

    @cached_property
    def checksum(self) -> str:
        """A hash that is the same for the same rules, in whichever files they stand."""
        contents = sorted(
            repr(replace(rule, origins=(), falling=frozenset(), labels=dict(sorted(rule.labels.items()))))
            for rule in self.rules + self.disabled
        )
        return hashlib.sha256("\n".join(contents).encode()).hexdigest()[:16]

    def get(self, name: str) -> Rule | None:
        return self.by_name.get(name)

    def table_rules(self, instance: str) -> dict[str, TableQuestion]:
        """What each asks of one instance, by name."""
        return {r.name: r.question for r in self.rules if r.question and r.selection.on(instance)}

    def questions(self, instance: str) -> tuple[TableQuestion, ...]:
        """What the table rules ask of one instance, each question once."""
        return tuple(dict.fromkeys(self.table_rules(instance).values()))

    @cached_property
    def by_name(self) -> dict[str, Rule]:
        return {rule.name: rule for rule in self.rules}


def answer_to(question: TableQuestion, snapshot: Snapshot) -> TableAnswer | None:
    return next((answer for answer in snapshot.tables if answer.question == question), None)
