from concurrent.futures import ThreadPoolExecutor

import pytest

from monitor.simulator.faults import BAD_REPLIES
from monitor.simulator.wire import failure, json_reply
from tests.support.connection import connect, error_of
from tests.support.simulator import NOW, PASSWORD, Tls, event

pytestmark = pytest.mark.slow

KINDS = {
    "throttled": "session_overflow rate_limited rate_limited_until_date semaphores_full",
    "missing": "invalid_table unknown_uri no_record",
    "login": "unauthenticated unauthenticated_old_wording mfa_required token_refused",
    "forbidden": "api_acl field_acl ip_rule oauth_scope table_closed",
    "cancelled": "cancelled_beside_result cancelled_broken_json cancelled_500",
    "network": "internal_error load_balancer_timeout bad_gateway unavailable cut_short dripping "
    "dripping_headers no_answer connection_closed connection_reset reset_after_running",
}
KIND_OF = {name: kind for kind, names in KINDS.items() for name in names.split()}
READS = {
    "count": lambda client: client.count("sysevent", ""),
    "groups": lambda client: client.stats("sysevent", "", by=["name"]),
    "rows": lambda client: client.rows("sysevent", "", fields=["name"], limit=5),
}


@pytest.fixture
def sn():
    with connect() as connection:
        connection.instance.insert("sysevent", [event("a"), event("b", state="processed", duration=2)])
        yield connection


@pytest.mark.parametrize("fault", BAD_REPLIES)
def test_no_bad_reply_is_an_answer_and_none_outlasts_its_cause(sn, fault):
    endless = fault in ("dripping", "dripping_headers", "no_answer")
    for read in READS.values():
        sn.instance.faults.inject(fault, times=2)  # a refused aggregate is also asked of the Table API
        error = error_of(read, sn.new_client(deadline=0.15 if endless else 10))
        sn.instance.faults.clear()
        assert error.failure.kind == KIND_OF.get(fault, "bad_reply")
        sn.clock.advance(error.retry_after or 0)
        assert sn.new_client().count("sysevent", "") == 2


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("api_acl", "snc_platform_rest_api_access"),
        ("field_acl", "query_range"),
        ("ip_rule", "IP address"),
        ("oauth_scope", "auth scope"),
        ("table_closed", "web services"),
        ("mfa_required", "MFA"),
        ("unauthenticated", "snc_basic_auth_api_access"),
        ("hibernating", "Wake it"),
        ("redirect", "single sign-on"),
        ("rate_limited", "Rate Limit Rules"),
    ],
)
def test_a_failure_says_how_to_mend_it(sn, fault, words):
    sn.instance.faults.inject(fault, times=None)
    assert words in error_of(sn.client.count, "sysevent", "").failure.mend


def test_groups_and_aggregates(sn):
    groups = sn.client.stats(
        "sysevent", "", ["queue", "name"], [("min", "processed"), ("avg", "processing_duration")]
    )
    found = {
        (g.by["queue"], g.by["name"]): (
            g.count,
            g.time("min", "processed"),
            g.number("avg", "processing_duration"),
        )
        for g in groups
    }
    assert found == {("", "a"): (1, None, None), ("", "b"): (1, NOW, 2000)}
    assert (sn.client.requests, sn.client.instance_time) == (1, NOW)


@pytest.mark.parametrize("form", ["no_groups", "zero_group"])
@pytest.mark.parametrize("by", [[], ["name"]])
def test_no_rows_are_no_groups(sn, form, by):
    sn.instance.switches.grouped_zero = form
    assert sn.client.stats("sysevent", "name=none", by, [("min", "processed")]) == []


@pytest.mark.parametrize("form", ["blank", "absent"])
def test_an_aggregate_of_empty_values_is_none(sn, form):
    sn.instance.switches.empty_aggregate = form
    (group,) = sn.client.stats(
        "sysevent", "name=a", wanted=[("max", "processed"), ("sum", "processing_duration")]
    )
    assert (group.time("max", "processed"), group.number("sum", "processing_duration")) == (None, None)


@pytest.mark.parametrize("form", ["silent", "400"])
@pytest.mark.parametrize(
    "asked",
    [
        {"by": ["nmae"]},
        {"by": ["state", "nmae"]},
        {"wanted": [("min", "nmae")]},
        {"wanted": [("sum", "nmae")]},
    ],
)
def test_an_unknown_group_or_aggregate_field_is_an_error(sn, form, asked):
    sn.instance.switches.unknown_aggregate_field = form
    error = error_of(sn.client.stats, "sysevent", "", **asked)
    assert (error.failure.kind, "nmae" in error.failure.text) == ("missing", True)


@pytest.mark.parametrize(
    "stats",
    [
        *({"count": count} for count in ("", "-1", "1.5", "many", None, True, [], "9" * 5000)),
        {},
        [],
        {"count": "1"},
        {"count": "1", "min": "x"},
        {"count": "1", "min": {"process_on": []}},
        {"count": "1", "min": {"process_on": "5"}},
        {"count": "1", "min": {"process_on": "2026-13-01 00:00:00"}},
    ],
)
def test_odd_statistics_are_a_bad_reply(sn, stats):
    sn.instance.faults.inject(json_reply(200, {"result": {"stats": stats}}))
    error = error_of(
        lambda: sn.client.stats("sysevent", "", wanted=[("min", "process_on")])[0].time("min", "process_on")
    )
    assert error.failure.kind == "bad_reply"


def test_a_page_has_its_total_only_if_that_was_counted(sn):
    page = sn.client.rows("sysevent", "ORDERBYname", fields=["name"], limit=1, offset=1)
    assert (page.rows, page.total) == ([{"name": "b"}], 2)
    assert sn.client.rows("sysevent", "", fields=["name"], limit=1, count=False).total is None


def test_the_instances_time_is_unknown_without_a_date_header(sn):
    sn.client.count("sysevent", "")
    sn.instance.switches.date_header_offset = None
    sn.client.count("sysevent", "")
    assert sn.client.instance_time is None


def test_secret_columns_and_odd_table_names_never_reach_the_instance(sn):
    error_of(sn.client.rows, "sysevent", "", fields=["name", "parm2"], limit=1)
    error_of(sn.client.stats, "sysevent0003", "", by=["user_name"])
    error_of(sn.client.stats, "sysevent", "", wanted=[("max", "uri")])
    error_of(sn.client.count, "ECC Queue", "")
    assert sn.instance.request_count == 0


def test_the_instances_words_are_shown_without_secrets_or_control_characters(sn):
    sn.instance.faults.inject(failure(400, f"No \x1b[2J{PASSWORD}\n" + "x" * 9000))
    text = str(error_of(sn.client.count, "sysevent", ""))
    assert PASSWORD not in text
    assert text.isprintable()
    assert len(text) < 400


def test_a_stale_connection_is_retried_once(sn):
    sn.client.count("sysevent", "")
    sn.instance.faults.inject("connection_closed")
    assert sn.client.count("sysevent", "") == 2
    aim = sn.instance.faults.inject("connection_closed", times=None)
    error_of(sn.client.count, "sysevent", "")
    assert aim.hits == 2


def test_a_write_is_read_back_and_never_repeated(sn):
    created = sn.client.create("incident", {"short_description": "\u9045\u5ef6", "urgency": 1})
    changed = sn.client.update("incident", created["sys_id"], {"state": "6"})
    assert (changed["short_description"], changed["urgency"], changed["state"]) == ("\u9045\u5ef6", "1", "6")
    aim = sn.instance.faults.inject("connection_closed", times=None)
    assert error_of(sn.client.create, "incident", {}).failure.kind == "network"
    assert aim.hits == 1


def test_threads_take_turns_on_one_session_which_a_time_out_abandons(tmp_path):
    tls = Tls(tmp_path)
    with connect(tls.server()) as sn:
        sn.instance.switches.latency = 0.005
        client = sn.new_client(ca_file=tls.ca_file, deadline=1)
        with ThreadPoolExecutor(6) as pool:
            assert list(pool.map(lambda _: client.count("sysevent", ""), range(12))) == [0] * 12
        assert (sn.instance.sessions.opened, sn.instance.sessions.peak_requests, client.requests) == (
            1,
            1,
            12,
        )
        sn.instance.faults.inject("no_answer")
        error_of(client.count, "sysevent", "")
        client.count("sysevent", "")
        assert "cookie" not in sn.instance.requests[-1].headers
