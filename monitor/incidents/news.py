"""Compares what a recipient was last told with what is true now, and names the reason for a notice."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from monitor.alerts.alert import Alert
from monitor.incidents.figures import LATE_RULES, worst_wait
from monitor.incidents.incident import gravity
from monitor.model.measures import MEASURES, Values, format_value, unit_of
from monitor.model.message import Part, duration, message
from monitor.rules.rule import Rule
from monitor.util.clock import HOUR, Seconds, Timestamp
from monitor.util.locale import N_

_SHORT_WAIT: Seconds = 300  # a wait below this doubles by chance
_LAST_CHECKS: Seconds = 900  # a recovering incident is usually over by then, and needs no update
_OF_A_CLAIM = {"oldest_claim", "longest_wait", "max_delay"}


@dataclass(frozen=True, kw_only=True)
class Told:
    """What one recipient was last told of one alert. Those of an incident's alerts are written together."""

    at: Timestamp = 0
    causes: frozenset[str] = frozenset()
    peaks: Values = field(default_factory=dict)
    is_usual: bool = False  # so only its end, or a departure from the usual, is news


class Heard(NamedTuple):
    alert: Alert  # as it is now
    told: Told


@dataclass(frozen=True, kw_only=True)
class Situation:
    """What is true of an incident, or of a single alert, for one recipient."""

    alerts: Sequence[Alert]  # those that the recipient takes, and that are neither silenced nor usual
    is_over: bool
    is_usual: bool = False
    is_recovering: bool = False
    may_update: bool = False  # something still matches, and what they heard of is not silenced
    is_acknowledged: bool = False


class News(NamedTuple):
    reason: Literal["firing", "worse", "new_cause", "reminder", "eased", "usual", "resolved"]
    why: str = ""  # the particulars, where the reason does not say it all


def news_for(
    heard: Sequence[Heard], now: Situation, rules: Mapping[str, Rule], slot: Timestamp
) -> News | None:
    """Returns the reason to tell a recipient of an incident or a single alert, if there is one."""
    if now.is_over:
        return News("resolved") if heard else None
    if all(told.is_usual for _, told in heard):
        return News("firing") if now.alerts else None
    if now.is_usual:
        return News("usual") if now.may_update else None

    age = slot - max(told.at for _, told in heard)
    may_double = age >= HOUR and not now.is_recovering
    if why := _graver(heard, now.alerts, rules) or (may_double and _doubled(heard, now.alerts, rules)):
        return News("worse", why)
    causes = {key for alert in now.alerts for key in alert.cause_keys}
    if causes.difference(*(told.causes for _, told in heard)) and not now.is_recovering:
        return News("new_cause")
    ended_before = slot - _LAST_CHECKS if now.is_recovering else slot
    if (why := _eased(heard, now.alerts, ended_before)) and now.may_update:
        return News("eased", why)
    repeats = [rules[alert.rule].repeat for alert in now.alerts if alert.reset_at is None]
    if repeats and age >= min(repeats) and not now.is_acknowledged:
        return News("reminder")
    return None


def _graver(heard: Sequence[Heard], alerts: Sequence[Alert], rules: Mapping[str, Rule]) -> str:
    """Names a new alert that is critical, of a rule that is always told, or graver than those heard of."""
    known = {alert.id for alert, _ in heard}
    severity, _ = max(gravity(alert) for alert, _ in heard)
    was_late = any(alert.rule in LATE_RULES for alert, _ in heard)
    for alert in alerts:
        if alert.id in known:
            continue
        if alert.severity == "critical" or gravity(alert)[0] > severity or not rules[alert.rule].digest:
            return message("%(rule)s is now firing.", rule=alert.rule)
        if alert.rule in LATE_RULES and not was_late:
            return message("The whole queue has run late.")
    return ""


def _doubled(heard: Sequence[Heard], alerts: Sequence[Alert], rules: Mapping[str, Rule]) -> str:
    for alert in alerts:
        rule = rules[alert.rule]
        alike = (
            told.peaks
            for other, told in heard
            if other.fingerprint == alert.fingerprint or {other.rule, alert.rule} <= set(LATE_RULES)
        )
        # The worst delay grows while a queue drains, so only the present wait counts.
        present = replace(alert, values={**alert.values, "max_delay": None}) if gravity(alert)[1] else alert
        if figures := twice_as_bad(present, rule, rule.worst_of(alike)):
            return message(N_("%(measure)s: %(value)s, against %(usual)s at the last notice."), **figures)
    return ""


def _eased(heard: Sequence[Heard], alerts: Sequence[Alert], time: Timestamp) -> str:
    """Names the gravest alert heard of, if it ended before that time and nothing as grave is left."""
    left = [*alerts, *(alert for alert, _ in heard if alert.state == "firing")]
    gravest = max((alert for alert, _ in heard), key=gravity)
    if (gravest.resolved_at or time) < time and all(gravity(alert) < gravity(gravest) for alert in left):
        return message("%(rule)s has ended, but the incident is not over.", rule=gravest.rule)
    return ""


def twice_as_bad(alert: Alert, rule: Rule, before: Values) -> dict[str, Part]:
    """Finds a measure that the alert fires on and that is twice as bad as `before`, for a message."""
    if alert.rule in LATE_RULES:
        wait, usual = worst_wait(alert.values), worst_wait(before)
        return _compared("max_delay", wait, usual) if before and wait >= 2 * max(usual, _SHORT_WAIT) else {}
    # The age of a claim doubles by itself, with nothing getting worse.
    for name in sorted(alert.grounds - _OF_A_CLAIM if "oldest_claim" in alert.grounds else alert.grounds):
        value, bound = alert.values.get(name), before.get(name)
        if value is None or bound is None:
            continue
        low, high = (value, bound) if name in rule.falling else (bound, value)
        if name == "errors" and (created := alert.values.get("created")):
            # A queue that catches up does several windows' failures in one.
            high *= min(1, created / (alert.values.get("finished") or created))
        if high > low and high >= 2 * low:
            return _compared(name, value, bound)
    return {}


def _compared(name: str, value: float, usual: float) -> dict[str, Part]:
    def figure(number: float) -> Part:
        return duration(number) if unit_of(name) == "seconds" else format_value(name, number)

    measure = message(MEASURES[name].title) if name in MEASURES else name
    return {"measure": measure, "value": figure(value), "usual": figure(usual)}
