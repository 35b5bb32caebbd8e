"""The daily digest: when it is due, and the incidents and usual warnings that it lists for each recipient."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from monitor.alerts.alert import Alert
from monitor.config.settings import Settings
from monitor.incidents.composing import shared
from monitor.incidents.incident import LATE_RULES, Incident, gravest_first
from monitor.incidents.notice import Notice, Trend, notice_of
from monitor.incidents.occurrences import WEEK, Held, History
from monitor.incidents.routing import route
from monitor.model.severity import RANK
from monitor.rules.rule import Rule, RuleSet
from monitor.util import grouped
from monitor.util.clock import DAY, Timestamp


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
    incidents_since: Callable[[Timestamp], Iterable[Incident]],
    rules: RuleSet,
    settings: Settings,
    now: Timestamp,
) -> tuple[dict[str, Cursor], list[Notice]]:
    """Writes each channel's digest, if it is due. Returns the new cursors and the notices."""
    after, notices = dict(cursors), []
    for channel, due in times_due(settings, now).items():
        if (cursor := cursors.get(channel, Cursor())).is_behind(due.date()):
            after[channel], held = _advance(cursor, histories, due)
            warnings = [
                (alert, _trend(alert, rules.get(alert.rule) or Rule(name=alert.rule), history, now))
                for history, each in held
                # One that became news before it ended is listed as an incident.
                if (alert := find_alert(each.alert_id)) and (alert.is_held_as_usual or not alert.resolved_at)
            ]
            news = (
                incidents_since(datetime.combine(cursor.day, due.timetz()).timestamp()) if cursor.day else ()
            )
            incidents = [(each, gravest_first(filter(None, map(find_alert, each.alerts)))) for each in news]
            notices += _compose(channel, warnings, incidents, rules, settings, now)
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
    warnings: Iterable[tuple[Alert, Trend]],
    incidents: Iterable[tuple[Incident, Sequence[Alert]]],
    rules: RuleSet,
    settings: Settings,
    now: Timestamp,
) -> list[Notice]:
    """Writes a notice for each recipient who takes any of the warnings or incidents."""

    def recipients(alert: Alert) -> list[str]:
        return [to for name, to in route(alert, rules.get(alert.rule), settings.channels) if name == channel]

    usual: dict[str, dict[int, tuple[Alert, Trend]]] = defaultdict(dict)
    for alert, trend in sorted(warnings, key=lambda pair: (pair[0].instance, pair[0].rule, pair[0].id)):
        for recipient in recipients(alert):
            usual[recipient][alert.id] = alert, trend
    listed: dict[str, dict[int, tuple[Incident, Alert]]] = defaultdict(dict)  # each with its gravest alert
    for incident, alerts in sorted(incidents, key=lambda pair: (-RANK[pair[0].severity], pair[0].start)):
        for alert in sorted(alerts, key=lambda alert: not alert.is_matching):
            for recipient in (each for each in recipients(alert) if alert.id not in usual[each]):
                listed[recipient].setdefault(incident.id, (incident, alert))
    notices = []
    for recipient in usual:
        entries, news = usual[recipient].values(), listed[recipient].values()
        alerts = [*(alert for alert, _ in entries), *(alert for _, alert in news)]
        notice = notice_of("digest", alerts, now, channel, [recipient])
        trends, own = tuple(trend for _, trend in entries), tuple(incident for incident, _ in news)
        notices.append(replace(notice, trends=trends, incidents=own, by_incident=True))
    return shared(notices)


def _trend(alert: Alert, rule: Rule, history: History, now: Timestamp) -> Trend:
    """Returns a warning's last occurrence, and its peak in each 24 hours of the last week."""
    own = [each for each in history.of(alert) if alert.blamed in each.culprits]
    if not own:
        return Trend()
    days = grouped(own, lambda each: max(now - each.end, 0) // DAY)
    daily = [rule.worst_of(each.peaks for each in days.get(ago, ())) for ago in reversed(range(WEEK))]
    # The worst delay does not depend on the moment at which a check came.
    names = ["max_delay"] * (alert.rule in LATE_RULES) + sorted(
        alert.watches, key=lambda n: n not in alert.grounds
    )
    measure = next((name for name in names if own[-1].peaks.get(name)), "")
    last = own[-1]
    return Trend(
        measure=measure,
        peaks=tuple(day.get(measure) for day in daily),
        start=last.began or last.start,
        lasted=last.start - (last.began or last.start) + last.lasted,
    )
