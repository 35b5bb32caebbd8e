"""Makes incidents of the alerts that 0.1.0 and 0.2.0 stored, and carries over who was told of them."""

from base64 import b64decode
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from sqlalchemy import Connection, delete, select, update

from monitor.alerts.alert import Alert
from monitor.alerts.story import at_worst
from monitor.causes.cause import culprits_of
from monitor.incidents.figures import LATE_RULES, Delay, worst_wait
from monitor.incidents.grouping import group, members
from monitor.incidents.incident import Incident
from monitor.incidents.news import Told
from monitor.incidents.notice import Destination
from monitor.store import alerts, incidents, memory, outbox, tables
from monitor.store.codec import Codec
from monitor.util import grouped
from monitor.util.clock import Timestamp
from monitor.util.memory import skip_if_damaged


@dataclass(frozen=True)
class _Thread:
    key: str = ""
    notified_at: Timestamp | None = None
    joined: tuple[Destination, ...] = ()  # who knew of the trouble through another alert
    owed_end: tuple[Destination, ...] = ()
    causes: tuple[str, ...] = ()


@dataclass(frozen=True)
class _Delivery:
    """The keys of an alert's record that said who was told."""

    told: tuple[Destination, ...] = ()
    told_causes: tuple[str, ...] = ()
    notified_at: Timestamp | None = None
    thread: _Thread = field(default_factory=_Thread)


_DELIVERY = Codec(_Delivery, {})


def make_incidents(connection: Connection) -> None:
    stored = connection.execute(select(tables.alerts.c.id, tables.alerts.c.record)).all()
    old = {key: _DELIVERY.unpack(record, f"record of alert {key}") for key, record in stored}
    found = alerts.find(connection)[::-1]
    for alert in found:
        if delivery := old[alert.id]:
            causes = (*alert.diagnosis.causes, *at_worst(alert).diagnosis.causes)
            alerts.save(connection, replace(alert, culprits=frozenset(culprits_of(causes))))
            incidents.save_told(connection, alert.id, dict(_told(alert, delivery)))
        elif alert.state == "firing":
            incidents.save_told(connection, alert.id, dict.fromkeys(_sent_to(connection, alert), Told()))
    for own in grouped((each for each in found if each.fired_at), lambda alert: alert.instance).values():
        by_id = {alert.id: alert for alert in own}
        for incident in _replayed(own):
            keys = dict.fromkeys(each.thread.key for each in map(old.get, incident.alerts) if each)
            threads = tuple(filter(None, keys)) or incident.threads
            incidents.save(
                connection, _completed(replace(incident, threads=threads), members(incident, by_id))
            )
    _move_notices(connection)


def _completed(incident: Incident, own: Sequence[Alert]) -> Incident:
    """Adds what the checks would have recorded: the delay, without its count, and when it last matched."""

    def last(some: Iterable[Alert]) -> Timestamp | None:
        return max(
            (each.clearing_since or each.measured_at or each.started_at for each in some), default=None
        )

    late = [each for each in own if each.rule in LATE_RULES]
    if until := last(late):
        since, worst = min(each.active_at for each in late), max(worst_wait(each.at_peak) for each in late)
        incident = replace(incident, delay=Delay(since=since, until=until, worst=worst, late=0))
    return replace(
        incident,
        news_at=last(each for each in own if not each.is_held_as_usual),
        usual_at=last(each for each in own if each.is_held_as_usual),
    )


def _told(alert: Alert, old: _Delivery) -> Iterator[tuple[Destination, Told]]:
    thread, is_open = old.thread, alert.state != "resolved"
    told = Told(
        at=max(old.notified_at or 0, thread.notified_at or 0, alert.started_at),
        causes=frozenset((*old.told_causes, *thread.causes, *alert.cause_keys)),
        peaks=alert.at_peak,
    )
    yield from ((each, replace(told, is_usual=is_open)) for each in thread.owed_end)
    yield from ((each, told) for each in (*old.told, *thread.joined) if is_open)


def _sent_to(connection: Connection, alert: Alert) -> set[Destination]:
    """Returns who was told of an alert whose record is damaged."""
    attempts = outbox.attempts_of(connection, [alert.id])
    return {Destination(each.channel, each.recipient) for each in attempts if each.reason == "firing"}


def _replayed(fired: Sequence[Alert]) -> list[Incident]:
    """Groups one instance's alerts as the checks at which they fired, cleared and resolved would have."""
    starting = grouped(fired, lambda alert: alert.started_at)
    times = {
        time for each in fired for time in (each.started_at, each.clearing_since, each.resolved_at) if time
    }
    ids, present = count(1), list[Alert]()
    closed, going_on = list[Incident](), list[Incident]()
    for time in sorted(times):
        present += starting.get(time, ())
        after = group(going_on, [_as_of(time, each) for each in present], time, ids)
        closed += (each for each in after if each.state == "closed" and not each.merged_into)
        going_on = [replace(each, news_at=time) for each in after if each.state != "closed"]
        present = [each for each in present if (each.resolved_at or time + 1) > time]
    return sorted(closed + going_on, key=lambda incident: incident.start)


def _as_of(time: Timestamp, alert: Alert) -> Alert:
    """Returns the alert's state at that time. Its figures of then are not known."""
    alert = replace(at_worst(alert), measured_at=None)
    if alert.resolved_at and alert.resolved_at <= time:
        return alert
    cleared = alert.clearing_since if (alert.clearing_since or time + 1) <= time else None
    return replace(alert, state="firing", resolved_at=None, clearing_since=cleared)


def _move_notices(connection: Connection) -> None:
    """Drops who was told from the alerts that notices hold, and queues those that were set aside."""
    notices = tables.notices
    for number in connection.scalars(select(notices.c.number)).all():
        stored = connection.scalar(select(notices.c.record).filter_by(number=number))
        if notice := outbox.NOTICE.unpack(stored, f"notice number {number}"):
            connection.execute(
                update(notices).filter_by(number=number), {"record": outbox.NOTICE.pack(notice)}
            )
    aside = []
    for key, text in memory.texts(connection, "gathering").items():
        with skip_if_damaged(f"notice {key}", text):
            aside.append(outbox.NOTICE.unpack(b64decode(text), f"notice {key}"))
    outbox.enqueue(connection, sorted(filter(None, aside), key=lambda each: each.created_at))
    connection.execute(delete(tables.memory).filter_by(scope="gathering"))
