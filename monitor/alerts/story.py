"""What an alert's page, the list and `alerts show` say of it: its worst check, and who was hurt."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from monitor.alerts.alert import Alert
from monitor.model.events import EventFigures
from monitor.model.snapshot import Snapshot
from monitor.util.clock import Seconds, Timestamp


@dataclass(frozen=True)
class Harm:
    """The events of a queue that were late during an alert."""

    since: Timestamp
    until: Timestamp
    events: list[EventFigures]  # `late` and, while the alert is open, `waiting`; the most affected first
    complete: bool  # or else part of the time was not measured, and the counts are lower bounds

    @property
    def late(self) -> int:
        return sum(each.late for each in self.events)

    @property
    def waiting(self) -> int:
        """At most so many, since a name's newest events may not be late yet."""
        return sum(each.waiting for each in self.events)


def at_worst(alert: Alert) -> Alert:
    """A copy with the summary and diagnosis of the worst check, which holds the causes as last known."""
    source = alert.worst or alert
    causes, last = source.diagnosis.causes, alert.last_cause
    if last and last.key not in (each.key for each in causes):  # in a record of an older version
        causes += (last,)
    return replace(alert, summary=source.summary, diagnosis=source.diagnosis.with_causes(causes))


def last_slot(alert: Alert, now: Timestamp) -> Timestamp:
    """When its trouble ended, which `keep_firing_for` can put well before it resolves."""
    return alert.clearing_since or alert.resolved_at or now


def seen_until(alert: Alert) -> Timestamp:
    """By when a check should have followed the last one that it matched. If none did, its end is unknown."""
    return alert.latest.at + alert.latest.window if alert.latest else math.inf


def harm_of(
    alert: Alert, newest_first: Iterable[tuple[Timestamp, Snapshot]], now: Timestamp, late_after: Seconds
) -> Harm | None:
    """Adds up the snapshots of the alert's time, skipping overlapping windows to count each event once."""
    late: Counter[str] = Counter()
    waiting: Counter[str] = Counter()
    since = until = None
    complete = True
    for slot, snapshot in newest_first:
        if "late" in snapshot.unknown | snapshot.absent or (since is not None and slot > since):
            continue
        tallies = snapshot.events.get(alert.labels["queue"], {})
        if since is None:
            until = slot
            complete = last_slot(alert, now) - slot < snapshot.window * (1 if alert.resolved_at else 2)
            for name, tally in tallies.items():
                if not (alert.resolved_at or alert.clearing_since) and tally.longest_wait > late_after:
                    waiting[name] = tally.backlog
        elif slot < since:
            complete = False
        late.update({name: tally.late for name, tally in tallies.items() if tally.late})
        since = slot - snapshot.window
    if since is None or until is None:
        return None
    events = [EventFigures(name, late=late[name], waiting=waiting[name]) for name in sorted(late | waiting)]
    events.sort(key=lambda each: -each.late - each.waiting)
    return Harm(since, until, events, complete and since < alert.active_at)
