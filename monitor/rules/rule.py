"""A rule that is in force."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from monitor.clock import Seconds
from monitor.severity import Severity
from monitor.snapshot import TableQuestion


@dataclass(frozen=True, kw_only=True)
class Rule:
    name: str
    severity: Severity = "warning"
    condition: str = ""  # `when`, as written
    watches: tuple[str, ...] = ()  # the measures that `when` names, in order
    falling: frozenset[str] = frozenset()  # those of them that are worse when lower
    event_globs: tuple[str, ...] = ()  # `match.event`
    question: TableQuestion | None = None  # a table rule's
    pending_for: Seconds = 0  # `for`
    keep_firing_for: Seconds = 0
    repeat: Seconds = 86400
    notify: tuple[str, ...] | None = None  # None: every channel
    watch_list: tuple[str, ...] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    runbook_url: str = ""
