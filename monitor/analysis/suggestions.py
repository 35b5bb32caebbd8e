"""Thresholds for each queue, from what has been usual for it."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from statistics import median_low

from monitor.model.measures import MEASURES, format_value
from monitor.model.snapshot import Snapshot
from monitor.util.clock import Seconds, Timestamp
from monitor.util.locale import format_duration

FEWEST_CHECKS = 40  # with fewer, the 95th percentile is next to the worst
_A_WEEK = 7 * 86400 - 3600
_HEADROOM = 2
# No suggestion is lower, or a queue that is usually empty would fire on its first few events.
_FLOORS = {"oldest_wait": 120, "backlog": 100, "created": 100}
_RULES = {"wait": ("oldest_wait",), "load": ("backlog", "created")}


def suggest(instance: str, history: Iterable[tuple[Timestamp, Snapshot]]) -> list[str]:
    """Lines of YAML: entries for a `rules:` list, and comments."""
    slots = []
    seen: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for slot, snapshot in history:
        if snapshot.complete:
            slots.append(slot)
            for queue in snapshot.queues:
                values = snapshot.queue_values(queue)
                for name in _FLOORS:
                    seen[queue][name].append(values[name] or 0)
    if len(slots) < FEWEST_CHECKS:
        return [f"# {instance}: the history is too short: {len(slots)} checks, of {FEWEST_CHECKS} needed."]
    span = slots[-1] - slots[0]
    lines = [
        f"# {instance}: twice the 95th percentile of {len(slots):,} checks over {format_duration(span)}."
    ]
    if span < _A_WEEK:
        lines.append("# The history is too short to hold a week's peaks, so these may be too low.")
    # The median of the latest gaps, since any one of them may be an outage.
    interval = median_low(after - before for before, after in pairwise(slots[-FEWEST_CHECKS:]))
    taken: set[str] = set()
    for queue in sorted(seen):
        usual = {name: _percentile_95(values, len(slots)) for name, values in seen[queue].items()}
        lines += _rules_for(instance, queue, usual, interval, taken)
    return lines


def _percentile_95(values: Sequence[float], checks: int) -> float:
    """Returns the 95th percentile, counting a check that does not mention the queue as 0."""
    ordered = [0.0] * (checks - len(values)) + sorted(values)
    return ordered[math.ceil(0.95 * checks) - 1]


def _rules_for(
    instance: str, queue: str, usual: Mapping[str, float], interval: Seconds, taken: set[str]
) -> Iterator[str]:
    stem = re.sub(r"[^a-z0-9]+", "_", f"{instance} {queue}".lower()).strip("_")[:40]
    while stem in taken:
        stem += "_2"
    taken.add(stem)
    for kind, names in _RULES.items():
        yield f"- name: unusual_{kind}_{stem}"
        yield f"  match: {{sn_instance: {_exactly(instance)}, queue: {_exactly(queue)}}}"
        yield "  # usually up to: " + ", ".join(f"{name} {format_value(name, usual[name])}" for name in names)
        yield "  when: " + " or ".join(f"{name} > {_threshold(name, usual[name])}" for name in names)
        yield f"  for: {format_duration(interval)}"


def _threshold(name: str, usual: float) -> str:
    least = max(_HEADROOM * usual, _FLOORS[name])
    if MEASURES[name].unit == "seconds":
        return f"{math.ceil(least / 60)}m"
    step = 10 ** (math.floor(math.log10(least)) - 1)  # two digits are all that a percentile can support
    return str(math.ceil(least / step) * step)


def _exactly(name: str) -> str:
    """A quoted glob that matches this name alone."""
    return json.dumps(re.sub(r"[*?\[]", r"[\g<0>]", name), ensure_ascii=not name.isprintable())
