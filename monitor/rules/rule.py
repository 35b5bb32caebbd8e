"""A rule that is in force."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from monitor.model.measures import Values
from monitor.model.severity import Severity
from monitor.model.snapshot import TableQuestion
from monitor.rules.conditions import NEVER, Condition
from monitor.rules.selection import Selection
from monitor.rules.summaries import Summary
from monitor.util.clock import Seconds
from monitor.util.problems import Place

Kind: TypeAlias = Literal["measure", "table", "monitor"]  # monitor: an alert about the monitor itself

INSTANCE_UNREADABLE = "instance_unreadable"
RULE_BROKEN = "rule_broken"
BUILT_IN = Place("built-in")


@dataclass(frozen=True, kw_only=True)
class Rule:
    name: str
    kind: Kind = "measure"
    severity: Severity = "warning"
    condition: str = ""  # `when`, as written
    watches: tuple[str, ...] = ()  # the measures that `when` names, in order
    falling: frozenset[str] = frozenset()  # those of them that are worse when lower
    event_globs: tuple[str, ...] = ()  # `match.event`
    question: TableQuestion | None = None  # a table rule's
    pending_for: Seconds = 0  # `for`
    keep_firing_for: Seconds = 0
    repeat: Seconds = 86400
    digest: bool = False  # its usual warnings wait for the digest
    notify: tuple[str, ...] | None = None  # None: every channel
    watch_list: tuple[str, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    runbook_url: str = ""

    by: tuple[str, ...] = ()  # the labels that tell its groups apart
    selection: Selection = field(default_factory=Selection)
    when: Condition = NEVER
    clear_when: Condition | None = None
    summary: Summary | None = None  # None: a plain one
    enabled: bool = True
    origins: tuple[Place, ...] = ()  # where it is defined, then where it is changed

    def worst_of(self, many: Iterable[Values]) -> dict[str, float]:
        """The worst known value of each measure."""
        worst: dict[str, float] = {}
        for values in many:
            for name, value in values.items():
                if value is not None:
                    worst[name] = (min if name in self.falling else max)(value, worst.get(name, value))
        return worst
