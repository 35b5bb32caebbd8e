"""Pending, firing, resolved: Prometheus's state machine, with "unknown" as a third result."""

from collections.abc import Iterable
from dataclasses import replace

from monitor.alerts.alert import Alert
from monitor.alerts.story import at_worst
from monitor.model.measures import Values
from monitor.model.message import message
from monitor.rules.evaluation import Finding, OpenAlerts, Verdict
from monitor.rules.rule import Labels, Rule
from monitor.util.clock import Timestamp

RULE_REMOVED = message("the rule was removed")
RULE_CHANGED = message("the rule was changed")
INSTANCE_REMOVED = message("the instance was removed")


def advance(
    open_alerts: Iterable[Alert],
    verdicts: Iterable[Verdict],
    *,
    instance: str,
    slot: Timestamp,
    may_retire: bool = True,
) -> list[Alert]:
    """The instance's alerts after one check: those still open, the new ones and those just resolved.

    A pending alert that stopped matching is left out. Without `may_retire`, an alert whose rule is gone or
    changed stays as it is, since a replica with newer rules may know better.
    """
    unjudged = {(alert.rule, labels_of(alert)): alert for alert in open_alerts}
    health = {}
    after: list[Alert | None] = []
    for verdict in verdicts:
        rule = verdict.rule
        health[rule.name] = verdict.health
        for finding in verdict.findings:
            alert = unjudged.pop((rule.name, finding.labels), None)
            since = alert.active_at if alert else slot
            if alert and finding.holds and alert.severity != rule.severity and may_retire:
                # Severity is a label, so receivers take this for another alert: end one, start the other.
                after.append(retire(alert, slot, RULE_CHANGED))
                alert = None
            if alert is None and finding.holds:
                alert = _begin(rule, finding, instance, since)
            if alert:
                after.append(_step(alert, rule, finding, slot))
    for alert in unjudged.values():
        if may_retire and health.get(alert.rule, "ok") == "ok":
            after.append(retire(alert, slot, RULE_CHANGED if alert.rule in health else RULE_REMOVED))
        else:
            after.append(alert)
    return [alert for alert in after if alert]


def retire(alert: Alert, slot: Timestamp, reason: str) -> Alert | None:
    """End an alert that nothing judges any more."""
    if alert.state == "pending":
        return None
    return replace(_resolved(alert, slot), resolution=reason)


def to_judge(open_alerts: Iterable[Alert]) -> OpenAlerts:
    """The open alerts, in the form that evaluation takes."""
    by_rule: dict[str, dict[Labels, frozenset[str]]] = {}
    for alert in open_alerts:
        by_rule.setdefault(alert.rule, {})[labels_of(alert)] = alert.grounds
    return by_rule


def labels_of(alert: Alert) -> Labels:
    """Returns an alert's labels in the form that a finding has them."""
    return tuple(sorted(alert.labels.items()))


def _begin(rule: Rule, finding: Finding, instance: str, since: Timestamp) -> Alert:
    return Alert(
        instance=instance,
        rule=rule.name,
        labels=dict(finding.labels),
        severity=rule.severity,
        state="pending",
        active_at=since,
    )


def _step(alert: Alert, rule: Rule, finding: Finding, slot: Timestamp) -> Alert | None:
    if finding.holds:
        return _matched(alert, rule, finding, slot)
    if alert.state == "pending":
        return alert if finding.holds is None else None
    if finding.cleared is None:
        return alert
    if alert.clearing_since is None and "max_delay" in finding.values:
        # The events that waited longest may only now have run.
        alert = _with_peaks(alert, {"max_delay": finding.values["max_delay"]}, rule, slot)
    alert = replace(alert, values=finding.values, measured_at=slot)
    if not finding.cleared:
        return replace(alert, clearing_since=None)
    since = slot if alert.clearing_since is None else alert.clearing_since
    if slot - since < rule.keep_firing_for:
        return replace(alert, clearing_since=since)
    return _resolved(alert, slot)


def _resolved(alert: Alert, slot: Timestamp) -> Alert:
    """Ends an alert, which from now on describes its worst check and not its last."""
    # A longer interval, or a clock set back, can give a slot from before the alert fired.
    return replace(at_worst(alert), state="resolved", resolved_at=max(slot, alert.fired_at or slot))


def _matched(alert: Alert, rule: Rule, finding: Finding, slot: Timestamp) -> Alert:
    alert = replace(
        _with_peaks(alert, finding.values, rule, slot),
        summary=finding.summary,
        condition=rule.condition,
        watches=rule.watches,
        runbook_url=rule.runbook_url,
        grounds=finding.grounds,
        values=finding.values,
        measured_at=slot,
        clearing_since=None,
    )
    if alert.state == "pending" and slot - alert.active_at >= max(rule.pending_for, finding.pending_for):
        return replace(alert, state="firing", fired_at=slot, at_firing=finding.values)
    return alert


def _with_peaks(alert: Alert, values: Values, rule: Rule, slot: Timestamp) -> Alert:
    peaks = dict.fromkeys([*alert.at_peak, *values]) | rule.worst_of([alert.at_peak, values])
    new = [name for name, peak in peaks.items() if peak != alert.at_peak.get(name)]
    return replace(alert, at_peak=peaks, peaked_at={**alert.peaked_at, **dict.fromkeys(new, slot)})
