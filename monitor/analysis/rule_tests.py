"""Runs rule tests: measures over time go through the daemon's own `step`."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from monitor.alerts.alert import Alert
from monitor.alerts.step import State, step
from monitor.analysis.rule_test_schema import Case, Expected, GivenCheck, UnitTestFile, snapshot_of
from monitor.config.settings import Settings
from monitor.config.yaml import Document, kind_of, read_yaml, validate
from monitor.config.yaml.document import KeyPath
from monitor.model.snapshot import Snapshot
from monitor.rules.entries import NAMED_AS_TESTS, files_in, is_test
from monitor.rules.loading import load_files
from monitor.rules.rule import BUILT_IN, RULE_BROKEN, RuleSet
from monitor.util.problems import FieldError, InputError, Place, Problem, choose
from monitor.util.units import format_duration

MAX_CHECKS = 10_000  # in one file, with `times` written out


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
        for index, (check, snapshot) in enumerate(zip(self.case.checks, self.snapshots, strict=True)):
            for _ in range(check.times):
                state, _notices = step(state, replace(snapshot, time=slot), self.rules, settings, slot, slot)
                if differences := "\n".join(self._differences(check, state.open_alerts[::-1])):
                    cause = f"At {format_duration(slot)}, the alerts are not as expected."
                    return [self.document.problem((*self.path, "checks", index), cause, differences)]
                slot += self.case.interval
        return []

    def _differences(self, check: GivenCheck, alerts: list[Alert]) -> Iterator[str]:
        counted = [
            alert
            for alert in alerts
            if alert.rule in self.compared
            or (alert.rule == RULE_BROKEN and alert.labels["rule"] in self.compared)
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
    """Raises InputError. `in_force` is called only for a file that names no rule files."""
    tests: list[UnitTest] = []
    problems: list[Problem] = []
    for path in files:
        try:
            documents = read_yaml(path)
            if not documents:
                raise InputError(Problem("The file holds no tests.", "Add `tests:`.", Place(str(path))))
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
