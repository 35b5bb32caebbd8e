"""`doctor`: tests all that the monitor relies on, one step at a time, and says how to mend what fails."""

import json
import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from typing import Literal, TypeAlias

from monitor.alerts.alert import Alert
from monitor.config.settings import Settings
from monitor.incidents.step import first_step
from monitor.model.explanation import TABLES as EXPLAINING
from monitor.model.measures import format_value
from monitor.model.snapshot import Failure, Snapshot, TableQuestion
from monitor.queries.native_alerts import CONFIGURATIONS
from monitor.queries.query import equals
from monitor.rules.parser import measures_of
from monitor.rules.rule import QUEUE_STALLED, Rule, RuleSet, Selector, answer_to
from monitor.service.lacking import FIELDS, SAMPLE, SCOPES, Lacking, Sampler, find_lacking, sample
from monitor.servicenow.api.client import Client
from monitor.servicenow.api.connection import SLOW
from monitor.servicenow.api.events import TABLE
from monitor.servicenow.api.replies import (
    REFUSALS,
    UNREACHABLE,
    ReadError,
    field_acl,
    ignoring,
    range_acl,
    table_acl,
)
from monitor.servicenow.api.results import Row, require_fields
from monitor.servicenow.collect import optional, tables
from monitor.servicenow.collect.reader import read_snapshot
from monitor.servicenow.verify.assumptions import Assumption, cross_check
from monitor.store.errors import StoreError
from monitor.store.opening import try_database
from monitor.util.clock import Clock, Seconds
from monitor.util.locale import format_duration, plural
from monitor.util.memory import Memory
from monitor.util.problems import InputError

StepResult: TypeAlias = Literal["ok", "warning", "failed", "skipped"]
_OUTCOMES: dict[str, StepResult] = {"held": "ok", "false": "warning", "not testable yet": "skipped"}
_SENSITIVE = {
    TABLE: ("parm1", "parm2", "uri"),
    EXPLAINING["script_actions"]: ("script", "condition_script"),
}
_WITHOUT = {
    **optional.WITHOUT,
    **{
        table: f"`explain` and alerts give only a link to an event's {kind.replace('_', ' ')}"
        for kind, table in EXPLAINING.items()
    },
    SCOPES: "`explain` shows a scope's id in place of its name",
    CONFIGURATIONS: "`rules import` cannot bring in the instance's own alerts",
}
_TO_CLOSE = "Add a read ACL on each that lists the roles which read it today, and none of the account's."
_MOST_NAMES = 5  # more than this are the queue's trouble, and not a few stranded rows
_METHODS = {
    "aggregates": "through the Aggregate API",
    "rows": "as rows from the Table API",
    "counts": "from the Table API's counts and samples",
}


@dataclass(frozen=True, slots=True)
class Step:
    """The result of one test. It is `failed` only if the monitor cannot work without what it tests."""

    section: str
    name: str
    outcome: StepResult
    detail: str
    mend: str = ""
    seconds: Seconds | None = None
    final: bool = False  # any further request would fail too, so none is sent


def failed(section: str, name: str, failure: Failure) -> Step:
    return Step(section, name, "failed", failure.text, failure.mend, final=failure.kind in UNREACHABLE)


def examine(client: Client, name: str, settings: Settings, rules: RuleSet, clock: Clock) -> Iterator[Step]:
    """Yields each step as it is taken. Nothing is asked after a refused login, so it is tried once."""
    for step in _steps(client, name, settings, rules, clock):
        yield step
        if step.final:
            return


def _steps(client: Client, name: str, settings: Settings, rules: RuleSet, clock: Clock) -> Iterator[Step]:
    yield from _access(client)
    try:
        assumptions = cross_check(client, clock)
    except ReadError as error:
        assumptions = []
        yield failed("Events", TABLE, error.failure)
        yield Step("Queries", "All", "skipped", "Mend the failure above first.")
    else:
        yield Step("Events", TABLE, "ok", "The account sees its rows.")
    yield from map(_assumption, assumptions)
    sample_of = cache(partial(sample, client))
    yield from optional_tables(client, sample_of, clock)
    yield from sensitive_columns(client)
    if assumptions:
        yield from first_check(client, name, settings, rules, clock)
    yield from _to_grant(client, sample_of, rules.questions(name))


def _to_grant(client: Client, sample_of: Sampler, questions: Sequence[TableQuestion]) -> Iterator[Step]:
    step = partial(Step, "Still to grant")
    try:
        lacking = find_lacking(client, sample_of, (question.table for question in questions))
    except ReadError as error:
        yield step("All", "skipped", f"Not tested. {error.failure.text}")
        return
    if lacking.tables:
        detail = "The account cannot read these tables. Their fields are tested once it can."
        yield step("Tables", "warning", detail, table_acl(*lacking.tables))
    if lacking.ranges:
        yield step(
            "Range queries", "warning", "Comparisons fail on these tables.", range_acl(*lacking.ranges)
        )
    if lacking.fields:
        detail = "These fields are hidden, or this release lacks them."
        yield step("Fields", "warning", detail, field_acl(lacking.fields))
    if lacking.aggregates:
        yield step("Aggregates", "warning", lacking.aggregates.text, lacking.aggregates.mend)
    if lacking == Lacking():
        yield step("All", "ok", "No table, field or API is closed to the account.")


def _access(client: Client) -> Iterator[Step]:
    """Tests the connection and the login in one request. A refusal of the table is a later step's."""
    began, failure = time.monotonic(), None
    try:
        client.rows(TABLE, "sys_id=0", fields=["sys_id"], limit=1, count=False)
    except ReadError as error:
        failure = error.failure
    seconds = time.monotonic() - began
    if failure and failure.kind in ("network", "bad_reply", "throttled"):
        yield replace(failed("Access", "Connection", failure), seconds=seconds, final=True)
        return
    yield Step("Access", "Connection", "ok", "The instance answers.", seconds=seconds)
    if failure and failure.kind == "login":
        yield failed("Access", "Login", failure)
    else:
        yield Step("Access", "Login", "ok", "The credentials were not refused." if failure else "Accepted.")


def _assumption(assumption: Assumption) -> Step:
    detail = f"{assumption.verdict.capitalize()}: {assumption.claim} {assumption.detail}".strip()
    return Step("Assumptions", assumption.name, _OUTCOMES[assumption.verdict], detail, assumption.mend)


def examine_database(settings: Settings) -> Step:
    """Tests that the daemon could use the database, without making or changing it."""
    step = partial(Step, "Monitor", "Database")
    try:
        return step("ok", f"{try_database(settings.database.get_secret_value())}.")
    except InputError as error:
        problem = error.problems[0]
        return step("failed", str(replace(problem, mend="")), problem.mend)
    except StoreError as error:
        return step(
            "failed", f"It cannot be used: {error}.", "Check `database`, and that this user may write to it."
        )


def optional_tables(client: Client, sample_of: Sampler, clock: Clock) -> Iterator[Step]:
    uses_framework = False

    def jobs() -> str:
        nonlocal uses_framework
        found = [job for job in optional.read_jobs(client) if not job.template]
        uses_framework = any(job.of_framework for job in found)
        return f"{plural(len(found), 'event job')}."

    def registry() -> str:
        return f"{plural(len(optional.read_registry(client, in_use=uses_framework)), 'framework queue')}."

    def upgrades() -> str:
        running = optional.is_upgrading(client, client.instance_time or clock())
        return "An upgrade is running." if running else "No upgrade is running."

    reads: dict[str, Callable[[], str]] = {
        optional.JOBS: jobs,
        optional.NODES: lambda: f"{plural(optional.count_nodes(client), 'active node')}.",
        optional.REGISTRY: registry,
        optional.UPGRADES: upgrades,
    }
    for table, without in _WITHOUT.items():
        began = time.monotonic()
        try:
            detail = reads[table]() if table in reads else _sees_rows(table, sample_of(table))
            step = Step("Optional tables", table, "ok", detail)
        except ReadError as error:
            step = failed("Optional tables", table, error.failure)
            if not step.final:
                step = replace(step, outcome="warning", detail=f"{step.detail} Without it, {without}.")
        yield replace(step, seconds=time.monotonic() - began)


def _sees_rows(table: str, rows: Sequence[Row]) -> str:
    if not rows:
        raise ReadError.of("unproven", f"The account sees no rows in {table}.", table_acl(table))
    require_fields(table, rows, FIELDS[table])
    return "The account sees its rows."


def sensitive_columns(client: Client) -> Iterator[Step]:
    """Warns of columns that can hold secrets and that the account may read. No value of one is fetched."""
    for table, columns in _SENSITIVE.items():
        step = partial(Step, "Secrets", table)
        try:
            readable = [column for column in columns if _is_readable(client, table, column)]
        except ReadError as error:
            if error.failure.kind in UNREACHABLE:
                yield failed("Secrets", table, error.failure)
            yield step("skipped", f"Not tested. {error.failure.text}")
            continue
        if readable:
            detail = (
                f"The account can read {', '.join(readable)}, which can hold secrets. "
                "The monitor never fetches them, but whoever has its password could."
            )
            yield step("warning", detail, _TO_CLOSE)
        else:
            yield step("ok", f"The account cannot read {', '.join(columns)}.")


def _is_readable(client: Client, table: str, column: str) -> bool:
    """Whether a filter on the column is honoured, which takes the same right as reading it."""

    def ids(query: str) -> list[str]:
        with ignoring(*REFUSALS):
            rows = client.rows(table, query, fields=["sys_id"], limit=SAMPLE, count=False).rows
            return [row["sys_id"] for row in rows if row.get("sys_id")]
        return []

    if not (some := ids("")):
        return False
    # One of the two holds. A term that is dropped finds the row both times, and a refused one neither.
    row = equals("sys_id", some[0])
    return bool(ids(f"{row}^{column}ISEMPTY")) != bool(ids(f"{row}^{column}ISNOTEMPTY"))


def first_check(
    client: Client, name: str, settings: Settings, rules: RuleSet, clock: Clock
) -> Iterator[Step]:
    began, queries = time.monotonic(), []
    snapshot = read_snapshot(
        client,
        Memory(),
        settings,
        clock,
        rules.questions(name),
        on_answer=lambda query, seconds: queries.append(_timed(query, seconds)),
    )
    yield from queries
    yield replace(_reading(snapshot), seconds=time.monotonic() - began)
    if snapshot.failure:
        return
    yield from _table_rules(rules.table_rules(name), snapshot)
    state = first_step(name, snapshot, rules, settings)
    lacking = [each for each in state.verdicts if each.error and not each.rule.question]
    yield from (Step("Rules", each.rule.name, "warning", each.error) for each in lacking)
    # The monitor's alerts about itself watch no measure. The steps above have said the same.
    if alerts := [alert for alert in state.alerts if alert.watches]:
        yield from _would_fire(alerts, rules, snapshot)
    elif all(each.is_judged for each in state.verdicts):
        yield Step("First check", "Alerts", "ok", "Nothing would fire.")
    else:
        yield Step("First check", "Alerts", "warning", "No rule matches, but some could not be judged.")


def _timed(query: str, seconds: Seconds) -> Step:
    if seconds <= SLOW:
        return Step("Queries", query, "ok", "Answered.", seconds=seconds)
    mend = "The platform cancels a query at 60s. Ask ServiceNow Support for an index on sysevent.state."
    return Step("Queries", query, "warning", "It was slow.", mend, seconds)


def _reading(snapshot: Snapshot) -> Step:
    if snapshot.failure:
        return failed("Queries", "A check", snapshot.failure)
    values = snapshot.values_of(tally for names in snapshot.events.values() for tally in names.values())
    backlog, finished = (format_value(name, values[name]) for name in ("backlog", "finished"))
    detail = (
        f"Events were read {_METHODS[snapshot.method]}, in {plural(snapshot.requests, 'request')}: "
        f"{backlog} due, and {finished} finished in the last {format_duration(snapshot.window)}."
    )
    if lacking := [name for name, value in values.items() if value is None]:
        return Step("Queries", "A check", "warning", f"{detail} Not measured: {', '.join(lacking)}.")
    return Step("Queries", "A check", "ok", detail)


def _table_rules(questions: Mapping[str, TableQuestion], snapshot: Snapshot) -> Iterator[Step]:
    for name, question in questions.items():
        answer, step = answer_to(question, snapshot), partial(Step, "Table rules", name)
        if answer is None:
            yield step("skipped", "Not asked, to spare the instance.")
        elif answer.failure:
            yield step("failed", answer.failure.text, answer.failure.mend)
        elif answer.table_empty:
            warning = tables.looks_empty(question.table)
            yield step("warning", warning.text, warning.mend)
        else:
            found = "Some rows match" if answer.groups else "No row matches"
            yield step("ok", f"{question.table} honours its filter. {found} now.")


def _would_fire(alerts: Sequence[Alert], rules: RuleSet, snapshot: Snapshot) -> Iterator[Step]:
    step = partial(Step, "First check")
    excluded: dict[str, list[Selector]] = defaultdict(list)
    for alert in alerts:
        rule = rules.by_name[alert.rule]
        when = f"after {format_duration(rule.pending_for)}" if alert.state == "pending" else "at once"
        yield step(
            rule.name, "warning", f"Would fire {when} as {alert.severity}: {alert.summary}", alert.link
        )
        excluded[rule.name].append(_narrowest_selector(alert, rule, snapshot))
    lines = ["rules:"]
    for name, selectors in excluded.items():
        lines += [f"  - name: {name}", "    exclude:"]
        # A new `exclude` replaces the old one, so that is repeated.
        lines += (
            f"      - {_as_yaml(each)}" for each in (*rules.by_name[name].selection.exclude, *selectors)
        )
    detail = (
        "It is best to mend the cause: reprocess or delete rows that were stranded long ago. Otherwise put "
        "these lines in a rule file, or in the rule's entry if you have one. They hide later trouble too."
    )
    yield step("To exclude these", "warning", detail, "\n".join(lines))


def _narrowest_selector(alert: Alert, rule: Rule, snapshot: Snapshot) -> Selector:
    """Selects the few event names that are all that the alert is about, or else its whole group."""
    queue, event = alert.labels.get("queue"), alert.labels.get("event")
    events = [event] if event else []
    usable = measures_of("events and jobs" if rule.name == QUEUE_STALLED else "events")
    if queue and not event and set(usable) >= set(rule.watches):
        tallies = snapshot.events.get(queue, {})

        def holds(names: set[str]) -> bool | None:
            values = snapshot.values_of(tallies[name] for name in names)
            return rule.when.judge(snapshot.queue_values(queue) | values, snapshot.absent_somewhere)

        culprits = {name for name in tallies if holds({name})}
        if len(culprits) <= _MOST_NAMES and not holds(tallies.keys() - culprits):
            events = sorted(culprits)
    queues = [queue] if queue else []
    return Selector(sn_instance=(alert.instance,), queue=_as_globs(queues), event=_as_globs(events))


def _as_globs(names: Sequence[str]) -> tuple[str, ...]:
    """Writes `?` for each character that a rule file could take for part of a pattern."""
    return tuple(re.sub(r"[^\w.-]", "?", name) for name in names)


def _as_yaml(selector: Selector) -> str:
    given = {key: globs[0] if len(globs) == 1 else globs for key, globs in asdict(selector).items() if globs}
    written = (f"{key}: {json.dumps(globs, ensure_ascii=False)}" for key, globs in given.items())
    return f"{{{', '.join(written)}}}"
