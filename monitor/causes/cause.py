"""A cause of a queue's trouble, in words and as JSON."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, TypeAlias

from monitor.model.message import Text, translated
from monitor.util.clock import Seconds, Timestamp
from monitor.util.locale import N_, _

CauseKind: TypeAlias = Literal["flood", "slow_handler", "no_processor", "stuck_claims", "upgrade"]

_TITLES: dict[CauseKind, str] = {
    "flood": N_("flood"),
    "slow_handler": N_("slow handler"),
    "no_processor": N_("no processor"),
    "stuck_claims": N_("stuck claims"),
    "upgrade": N_("upgrade"),
}


@dataclass(frozen=True, kw_only=True)
class Cause:
    """Records of older versions lack `fix`, `share` and `at`."""

    kind: CauseKind
    event: str | None = None  # the culprit, where there is one
    text: Text  # the evidence, with its figures
    mend: Text  # the first step, and what it costs
    fix: Text = ""  # the lasting fix
    share: float | None = None  # of the shortfall
    at: Timestamp | None = None  # the slot of the check that found it

    @property
    def key(self) -> str:
        return f"{self.kind} {self.event or ''}".strip()


class Contribution(NamedTuple):
    """A cause, and the processor time that it accounts for."""

    cause: Cause
    seconds: Seconds


def culprits_of(causes: Iterable[Cause]) -> list[str]:
    return [each.event for each in causes if each.event]


def cause_title(kind: CauseKind) -> str:
    return _(_TITLES[kind])


def share_of(cause: Cause) -> str:
    return "" if cause.share is None else f"{cause.share:.0%}"


def worded_cause(cause: Cause) -> Cause:
    """Returns a copy in the current locale, to show and never to store."""
    return replace(cause, text=translated(cause.text), mend=translated(cause.mend), fix=translated(cause.fix))


def causes_as_json(causes: Iterable[Cause], *fields: str) -> dict[str, Any]:
    """Returns the keys `cause`, which is the largest, and `causes`. Each has these fields too."""
    shown = [(each, {name: getattr(each, name) for name in ("kind", "event", *fields)}) for each in causes]
    return {
        "cause": shown[0][1] if shown else None,
        "causes": [data | {"share": each.share} for each, data in shown],
    }
