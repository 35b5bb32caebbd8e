"""The latest check of each instance, and the snapshots of the earlier ones."""

import math
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, delete, func, insert, select

from monitor.model.measures import QueueFacts, Tally, Values
from monitor.model.message import Text
from monitor.model.snapshot import Failure, Method, Snapshot, TableAnswer, TableGroup, TableQuestion
from monitor.rules.evaluation import Health
from monitor.store.codec import Codec
from monitor.store.database import upsert
from monitor.store.tables import checks, queue_samples, snapshots
from monitor.util.clock import Seconds, Timestamp, rfc3339


class Progress(NamedTuple):
    """Enough of a check to tell whether the next is due."""

    slot: Timestamp
    retry_at: Timestamp | None


@dataclass(frozen=True, kw_only=True)
class Check:
    """What /metrics and the pages show of an instance, and what its next check starts from."""

    instance: str
    slot: Timestamp
    checked_at: Timestamp  # our clock, so that freshness does not depend on the instance's
    duration: Seconds = 0
    requests: int = 0
    method: Method = "aggregates"
    complete: bool
    succeeded_at: Timestamp | None = None  # the last complete check
    failure: Failure | None = None
    problems: tuple[Text, ...] = ()
    tries: int = 1  # in this slot
    retry_at: Timestamp | None = None
    queues: Mapping[str, Values] = field(default_factory=dict)  # every queue seen within retention
    last_seen: Mapping[str, Timestamp] = field(default_factory=dict)  # by queue
    broken_rules: tuple[str, ...] = ()
    blind_rules: tuple[str, ...] = ()  # those that cannot fire, for lack of an absent measure

    @property
    def progress(self) -> Progress:
        return Progress(self.slot, self.retry_at)

    def is_fresh(self, now: Timestamp, interval: Seconds) -> bool:
        return abs(now - self.checked_at) <= max(2 * interval, 60)


@dataclass(frozen=True, kw_only=True)
class RuleState:
    health: Health
    error: Text = ""
    matches: int = 0
    worst: Values | None = None
    definition: str = ""  # the rule's `checksum` when it was judged


CHECK = Codec(
    Check,
    {
        Check: "instance slot checked_at duration requests complete succeeded_at failure problems tries "
        "retry_at queues last_seen broken_rules method blind_rules",
    },
)
RULE_STATES = Codec(dict[str, RuleState], {RuleState: "health error matches worst definition"})
SNAPSHOT = Codec(
    Snapshot,
    {
        Snapshot: "time window events facts nodes upgrading tables unknown absent failure problems "
        "requests method by_queue_only",
        Tally: "backlog claimed oldest_wait oldest_claim claimed_wait created finished errors timed "
        "busy_time max_duration late idle_for",
        QueueFacts: "max_delay jobs jobs_failing jobs_missing usual_jobs long_runs",
        TableAnswer: "question groups failure table_empty",
        TableQuestion: "table query within time_field by figures",
        TableGroup: "by figures",
        Failure: "kind text mend costly",
    },
)


def save(connection: Connection, check: Check, rules: dict[str, RuleState], snapshot: Snapshot) -> None:
    """Stores a check and its snapshot. A retry replaces what its slot held."""
    key = {"instance": check.instance, "slot": check.slot}
    latest = {"retry_at": check.retry_at, "record": CHECK.pack(check), "rules": RULE_STATES.pack(rules)}
    upsert(connection, checks, {**key, **latest})
    save_snapshot(connection, check.instance, check.slot, snapshot, check.queues)


def save_snapshot(
    connection: Connection, instance: str, slot: Timestamp, snapshot: Snapshot, queues: Mapping[str, Values]
) -> None:
    key = {"instance": instance, "slot": slot}
    upsert(connection, snapshots, {**key, "record": SNAPSHOT.pack(snapshot)})
    connection.execute(delete(queue_samples).filter_by(**key))
    samples = [{**key, "queue": queue, **values} for queue, values in queues.items()]
    connection.execute(insert(queue_samples), samples)


def progress(connection: Connection) -> dict[str, Progress]:
    rows = connection.execute(select(checks.c.instance, checks.c.slot, checks.c.retry_at))
    return {row.instance: Progress(row.slot, row.retry_at) for row in rows}


def latest(connection: Connection, instances: Collection[str]) -> dict[str, Check]:
    stored = select(checks.c.instance, checks.c.record).where(checks.c.instance.in_(instances))
    found = (CHECK.unpack(record, f"latest check of {name}") for name, record in connection.execute(stored))
    return {check.instance: check for check in found if check}


def rule_states(connection: Connection, instance: str) -> dict[str, RuleState]:
    stored = connection.scalar(select(checks.c.rules).where(checks.c.instance == instance))
    return RULE_STATES.unpack(stored, f"state of the rules on {instance}") or {}


def find_snapshots(
    connection: Connection, instance: str, *conditions: ColumnElement[bool]
) -> Iterator[tuple[Timestamp, Snapshot]]:
    """Yields slots and their snapshots, oldest first, unpacked one at a time."""
    stored = select(snapshots.c.slot, snapshots.c.record).filter_by(instance=instance).where(*conditions)
    for slot, record in connection.execute(stored.order_by(snapshots.c.slot)):
        if snapshot := SNAPSHOT.unpack(record, f"snapshot of {instance} at {rfc3339(slot)}"):
            yield slot, snapshot


def snapshot_before(connection: Connection, instance: str, slot: Timestamp) -> Snapshot | None:
    earlier = select(func.max(snapshots.c.slot)).filter_by(instance=instance).where(snapshots.c.slot < slot)
    last = connection.scalar(earlier)
    return dict(find_snapshots(connection, instance, snapshots.c.slot == last)).get(last)


def waiting_at(
    connection: Connection, instance: str, time: Timestamp, over: Seconds
) -> dict[tuple[str, str], Tally]:
    """Returns, by queue and name, the events of which some had waited `over` so long at the last check."""
    snapshot = snapshot_before(connection, instance, time + 1)
    return {
        (queue, event): tally
        for queue, events in (snapshot.events.items() if snapshot else ())
        for event, tally in events.items()
        if tally.backlog and tally.longest_wait > over
    }


def history(
    connection: Connection, instance: str, since: Timestamp, until: Timestamp = math.inf
) -> Iterator[tuple[Timestamp, Snapshot]]:
    return find_snapshots(connection, instance, snapshots.c.slot >= since, snapshots.c.slot < until)


def stored_slots(connection: Connection, instance: str, since: Timestamp, until: Timestamp) -> set[Timestamp]:
    slots = select(snapshots.c.slot).filter_by(instance=instance)
    return set(connection.scalars(slots.where(snapshots.c.slot.between(since, until))))
