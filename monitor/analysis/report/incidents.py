"""The alerts of a period, grouped into incidents."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from monitor.alerts.alert import Alert
from monitor.alerts.diagnosis import Cause
from monitor.alerts.story import at_worst
from monitor.analysis.rollup import Span
from monitor.model.severity import RANK, Severity
from monitor.util.clock import Seconds, Timestamp

_WAITS = ("max_delay", "longest_wait", "oldest_wait")


@dataclass(frozen=True)
class Incident:
    """Alerts on one queue, or of one rule if they name no queue, that fired at overlapping times."""

    alerts: Sequence[Alert]  # the most severe first
    span: Span
    is_open: bool

    @property
    def queue(self) -> str | None:
        return self.alerts[0].labels.get("queue")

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
    """Groups alerts that fired. The worst comes first: by severity, then by length."""
    by_subject: dict[tuple[str, ...], list[Incident]] = defaultdict(list)
    for alert in sorted(alerts, key=lambda alert: alert.fired_at or 0):
        since = alert.fired_at or alert.active_at
        span, is_open = Span(since, max(alert.resolved_at or now, since)), alert.resolved_at is None
        found = by_subject[(alert.labels["queue"],) if "queue" in alert.labels else ("rule", alert.rule)]
        if found and since <= found[-1].span.until:
            last = found.pop()
            together = sorted([*last.alerts, alert], key=lambda each: -RANK[each.severity])
            span = Span(last.span.since, max(last.span.until, span.until))
            found.append(Incident(together, span, is_open or last.is_open))
        else:
            found.append(Incident([alert], span, is_open))
    incidents = [incident for found in by_subject.values() for incident in found]
    return sorted(incidents, key=lambda each: (-RANK[each.severity], -each.span.length, each.span.since))
