"""Doctor's trial check: what its queries took, and which alerts the daemon would raise at once."""

import json
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial

from monitor.alerts.alert import Alert
from monitor.alerts.judging import judge
from monitor.config.settings import Settings
from monitor.model.measures import MEASURES, format_value
from monitor.model.snapshot import Snapshot, TableQuestion
from monitor.rules.rule import Rule, RuleSet, Selector, answer_to
from monitor.service.doctor.steps import Step, failed
from monitor.servicenow.api.client import Client
from monitor.servicenow.collect import tables
from monitor.servicenow.collect.reader import read_snapshot
from monitor.util.clock import Clock, Seconds
from monitor.util.memory import Memory
from monitor.util.units import format_duration, plural

_SLOW: Seconds = 30  # half of what the platform allows a query
_MOST_NAMES = 5  # more than this are the queue's trouble, and not a few stranded rows
_METHODS = {
    "aggregates": "through the Aggregate API",
    "rows": "as rows from the Table API",
    "counts": "from the Table API's counts",
}


def first_check(
    client: Client, name: str, settings: Settings, rules: RuleSet, clock: Clock
) -> Iterator[Step]:
    began, queries = time.monotonic(), []
    snapshot = read_snapshot(
        client,
        Memory(),
        settings,
        clock,
        rules.questions(name),
        on_answer=lambda query, seconds: queries.append(_timed(query, seconds)),
    )
    yield from queries
    yield replace(_reading(snapshot), seconds=time.monotonic() - began)
    if snapshot.failure:
        return
    yield from _table_rules(rules.table_rules(name), snapshot)
    alerts = judge(rules, snapshot, instance=name, url=client.url, slot=snapshot.time).alerts
    # The monitor's alerts about itself watch no measure. The steps above have said the same.
    yield from _would_fire([alert for alert in alerts if alert.watches], rules, snapshot)


def _timed(query: str, seconds: Seconds) -> Step:
    if seconds <= _SLOW:
        return Step("Queries", query, "ok", "Answered.", seconds=seconds)
    mend = "The platform cancels a query at 60s. Ask ServiceNow Support for an index on sysevent.state."
    return Step("Queries", query, "warning", "It was slow.", mend, seconds)


def _reading(snapshot: Snapshot) -> Step:
    if snapshot.failure:
        return failed("Queries", "A check", snapshot.failure)
    values = snapshot.values_of(tally for names in snapshot.events.values() for tally in names.values())
    backlog, finished = (format_value(name, values[name]) for name in ("backlog", "finished"))
    detail = (
        f"Events were read {_METHODS[snapshot.method]}, in {plural(snapshot.requests, 'request')}: "
        f"{backlog} due, and {finished} finished in the last {format_duration(snapshot.window)}."
    )
    if lacking := [name for name, value in values.items() if value is None]:
        return Step("Queries", "A check", "warning", f"{detail} Not measured: {', '.join(lacking)}.")
    return Step("Queries", "A check", "ok", detail)


def _table_rules(questions: Mapping[str, TableQuestion], snapshot: Snapshot) -> Iterator[Step]:
    for name, question in questions.items():
        answer, step = answer_to(question, snapshot), partial(Step, "Table rules", name)
        if answer is None:
            yield step("skipped", "Not asked, to spare the instance.")
        elif answer.failure:
            yield step("failed", answer.failure.text, answer.failure.mend)
        elif answer.table_empty:
            warning = tables.looks_empty(question.table)
            yield step("warning", warning.text, warning.mend)
        else:
            found = "Some rows match" if answer.groups else "No row matches"
            yield step("ok", f"{question.table} honours its filter. {found} now.")


def _would_fire(alerts: Sequence[Alert], rules: RuleSet, snapshot: Snapshot) -> Iterator[Step]:
    step = partial(Step, "First check")
    if not alerts:
        yield step("Alerts", "ok", "Nothing would fire.")
        return
    excluded: dict[str, list[Selector]] = defaultdict(list)
    for alert in alerts:
        rule = rules.by_name[alert.rule]
        when = f"after {format_duration(rule.pending_for)}" if alert.state == "pending" else "at once"
        yield step(
            rule.name, "warning", f"Would fire {when} as {alert.severity}: {alert.summary}", alert.link
        )
        excluded[rule.name].append(_narrowest_selector(alert, rule, snapshot))
    lines = ["rules:"]
    for name, selectors in excluded.items():
        lines += [f"  - name: {name}", "    exclude:"]
        # A new `exclude` replaces the old one, so that is repeated.
        lines += (
            f"      - {_as_yaml(each)}" for each in (*rules.by_name[name].selection.exclude, *selectors)
        )
    detail = (
        "It is best to mend the cause: reprocess or delete rows that were stranded long ago. Otherwise put "
        "these lines in a rule file, or in the rule's entry if you have one. They hide later trouble too."
    )
    yield step("To exclude these", "warning", detail, "\n".join(lines))


def _narrowest_selector(alert: Alert, rule: Rule, snapshot: Snapshot) -> Selector:
    """Selects the few event names that are all that the alert is about, or else its whole group."""
    queue, event = alert.labels.get("queue"), alert.labels.get("event")
    events = [event] if event else []
    if (
        queue
        and not event
        and all(name in MEASURES and MEASURES[name].scope == "event" for name in rule.watches)
    ):
        tallies = snapshot.events.get(queue, {})

        def holds(names: set[str]) -> bool | None:
            return rule.when.judge(
                snapshot.values_of(tallies[name] for name in names), snapshot.absent_somewhere
            )

        culprits = {name for name in tallies if holds({name})}
        if len(culprits) <= _MOST_NAMES and not holds(tallies.keys() - culprits):
            events = sorted(culprits)
    queues = [queue] if queue else []
    return Selector(sn_instance=(alert.instance,), queue=_as_globs(queues), event=_as_globs(events))


def _as_globs(names: Sequence[str]) -> tuple[str, ...]:
    """Writes `?` for each character that a rule file could take for part of a pattern."""
    return tuple(re.sub(r"[^\w.-]", "?", name) for name in names)


def _as_yaml(selector: Selector) -> str:
    given = {key: globs[0] if len(globs) == 1 else globs for key, globs in asdict(selector).items() if globs}
    written = (f"{key}: {json.dumps(globs, ensure_ascii=False)}" for key, globs in given.items())
    return f"{{{', '.join(written)}}}"
