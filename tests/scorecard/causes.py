"""Scores the causes that the daemon's `step` and `analyze` name, against those that were planted."""

import copy
import re
from dataclasses import dataclass

from monitor.analysis.backtest import Replay
from monitor.analysis.investigation.analysis import analyze
from monitor.analysis.investigation.record import Record
from monitor.config.settings import Settings
from monitor.rules.loading import load_rules
from monitor.util.times import Period
from tests.scorecard.planting import BATCH, HOUR, KINDS, LASTS, World, plant
from tests.scorecard.queue import SLOT, serve, snapshots

SETTINGS = Settings()
RULES = load_rules(SETTINGS)
OUTCOMES = ("right", "absent", "wrong kind", "innocent")
ADVISES_A_STOP = re.compile(r"\b(stop|deactivate|disable|pause|switch off)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Score:
    judge: str  # "daemon" or "analyze"
    world: World
    seed: str
    kind: str
    outcome: str
    stops_innocent: bool
    detail: str


def score_world(seed, incidents=5):
    """Plants several incidents, each on its own, after the same history."""
    world = World(seed)
    past = world.ordinary(world.dice, world.since, world.begins)
    past = serve(past, world.design) if past else []
    slots = range(int(world.since // SLOT + 1) * SLOT, int(world.begins + LASTS), SLOT)
    before, after = [each for each in slots if each <= world.begins], [s for s in slots if s > world.begins]
    daemon = Replay(RULES, "prod", SETTINGS)
    for snapshot in snapshots(past, world.design, [], before):
        daemon.feed(snapshot.time, snapshot)

    scores = []
    for number in range(incidents):
        kind, case = KINDS[(seed // 15 * 3 + seed + 2 * number) % len(KINDS)], f"{seed}.{number}"
        incident = plant(world, kind, case)
        events = [each for each in past if each.claimed <= world.begins]
        events += incident.run(each for each in past if each.claimed > world.begins)
        if _is_late(events, world):
            found = {
                "daemon": _by_daemon(_copy(daemon), events, incident, after),
                "analyze": _by_analyze(events, world),
            }
            scores += (_score(judge, incident, case, kind, named) for judge, named in found.items())
    return scores


def _copy(daemon):
    return copy.deepcopy(daemon, {id(each): each for each in (RULES, *RULES.rules)})


def _is_late(events, world):
    """Whether enough started late for the built-in rules to call it an incident."""
    planted = (each for each in events if world.begins <= each.due < world.begins + 2 * HOUR)
    return sum(each.started - each.due > 300 for each in planted) >= 10


def _by_daemon(daemon, events, incident, slots):
    """The causes of the alerts that match, at each check."""
    named = []
    for snapshot in snapshots(events, incident.world.design, incident.outages, slots):
        daemon.feed(snapshot.time, snapshot)
        matching = [each for each in daemon.state.open_alerts if each.latest.at == snapshot.time]
        named.append([cause for each in matching for cause in each.diagnosis.causes])
    return named


def _by_analyze(events, world):
    """The causes of each incident."""
    end = world.begins + LASTS
    rows = [each.row(end) for each in events]
    period = Period(world.since, end)
    record = Record(rows=rows, period=period, as_of=end, spans=[(world.since, end)])
    found = analyze(record, SETTINGS, RULES).incidents
    return [each.causes for each in found if each.last_seen > world.begins]


def _score(judge, incident, case, kind, named):
    world, causes = incident.world, [cause for each in named for cause in each]
    keys = {(cause.kind, cause.event) for cause in causes}
    allowed = set().union(*incident.truths)
    if world.batches(world.begins - 2 * HOUR, world.begins + LASTS):
        allowed.add(("flood", BATCH))  # a nightly flood is still a flood
    innocent = [cause for cause in causes if cause.event not in {None, *(event for _, event in allowed)}]
    if innocent:
        outcome = "innocent"
    elif keys - allowed:
        outcome = "wrong kind"
    else:
        outcome = "right" if all(truth & keys for truth in incident.truths) else "absent"
    story = " | ".join(", ".join(dict.fromkeys(f"{c.kind} {c.event or ''}" for c in each)) for each in named)
    detail = f"{world.traffic}, {world.design}, load {world.load:.2f}, {incident.truths}: {story}"
    stops = any(ADVISES_A_STOP.search(f"{cause.mend} {cause.fix}") for cause in innocent)
    return Score(judge, world, case, kind, outcome, stops, detail)
