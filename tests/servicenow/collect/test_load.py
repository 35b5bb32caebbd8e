"""What a check costs the instance: how far back it scans, and how long its URLs are."""

import pytest

from monitor.queries.query import UNFINISHED
from tests.support.reading import DAY, HOUR, MINUTE
from tests.support.simulator import NOW, event


@pytest.fixture(params=[set(), {"*"}], ids=["aggregates", "rows"])
def either_way(rig, request):
    rig.switches.stats_refused = request.param
    rig.add(*(event(state="processed", created=NOW - n * HOUR) for n in range(7 * 24)))
    return rig


def widest_scan(rig):
    return max(request.shards for request in rig.asked if request.table == "sysevent")


def test_the_whole_table_is_scanned_every_four_hours_and_an_old_claim_stays_in_sight(either_way):
    rig = either_way
    rig.add(event("old", state="queued.gone", created=NOW - 5 * DAY))
    rig.add(event("dated", created=NOW - 3 * DAY, process_on=NOW + 90 * MINUTE))
    rig.check()
    scans = []
    for _ in range(8):
        now = rig.clock.advance(HOUR)
        rig.add(event(state="processed", created=now - 30), event(state="processed", created=now - 20))
        values = rig.values()
        assert (values["oldest_claim"], values["oldest_wait"]) == (
            now - NOW + 5 * DAY,
            max(now - NOW - 5400, 0),
        )
        scans.append(
            any(request.query.startswith(UNFINISHED) and request.shards > 6 for request in rig.asked)
        )
    assert scans == [False, False, False, True] * 2


def test_a_calm_check_opens_one_shard_and_an_old_event_set_back_to_ready_is_found(either_way):
    rig = either_way
    rig.check()
    rig.clock.advance(30 * MINUTE)
    rig.add(event(created=NOW - 5 * DAY))
    rig.check()
    assert widest_scan(rig) == 1
    rig.clock.advance(4 * HOUR)
    assert rig.values()["backlog"] == 1


def test_a_url_that_was_refused_is_not_sent_again_after_a_restart(rig):
    rig.switches.longest_url = 2048
    rig.add(*(event(state="processed", created=NOW - ago - 400, delay=400) for ago in range(1, 900, 5)))
    assert rig.values()["late"] == 180
    rig.restart(rig.memory)
    assert rig.values()["late"] == 180
    assert 414 not in {request.status for request in rig.asked}
