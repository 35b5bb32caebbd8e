"""Reads and judges each instance once, without the database, for `check`."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

from monitor.alerts.alert import Alert
from monitor.alerts.judging import judge
from monitor.config.settings import Settings
from monitor.http.session import most_connections
from monitor.model.severity import RANK
from monitor.model.snapshot import Snapshot
from monitor.rules.loading import RuleSet
from monitor.servicenow.api.client import Client
from monitor.servicenow.collect.reader import read_snapshot
from monitor.util.clock import Clock
from monitor.util.memory import Memory


@dataclass(frozen=True)
class CheckResult:
    instance: str
    snapshot: Snapshot
    matches: list[Alert]  # the most severe first
    problems: list[str]
    is_known: bool  # everything was read, and every rule judged


def check_all(settings: Settings, rules: RuleSet, clock: Clock) -> list[CheckResult]:
    with ThreadPoolExecutor(min(len(settings.instances), most_connections())) as pool:
        return list(pool.map(lambda name: _check(name, settings, rules, clock), settings.instances))


def _check(name: str, settings: Settings, rules: RuleSet, clock: Clock) -> CheckResult:
    instance, memory = settings.instances[name], Memory()
    with closing(Client(instance, clock, memory)) as client:
        snapshot = read_snapshot(client, memory, settings, clock, rules.questions(name))
    judgement = judge(rules, snapshot, instance=name, url=instance.url, slot=snapshot.time)

    problems = [str(snapshot.failure)] if snapshot.failure else []
    problems += snapshot.problems
    problems += [
        f"Rule {verdict.rule.name} is broken: {verdict.error}"
        for verdict in judgement.verdicts
        if verdict.health == "broken"
    ]
    # The monitor's alerts about itself watch no measure. Here they are the status and the problems instead.
    matches = [alert for alert in judgement.alerts if alert.watches]
    return CheckResult(
        instance=name,
        snapshot=snapshot,
        matches=sorted(matches, key=lambda alert: -RANK[alert.severity]),
        problems=list(dict.fromkeys(problems)),
        is_known=snapshot.complete and all(verdict.health == "ok" for verdict in judgement.verdicts),
    )
