"""The alert record, and what each check found about it."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from monitor.causes.cause import Cause
from monitor.model.events import EventFigures
from monitor.model.explanation import Explanation
from monitor.model.measures import MEASURES, Values
from monitor.model.message import Text
from monitor.model.severity import Severity
from monitor.util.clock import Seconds, Timestamp


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    cause: Cause | None = None  # the largest; None: nothing stands out
    other_causes: tuple[Cause, ...] = ()
    remark: Text = ""  # what can be said in place of a cause
    top_events: tuple[EventFigures, ...] = ()  # with `backlog`, `created` and `busy_time`
    outlook: Text = ""  # whether the backlog grows, or when it will drain

    @property
    def causes(self) -> tuple[Cause, ...]:
        return (self.cause, *self.other_causes) if self.cause else ()

    def with_causes(self, causes: Sequence[Cause]) -> "Diagnosis":
        """Returns a copy with these causes, the largest first; or itself, if there are none."""
        return replace(self, cause=causes[0], other_causes=tuple(causes[1:]), remark="") if causes else self


@dataclass(frozen=True, kw_only=True)
class Moment:
    """An alert at one check on which its rule matched."""

    at: Timestamp  # the slot
    window: Seconds
    summary: Text
    template: str = ""  # the source of the rule's `summary`, which is also its catalogue message
    grounds: frozenset[str] = frozenset()
    values: Values = field(default_factory=dict)
    diagnosis: Diagnosis = field(default_factory=Diagnosis)


@dataclass(frozen=True, kw_only=True)
class Usual:
    """How a warning that keeps recurring compares with its earlier occurrences."""

    state: Literal[
        "held",  # as usual, so it waits for the digest
        "departed",  # not as usual
        "back",  # as usual again, but only just
        "from_tomorrow",  # the next one like it will be usual
    ]
    days: int
    text: Text
    departure: Text = ""  # how it last differed
    back_since: Timestamp | None = None


@dataclass(frozen=True, kw_only=True)
class Alert:
    """A rule, an instance and a set of labels, from the first check that matched to the end.

    Its times are slots. A recurrence is a new alert with the same fingerprint.
    """

    id: int = 0  # 0 until it is stored
    instance: str
    rule: str
    labels: Mapping[str, str]
    severity: Severity
    state: Literal["pending", "firing", "resolved"]

    active_at: Timestamp
    fired_at: Timestamp | None = None
    clearing_since: Timestamp | None = None  # runs out after the rule's `keep_firing_for`
    resolved_at: Timestamp | None = None
    reset_at: Timestamp | None = None
    resolution: Text = ""  # why it ended, if not by recovery

    summary: Text = ""  # as of the last check that matched
    condition: str = ""
    watches: tuple[str, ...] = ()  # the measures that the condition names
    grounds: frozenset[str] = frozenset()  # those of them that it fired on
    values: Values = field(default_factory=dict)  # the latest; once resolved, those at the end
    at_firing: Values = field(default_factory=dict)
    at_peak: Values = field(default_factory=dict)  # the worst of each measure
    measured_at: Timestamp | None = None  # the slot of `values`
    peaked_at: Mapping[str, Timestamp] = field(default_factory=dict)  # the slot of each of `at_peak`
    latest: Moment | None = None  # the last check that matched; older records lack it and `worst`
    worst: Moment | None = None  # the worst such check. A resolved alert has its summary and diagnosis
    diagnosis: Diagnosis = field(default_factory=Diagnosis)
    last_cause: Cause | None = None  # the evidence may fade before the alert ends
    culprits: frozenset[str] = frozenset()  # every event that any check blamed
    explanation: Explanation | None = None  # what registers and handles the event that it is about
    link: str = ""  # the filtered list on the instance
    runbook_url: str = ""

    held: Text = ""  # why notices are being held back
    usual: Usual | None = None

    @property
    def all_labels(self) -> dict[str, str]:
        """Its labels as receivers and silences see them."""
        return {
            "alertname": self.rule,
            "sn_instance": self.instance,
            "severity": self.severity,
            **self.labels,
        }

    @property
    def culprit(self) -> str | None:
        """The event that is blamed."""
        cause = self.diagnosis.cause or self.last_cause
        return cause.event if cause else None

    @property
    def blamed(self) -> str:
        """The event that it names or blames; else the kind of its cause; else nothing."""
        cause = self.diagnosis.cause or self.last_cause
        return self.labels.get("event") or self.culprit or (cause.kind if cause else "")

    @property
    def all_blamed(self) -> set[str]:
        """What it blames most, and its other causes."""
        return {self.blamed, *(each.event or each.kind for each in self.diagnosis.other_causes)}

    @property
    def cause_keys(self) -> list[str]:
        return [each.key for each in self.diagnosis.causes]

    @property
    def started_at(self) -> Timestamp:
        return self.active_at if self.fired_at is None else self.fired_at

    @property
    def is_held_as_usual(self) -> bool:
        return self.usual is not None and self.usual.state == "held"

    @property
    def is_matching(self) -> bool:
        """Whether it fires, and has not cleared to wait out `keep_firing_for`."""
        return self.state == "firing" and self.clearing_since is None

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.all_labels, sort_keys=True).encode()).hexdigest()[:16]


def is_about_a_queue(alert: Alert) -> bool:
    return "queue" in alert.labels and any(name in MEASURES for name in alert.watches)


def firing_alert(
    instance: str, rule: str, severity: Severity, since: Timestamp, summary: str, **labels: str
) -> Alert:
    """Makes an alert that no check found: a sample, or one about the monitor itself."""
    return Alert(
        instance=instance,
        rule=rule,
        labels=labels,
        severity=severity,
        state="firing",
        active_at=since,
        fired_at=since,
        summary=summary,
    )
