"""Whatever the rules and settings are, and however they change, whoever heard of a trouble hears its end."""

import random
from dataclasses import replace

import pytest

from monitor.config.settings import Settings
from monitor.incidents.silences import Silence
from monitor.incidents.step import State, step
from monitor.model.measures import QueueFacts
from monitor.model.snapshot import Failure, Snapshot, failed_snapshot
from monitor.notify.templates import load_templates
from tests.support.days import HOOK, MAIL, SLOT, START, failing, flood, slow
from tests.support.rules import rules_from

pytestmark = pytest.mark.slow

CHANNELS = {
    "all": MAIL,
    "pager": MAIL | {"min_severity": "critical"},
    "hr": MAIL | {"match": {"event": "hr"}},
}
RULES = (
    "name: queue_delayed, for: 1h",
    "name: queue_stalled, keep_firing_for: 1h, repeat: 30m",
    "name: processor_down, keep_firing_for: 1h, notify: [hook]",
    "name: event_slow, severity: critical",
    "name: event_errors, keep_firing_for: 0s",
    "name: own, when: backlog > 10, clear_when: backlog == 0",
    "name: of_events, by: [queue, event], when: oldest_wait > 3m, digest: true",
)
TEMPLATES = load_templates(Settings())


def any_snapshot(dice):
    events = {}
    for make in dice.sample([flood, slow, failing], dice.choice([0, 0, 1, 1, 2])):
        figures = {} if make is failing else {"wait": dice.choice([0, 400, 900, 2200])}
        events |= make(name=dice.choice(["hr", "it"]), **figures)
    facts = {"default": QueueFacts(jobs=2, jobs_failing=dice.choice([0, 0, 0, 1, 2]))}
    down = failed_snapshot(0, SLOT, Failure("network", "Down."))
    return (
        down
        if dice.random() < 0.08
        else Snapshot(time=0, window=SLOT, events={"default": events}, facts=facts)
    )


@pytest.mark.parametrize("seed", range(4))
def test_every_recipients_last_word_is_the_end(tmp_path, seed):
    dice, state, last = random.Random(seed), State(instance="prod"), {}
    for number in range(260):
        slot = START + number * SLOT
        if number % 60 == 0:
            channels = CHANNELS | {"hook": HOOK}
            settings = Settings.model_validate(
                {"channels": channels, "digest": dice.choice(["09:00"] * 3 + ["off"])}
            )
            rules = rules_from(tmp_path, *dice.sample(RULES, 3), channels=channels)
            matchers = {"alertname": [dice.choice(["queue_*", "event_*", "none"])]}
            state = replace(
                state, silences=[Silence(matchers=matchers, starts_at=0, ends_at=slot + 20 * SLOT)]
            )
        if number >= 240:
            snapshot = Snapshot(time=0, window=SLOT)
        elif not number or dice.random() < 0.4:
            snapshot = any_snapshot(dice)
        state, notices = step(state, replace(snapshot, time=slot), rules, settings, slot, slot)
        assert sum(each.holds_queue for each in state.incidents) <= 1
        for notice in notices:
            last[notice.channel] = notice.reason
            assert len(TEMPLATES.draft(notice).text.splitlines()) <= 25
    assert set(last.values()) == {"resolved"}
    assert (state.told, state.incidents) == ({}, [])
