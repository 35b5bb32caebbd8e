"""The alert record."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from monitor.alerts.diagnosis import Cause, Diagnosis, Moment
from monitor.model.measures import Values
from monitor.model.message import Text
from monitor.model.severity import Severity
from monitor.util.clock import Timestamp

State: TypeAlias = Literal["pending", "firing", "resolved"]


class Destination(NamedTuple):
    channel: str
    recipient: str = ""  # only email has recipients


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
    state: State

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
    link: str = ""  # the filtered list on the instance
    runbook_url: str = ""

    told: tuple[Destination, ...] = ()  # who was sent the firing, and so is owed the end
    told_causes: tuple[str, ...] = ()
    notified_at: Timestamp | None = None
    held: Text = ""  # why notices are being held back

    @property
    def all_labels(self) -> dict[str, str]:
        """As receivers and silences see them."""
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
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps(self.all_labels, sort_keys=True).encode()).hexdigest()[:16]
