"""Every way in which the simulator differs from what is assumed: each is adapted to, or fails the check."""

import json
from itertools import product

import pytest

from monitor.model.measures import MEASURES
from monitor.model.snapshot import TableQuestion
from monitor.servicenow.verify.assumptions import cross_check
from monitor.simulator.wire import Reply
from monitor.util.memory import Memory
from tests.support.reading import DAY, HOUR, MINUTE
from tests.support.simulator import NOW, event

pytestmark = pytest.mark.slow

TIMES = ("sys_created_on", "sys_updated_on", "process_on", "processed")
DURATIONS = {"avg_duration", "max_duration", "busy_time", "utilization"}
LATE = {"late", "late_ratio"}
NO_STATS = {"stats_refused": {"*"}}


def denied(field, way="dropped"):
    return {"query_range": {f"sysevent.{field}": way}}


def hiding(*fields):
    return [
        {switch: {f"sysevent.{field}" for field in fields}}
        for switch in ("missing_fields", "unreadable_fields")
    ]


WAYS = ("dropped", "empty", "403")
ZONES = ("Asia/Tokyo", "America/Denver", "Asia/Kathmandu")
# The switches, the way in which the events are then read, and the measures that are lost.
ADAPTED = [
    *((denied(field, way), "rows", set()) for field, way in product(TIMES[:3], WAYS)),
    *((denied("processed", way), "aggregates", LATE) for way in WAYS),
    (denied("process_on") | {"invalid_or_term": "matches_all"}, "rows", set()),
    (denied("processing_duration"), "aggregates", set()),
    *((switches, "aggregates", DURATIONS) for switches in hiding("processing_duration")),
    *((switches, "aggregates", LATE | {"max_delay"}) for switches in hiding("processed")),
    *((switches, "rows", {"oldest_claim"}) for switches in hiding("sys_updated_on")),
    *((switches, "aggregates", set()) for switches in hiding("name") + hiding("queue")),
    *(
        ({switch: zone}, "aggregates", set())
        for switch, zone in product(("literal_zone", "min_max_zone"), ZONES)
    ),
    ({"literal_zone": "America/Denver", "min_max_zone": "America/Denver"}, "aggregates", set()),
    *(
        ({"min_max_format": form}, "aggregates", set())
        for form in ("%Y-%m-%d %H:%M:%S.0", "%Y-%m-%dT%H:%M:%SZ")
    ),
    ({"min_max_format": "%d/%m/%Y %H:%M:%S"}, "rows", set()),
    ({"min_max_format": "%Y-%m-%d %H:%M:00"}, "rows", set()),
    *(({"time_groups": form}, "aggregates", {"max_delay"}) for form in ("day", "midnight", "labelled_day")),
    ({"time_groups": "local_second", "user_zone": "Asia/Tokyo"}, "aggregates", {"max_delay"}),
    ({"refused_groups": {"sysevent.processed", "sysevent.process_on"}}, "aggregates", {"max_delay"}),
    ({"refused_groups": {"sysevent.name"}}, "rows", set()),
    *(({"unions": way}, "aggregates", set()) for way in ("first_part", "no_rows")),
    *(({"date_header_offset": offset}, "aggregates", set()) for offset in (-HOUR, 300, None)),
    *(({"longest_url": 2048, "long_url_status": status}, "aggregates", set()) for status in (414, 403)),
    ({"longest_url": 1024}, "aggregates", set()),
    ({"hidden_rows": {"sysevent": "name=future"}, "stats_on_hidden_rows": "counted"}, "aggregates", set()),
    (NO_STATS, "rows", set()),
    (NO_STATS | {"literal_zone": "Asia/Tokyo", "longest_url": 2048}, "rows", set()),
    (NO_STATS | hiding("processing_duration")[1], "rows", DURATIONS),
]
# The switches, and words that the failure must hold.
FATAL = [
    *(
        (switches | {"returns_no_rows": no_rows}, field)
        for field, no_rows in product(("state", "process_on", "sys_created_on"), (False, True))
        for switches in hiding(field)
    ),
    ({"blind_tables": {"sysevent"}}, "sees no rows"),
    ({"blind_tables": {"*"}, "grouped_zero": "zero_group"}, "sees no rows"),
    ({"hidden_rows": {"sysevent": "nameISNOTEMPTY"}, "stats_on_hidden_rows": "filtered"}, "sees no rows"),
    ({"hidden_rows": {"sysevent": "name=stuck"}, "stats_on_hidden_rows": "403"}, "does not show"),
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


def named(value):
    """The same in every process, as parallel runs need, though a set's order is not."""
    if not isinstance(value, dict):
        return ""
    return "+".join(f"{name}={json.dumps(each, default=sorted)}" for name, each in value.items())


@pytest.mark.parametrize(("switches", "method", "lost"), ADAPTED, ids=named)
def test_a_difference_costs_only_the_measures_that_need_what_it_takes_away(rig, switches, method, lost):
    rig.add_trouble()
    rig.add(event("odd.second", state="processed", created=NOW - 77))
    expected = rig.values() | dict.fromkeys(lost)
    rig.flip(switches)

    changed, later = rig.check(), rig.check()
    rig.restart(Memory())
    first = rig.check()

    for snapshot in (later, first):
        assert (snapshot.complete, snapshot.method) == (True, method)
        assert snapshot.queue_values("default") == expected
    assert all(value in (None, expected[name]) for name, value in changed.queue_values("default").items())
    assert max(changed.requests, first.requests) <= 40
    assert later.requests <= 16
    assert bool(later.problems) == (
        bool(lost) or method == "rows" or any("_fields" in name for name in switches)
    )


@pytest.mark.parametrize("way", WAYS)
def test_the_backlog_survives_with_no_comparison_at_all(rig, way):
    rig.add_trouble()
    rig.flip(denied("*", way))
    values = rig.values()
    assert (values["backlog"], values["oldest_wait"], values["finished"]) == (3, 40 * MINUTE, None)


@pytest.mark.parametrize("mid_run", [False, True])
@pytest.mark.parametrize(("switches", "words"), FATAL, ids=named)
def test_what_leaves_no_way_to_read_fails_the_very_check_on_which_it_starts(rig, switches, words, mid_run):
    rig.add_trouble()
    if mid_run:
        assert rig.check().complete
    rig.flip(switches)

    snapshot = rig.check()

    assert words in str(snapshot.failure)
    assert {"backlog", "oldest_wait", "finished", "errors", "created", "late"} <= snapshot.unknown


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("state", ["processed", "ready"])
def test_an_idle_instance_is_proven_too(rig, state, rows):
    rig.add(*(event(state=state, created=NOW - 70 * HOUR) for _ in range(rows)))
    assert rig.check().method == "aggregates"
    rig.flip(denied("sys_updated_on", "empty"))
    assert rig.check().method == "rows"
    rig.switches.blind_tables.add("sysevent")
    snapshot = rig.check()
    assert (snapshot.failure.kind, snapshot.unknown) == ("unproven", set(MEASURES))


def test_no_clock_that_is_right_fails_the_check(rig):
    rig.add_trouble()
    rig.switches.date_header_offset, rig.skew = HOUR, -HOUR
    assert "Date header" in rig.check().failure.text


@pytest.mark.parametrize("switch", ["literal_zone", "min_max_zone"])
def test_a_wait_is_right_while_the_zones_clocks_are_put_back(rig, switch):
    rig.clock.now = began = NOW - 6 * HOUR  # Denver repeats the hour from 07:00 UTC
    rig.add(event("stuck", created=began - HOUR), event(state="processed", created=began - 2 * DAY))
    rig.flip({switch: "America/Denver"})
    for _ in range(14):
        now = rig.clock.advance(20 * MINUTE)
        rig.add(*(event(state="processed", created=now - ago, delay=3) for ago in (20, 600)))
        values = rig.values()
        assert (values["oldest_wait"], values["backlog"]) == (now - began + HOUR, 1)
        assert values["finished"] in (2, None)


@pytest.mark.parametrize(
    "switches", [NO_STATS, {"literal_zone": "Asia/Tokyo", "min_max_zone": "America/Denver"}], ids=named
)
def test_table_rules_are_served_by_what_was_learned(rig, switches):
    rig.add_trouble()
    rig.instance.insert("ecc_queue", [{"agent": "a", "sys_created_on": NOW - ago} for ago in (10, 100, 1000)])
    rig.flip(switches)
    (answer,) = rig.check(
        TableQuestion(table="ecc_queue", within=500, by=("agent",), figures=("count", "oldest"))
    ).tables
    assert [(group.by, group.figures) for group in answer.groups] == [(("a",), {"count": 2, "oldest": 100})]


def test_aggregates_that_disagree_with_the_rows_are_not_used(rig):
    def halve(_request, run):
        return Reply(
            200,
            run().body.replace(
                b'"sum":{"processing_duration":"90000"', b'"sum":{"processing_duration":"45000"'
            ),
        )

    rig.add_trouble()
    rig.instance.faults.inject(halve, when=lambda request: request.api == "stats", times=None)
    snapshot = rig.check()
    assert (snapshot.method, snapshot.queue_values("default")["busy_time"]) == ("rows", 90.1)
    assert "differ from their" in snapshot.problems[0]


@pytest.mark.parametrize("waiting", [0, 300])
@pytest.mark.parametrize(
    ("true", "false"),
    [(b'"count":"2"', b'"count":"1"'), (b"2026-11-01 11:00:00", b"2026-11-01 11:58:00")],
    ids=["backlog", "oldest wait"],
)
def test_aggregates_that_misstate_the_backlog_are_not_used(rig, true, false, waiting):
    rig.add_trouble()
    rig.add(*(event("more", created=NOW - 100) for _ in range(waiting)))
    rig.instance.faults.inject(
        lambda _request, run: Reply(200, run().body.replace(true, false)),
        when=lambda request: request.api == "stats" and request.query.startswith("stateNOT IN"),
        times=None,
    )
    snapshot = rig.check()
    assert (snapshot.method, snapshot.queue_values("default")["backlog"]) == ("rows", 3 + waiting)
    assert "backlog or oldest wait differs" in snapshot.problems[0]


def test_a_backlog_that_drains_during_the_cross_check_is_no_difference(rig):
    rig.add_trouble()
    rig.add(*(event(f"n{n}", created=NOW - 2 * HOUR + n) for n in range(40)))
    rig.instance.before_request.append(
        lambda request: rig.instance.delete("sysevent", name=f"n{request.number - 1}")
    )
    assert {each.name: each.verdict for each in cross_check(rig.client, rig.clock)}["Backlog"] == "held"


def test_a_backlog_that_was_not_there_is_not_said_to_agree(rig):
    rig.add_history()
    verdicts = {each.name: each.verdict for each in cross_check(rig.client, rig.clock)}
    assert (verdicts["Aggregate API"], verdicts["Backlog"]) == ("held", "not testable yet")


def test_a_negative_duration_does_not_fail_the_cross_check(rig):
    rig.add_trouble()
    rig.add(
        event("odd", state="processed", created=NOW - 50, processing_duration=-700),
        event("odd", state="processed", created=NOW - 40, duration=2),
    )
    assert rig.check().method == "aggregates"


def test_the_cross_check_is_repeated_daily_and_sooner_for_a_mended_acl(rig):
    rig.add_history()
    rig.flip(NO_STATS)
    assert rig.check().method == "rows"
    rig.flip({"stats_refused": set()})
    methods, cross_checks = [], 0
    for _ in range(30):
        now = rig.clock.advance(2 * HOUR)
        rig.add(*(event(state="processed", created=now - ago, duration=2) for ago in (20, 30)))
        methods.append(rig.check().method)
        cross_checks += any(
            "ORDERBYDESC" in request.query and "stateIN" in request.query and request.flag("sysparm_no_count")
            for request in rig.asked
        )
    assert set(methods[5:]) == {"aggregates"}
    assert cross_checks == 3


@pytest.mark.parametrize(
    ("switches", "false"),
    [
        ({}, set()),
        (NO_STATS, {"Aggregate API"}),
        (
            {"literal_zone": "Asia/Tokyo", "min_max_zone": "Asia/Tokyo"},
            {"Times in queries", "Times in aggregates"},
        ),
        ({"time_groups": "midnight", "date_header_offset": None}, {"Grouping by time", "Clock"}),
        (hiding("processing_duration")[1] | denied("processed"), {"Columns", "processed"}),
        ({"hidden_rows": {"sysevent": "name=stuck"}, "stats_on_hidden_rows": "filtered"}, {"Hidden rows"}),
    ],
    ids=named,
)
def test_each_assumption_is_reported_as_held_or_false(rig, switches, false):
    rig.add_trouble()
    rig.flip(switches)
    found = cross_check(rig.client, rig.clock)
    assert {each.name for each in found if each.verdict == "false"} == false
    assert all(each.detail for each in found if each.verdict != "held")


@pytest.mark.parametrize(("updated", "verdict"), [({}, "false"), ({"sys_updated_on": NOW - 1}, "held")])
def test_a_batch_and_its_finished_events_show_which_changes_set_the_update_time(rig, updated, verdict):
    rig.add_history()
    verdicts = {each.name: each.verdict for each in cross_check(rig.client, rig.clock)}
    assert (verdicts["Claim time"], verdicts["Finish time"]) == ("not testable yet",) * 2
    for created in (NOW - 50, NOW - 40, NOW - 30):
        times = {"created": created, "sys_updated_on": created} | updated
        rig.add(event(state="queued.1", **times), event(state="processed", delay=5, **times))
    verdicts = {each.name: each.verdict for each in cross_check(rig.client, rig.clock)}
    assert (verdicts["Claim time"], verdicts["Finish time"]) == (verdict,) * 2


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
    for nth in range(2, 13):
        rig.flip({"blind_tables": set(), "literal_zone": "UTC", "query_range": {}})
        rig.restart(Memory())
        at = rig.instance.request_count + nth
        rig.instance.before_request.append(lambda request, at=at: request.number == at and rig.flip(switches))
        values = rig.check().queue_values("default")
        assert {name: value for name, value in values.items() if value not in (None, truth[name])} == {}


@pytest.mark.parametrize("switches", HARMLESS, ids=lambda switches: "+".join(switches))
def test_a_harmless_difference_changes_nothing(rig, switches):
    rig.add_trouble()
    truth = rig.values()
    rig.flip(switches)
    assert rig.values() == truth
    rig.restart(Memory())
    assert rig.values() == truth


def test_a_mended_account_is_believed_at_once(rig):
    rig.add_trouble()
    rig.switches.blind_tables.add("sysevent")
    assert rig.check().failure
    rig.switches.blind_tables.clear()
    assert rig.check().complete


def test_witnesses_that_rotation_removed_are_replaced(rig):
    rig.add_trouble()
    rig.check()
    for witness in rig.client.profile.witnesses:
        rig.instance.update("sysevent", {"sys_id": f"new{witness.sys_id}"}, sys_id=witness.sys_id)
    assert rig.check().complete
    assert all(witness.sys_id.startswith("new") for witness in rig.client.profile.witnesses)


def test_an_unfinished_witness_gives_way_to_one_with_every_time(rig):
    rig.add(event(created=NOW - 9), event(created=NOW - 8))
    assert [rig.check().complete for _ in range(2)] == [True, True]
    rig.add(event(state="processed", created=rig.clock.advance(HOUR) - 5))
    assert rig.check().complete
    assert rig.client.profile.witnesses[0].empty == ()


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
    assert rig.check().method == "rows"
