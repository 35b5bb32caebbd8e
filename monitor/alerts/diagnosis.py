"""Why a queue is in trouble, as far as the evidence goes."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from monitor.util.clock import Seconds

CauseKind: TypeAlias = Literal["flood", "slow_handler", "no_processor", "stuck_claims", "upgrade"]


@dataclass(frozen=True, kw_only=True)
class Cause:
    kind: CauseKind
    event: str | None = None  # the culprit, where there is one
    text: str  # the evidence, with its figures
    mend: str


@dataclass(frozen=True, kw_only=True)
class TopEvent:
    name: str
    backlog: int | None  # None: unknown
    created: int | None
    busy_time: Seconds | None


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    cause: Cause | None = None  # None: nothing stands out
    top_events: tuple[TopEvent, ...] = ()
    outlook: str = ""  # whether the backlog grows, or when it will drain
