"""`check`: read and judge once, storing and sending nothing."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import typer
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from monitor.alerts.alert import Alert
from monitor.alerts.export import diagnosis_as_json
from monitor.alerts.wording import method_title
from monitor.causes.cause import share_of
from monitor.cli import options
from monitor.cli.output import SEVERITY_STYLES, ExitStatus, console, plain, print_json, table, warn
from monitor.config.load import load_settings
from monitor.config.settings import Settings
from monitor.http.session import most_connections
from monitor.incidents.step import first_step
from monitor.model.measures import format_value
from monitor.model.severity import RANK
from monitor.model.snapshot import Snapshot
from monitor.rules.loading import load_rules
from monitor.rules.rule import RuleSet
from monitor.service.warnings import setup_warnings
from monitor.servicenow.api.client import Client
from monitor.servicenow.collect.reader import read_snapshot
from monitor.util.clock import rfc3339
from monitor.util.locale import Locale, format_time, plural, using
from monitor.util.memory import Memory

_COLUMNS = {
    "Backlog": "backlog",
    "Oldest wait": "oldest_wait",
    "Created": "created",
    "Finished": "finished",
    "Errors": "errors",
    "Late": "late",
    "Late ratio": "late_ratio",
    "Utilization": "utilization",
    "Jobs": "jobs",
}


@dataclass(frozen=True)
class CheckResult:
    instance: str
    snapshot: Snapshot
    matches: list[Alert]  # the most severe first
    problems: list[str]
    is_known: bool  # everything was read, and every rule judged
    can_all_fire: bool  # no rule lacks a measure without which it cannot


def _check(name: str, settings: Settings, rules: RuleSet) -> CheckResult:
    with closing(Client(settings.instances[name], time.time)) as client:
        snapshot = read_snapshot(client, Memory(), settings, time.time, rules.questions(name))
    state = first_step(name, snapshot, rules, settings)

    problems = [str(snapshot.failure)] if snapshot.failure else []
    problems += snapshot.problems
    for verdict in state.verdicts:
        if verdict.health == "broken":
            problems.append(f"Rule {verdict.rule.name} is broken: {verdict.error}")
        elif not verdict.can_fire:
            problems.append(f"Rule {verdict.rule.name}: {verdict.error}")
    # The monitor's alerts about itself watch no measure. Here they are the status and the problems instead.
    matches = [alert for alert in state.alerts if alert.watches]
    return CheckResult(
        instance=name,
        snapshot=snapshot,
        matches=sorted(matches, key=lambda alert: -RANK[alert.severity]),
        problems=list(dict.fromkeys(problems)),
        is_known=snapshot.complete and all(verdict.health == "ok" for verdict in state.verdicts),
        can_all_fire=all(verdict.can_fire for verdict in state.verdicts),
    )


def check(config: options.Config = None, as_json: options.Json = False) -> None:
    """Read the queues and judge the rules once. Stores and sends nothing, and ignores `for`.

    Exits with 0 when all is clear, 1 when a rule matches, and 3 when something could not be read or judged.

    Example: sysevent-monitor check --json
    """
    settings = load_settings(config)
    rules = load_rules(settings)
    warn(setup_warnings(settings, rules))
    with ThreadPoolExecutor(min(len(settings.instances), most_connections())) as pool:
        results = list(pool.map(lambda name: _check(name, settings, rules), settings.instances))
    if as_json:
        print_json({"instances": [_as_json(each) for each in results]})
    else:
        for index, each in enumerate(results):
            if index:
                console().print()
            with using(Locale(zone=settings.timezone)):
                _show(console(), each)
    if any(each.matches for each in results):
        raise typer.Exit(ExitStatus.MATCH)
    raise typer.Exit(ExitStatus.OK if all(each.is_known for each in results) else ExitStatus.UNKNOWN)


def _as_json(result: CheckResult) -> dict[str, Any]:
    snapshot = result.snapshot
    return {
        "name": result.instance,
        "status": "ok" if result.is_known else "unknown",
        "time": rfc3339(snapshot.time),
        "requests": snapshot.requests,
        "method": None if snapshot.failure else snapshot.method,
        "problems": result.problems,
        "queues": {queue: snapshot.queue_values(queue) for queue in sorted(snapshot.queues)},
        "matches": [
            {
                "rule": alert.rule,
                "severity": alert.severity,
                "labels": dict(alert.labels),
                "summary": alert.summary,
                **diagnosis_as_json(alert),
                "outlook": alert.diagnosis.outlook or None,
                "values": {name: alert.values.get(name) for name in alert.watches},
                "link": alert.link or None,
            }
            for alert in result.matches
        ],
    }


def _show(out: Console, result: CheckResult) -> None:
    snapshot, count = result.snapshot, len(result.matches)
    if count:
        verdict = Text(f"{count} match{'es' if count > 1 else ''}", "bold red")
    elif result.is_known and result.can_all_fire:
        verdict = Text("all clear", "bold green")
    else:
        verdict = Text(
            "no match, but not every rule can fire" if result.is_known else "unknown", "bold yellow"
        )
    about = f"  {format_time(snapshot.time, seconds=True)}, {plural(snapshot.requests, 'request')}"
    if not snapshot.failure:
        about += f", {method_title(snapshot.method)}"
    out.print(Text.assemble((result.instance, "bold"), ": ", verdict, (about, "dim")))

    if "backlog" not in snapshot.unknown:
        queues = table("Queue", *_COLUMNS, right=tuple(_COLUMNS))
        for queue in sorted(snapshot.queues):
            values = snapshot.queue_values(queue)
            cells = (
                "-"
                if values[name] is None and name in snapshot.absent_somewhere
                else format_value(name, values[name])
                for name in _COLUMNS.values()
            )
            queues.add_row(plain(queue), *cells)
        out.print()
        out.print(queues)
    for alert in result.matches:
        out.print()
        _show_match(out, alert)
    for problem in result.problems:
        out.print()
        out.print(Text.assemble(("problem ", "yellow"), plain(problem)))


def _show_match(out: Console, alert: Alert) -> None:
    out.print(Text.assemble((alert.severity, SEVERITY_STYLES[alert.severity]), " ", (alert.rule, "bold")))
    lines = [alert.summary, alert.diagnosis.outlook, alert.diagnosis.remark]
    for cause in alert.diagnosis.causes:
        lines += (
            f"Cause, {share_of(cause)}: {cause.text}",
            f"First step: {cause.mend}",
            f"Lasting fix: {cause.fix}",
        )
    for line in lines:
        if line:
            out.print(Padding.indent(plain(line), 2), soft_wrap=False)
