"""The one transaction in which a snapshot, its alerts and the notices that they owe are written."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Annotated

from pydantic import Field
from sqlalchemy import Connection

from monitor.alerts.alert import Alert
from monitor.analysis.backtest import with_past
from monitor.daemon.explaining import Explainer
from monitor.incidents.occurrences import KEPT_FOR
from monitor.incidents.step import State, retire_all, step
from monitor.incidents.usual import may_be_usual
from monitor.model.snapshot import FailureKind, Snapshot
from monitor.rules.evaluation import Verdict
from monitor.service.runtime import Runtime, Setup
from monitor.store import checks, memory, outbox, rollups, state
from monitor.store.checks import Check, RuleState
from monitor.store.leases import Leases
from monitor.util.clock import Backoff, Seconds, Timestamp, slot_of
from monitor.util.memory import Memory, MemoryKey

log = logging.getLogger(__name__)

# Before another try within the slot. A query that the instance may have run in vain gets only one more.
_BACKOFFS: Mapping[FailureKind, Backoff] = {
    "network": Backoff(10, longest=86400, factor=3),
    "bad_reply": Backoff(20, longest=86400, factor=3),
    "throttled": Backoff(60, longest=86400, factor=3),
}


@dataclass(frozen=True)
class FinishedRead:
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
    checksum: Annotated[str, Field(alias="digest")] = ""


_NEWEST = MemoryKey("setup", _NewestSetup)


def lease_of(instance: str) -> str:
    return f"instance {instance}"


def declare_newest(connection: Connection, setup: Setup) -> None:
    memory.within(connection, "monitor").remember(_NEWEST, _NewestSetup(setup.checksum))


def is_newest(connection: Connection, setup: Setup) -> bool:
    """Whether this setup was loaded last, and so may retire a rule, an instance or a channel."""
    return memory.within(connection, "monitor").recall(_NEWEST).checksum == setup.checksum


def record(
    runtime: Runtime, leases: Leases, reading: FinishedRead, last: Check | None
) -> tuple[Check, list[Alert]]:
    """Judges and stores a reading. The caller's lease lets the rules run outside the transaction."""
    instance, slot, snapshot, setup = reading.instance, reading.slot, reading.snapshot, reading.setup
    settings, rules, now = setup.settings, setup.rules, runtime.clock()
    with runtime.database.reading() as connection:
        before = replace(
            state.load(connection, instance, slot, now, snapshot),
            last_seen=last.last_seen if last else {},
            may_retire=is_newest(connection, setup),
        )
        must_relearn = state.must_relearn(connection, instance)
    after, notices = step(before, snapshot, rules, settings, slot, now)
    # After an upgrade or a backfill, the first trouble has the stored snapshots show what came before it.
    has_trouble = after.shortfalls or any(may_be_usual(each, rules.get(each.rule)) for each in after.alerts)
    if relearns := must_relearn and has_trouble:
        with runtime.database.reading() as connection:
            week = checks.history(connection, instance, slot - KEPT_FOR, slot)
            before = with_past(week, before, rules, settings)
        after, notices = step(before, snapshot, rules, settings, slot, now)
    explainer = Explainer(runtime, instance, settings.instances[instance])
    after = replace(after, alerts=explainer.add_to(after.alerts, snapshot))
    check = _summarise(reading, last, after)

    with runtime.database.writing() as connection:
        leases.verify(connection, lease_of(instance))
        checks.save(connection, check, {each.rule.name: _state_of(each) for each in after.verdicts}, snapshot)
        rollups.add(connection, instance, slot, snapshot, settings.interval, settings.timezone)
        reading.learned.save_to(memory.within(connection, memory.instance_scope(instance)))
        if relearns:
            state.note_relearned(connection, instance)
        alerts, notices = state.save(connection, before, after, notices, now)
        outbox.enqueue(connection, notices)

    runtime.health.count("rule_errors", instance, len(check.broken_rules))
    _log_check(check, last)
    _log_changes(before.alerts, alerts)
    return check, alerts


def retire_instance(runtime: Runtime, leases: Leases, setup: Setup, instance: str) -> None:
    """Ends the alerts of an instance that is no longer configured."""
    settings, now = setup.settings, runtime.clock()
    slot = slot_of(now, settings.interval)
    with leases.claim(lease_of(instance)) as ours:
        if ours:
            with runtime.database.writing() as connection:
                leases.verify(connection, lease_of(instance))
                before = state.load(connection, instance, slot, now)
                after, notices = retire_all(before, settings, slot, now)
                alerts, notices = state.save(connection, before, after, notices, now)
                outbox.enqueue(connection, notices)
            _log_changes(before.alerts, alerts)


def _summarise(reading: FinishedRead, last: Check | None, after: State) -> Check:
    snapshot, now = reading.snapshot, reading.ended_at
    tries = last.tries + 1 if last and last.slot == reading.slot else 1
    failure = snapshot.failure
    backoff = _BACKOFFS.get(failure.kind) if failure and not (failure.costly and tries > 1) else None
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
        queues={queue: snapshot.queue_values(queue) for queue in sorted(after.last_seen)},
        last_seen=after.last_seen,
        broken_rules=tuple(each.rule.name for each in after.verdicts if each.health == "broken"),
        blind_rules=tuple(each.rule.name for each in after.verdicts if not each.can_fire),
    )


def _state_of(verdict: Verdict) -> RuleState:
    matches = sum(finding.holds is True for finding in verdict.findings)
    return RuleState(
        health=verdict.health,
        error=verdict.error,
        matches=matches,
        worst=verdict.worst,
        definition=verdict.rule.checksum,
    )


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
