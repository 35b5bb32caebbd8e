"""The shape of a file of rule tests."""

from typing import Annotated, Any, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from monitor.config.fields import Duration, Flag, Keyword, Listed, Section, WholeNumber
from monitor.model.measures import MEASURES
from monitor.model.snapshot import DEFAULT_QUEUE
from monitor.rules.schema import Line, Period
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
