"""An incident from healthy to resolved, on each kind of instance that differs from what is assumed."""

from contextlib import closing

import pytest

from monitor.simulator import Instance, Platform, Switches, incidents, serve
from monitor.store import alerts, checks
from tests.support.daemon import Crank, write_config
from tests.support.reading import truth
from tests.support.simulator import NOW, ManualClock

pytestmark = pytest.mark.slow

SLOT = 900
DIFFERENCES = {
    "none": {},
    "stats refused": {"stats_refused": {"*"}},
    "min and max in another zone": {"min_max_zone": "America/Denver"},
    "min and max with a fraction": {"min_max_format": "%Y-%m-%d %H:%M:%S.0"},
    "literals in another zone": {"literal_zone": "Asia/Tokyo"},
    "grouped by day": {"time_groups": "day"},
    "grouped as midnight": {"time_groups": "midnight"},
    "duration unreadable": {"unreadable_fields": {"sysevent.processing_duration"}},
    "ranges dropped on process_on": {"query_range": {"sysevent.process_on": "dropped"}},
    "ranges dropped on sys_updated_on": {"query_range": {"sysevent.sys_updated_on": "dropped"}},
    "finish leaves the update time": {"finish_sets_updated": False},
    "claim leaves the update time": {"claim_sets_updated": False},
    "neither sets it": {"finish_sets_updated": False, "claim_sets_updated": False},
    "short URLs behind a gateway": {"longest_url": 2048, "gateway_path": "/snow-gw"},
}
# The measures that an instance cannot give. It must give all the others.
ABSENT = {
    "grouped by day": {"max_delay"},
    "grouped as midnight": {"max_delay"},
    "duration unreadable": {"max_duration"},
}
EXACT = ("backlog", "oldest_wait", "finished", "errors", "max_duration", "max_delay", "idle_for")


@pytest.mark.parametrize("difference", DIFFERENCES)
def test_a_draining_queue_is_delayed_but_not_stalled_and_then_resolves(tmp_path, difference):
    clock = ManualClock()
    instance = Instance(clock, Switches(**DIFFERENCES[difference]))
    platform = Platform(instance, seed=1, start=NOW - 900, rate=0.1)
    platform.start(incidents.burst(count=500, seconds=5.6), at=NOW + SLOT + 170)
    platform.follow_clock()
    firing = []
    with serve(instance) as server:
        config = write_config(tmp_path, server.url + instance.switches.gateway_path)
        with closing(Crank(config, clock, "us")) as crank:
            for _ in range(6):
                crank.turn()
                with crank.runtime.database.reading() as connection:
                    check = checks.latest(connection, ["prod"])["prod"]
                    firing.append({alert.rule for alert in alerts.open_alerts(connection, "prod")})
                values, expected = check.queues["default"], truth(instance).queue_values("default")
                assert check.complete, check.failure
                assert check.requests <= 40
                assert {name for name in EXACT if values[name] is None} == ABSENT.get(difference, set())
                for name in set(EXACT) - ABSENT.get(difference, set()):
                    # The model knows fractions of a second, which a row does not.
                    assert values[name] == pytest.approx(expected[name], abs=2), name
                assert values["late"] == pytest.approx(expected["late"], abs=20)
                assert (values["oldest_claim"] or 0) < 600
                clock.advance(SLOT)
    assert firing == [set(), set(), *[{"queue_delayed"}] * 3, set()]
