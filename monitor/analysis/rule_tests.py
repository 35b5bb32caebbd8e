"""Rule tests: the shape of their files, and running their checks through the daemon's own `step`."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from monitor.alerts.alert import Alert
from monitor.config.fields import Duration, Flag, Keyword, Listed, Section, WholeNumber
from monitor.config.settings import Settings
from monitor.config.yaml import Document, kind_of, read_yaml, validate
from monitor.config.yaml.document import KeyPath
from monitor.incidents.step import State, step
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
from monitor.rules.entries import NAMED_AS_TESTS, files_in, is_test
from monitor.rules.loading import load_files
from monitor.rules.parser import ConditionError, parse_value
from monitor.rules.rule import BUILT_IN, RULE_BROKEN, RuleSet
from monitor.rules.schema import PositiveDuration, ShortLine
from monitor.util.clock import Seconds
from monitor.util.locale import format_duration
from monitor.util.problems import FieldError, InputError, Place, Problem, choose

_DERIVED = {
    "waiting": "backlog and claimed",
    "error_ratio": "errors and finished",
    "late_ratio": "late and finished",
    "utilization": "busy_time and jobs",
}
MAX_CHECKS = 10_000  # in one file, with `times` written out


def _measure(name: str) -> str:
    if name not in MEASURES:
        raise FieldError("names an unknown measure", choose(name, MEASURES))
    return name


NonNegative: TypeAlias = Annotated[WholeNumber, Field(ge=0)]
MeasureName: TypeAlias = Annotated[Keyword[str], AfterValidator(_measure)]


class GivenMeasures(Section):
    """What a check finds for one event name in one queue. What is left out is 0."""

    queue: ShortLine = DEFAULT_QUEUE
    event: ShortLine = "example.event"
    backlog: NonNegative | None = None  # by default, `claimed`
    claimed: NonNegative = 0
    oldest_wait: Duration = 0
    oldest_claim: Duration = 0
    longest_wait: Duration | None = None  # by default, `oldest_wait`
    created: NonNegative = 0
    finished: NonNegative | None = None  # by default, the least that the other measures need
    errors: NonNegative = 0
    avg_duration: Duration = 0
    max_duration: Duration = 0
    busy_time: Duration = 0
    late: NonNegative = 0
    idle_for: Duration | None = None  # by default 0 if any finished, else the window
    max_delay: Duration = 0
    jobs: NonNegative = 0
    jobs_failing: NonNegative = 0
    jobs_missing: NonNegative = 0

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
    rule: ShortLine
    labels: dict[str, str] = Field({}, description="Labels that the alert must have, among others.")
    summary: str | None = None


Alerts: TypeAlias = Listed[
    Annotated[Expected, BeforeValidator(lambda given: {"rule": given} if isinstance(given, str) else given)]
]


class GivenCheck(Section):
    measures: Listed[GivenMeasures] = ()
    nodes: NonNegative = 1
    tables: dict[str, Listed[dict[str, str]]] = Field({}, description="By table rule: fields and figures.")
    unknown: Listed[MeasureName] = ()
    absent: Listed[MeasureName] = ()
    unreadable: Flag = False
    times: Annotated[WholeNumber, Field(ge=1)] = 1

    firing: Alerts = Field((), description="Every alert that fires after this check. Left out: none.")
    pending: Alerts | None = Field(None, description="Every pending alert. Left out: not compared.")


class Case(Section):
    name: ShortLine
    rules: Listed[ShortLine] = Field(
        (), description="Whose alerts are compared. Default: those of rule_files."
    )
    instance: ShortLine = "prod"
    interval: PositiveDuration = 900
    window: PositiveDuration | None = None
    checks: Annotated[Listed[GivenCheck], Field(min_length=1)]


class UnitTestFile(Section):
    rule_files: Listed[str] = Field((), description="Laid over the built-ins. Default: the rules in force.")
    tests: Annotated[Listed[Case], Field(min_length=1)]


def snapshot_of(check: GivenCheck, rules: RuleSet, instance: str, window: Seconds) -> Snapshot:
    """Makes the snapshot of a given check. Raises FieldError, with a path from the check."""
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
    is_unwell = given.oldest_wait and (given.jobs_failing or given.jobs_missing)
    if is_unwell and "jobs" not in given.model_fields_set and not so_far.jobs:
        new["jobs"] = given.jobs_failing + 1  # only a test that says so has a queue with no working job
    return QueueFacts(**{name: max(value, getattr(so_far, name)) for name, value in new.items()})


def _same_fields(given: GivenMeasures, kind: type[Tally | QueueFacts]) -> dict[str, Any]:
    return given.model_dump(include={each.name for each in dataclasses.fields(kind)})


def _answers(check: GivenCheck, rules: RuleSet, instance: str) -> Iterator[TableAnswer]:
    """Makes the answers for table rules. Rules that select the same rows see the same groups."""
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


@dataclass(frozen=True)
class UnitTest:
    case: Case
    rules: RuleSet
    compared: Collection[str]  # the rules whose alerts count
    snapshots: Sequence[Snapshot]  # one for each check
    document: Document
    path: KeyPath

    def run(self) -> list[Problem]:
        """What differs at the first check that is not as expected. Nothing, if the test passes."""
        state, slot = State(instance=self.case.instance), 0.0
        settings = Settings().model_copy(update={"interval": self.case.interval})
        broken: set[str] = set()  # a measure that the test makes unknown is no fault of the rule
        for index, (check, snapshot) in enumerate(zip(self.case.checks, self.snapshots, strict=True)):
            for _ in range(check.times):
                state, _notices = step(state, replace(snapshot, time=slot), self.rules, settings, slot, slot)
                broken.update(each.rule.name for each in state.verdicts if each.health == "broken")
                if differences := "\n".join(self._differences(check, state.open_alerts[::-1], broken)):
                    cause = f"At {format_duration(slot)}, the alerts are not as expected."
                    return [self.document.problem((*self.path, "checks", index), cause, differences)]
                slot += self.case.interval
        return []

    def _differences(self, check: GivenCheck, alerts: list[Alert], broken: set[str]) -> Iterator[str]:
        counted = [
            alert
            for alert in alerts
            if alert.rule in self.compared
            or (alert.rule == RULE_BROKEN and alert.labels["rule"] in broken.intersection(self.compared))
        ]
        for state, expected in (("firing", check.firing), ("pending", check.pending)):
            if expected is None:
                continue
            found = [alert for alert in counted if alert.state == state]
            # The most exact first, so that a loose one does not take the only alert that fits another.
            for wanted in sorted(expected, key=lambda each: (each.summary is None, -len(each.labels))):
                if fitting := next((alert for alert in found if _fits(wanted, alert)), None):
                    found.remove(fitting)
                else:
                    yield f"expected, but not {state}: {_describe(wanted)}"
            yield from (f"{state}, but not expected: {_describe(alert)}" for alert in found)


def find_tests(paths: Iterable[Path]) -> list[Path]:
    """The test files in these folders. A rule file stands for the test beside it, if it has one."""
    found: list[Path] = []
    for path in paths:
        if kind_of(path) == "folder":
            found += filter(is_test, files_in([path]))
        else:
            beside = path.parent / f"{path.stem}_test{path.suffix}"
            found.append(beside if kind_of(beside) else path)
    return files_in(found)


def load_tests(files: Iterable[Path], in_force: Callable[[], RuleSet]) -> list[UnitTest]:
    """Reads test files, or raises InputError. `in_force` is called only if one names no rule files."""
    tests: list[UnitTest] = []
    problems: list[Problem] = []
    for path in files:
        try:
            documents = read_yaml(path)
            if not documents:
                raise InputError.of("The file holds no tests.", "Add `tests:`.", Place(str(path)))
            for document in documents:
                tests += _read(document, path.parent, in_force, problems)
        except InputError as error:
            problems += error.problems
    if problems:
        raise InputError(*dict.fromkeys(problems))
    return tests


def _read(
    document: Document, folder: Path, in_force: Callable[[], RuleSet], problems: list[Problem]
) -> Iterator[UnitTest]:
    if isinstance(document.data, dict) and list(document.data) == ["rules"]:
        source = Path(document.source.name)
        if is_test(source):
            raise InputError(document.problem((), NAMED_AS_TESTS, "Rename the file."))
        mend = f"Write them in {source.stem}_test.yaml."
        raise InputError(document.problem((), "This is a rule file, and it has no tests.", mend))
    file = validate(UnitTestFile, document)
    if sum(check.times for case in file.tests for check in case.checks) > MAX_CHECKS:
        cause = f"The file has more checks than the limit of {MAX_CHECKS:,}."
        raise InputError(document.problem(("tests",), cause, "Use a longer `interval`, or split it."))
    rules = load_files([folder / name for name in file.rule_files]) if file.rule_files else in_force()
    everyone = rules.rules + rules.disabled
    names = [rule.name for rule in everyone]
    in_files = [rule.name for rule in everyone if file.rule_files and rule.origins != (BUILT_IN,)]
    for number, case in enumerate(file.tests):
        path: KeyPath = ("tests", number)
        named = dict(_named_rules(case))
        problems += (
            document.problem((*path, *at), f"There is no rule `{name}`.", choose(name, names))
            for at, name in named.items()
            if name not in names
        )
        snapshots = []
        for index, check in enumerate(case.checks):
            try:
                snapshots.append(
                    snapshot_of(check, rules, case.instance, case.window or max(case.interval, 900))
                )
            except FieldError as error:
                problems.append(
                    document.problem((*path, "checks", index, *error.at), error.cause, error.mend)
                )
        compared = {*(case.rules or in_files or names), *named.values()}
        yield UnitTest(case, rules, compared, snapshots, document, path)


def _named_rules(case: Case) -> Iterator[tuple[KeyPath, str]]:
    yield from ((("rules", index), name) for index, name in enumerate(case.rules))
    for index, check in enumerate(case.checks):
        for state, expected in (("firing", check.firing), ("pending", check.pending or ())):
            yield from ((("checks", index, state, n, "rule"), each.rule) for n, each in enumerate(expected))


def _fits(wanted: Expected, alert: Alert) -> bool:
    same_summary = wanted.summary is None or wanted.summary.split() == alert.summary.split()
    return wanted.rule == alert.rule and same_summary and wanted.labels.items() <= alert.all_labels.items()


def _describe(alert: Alert | Expected) -> str:
    labels = ", ".join(f"{name}: {value}" for name, value in alert.labels.items())
    return " ".join(
        filter(None, [alert.rule, labels and f"{{{labels}}}", alert.summary and f'"{alert.summary}"'])
    )
