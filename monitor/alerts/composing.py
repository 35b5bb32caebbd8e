"""Packs the news that is owed into notices."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from monitor.alerts.alert import Alert, Destination
from monitor.alerts.announcing import Announcement
from monitor.alerts.notice import News, Notice, Reason, notice_of
from monitor.config.channels import ChannelSettings
from monitor.config.settings import Settings
from monitor.model.severity import RANK
from monitor.rules.rule import INSTANCE_UNREADABLE
from monitor.util.clock import Timestamp

_FIRST: tuple[News, ...] = ("firing", "worse", "new_cause", "reminder", "resolved", "usual")
# What fires goes first, so that when one alert takes over from another the receiver sees no moment of calm.
_TURN = {"resolved": 1, "usual": 2}


def compose(
    announcements: Iterable[Announcement], channels: Mapping[str, ChannelSettings], now: Timestamp
) -> list[Notice]:
    """One instance's notices: for each channel one of what fires, one of what ended, one of what is usual."""
    owed: dict[tuple[int, Destination], list[tuple[Alert, News]]] = defaultdict(list)
    ongoing: dict[Destination, list[Alert]] = defaultdict(list)
    for each in sorted(announcements, key=lambda each: (-RANK[each.alert.severity], each.alert.id)):
        for destination, news in each.owed.items():
            owed[_TURN.get(news, 0), destination].append((each.alert, news))
        for destination in each.ongoing_for:
            ongoing[destination].append(each.alert)

    notices = []
    for (_, destination), items in sorted(owed.items(), key=lambda entry: entry[0][0]):
        channel = channels.get(destination.channel)
        # A channel that only another replica knows gets the size that suits every kind.
        size = (channel.alerts_per_notice or len(items)) if channel else 1
        for start in range(0, len(items), size):
            alerts, reasons = zip(*items[start : start + size], strict=True)
            first: News = min(reasons, key=_FIRST.index)
            if channel is None or not channel.for_people:
                alerts = tuple(replace(each, usual=None) for each in alerts)
            reason: Reason = "firing" if first == "worse" else first
            notice = notice_of(reason, alerts, now, destination.channel, [destination.recipient])
            still_open = tuple(ongoing[destination]) if first == "resolved" else ()
            notices.append(replace(notice, worse=first == "worse", ongoing=still_open))
    return shared(notices)


def shared(notices: Iterable[Notice]) -> list[Notice]:
    """Makes one notice of those that say the same to several recipients of a channel."""
    found: dict[object, Notice] = {}
    for notice in notices:
        alerts = [(alert.fingerprint, alert.id) for alert in (*notice.alerts, *notice.ongoing)]
        key = (notice.channel, notice.reason, notice.worse, *alerts)
        first = found.get(key)
        found[key] = replace(first, recipients=first.recipients + notice.recipients) if first else notice
    return list(found.values())


def is_worth_gathering(notice: Notice, settings: Settings) -> bool:
    """Whether it tells people only that an instance cannot be read, as other instances may be about to."""
    channel = settings.channels.get(notice.channel)
    if channel is None or not channel.for_people or len(channel.instances or settings.instances) < 2:
        return False
    return all(alert.rule == INSTANCE_UNREADABLE for alert in notice.alerts)


def gathered(notices: Sequence[Notice]) -> list[Notice]:
    """Joins like notices about different instances, and keeps each instance's news in its order."""
    merged: list[Notice] = []
    latest: dict[object, int] = {}  # the position of the last notice of each kind
    latest_about: dict[tuple[str, str], int] = {}
    for notice in notices:
        kind, about = (notice.channel, notice.recipients, notice.reason), (notice.channel, notice.instance)
        position = latest.get(kind, -1)
        if position > latest_about.get(about, -1):
            alerts = sorted(merged[position].alerts + notice.alerts, key=lambda alert: alert.instance)
            merged[position] = replace(merged[position], alerts=tuple(alerts), created_at=notice.created_at)
        else:
            position = latest[kind] = len(merged)
            merged.append(notice)
        latest_about[about] = position
    return merged
