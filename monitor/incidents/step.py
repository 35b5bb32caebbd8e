"""The step from a snapshot to alerts, incidents and notices, for the daemon, every replay and `check`."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

from monitor.alerts.alert import Alert, Diagnosis, Moment, is_about_a_queue
from monitor.alerts.diagnosis import diagnose, needs_cause
from monitor.alerts.lifecycle import INSTANCE_REMOVED, advance, labels_of, retire, to_judge
from monitor.alerts.story import at_worst
from monitor.causes.baseline import Hour
from monitor.causes.cause import culprits_of
from monitor.causes.checks import CauseFinder
from monitor.causes.shortfall import Shortfall
from monitor.config.settings import Settings
from monitor.incidents.composing import compose
from monitor.incidents.grouping import group
from monitor.incidents.incident import Incident
from monitor.incidents.notice import Destination, Notice, Offer
from monitor.incidents.occurrences import KEPT_FOR, History
from monitor.incidents.silences import Silence, why_quiet
from monitor.incidents.telling import Receipts, Teller, ToldByAlert
from monitor.incidents.usual import Assessor
from monitor.model.snapshot import Snapshot
from monitor.queries import links
from monitor.rules.evaluation import Verdict, evaluate
from monitor.rules.rule import Rule, RuleSet
from monitor.util.clock import Seconds, Timestamp


@dataclass(frozen=True, kw_only=True)
class State:
    """What one check of an instance leaves for the next."""

    instance: str
    alerts: Sequence[Alert] = ()  # the open ones, and resolved ones whose end is told now or is still owed
    incidents: Sequence[Incident] = ()  # those of `alerts`, and any other that is not closed
    told: ToldByAlert = field(default_factory=dict)
    next_id: int = 1  # for the next new alert
    next_incident_id: int = 1
    history: History = field(default_factory=History)
    last_seen: Mapping[str, Timestamp] = field(default_factory=dict)  # by queue
    snapshot: Snapshot | None = None
    verdicts: Sequence[Verdict] = ()
    shortfalls: Mapping[str, Shortfall] = field(default_factory=dict)  # of the queues that are behind

    # Whoever calls `step` adds each snapshot to the hourly totals, and hands them in by queue and start.
    hours: Mapping[str, Mapping[Timestamp, Hour]] = field(default_factory=dict)

    # People, deliveries and other replicas change these between checks.
    silences: Sequence[Silence] = ()
    undelivered: Container[tuple[Destination, int]] = ()  # who still waits for news of which alert
    offers: Mapping[int, Sequence[Offer]] = field(default_factory=dict)  # by the alert's id
    may_retire: bool = True  # False: another replica has newer rules, so a missing rule ends no alert

    @cached_property
    def open_alerts(self) -> list[Alert]:
        """The newest first."""
        return sorted((each for each in self.alerts if each.state != "resolved"), key=lambda each: -each.id)


def step(
    state: State, snapshot: Snapshot, rules: RuleSet, settings: Settings, slot: Timestamp, now: Timestamp
) -> tuple[State, list[Notice]]:
    """Judges a snapshot, and returns the new state and the notices that are owed.

    It does no I/O and changes no argument. Alerts are timed by `slot`, and silences and notices by `now`.
    """
    kept = {queue: at for queue, at in state.last_seen.items() if now - at <= settings.retention.snapshots}
    last_seen, history = kept | dict.fromkeys(snapshot.queues, now), state.history.since(slot - KEPT_FOR)
    instance, ids = state.instance, count(state.next_id)
    before = [_with_timers_by(slot, alert) for alert in state.open_alerts]
    verdicts = evaluate(
        rules, snapshot, instance=instance, known_queues=last_seen, open_alerts=to_judge(before)
    )
    matching = {(each.rule.name, found.labels) for each in verdicts for found in each.findings if found.holds}
    url = settings.instances[instance].url if instance in settings.instances else ""
    causes, alerts = CauseFinder(state.shortfalls, state.hours, snapshot, state.snapshot), []
    for alert in advance(before, verdicts, instance=instance, slot=slot, may_retire=state.may_retire):
        if (alert.rule, labels_of(alert)) in matching and alert.state != "resolved":
            rule, diagnosis = rules.by_name[alert.rule], Diagnosis()
            if rule.kind == "measure" and is_about_a_queue(alert) and needs_cause(alert):
                attribution = causes.attribution(alert.labels["queue"])
                diagnosis = diagnose(alert, attribution, snapshot, state.snapshot, slot)
            linked = replace(alert, link=_link(alert, rule, url, snapshot))
            alert = _with_moment(linked, rule, slot, snapshot.window, diagnosis)
        alerts.append(alert if alert.id else replace(alert, id=next(ids)))
    judged = _grouped(state, alerts, slot)
    if snapshot.failure is None:  # a check that failed says nothing of what is usual
        assessor = Assessor(history, rules.by_name, slot, settings.interval)
        judged = replace(judged, alerts=assessor.assess(judged.incidents, judged.alerts))
    judged = replace(
        judged,
        next_id=next(ids),
        history=history,
        last_seen=last_seen,
        snapshot=snapshot,
        verdicts=verdicts,
        shortfalls=causes.shortfalls,
    )
    return _tell(judged, rules, settings, slot, now)


def first_step(instance: str, snapshot: Snapshot, rules: RuleSet, settings: Settings) -> State:
    """Judges a snapshot with no earlier checks, as `check` and `doctor` do."""
    return step(State(instance=instance), snapshot, rules, settings, snapshot.time, snapshot.time)[0]


def retire_all(
    state: State, settings: Settings, slot: Timestamp, now: Timestamp
) -> tuple[State, list[Notice]]:
    """Ends the alerts of an instance that is no longer configured, so that none stays open at a receiver."""
    ended = [retire(alert, slot, INSTANCE_REMOVED) for alert in state.open_alerts]
    return _tell(_grouped(state, list(filter(None, ended)), slot), RuleSet(()), settings, slot, now)


def _grouped(state: State, alerts: Sequence[Alert], slot: Timestamp) -> State:
    """Puts `alerts` in the place of the state's open ones, and each in its incident."""
    alerts = [*alerts, *(each for each in state.alerts if each.state == "resolved" and each.id in state.told)]
    ids = count(state.next_incident_id)
    going_on = (i for i in state.incidents if i.state != "closed" or state.told.keys() & i.alerts)
    incidents = group(going_on, alerts, slot, ids)
    return replace(state, alerts=alerts, incidents=incidents, next_incident_id=next(ids))


def _tell(
    state: State, rules: RuleSet, settings: Settings, slot: Timestamp, now: Timestamp
) -> tuple[State, list[Notice]]:
    """Writes the notices that the state owes, and records them in it."""
    targets = {name: channel.target for name, channel in settings.channels.items() if state.told}
    receipts = Receipts(targets, state.undelivered, state.offers)
    teller = Teller(
        alerts={each.id: each if settings.digest else replace(each, usual=None) for each in state.alerts},
        told={
            # What lies ahead was told before the clock was set back.
            alert_id: {
                receipts.renamed(alert_id, to): replace(t, at=min(t.at, slot)) for to, t in own.items()
            }
            for alert_id, own in state.told.items()
        },
        rules=rules.by_name,
        settings=settings,
        receipts=receipts,
        why_quiet=lambda alert: why_quiet(alert, state.silences, settings.maintenance, now),
        slot=slot,
    )
    incidents = list(map(teller.tell, state.incidents))
    after = replace(
        state,
        alerts=list(teller.alerts.values()),
        incidents=incidents,
        told={alert_id: own for alert_id, own in teller.told.items() if own},
    )
    return after, compose(teller.owed, settings, now)


def _with_timers_by(slot: Timestamp, alert: Alert) -> Alert:
    """Moves timers that lie in the future, after the clock was set back, to this slot."""
    return replace(
        alert,
        active_at=min(alert.active_at, slot) if alert.state == "pending" else alert.active_at,
        clearing_since=alert.clearing_since and min(alert.clearing_since, slot),
    )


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


def _with_moment(alert: Alert, rule: Rule, slot: Timestamp, window: Seconds, diagnosis: Diagnosis) -> Alert:
    """Records a check at which the alert matched as its latest, and as its worst if it is."""
    moment = Moment(
        at=slot,
        window=window,
        summary=alert.summary,
        template=rule.summary.source if rule.summary else "",
        grounds=alert.grounds,
        values=alert.values,
        diagnosis=diagnosis,
    )
    worst = moment if _is_worst(moment, alert, rule) else alert.worst
    # Causes add up from the start, so the last known say more than those of the worst check.
    known = diagnosis.causes or at_worst(alert).diagnosis.causes
    return replace(
        alert,
        diagnosis=diagnosis,
        last_cause=diagnosis.cause or alert.last_cause,
        culprits=alert.culprits.union(culprits_of(diagnosis.causes)),
        latest=moment,
        worst=worst and replace(worst, diagnosis=worst.diagnosis.with_causes(known)),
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
