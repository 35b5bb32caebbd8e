"""The shape of a file of rule tests, and the snapshot that each of its checks stands for."""

import dataclasses
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from monitor.config.fields import Duration, Flag, Keyword, Listed, Section, WholeNumber
from monitor.config.yaml.document import KeyPath
from monitor.model.measures import MEASURES, QueueFacts, Tally
from monitor.model.snapshot import (
    DEFAULT_QUEUE,
    Failure,
    Snapshot,
    TableAnswer,
    TableGroup,
    TableQuestion,
    failed_snapshot,
)
from monitor.rules.parser import ConditionError, parse_value
from monitor.rules.rule import RuleSet
from monitor.rules.schema import Line, Period
from monitor.util.clock import Seconds
from monitor.util.problems import FieldError, choose

_DERIVED = {
    "waiting": "backlog and claimed",
    "error_ratio": "errors and finished",
    "late_ratio": "late and finished",
    "utilization": "busy_time and jobs",
}


def _measure(name: str) -> str:
    if name not in MEASURES:
        raise FieldError("names an unknown measure", choose(name, MEASURES))
    return name


Count: TypeAlias = Annotated[WholeNumber, Field(ge=0)]
MeasureName: TypeAlias = Annotated[Keyword[str], AfterValidator(_measure)]


class GivenMeasures(Section):
    """What a check finds for one event name in one queue. What is left out is 0."""

    queue: Line = DEFAULT_QUEUE
    event: Line = "example.event"
    backlog: Count | None = None  # by default, `claimed`
    claimed: Count = 0
    oldest_wait: Duration = 0
    oldest_claim: Duration = 0
    longest_wait: Duration | None = None  # by default, `oldest_wait`
    created: Count = 0
    finished: Count | None = None  # by default, the least that the other measures need
    errors: Count = 0
    avg_duration: Duration = 0
    max_duration: Duration = 0
    busy_time: Duration = 0
    late: Count = 0
    idle_for: Duration | None = None  # by default 0 if any finished, else the window
    max_delay: Duration = 0
    jobs: Count = 0
    jobs_failing: Count = 0
    jobs_missing: Count = 0

    @model_validator(mode="before")
    @classmethod
    def _refuse_derived(cls, given: Any) -> Any:
        for name, sources in _DERIVED.items():
            if isinstance(given, dict) and name in given:
                raise FieldError("is worked out from other measures", f"Give {sources}.", at=(name,))
        return given

    @model_validator(mode="after")
    def _refuse_impossible(self) -> Self:
        for part, whole in (("claimed", "backlog"), ("errors", "finished"), ("late", "finished")):
            if getattr(self, whole) is not None and getattr(self, part) > getattr(self, whole):
                raise FieldError(f"cannot be more than `{whole}`, which includes it", at=(part,))
        if self.longest_wait is not None and self.longest_wait < self.oldest_wait:
            raise FieldError("cannot be less than `oldest_wait`, which it includes", at=("longest_wait",))
        if self.avg_duration and self.busy_time:
            raise FieldError("cannot be given beside `busy_time`", "Keep one.", at=("avg_duration",))
        return self


class Expected(Section):
    rule: Line
    labels: dict[str, str] = Field({}, description="Labels that the alert must have, among others.")
    summary: str | None = None


Alerts: TypeAlias = Listed[
    Annotated[Expected, BeforeValidator(lambda given: {"rule": given} if isinstance(given, str) else given)]
]


class GivenCheck(Section):
    measures: Listed[GivenMeasures] = ()
    nodes: Count = 1
    tables: dict[str, Listed[dict[str, str]]] = Field({}, description="By table rule: fields and figures.")
    unknown: Listed[MeasureName] = ()
    absent: Listed[MeasureName] = ()
    unreadable: Flag = False
    times: Annotated[WholeNumber, Field(ge=1)] = 1

    firing: Alerts = Field((), description="Every alert that fires after this check. Left out: none.")
    pending: Alerts | None = Field(None, description="Every pending alert. Left out: not compared.")


class Case(Section):
    name: Line
    rules: Listed[Line] = Field((), description="Whose alerts are compared. Default: those of rule_files.")
    instance: Line = "prod"
    interval: Period = 900
    window: Period | None = None
    checks: Annotated[Listed[GivenCheck], Field(min_length=1)]


class UnitTestFile(Section):
    rule_files: Listed[str] = Field((), description="Laid over the built-ins. Default: the rules in force.")
    tests: Annotated[Listed[Case], Field(min_length=1)]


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
