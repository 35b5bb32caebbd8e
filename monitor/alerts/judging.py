"""From one snapshot to the instance's alerts: the step that the daemon and a backtest share."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from monitor.alerts.alert import Alert, Cause, Diagnosis, Moment
from monitor.alerts.causes import diagnose
from monitor.alerts.lifecycle import advance, labels_of, to_judge
from monitor.alerts.occurrences import History
from monitor.model.measures import MEASURES
from monitor.model.snapshot import Snapshot
from monitor.queries import links
from monitor.rules.evaluation import Verdict, evaluate
from monitor.rules.rule import Rule, RuleSet
from monitor.util.clock import Seconds, Timestamp

_AFTERMATH = 3600  # for how long a backlog is put down to the event that began it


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
    history: History | None = None,
) -> Judgement:
    """With `history`, an event that is usually blamed at this hour is blamed only if no other stands out."""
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
        if rule and alert.state != "resolved":
            diagnosis = Diagnosis()
            if rule.kind == "measure" and is_about_a_queue(alert):
                usual = history.usual_culprits(slot) if history else ()
                earlier = _recent_cause(alert, open_alerts, slot, usual)
                diagnosis = diagnose(alert, snapshot, previous, usual, earlier)
            linked = replace(alert, link=_link(alert, rule, url, snapshot))
            alerts.append(_with_moment(linked, rule, slot, snapshot.window, diagnosis))
        else:
            alerts.append(alert)
    return Judgement(verdicts, alerts)


def is_about_a_queue(alert: Alert) -> bool:
    return "queue" in alert.labels and any(name in MEASURES for name in alert.watches)


def definition_of(rule: Rule) -> str:
    """A digest of what a rule measures and compares, to tell whether it was edited after a check."""
    parts = (rule.condition, rule.by, rule.selection, rule.question)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def _link(alert: Alert, rule: Rule, url: str, snapshot: Snapshot) -> str:
    if rule.question:
        since = snapshot.time - (rule.question.within or 0)
        # A dot-walked field has another name as a label.
        group = {field: alert.labels[label] for field, label in zip(rule.question.by, rule.by, strict=True)}
        return links.table_list(url, rule.question, group, since)
    if rule.kind == "monitor":
        return ""
    return links.event_list(
        url,
        queue=alert.labels.get("queue"),
        event=alert.labels.get("event"),
        event_globs=rule.event_globs,
        grounds=alert.grounds,
        since=snapshot.time - snapshot.window,
    )


def _recent_cause(
    alert: Alert, open_alerts: Sequence[Alert], slot: Timestamp, usual: Collection[str]
) -> Cause | None:
    """The unusual event that an alert of the same queue blamed within the last hour."""
    causes = (each.last_cause for each in open_alerts if each.labels.get("queue") == alert.labels["queue"])
    for cause in filter(None, causes):
        if cause.event and cause.event not in usual and slot - (cause.at or 0) <= _AFTERMATH:
            return cause
    return None


def _with_moment(alert: Alert, rule: Rule, slot: Timestamp, window: Seconds, diagnosis: Diagnosis) -> Alert:
    """Records a check at which the alert matched as its latest, and as its worst if it is."""
    if diagnosis.cause and diagnosis.cause.at is None:
        diagnosis = replace(diagnosis, cause=replace(diagnosis.cause, at=slot))
    moment = Moment(
        at=slot,
        window=window,
        summary=alert.summary,
        template=rule.summary.source if rule.summary else "",
        grounds=alert.grounds,
        values=alert.values,
        diagnosis=diagnosis,
    )
    return replace(
        alert,
        diagnosis=diagnosis,
        last_cause=diagnosis.cause or alert.last_cause,
        latest=moment,
        worst=moment if _is_worst(moment, alert, rule) else alert.worst,
    )


def _is_worst(moment: Moment, alert: Alert, rule: Rule) -> bool:
    """Adds up the relative changes, since the worst check so far, of the measures that the alert fired on.

    The backlog counts too, or else the check after a queue has drained would win by its late events.
    """
    worst = alert.worst
    if worst is None:
        # An alert that an older version opened may already be past its peak.
        return all(
            alert.peaked_at.get(name) == moment.at for name in moment.grounds if moment.values.get(name)
        )
    if not rule.watches:
        return True  # an alert about the monitor has no figures, and its latest summary says most
    change = 0.0
    for name in sorted(moment.grounds | worst.grounds | {"backlog"}.intersection(rule.watches)):
        now, before = moment.values.get(name), worst.values.get(name)
        if now is not None and before is not None and now != before:
            change += (before - now if name in rule.falling else now - before) / max(abs(now), abs(before))
    return (change, moment.values.get("backlog") or 0) > (0, worst.values.get("backlog") or 0)
