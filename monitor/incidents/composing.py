"""Packs the news that is owed into notices."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from uuid import uuid4

from monitor.alerts.alert import Alert
from monitor.alerts.story import at_worst
from monitor.config.settings import Settings
from monitor.incidents.notice import Notice, notice_of
from monitor.incidents.telling import Owed
from monitor.model.severity import RANK
from monitor.rules.rule import INSTANCE_UNREADABLE
from monitor.util import grouped
from monitor.util.clock import Timestamp

_FIRST = ("firing", "worse", "new_cause", "reminder", "eased", "usual", "resolved")
_APART = 3  # more incidents than this, with the same news at one check, share a notice


def compose(owed: Iterable[Owed], settings: Settings, now: Timestamp) -> list[Notice]:
    """Writes one instance's notices. Ends go last, so that a receiver sees no calm between two alerts."""
    ordered = sorted(owed, key=lambda each: (-RANK[each.alerts[0].severity], each.alerts[0].id))
    notices = [
        _notice(batch, settings, now)
        for own in grouped(ordered, lambda each: (each.destination, each.news.reason == "resolved")).values()
        for batch in _batches(own, settings)
    ]
    return shared(sorted(notices, key=lambda notice: notice.reason == "resolved"))


def _batches(owed: Sequence[Owed], settings: Settings) -> Iterator[Sequence[Owed]]:
    """Divides what one recipient is owed: by incident for people, and by size for machines."""
    name = owed[0].destination.channel
    if settings.tells_incidents(name):
        for alike in grouped(owed, lambda each: (each.news.reason, each.alerts[0].severity)).values():
            yield from [alike] if len(alike) > _APART else ([each] for each in alike)
    else:
        # A channel that only another replica knows gets the size that suits every kind.
        size = (settings.channels[name].alerts_per_notice or len(owed)) if name in settings.channels else 1
        yield from (owed[start : start + size] for start in range(0, len(owed), size))


def _notice(batch: Sequence[Owed], settings: Settings, now: Timestamp) -> Notice:
    name, recipient = batch[0].destination
    reason, why = min((each.news for each in batch), key=lambda news: _FIRST.index(news.reason))
    alerts = [alert for each in batch for alert in each.alerts]
    ongoing = [alert for alert in alerts if reason == "resolved" and alert.state == "firing"]
    if ongoing:
        alerts = [alert for alert in alerts if alert.state == "resolved"] or list(map(_as_ended, ongoing))
    if not settings.tells_incidents(name):
        alerts = [replace(alert, usual=None) for alert in alerts]
    is_for_people = name in settings.channels and settings.channels[name].for_people
    return replace(
        notice_of("firing" if reason == "worse" else reason, alerts, now, name, [recipient]),
        worse=reason == "worse",
        why=why if all(each.news.why == why for each in batch) else "",
        ongoing=tuple(ongoing),
        incidents=tuple({each.incident.id: each.incident for each in batch if is_for_people}.values()),
        by_incident=settings.tells_incidents(name),
    )


def _as_ended(alert: Alert) -> Alert:
    return replace(at_worst(alert), state="resolved", resolved_at=alert.clearing_since)


def shared(notices: Iterable[Notice]) -> list[Notice]:
    """Makes one notice of those that say the same to several recipients of a channel."""
    found: dict[object, Notice] = {}
    for notice in notices:
        alerts = [(alert.fingerprint, alert.id) for alert in (*notice.alerts, *notice.ongoing)]
        key = (notice.channel, notice.reason, notice.worse, notice.why, len(notice.incidents), *alerts)
        first = found.get(key)
        found[key] = replace(first, recipients=first.recipients + notice.recipients) if first else notice
    return list(found.values())


def gathered(notices: Iterable[Notice]) -> Iterator[Notice]:
    """Joins neighbouring notices that say of different instances that they cannot be read, or can again."""

    def kind(notice: Notice) -> object:
        is_only_that = all(alert.rule == INSTANCE_UNREADABLE for alert in notice.alerts)
        return (notice.recipients, notice.reason) if is_only_that else notice.id

    for _, (*others, last) in groupby(notices, kind):
        alerts = sorted(
            (alert for each in (*others, last) for alert in each.alerts), key=lambda a: a.instance
        )
        incidents = tuple(incident for each in (*others, last) for incident in each.incidents)
        # With a new id, in case one did arrive and only the record of that was lost.
        yield replace(last, id=uuid4().hex, alerts=tuple(alerts), incidents=incidents) if others else last
