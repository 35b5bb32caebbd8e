from monitor.analysis.suggestions import suggest
from monitor.model.measures import Tally
from monitor.model.snapshot import Snapshot


def test_an_outage_does_not_lengthen_for():
    slots = [*range(0, 50 * 900, 900), 50 * 900 + 3 * 86400]
    lines = suggest("prod", [(slot, Snapshot(time=slot, window=900)) for slot in slots])
    assert {line for line in lines if "for:" in line} == {"  for: 15m"}


def history(checks, queue):
    for number in range(1, checks + 1):
        tally = Tally(backlog=number, oldest_wait=number, created=1234)
        yield number * 900, Snapshot(time=0, window=900, events={queue: {"a": tally}})


def test_a_suggestion_is_twice_the_95th_percentile_rounded_up():
    lines = suggest("prod", history(1000, "flow[*]"))
    assert "  when: oldest_wait > 32m" in lines
    assert "  when: backlog > 1900 or created > 2500" in lines
    assert '  match: {sn_instance: "prod", queue: "flow[[][*]]"}' in lines
    assert not any("too short" in line for line in lines)


def test_a_few_checks_give_no_suggestion():
    assert suggest("prod", history(39, "default")) == [
        "# prod: the history is too short: 39 checks, of 40 needed."
    ]
