"""Decides which warnings are usual, and when a usual one is news again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from monitor.alerts.alert import Alert, Usual
from monitor.causes.cause import culprits_of
from monitor.incidents.grouping import members
from monitor.incidents.incident import Incident
from monitor.incidents.news import twice_as_bad
from monitor.incidents.occurrences import WEEK, History, Occurrence, with_check
from monitor.model.measures import Values
from monitor.model.message import duration, message
from monitor.rules.rule import Rule
from monitor.util.clock import DAY, HOUR, Seconds, Timestamp
from monitor.util.locale import N_

THE_RULE = N_(
    "A warning is usual if the same trouble occurred twice in the last 24 hours, or at about this time on 3 "
    "of the last 7 days. It then waits for the daily digest, unless it is twice as bad or as long."
)
_ABOUT = 90 * 60  # either side of the time of day; more than the hour by which daylight saving shifts a job
_SETTLES_AFTER = 2 * HOUR  # back within its bounds, before a warning waits for the digest again


class _Repeats(NamedTuple):
    """The earlier occurrences that make a warning usual."""

    occurrences: list[Occurrence]
    needed: int
    days: int
    text: str


@dataclass(frozen=True)
class Assessor:
    """Compares the warnings of one check with their history, and adds the check to it."""

    history: History
    rules: Mapping[str, Rule]
    slot: Timestamp
    interval: Seconds

    def assess(self, incidents: Sequence[Incident], alerts: Sequence[Alert]) -> list[Alert]:
        """Returns the alerts, each with its `usual`."""
        by_id = {alert.id: alert for alert in alerts}
        for incident in incidents:
            own = members(incident, by_id)
            critical = next((a for a in own if (a.state, a.severity) == ("firing", "critical")), None)
            by_id |= {alert.id: replace(alert, usual=self._usual(alert, incident, critical)) for alert in own}
        return list(by_id.values())

    def _usual(self, alert: Alert, incident: Incident, critical: Alert | None) -> Usual | None:
        rule = self.rules.get(alert.rule)
        if rule is None or not may_be_usual(alert, rule):
            return None
        if alert.state == "resolved":
            return alert.usual or self._usual_next_time(alert)
        if not alert.is_matching:
            return alert.usual and self._within_bounds(alert.usual)

        since = max(alert.started_at, incident.opened_at)
        known = with_check(self.history.of(alert), alert, rule, since, self.slot, self.interval)
        self.history.occurrences[alert.fingerprint] = known
        *earlier, current = known
        # A cause often shows a check later, so until then any usual trouble may be this one.
        any_usual = _any_repeats(earlier, current.start)
        is_unnamed = not alert.blamed and current.start == self.slot
        alike = [each for each in earlier if alert.all_blamed <= each.culprits]
        if repeats := any_usual if is_unnamed else _repeats(alike, current.start):
            bounds = _bounds(repeats, rule)
            departure = self._doubled(alert, rule, bounds, known)
            known[-1] = replace(current, bounds=bounds, has_doubled=current.has_doubled or bool(departure))
        elif repeats := any_usual:
            departure = _another_culprit(alert, earlier)
        else:
            return None
        if critical and not departure:
            departure = message("Not as usual: %(rule)s is firing too.", rule=critical.rule)
        if departure:
            return Usual(state="departed", days=repeats.days, text=repeats.text, departure=departure)
        usual = alert.usual or Usual(state="held", days=0, text="")
        # What is within raised bounds has become usual, and is not back to how it was.
        is_back = not twice_as_bad(alert, rule, repeats.occurrences[-1].bounds)
        departure = usual.departure if is_back else ""
        return self._within_bounds(replace(usual, days=repeats.days, text=repeats.text, departure=departure))

    def _doubled(self, alert: Alert, rule: Rule, bounds: Values, known: Sequence[Occurrence]) -> str:
        if figures := twice_as_bad(alert, rule, bounds):
            return message("Worse than usual. %(measure)s: %(value)s, against a usual %(usual)s.", **figures)
        # With the day before, or an alert that never ends would look usual again each time a day begins.
        lasted, usual = max(e.lasted for e in known[-2 if known[-1].began else -1 :]), bounds["lasted"] or 0
        if lasted - self.interval >= 2 * usual:
            text = N_("Not as usual: it has lasted at least twice its usual %(usual)s.")
            return message(text, usual=duration(usual))
        return ""

    def _within_bounds(self, usual: Usual) -> Usual:
        if usual.state == "held":
            return usual
        since = min(usual.back_since or self.slot, self.slot)
        is_settled = self.slot - since >= _SETTLES_AFTER
        return replace(usual, state="held" if is_settled else "back", back_since=since)

    def _usual_next_time(self, alert: Alert) -> Usual | None:
        """Marks the alert that makes its trouble usual, so that its last notice says so."""
        alike = [each for each in self.history.of(alert) if alert.blamed in each.culprits]
        if not alike or alert.resolution:
            return None
        repeats = _repeats(alike, self.slot) or _repeats(alike, alike[-1].start + DAY)
        return repeats and Usual(state="from_tomorrow", days=repeats.days, text=repeats.text)


def may_be_usual(alert: Alert, rule: Rule | None) -> bool:
    return rule is not None and rule.digest and alert.severity != "critical" and alert.state != "pending"


def _any_repeats(earlier: Sequence[Occurrence], time: Timestamp) -> _Repeats | None:
    names = sorted({name for each in earlier for name in each.culprits})
    return next(filter(None, (_repeats([e for e in earlier if n in e.culprits], time) for n in names)), None)


def _repeats(earlier: Sequence[Occurrence], time: Timestamp) -> _Repeats | None:
    # The days of one long alert are one occurrence here.
    recent = [each for each in earlier if time - each.end < DAY]
    if (count := len({each.began or each.start for each in recent})) >= 2:
        return _Repeats(
            recent, 2, 1, message("It occurred %(count)s times in the last 24 hours.", count=count)
        )
    ago = {each.start: (time - each.start + _ABOUT) // DAY for each in earlier}
    daily = [e for e in earlier if 1 <= ago[e.start] <= WEEK and time - ago[e.start] * DAY <= e.end + _ABOUT]
    if (days := len({ago[each.start] for each in daily})) >= 3:
        text = message("It fired at about this time on %(days)s of the last 7 days.", days=days)
        return _Repeats(daily, 3, days, text)
    return None


def _bounds(repeats: _Repeats, rule: Rule) -> Values:
    """Returns the worst level that had repeated often enough to be usual. It is fixed until it doubles."""
    last = repeats.occurrences[-1]
    if last.bounds and not last.has_doubled:
        return last.bounds
    levels = [{**each.peaks, "lasted": each.lasted} for each in repeats.occurrences]
    bounds = {}
    for name in set().union(*levels):
        values = [each.get(name) or 0 for each in levels]
        often = sorted(values, reverse=name not in rule.falling)[repeats.needed - 1]
        # Slow growth sets the next bound. One bad night does not.
        bounds[name] = values[-1] if last.has_doubled and often < values[-1] < 2 * often else often
    return rule.worst_of([last.bounds, bounds])


def _another_culprit(alert: Alert, earlier: Sequence[Occurrence]) -> str:
    if culprits := culprits_of(alert.diagnosis.causes):
        rarest = min(culprits, key=lambda name: sum(name in each.culprits for each in earlier))
        return message("Not as usual: %(event)s is to blame this time.", event=rarest)
    return message("Not as usual: the usual culprit is not to blame.")
