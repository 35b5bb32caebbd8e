"""Turns one check of a rule test into the snapshot that an instance would have given."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from monitor.analysis.rule_tests.schema import GivenCheck, GivenMeasures
from monitor.config.yaml.document import KeyPath
from monitor.model.measures import QueueFacts, Tally
from monitor.model.snapshot import Failure, Snapshot, TableAnswer, TableGroup, TableQuestion, failed_snapshot
from monitor.rules.parser import parse_value
from monitor.rules.rule_set import RuleSet
from monitor.rules.tokens import ConditionError
from monitor.util.clock import Seconds
from monitor.util.problems import FieldError, choose


def snapshot_of(check: GivenCheck, rules: RuleSet, instance: str, window: Seconds) -> Snapshot:
    """Raises FieldError, with a path from the check to what is wrong."""
    if check.unreadable:
        return failed_snapshot(0, window, Failure("network", "It did not answer."))
    events: dict[str, dict[str, Tally]] = {}
    facts: dict[str, QueueFacts] = {}
    for index, given in enumerate(check.measures):
        if given.event in events.setdefault(given.queue, {}):
            cause = f"The event `{given.event}` in the queue `{given.queue}` is given twice."
            raise FieldError(cause, "Join the two, or give each its `event`.", at=("measures", index))
        events[given.queue][given.event] = _tally(given)
        facts[given.queue] = _facts(given, facts.get(given.queue, QueueFacts()))
    return Snapshot(
        time=0,
        window=window,
        events=events,
        facts=facts,
        nodes=check.nodes,
        tables=tuple(_answers(check, rules, instance)),
        unknown=frozenset(check.unknown),
        absent=frozenset(check.absent),
    )


def _tally(given: GivenMeasures) -> Tally:
    worked = any((given.avg_duration, given.max_duration, given.busy_time))
    finished = max(given.errors, given.late, int(worked)) if given.finished is None else given.finished
    return replace(
        Tally(**_same_fields(given, Tally)),
        backlog=given.claimed if given.backlog is None else given.backlog,
        claimed_wait=given.longest_wait or 0,
        finished=finished,
        timed=finished,
        busy_time=given.busy_time or given.avg_duration * finished,
        idle_for=0 if given.idle_for is None and finished else given.idle_for,
    )


def _facts(given: GivenMeasures, so_far: QueueFacts) -> QueueFacts:
    new = _same_fields(given, QueueFacts)
    return QueueFacts(**{name: max(value, getattr(so_far, name)) for name, value in new.items()})


def _same_fields(given: GivenMeasures, kind: type[Tally | QueueFacts]) -> dict[str, Any]:
    return given.model_dump(include={each.name for each in dataclasses.fields(kind)})


def _answers(check: GivenCheck, rules: RuleSet, instance: str) -> Iterator[TableAnswer]:
    """Rules that select the same rows see the same groups."""
    questions = {rule.name: rule.question for rule in rules.rules if rule.question}
    groups: dict[TableQuestion, list[TableGroup]] = {}
    for name, rows in check.tables.items():
        if name not in questions:
            raise FieldError(
                f"There is no table rule `{name}`.", choose(name, questions), at=("tables", name)
            )
        rows_of = replace(questions[name], figures=())
        figures = {
            f for each in questions.values() if replace(each, figures=()) == rows_of for f in each.figures
        }
        question = replace(rows_of, figures=tuple(sorted(figures | {"oldest"})))
        groups[rows_of] = [_group(row, question, ("tables", name, n)) for n, row in enumerate(rows)]
    for question in rules.questions(instance):
        yield TableAnswer(question, tuple(groups.get(replace(question, figures=()), ())))


def _group(row: Mapping[str, str], question: TableQuestion, at: KeyPath) -> TableGroup:
    fields = dict.fromkeys(question.by, "")
    figures: dict[str, float | None] = {**dict.fromkeys(question.figures), "count": 1, "oldest": 0}
    for written, text in row.items():
        key = "".join(written.lower().split())
        if key in fields:
            fields[key] = text
        elif key not in figures:
            cause = f"The rule has no field or figure `{written}`."
            raise FieldError(cause, choose(key, [*fields, *figures]), at=(*at, written))
        else:
            try:
                figures[key] = parse_value(key, text)
            except ConditionError as error:
                raise FieldError(f"{error.cause}.", error.mend, at=(*at, written)) from None
    return TableGroup(tuple(fields.values()), figures)
