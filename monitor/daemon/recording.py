"""The one transaction in which a snapshot, its alerts and the notices that they owe are written."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from monitor.alerts.alert import Alert
from monitor.alerts.composing import compose, is_worth_gathering
from monitor.alerts.judging import definition_of, judge
from monitor.alerts.ledger import Ledger
from monitor.alerts.lifecycle import INSTANCE_REMOVED, retire
from monitor.alerts.occurrences import KEPT_FOR
from monitor.alerts.silences import why_quiet
from monitor.alerts.usual import may_be_usual
from monitor.analysis.backtest import Replay
from monitor.daemon.explaining import Explainer
from monitor.model.snapshot import FailureKind, Snapshot
from monitor.rules.findings import Verdict
from monitor.service.runtime import Runtime, Setup
from monitor.store import alerts, checks, digests, gathering, memory, outbox, rollups, silences
from monitor.store.checks import Check, RuleState
from monitor.store.leases import Leases
from monitor.util.backoff import Backoff
from monitor.util.clock import Seconds, Timestamp, slot_of
from monitor.util.memory import Memory, MemoryKey

log = logging.getLogger(__name__)

# Before another try within the slot.
_BACKOFFS: Mapping[FailureKind, Backoff] = {
    "network": Backoff(10, longest=86400, factor=3),
    "bad_reply": Backoff(20, longest=86400, factor=3),
    "throttled": Backoff(60, longest=86400, factor=3),
}


@dataclass(frozen=True)
class Reading:
    """What one check read from an instance, before it is judged and recorded."""

    instance: str
    slot: Timestamp
    setup: Setup  # whose questions were asked, and whose rules can therefore be judged
    snapshot: Snapshot
    learned: Memory
    ended_at: Timestamp
    duration: Seconds


@dataclass(frozen=True)
class _NewestSetup:
    digest: str = ""


_NEWEST = MemoryKey("setup", _NewestSetup)


def lease_of(instance: str) -> str:
    return f"instance {instance}"


def declare_newest(connection: Connection, setup: Setup) -> None:
    memory.within(connection, "monitor").remember(_NEWEST, _NewestSetup(setup.digest))


def is_newest(connection: Connection, setup: Setup) -> bool:
    """Whether this setup was loaded last, and so may retire a rule, an instance or a channel."""
    return memory.within(connection, "monitor").recall(_NEWEST).digest == setup.digest


def record(
    runtime: Runtime, leases: Leases, reading: Reading, last: Check | None
) -> tuple[Check, list[Alert]]:
    """Judges and stores a reading. The caller's lease lets the rules run outside the transaction."""
    instance, slot, setup = reading.instance, reading.slot, reading.setup
    settings = setup.settings
    with runtime.database.reading() as connection:
        before = alerts.open_alerts(connection, instance)
        previous = checks.snapshot_before(connection, instance, slot)
        may_retire = is_newest(connection, setup)
        ledger = digests.ledger(connection, instance)
    now = runtime.clock()
    check = _summarise(reading, last)
    judgement = judge(
        setup.rules,
        reading.snapshot,
        instance=instance,
        url=settings.instances[instance].url,
        slot=slot,
        open_alerts=[_with_timers_by(slot, alert) for alert in before],
        known_queues=check.last_seen,
        previous=previous,
        may_retire=may_retire,
        history=ledger.history,
    )
    states = {verdict.rule.name: _state_of(verdict) for verdict in judgement.verdicts}
    check = replace(
        check, broken_rules=tuple(name for name, state in states.items() if state.health == "broken")
    )
    explainer = Explainer(runtime, instance, settings.instances[instance])
    judged = explainer.add_to(judgement.alerts, reading.snapshot)
    with runtime.database.reading() as connection:
        _relearn(connection, ledger, reading, judged)

    with runtime.database.writing() as connection:
        leases.verify(connection, lease_of(instance))
        checks.save(connection, check, states, reading.snapshot)
        rollups.add(connection, instance, slot, reading.snapshot, settings.interval, settings.timezone)
        reading.learned.save_to(memory.within(connection, memory.instance_scope(instance)))
        after = _save_alerts(
            connection,
            setup,
            instance,
            ledger,
            before,
            judged,
            slot=slot,
            now=now,
            is_measured=not check.failure,
        )

    runtime.health.count("rule_errors", instance, len(check.broken_rules))
    _log_check(check, last)
    _log_changes(before, after)
    return check, after


def retire_instance(runtime: Runtime, leases: Leases, setup: Setup, instance: str) -> None:
    """End the alerts of an instance that is no longer configured, so that none stays open at a receiver."""
    now = runtime.clock()
    slot = slot_of(now, setup.settings.interval)
    with leases.claim(lease_of(instance)) as ours:
        if ours:
            with runtime.database.writing() as connection:
                leases.verify(connection, lease_of(instance))
                before = alerts.open_alerts(connection, instance)
                ended = list(filter(None, (retire(alert, slot, INSTANCE_REMOVED) for alert in before)))
                ledger = digests.ledger(connection, instance)
                after = _save_alerts(
                    connection, setup, instance, ledger, before, ended, slot=slot, now=now, is_measured=False
                )
            _log_changes(before, after)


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


def _summarise(reading: Reading, last: Check | None) -> Check:
    snapshot, now, retention = reading.snapshot, reading.ended_at, reading.setup.settings.retention.snapshots
    last_seen = {queue: at for queue, at in (last.last_seen if last else {}).items() if now - at <= retention}
    last_seen |= dict.fromkeys(snapshot.queues, now)
    tries = last.tries + 1 if last and last.slot == reading.slot else 1
    backoff = _BACKOFFS.get(snapshot.failure.kind) if snapshot.failure else None
    return Check(
        instance=reading.instance,
        slot=reading.slot,
        checked_at=now,
        duration=reading.duration,
        requests=snapshot.requests,
        complete=snapshot.complete,
        succeeded_at=now if snapshot.complete else last.succeeded_at if last else None,
        failure=snapshot.failure,
        problems=snapshot.problems,
        method=snapshot.method,
        tries=tries,
        retry_at=now + backoff.after(tries) if backoff else None,
        queues={queue: snapshot.queue_values(queue) for queue in sorted(last_seen)},
        last_seen=last_seen,
    )


def _state_of(verdict: Verdict) -> RuleState:
    matches = sum(finding.holds is True for finding in verdict.findings)
    return RuleState(
        health=verdict.health,
        error=verdict.error,
        matches=matches,
        worst=verdict.worst,
        definition=definition_of(verdict.rule),
    )


def _relearn(connection: Connection, ledger: Ledger, reading: Reading, judged: Iterable[Alert]) -> None:
    """Learns what is usual from the stored snapshots, if a warning fires after an upgrade or a backfill."""
    instance, rules = reading.instance, reading.setup.rules
    request = digests.request_to_relearn(connection, instance)
    if ledger.learned == request or not any(may_be_usual(each, rules.get(each.rule)) for each in judged):
        return
    ledger.learned = request
    replay, since = Replay(rules, instance, reading.setup.settings), reading.slot
    for slot, snapshot in checks.history(connection, instance, reading.slot - KEPT_FOR):
        if slot < reading.slot:
            replay.feed(slot, snapshot)
            since = min(since, slot)
    ledger.history.adopt(replay.ledger.history, since)


def _save_alerts(
    connection: Connection,
    setup: Setup,
    instance: str,
    ledger: Ledger,
    before: Iterable[Alert],
    after: Sequence[Alert],
    *,
    slot: Timestamp,
    now: Timestamp,
    is_measured: bool,
) -> list[Alert]:
    """Writes the alerts and the notices that they owe. Returns `after` as it is stored."""
    settings = setup.settings
    stored = {alert.id: alert for alert in before}
    alerts.discard(connection, stored.keys() - {alert.id for alert in after})
    ended = [alert for alert_id in ledger.ends_owed if (alert := alerts.get(connection, alert_id))]
    if not after and not ended:
        return []
    stored |= {alert.id: alert for alert in ended}
    in_force = silences.ending_after(connection, now)
    announcements = []
    for each in ledger.announce(
        after,
        ended=ended,
        is_measured=is_measured,
        rules=setup.rules.by_name,
        settings=settings,
        slot=slot,
        why_quiet=lambda alert: why_quiet(alert, in_force, settings.maintenance, now),
        undelivered=outbox.undelivered(connection),
        offers=outbox.offers(connection, instance),
    ):
        old = stored.get(each.alert.id)
        alert = each.alert if each.alert == old else alerts.save(connection, each.alert)
        if alert.held and (old is None or old.held != alert.held):
            alerts.note_suppression(connection, alert.id, now, alert.held)
        announcements.append(replace(each, alert=alert))
    ledger.note(announcements, slot)
    digests.save_ledger(connection, instance, ledger)
    for notice in compose(announcements, settings.channels, now):
        if is_worth_gathering(notice, settings):
            gathering.set_aside(connection, notice)
        else:
            outbox.enqueue(connection, [notice])
    return [each.alert for each in announcements[: len(after)]]


def _log_check(check: Check, last: Check | None) -> None:
    fields = {"instance": check.instance, "requests": check.requests, "seconds": round(check.duration, 2)}
    if check.failure:
        log.error("Check failed: %s", check.failure, extra=fields)
    else:
        log.info("Checked", extra={**fields, "queues": len(check.queues)})
    for problem in check.problems:
        if (last is None or problem not in last.problems) and problem != str(check.failure):
            log.warning("%s", problem, extra={"instance": check.instance})


def _log_changes(before: Iterable[Alert], after: Iterable[Alert]) -> None:
    states = {alert.id: alert.state for alert in before}
    for alert in after:
        if alert.state != states.get(alert.id):
            level = logging.WARNING if alert.state == "firing" else logging.INFO
            fields = {"instance": alert.instance, "alert": alert.id, "rule": alert.rule}
            text = alert.summary if alert.state != "resolved" else alert.resolution or f"was: {alert.summary}"
            log.log(level, "Alert %s: %s", alert.state, text, extra=fields)
