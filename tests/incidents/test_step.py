"""`step` as a function: the same input gives the same output, and stays as it was."""

from copy import deepcopy
from dataclasses import replace

from monitor.config.settings import Settings
from monitor.incidents.step import State, retire_all, step
from monitor.rules.loading import load_rules
from tests.support.rules import snapshot
from tests.support.simulator import NOW

SLOT, DAY = 900, 86400
MAIL = {"type": "email", "host": "127.0.0.1", "sender": "monitor@example.com", "to": ["ops@example.com"]}
SETTINGS = Settings.model_validate({"channels": {"mail": MAIL}})
RULES = load_rules(SETTINGS)
LATE = {"mail/batch": {"backlog": 600, "oldest_wait": 400, "created": 600, "finished": 100, "idle_for": 1}}


def check(state, time, events=None):
    return step(state, replace(snapshot(events), time=time), RULES, SETTINGS, time, time)


def test_it_changes_no_argument_and_gives_the_same_again():
    state, reasons = State(instance="prod"), []
    for time in (NOW + day * DAY + number * SLOT for day in range(5) for number in range(3)):
        events, kept = LATE if (time - NOW) % DAY < 2 * SLOT else None, deepcopy(replace(state, verdicts=()))
        (after, notices), (again, notices_again) = check(state, time, events), check(state, time, events)
        assert replace(state, verdicts=()) == kept
        assert after == again
        assert [replace(each, id="") for each in notices] == [replace(each, id="") for each in notices_again]
        state = after
        reasons += [each.reason for each in notices]
    assert reasons == ["firing", "resolved"] * 3
    assert [(each.alerts, bool(each.usual_at), each.news_at) for each in state.incidents] == [
        ((5,), True, None)
    ]


def test_the_outlook_compares_with_the_check_before():
    state, _ = check(State(instance="prod"), NOW, {"mail/batch": LATE["mail/batch"] | {"backlog": 900}})
    [alert] = check(state, NOW + SLOT, LATE)[0].alerts
    assert alert.diagnosis.outlook.startswith("The backlog is draining: down 300 in 15m")


def test_a_queue_is_forgotten_with_its_snapshots():
    state, _ = check(State(instance="prod"), NOW, {"mail/batch": {"created": 1}})
    assert set(check(state, NOW + 30 * DAY)[0].last_seen) == {"default", "mail"}
    assert set(check(state, NOW + 31 * DAY)[0].last_seen) == {"default"}


def test_a_removed_instances_alerts_end():
    state, _ = check(State(instance="prod"), NOW, LATE)
    after, [notice] = retire_all(state, SETTINGS, NOW + SLOT, NOW + SLOT)
    assert (after.open_alerts, notice.reason) == ([], "resolved")
    assert notice.alerts[0].resolution == "the instance was removed"
