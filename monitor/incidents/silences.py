"""Times at which people have asked not to be told: silences and maintenance windows."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TypeAlias, get_args

from monitor.alerts.alert import Alert
from monitor.alerts.explanation import event_of
from monitor.causes.cause import CauseKind
from monitor.config.maintenance import MaintenanceWindow
from monitor.config.matchers import ALIASES, OPEN_LABELS, USUAL_LABELS, glob_warning
from monitor.model.message import message
from monitor.model.severity import RANK
from monitor.rules.rule import Rule, RuleSet
from monitor.util.clock import Timestamp
from monitor.util.globs import matches
from monitor.util.locale import N_, _
from monitor.util.problems import choose, did_you_mean, nearest

Matchers: TypeAlias = Mapping[str, Sequence[str]]  # every label must match one of its globs


@dataclass(frozen=True, kw_only=True)
class Silence:
    id: int = 0  # 0 until it is stored
    matchers: Matchers
    starts_at: Timestamp
    ends_at: Timestamp
    comment: str = ""


def covers(matchers: Matchers, alert: Alert) -> bool:
    """Whether a silence's matchers fit the alert. `cause` must fit every cause, or one would go untold."""
    return fits(matchers, alert, {"cause": events_of(alert)}, all)


def events_of(alert: Alert) -> list[str | None]:
    """Returns the event of each cause, which is None for a fault of the platform; or else its own event."""
    events = [each.event for each in alert.diagnosis.causes]
    return events if any(events) else [event_of(alert) or None]


def fits(
    matchers: Matchers,
    alert: Alert,
    blamed: Mapping[str, Sequence[str | None]],
    enough: Callable[[Iterable[bool]], bool],
) -> bool:
    """Whether each label matches. Those in `blamed` have several values, of which `enough` must match."""
    labels = {name: [value] for name, value in alert.all_labels.items()}
    values = {**labels, **blamed, **({"cause": labels["cause"]} if "cause" in labels else {})}
    return all(
        enough(value is not None and matches(globs, value) for value in values.get(name, [None]))
        for name, globs in matchers.items()
    )


def matcher_warnings(
    matchers: Matchers,
    instances: Collection[str],
    rules: RuleSet | None,
    seen: Mapping[str, Collection[str]] | None = None,
) -> list[str]:
    """Why they may match no alert. Without instances, rules or `seen` names, those go unchecked."""
    every = (*rules.rules, *rules.disabled) if rules else ()
    found = [*_name_warnings(matchers, instances, every)] or [*_rule_warnings(matchers, every)]
    return found or [*_unseen_warnings(matchers, seen or {}, every)]


def _unseen_warnings(
    matchers: Matchers, seen: Mapping[str, Collection[str]], rules: Sequence[Rule]
) -> Iterator[str]:
    texts = {
        "queue": N_("No check has seen a queue named “%(name)s”."),
        "event": N_("No recent check has seen an event named “%(name)s”."),
    }
    for label in (each for each in OPEN_LABELS if all(each not in rule.labels for rule in rules)):
        kind = "event" if label == "cause" else label
        for glob in matchers.get(label, ()):
            if seen.get(kind) and not any(matches(glob, name) for name in seen[kind]):
                yield f"{_(texts[kind], name=glob)} {did_you_mean(glob, seen[kind])}".strip()


def _name_warnings(matchers: Matchers, instances: Collection[str], rules: Sequence[Rule]) -> Iterator[str]:
    labels = sorted({*USUAL_LABELS, *(label for rule in rules for label in _labels_of(rule))})
    known: dict[str, tuple[str, Collection[str]]] = {
        "alertname": (N_("`%(glob)s` matches no rule. %(mend)s"), [rule.name for rule in rules]),
        "sn_instance": (N_("`%(glob)s` matches no instance. %(mend)s"), instances),
        "severity": (N_("`%(glob)s` matches no severity. %(mend)s"), RANK),
    }
    is_own_label = any("cause" in (*rule.by, *rule.labels) for rule in rules)
    for label, globs in matchers.items():
        text, names = known.get(label, ("", ()))
        if label not in labels and (rules or nearest(label, labels)):
            mend = choose(label, dict.fromkeys([*labels, *ALIASES]))
            yield _("No alert has the label `%(label)s`. %(mend)s", label=label, mend=mend)
        for glob in globs:
            if names and not any(matches(glob, name) for name in names):
                yield _(text, glob=glob, mend=choose(glob, names))
            elif (
                label == "cause"
                and not is_own_label
                and glob.lower().replace(" ", "_") in get_args(CauseKind)
            ):
                yield _(
                    "`cause` takes the name of the event that is blamed, and `%(glob)s` is a kind of cause.",
                    glob=glob,
                )
            elif label in OPEN_LABELS and (odd := glob_warning(glob)):
                yield " ".join(odd)


def _rule_warnings(matchers: Matchers, rules: Sequence[Rule]) -> Iterator[str]:
    """Each name is known, but no rule's alerts may have them all."""
    named = [rule for rule in rules if matches(matchers.get("alertname", "*"), rule.name)]
    misses = [_first_miss(matchers, rule) for rule in named]
    if not misses or not all(misses):
        return
    names = ", ".join(rule.name for rule in named[:5]) + ", …" * (len(named) > 5)
    text = _(
        "It can never match: no alert of %(rules)s has such a label `%(label)s`.",
        rules=names,
        label=misses[0],
    )
    if misses[0] == "event" and "event" not in _labels_of(named[0]) and "cause" in _labels_of(named[0]):
        text += " " + _("To match the event that an alert blames, use `cause`.")
    yield text


def _first_miss(matchers: Matchers, rule: Rule) -> str | None:
    """A label that the rule's alerts lack, or have only with another value."""
    fixed = {"severity": rule.severity, **rule.labels}
    for label, globs in matchers.items():
        if label not in _labels_of(rule) or (label in fixed and not matches(globs, fixed[label])):
            return label
    return None


def _labels_of(rule: Rule) -> set[str]:
    labels = {"alertname", "sn_instance", "severity", *rule.by, *rule.labels}
    blames = rule.kind == "measure" and labels & {"queue", "event"}
    return labels | {"cause"} if blames else labels


def is_open(window: MaintenanceWindow, now: Timestamp) -> bool:
    """Whether a window is in force, by its zone's wall clock, so that it follows daylight saving."""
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
            return message("maintenance window (%(name)s)", name=window.name)
    return ""


def held_now(
    alert: Alert, silences: Iterable[Silence], windows: Iterable[MaintenanceWindow], now: Timestamp
) -> str:
    """Why its notices are held at this moment. `Alert.held` is as of the last check."""
    if alert.state != "firing":
        return ""
    was_quiet = alert.held.startswith(("silence ", "maintenance window "))
    return why_quiet(alert, silences, windows, now) or ("" if was_quiet else alert.held)
