"""Doctor's steps in order: for the monitor's database, and for one instance."""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from monitor.config.settings import Settings
from monitor.rules.rule import RuleSet
from monitor.service.doctor.account import optional_tables, sensitive_columns
from monitor.service.doctor.first_check import first_check
from monitor.service.doctor.steps import Outcome, Step, failed
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.api.events import TABLE
from monitor.servicenow.verify.assumptions import Assumption, cross_check
from monitor.store.errors import StoreError
from monitor.store.opening import try_database
from monitor.util.clock import Clock
from monitor.util.problems import InputError

_OUTCOMES: dict[str, Outcome] = {"held": "ok", "false": "warning", "not testable yet": "skipped"}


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
        yield failed("Events", TABLE, error.failure)
        yield Step("Queries", "All", "skipped", "Mend the failure above first.")
        yield from optional_tables(client, clock)
        return
    yield Step("Events", TABLE, "ok", "The account sees its rows.")
    yield from map(_assumption, assumptions)
    yield from optional_tables(client, clock)
    yield from sensitive_columns(client)
    yield from first_check(client, name, settings, rules, clock)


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
