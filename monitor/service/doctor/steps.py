"""One step of doctor's report, and how a request to the instance becomes one."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from monitor.model.snapshot import Failure
from monitor.servicenow.api.replies import UNREACHABLE, ReadError
from monitor.util.clock import Seconds

Outcome: TypeAlias = Literal["ok", "warning", "failed", "skipped"]


@dataclass(frozen=True, slots=True)
class Step:
    """Only what the monitor cannot work without is `failed`."""

    section: str
    name: str
    outcome: Outcome
    detail: str
    mend: str = ""
    seconds: Seconds | None = None
    final: bool = False  # any further request would fail too, so none is sent


def failed(section: str, name: str, failure: Failure) -> Step:
    return Step(section, name, "failed", failure.text, failure.mend, final=failure.kind in UNREACHABLE)


def attempt(section: str, name: str, read: Callable[[], str], *, without: str = "") -> Step:
    """Runs and times a read, which returns the step's detail. `without` says what an optional one costs."""
    began = time.monotonic()
    try:
        step = Step(section, name, "ok", read())
    except ReadError as error:
        step = failed(section, name, error.failure)
        if without and not step.final:
            step = replace(step, outcome="warning", detail=f"{step.detail} Without it, {without}.")
    return replace(step, seconds=time.monotonic() - began)
