"""Makes one rule from the entries that have its name, and checks that their keys fit together."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NoReturn

from monitor.config.yaml.document import KeyPath
from monitor.model.snapshot import TableQuestion
from monitor.queries.lint import flaws
from monitor.queries.query import secret_columns
from monitor.rules.conditions import NEVER, Condition
from monitor.rules.entries import Entry
from monitor.rules.parser import ConditionError, Subject, measures_of, parse_condition
from monitor.rules.rule import OWN_RULES, QUEUE_STALLED, Rule, Selection, Selector
from monitor.rules.schema import RESERVED_LABELS, RuleEntry, SelectorEntry
from monitor.rules.summaries import Summary, parse_summary, variable_for
from monitor.rules.templating import TemplateError
from monitor.util.problems import InputError, Problem, choose

# A short wait is never the worse one: a rule asks for it only to narrow another test.
_WAITS = {"oldest_wait", "longest_wait", "oldest_claim", "max_delay"}
_GROUP_LABELS = ("queue", "event")
_TABLE_KEYS = ("query", "within", "time_field")
_EVALUATION_KEYS = ("by", "when", "clear_when", "summary", "table", *_TABLE_KEYS)


class RuleBuilder:
    """A rule's entries, each laid over those before it. Building stops at the first mistake."""

    def __init__(self, name: str, entries: Sequence[Entry]) -> None:
        self.name = name
        self.entries = entries
        self._entry_of = {key: entry for entry in entries for key in entry.keys.model_fields_set}
        given = {key: getattr(entry.keys, key) for key, entry in self._entry_of.items()}
        self.keys = RuleEntry(name=name).model_copy(update=given)

    def problem(self, at: KeyPath, cause: str, mend: str = "", **where: Any) -> Problem:
        return self._entry_of.get(str(at[0]), self.entries[-1]).problem(at, cause, mend, **where)

    def comment_after(self, key: str) -> str:
        entry = self._entry_of.get(key)
        return entry.document.comment_after(("rules", entry.index, key)) if entry else ""

    def refuse(self, at: KeyPath, cause: str, mend: str = "", **where: Any) -> NoReturn:
        raise InputError(self.problem(at, cause, mend, **where))

    def build(self) -> Rule:
        """Makes the rule, or raises InputError."""
        keys = self.keys
        exclude = tuple(each for each in map(_selector, keys.exclude) if each != Selector())
        selection = Selection(_selector(keys.match), exclude)
        if self.name in OWN_RULES:
            rule = self._own(selection)
        elif keys.table and self.inherited("when") and not self.entries[0].keys.table:
            cause = f"`{self.name}` cannot become a table rule."
            self.refuse(("table",), cause, "Give the new rule a name of its own.", on_key=True)
        else:
            rule = self._on_table(keys.table, selection) if keys.table else self._on_measures(selection)
        for label in set(keys.labels).intersection(rule.by):
            cause = f"The rule already has the label `{label}`, which tells its alerts apart."
            self.refuse(("labels", label), cause, "Choose another name.", on_key=True)
        severity = keys.severity if "severity" in self._entry_of else rule.severity
        return replace(
            rule,
            enabled=keys.enabled,
            severity=severity,
            selection=selection,
            pending_for=float(keys.pending_for if "pending_for" in self._entry_of else rule.pending_for),
            keep_firing_for=float(keys.keep_firing_for),
            repeat=float(keys.repeat or (4 if severity == "critical" else 24) * 3600),
            digest=bool(keys.digest),
            notify=keys.notify,
            watch_list=tuple(dict.fromkeys(keys.watch_list)),
            labels=keys.labels,
            runbook_url=keys.runbook_url or "",
        )

    def _own(self, selection: Selection) -> Rule:
        for key in _EVALUATION_KEYS:
            if key in self._entry_of:
                cause = f"`{key}` cannot be set on `{self.name}`, which the monitor raises about itself."
                self.refuse((key,), cause, "Only how it is delivered can change.", on_key=True)
        self._refuse_selectors(selection, (), "Only `sn_instance` can be used here.")
        return OWN_RULES[self.name]

    def _on_measures(self, selection: Selection) -> Rule:
        for key in _TABLE_KEYS:
            if key in self._entry_of:
                mend = "Add `table`, or remove this key."
                self.refuse((key,), f"`{key}` belongs to a table rule.", mend, on_key=True)
        given = ("queue",) if self.keys.by is None else self.keys.by
        for index, label in enumerate(given):
            if label not in _GROUP_LABELS:
                cause = f"A rule without `table` cannot group by `{label}`."
                self.refuse(("by", index), cause, choose(label, _GROUP_LABELS))
        by = tuple(label for label in _GROUP_LABELS if label in given)
        # That rule asks about jobs, and must still be able to leave out a stranded event.
        of_events: Subject = "events and jobs" if self.name == QUEUE_STALLED else "events"
        subject: Subject = of_events if "event" in by or selection.names_events else "queues"
        rule = self._with_conditions(Rule(name=self.name, by=by, event_globs=selection.match.event), subject)
        return replace(rule, summary=self._summary(rule, measures_of(subject)))

    def _on_table(self, table: str, selection: Selection) -> Rule:
        keys = self.keys
        fields = tuple(dict.fromkeys(keys.by or ()))
        for name in set(fields).intersection(RESERVED_LABELS):
            cause = f"Grouping by `{name}` would make a label that the monitor sets itself."
            self.refuse(("by", fields.index(name)), cause, "Filter on it in `query` instead.")
        self._refuse_selectors(selection, fields, "Filter in `query`, or add the field to `by`.")
        for flaw in flaws(keys.query, table):
            self.refuse(("query",), f"`query`: {flaw.cause}.", flaw.mend, offset=flaw.offset)
        rule = self._with_conditions(
            Rule(name=self.name, kind="table", by=tuple(map(variable_for, fields))), "table"
        )
        figures = {*rule.watches, *(rule.clear_when.names if rule.clear_when else ())}
        self._refuse_secrets(table, rule, fields)
        summary = self._summary(rule, _ordered(figures | {"oldest"}))
        if summary and "oldest" in summary.needs:
            figures.add("oldest")
        question = TableQuestion(
            table=table,
            query=keys.query.strip(),
            within=keys.within,
            time_field=keys.time_field,
            by=fields,
            figures=_ordered(figures),
        )
        return replace(rule, question=question, summary=summary)

    def _refuse_secrets(self, table: str, rule: Rule, fields: tuple[str, ...]) -> None:
        fetched = {"by": list(fields), "time_field": [self.keys.time_field]}
        for key, condition in (("when", rule.when), ("clear_when", rule.clear_when or NEVER)):
            fetched[key] = re.findall(r"\((.+?)\)", " ".join(condition.names))
        for key, names in fetched.items():
            for name in secret_columns(table, names):
                cause = f"`{name}` of `{table}` can hold secrets, so it is never fetched."
                self.refuse((key,), cause, "It can still be used in `query`.")

    def _refuse_selectors(self, selection: Selection, allowed: tuple[str, ...], mend: str) -> None:
        for key, selectors in (("match", [selection.match]), ("exclude", selection.exclude)):
            for index, selector in enumerate(selectors):
                for label in _GROUP_LABELS:
                    if getattr(selector, label) and label not in allowed:
                        cause = f"This rule has no `{label}` to {key}."
                        self.refuse((key, index, label), cause, mend, on_key=True)

    def _with_conditions(self, rule: Rule, subject: Subject) -> Rule:
        when = self._condition("when", subject) or NEVER
        return replace(
            rule,
            when=when,
            condition=when.text,
            watches=when.names,
            falling=when.falling - _WAITS,
            clear_when=self._condition("clear_when", subject),
        )

    def _condition(self, key: str, subject: Subject) -> Condition | None:
        text = getattr(self.keys, key)
        try:
            return None if text is None else parse_condition(text, subject)
        except ConditionError as error:
            cause = f"`{key}`: {error.cause}."
            if self.inherited(key):  # the entry that changed the rule is at fault
                mend = f"The rule's `{key}` is: {' '.join(text.split())}\n{error.mend}"
                raise InputError(self.entries[-1].problem(("name",), cause, mend)) from None
            self.refuse((key,), cause, error.mend, offset=error.offset)

    def _summary(self, rule: Rule, figures: Sequence[str]) -> Summary | None:
        source = self.keys.summary
        if source is None or (self.inherited("summary") and self._summary_is_outdated(rule)):
            return None
        try:
            summary = parse_summary(source)
            summary.check(figures, [*rule.by, *self.keys.labels])
        except TemplateError as error:
            if not self.inherited("summary"):
                cause = f"`summary`: {error.cause}."
                self.refuse(("summary",), cause, error.mend, offset=_offset(source, error))
            return None
        return summary

    def _summary_is_outdated(self, rule: Rule) -> bool:
        """Whether a later entry made the rule watch something of which its summary says nothing."""
        before = self._entry_of["summary"].keys
        words = set(re.findall(r"\w+", f"{before.when} {before.by} queue".lower()))
        return any(name not in words for name in (*rule.watches, *rule.by))

    def inherited(self, key: str) -> bool:
        return self._entry_of.get(key) is self.entries[0] and len(self.entries) > 1


def _ordered(figures: set[str]) -> tuple[str, ...]:
    """Sorts figures, so that equal questions compare equal. `count` is always among them."""
    return ("count", *sorted(figures - {"count"}))


def _selector(entry: SelectorEntry) -> Selector:
    return Selector(queue=entry.queue, event=entry.event, sn_instance=entry.sn_instance)


def _offset(source: str, error: TemplateError) -> int:
    """Jinja gives only a line, so look on it for the word that the message quotes."""
    start = sum(map(len, source.splitlines(keepends=True)[: (error.line or 1) - 1]))
    word = re.search(r"['`](\w+)['`]", error.cause)
    found = word and re.compile(rf"\{{[{{%][^}}]*?\b({word[1]})\b").search(source, start)
    return found.start(1) if found else start
