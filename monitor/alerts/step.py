"""The step from a snapshot to alerts and notices, which the daemon, every replay and `check` share."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count

from monitor.alerts.alert import Alert, Destination, Diagnosis, Moment, is_about_a_queue
from monitor.alerts.announcing import announce
from monitor.alerts.composing import compose
from monitor.alerts.diagnosis import diagnose, needs_cause
from monitor.alerts.lifecycle import INSTANCE_REMOVED, advance, labels_of, retire, to_judge
from monitor.alerts.notice import Notice, Offer
from monitor.alerts.occurrences import History
from monitor.alerts.silences import Silence, why_quiet
from monitor.alerts.story import at_worst
from monitor.alerts.usual import Assessor
from monitor.causes.baseline import Hour
from monitor.causes.checks import CauseFinder
from monitor.causes.shortfall import Shortfall
from monitor.config.settings import Settings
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
    next_id: int = 1  # for the next new alert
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

    @property
    def ends_owed(self) -> list[Alert]:
        """The resolved alerts of whose end someone has yet to be told."""
        return [each for each in self.alerts if each.state == "resolved" and each.thread.owed_end]


def step(
    state: State, snapshot: Snapshot, rules: RuleSet, settings: Settings, slot: Timestamp, now: Timestamp
) -> tuple[State, list[Notice]]:
    """Judges a snapshot, and returns the new state and the notices that are owed.

    It does no I/O and changes no argument. Alerts are timed by `slot`, and silences and notices by `now`.
    """
    kept = {queue: at for queue, at in state.last_seen.items() if now - at <= settings.retention.snapshots}
    last_seen, history = kept | dict.fromkeys(snapshot.queues, now), state.history.copy()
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
    if snapshot.failure is None:  # a check that failed says nothing of what is usual
        alerts = Assessor(history, rules.by_name, slot, settings.interval, settings.timezone).assess(alerts)
    judged = replace(
        state,
        next_id=next(ids),
        history=history,
        last_seen=last_seen,
        snapshot=snapshot,
        verdicts=verdicts,
        shortfalls=causes.shortfalls,
    )
    return _announce(judged, alerts, rules, settings, slot, now)


def first_step(instance: str, snapshot: Snapshot, rules: RuleSet, settings: Settings) -> State:
    """Judges a snapshot with no earlier checks, as `check` and `doctor` do."""
    return step(State(instance=instance), snapshot, rules, settings, snapshot.time, snapshot.time)[0]


def retire_all(
    state: State, settings: Settings, slot: Timestamp, now: Timestamp
) -> tuple[State, list[Notice]]:
    """Ends the alerts of an instance that is no longer configured, so that none stays open at a receiver."""
    ended = [retire(alert, slot, INSTANCE_REMOVED) for alert in state.open_alerts]
    return _announce(state, list(filter(None, ended)), RuleSet(()), settings, slot, now)


def _announce(
    state: State, alerts: Sequence[Alert], rules: RuleSet, settings: Settings, slot: Timestamp, now: Timestamp
) -> tuple[State, list[Notice]]:
    """Puts `alerts` in the place of the state's open ones, and writes the notices that they owe."""
    has_digest = settings.digest is not None
    announcements = announce(
        alerts if has_digest else [replace(alert, usual=None) for alert in alerts],
        rules=rules.by_name,
        channels=settings.channels,
        slot=slot,
        why_quiet=lambda alert: why_quiet(alert, state.silences, settings.maintenance, now),
        digest=has_digest,
        ended=state.ends_owed,
        undelivered=state.undelivered,
        offers=state.offers,
    )
    held = [each.alert for each in announcements if each.is_for_digest and each.alert.clearing_since is None]
    after = replace(
        state, alerts=[each.alert for each in announcements], history=state.history.with_held(held, slot)
    )
    return after, compose(announcements, settings.channels, now)


def _with_timers_by(slot: Timestamp, alert: Alert) -> Alert:
    """Moves timers that lie in the future, after the clock was set back, to this slot."""
    told_at = alert.thread.notified_at
    return replace(
        alert,
        thread=replace(alert.thread, notified_at=told_at and min(told_at, slot)),
        active_at=min(alert.active_at, slot) if alert.state == "pending" else alert.active_at,
        clearing_since=alert.clearing_since and min(alert.clearing_since, slot),
        notified_at=alert.notified_at and min(alert.notified_at, slot),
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
