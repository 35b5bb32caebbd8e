import pytest

from tests.support.simulator import NOW, event

NOTHING = "name=nothing"


@pytest.fixture(autouse=True)
def _rows(instance):
    finished = [event(state="processed", duration=seconds, created=NOW - seconds) for seconds in (1, 2)]
    instance.insert("sysevent", [*finished, event(queue="text_index", created=NOW - 3 * 86400)])


def groups(reply):
    return [(*(f["value"] for f in g["groupby_fields"]), g["stats"]["count"]) for g in reply.json()["result"]]


def test_every_number_is_a_string(stats):
    duration = "processing_duration"
    reply = stats(min_fields="process_on", max_fields=duration, avg_fields=duration, sum_fields=duration)
    assert reply.json()["result"]["stats"] == {
        "count": "3",
        "min": {"process_on": "2026-10-29 12:00:00"},
        "max": {duration: "2000"},
        "avg": {duration: "1500.0000"},
        "sum": {duration: "3000"},
    }


def test_groups_having_and_order(stats):
    both = [("", "processed", "2"), ("text_index", "ready", "1")]
    assert groups(stats(group_by="queue,state", order_by="COUNT^DESC")) == both
    assert groups(stats(group_by="queue,state", order_by="state^DESC")) == both[::-1]
    assert groups(stats(group_by="queue,state", having="count^sys_id^>^1")) == both[:1]
    assert "Expected 4 but got 1" in stats(group_by="queue", having="count>5").json()["error"]["message"]


def test_groups_come_in_no_fixed_order(stats):
    assert len({tuple(groups(stats(group_by="state"))) for _ in range(10)}) == 2


def test_names_that_differ_by_case_share_a_group(instance, stats):
    instance.insert("sysevent", [event("INCIDENT.updated")])
    assert [count for _, count in groups(stats(group_by="name"))] == ["4"]


def test_display_values(stats):
    def entry(mode):
        reply = stats(query="state=ready", group_by="state", display_value=mode)
        return reply.json()["result"][0]["groupby_fields"][0]

    assert entry("true") == {"field": "state", "value": "Ready"}
    assert entry("all") == {"field": "state", "value": "ready", "display_value": "Ready"}


def test_a_grouped_zero(instance, stats):
    assert groups(stats(query=NOTHING, group_by="queue")) == []
    instance.switches.grouped_zero = "zero_group"
    assert groups(stats(query=NOTHING, group_by="queue")) == [("", "0")]


def test_the_least_of_nothing(instance, stats):
    assert stats(query=NOTHING, min_fields="processed").json()["result"]["stats"]["min"] == {"processed": ""}
    instance.switches.empty_aggregate = "absent"
    assert stats(query=NOTHING, min_fields="processed").json() == {"result": {"stats": {"count": "0"}}}


def test_min_and_max_in_another_zone(instance, stats):
    instance.switches.min_max_zone = "America/Phoenix"
    assert (
        stats(min_fields="process_on").json()["result"]["stats"]["min"]["process_on"] == "2026-10-29 05:00:00"
    )


def test_an_unknown_group_field(instance, stats):
    assert sorted(groups(stats(group_by="state,nothing"))) == [("processed", "2"), ("ready", "1")]
    instance.switches.unknown_aggregate_field = "400"
    assert stats(group_by="state,nothing").status_code == stats(min_fields="nothing").status_code == 400


@pytest.mark.parametrize(
    ("switch", "statuses"),
    [("stats_refused", (403, 200)), ("refused_tables", (403, 403)), ("missing_tables", (400, 400))],
)
def test_closed_tables(instance, stats, table, switch, statuses):
    getattr(instance.switches, switch).add("sysevent")
    assert (stats().status_code, table().status_code) == statuses
    assert stats("sys_trigger").status_code == 200


def test_an_unreadable_field_cannot_be_grouped(instance, stats):
    instance.switches.unreadable_fields.add("sysevent.queue")
    assert stats(group_by="queue").status_code == 403


def test_rows_that_an_acl_hides(instance, stats):
    instance.switches.hidden_rows["sysevent"] = "queue=text_index"
    assert stats().json()["result"]["stats"]["count"] == "3"
    instance.switches.stats_on_hidden_rows = "filtered"
    assert stats().json()["result"]["stats"]["count"] == "2"
    instance.switches.stats_on_hidden_rows = "403"
    assert (stats().status_code, stats(query="state=processed").status_code) == (403, 200)


@pytest.mark.parametrize(
    ("query", "cost"),
    [
        ("state=ready", (3, 4)),
        ("sys_updated_on>2026-11-01 00:00:00", (3, 4)),
        ("sys_created_on>2026-11-01 00:00:00", (2, 1)),
        ("sys_created_on>=2026-10-29 00:00:00^sys_created_on<2026-10-30 00:00:00", (1, 1)),
        ("sys_created_onRELATIVEGT@minute@ago@5", (2, 1)),
        ("sys_created_on>2026-11-01 00:00:00^ORstate=ready", (3, 4)),
        ("sys_created_on>2026-11-01 00:00:00^NQstate=ready", (3, 4)),
        ("sys_created_on>2027-01-01 00:00:00", (0, 0)),
    ],
)
def test_only_the_creation_time_prunes(instance, stats, query, cost):
    stats(query=query)
    assert (instance.requests[-1].rows_examined, instance.requests[-1].shards) == cost


def test_a_query_over_the_quota_is_cancelled_in_three_forms(instance, stats):
    instance.switches.quota_rows = 2
    assert stats(query="sys_created_on>2026-11-01").json() == {"result": {"stats": {"count": "2"}}}
    reply = stats()
    assert (reply.status_code, set(reply.json())) == (200, {"result", "error", "status"})
    instance.switches.cancellation = "500"
    assert stats().status_code == 500
    instance.switches.cancellation = "broken_json"
    with pytest.raises(ValueError, match="delimiter"):
        stats().json()
