"""Adds up why a queue is behind from check to check.

A queue falls behind when more work arrives than its processors can do. The shortfall is the events' extra
work plus the processors' lost time, in processor-seconds since the trouble began.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from monitor.causes import surges
from monitor.causes.baseline import LONG_WAIT
from monitor.causes.cause import Cause, CauseKind
from monitor.causes.processors import idle_in, loss_in
from monitor.causes.surges import Surge
from monitor.causes.window import QueueWindow
from monitor.model.snapshot import Snapshot
from monitor.util.clock import HOUR, Seconds, Timestamp

_VERY_MANY = 1000  # events
_SMALLEST: Seconds = 120  # a rule may fire on any backlog, but no event is blamed for less than half of this
_CAUGHT_UP: Seconds = 60


class LostTime(NamedTuple):
    """Processor time that was lost for one reason."""

    cause: Cause  # with the evidence of the window in which most was lost
    is_inferred: bool  # from idle time alone
    most: Seconds
    seconds: Seconds
    last: Timestamp


@dataclass(frozen=True, kw_only=True)
class Shortfall:
    began: Timestamp
    until: Timestamp
    has_baseline: bool
    has_caught_up: bool = False
    pending: Mapping[str, float] = field(default_factory=dict)  # counted as arrived, and not as finished
    surges: Mapping[str, Surge] = field(default_factory=dict)
    lost: Mapping[CauseKind, LostTime] = field(default_factory=dict)
    # How large the trouble grew: in processor time, and in waiting events.
    size: Seconds = _SMALLEST
    backlog: float = 0

    @property
    def extra_work(self) -> Seconds:
        return sum(each.extra_work for each in self.surges.values())

    @property
    def total(self) -> Seconds:
        return self.extra_work + sum(each.seconds for each in self.lost.values())

    def is_explained_by(self, seconds: Seconds) -> bool:
        """Whether so much processor time, or else the number of extra events, accounts for the trouble."""
        extra = max((each.extra_events for each in self.surges.values()), default=0)
        return seconds >= self.size / 2 or extra >= max(self.backlog / 2, _VERY_MANY)

    def goes_on_in(self, snapshot: Snapshot) -> bool:
        """Whether a snapshot shows this trouble, and not a later one."""
        longest = 0.9 * snapshot.window if self.has_caught_up else snapshot.window + 2 * HOUR
        return 0 <= snapshot.time - self.until < longest


def followed(shortfall: Shortfall | None, window: QueueWindow, waited: Seconds | None = None) -> Shortfall:
    """Adds a window to a shortfall, or begins one. Events had `waited` so long when the window began."""
    if shortfall is None or shortfall.has_baseline != bool(window.baseline):
        # The events that finished or wait in the window were due since then.
        lead = max(window["max_delay"], window["longest_wait"] - window.length) if waited is None else waited
        began = window.time - window.length - lead
        shortfall = Shortfall(
            began=began, until=began, has_baseline=bool(window.baseline), has_caught_up=True
        )
    seconds = window.time - shortfall.until
    arrivals, pending = _arrivals(shortfall.pending, window, min(seconds / window.length, 1))
    found = surges.with_window(shortfall.surges, window, arrivals, seconds)
    has_caught_up = window["longest_wait"] <= _CAUGHT_UP
    # Events were due throughout only if they waited at both ends.
    due = min(window.wait, seconds) if shortfall.has_caught_up or has_caught_up else seconds
    grown = replace(
        shortfall,
        until=window.time,
        has_caught_up=has_caught_up,
        pending=pending,
        surges=found,
        size=max(shortfall.size, window.wait, _waiting_work(window, found)),
        backlog=max(shortfall.backlog, window["backlog"], window["late"]),
    )
    return replace(grown, lost=_with_loss(grown, window, due))


def _arrivals(
    pending: Mapping[str, float], window: QueueWindow, part: float
) -> tuple[dict[str, float], dict[str, float]]:
    """Returns how many events of each name came due, and how many are then pending.

    `created` would count events that are dated in the future, and miss them when they come due. Where windows
    overlap, only the `part` that is new counts as finished.
    """
    arrivals, left = {}, {}
    for name, tally in window.events.items():
        is_orphaned = tally.claimed and not tally.claimed_wait and tally.oldest_claim > LONG_WAIT
        backlog = tally.backlog - (tally.claimed if is_orphaned else 0)
        remaining = pending.get(name, 0) - part * tally.finished
        arrivals[name] = max(backlog - remaining, 0)
        left[name] = max(backlog, remaining)
    return arrivals, {name: count for name, count in left.items() if count}


def _waiting_work(window: QueueWindow, found: Mapping[str, Surge]) -> Seconds:
    """Returns the processing time that the events which are as usual are waiting for."""
    usual = window.baseline.events if window.baseline else {}
    others = (window.events.keys() & usual.keys()) - found.keys()
    return sum(
        (window.events[name].backlog - window.events[name].claimed) * usual[name].mean for name in others
    )


def _with_loss(shortfall: Shortfall, window: QueueWindow, due: Seconds) -> dict[CauseKind, LostTime]:
    lost, found = dict(shortfall.lost), shortfall.surges.values()
    is_explained = shortfall.has_baseline and shortfall.is_explained_by(shortfall.extra_work)
    direct = loss_in(window, due)
    if loss := direct or (None if is_explained or "stuck_claims" in lost else idle_in(window, due)):
        latest = LostTime(loss.cause, not direct, loss.seconds, loss.seconds, window.time)
        old = lost.get(loss.cause.kind, latest._replace(seconds=0))
        best = max(latest, old, key=lambda each: (not each.is_inferred, each.most))
        lost[loss.cause.kind] = best._replace(seconds=old.seconds + loss.seconds, last=window.time)
    # What looked stuck was a long run or a slow batch, which counts as work.
    if any(each.kind == "slow_handler" and each.busy_time > LONG_WAIT for each in found):
        lost.pop("stuck_claims", None)
    return lost
