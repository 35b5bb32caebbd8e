"""One check's work on an instance's alerts. The daemon, backtests, `analyze` and rule tests all call it."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from monitor.alerts.alert import Alert, Destination
from monitor.alerts.announcing import announce
from monitor.alerts.composing import compose
from monitor.alerts.judging import judge
from monitor.alerts.lifecycle import INSTANCE_REMOVED, retire
from monitor.alerts.notice import Notice, Offer
from monitor.alerts.occurrences import History
from monitor.alerts.silences import Silence, why_quiet
from monitor.alerts.usual import Assessor
from monitor.config.settings import Settings
from monitor.model.snapshot import Snapshot
from monitor.rules.evaluation import Verdict
from monitor.rules.rule import RuleSet
from monitor.util.clock import Timestamp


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

    # People, deliveries and other replicas change these between checks.
    silences: Sequence[Silence] = ()
    undelivered: Container[tuple[Destination, int]] = ()  # who still waits for news of which alert
    offers: Mapping[int, Sequence[Offer]] = field(default_factory=dict)  # by the alert's id
    may_retire: bool = True  # False: another replica has newer rules, so a missing rule ends no alert

    @property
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
    judgement = judge(
        rules,
        snapshot,
        instance=state.instance,
        url=settings.instances[state.instance].url if state.instance in settings.instances else "",
        slot=slot,
        open_alerts=[_with_timers_by(slot, alert) for alert in state.open_alerts],
        known_queues=last_seen,
        previous=state.snapshot,
        may_retire=state.may_retire,
        history=history,
    )
    ids = count(state.next_id)
    alerts = [alert if alert.id else replace(alert, id=next(ids)) for alert in judgement.alerts]
    if snapshot.failure is None:  # a check that failed says nothing of what is usual
        alerts = Assessor(history, rules.by_name, slot, settings.interval, settings.timezone).assess(alerts)
    judged = replace(
        state,
        next_id=next(ids),
        history=history,
        last_seen=last_seen,
        snapshot=snapshot,
        verdicts=judgement.verdicts,
    )
    return _announce(judged, alerts, rules, settings, slot, now)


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
