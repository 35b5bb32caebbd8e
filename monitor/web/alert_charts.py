"""The charts on an alert's page: each measure that its rule watches, for its own group and its own time."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from sqlalchemy import Connection

from monitor.alerts.alert import Alert
from monitor.alerts.judging import is_about_a_queue
from monitor.model.measures import MEASURES, Values
from monitor.model.snapshot import Snapshot
from monitor.rules.groups import EventGroups, table_groups
from monitor.rules.rule import Rule
from monitor.rules.rule_set import answer_to
from monitor.rules.selection import Selection
from monitor.service.alert_details import SNAPSHOT_BUDGET
from monitor.store import history
from monitor.store.history import SlotValues
from monitor.util.clock import Seconds, Timestamp
from monitor.util.times import Period
from monitor.web.trends import Trend, thin

_MARGIN = 4  # checks shown before and after


@dataclass(frozen=True)
class AlertCharts:
    trends: dict[str, Trend]  # by measure; empty if nothing is known of any
    covered_until: Timestamp | None  # the last check shown, if there were too many to unpack


def read_charts(
    connection: Connection, alert: Alert, rule: Rule | None, interval: Seconds, now: Timestamp
) -> AlertCharts:
    until = min((alert.resolved_at or now) + _MARGIN * interval, now)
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
        slots = history.affordable(costs, costs, SNAPSHOT_BUDGET)
        covered_until = slots[-1] if len(slots) < len(costs) else None
        samples = [
            SlotValues(slot, _values(each, alert, rule)) for slot, each in history.snapshots_at(*where, slots)
        ]
    falling = rule.falling if rule else frozenset()
    trends = {
        name: thin(_own(samples, alert, name, falling=name in falling), [name], period, interval, falling)
        for name in alert.watches
    }
    known = any(trend.peak(name) is not None for name, trend in trends.items())
    return AlertCharts(trends if known else {}, covered_until)


def _own(samples: Sequence[SlotValues], alert: Alert, name: str, *, falling: bool) -> list[SlotValues]:
    """The alert's checks and those around them, up to one past its peak, which is another incident's."""

    def is_context(sample: SlotValues) -> bool:
        value, peak = sample.values.get(name), alert.at_peak.get(name)
        return value is None or peak is None or (value >= peak if falling else value <= peak)

    end = alert.clearing_since or alert.resolved_at or float("inf")
    before = takewhile(is_context, (each for each in reversed(samples) if each.slot < alert.active_at))
    after = takewhile(is_context, (each for each in samples if each.slot >= end))
    return [*before, *(each for each in samples if alert.active_at <= each.slot < end), *after]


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
