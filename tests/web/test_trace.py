"""`/trace`."""

from itertools import product

import pytest

from monitor.service.trace import read_trace
from monitor.servicenow.trace import parse_record
from monitor.servicenow.verify.proofs import proven_time
from monitor.simulator import Platform, incidents
from monitor.store.incidents import of_instance
from tests.support.simulator import NOW, event
from tests.web.watched import SCRIPT, SLOW

pytestmark = pytest.mark.slow

HOUR, ID = 3600, "a" * 32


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


def test_a_wait_is_blamed_only_on_what_was_there_while_it_lasted(watched):
    for table in ("sysevent", "sys_trigger", "sys_cluster_state", "sys_event_processor"):
        watched.instance.delete(table)
    watched.instance.before_request.clear()
    platform, began = Platform(watched.instance, start=NOW - HOUR, rate=0.05, tasks=True), NOW + 3 * HOUR
    platform.start(incidents.slow_handler(), at=began, lasting=2400)
    platform.start(incidents.flood(rate=12), at=began + 2700, lasting=HOUR)
    while watched.clock() < began + 4500:
        platform.advance(watched.clock() + 900)
        watched.check(900)
    with watched.runtime.database.reading() as connection:
        stored = of_instance(connection, "prod", NOW)
    assert "flood" in {cause.kind for each in stored for cause in each.causes}

    rows = [row for row in watched.instance.rows("sysevent", name="incident.updated") if row["processed"]]
    early = [row for row in rows if row["sys_created_on"] + 310 < row["processed"] < began + 2600]
    client, blamed = watched.runtime.client("prod"), set()
    now = proven_time(client, watched.clock)
    for row, known in product(sorted(early, key=lambda row: row["processed"])[:4], (stored, [])):
        record = parse_record(row["instance"])
        found = read_trace(client, record, "", now, late_after=300, incidents=known, progress=lambda *_: 0)
        blamed |= {cause.kind for cause in found.causes[row["sys_id"]]}
    assert blamed == {"slow_handler"}
