"""Every way in which the simulator answers a wrong question with HTTP 200."""

from itertools import product

import pytest

from monitor.model.measures import MEASURES
from monitor.servicenow.api.memory import ProcessMemory
from tests.support.reading import HOUR
from tests.support.simulator import NOW, event

TIMES = ("sys_created_on", "sys_updated_on", "process_on", "processed")
COLUMNS = (*TIMES, "name", "queue", "state", "processing_duration")

# The switches, and words that the failure must hold.
TRAPS = [
    *(
        ({"query_range": {f"sysevent.{field}": way}, "invalid_or_term": in_or}, field)
        for field, way, in_or in product(TIMES, ("dropped", "empty"), ("dropped", "matches_all"))
    ),
    *(({"query_range": {f"sysevent.{field}": "403"}}, "query_range") for field in TIMES),
    *(({"query_range": {"sysevent.*": way}}, "query_range") for way in ("dropped", "empty", "403")),
    *(
        ({"missing_fields": {f"sysevent.{field}"}, "returns_no_rows": no_rows}, field)
        for field, no_rows in product(COLUMNS, (False, True))
    ),
    *(({"unreadable_fields": {f"sysevent.{field}"}}, "read ACL") for field in COLUMNS),
    ({"missing_fields": {"sysevent.queue"}, "unknown_aggregate_field": "400"}, "queue"),
    *(({"literal_zone": zone}, "UTC") for zone in ("Asia/Tokyo", "America/Denver", "Asia/Kathmandu")),
    *(({"min_max_zone": zone}, "UTC") for zone in ("Asia/Tokyo", "America/Denver")),
    ({"literal_zone": "Asia/Tokyo", "min_max_zone": "Asia/Tokyo"}, "UTC"),
    *(({"date_header_offset": offset}, "Date header") for offset in (-HOUR, -300, 300, HOUR, None)),
    ({"blind_tables": {"sysevent"}}, "sees no rows"),
    ({"blind_tables": {"*"}, "grouped_zero": "zero_group"}, "sees no rows"),
    ({"hidden_rows": {"sysevent": "nameISNOTEMPTY"}, "stats_on_hidden_rows": "filtered"}, "sees no rows"),
    ({"stats_refused": {"sysevent"}}, "snc_platform_rest_api_access"),
    ({"refused_tables": {"sysevent"}}, "read ACL"),
    ({"missing_tables": {"sysevent"}}, "sysevent"),
    ({"basic_allowed": False}, "snc_basic_auth_api_access"),
    ({"mfa_required": True}, "401"),
    ({"hourly_limit": 0}, "429"),
    ({"semaphore_places": 0}, "429"),
    ({"quota_rows": 0}, "cancelled"),
]
HARMLESS = [
    {"user_zone": "Australia/Sydney"},
    {"returns_no_rows": True},
    {"invalid_or_term": "matches_all", "emptied_part": "ignored"},
    {"grouped_zero": "zero_group", "empty_aggregate": "absent", "unknown_aggregate_field": "400"},
    {"hidden_rows": {"sysevent": "name=stuck"}},
    {"missing_fields": {"sysevent.partition"}, "unreadable_fields": {"sysevent.parm1", "sysevent.parm2"}},
    {"read_only_tables": {"*"}, "stats_refused": {"sys_trigger", "sys_cluster_state"}},
]


def flip(rig, switches):
    for name, value in switches.items():
        setattr(rig.switches, name, value)


@pytest.mark.parametrize("mid_run", [False, True])
@pytest.mark.parametrize(("switches", "words"), TRAPS, ids=lambda switches: "+".join(switches))
def test_a_trap_fails_the_very_check_on_which_it_starts(rig, switches, words, mid_run):
    rig.add_trouble()
    if mid_run:
        assert rig.check().complete
    flip(rig, switches)

    snapshot = rig.check()

    assert words in str(snapshot.failure)
    assert {"backlog", "oldest_wait", "finished", "errors", "created", "late"} <= snapshot.unknown
    assert snapshot.requests <= 12


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("state", ["processed", "ready"])
@pytest.mark.parametrize(
    "switches",
    [{"blind_tables": {"sysevent"}}, *(trap for trap, _ in TRAPS[:16:2])],
    ids=lambda switches: "+".join(switches),
)
def test_a_trap_is_found_on_an_idle_instance_too(rig, switches, state, rows):
    rig.add(*(event(state=state, created=NOW - 70 * HOUR) for _ in range(rows)))
    assert rig.check().complete
    flip(rig, switches)
    snapshot = rig.check()
    assert (snapshot.failure.kind, snapshot.unknown) == ("unproven", set(MEASURES))


@pytest.mark.parametrize(
    "switches",
    [
        {"blind_tables": {"sysevent"}},
        {"literal_zone": "Asia/Tokyo"},
        {"literal_zone": "America/Denver"},
        *({"query_range": {f"sysevent.{field}": way}} for field, way in product(TIMES, ("dropped", "empty"))),
    ],
    ids=lambda switches: "+".join(switches),
)
def test_a_trap_that_starts_between_two_requests_gives_no_wrong_number(rig, switches):
    rig.add_trouble()
    truth = rig.values()
    for nth in range(2, 10):
        flip(rig, {"blind_tables": set(), "literal_zone": "UTC", "query_range": {}})
        rig.restart(ProcessMemory())
        at = rig.instance.request_count + nth
        rig.instance.before_request.append(
            lambda request, at=at: request.number == at and flip(rig, switches)
        )
        values = rig.check().queue_values("default")
        assert {name: value for name, value in values.items() if value not in (None, truth[name])} == {}


@pytest.mark.parametrize("switches", HARMLESS, ids=lambda switches: "+".join(switches))
def test_a_harmless_difference_changes_nothing(rig, switches):
    rig.add_trouble()
    truth = rig.values()
    flip(rig, switches)
    assert rig.values() == truth
    rig.restart(ProcessMemory())
    assert rig.values() == truth


def test_one_hidden_row_that_closes_the_aggregate_api_is_unknown(rig):
    rig.add_trouble()
    flip(rig, {"hidden_rows": {"sysevent": "name=stuck"}, "stats_on_hidden_rows": "403"})
    snapshot = rig.check()
    assert (snapshot.failure.kind, snapshot.queue_values("default")["backlog"]) == ("forbidden", None)


def test_a_mended_account_is_believed_at_once(rig):
    rig.add_trouble()
    rig.switches.blind_tables.add("sysevent")
    assert rig.check().failure
    rig.switches.blind_tables.clear()
    assert rig.check().complete


def test_witnesses_that_rotation_removed_are_replaced_within_the_budget(rig):
    rig.add_trouble()
    rig.check()
    for witness in rig.memory.recall("proof")["witnesses"]:
        rig.instance.update("sysevent", {"sys_id": f"new{witness['sys_id']}"}, sys_id=witness["sys_id"])
    snapshot = rig.check()
    assert (snapshot.complete, snapshot.requests) == (True, 12)


def test_an_unfinished_witness_gives_way_to_one_with_every_time(rig):
    rig.add(event(created=NOW - 9), event(created=NOW - 8))
    rig.check()
    rig.add(event(state="processed", created=NOW - 5))
    assert [rig.check().complete for _ in range(2)] == [True, True]
    assert set(rig.memory.recall("proof")["witnesses"][0]["filled"]) == set(TIMES)


def test_a_backlog_with_no_process_on_does_not_prove_that_its_range_finds_rows(rig):
    rig.add_trouble()
    rig.add(event("undated", process_on=None))
    rig.check()

    def empty_the_range_term(request):
        if "stateNOT IN" in request.query:
            rig.instance.delete("sysevent", name="stuck")  # as if only the rows that are ISEMPTY came through
        elif rig.instance.count("sysevent", name="stuck") == 0 and "sys_id=" in request.query:
            rig.switches.query_range["sysevent.process_on"] = "empty"

    rig.instance.before_request.append(empty_the_range_term)
    assert "backlog" in rig.check().unknown
