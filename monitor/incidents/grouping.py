"""Puts each alert that has fired in an incident, and brings the incidents up to date."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from monitor.alerts.alert import Alert, is_about_a_queue
from monitor.alerts.story import last_slot, seen_until
from monitor.causes.cause import culprits_of
from monitor.incidents.figures import LATE_RULES, causes_after, causes_in, delay_after
from monitor.incidents.incident import Incident, gravest_first
from monitor.model.severity import RANK
from monitor.rules.rule import INSTANCE_UNREADABLE
from monitor.util.clock import DAY, Seconds, Timestamp

_OF_THE_PAST = {"late", "late_ratio", "max_delay"}  # these still match just after a queue has caught up
_OF_HEALTH = _OF_THE_PAST | {
    *("backlog", "waiting", "claimed", "oldest_wait", "oldest_claim", "longest_wait"),
    *("utilization", "jobs", "jobs_failing", "jobs_missing"),
}
_CAUGHT_UP: Seconds = 60  # the longest wait of a queue that has no backlog but what just came


def group(
    incidents: Iterable[Incident], alerts: Sequence[Alert], slot: Timestamp, ids: Iterator[int]
) -> list[Incident]:
    """Returns the incidents after a check. `alerts` must include all their open ones."""
    by_id = {alert.id: alert for alert in alerts}
    found = {incident.id: incident for incident in incidents}
    placed = {alert_id for incident in found.values() for alert_id in incident.alerts}
    queues = {incident.queue: incident.id for incident in found.values() if incident.holds_queue}
    for alert in gravest_first(each for each in alerts if each.state != "pending" and each.id not in placed):
        incident_id = (
            queues.setdefault(alert.labels["queue"], next(ids)) if _is_on_health(alert) else next(ids)
        )
        incident = found.get(incident_id) or begun_by(alert, incident_id)
        found[incident_id] = replace(incident, alerts=(*incident.alerts, alert.id))
    for incident_id in queues.values():
        for other_id in _of_culprits(found[incident_id], found.values(), by_id, slot):
            kept, merged = _merge(found[incident_id], found[other_id])
            found |= {kept.id: kept, merged.id: merged}
            incident_id = kept.id
    due = {each.labels.get("queue") for each in alerts if each.state == "pending" and each.rule in LATE_RULES}
    return [
        each if each.state == "closed" else _updated(each, members(each, by_id), each.queue in due, slot)
        for each in found.values()
    ]


def members(incident: Incident, alerts: Mapping[int, Alert]) -> list[Alert]:
    """Returns those of its alerts that are at hand, the gravest first."""
    return gravest_first(alerts[alert_id] for alert_id in incident.alerts if alert_id in alerts)


def has_caught_up(alert: Alert) -> bool:
    """Whether the alert's queue ran late, and now has no backlog."""
    wait = alert.values.get("longest_wait")
    return alert.grounds <= _OF_THE_PAST and wait is not None and wait <= _CAUGHT_UP


def _is_on_health(alert: Alert) -> bool:
    return (
        is_about_a_queue(alert) and "event" not in alert.labels and not _OF_HEALTH.isdisjoint(alert.watches)
    )


def begun_by(alert: Alert, incident_id: int) -> Incident:
    # Instances that become unreadable together share a notice, and so a thread.
    name = "unreadable" if alert.rule == INSTANCE_UNREADABLE else alert.fingerprint
    return Incident(
        id=incident_id,
        instance=alert.instance,
        queue=alert.labels.get("queue"),
        rule=alert.rule,
        labels=alert.labels,
        severity=alert.severity,
        start=alert.started_at,
        opened_at=alert.started_at,
        holds_queue=_is_on_health(alert),
        threads=(f"sysevent-{name}-{alert.started_at:.0f}",),
    )


def _of_culprits(
    incident: Incident, others: Iterable[Incident], alerts: Mapping[int, Alert], slot: Timestamp
) -> list[int]:
    """Finds the incidents of the events that a queue's incident blames.

    One that has been open for over a day stays apart, or it would keep the queue's open for as long.
    """
    culprits = culprits_of(causes_in(each for each in members(incident, alerts) if each.is_matching))
    return [
        other.id
        for other in (others if culprits else ())
        if other.queue == incident.queue and not other.holds_queue and other.state != "closed"
        if other.is_over or slot - other.opened_at < DAY
        if any(is_about_a_queue(a) and a.labels.get("event") in culprits for a in members(other, alerts))
    ]


def _merge(of_queue: Incident, of_event: Incident) -> tuple[Incident, Incident]:
    """Returns the one that goes on and the one that it takes in. People keep the subject that they know."""
    kept, merged = (of_event, of_queue) if of_event.news_at and not of_queue.news_at else (of_queue, of_event)
    kept = replace(
        kept,
        severity=max(kept.severity, merged.severity, key=RANK.__getitem__),
        alerts=kept.alerts + merged.alerts,
        delay=of_queue.delay or of_event.delay,
        start=min(kept.start, merged.start),
        holds_queue=True,
        threads=kept.threads + (merged.threads if merged.news_at else ()),
    )
    return kept, replace(merged, state="closed", alerts=(), holds_queue=False, merged_into=kept.id)


def _updated(incident: Incident, alerts: Sequence[Alert], is_late_pending: bool, slot: Timestamp) -> Incident:
    firing = [each for each in alerts if each.state == "firing"]
    matching = [each for each in firing if each.is_matching]
    if incident.holds_queue:
        is_over = not (matching or is_late_pending or any(map(_is_on_health, firing)))
    else:
        is_over = not (matching if incident.is_over else firing)
    on_health = list(filter(_is_on_health, matching))
    is_recovering = not matching or (on_health and all(map(has_caught_up, on_health)))
    cleared_at = incident.cleared_at or max((last_slot(each, slot) for each in alerts), default=slot)
    seen = max((seen_until(each) for each in matching if each.latest), default=incident.seen_until)
    is_seen_again = seen != incident.seen_until and not incident.cleared_at
    return replace(
        incident,
        seen_until=seen,
        unseen=incident.unseen + (max(slot - (incident.seen_until or slot), 0) if is_seen_again else 0),
        severity=max([incident.severity, *(each.severity for each in alerts)], key=RANK.__getitem__),
        state="closed" if is_over and not firing else "recovering" if is_recovering else "open",
        causes=causes_after(incident.causes, alerts),
        delay=delay_after(incident.delay, alerts, slot),
        opened_at=slot if incident.is_over and not is_over else incident.opened_at,
        cleared_at=None if matching else max(cleared_at, incident.start),
        is_over=is_over,
        holds_queue=incident.holds_queue and not is_over,
    )
