"""Notices, their delivery to each recipient, and every attempt."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from sqlalchemy import Connection, Integer, cast, delete, func, insert, literal, select, update

from monitor.alerts.alert import Alert
from monitor.incidents.notice import Destination, Notice, Offer
from monitor.model.severity import Severity
from monitor.store.alerts import IS_OPEN, find
from monitor.store.codec import Codec, pack_text, unpack_text
from monitor.store.database import insert_row
from monitor.store.tables import alerts, attempts, deliveries, notice_alerts, notices
from monitor.util.clock import Timestamp

# Only after "failed" is there another attempt.
Outcome: TypeAlias = Literal["sent", "failed", "refused", "expired", "dropped"]

NOTICE = Codec(
    Notice,
    {
        Notice: "id channel instance reason created_at alerts recipients worse why incidents "
        "by_incident ongoing trends"
    },
)
_WAITING = deliveries.c.state == "waiting"
_DETAIL = "result of a delivery"
_UNREPORTED = deliveries.c.state == "unreported"  # given up, and the other channels have yet to hear of it
_OF_ALERTS = deliveries.join(notices).join(notice_alerts)
_STATE_AFTER = {"sent": "sent", "failed": "waiting", "refused": "unreported", "expired": "unreported"}


@dataclass(frozen=True)
class Delivery:
    """A notice that one recipient has yet to get."""

    notice: int
    recipient: str
    tries: int
    due_at: Timestamp
    severity: Severity | None  # of one of its alerts, as is `rule`; None if that has no record
    rule: str | None
    fingerprints: set[str] = field(default_factory=set)
    incidents: set[int] = field(default_factory=set)


class Attempt(NamedTuple):
    notice_id: str
    reason: str
    channel: str
    recipient: str
    at: Timestamp
    outcome: Outcome | Literal["waiting"]  # waiting: the next attempt, which is due at `at`
    detail: str
    why: str  # the particulars of the reason


class LostNotice(NamedTuple):
    notice: Notice
    recipient: str
    detail: str


class Backlog(NamedTuple):
    notices: int
    oldest: Timestamp


def enqueue(connection: Connection, owed: Iterable[Notice]) -> None:
    for notice in owed:
        columns = {
            "id": notice.id,
            "channel": notice.channel,
            "reason": notice.reason,
            "created_at": notice.created_at,
            "record": NOTICE.pack(notice),
            "why": pack_text(notice.why),
        }
        number = insert_row(connection, notices, columns)
        fingerprints = {alert.id: alert.fingerprint for alert in notice.alerts}  # several may have no record
        connection.execute(
            insert(notice_alerts).values(notice=number),
            [{"alert_id": key, "fingerprint": each} for key, each in fingerprints.items()],
        )
        connection.execute(
            insert(deliveries).values(notice=number, state="waiting", tries=0, due_at=notice.created_at),
            [{"recipient": recipient} for recipient in notice.recipients],
        )


def load(connection: Connection, number: int) -> Notice:
    """Unpacks a notice. A damaged one tells the present state of its alerts, and may be left with none."""
    row = connection.execute(select(notices).filter_by(number=number)).one()
    if notice := NOTICE.unpack(row.record, f"notice {row.id}"):
        return notice
    ids = select(notice_alerts.c.alert_id).filter_by(notice=number)
    found = [] if row.reason == "digest" else find(connection, alerts.c.id.in_(ids))
    firing = [alert for alert in found if alert.state == "firing"]
    return Notice(
        id=row.id,
        channel=row.channel,
        instance=found[0].instance if found else "",
        reason="firing" if firing else "resolved",
        created_at=row.created_at,
        alerts=tuple(firing or found),
    )


def channels_with_work(connection: Connection) -> set[str]:
    return set(connection.scalars(select(notices.c.channel).join(deliveries).where(_WAITING | _UNREPORTED)))


def waiting(connection: Connection, channel: str) -> list[Delivery]:
    """The channel's waiting deliveries, in the order in which they were written."""
    columns = (deliveries.c.notice, deliveries.c.recipient, deliveries.c.tries, deliveries.c.due_at)
    about = (alerts.c.severity, alerts.c.rule, alerts.c.incident_id, notice_alerts.c.fingerprint)
    chosen = select(*columns, *about, notices.c.reason).select_from(
        _OF_ALERTS.outerjoin(alerts, alerts.c.id == notice_alerts.c.alert_id)
    )
    found: dict[tuple[int, str], Delivery] = {}
    for row in connection.execute(
        chosen.where(_WAITING, notices.c.channel == channel).order_by(notices.c.number)
    ):
        delivery = found.setdefault((row.notice, row.recipient), Delivery(*row[:6]))
        if row.reason != "digest":  # it only sums up, so news need not stay behind it
            delivery.fingerprints.add(row.fingerprint)
            delivery.incidents.update(filter(None, [row.incident_id]))
    return list(found.values())


def undelivered(connection: Connection) -> set[tuple[Destination, int]]:
    """Who is still waiting for news of which alert."""
    chosen = select(notices.c.channel, deliveries.c.recipient, notice_alerts.c.alert_id)
    rows = connection.execute(chosen.select_from(_OF_ALERTS).where(_WAITING))
    return {(Destination(channel, recipient), alert_id) for channel, recipient, alert_id in rows}


def offers(connection: Connection, instance: str) -> dict[int, list[Offer]]:
    """What became of each firing notice, by the id of each open alert."""
    still_open = select(alerts.c.id).where(alerts.c.instance == instance, IS_OPEN)
    chosen = select(notice_alerts.c.alert_id, notices.c.channel, deliveries).select_from(_OF_ALERTS)
    found = defaultdict(list)
    for row in connection.execute(
        chosen.where(notice_alerts.c.alert_id.in_(still_open), notices.c.reason == "firing", ~_WAITING)
    ):
        destination = Destination(row.channel, row.recipient)
        found[row.alert_id].append(Offer(destination, row.target, taken=row.state == "sent"))
    return dict(found)


def count_attempts(connection: Connection, channel: str, since: Timestamp, until: Timestamp) -> int:
    chosen = select(func.count()).join_from(notices, attempts).where(notices.c.channel == channel)
    return connection.execute(chosen.where(attempts.c.at > since, attempts.c.at <= until)).scalar_one()


def hours_with_attempts(connection: Connection, channel: str, since: Timestamp) -> int:
    """In how many different hours the channel was tried. However far the clock jumps, that adds only one."""
    hour = cast(attempts.c.at / 3600, Integer)
    chosen = select(func.count(hour.distinct())).join_from(notices, attempts)
    return connection.execute(chosen.where(notices.c.channel == channel, attempts.c.at >= since)).scalar_one()


def is_outdated(connection: Connection, number: int) -> bool:
    """Whether every alert of the notice has resolved since."""
    of_notice = notice_alerts.join(alerts, alerts.c.id == notice_alerts.c.alert_id)
    still_open = select(alerts.c.id).select_from(of_notice).where(IS_OPEN)
    return connection.scalar(still_open.where(notice_alerts.c.notice == number).limit(1)) is None


def record(
    connection: Connection,
    delivery: Delivery,
    outcome: Outcome,
    detail: str,
    now: Timestamp,
    retry_at: Timestamp | None = None,
    target: str = "",
) -> None:
    key = {"notice": delivery.notice, "recipient": delivery.recipient}
    connection.execute(insert(attempts), {**key, "at": now, "outcome": outcome, "detail": pack_text(detail)})
    changes = {
        "state": _STATE_AFTER.get(outcome, outcome),
        "tries": delivery.tries + 1,
        "due_at": retry_at or now,
        "target": target,
    }
    connection.execute(update(deliveries).filter_by(**key).values(changes))


def last_detail(connection: Connection, number: int, recipient: str) -> str:
    chosen = select(attempts.c.detail).filter_by(notice=number, recipient=recipient)
    return unpack_text(str(connection.scalar(chosen.order_by(attempts.c.id.desc()).limit(1))), _DETAIL)


def has_losses(connection: Connection, channel: str) -> bool:
    chosen = select(notices.c.number).join(deliveries).where(_UNREPORTED, notices.c.channel == channel)
    return connection.scalar(chosen.limit(1)) is not None


def take_losses(connection: Connection, channel: str) -> list[LostNotice]:
    """What the channel gave up on since the last call. Report them in the same transaction.

    A recipient's loss of an alert's news is taken once, and not again for each reminder and the end.
    """
    chosen = select(deliveries.c.notice, deliveries.c.recipient).join(notices)
    unreported = connection.execute(chosen.where(_UNREPORTED, notices.c.channel == channel)).all()
    if not unreported:
        return []
    lost = select(deliveries.c.recipient, notice_alerts.c.alert_id).select_from(_OF_ALERTS)
    rows = connection.execute(lost.where(deliveries.c.state == "lost", notices.c.channel == channel))
    reported = {(recipient, alert_id) for recipient, alert_id in rows}
    losses = []
    for number, recipient in unreported:
        key = {"notice": number, "recipient": recipient}
        notice = load(connection, number)
        if any((recipient, alert.id) not in reported for alert in notice.alerts):
            losses.append(LostNotice(notice, recipient, last_detail(connection, number, recipient)))
        connection.execute(update(deliveries).filter_by(**key).values(state="lost"))
    return losses


def backlogs(connection: Connection) -> dict[str, Backlog]:
    """The notices that wait, by channel."""
    chosen = select(
        notices.c.channel, func.count(notices.c.number.distinct()), func.min(notices.c.created_at)
    )
    rows = connection.execute(chosen.join(deliveries).where(_WAITING).group_by(notices.c.channel))
    return {channel: Backlog(count, oldest) for channel, count, oldest in rows}


def attempts_of(connection: Connection, alert_ids: Collection[int]) -> list[Attempt]:
    """Every attempt to deliver news of these alerts, and those to come, notice by notice."""
    about = (notices.c.number, notices.c.why, notices.c.id, notices.c.reason, notices.c.channel)
    of_alerts = notices.c.number.in_(
        select(notice_alerts.c.notice).where(notice_alerts.c.alert_id.in_(alert_ids))
    )
    made = select(*about, attempts.c.recipient, attempts.c.at, attempts.c.outcome, attempts.c.detail)
    to_come = select(*about, deliveries.c.recipient, deliveries.c.due_at, deliveries.c.state, literal(""))
    rows = [
        *connection.execute(made.join_from(notices, attempts).where(of_alerts).order_by(attempts.c.id)),
        *connection.execute(to_come.join_from(notices, deliveries).where(of_alerts, _WAITING)),
    ]
    return [
        Attempt._make(
            (
                *row[2:-1],
                unpack_text(row[-1], _DETAIL),
                unpack_text(row.why or "", f"reason for notice {row.id}"),
            )
        )
        for row in sorted(rows, key=lambda row: row.number)
    ]


def ends_sent(connection: Connection, channel: str, since: Timestamp) -> list[Alert]:
    """Returns the alerts that resolved since then, and whose end the channel was sent."""
    told = select(notice_alerts.c.alert_id).join(notices).where(notices.c.channel == channel)
    return find(
        connection, alerts.c.resolved_at >= since, alerts.c.id.in_(told.where(notices.c.reason == "resolved"))
    )


def withdraw(connection: Connection, numbers: Collection[int]) -> None:
    """Deletes notices that were never tried. Write those that replace them in the same transaction."""
    connection.execute(delete(notices).where(notices.c.number.in_(numbers)))
