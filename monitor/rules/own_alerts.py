"""The two alerts that the monitor raises about itself. Between them, no rule goes unjudged in silence."""

from collections.abc import Collection, Iterable

from monitor.model.message import message
from monitor.model.snapshot import Snapshot, TableAnswer
from monitor.rules.findings import Finding, Health, Labels, Verdict
from monitor.rules.rule import BUILT_IN, INSTANCE_UNREADABLE, RULE_BROKEN, Rule
from monitor.util.locale import N_

OWN_RULES = {
    INSTANCE_UNREADABLE: Rule(
        name=INSTANCE_UNREADABLE,
        kind="monitor",
        severity="critical",
        condition=N_("the check fails"),
        pending_for=1,  # two slots in a row, whatever the interval
        origins=(BUILT_IN,),
    ),
    RULE_BROKEN: Rule(
        name=RULE_BROKEN,
        kind="monitor",
        condition=N_("a rule's own query or evaluation fails"),
        by=("rule",),
        origins=(BUILT_IN,),
    ),
}
_ABOUT_THE_QUESTION = ("forbidden", "missing", "unproven")
_NOT_ASKED = message(
    "Its query was left out of this check, to spare an instance that is struggling to answer."
)
_UNREADABLE = N_("Cannot read %(instance)s: %(why)s")
_BROKEN = N_("Rule %(rule)s is broken on %(instance)s. %(why)s")


def why_unanswered(answer: TableAnswer | None, snapshot: Snapshot) -> tuple[Health, str]:
    """A table rule whose query failed is broken, unless `instance_unreadable` speaks for it.

    A query is left out only for a few checks after one that failed, so that cannot last in silence.
    """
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
        results = {"ok": False, "unknown": None, "broken": True}
        findings = [
            _finding(
                rule,
                {"rule": other.rule.name},
                results[other.health],
                message(_BROKEN, rule=other.rule.name, instance=instance, why=other.error),
            )
            for other in others
            if alerts or other.health == "broken"
        ]
    return Verdict(
        rule=rule, findings=tuple(each for each in findings if each.holds or each.labels in alerts)
    )


def _finding(rule: Rule, group: dict[str, str], holds: bool | None, summary: str) -> Finding:
    return Finding(
        labels=tuple(sorted({**rule.labels, **group}.items())),
        holds=holds,
        cleared=None if holds is None else not holds,
        values={},
        summary=summary if holds else "",
    )
