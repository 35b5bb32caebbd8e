"""The pages' queries: stored measures, snapshots, alerts and incidents."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from sqlalchemy import ColumnElement, Connection, case, func, or_, select

from monitor.alerts.alert import Alert
from monitor.incidents.incident import Incident
from monitor.model.events import EventRow
from monitor.model.measures import MEASURES, Values
from monitor.model.snapshot import Snapshot
from monitor.store import alerts, incidents, tables
from monitor.store.checks import find_snapshots
from monitor.util.clock import DAY, Timestamp

_COST_OF_A_SNAPSHOT = 300  # however small it is, in the bytes that take as long to unpack
_FETCHED_TOGETHER = 20
_RECENT = 35 * DAY  # long enough for a monthly event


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
    """Which alerts or incidents to list. An empty field matches all."""

    instance: str = ""
    rule: str = ""
    queue: str = ""
    event: str = ""  # the alert is about it, or blames it
    severity: str = ""
    state: str = ""  # of an alert, also "open": pending or firing
    since: Timestamp | None = None  # it was open at some time from then
    until: Timestamp | None = None  # and up to then

    def conditions(self) -> list[ColumnElement[bool]]:
        columns = tables.alerts.c
        named = {name: getattr(self, name) for name in ("instance", "rule", "queue", "severity")}
        found = [_is_named(columns[name], text) for name, text in named.items() if text]
        if self.event:
            blaming = select(tables.culprits.c.alert_id).where(_is_named(tables.culprits.c.event, self.event))
            found.append(or_(_is_named(columns.event, self.event), columns.id.in_(blaming)))
        if self.state:
            found.append(alerts.IS_OPEN if self.state == "open" else columns.state == self.state)
        if self.since is not None:
            found.append(or_(alerts.IS_OPEN, columns.resolved_at >= self.since))
        if self.until is not None:
            found.append(columns.active_at <= self.until)
        return found

    def incident_conditions(self) -> list[ColumnElement[bool]]:
        """An incident has its own state and severity, and matches the rest if one of its alerts does."""
        columns = tables.incidents.c
        own = [columns[name] == getattr(self, name) for name in ("state", "severity") if getattr(self, name)]
        rest = replace(self, state="", severity="").conditions()
        return [columns.merged_into.is_(None), *own, *([incidents.with_alerts(*rest)] if rest else [])]


def _is_named(column: ColumnElement[str], name: str) -> ColumnElement[bool]:
    return func.lower(column) == func.lower(name)


def names_in_alerts(connection: Connection, label: Literal["queue", "event"]) -> set[str]:
    """The queues or events that any alert on record is about or blames."""
    columns = [tables.alerts.c[label], *([tables.culprits.c.event] if label == "event" else [])]
    return {name for column in columns for name in connection.scalars(select(column).distinct()) if name}


def names_seen(connection: Connection, now: Timestamp) -> dict[str, set[str]]:
    """Returns the queues and the events that recent checks saw, or that any alert on record names."""
    seen = {"queue": names_in_alerts(connection, "queue"), "event": names_in_alerts(connection, "event")}
    totals = tables.event_rollups.c
    for instance, slot in connection.execute(select(tables.checks.c.instance, tables.checks.c.slot)).all():
        days = select(totals.queue, totals.event).distinct().filter_by(instance=instance, length=DAY)
        names = [*connection.execute(days.where(totals.start > now - _RECENT))]
        for _, snapshot in snapshots_at(connection, instance, [slot]):
            seen["queue"] |= set() if snapshot.failure else snapshot.queues
            seen["event"].update(*snapshot.events.values())
        seen["queue"].update(each.queue for each in names)
        seen["event"].update(each.event for each in names)
    return seen


def count_incidents(connection: Connection, wanted: AlertFilter) -> int:
    counted = select(func.count()).select_from(tables.incidents).where(*wanted.incident_conditions())
    return connection.execute(counted).scalar_one()


def page_of_incidents(
    connection: Connection, wanted: AlertFilter, limit: int, offset: int = 0
) -> list[Incident]:
    """Open before recovering before closed; those not closed by severity; then the newest first."""
    columns = tables.incidents.c
    state = case({"open": 0, "recovering": 1}, value=columns.state, else_=2)
    severity = case({"critical": 0, "warning": 1}, value=columns.severity, else_=2)
    order = (state, case((incidents.IS_NOT_CLOSED, severity), else_=0), columns.id.desc())
    chosen = select(columns.id).where(*wanted.incident_conditions()).order_by(*order)
    ids = list(connection.scalars(chosen.limit(limit).offset(offset)))
    return sorted(incidents.find(connection, columns.id.in_(ids)), key=lambda each: ids.index(each.id))


def incident_counts(connection: Connection) -> Counter[str]:
    """Counts the incidents that are not closed, by state."""
    return Counter(connection.scalars(select(tables.incidents.c.state).where(incidents.IS_NOT_CLOSED)))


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
    """Counts the alerts that were open at some time from `since`. They recover with their incident."""
    columns = tables.alerts.c
    recovering = select(tables.incidents.c.id).filter_by(state="recovering")
    state = case((alerts.IS_OPEN & columns.incident_id.in_(recovering), "recovering"), else_=columns.state)
    rows = select(columns.instance, columns.queue, state.label("state"), columns.severity)
    key = rows.where(*AlertFilter(since=since).conditions()).subquery().c
    counted = select(*key, func.count()).group_by(*key)
    return [AlertCount._make(row) for row in connection.execute(counted)]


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
