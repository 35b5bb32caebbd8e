"""The daily digest: when it is due, and the incidents, usual warnings and changes that it lists."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from itertools import chain
from typing import NamedTuple
from zoneinfo import ZoneInfo

from monitor.alerts.alert import Alert
from monitor.alerts.story import last_slot
from monitor.config.settings import Settings
from monitor.incidents.changes import ChangeNews, ToldChange, untold
from monitor.incidents.composing import shared
from monitor.incidents.figures import LATE_RULES
from monitor.incidents.incident import Incident, gravest_first
from monitor.incidents.notice import Notice, Trend, notice_of
from monitor.incidents.occurrences import WEEK, History
from monitor.incidents.routing import route
from monitor.model.severity import RANK
from monitor.rules.rule import Rule, RuleSet
from monitor.util import grouped
from monitor.util.clock import DAY, Timestamp


@dataclass(frozen=True)
class Cursor:
    """How far a channel's digests have got."""

    day: date | None = None  # of the last one, in the channel's zone; None for a new channel
    changes: Mapping[str, ToldChange] = field(default_factory=dict)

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


class Past(NamedTuple):
    """An incident, with its alerts and its instance's warnings of the last week."""

    incident: Incident
    alerts: Sequence[Alert]
    history: History


def digests_due(
    cursors: Mapping[str, Cursor],
    incidents_since: Callable[[Timestamp], Sequence[Past]],
    rules: RuleSet,
    settings: Settings,
    now: Timestamp,
    changes: Sequence[ChangeNews] = (),
) -> tuple[dict[str, Cursor], list[Notice]]:
    """Writes each channel's digest, if it is due. Returns the new cursors and the notices."""
    after, notices = dict(cursors), list[Notice]()
    for channel, due in times_due(settings, now).items():
        if (cursor := cursors.get(channel, Cursor())).is_behind(due.date()):
            after[channel] = Cursor(due.date())
            if cursor.day:  # a new channel starts empty
                since = datetime.combine(cursor.day, due.timetz()).timestamp()
                news, told = untold(changes, cursor.changes, now)
                after[channel] = Cursor(due.date(), told)
                changed = [each.alert for each in news]
                notices += _compose(channel, incidents_since(since), changed, since, rules, settings, now)
    return after, shared(notices)


def _compose(
    channel: str,
    past: Sequence[Past],
    changed: Sequence[Alert],
    since: Timestamp,
    rules: RuleSet,
    settings: Settings,
    now: Timestamp,
) -> Iterator[Notice]:
    """Writes a notice for each recipient who takes any of the incidents, usual warnings or changes."""
    takers = {
        id(alert): [
            to for name, to in route(alert, rules.get(alert.rule), settings.channels) if name == channel
        ]
        for alert in chain(changed, *(each.alerts for each in past))
    }
    for recipient in dict.fromkeys(to for own in takers.values() for to in own):
        usual, news = dict[object, tuple[Alert, Trend]](), []
        for incident, alerts, history in sorted(past, key=lambda each: each.incident.start):
            own = [alert for alert in gravest_first(alerts) if recipient in takers[id(alert)]]
            held = [
                a
                for a in own
                if a.is_held_as_usual and min(incident.usual_at or 0, last_slot(a, now)) >= since
            ]
            # Of each trouble, only the latest alert.
            usual |= {
                (a.fingerprint, a.blamed): (a, _trend(a, rules, history, now))
                for a in sorted(held, key=lambda a: a.id)
            }
            if (incident.news_at or 0) >= since and (told := [each for each in own if each not in held]):
                news.append((incident, next((each for each in told if each.is_matching), told[0])))
        news.sort(key=lambda pair: -RANK[pair[0].severity])
        taken = [alert for alert in changed if recipient in takers[id(alert)]]
        if alerts := [*(alert for alert, _ in usual.values()), *(alert for _, alert in news), *taken]:
            trends, listed = tuple(trend for _, trend in usual.values()), tuple(each for each, _ in news)
            notice = notice_of("digest", alerts, now, channel, [recipient])
            yield replace(notice, trends=trends, incidents=listed, by_incident=True)


def _trend(alert: Alert, rules: RuleSet, history: History, now: Timestamp) -> Trend:
    """Returns a warning's last occurrence, and its peak in each 24 hours of the last week."""
    own = [each for each in history.of(alert) if alert.blamed in each.culprits]
    if not own:
        return Trend()
    rule, last = rules.get(alert.rule) or Rule(name=alert.rule), own[-1]
    days = grouped(own, lambda each: max(now - each.end, 0) // DAY)
    daily = [rule.worst_of(each.peaks for each in days.get(ago, ())) for ago in reversed(range(WEEK))]
    # The worst delay does not depend on the moment at which a check came.
    first = (
        ["max_delay"]
        if alert.rule in LATE_RULES
        else [name for name in alert.watches if name in alert.grounds]
    )
    measure = next((name for name in (*first, *alert.watches) if last.peaks.get(name)), "")
    return Trend(
        measure=measure,
        peaks=tuple(day.get(measure) for day in daily),
        start=last.began or last.start,
        lasted=last.start - (last.began or last.start) + last.lasted,
    )
