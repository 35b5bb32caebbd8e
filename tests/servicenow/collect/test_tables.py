from dataclasses import replace

import pytest

from monitor.model.snapshot import TableGroup, TableQuestion
from monitor.servicenow.collect.tables import answer
from tests.support.connection import connect
from tests.support.simulator import NOW, event

INPUT = TableQuestion(table="ecc_queue", query="queue=input^state=ready")


@pytest.fixture
def sn():
    with connect() as connection:
        connection.instance.add_table("ecc_queue", {"size": "integer"})
        rows = [
            ("a", "ready", 60, 10),
            ("a", "ready", 600, 30),
            ("b", "ready", 7200, None),
            ("b", "error", 5, 1),
        ]
        connection.instance.insert(
            "ecc_queue",
            [
                {"agent": agent, "queue": "input", "state": state, "sys_created_on": NOW - age, "size": size}
                for agent, state, age, size in rows
            ],
        )
        yield connection


def ask(sn, *questions):
    return answer(sn.client, sn.memory, questions, sn.clock.now)


def one(sn, **changes):
    return ask(sn, replace(INPUT, **changes))[0]


def count(sn, **changes):
    found = one(sn, **changes)
    assert found.failure is None
    return sum(group.figures["count"] for group in found.groups)


def cost(sn, *questions):
    before = sn.instance.request_count
    ask(sn, *questions)
    return sn.instance.request_count - before


@pytest.mark.parametrize("empty", ["blank", "absent"])
def test_figures_by_group(sn, empty):
    sn.instance.switches.empty_aggregate = empty
    figures = ("count", "oldest", "min(size)", "max(size)", "avg(size)", "sum(size)")
    assert one(sn, by=("agent",), figures=figures).groups == (
        TableGroup(("a",), dict(zip(figures, (2, 600, 10, 30, 20, 40), strict=True))),
        TableGroup(("b",), dict(zip(figures, (1, 7200, None, None, None, None), strict=True))),
    )


@pytest.mark.parametrize("no_rows", [False, True])
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", 3),
        ("state=ready^NQstate=error^ORDERBYagent^", 3),
        ("state%3Dready%5Eagent%3Db", 0),
        ("size>5^agentSTARTSWITHa^stateINready,error^size!=30", 1),
        ("sizeBETWEEN1@10^sys_created_onRELATIVEGT@minute@ago@5", 2),
        ("sys_created_on<javascript:gs.minutesAgo(5)^sys_updated_onGT_OR_EQUALS_FIELDsys_created_on", 1),
    ],
)
def test_a_sound_filter_is_proven_and_bounded(sn, query, expected, no_rows):
    sn.instance.switches.returns_no_rows = no_rows
    assert count(sn, query=query, within=3600) == expected


@pytest.mark.parametrize("no_rows", [False, True])
@pytest.mark.parametrize(
    "variant", [{}, {"invalid_or_term": "matches_all", "unknown_aggregate_field": "400"}]
)
@pytest.mark.parametrize(
    "changes",
    [
        {"query": "queue=input^oops=ready"},
        {"query": "state=none^ORoops=ready"},
        {"query": "state=none^NQagent.oopsISEMPTY"},
        {"query": "sizeGT_FIELDoops"},
        {"query": "sys_created_on>javascript:gs.oops()"},
        {"query": "state=none", "by": ("oops",)},
        {"query": "state=none", "figures": ("max(oops)",)},
        {"within": 60, "time_field": "oops"},
        {"query": "oopsNOTLIKEa^Oops=1"},
    ],
)
def test_a_misspelling_is_named_and_never_counts_the_table(sn, changes, variant, no_rows):
    for switch, value in (variant | {"returns_no_rows": no_rows}).items():
        setattr(sn.instance.switches, switch, value)
    found = one(sn, **changes)
    assert found.groups == ()
    assert "oops" in found.failure.text or "NOTLIKE" in found.failure.text
    assert all(r.query.startswith("sys_id=") for r in sn.instance.requests if r.api == "stats")


@pytest.mark.parametrize("denial", ["dropped", "empty", "403"])
@pytest.mark.parametrize(
    ("field", "changes"),
    [
        ("size", {"query": "size>20"}),
        ("agent", {"query": "agentENDSWITHa"}),
        ("sys_created_on", {"within": 300}),
    ],
)
def test_a_range_that_an_acl_denies_is_a_failure(sn, denial, field, changes):
    sn.instance.switches.query_range[f"ecc_queue.{field}"] = denial
    assert "query_range" in one(sn, **changes).failure.mend


@pytest.mark.parametrize(
    ("denial", "field", "changes"),
    [
        ("empty", "size", {"query": "size>20"}),
        ("dropped", "size", {"query": "size>999"}),
        ("dropped", "sys_created_on", {"within": 300}),
    ],
)
def test_a_denial_that_starts_later_is_caught_at_once_and_ends(sn, denial, field, changes):
    before = count(sn, **changes)
    sn.instance.switches.query_range[f"ecc_queue.{field}"] = denial
    assert one(sn, **changes).failure.kind == one(sn, **changes).failure.kind == "unproven"
    sn.instance.switches.query_range.clear()
    assert count(sn, **changes) == before


def test_proofs_are_cheap_remembered_and_repeated(sn):
    alike = [INPUT, replace(INPUT, query="queue=input^state=ready^EQ"), replace(INPUT, figures=("oldest",))]
    assert cost(sn, *alike) == 4
    assert [request.rows_examined for request in sn.instance.requests][1:3] == [1, 1]
    assert cost(sn, *alike) == 1
    assert [each.groups[0].figures for each in ask(sn, *alike)] == [
        {"count": 3},
        {"count": 3},
        {"oldest": 7200},
    ]
    sn.clock.advance(3600)
    assert cost(sn, *alike) > 1


@pytest.mark.parametrize("figure", ["max(oops)", "max(agent)"])
def test_one_rules_bad_figure_leaves_the_others_alone(sn, figure):
    good, bad = ask(sn, INPUT, replace(INPUT, figures=("count", figure)))
    assert good.groups == (TableGroup((), {"count": 3}),)
    assert figure[4:-1] in bad.failure.text


def test_an_empty_table_is_zero_but_proves_nothing(sn):
    assert count(sn, table="sys_email", query="oops=1") == 0
    sn.instance.add("sys_email", state="ready")
    assert one(sn, table="sys_email", query="oops=1").failure.kind == "missing"


@pytest.mark.parametrize("query", ["", "state=ready"])
def test_a_table_that_shows_no_rows_at_all_is_marked(sn, query):
    assert not one(sn, query=query).table_empty
    assert not one(sn, query="state=none").table_empty
    sn.instance.switches.blind_tables.add("ecc_queue")
    assert one(sn, query=query).table_empty


@pytest.mark.parametrize("hidden", ["state=ready", "queue=input"])
@pytest.mark.parametrize("seen_before", [False, True])
def test_rows_that_an_acl_keeps_out_of_the_count_are_a_failure(sn, hidden, seen_before):
    switches = sn.instance.switches
    if seen_before:
        assert count(sn) == 3
    switches.hidden_rows["ecc_queue"], switches.stats_on_hidden_rows = hidden, "filtered"
    assert ["of 3 that match" in one(sn).failure.text for _ in range(2)] == [True, True]
    switches.hidden_rows.clear()
    assert count(sn) == 3


def test_a_row_that_comes_and_goes_between_two_counts_is_not_taken_for_hidden(sn):
    def pass_through(request):
        sn.instance.delete("ecc_queue", state="brief")
        if request.api == "table" and request.query == "state=brief":
            sn.instance.add("ecc_queue", state="brief")

    sn.instance.before_request.append(pass_through)
    assert count(sn, query="state=brief") == 0


def test_an_account_that_may_only_count_is_believed_that_nothing_matches(sn):
    sn.instance.faults.inject("api_acl", when=lambda request: request.api == "table", times=None)
    assert count(sn, query="state=none") == 0


def test_no_match_is_questioned_once_an_hour(sn):
    nothing = replace(INPUT, query="state=none")
    assert [cost(sn, nothing) for _ in range(3)] == [5, 1, 1]


def test_rows_that_can_be_counted_but_not_listed(sn):
    sn.instance.switches.hidden_rows["ecc_queue"] = "queue=input"
    assert count(sn) == 3
    assert one(sn, query="oops=1").failure.kind == "missing"


@pytest.mark.parametrize(
    ("fault", "asked"), [("semaphores_full", 1), ("bad_gateway", 1), ("cancelled_500", 2), ("api_acl", 12)]
)
def test_an_instance_in_trouble_is_left_alone(sn, fault, asked):
    sn.instance.faults.inject(fault, times=None)
    answers = ask(sn, *(replace(INPUT, query=f"size={n}") for n in range(3)))
    assert [each.failure is not None for each in answers] == [True] * 3
    assert sn.instance.request_count == asked


def test_a_query_that_keeps_being_cancelled_is_asked_ever_less(sn):
    sn.instance.faults.inject("cancelled_500", when=lambda request: request.query == INPUT.query, times=3)
    asked = [cost(sn, INPUT) > 0 for _ in range(9)]
    assert asked == [True, True, False, True, False, False, False, True, True]


def test_statistics_that_stopped_are_not_healthy(sn):
    rule = {
        "table": "sysevent_queue_stats",
        "query": "error_count>5",
        "within": 1800,
        "time_field": "interval_end",
    }
    assert "not updating" in one(sn, **rule).failure.text
    sn.instance.add("sysevent_queue_stats", interval_end=NOW - 60, error_count=0)
    assert count(sn, **rule) == 0
    sn.clock.advance(1800)
    assert "not updating" in one(sn, **rule).failure.text
    sn.instance.switches.query_range["sysevent_queue_stats.*"] = "dropped"
    assert "not updating" in one(sn, **rule).failure.text


def test_secret_columns_can_be_filtered_on_but_are_never_fetched(sn):
    sn.instance.insert("sysevent", [event(parm2="123456")])
    assert count(sn, table="sysevent", query="parm2ISNOTEMPTY") == 1
    assert one(sn, table="sysevent", query="", by=("parm2",)).failure.kind == "forbidden"
    lists = [value for r in sn.instance.requests for key, value in r.params.items() if key != "sysparm_query"]
    assert "parm2" not in "".join(lists)


@pytest.mark.parametrize("query", ["seen>yesterday", "processed>yesterday", "processed<=today"])
def test_a_date_compared_with_a_word_is_a_failure(sn, query):
    sn.instance.add_table("ecc_queue", {"seen": "datetime"})
    sn.instance.update("ecc_queue", {"seen": NOW})
    assert "YYYY-MM-DD" in one(sn, query=query).failure.mend


def test_text_may_be_compared_with_a_word(sn):
    assert count(sn, query="agent>a^agent<=B^topic<z^ORtopicISEMPTY") == 2


def test_a_refused_comparison_asks_for_its_own_fields_and_no_others(sn):
    sn.instance.switches.query_range["ecc_queue.size"] = "403"
    mend = one(sn, query="size>20").failure.mend
    assert "ecc_queue.size" in mend
    assert "*" not in mend
