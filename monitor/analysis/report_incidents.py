"""The alerts of a period, grouped into incidents."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from monitor.alerts.alert import Alert, Cause
from monitor.alerts.story import at_worst, last_slot
from monitor.analysis.rollup import Span
from monitor.model.severity import RANK, Severity
from monitor.util.clock import Seconds, Timestamp

_WAITS = ("max_delay", "longest_wait", "oldest_wait")


@dataclass(frozen=True)
class Incident:
    """Alerts that fired at overlapping times: on one queue, on one event, or else of one rule."""

    alerts: Sequence[Alert]  # the most severe first
    span: Span
    is_open: bool

    @property
    def queue(self) -> str | None:
        return self.alerts[0].labels.get("queue")

    @property
    def event(self) -> str | None:
        """The event that it is about, unless it is about a whole queue."""
        return None if any("event" not in a.labels for a in self.alerts) else self.alerts[0].labels["event"]

    @property
    def severity(self) -> Severity:
        return self.alerts[0].severity

    @property
    def rules(self) -> list[str]:
        return list(dict.fromkeys(alert.rule for alert in self.alerts))

    @property
    def cause(self) -> Cause | None:
        causes = (at_worst(alert).diagnosis.cause for alert in self.alerts)
        return next(filter(None, causes), None)

    @property
    def worst_wait(self) -> Seconds | None:
        return max((a.at_peak.get(name) or 0 for a in self.alerts for name in _WAITS), default=0) or None


def incidents_of(alerts: Iterable[Alert], now: Timestamp) -> list[Incident]:
    """Groups alerts that fired. The worst comes first: by severity, a whole queue's, then by length.

    An event's alerts join a queue's incident only if that blames the event, and never lengthen it. Otherwise
    one event that fails all month would merge all of the queue's incidents.
    """
    by_subject: dict[tuple[str | None, ...], list[Incident]] = defaultdict(list)
    for alert in sorted(alerts, key=lambda alert: alert.started_at):
        span = Span(alert.started_at, max(last_slot(alert, now), alert.started_at))
        is_open = not (alert.resolved_at or alert.clearing_since)
        subject = (alert.labels.get("queue"), alert.labels.get("event"))
        found = by_subject[subject if any(subject) else (None, None, alert.rule)]
        if found and span.since <= found[-1].span.until:
            last = found.pop()
            span = Span(last.span.since, max(last.span.until, span.until))
            found.append(Incident(_by_severity(*last.alerts, alert), span, is_open or last.is_open))
        else:
            found.append(Incident([alert], span, is_open))

    grouped = [incident for found in by_subject.values() for incident in found]
    incidents, joined = [], set[int | None]()
    for incident in (each for each in grouped if not each.event):
        culprit = incident.cause and incident.cause.event
        of_culprit = by_subject.get((incident.queue, culprit), []) if culprit else []
        own = [alert for each in of_culprit if _overlap(each.span, incident.span) for alert in each.alerts]
        incidents.append(replace(incident, alerts=_by_severity(*incident.alerts, *own)))
        joined.update(alert.id for alert in own)
    incidents += [each for each in grouped if each.event and each.alerts[0].id not in joined]
    return sorted(incidents, key=lambda i: (-RANK[i.severity], bool(i.event), -i.span.length, i.span.since))


def _by_severity(*alerts: Alert) -> list[Alert]:
    return sorted(alerts, key=lambda alert: -RANK[alert.severity])


def _overlap(one: Span, other: Span) -> bool:
    return one.since <= other.until and other.since <= one.until
