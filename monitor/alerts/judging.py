"""From one snapshot to the instance's alerts: the step that the daemon and a backtest share."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from monitor.alerts.alert import Alert
from monitor.alerts.causes import diagnose
from monitor.alerts.lifecycle import advance, labels_of, to_judge
from monitor.model.measures import MEASURES
from monitor.model.snapshot import Snapshot
from monitor.queries import links
from monitor.rules.evaluation import evaluate
from monitor.rules.findings import Verdict
from monitor.rules.loading import RuleSet
from monitor.rules.rule import Rule
from monitor.util.clock import Timestamp


@dataclass(frozen=True)
class Judgement:
    verdicts: list[Verdict]
    alerts: list[Alert]  # still open, new, or just resolved


def judge(
    rules: RuleSet,
    snapshot: Snapshot,
    *,
    instance: str,
    url: str,
    slot: Timestamp,
    open_alerts: Sequence[Alert] = (),
    known_queues: Collection[str] = (),
    previous: Snapshot | None = None,
    may_retire: bool = True,
) -> Judgement:
    verdicts = evaluate(
        rules, snapshot, instance=instance, known_queues=known_queues, open_alerts=to_judge(open_alerts)
    )
    matching = {
        (verdict.rule.name, finding.labels): verdict.rule
        for verdict in verdicts
        for finding in verdict.findings
        if finding.holds
    }
    alerts = []
    for alert in advance(open_alerts, verdicts, instance=instance, slot=slot, may_retire=may_retire):
        rule = matching.get((alert.rule, labels_of(alert)))
        if alert.state == "resolved":
            alerts.append(replace(alert, diagnosis=replace(alert.diagnosis, cause=alert.last_cause)))
        else:
            alerts.append(_explained(alert, rule, url, snapshot, previous) if rule else alert)
    return Judgement(verdicts, alerts)


def is_about_a_queue(alert: Alert) -> bool:
    return "queue" in alert.labels and any(name in MEASURES for name in alert.watches)


def _explained(alert: Alert, rule: Rule, url: str, snapshot: Snapshot, previous: Snapshot | None) -> Alert:
    if rule.question:
        since = snapshot.time - (rule.question.within or 0)
        # A dot-walked field has another name as a label.
        group = {field: alert.labels[label] for field, label in zip(rule.question.by, rule.by, strict=True)}
        return replace(alert, link=links.table_list(url, rule.question, group, since))
    if rule.kind == "monitor":
        return alert
    link = links.event_list(
        url,
        queue=alert.labels.get("queue"),
        event=alert.labels.get("event"),
        event_globs=rule.event_globs,
        grounds=alert.grounds,
        since=snapshot.time - snapshot.window,
    )
    diagnosis = diagnose(alert, snapshot, previous) if is_about_a_queue(alert) else alert.diagnosis
    return replace(alert, link=link, diagnosis=diagnosis, last_cause=diagnosis.cause or alert.last_cause)
