"""Channels that keep failing, and which other channels have been told so."""

from collections.abc import Collection
from typing import NamedTuple

from sqlalchemy import Connection, select

from monitor.model.message import Text
from monitor.model.severity import Severity
from monitor.store import memory
from monitor.store.tables import alerts, attempts, deliveries, notice_alerts, notices
from monitor.util.clock import Timestamp
from monitor.util.memory import Memory, MemoryKey

_SCOPE = "outages"
_WAITING = deliveries.c.state == "waiting"


class FailingDelivery(NamedTuple):
    notice: int
    recipient: str
    since: Timestamp  # its first attempt
    due_at: Timestamp  # its next


class Outage(NamedTuple):
    """A channel's lasting failure, as one other channel was told of it. It is stored by position."""

    channel: str
    instance: str
    severity: Severity
    since: Timestamp
    recipients: list[str]
    cause: Text


def failing(connection: Connection, channel: str) -> list[FailingDelivery]:
    """The deliveries that have failed and will be tried again, the oldest first."""
    own = select(attempts.c.at).filter_by(notice=deliveries.c.notice, recipient=deliveries.c.recipient)
    since = own.order_by(attempts.c.id).limit(1).scalar_subquery()
    chosen = select(deliveries.c.notice, deliveries.c.recipient, since, deliveries.c.due_at).join(notices)
    chosen = chosen.where(_WAITING, deliveries.c.tries > 0, notices.c.channel == channel)
    return [FailingDelivery(*row) for row in connection.execute(chosen.order_by(deliveries.c.notice))]


def alerts_held_up(
    connection: Connection, channel: str, recipients: Collection[str]
) -> list[tuple[str, Severity]]:
    """The instances and severities of the recorded alerts whose notices wait for these recipients."""
    joined = (
        deliveries.join(notices).join(notice_alerts).join(alerts, alerts.c.id == notice_alerts.c.alert_id)
    )
    chosen = select(alerts.c.instance, alerts.c.severity).distinct().select_from(joined)
    chosen = chosen.where(_WAITING, notices.c.channel == channel, deliveries.c.recipient.in_(recipients))
    return sorted((instance, severity) for instance, severity in connection.execute(chosen))


def has_recovered(connection: Connection, outage: Outage) -> bool:
    """Whether the latest attempt to reach one of its recipients succeeded."""
    chosen = select(attempts.c.outcome).join(notices).where(notices.c.channel == outage.channel)
    chosen = chosen.where(attempts.c.recipient.in_(outage.recipients), attempts.c.outcome != "dropped")
    return bool(connection.scalar(chosen.order_by(attempts.c.id.desc()).limit(1)) == "sent")


def told_of(connection: Connection) -> dict[str, dict[str, Outage]]:
    """Returns the announced outages, by the failing channel and then by the channel that was told."""
    stored = memory.texts(connection, _SCOPE)
    told = {channel: Memory(stored.get).recall(MemoryKey(channel, dict[str, Outage])) for channel in stored}
    return {channel: each for channel, each in told.items() if each}


def save(connection: Connection, channel: str, told: dict[str, Outage]) -> None:
    if told:
        memory.within(connection, _SCOPE).remember(MemoryKey(channel, dict[str, Outage]), told)
    else:
        memory.forget(connection, _SCOPE, channel)
