"""The daily digest: when it is due, and the usual warnings that it lists for each recipient."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from monitor.alerts.alert import Alert
from monitor.alerts.composing import shared
from monitor.alerts.notice import Notice, Trend, notice_of
from monitor.alerts.occurrences import WEEK, Held, History
from monitor.alerts.routing import route
from monitor.alerts.usual import by_day
from monitor.config.settings import Settings
from monitor.rules.rule import Rule, RuleSet
from monitor.util.clock import Timestamp


@dataclass(frozen=True)
class Cursor:
    """How far a channel's digests have got."""

    day: date | None = None  # of the last one, in the channel's zone; None for a new channel
    listed: Mapping[str, Timestamp] = field(default_factory=dict)  # as `History.held` then stood

    def is_behind(self, day: date) -> bool:
        """Whether a digest is owed. A cursor far in the future came from a wrong clock, and is ignored."""
        return self.day is None or not timedelta(0) <= self.day - day <= timedelta(1)


def times_due(settings: Settings, now: Timestamp) -> dict[str, datetime]:
    """By channel, the latest time at which a digest was due."""
    return {
        name: last_due(now, settings.digest, settings.locale_of(name).zone)
        for name, channel in settings.channels.items()
        if channel.for_people and settings.digest is not None
    }


def last_due(now: Timestamp, at: time, zone: ZoneInfo) -> datetime:
    """Returns the latest due time. In a repeated hour it is the first; in a skipped one, an hour later."""
    today = datetime.combine(datetime.fromtimestamp(now, zone).date(), at, zone)
    return today if today.timestamp() <= now else today - timedelta(1)


def digests_due(
    cursors: Mapping[str, Cursor],
    histories: Sequence[History],
    find_alert: Callable[[int], Alert | None],
    rules: RuleSet,
    settings: Settings,
    now: Timestamp,
) -> tuple[dict[str, Cursor], list[Notice]]:
    """Writes each channel's digest, if it is due. Returns the new cursors and the notices."""
    after, notices = dict(cursors), []
    for channel, due in times_due(settings, now).items():
        if (cursor := cursors.get(channel, Cursor())).is_behind(due.date()):
            after[channel], held = _advance(cursor, histories, due)
            warnings = [(history, alert) for history, each in held if (alert := find_alert(each.alert_id))]
            notices += _compose(channel, warnings, rules, settings, now)
    return after, notices


def _advance(
    cursor: Cursor, histories: Iterable[History], due: datetime
) -> tuple[Cursor, list[tuple[History, Held]]]:
    """Returns the cursor after the digest of that time, and what it lists. A new channel starts empty."""
    held = {key: (history, each) for history in histories for key, each in history.held.items()}
    slots = {key: each.slot for key, (_, each) in held.items()}
    if cursor.day is None:
        return Cursor(due.date(), {key: slot for key, slot in slots.items() if slot < due.timestamp()}), []
    return Cursor(due.date(), slots), [held[key] for key in held if cursor.listed.get(key) != slots[key]]


def _compose(
    channel: str,
    warnings: Iterable[tuple[History, Alert]],
    rules: RuleSet,
    settings: Settings,
    now: Timestamp,
) -> list[Notice]:
    """One notice for each recipient to whom any of the warnings would have gone."""
    zone = settings.locale_of(channel).zone
    lists: dict[str, dict[int, tuple[Alert, Trend]]] = defaultdict(dict)
    for history, alert in sorted(warnings, key=lambda pair: (pair[1].instance, pair[1].rule, pair[1].id)):
        rule = rules.get(alert.rule)
        trend = _trend(alert, rule or Rule(name=alert.rule), history, zone)
        for destination in route(alert, rule, settings.channels):
            if destination.channel == channel:
                lists[destination.recipient][alert.id] = alert, trend
    notices = []
    for recipient, entries in lists.items():
        alerts, trends = zip(*entries.values(), strict=True)
        notices.append(replace(notice_of("digest", alerts, now, channel, [recipient]), trends=trends))
    return shared(notices)


def _trend(alert: Alert, rule: Rule, history: History, zone: ZoneInfo) -> Trend:
    """Returns a warning's week, by the measure that it fired on most days."""
    known = history.of(alert)
    own = [each for each in known if alert.resolved_at is None or each.start <= alert.resolved_at]
    if not own:
        return Trend()
    days = by_day(alert, [each for each in own if alert.blamed in each.culprits], own[-1].start, zone)
    daily = [rule.worst_of(each.peaks for each in days.get(ago, ())) for ago in reversed(range(WEEK))]
    names = sorted(alert.watches, key=lambda name: name not in alert.grounds)
    measure = next((name for name in names if daily[-1].get(name) is not None), "")
    return Trend(
        measure=measure,
        peaks=tuple(day.get(measure) for day in daily),
        start=min((each.start for each in days.get(0, ())), default=None),
        lasted=sum(each.lasted for each in days.get(0, ())),
    )
