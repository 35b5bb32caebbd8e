"""Lasting changes as the digest tells them: in a sentence each, and once."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from monitor.alerts.alert import Alert, firing_alert
from monitor.causes.changes import ChangeKind, EventChange
from monitor.model.message import duration, joined, message, timestamp
from monitor.util.clock import DAY, Seconds, Timestamp
from monitor.util.locale import N_

CHANGE = "lasting change"  # in the place of a rule's name

_REMEMBERED: Seconds = 14 * DAY  # by then the baseline holds the new level, on every day of the week
_LEAST_EFFECT: Seconds = 60
_LEAST_EVENTS = 1000  # a day, as is the effect; on an idle queue a large share can be nothing
_SENTENCES: Mapping[ChangeKind, str] = {
    "slower": N_("%(event)s is slower: a run takes %(mean)s, against %(usual_mean)s before."),
    "faster": N_("%(event)s is faster: a run takes %(mean)s, against %(usual_mean)s before."),
    "more": N_("%(event)s comes more often: %(count)s a day, against %(usual_count)s before."),
    "fewer": N_("%(event)s comes less often: %(count)s a day, against %(usual_count)s before."),
    "new": N_("%(event)s is new, at %(count)s a day."),
    "gone": N_("%(event)s has stopped, from %(usual_count)s a day."),
}
_MOVED = N_("%(event)s has moved to queue %(queue)s, at %(count)s a day.")


class ToldChange(NamedTuple):
    at: Timestamp
    is_rise: bool
    mean: Seconds  # if the processing time changed; else 0


class ChangeNews(NamedTuple):
    """A change, with an alert that stands for it in routing and in the notice, and has no record."""

    change: EventChange
    alert: Alert

    @property
    def key(self) -> str:
        change = self.change
        return f"{self.alert.instance} {change.queue} {change.event} {change.is_of_duration}"

    def as_told(self, now: Timestamp) -> ToldChange:
        change = self.change
        return ToldChange(now, change.is_rise, (change.is_of_duration and change.after.avg_duration) or 0)


def news_of(instance: str, changes: Sequence[EventChange], now: Timestamp) -> list[ChangeNews]:
    """Keeps the changes that are large enough for the digest. A move to another queue is one change."""
    gone, new = ({each.event for each in changes if each.kind == kind} for kind in ("gone", "new"))
    news = []
    for each in changes:
        has_moved = each.kind in ("gone", "new") and each.event in gone & new
        is_large = abs(each.effect) >= _LEAST_EFFECT or abs(each.more_a_day) >= _LEAST_EVENTS
        if is_large and not (has_moved and each.kind == "gone"):
            sentence = _MOVED if has_moved else _SENTENCES[each.kind]
            news.append(ChangeNews(each, _as_alert(instance, each, sentence, now)))
    return news


def _as_alert(instance: str, change: EventChange, sentence: str, now: Timestamp) -> Alert:
    before, after, began = change.before, change.after, change.began or now
    what = message(
        sentence,
        event=change.event,
        queue=change.queue,
        mean=duration(after.avg_duration or 0),
        usual_mean=duration(before.avg_duration or 0),
        count=round(24 * (after.per_hour or 0)),
        usual_count=round(24 * (before.per_hour or 0)),
    )
    effect = message(
        N_("Since about %(time)s, that is %(effect)s more processing a day.")
        if change.effect >= 0
        else N_("Since about %(time)s, that is %(effect)s less processing a day."),
        time=timestamp(began),
        effect=duration(abs(change.effect)),
    )
    labels = {"queue": change.queue, "event": change.event, "kind": change.kind}
    alert = firing_alert(instance, CHANGE, "warning", now, joined([what, effect]), **labels)
    return replace(alert, active_at=began, watches=("busy_time",))


def untold(
    found: Iterable[ChangeNews], told: Mapping[str, ToldChange], now: Timestamp
) -> tuple[list[ChangeNews], dict[str, ToldChange]]:
    """Returns the changes that a channel has not heard of, and all that it then has heard."""

    def is_news(new: ToldChange, old: ToldChange | None) -> bool:
        return not (old and old.is_rise == new.is_rise and old.mean / 2 <= new.mean <= old.mean * 2)

    kept = {key: each for key, each in told.items() if abs(now - each.at) < _REMEMBERED}
    news = [each for each in found if is_news(each.as_told(now), kept.get(each.key))]
    return news, kept | {each.key: each.as_told(now) for each in news}
