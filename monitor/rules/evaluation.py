"""Evaluates the rules on a snapshot. Pure: no I/O, no clock and no state."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from monitor.model.measures import Values
from monitor.model.message import message
from monitor.model.snapshot import Snapshot, TableAnswer
from monitor.rules.groups import EventGroups, GroupKey, Groups, as_named, table_groups
from monitor.rules.rule import INSTANCE_UNREADABLE, Labels, Rule, RuleSet, Selection, answer_to
from monitor.rules.summaries import phrases
from monitor.rules.templating import TemplateError
from monitor.util.clock import Seconds
from monitor.util.locale import N_

Health: TypeAlias = Literal["ok", "unknown", "broken"]
# The alerts that are pending or firing, by rule name and labels, each with its `Finding.grounds`.
OpenAlerts: TypeAlias = Mapping[str, Mapping[Labels, frozenset[str]]]
_UNREAD = message("A measure that it needs could not be read.")
_ABOUT_THE_QUESTION = ("forbidden", "missing", "unproven")
_NOT_ASKED = message(
    "Its query was left out of this check, to spare an instance that is struggling to answer."
)
_UNREADABLE = N_("Cannot read %(instance)s: %(why)s")
_UNJUDGED_FOR: Seconds = 1800  # longer than the lighter checks after a passing strain
_UNJUDGED = N_("Rule %(rule)s cannot be judged on %(instance)s. %(why)s")
_CANNOT_FIRE = N_("It cannot fire, since it lacks %(measures)s.")
_PARTLY_JUDGED = N_("It is judged without %(measures)s.")
_BROKEN = N_("Rule %(rule)s is broken on %(instance)s. %(why)s")


@dataclass(frozen=True, slots=True, kw_only=True)
class Finding:
    """One rule judged on one group. None stands for unknown."""

    labels: Labels
    holds: bool | None  # `when`
    cleared: bool | None  # `when` is false and `clear_when`, if there is one, is true
    values: Values  # every measure of the group
    grounds: frozenset[str] = frozenset()  # the measures whose comparisons made `when` true
    summary: str = ""
    pending_for: Seconds = 0  # if this is longer than the rule's `for`


@dataclass(frozen=True, slots=True, kw_only=True)
class Verdict:
    """One rule judged on one instance.

    There is a finding for each group on which the rule holds and for each of its open alerts. An open
    alert has none only if the rule no longer covers its labels.
    """

    rule: Rule
    findings: tuple[Finding, ...]
    health: Health = "ok"  # unknown: some group could not be judged
    error: str = ""  # why it is unknown or broken, or which absent measures it lacks
    can_fire: bool = True  # false if absent measures make its condition false, whatever the others are
    worst: Values | None = None  # of each measure that the rule watches, over all of its groups

    @property
    def is_judged(self) -> bool:
        """Whether the rule had the figures to fire, and was judged on every group."""
        return self.health == "ok" and self.can_fire


def evaluate(
    rule_set: RuleSet,
    snapshot: Snapshot,
    *,
    instance: str,
    known_queues: Collection[str],
    open_alerts: OpenAlerts,
) -> list[Verdict]:
    """A verdict for every enabled rule that applies to the instance; the monitor's own come last."""
    of_events = {name for rule in rule_set.rules if "event" in rule.by for name in rule.watches}
    events = EventGroups(snapshot, known_queues, of_events)
    verdicts, own = [], []
    for rule in rule_set.rules:
        selection = rule.selection.on(instance)
        if selection is None:
            continue
        if rule.kind == "monitor":
            own.append(rule)
            continue
        alerts = open_alerts.get(rule.name, {})
        try:
            verdicts.append(_RuleEvaluator(rule, selection, snapshot, instance).verdict(events, alerts))
        except Exception as error:  # one rule must not cost the others their check
            findings = tuple(Finding(labels=labels, holds=None, cleared=None, values={}) for labels in alerts)
            cause = message("Its evaluation failed: %(why)s", why=f"{type(error).__name__}: {error}")
            verdicts.append(Verdict(rule=rule, findings=findings, health="broken", error=cause))
    return verdicts + [
        judge_own(rule, snapshot, verdicts, instance, open_alerts.get(rule.name, {})) for rule in own
    ]


@dataclass
class _RuleEvaluator:
    """Evaluates one rule on one snapshot."""

    rule: Rule
    selection: Selection
    snapshot: Snapshot
    instance: str
    health: Health = "ok"
    error: str = ""

    def verdict(self, events: EventGroups, alerts: Mapping[Labels, frozenset[str]]) -> Verdict:
        rule = self.rule
        groups = self._groups(events)
        still_open = {key: alerts[labels] for labels in alerts if (key := self._key(labels)) is not None}
        judge, absent = rule.when.judge, groups.absent
        # What could not be read may hide groups that the snapshot does not mention at all.
        undecided = bool(rule.by) and judge(groups.blank, absent) is None
        findings = []
        for key, values in groups.values.items():
            holds = judge(values, absent)
            if holds is False or key in still_open:
                continue
            if holds:
                findings.append(
                    self._match(groups, key, groups.all_values(key), rule.when.grounds(values, absent))
                )
            else:
                undecided = True
        for key, grounds in still_open.items():
            findings.append(self._judge_open(groups, key, grounds))
            undecided = undecided or findings[-1].cleared is None
        if undecided and self.health == "ok":
            self.health = "unknown"
            self.error = self.snapshot.failure.whole if self.snapshot.failure else _UNREAD
        worst = {name: groups.worst(name, falling=name in rule.falling) for name in rule.watches}
        # A table's figure without a value was read all the same.
        lacking = [] if rule.question else [name for name in worst if worst[name] is None and name in absent]
        can_fire = not lacking or judge(dict.fromkeys(rule.watches), lacking) is not False
        if lacking and not self.error:
            self.error = message(_PARTLY_JUDGED if can_fire else _CANNOT_FIRE, measures=", ".join(lacking))
        return Verdict(
            rule=rule,
            findings=tuple(findings),
            health=self.health,
            error=self.error,
            can_fire=can_fire,
            worst=worst,
        )

    def _groups(self, events: EventGroups) -> Groups:
        question = self.rule.question
        if question is None:
            groups = events.cut(self.selection, self.rule.by)
            return groups if groups.blank.keys() >= set(self.rule.watches) else events.with_jobs(groups)
        answer = answer_to(question, self.snapshot)
        if answer is None or answer.failure:
            self.health, self.error = why_unanswered(answer, self.snapshot)
        return table_groups(question, answer, self.selection, self.rule.by)

    def _key(self, labels: Labels) -> GroupKey | None:
        """The group of an open alert, or None if the rule no longer covers its labels."""
        given = dict(labels)
        group = {name: given.pop(name) for name in self.rule.by if name in given}
        if len(group) < len(self.rule.by) or given != self.rule.labels:
            return None
        return (
            tuple(group.values()) if self.selection.covers(group.get("queue"), group.get("event")) else None
        )

    def _labels(self, groups: Groups, key: GroupKey) -> Labels:
        labels, _ = groups.labels_of(key)
        return tuple(sorted([*labels, *self.rule.labels.items()])) if self.rule.labels else labels

    def _judge_open(self, groups: Groups, key: GroupKey, grounds: frozenset[str]) -> Finding:
        """Evaluates an open alert. It does not resolve while a measure that it fired on has no value."""
        rule = self.rule
        values = self._values(groups, key)
        # A table's figure without a value was read all the same: there are no rows behind it.
        lost = frozenset(() if rule.question else (n for n in grounds if values.get(n, 0) is None))
        absent = groups.absent - lost
        holds = rule.when.judge(values, absent)
        if holds:
            return self._match(groups, key, values, rule.when.grounds(values, absent) | lost)
        cleared = (
            None if holds is None else rule.clear_when.judge(values, absent) if rule.clear_when else True
        )
        return Finding(labels=self._labels(groups, key), holds=holds, cleared=cleared, values=values)

    def _values(self, groups: Groups, key: GroupKey) -> Values:
        """A group's values. An alert on a missing name has the rule's letter case, not the instance's."""
        if key in groups.values:
            return groups.all_values(key)
        match = self.selection.match
        named = match.event if "event" in self.rule.by else match.queue
        if key and key[-1] in named and self.rule.when.judge(groups.blank, ()):
            for other in groups.values:
                if as_named(other, self.selection) == as_named(key, self.selection):
                    return groups.all_values(other)
        return groups.blank

    def _match(self, groups: Groups, key: GroupKey, values: Values, grounds: frozenset[str]) -> Finding:
        labels = self._labels(groups, key)
        summary = self._summary(values, labels, grounds) or self._plain_summary(groups, key, values)
        return Finding(
            labels=labels, holds=True, cleared=False, values=values, grounds=grounds, summary=summary
        )

    def _summary(self, values: Values, labels: Labels, grounds: frozenset[str]) -> str:
        # After one failure the rest get the plain summary: a runaway loop is paid for once.
        if self.rule.summary is None or self.health == "broken":
            return ""
        try:
            return self.rule.summary.write(
                values, dict(labels), grounds, instance=self.instance, window=self.snapshot.window
            )
        except TemplateError as error:
            why = f"{error.cause}. {error.mend}".strip()
            self.health, self.error = "broken", message("Its summary failed: %(why)s", why=why)
            return ""

    def _plain_summary(self, groups: Groups, key: GroupKey, values: Values) -> str:
        rule = self.rule
        _, where = groups.labels_of(key)
        if rule.question:
            where = f"table {rule.question.table}{where and ', '}{where}"
        return f"{rule.name} in {where or self.instance}: {phrases(rule.watches, values, groups.absent)}"


def why_unanswered(answer: TableAnswer | None, snapshot: Snapshot) -> tuple[Health, str]:
    """A table rule whose query failed is broken, unless `instance_unreadable` speaks for it."""
    failure = answer.failure if answer else None
    if snapshot.failure is None:
        return ("broken", failure.whole) if failure else ("unknown", _NOT_ASKED)
    if failure and failure != snapshot.failure and failure.kind in _ABOUT_THE_QUESTION:
        return "broken", failure.whole
    return "unknown", snapshot.failure.whole


def judge_own(
    rule: Rule, snapshot: Snapshot, others: Iterable[Verdict], instance: str, alerts: Collection[Labels]
) -> Verdict:
    if rule.name == INSTANCE_UNREADABLE:
        holds = True if snapshot.failure else False if snapshot.complete else None
        why = snapshot.failure.whole if snapshot.failure else ""
        findings = [_finding(rule, {}, holds, message(_UNREADABLE, instance=instance, why=why))]
    else:
        concerned = (other for other in others if alerts or other.health != "ok")
        findings = [_about_rule(rule, other, snapshot, instance) for other in concerned]
    return Verdict(
        rule=rule, findings=tuple(each for each in findings if each.holds or each.labels in alerts)
    )


def _about_rule(rule: Rule, other: Verdict, snapshot: Snapshot, instance: str) -> Finding:
    """Judges `rule_broken` on another rule. While a check fails, `instance_unreadable` speaks for it."""
    name = other.rule.name
    if other.health != "unknown":
        summary = message(_BROKEN, rule=name, instance=instance, why=other.error)
        return _finding(rule, {"rule": name}, other.health == "broken", summary)
    summary = message(_UNJUDGED, rule=name, instance=instance, why=next(iter(snapshot.problems), other.error))
    # A backtest's past checks never asked a new table rule's query, and left nothing out.
    is_left_out = snapshot.unknown and not snapshot.failure
    finding = _finding(rule, {"rule": name}, True if is_left_out else None, summary)
    return replace(finding, pending_for=_UNJUDGED_FOR)


def _finding(rule: Rule, group: dict[str, str], holds: bool | None, summary: str) -> Finding:
    return Finding(
        labels=tuple(sorted({**rule.labels, **group}.items())),
        holds=holds,
        cleared=None if holds is None else not holds,
        values={},
        summary=summary if holds else "",
    )
