"""Turns one check of a rule test into the snapshot that an instance would have given."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from monitor.analysis.rule_tests.schema import Check, Reading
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


def snapshot_of(check: Check, rules: RuleSet, instance: str, window: Seconds) -> Snapshot:
    """Raises FieldError, with a path from the check to what is wrong."""
    if check.unreadable:
        return failed_snapshot(0, window, Failure("network", "It did not answer."))
    events: dict[str, dict[str, Tally]] = {}
    facts: dict[str, QueueFacts] = {}
    for index, reading in enumerate(check.measures):
        if reading.event in events.setdefault(reading.queue, {}):
            cause = f"The event `{reading.event}` in the queue `{reading.queue}` is given twice."
            raise FieldError(cause, "Join the two, or give each its `event`.", at=("measures", index))
        events[reading.queue][reading.event] = _tally(reading)
        facts[reading.queue] = _facts(reading, facts.get(reading.queue, QueueFacts()))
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


def _tally(reading: Reading) -> Tally:
    worked = any((reading.avg_duration, reading.max_duration, reading.busy_time))
    finished = (
        max(reading.errors, reading.late, int(worked)) if reading.finished is None else reading.finished
    )
    return Tally(
        backlog=reading.claimed if reading.backlog is None else reading.backlog,
        claimed=reading.claimed,
        oldest_wait=reading.oldest_wait,
        oldest_claim=reading.oldest_claim,
        claimed_wait=reading.longest_wait or 0,
        created=reading.created,
        finished=finished,
        errors=reading.errors,
        timed=finished,
        busy_time=reading.busy_time or reading.avg_duration * finished,
        max_duration=reading.max_duration,
        late=reading.late,
        idle_for=0 if reading.idle_for is None and finished else reading.idle_for,
    )


def _facts(reading: Reading, so_far: QueueFacts) -> QueueFacts:
    return QueueFacts(
        max_delay=max(reading.max_delay, so_far.max_delay),
        jobs=max(reading.jobs, so_far.jobs),
        jobs_failing=max(reading.jobs_failing, so_far.jobs_failing),
        jobs_missing=max(reading.jobs_missing, so_far.jobs_missing or 0),
    )


def _answers(check: Check, rules: RuleSet, instance: str) -> Iterator[TableAnswer]:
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
