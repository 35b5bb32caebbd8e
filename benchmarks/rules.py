"""How long it takes to judge 1,000 measure rules on 50 queues and 2,000 queue and event pairs.

No two rules are the same, and no event name is in two queues. A third of the rules have a summary template.
Each figure is the best of five runs, in processor time.
"""

import random
import sys
import tempfile
import time
from pathlib import Path

from monitor.config.settings import Settings
from monitor.model.measures import Tally
from monitor.model.snapshot import Snapshot
from monitor.rules.evaluation import evaluate
from monitor.rules.loading import load_rules
from monitor.rules.rule import RuleSet

RULES, PER_EVENT, QUEUES, PAIRS = 1000, 50, 50, 2000
TARGET = 1.0  # seconds
RUNS = 5


def snapshot_with(troubled: float) -> Snapshot:
    """That share of the queues is in trouble, with every event in them."""
    chance = random.Random(1)
    events: dict[str, dict[str, Tally]] = {}
    for pair in range(PAIRS):
        queue = pair % QUEUES
        trouble = queue < troubled * QUEUES
        events.setdefault(f"queue{queue}" if queue else "default", {})[f"app{pair % 199}.event{pair}"] = (
            Tally(
                backlog=chance.randrange(2000, 9000) if trouble else chance.randrange(3),
                oldest_wait=chance.uniform(2000, 4000) if trouble else chance.uniform(0, 20),
                created=chance.randrange(500),
                finished=100,
                timed=100,
                busy_time=chance.uniform(0, 9),
                idle_for=chance.uniform(0, 60),
            )
        )
    return Snapshot(time=0, window=900, events=events)


def rule_text(number: int) -> str:
    keys = [
        f"name: rule{number}",
        f"when: (oldest_wait > {600 + number}s and backlog >= 5) or (errors > 10 and error_ratio > 5%)",
    ]
    if number < PER_EVENT:
        keys.append("by: [queue, event]")
    elif number % 4 == 0:
        keys.append(f"match: {{event: 'app{number % 199}.*'}}")
    elif number % 4 == 1:
        keys.append(f"exclude: {{event: '*.event{number}'}}")
    if number % 3 == 0:
        keys.append(f"summary: 'Rule {number}: {{{{ queue }}}} has waited {{{{ oldest_wait }}}}'")
    return f"  - {{{', '.join(keys)}}}\n"


def measure(rules: RuleSet, snapshot: Snapshot) -> tuple[float, int]:
    times = []
    for _ in range(RUNS):
        start = time.process_time()
        verdicts = evaluate(rules, snapshot, instance="prod", known_queues=(), open_alerts={})
        times.append(time.process_time() - start)
        if any(verdict.health != "ok" for verdict in verdicts):
            sys.exit("A rule was not judged, so the time means nothing.")
        matches = sum(len(verdict.findings) for verdict in verdicts)
        del verdicts
    return min(times), matches


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "rules.yaml")
        path.write_text("rules:\n" + "".join(map(rule_text, range(RULES))))
        many = load_rules(Settings(rules=(path,)))
    five = load_rules(Settings())
    print(f"| Queues in trouble | Five rules | {RULES:,} more rules | Their matches | Under {TARGET:g} s |")
    print("| --- | ---: | ---: | ---: | --- |")
    missed = False
    for troubled in (0, 0.1, 0.3, 1):
        snapshot = snapshot_with(troubled)
        (baseline, few), (seconds, matches) = measure(five, snapshot), measure(many, snapshot)
        # With every queue in trouble nearly every judgement is a match. That shows the ceiling.
        result = "not required" if troubled == 1 else "yes" if seconds < TARGET else "NO"
        missed |= result == "NO"
        times = f"{baseline * 1000:.0f} ms | {seconds * 1000:.0f} ms"
        print(f"| {troubled * QUEUES:g} of {QUEUES} | {times} | {matches - few:,} | {result} |")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
