"""Walks through all that a check relies on, one step at a time, and says how to mend what fails."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Literal, TypeAlias

from monitor.config.settings import Settings
from monitor.model.snapshot import Failure, TableQuestion
from monitor.servicenow.api.client import Client
from monitor.servicenow.api.errors import UNREACHABLE, ReadError
from monitor.servicenow.api.groups import CREATED, TABLE, TIMES, EventGroup, range_mend
from monitor.servicenow.api.memory import ProcessMemory
from monitor.servicenow.collect import lateness, optional, questions, tables, waits
from monitor.servicenow.collect.tallies import Answers
from monitor.servicenow.verify import proofs
from monitor.servicenow.verify.probes import prove_none_hidden
from monitor.util.clock import Clock, Seconds
from monitor.util.units import format_duration, plural

Outcome: TypeAlias = Literal["ok", "warning", "failed", "skipped"]

NATIVE_ALERTS = "sysevent_alert_configuration"

_SLOW: Seconds = 30  # half of what the platform allows a query
_COMPARED: Seconds = 3600
_SETTLED: Seconds = 60  # by this age an event's row is surely committed


@dataclass(frozen=True, slots=True)
class Step:
    """Only what the monitor cannot work without is `failed`."""

    section: str
    name: str
    outcome: Outcome
    detail: str
    mend: str = ""
    seconds: Seconds | None = None


def examine(
    client: Client, settings: Settings, clock: Clock, table_rules: Mapping[str, TableQuestion]
) -> Iterator[Step]:
    """Each step as it is taken. Nothing is asked after a refused login, so it is tried once."""
    doctor = _Doctor(client, settings, clock)
    for step in doctor.steps(table_rules):
        yield step
        if doctor.halted:
            return


class _Doctor:
    def __init__(self, client: Client, settings: Settings, clock: Clock) -> None:
        self._client = client
        self._settings = settings
        self._clock = clock
        self._witnesses: list[proofs.Witness] = []
        self._answers = Answers()
        self._now = 0.0
        self._uses_framework = False
        self._failed = False
        self.halted = False

    def steps(self, table_rules: Mapping[str, TableQuestion]) -> Iterator[Step]:
        yield from self._get_in()
        for section, steps in (
            ("Events", self._see_events),
            ("Proofs", self._prove),
            ("Queries", self._time_queries),
        ):
            if self._failed:
                yield Step(section, "All", "skipped", "Mend the failure above first.")
            else:
                yield from steps()
        yield from self._see_optional_tables()
        if table_rules and self._failed:
            yield Step("Table rules", "All", "skipped", "Mend the failure above first.")
        elif table_rules:
            yield from self._ask_table_rules(table_rules)

    def _take(self, section: str, name: str, act: Callable[[], str], *, without: str = "") -> Step:
        """`without` is what the monitor loses if an optional step fails."""
        began = time.monotonic()
        try:
            detail = act()
        except ReadError as error:
            failure, seconds = error.failure, time.monotonic() - began
            self.halted = failure.kind in UNREACHABLE
            if without and not self.halted:
                detail = f"{failure.text} Without it, {without}."
                return Step(section, name, "warning", detail, failure.mend, seconds)
            self._failed = True
            return Step(section, name, "failed", failure.text, failure.mend, seconds)
        seconds = time.monotonic() - began
        if seconds > _SLOW:
            mend = (
                f"The platform cancels a query at 60s. Ask ServiceNow Support for an index on {TABLE}.state."
            )
            return Step(section, name, "warning", f"{detail} It was slow.", mend, seconds)
        return Step(section, name, "ok", detail, seconds=seconds)

    def _get_in(self) -> Iterator[Step]:
        """One request shows both. A refusal of the table is the next section's to explain."""
        began = time.monotonic()
        failure: Failure | None = None
        try:
            self._client.rows(TABLE, "sys_id=0", fields=["sys_id"], limit=1, count=False)
        except ReadError as error:
            failure = error.failure
        seconds = time.monotonic() - began
        if failure and failure.kind in ("network", "bad_reply", "throttled"):
            self.halted = True
            yield Step("Access", "Connection", "failed", failure.text, failure.mend, seconds)
            return
        yield Step("Access", "Connection", "ok", "The instance answers.", seconds=seconds)
        if failure and failure.kind == "login":
            self.halted = True
            yield Step("Access", "Login", "failed", failure.text, failure.mend)
        else:
            yield Step(
                "Access", "Login", "ok", "The credentials were not refused." if failure else "Accepted."
            )

    def _see_events(self) -> Iterator[Step]:
        yield self._take("Events", "Table API", self._read_rows)
        if self._witnesses:
            yield self._take("Events", "Aggregate API", self._count_rows)

    def _read_rows(self) -> str:
        self._witnesses = proofs.find_witnesses(self._client, self._client.instance_time or self._clock())
        return f"{TABLE} has rows, with {', '.join(proofs.COLUMNS)}."

    def _count_rows(self) -> str:
        proofs.prove_zones(self._client, self._witnesses[0])
        return "It sees the same rows, and reads and writes their times in UTC."

    def _prove(self) -> Iterator[Step]:
        for field in TIMES:
            yield self._take("Proofs", field, partial(self._prove_field, field))
        yield self._take("Proofs", "Other columns", self._prove_other_fields)
        if not self._failed:
            yield self._take("Proofs", "Clock", self._prove_clock)
        if not self._failed:
            yield self._take("Proofs", "Hidden rows", self._prove_none_hidden)

    def _prove_field(self, field: str) -> str:
        try:
            proofs.prove_not_emptied(self._client, self._witnesses[0], field)
            proofs.prove_not_dropped(self._client, self._witnesses[0], field)
        except ReadError as error:
            if error.failure.kind == "forbidden":
                raise ReadError.of("forbidden", error.failure.text, range_mend(field)) from None
            raise
        return "Comparisons on it are honoured."

    def _prove_other_fields(self) -> str:
        for field in proofs.OTHER_FIELDS:
            proofs.prove_not_dropped(self._client, self._witnesses[0], field)
        return "Conditions on them are honoured."

    def _prove_clock(self) -> str:
        proofs.prove_clock(self._client, self._witnesses[0])
        self._now = proofs.instance_time(self._client)
        skew = self._clock() - self._now
        if abs(skew) < 5:
            return "The Date header, the instance and this machine agree."
        off = f"{format_duration(abs(skew))} {'ahead' if skew > 0 else 'behind'}"
        return f"The Date header is the instance's time. This machine is {off}, which changes no measure."

    def _prove_none_hidden(self) -> str:
        query = questions.Window.ending(self._now - _SETTLED, _COMPARED).on(CREATED)
        prove_none_hidden(self._client, TABLE, query, self._client.count(TABLE, query))
        return f"No ACL keeps an event of the last {format_duration(_COMPARED)} out of the counts."

    def _time_queries(self) -> Iterator[Step]:
        for name, act in (
            ("Unfinished", self._unfinished),
            ("Finished", self._finished),
            ("Created", self._created),
            ("Worst delay", self._worst_delay),
            ("Late events", self._late),
        ):
            if self._failed:  # be no burden to an instance that has just cancelled a query
                yield Step("Queries", name, "skipped", "Mend the failure above first.")
            else:
                yield self._take("Queries", name, act)

    @property
    def _window(self) -> questions.Window:
        return questions.Window.ending(self._now, self._settings.window)

    def _unfinished(self) -> str:
        backlog = questions.unfinished(self._client, self._now)
        waits.waiting_since(self._client, backlog, self._now)
        return f"{_events(backlog)} due."

    def _finished(self) -> str:
        since = min(self._now - round(self._settings.lookback), self._window.first)
        self._answers.ended = questions.ended(self._client, self._window, since)
        return f"{_events(self._answers.finished)} in the last {format_duration(self._settings.window)}."

    def _created(self) -> str:
        created = [group for group in questions.created(self._client, self._window) if not group.transferred]
        return f"{_events(created)} in the last {format_duration(self._settings.window)}."

    def _worst_delay(self) -> str:
        if not self._answers.finished:
            return "Not asked, since no event finished."
        self._answers.starts = questions.starts(self._client, self._window, self._answers.finished)
        return f"{format_duration(max(lateness.worst_delays(self._answers.starts).values(), default=0))}."

    def _late(self) -> str:
        starts, late_after = self._answers.starts or [], self._settings.late_after
        if not lateness.any_late(starts, late_after):
            return "Not asked, since no event started late."
        query = questions.finished_query(self._window, self._answers.finished)
        late = lateness.count_late(self._client, query, starts, late_after).total()
        return f"{plural(late, 'event')} started over {format_duration(late_after)} late."

    def _see_optional_tables(self) -> Iterator[Step]:
        client = self._client
        acts: dict[str, Callable[[], str]] = {
            optional.JOBS: self._jobs,
            optional.NODES: lambda: f"{plural(optional.count_nodes(client), 'active node')}.",
            optional.REGISTRY: self._registry,
            optional.UPGRADES: self._upgrade,
            NATIVE_ALERTS: self._native_alerts,
        }
        losses = optional.WITHOUT | {
            NATIVE_ALERTS: "`rules import` cannot bring in the instance's own alerts"
        }
        for table, act in acts.items():
            yield self._take("Optional tables", table, act, without=losses[table])

    def _jobs(self) -> str:
        jobs = [job for job in optional.read_jobs(self._client) if not job.template]
        self._uses_framework = any(job.of_framework for job in jobs)
        return f"{plural(len(jobs), 'event job')}."

    def _registry(self) -> str:
        provisions = optional.read_registry(self._client, in_use=self._uses_framework)
        return f"{plural(len(provisions), 'framework queue')}."

    def _upgrade(self) -> str:
        running = optional.is_upgrading(self._client, self._client.instance_time or self._clock())
        return "An upgrade is running." if running else "No upgrade is running."

    def _native_alerts(self) -> str:
        rows = self._client.rows(NATIVE_ALERTS, "", fields=["sys_id"], limit=100, count=False).rows
        if not rows:
            mend = f"If it has some, grant the account's role a read ACL on {NATIVE_ALERTS}."
            raise ReadError.of("unproven", f"The account sees no rows in {NATIVE_ALERTS}.", mend)
        return f"{plural(len(rows), 'alert configuration')}."

    def _ask_table_rules(self, rules: Mapping[str, TableQuestion]) -> Iterator[Step]:
        """All at once, as a check does, so that equal queries are asked once and trouble ends the asking."""
        answers = tables.answer(self._client, ProcessMemory(), rules.values(), self._now)
        by_question = {answer.question: answer for answer in answers}
        for name, question in rules.items():
            answer, step = by_question[question], partial(Step, "Table rules", name)
            if answer.failure:
                yield step("failed", answer.failure.text, answer.failure.mend)
            elif answer.table_empty:
                doubt = tables.looks_empty(question.table)
                yield step("warning", doubt.text, doubt.mend)
            else:
                found = "Some rows match" if answer.groups else "No row matches"
                yield step("ok", f"{question.table} honours its filter. {found} now.")


def _events(groups: list[EventGroup]) -> str:
    return plural(sum(group.count for group in groups), "event")
