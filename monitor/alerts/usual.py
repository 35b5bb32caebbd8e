"""Decides which warnings are usual, and when a usual one is news again."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from statistics import median_high, median_low
from zoneinfo import ZoneInfo

from monitor.alerts.alert import Alert, Usual
from monitor.alerts.occurrences import OVER_THE_WINDOW, USUAL_FROM, WEEK, History, Occurrence, continues
from monitor.alerts.troubles import troubles_of
from monitor.causes.cause import culprits_of
from monitor.model.measures import MEASURES, Values, format_value, unit_of
from monitor.model.message import Part, duration, message
from monitor.rules.rule import Rule
from monitor.util.clock import DAY, Seconds, Timestamp
from monitor.util.locale import N_

THE_RULE = N_(
    "A warning is usual when it fired with the same culprit on at least 3 of the last 7 days (for a queue, "
    "at about the same time of day). It is then left for the daily digest, unless it is twice as bad or as "
    "long as usual, or has another culprit. A critical alert is never usual."
)
_BEYOND_CHANCE = 1.5  # times the usual peak, for a single check to count as worse
_SETTLES_AFTER = 2 * 3600  # back within its usual bounds, before a warning waits for the digest again


@dataclass(frozen=True)
class _Baseline:
    """The median day, so that one bad day makes nothing usual."""

    days: int
    lasts: Seconds
    peaks: Values
    level: Values


@dataclass(frozen=True)
class Assessor:
    """Compares the warnings of one check with their history, and adds the check to it."""

    history: History
    rules: Mapping[str, Rule]
    slot: Timestamp
    interval: Seconds
    zone: ZoneInfo

    def assess(self, alerts: Sequence[Alert]) -> list[Alert]:
        """The alerts, each with its `usual`."""
        self.history.forget_old(self.slot)
        pairs = list(zip(alerts, troubles_of(alerts), strict=True))
        critical = {key: each for each, key in pairs if (each.state, each.severity) == ("firing", "critical")}
        return [replace(alert, usual=self._usual(alert, critical.get(key))) for alert, key in pairs]

    def _usual(self, alert: Alert, critical: Alert | None) -> Usual | None:
        """`critical` is an alert of the same trouble."""
        rule = self.rules.get(alert.rule)
        if alert.state == "resolved":
            return alert.usual or (self._usual_from_tomorrow(alert, rule) if rule else None)
        if rule is None or not may_be_usual(alert, rule):
            return None
        if alert.clearing_since is not None:
            return alert.usual and self._within_bounds(alert.usual)

        before = [
            each.latest for each in self.history.of(alert)[-1:] if each.end == self.slot - self.interval
        ]
        self.history.record(alert, rule, self.slot, self.interval)
        *earlier, current = self.history.of(alert)
        # A cause often shows only at the second check.
        unnamed = not alert.blamed and current.checks == 1
        alike = [each for each in earlier if unnamed or alert.all_blamed <= each.culprits]
        own = self._baseline(alert, rule, alike, current.start)
        baseline = own or self._baseline(alert, rule, earlier, current.start)
        if baseline is None:
            return None

        if own is None:
            departure = _another_culprit(alert, earlier)
        elif critical:
            departure = message("Not as usual: %(rule)s is firing too.", rule=critical.rule)
        else:
            departure = _worse(alert, rule, baseline, *before) or self._longer(alert, baseline)
        text = _describe(alert, baseline)
        if departure:
            return Usual(state="departed", days=baseline.days, text=text, departure=departure)
        usual = alert.usual or Usual(state="held", days=baseline.days, text=text)
        return self._within_bounds(replace(usual, days=baseline.days, text=text))

    def _within_bounds(self, usual: Usual) -> Usual:
        if usual.state == "held":
            return usual
        since = min(usual.back_since or self.slot, self.slot)
        return replace(
            usual, state="held" if self.slot - since >= _SETTLES_AFTER else "back", back_since=since
        )

    def _longer(self, alert: Alert, baseline: _Baseline) -> str:
        # With the day before, or an alert that never ends would look usual again each time a day begins.
        own = [each for each in self.history.of(alert)[-2:] if continues(each, alert, self.interval)]
        if max(each.lasted for each in own) - self.interval < 2 * baseline.lasts:
            return ""
        return message(
            "Not as usual: it has lasted at least twice its usual %(usual)s.",
            usual=duration(baseline.lasts),
        )

    def _usual_from_tomorrow(self, alert: Alert, rule: Rule) -> Usual | None:
        """Set on the one alert that completes the three days, whose last notice then says so."""
        alike = [each for each in self.history.of(alert) if alert.blamed in each.culprits]
        if not alike or alert.resolution or not may_be_usual(alert, rule):
            return None
        tomorrow = alike[-1].start + DAY
        baseline = self._baseline(alert, rule, alike, tomorrow)
        if baseline is None or self._baseline(alert, rule, alike[:-1], tomorrow):
            return None
        return Usual(state="from_tomorrow", days=baseline.days, text=_describe(alert, baseline))

    def _baseline(
        self, alert: Alert, rule: Rule, earlier: Iterable[Occurrence], time: Timestamp
    ) -> _Baseline | None:
        days = [own for ago, own in by_day(alert, earlier, time, self.zone).items() if 1 <= ago <= WEEK]
        if len(days) < USUAL_FROM:
            return None
        return _Baseline(
            days=len(days),
            lasts=median_low(sum(each.lasted for each in day) for day in days),
            peaks=_median_day(days, lambda each: each.peaks, rule),
            level=_median_day(days, lambda each: each.level, rule),
        )


def may_be_usual(alert: Alert, rule: Rule | None) -> bool:
    return rule is not None and rule.digest and alert.severity != "critical" and alert.state != "pending"


def by_day(
    alert: Alert, occurrences: Iterable[Occurrence], time: Timestamp, zone: ZoneInfo
) -> dict[int, list[Occurrence]]:
    """By how many days before `time` they were. Unless the alert names an event, only those at that hour."""
    days = defaultdict(list)
    for each in occurrences:
        if "event" in alert.labels:
            then, now = (datetime.fromtimestamp(moment, zone).date() for moment in (each.start, time))
            days[(now - then).days].append(each)
        elif (ago := each.days_before(time)) is not None:
            days[ago].append(each)
    return days


def worse_than(bounds: Values, alert: Alert, rule: Rule, factor: float = 2) -> list[str]:
    """The measures that the alert fires on and that are at least `factor` times as bad as `bounds`."""
    # The age of a claim doubles by itself, with nothing getting worse.
    names = [name for name in alert.watches if name in alert.grounds and name != "oldest_claim"]
    if any(OVER_THE_WINDOW.get(name) == "max_delay" for name in alert.watches):
        names.append("max_delay")
    found = []
    for name in names:
        value, bound = alert.values.get(name), _bound(name, rule, bounds)
        if name == "errors" and value and (created := alert.values.get("created")):
            # A queue that catches up does several windows' failures in one.
            value *= min(1, created / (alert.values.get("finished") or created))
        if value is not None and bound is not None:
            low, high = (value, bound) if name in rule.falling else (bound, value)
            if high > low and high >= factor * low:
                found.append(name)
    return found


def _bound(name: str, rule: Rule, bounds: Values) -> float | None:
    bound, wider = bounds.get(name), bounds.get(OVER_THE_WINDOW.get(name, name))
    return bound if bound is None or wider is None or name in rule.falling else max(bound, wider)


def _median_day(
    days: Sequence[Sequence[Occurrence]], figures: Callable[[Occurrence], Values], rule: Rule
) -> dict[str, float]:
    daily = [rule.worst_of(map(figures, day)) for day in days]
    return {
        name: (median_high if name in rule.falling else median_low)(day[name] for day in daily if name in day)
        for name in set().union(*daily)
    }


def _worse(alert: Alert, rule: Rule, baseline: _Baseline, before: Values | None = None) -> str:
    """Says what is twice as bad as usual: at this check and the one `before`, or well past the usual peak."""
    is_confirmed = (
        (alert.usual is not None and alert.usual.state != "held")
        or worse_than(baseline.level, replace(alert, values=before or {}), rule)
        or worse_than(baseline.peaks, alert, rule, _BEYOND_CHANCE)
    )
    for name in worse_than(baseline.level, alert, rule) if is_confirmed else ():
        return message(
            "Worse than usual. %(measure)s: %(value)s, against a usual %(usual)s.",
            measure=message(MEASURES[name].title) if name in MEASURES else name,
            value=_figure(name, alert.values[name]),
            usual=_figure(name, _bound(name, rule, baseline.level)),
        )
    return ""


def _figure(name: str, value: float | None) -> Part:
    return duration(value) if unit_of(name) == "seconds" and value is not None else format_value(name, value)


def _another_culprit(alert: Alert, earlier: Sequence[Occurrence]) -> str:
    if culprits := culprits_of(alert.diagnosis.causes):
        rarest = min(culprits, key=lambda name: sum(name in each.culprits for each in earlier))
        return message("Not as usual: %(event)s is to blame this time.", event=rarest)
    return message("Not as usual: the usual culprit is not to blame.")


def _describe(alert: Alert, baseline: _Baseline) -> str:
    if "event" in alert.labels:
        return message("It fired on %(days)s of the last 7 days.", days=baseline.days)
    return message("It fired at about this time on %(days)s of the last 7 days.", days=baseline.days)
