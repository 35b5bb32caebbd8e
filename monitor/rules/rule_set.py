"""The rules in force, taken together."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

from monitor.model.snapshot import Snapshot, TableAnswer, TableQuestion
from monitor.rules.rule import Rule
from monitor.util.problems import Problem


@dataclass(frozen=True)
class RuleSet:
    rules: tuple[Rule, ...]  # those that are enabled
    disabled: tuple[Rule, ...] = ()
    warnings: tuple[Problem, ...] = ()  # what is allowed, but is probably not what was meant

    @cached_property
    def digest(self) -> str:
        """The same for the same rules, in whichever files they stand and whichever process reads them."""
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
