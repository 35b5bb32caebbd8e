"""What one check found about an alert: its figures and, for a queue, the cause."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from monitor.model.events import EventFigures
from monitor.model.measures import Values
from monitor.model.message import Text
from monitor.util.clock import Seconds, Timestamp

CauseKind: TypeAlias = Literal["flood", "slow_handler", "no_processor", "stuck_claims", "upgrade"]


@dataclass(frozen=True, kw_only=True)
class Cause:
    kind: CauseKind
    event: str | None = None  # the culprit, where there is one
    text: Text  # the evidence, with its figures
    mend: Text
    at: Timestamp | None = None  # the slot of the check that found it; older records lack it


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    cause: Cause | None = None  # None: nothing stands out
    top_events: tuple[EventFigures, ...] = ()  # with `backlog`, `created` and `busy_time`
    outlook: Text = ""  # whether the backlog grows, or when it will drain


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
