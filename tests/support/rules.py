"""Rule sets from text, and snapshots from a few figures."""

from monitor.config.settings import Settings
from monitor.model.measures import Tally
from monitor.model.snapshot import Snapshot
from monitor.rules.evaluation import evaluate
from monitor.rules.loading import load_rules


def rules_from(folder, *entries, **settings):
    """The built-in rules and these entries, each the inside of a flow mapping."""
    path = folder / "rules.yaml"
    path.write_text("rules:\n" + "".join(f"  - {{{entry}}}\n" for entry in entries), encoding="utf-8")
    return load_rules(Settings(rules=[path], **settings))


def snapshot(events=None, **rest):
    """`events` holds a tally's figures by `queue/event`."""
    by_queue = {}
    for key, figures in (events or {}).items():
        queue, name = key.split("/")
        by_queue.setdefault(queue, {})[name] = Tally(**figures)
    return Snapshot(time=0, window=900, events=by_queue, **rest)


def verdicts(rule_set, taken, *, instance="prod", known_queues=(), open_alerts=None):
    found = evaluate(
        rule_set, taken, instance=instance, known_queues=known_queues, open_alerts=open_alerts or {}
    )
    return {verdict.rule.name: verdict for verdict in found}
