"""The pages' queries: stored measures, snapshots and alert records."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, case, func, or_, select

from monitor.alerts.alert import Alert
from monitor.model.events import EventRow
from monitor.model.measures import MEASURES, Values
from monitor.model.snapshot import Snapshot
from monitor.store import alerts, tables
from monitor.store.checks import find_snapshots
from monitor.util.clock import Timestamp

_COST_OF_A_SNAPSHOT = 300  # however small it is, in the bytes that take as long to unpack
_FETCHED_TOGETHER = 20


class SlotValues(NamedTuple):
    slot: Timestamp
    values: Values


def queue_samples(
    connection: Connection,
    instance: str,
    queue: str | None,
    since: Timestamp,
    until: Timestamp,
    measures: Sequence[str],
) -> list[SlotValues]:
    """Returns a queue's measures, oldest first. For all queues, counts add up and ages take the worst."""
    table = tables.queue_samples

    def over_queues(name: str) -> ColumnElement[Any]:
        # A measure is unknown for all queues or for none, and then the aggregate is NULL too.
        adds_up = MEASURES[name].unit == "count" or name == "busy_time"
        return (func.sum if adds_up else func.max)(table.c[name])

    chosen = select(table.c.slot, *map(over_queues, measures)).where(
        table.c.instance == instance, table.c.slot.between(since, until)
    )
    if queue is not None:
        chosen = chosen.where(table.c.queue == queue)
    rows = connection.execute(chosen.group_by(table.c.slot).order_by(table.c.slot))
    return [SlotValues(row[0], dict(zip(measures, row[1:], strict=True))) for row in rows]


def snapshot_costs(
    connection: Connection, instance: str, since: Timestamp, until: Timestamp
) -> dict[Timestamp, int]:
    """What each slot's snapshot takes to unpack, in stored bytes; oldest first."""
    table = tables.snapshots
    chosen = select(table.c.slot, func.length(table.c.record)).where(
        table.c.instance == instance, table.c.slot.between(since, until)
    )
    rows = connection.execute(chosen.order_by(table.c.slot))
    return {slot: size + _COST_OF_A_SNAPSHOT for slot, size in rows}


def affordable(slots: Iterable[Timestamp], costs: dict[Timestamp, int], budget: int) -> list[Timestamp]:
    """Returns the first slots, up to the one whose cost uses up the budget."""
    chosen = []
    for slot in slots:
        if budget <= 0:
            break
        if slot in costs:
            chosen.append(slot)
            budget -= costs[slot]
    return chosen


def snapshots_at(
    connection: Connection, instance: str, slots: Sequence[Timestamp]
) -> Iterator[tuple[Timestamp, Snapshot]]:
    """Yields the snapshots in the order of the slots, unpacking a few at a time."""
    for first in range(0, len(slots), _FETCHED_TOGETHER):
        some = slots[first : first + _FETCHED_TOGETHER]
        found = dict(find_snapshots(connection, instance, tables.snapshots.c.slot.in_(some)))
        yield from ((slot, found[slot]) for slot in some if slot in found)


@dataclass(frozen=True, kw_only=True)
class AlertFilter:
    """Which alerts to list. An empty field matches all."""

    instance: str = ""
    rule: str = ""
    queue: str = ""
    event: str = ""  # the alert is about it, or blames it
    severity: str = ""
    state: str = ""  # also "open": pending or firing
    since: Timestamp | None = None  # it was open at some time from then
    until: Timestamp | None = None  # and up to then

    def conditions(self) -> list[ColumnElement[bool]]:
        columns = tables.alerts.c
        named = {name: getattr(self, name) for name in ("instance", "rule", "queue", "severity")}
        found = [_is_named(columns[name], text) for name, text in named.items() if text]
        if self.event:
            found.append(or_(_is_named(columns.event, self.event), _is_named(columns.cause, self.event)))
        if self.state:
            found.append(alerts.IS_OPEN if self.state == "open" else columns.state == self.state)
        if self.since is not None:
            found.append(or_(alerts.IS_OPEN, columns.resolved_at >= self.since))
        if self.until is not None:
            found.append(columns.active_at <= self.until)
        return found


def _is_named(column: ColumnElement[str], name: str) -> ColumnElement[bool]:
    return func.lower(column) == func.lower(name)


def names_in_alerts(connection: Connection, label: Literal["queue", "event"]) -> set[str]:
    """The queues or events that any alert on record is about or blames."""
    columns = [tables.alerts.c[name] for name in (["event", "cause"] if label == "event" else [label])]
    return {name for column in columns for name in connection.scalars(select(column).distinct()) if name}


def count_alerts(connection: Connection, wanted: AlertFilter) -> int:
    counted = select(func.count()).select_from(tables.alerts).where(*wanted.conditions())
    return connection.execute(counted).scalar_one()


def page_of_alerts(connection: Connection, wanted: AlertFilter, limit: int, offset: int = 0) -> list[Alert]:
    """Firing before pending before resolved; the open ones by severity; then the newest first."""
    columns = tables.alerts.c
    state = case({"firing": 0, "pending": 1}, value=columns.state, else_=2)
    severity = case({"critical": 0, "warning": 1}, value=columns.severity, else_=2)
    order = (state, case((alerts.IS_OPEN, severity), else_=0), columns.id.desc())
    chosen = select(columns.id).where(*wanted.conditions()).order_by(*order).limit(limit).offset(offset)
    ids = list(connection.scalars(chosen))
    return sorted(alerts.find(connection, columns.id.in_(ids)), key=lambda alert: ids.index(alert.id))


class AlertCount(NamedTuple):
    instance: str
    queue: str | None
    state: str
    severity: str
    alerts: int


def alert_counts(connection: Connection, since: Timestamp) -> list[AlertCount]:
    """Counts the alerts that were open at some time from `since`."""
    columns = tables.alerts.c
    key = (columns.instance, columns.queue, columns.state, columns.severity)
    counted = select(*key, func.count()).where(*AlertFilter(since=since).conditions()).group_by(*key)
    return [AlertCount(*row) for row in connection.execute(counted)]


def lost_notices(connection: Connection, since: Timestamp) -> dict[str, int]:
    """By channel: how many were given up on since then."""
    notices, deliveries = tables.notices, tables.deliveries
    counted = select(notices.c.channel, func.count(notices.c.number.distinct())).join(deliveries)
    lost = counted.where(deliveries.c.state.in_(["lost", "unreported"]), deliveries.c.due_at >= since)
    return {channel: count for channel, count in connection.execute(lost.group_by(notices.c.channel))}  # noqa: C416


def kept_events(
    connection: Connection, instance: str, queue: str, since: Timestamp, until: Timestamp, limit: int
) -> list[EventRow]:
    """What the queue's alerts kept of a period: the longest-running, up to the limit, in order of start."""
    columns = tables.alerts.c
    fired = select(columns.id).where(
        *AlertFilter(instance=instance, queue=queue).conditions(),
        columns.fired_at.between(since, until + 86400),  # an alert keeps the window before it fired
    )
    found: dict[str, EventRow] = {}
    for alert_id in connection.scalars(fired.order_by(columns.fired_at).limit(200)).all():
        for event in alerts.events_of(connection, alert_id) or ():
            if event.started is not None and since - (event.duration or 0) <= event.started < until:
                found[event.sys_id] = event
    longest = sorted(found.values(), key=lambda event: -(event.duration or 0))[:limit]
    return sorted(longest, key=lambda event: (event.started or 0, event.sys_id))
