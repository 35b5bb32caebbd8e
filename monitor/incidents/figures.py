"""The figures that an incident takes from its alerts: how late its queue has run, and its causes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from monitor.alerts.alert import Alert
from monitor.alerts.story import at_worst
from monitor.causes.cause import Cause
from monitor.model.measures import Values
from monitor.util.clock import HOUR, Seconds, Timestamp

LATE_RULES = ("queue_stalled", "queue_delayed")  # their alerts say that a whole queue is late
_MOST_CHANGES = 20  # of a delay's causes, that are kept


@dataclass(frozen=True, kw_only=True)
class Delay:
    """How late a queue has run, summed over the checks since it fell behind."""

    since: Timestamp
    until: Timestamp  # the last slot that was counted
    worst: Seconds
    late: float  # events that started late
    late_before: float = 0  # and those of the incident's earlier delays
    causes: tuple[tuple[Cause, ...], ...] = ()  # as they were each time that they changed

    def causes_at(self, time: Timestamp, window: Seconds) -> tuple[Cause, ...]:
        """Returns the causes that were known at a time; before any were, those of the next check."""
        known = [each for each in self.causes if (each[0].at or 0) <= time]
        first = [each for each in self.causes[:1] if (each[0].at or 0) <= time + window]
        return (known or first or [()])[-1]


def delay_after(before: Delay | None, alerts: Sequence[Alert], slot: Timestamp) -> Delay | None:
    """Adds a check to a queue's delay. After a calm hour the count starts again."""
    measured = [each for each in alerts if each.rule in LATE_RULES and each.measured_at == slot]
    if not measured or measured[0].latest is None:
        return before
    wait, window = worst_wait(measured[0].values), measured[0].latest.window
    if before is None or (slot - before.until > HOUR and all(each.fired_at == slot for each in measured)):
        since = min(slot - wait, *(each.active_at for each in measured))
        earlier = before.late_before + before.late if before else 0
        before = Delay(since=since, until=slot - window, worst=0, late=0, late_before=earlier)
    uncounted = min(max(slot - before.until, 0) / window, 1)  # windows can overlap
    late = before.late + uncounted * (measured[0].values.get("late") or 0)
    causes, named = before.causes, measured[0].diagnosis.causes
    if named and not (causes and {each.key for each in causes[-1]} == {each.key for each in named}):
        causes = (*causes, tuple(replace(each, at=slot) for each in named))[-_MOST_CHANGES:]
    return replace(before, until=slot, worst=max(before.worst, wait), late=late, causes=causes)


def worst_wait(values: Values) -> Seconds:
    """Returns the longest that an event has waited, or waited in the window."""
    return max(values.get(name) or 0 for name in ("oldest_wait", "longest_wait", "max_delay"))


def causes_in(alerts: Iterable[Alert]) -> tuple[Cause, ...]:
    """Returns the causes that the alerts last named, in the order of the alerts."""
    return _joined(*(alert.diagnosis.causes or at_worst(alert).diagnosis.causes for alert in alerts))


def causes_after(before: Iterable[Cause], alerts: Sequence[Alert]) -> tuple[Cause, ...]:
    """Returns an incident's causes after a check. Those of its delay stay when the delay has ended."""
    firing = [each for each in alerts if each.state == "firing"]
    named = causes_in(firing or alerts)
    return named if named and any(each.rule in LATE_RULES for each in firing) else _joined(before, named)


def _joined(*lists: Iterable[Cause]) -> tuple[Cause, ...]:
    """Lists each cause once. Only those of the first list keep their shares, which are of one whole."""
    found: dict[str, Cause] = {}
    for causes in lists:
        new = {each.key: each for each in causes if each.key not in found}
        found |= {key: replace(each, share=None) for key, each in new.items()} if found else new
    return tuple(found.values())
