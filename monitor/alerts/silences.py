"""Times at which people have asked not to be told: silences and maintenance windows."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias

from monitor.alerts.alert import Alert
from monitor.config.maintenance import MaintenanceWindow
from monitor.config.matchers import ALIASES, OPEN_LABELS, USUAL_LABELS
from monitor.config.patterns import glob_warning
from monitor.model.message import message
from monitor.model.severity import RANK
from monitor.rules.rule_set import RuleSet
from monitor.util.clock import Timestamp
from monitor.util.globs import matches
from monitor.util.locale import N_
from monitor.util.problems import choose, nearest

Matchers: TypeAlias = Mapping[str, Sequence[str]]  # every label must match one of its globs


@dataclass(frozen=True, kw_only=True)
class Silence:
    id: int = 0  # 0 until it is stored
    matchers: Matchers
    starts_at: Timestamp
    ends_at: Timestamp
    comment: str = ""


def covers(matchers: Matchers, alert: Alert) -> bool:
    labels = alert.all_labels
    return all(name in labels and matches(globs, labels[name]) for name, globs in matchers.items())


def matcher_warnings(matchers: Matchers, instances: Collection[str], rules: RuleSet | None) -> Iterator[str]:
    """Why they may match no alert. Without instances or rules, those names go unchecked."""
    every = (*rules.rules, *rules.disabled) if rules else ()
    labels = sorted({*USUAL_LABELS, *(label for rule in every for label in (*rule.by, *rule.labels))})
    known: dict[str, tuple[str, Collection[str]]] = {
        "alertname": ("rule", [rule.name for rule in every]),
        "sn_instance": ("instance", instances),
        "severity": ("severity", RANK),
    }
    for label, globs in matchers.items():
        noun, names = known.get(label, ("", ()))
        if label not in labels and (rules or nearest(label, labels)):
            yield f"No alert has the label `{label}`. {choose(label, dict.fromkeys([*labels, *ALIASES]))}"
        for glob in globs:
            if names and not any(matches(glob, name) for name in names):
                yield f"`{glob}` matches no {noun}. {choose(glob, names)}"
            elif label in OPEN_LABELS and (odd := glob_warning(glob)):
                yield " ".join(odd)


def is_open(window: MaintenanceWindow, now: Timestamp) -> bool:
    """Judged by the wall clock of the window's zone, so it follows daylight saving."""
    local = datetime.fromtimestamp(now, window.timezone)
    time, day = local.time(), local.weekday()
    if window.start < window.end:
        return day in window.days and window.start <= time < window.end
    began_today = day in window.days and time >= window.start
    return began_today or ((day - 1) % 7 in window.days and time < window.end)


def why_quiet(
    alert: Alert, silences: Iterable[Silence], windows: Iterable[MaintenanceWindow], now: Timestamp
) -> str:
    """What keeps this alert quiet now, or nothing."""
    for silence in silences:
        if silence.starts_at <= now < silence.ends_at and covers(silence.matchers, alert):
            text = N_("silence %(id)s (%(comment)s)") if silence.comment else N_("silence %(id)s")
            return message(text, id=str(silence.id), comment=silence.comment)
    for window in windows:
        if is_open(window, now) and covers(window.match, alert):
            return message(N_("maintenance window (%(name)s)"), name=window.name)
    return ""
