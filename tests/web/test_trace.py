"""`/trace`."""

import pytest

from tests.support.simulator import NOW, event
from tests.web.watched import SCRIPT, SLOW

pytestmark = pytest.mark.slow

ID = "a" * 32


def test_without_a_record_it_asks_nothing_of_the_instance(watched):
    assert "Number, sys_id or address" in watched.text("/trace")
    assert "does not name a record" in watched.text("/trace?record=what", 400)
    assert watched.instance.request_count == 0


def test_the_cause_comes_from_the_daemons_incident_and_the_queue_is_not_read(held_up):
    held_up.instance.insert(
        "sysevent", [event(SCRIPT, state="processed", created=NOW - 700, delay=600, instance=ID)]
    )
    held_up.instance.requests.clear()
    text = held_up.text(f"/trace?record={ID}")
    assert f"its event {SCRIPT} waited 10m in queue default" in text
    assert f"behind slow runs of {SLOW}" in text
    assert not [each for each in held_up.instance.requests if "queueISEMPTY^ORqueue=DEFAULT" in each.query]


def test_an_instance_that_cannot_be_read_gives_no_answer(watched):
    watched.instance.faults.inject("bad_gateway", times=None)
    text = watched.text(f"/trace?record={ID}", 502)
    assert ("could not be read" in text, "no event was made" in text) == (True, False)
