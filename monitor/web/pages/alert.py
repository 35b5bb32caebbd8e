"""`/alerts/ID`: one record, and what a person can do about it."""

from typing import Any

from sqlalchemy import Connection
from starlette.responses import Response

from monitor.alerts.alert import Alert
from monitor.alerts.judging import is_about_a_queue
from monitor.alerts.silences import Silence, covers
from monitor.model.measures import MEASURES, Values
from monitor.model.snapshot import Snapshot
from monitor.rules.groups import EventGroups, table_groups
from monitor.rules.rule import Rule
from monitor.rules.rule_set import answer_to
from monitor.rules.selection import Selection
from monitor.store import alerts, history, outbox, silences
from monitor.store.history import SlotValues
from monitor.util.times import Period
from monitor.web.rendering import runbook_of
from monitor.web.site import NotFoundError, Visit
from monitor.web.trends import thin

_MARGIN = 8  # checks shown before and after
_BUDGET = 2_000_000  # stored bytes of snapshots that one visit unpacks
_MOST_ATTEMPTS = 100


def show(visit: Visit) -> Response:
    with visit.database.reading() as connection:
        alert = _found(connection, visit)
        attempts = outbox.attempts_of(connection, alert.id)
        context = _measures(connection, visit, alert) | {
            "suppressions": alerts.suppressions_of(connection, alert.id),
            "silences": [
                each for each in silences.ending_after(connection, visit.now) if covers(each.matchers, alert)
            ],
        }
    return visit.page(
        "alert.html",
        alert=alert,
        attempts=attempts[-_MOST_ATTEMPTS:],
        earlier_attempts=max(len(attempts) - _MOST_ATTEMPTS, 0),
        runbook=runbook_of(alert.rule),
        timeline_url=_timeline_url(visit, alert),
        **context,
    )


def reset(visit: Visit) -> Response:
    with visit.database.writing() as connection:
        alerts.reset(connection, _found(connection, visit).id, visit.now)
    return visit.go_to(f"/alerts/{visit.record_id}")


def silence(visit: Visit) -> Response:
    """This rule with these labels, and so its recurrences too, at any severity."""
    ends_at, comment = visit.now + visit.choices.duration("duration", 7200), visit.choices.text("comment")
    with visit.database.writing() as connection:
        labels = _found(connection, visit).all_labels
        matchers = {name: [_exactly(value)] for name, value in labels.items() if name != "severity"}
        silences.add(
            connection, Silence(matchers=matchers, starts_at=visit.now, ends_at=ends_at, comment=comment)
        )
    return visit.go_to(f"/alerts/{visit.record_id}")


def _exactly(text: str) -> str:
    return "".join(f"[{c}]" if c in "*?[" else c for c in text)


def _found(connection: Connection, visit: Visit) -> Alert:
    if alert := alerts.get(connection, visit.record_id):
        return alert
    raise NotFoundError("There is no such alert. It may be past its retention, or have ended while pending.")


def _timeline_url(visit: Visit, alert: Alert) -> str:
    """The window in which it fired, and the next as far as that has passed."""
    if not is_about_a_queue(alert):
        return ""
    fired_at, window = alert.fired_at or alert.active_at, visit.settings.window
    minutes = Period(fired_at - window, max(min(fired_at + window, visit.now // 60 * 60), fired_at + 60))
    return visit.url(
        "/timeline", instance=alert.instance, queue=alert.labels["queue"], **minutes.params, alert=alert.id
    )


def _measures(connection: Connection, visit: Visit, alert: Alert) -> dict[str, Any]:
    interval, rule = visit.settings.interval, visit.setup.rules.get(alert.rule)
    until = min((alert.resolved_at or visit.now) + _MARGIN * interval, visit.now)
    period = Period(alert.active_at - _MARGIN * interval, max(until, alert.active_at))
    where = (connection, alert.instance)
    covered_until = None
    if not alert.watches:
        samples = []
    elif _is_about_a_whole_queue(alert, rule):
        samples = history.queue_samples(
            *where, alert.labels["queue"], period.since, period.until, alert.watches
        )
    else:
        costs = history.snapshot_costs(*where, period.since, period.until)
        slots = history.affordable(costs, costs, _BUDGET)
        covered_until = slots[-1] if len(slots) < len(costs) else None
        samples = [
            SlotValues(slot, _values(each, alert, rule)) for slot, each in history.snapshots_at(*where, slots)
        ]
    trend = thin(samples, alert.watches, period, interval, rule.falling if rule else ())
    known = any(trend.peak(name) is not None for name in alert.watches)
    return {"trend": trend if known else None, "covered_until": covered_until}


def _is_about_a_whole_queue(alert: Alert, rule: Rule | None) -> bool:
    picks_events = rule is not None and (rule.kind != "measure" or rule.selection.names_events)
    has_measures = MEASURES.keys() >= set(alert.watches)
    return is_about_a_queue(alert) and has_measures and "event" not in alert.labels and not picks_events


def _values(snapshot: Snapshot, alert: Alert, rule: Rule | None) -> Values:
    """Of the alert's group, as the rule now in force cuts it."""
    by = rule.by if rule else tuple(name for name in ("queue", "event") if name in alert.labels)
    selection = rule.selection.on(alert.instance) if rule else Selection()
    if selection is None or not alert.labels.keys() >= set(by):
        return {}
    if rule and rule.question:
        groups = table_groups(rule.question, answer_to(rule.question, snapshot), selection, by)
    else:
        groups = EventGroups(snapshot, ()).cut(selection, by)
    return groups.values.get(tuple(alert.labels[name] for name in by), groups.blank)
