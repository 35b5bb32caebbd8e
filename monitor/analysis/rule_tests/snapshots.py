"""Turns one check of a rule test into the snapshot that an instance would have given."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from monitor.analysis.rule_tests.schema import GivenCheck, GivenMeasures
from monitor.config.yaml.document import KeyPath
from monitor.model.snapshot import (
    Failure,
    QueueFacts,
    Snapshot,
    TableAnswer,
    TableGroup,
    TableQuestion,
    Tally,
    failed_snapshot,
)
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
    return Tally(
        backlog=given.claimed if given.backlog is None else given.backlog,
        claimed=given.claimed,
        oldest_wait=given.oldest_wait,
        oldest_claim=given.oldest_claim,
        claimed_wait=given.longest_wait or 0,
        created=given.created,
        finished=finished,
        errors=given.errors,
        timed=finished,
        busy_time=given.busy_time or given.avg_duration * finished,
        max_duration=given.max_duration,
        late=given.late,
        idle_for=0 if given.idle_for is None and finished else given.idle_for,
    )


def _facts(given: GivenMeasures, so_far: QueueFacts) -> QueueFacts:
    return QueueFacts(
        max_delay=max(given.max_delay, so_far.max_delay),
        jobs=max(given.jobs, so_far.jobs),
        jobs_failing=max(given.jobs_failing, so_far.jobs_failing),
        jobs_missing=max(given.jobs_missing, so_far.jobs_missing or 0),
    )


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
