"""The rules in force, taken together."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property

from monitor.problems import Problem
from monitor.rules.rule import Rule
from monitor.snapshot import Snapshot, TableAnswer, TableQuestion


@dataclass(frozen=True)
class RuleSet:
    rules: tuple[Rule, ...]  # those that are enabled
    disabled: tuple[Rule, ...] = ()
    cautions: tuple[Problem, ...] = ()  # what is allowed, but is probably not what was meant

    @cached_property
    def digest(self) -> str:
        """The same for the same rules, in whichever files they stand and whichever process reads them."""
        contents = sorted(
            repr(replace(rule, origins=(), falling=frozenset(), labels=dict(sorted(rule.labels.items()))))
            for rule in self.rules + self.disabled
        )
        return hashlib.sha256("\n".join(contents).encode()).hexdigest()[:16]

    def get(self, name: str) -> Rule | None:
        return self._by_name.get(name)

    def questions(self, instance: str) -> tuple[TableQuestion, ...]:
        """What the table rules ask of one instance, each question once."""
        wanted = dict.fromkeys(
            rule.question for rule in self.rules if rule.question and rule.selection.on(instance)
        )
        return tuple(each for each in wanted if "oldest" in each.figures or _with_oldest(each) not in wanted)

    @cached_property
    def _by_name(self) -> dict[str, Rule]:
        return {rule.name: rule for rule in self.rules}


def answer_to(question: TableQuestion, snapshot: Snapshot) -> TableAnswer | None:
    """The answer may be to the same question with `oldest` added, which another rule asked."""
    wanted = (question, _with_oldest(question))
    return next((answer for answer in snapshot.tables if answer.question in wanted), None)


def _with_oldest(question: TableQuestion) -> TableQuestion:
    return replace(question, figures=ordered_figures({*question.figures, "oldest"}))


def ordered_figures(figures: set[str]) -> tuple[str, ...]:
    """One order, so that equal questions are equal. A count comes with every answer."""
    return ("count", *sorted(figures - {"count"}))
