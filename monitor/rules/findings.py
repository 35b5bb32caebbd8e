"""What evaluating the rules on a snapshot yields."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

from monitor.model.measures import Values
from monitor.rules.rule import Rule

Labels: TypeAlias = tuple[tuple[str, str], ...]  # the rule's `by` labels and its own, sorted by name
Health: TypeAlias = Literal["ok", "unknown", "broken"]
# The alerts that are pending or firing, by rule name and labels, each with its `Finding.grounds`.
OpenAlerts: TypeAlias = Mapping[str, Mapping[Labels, frozenset[str]]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """One rule judged on one group. None stands for unknown."""

    labels: Labels
    holds: bool | None  # `when`
    cleared: bool | None  # `when` is false and `clear_when`, if there is one, is true
    values: Values  # every measure of the group
    grounds: frozenset[str] = frozenset()  # the measures whose comparisons made `when` true
    summary: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    """One rule judged on one instance.

    There is a finding for each group on which the rule holds and for each of its open alerts. An open
    alert has none only if the rule no longer covers its labels.
    """

    rule: Rule
    findings: tuple[Finding, ...]
    health: Health = "ok"  # unknown: some group could not be judged
    error: str = ""
    worst: Values | None = None  # of each measure that the rule watches, over all of its groups
