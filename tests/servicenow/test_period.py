"""Reading every event of a period from a simulated instance."""

from contextlib import closing

import pytest

from monitor.config.instance import Instance as InstanceSettings
from monitor.servicenow import period
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.period import Download
from monitor.servicenow.verify.proofs import proven_time
from monitor.simulator import Instance, serve
from monitor.util.times import Period
from tests.support.daemon import instance_at
from tests.support.simulator import NOW, ManualClock, event

HOUR = Period(NOW - 3600, NOW)


@pytest.fixture
def instance():
    with closing(Instance(ManualClock())) as instance:
        old = {"created": NOW - 9000}
        rows = [event(state="processed", created=NOW - 3000 + number // 3) for number in range(2100)]
        rows += [event("ended.before", state="processed", **old), event("after", created=NOW)]
        rows += [event("ran.into", state="processed", delay=6000, **old), event("waits", queue="own", **old)]
        rows += [event("not.due", process_on=NOW + 60, **old)]
        instance.insert("sysevent", rows)
        yield instance


@pytest.fixture(params=[set(), {"*"}], ids=["aggregates", "no aggregates"])
def connect(instance, request):
    instance.switches.stats_refused = request.param
    with serve(instance) as server:
        settings = InstanceSettings.model_validate(instance_at(server.url))
        with closing(Client(settings, instance.clock)) as client:
            yield lambda: proven_time(client, instance.clock) and client


def test_it_counts_first_and_rests_between_pages(instance, connect):
    client, rests, told = connect(), [], []
    count = Download(client, HOUR)
    assert (count.rows, count.requests, count.oldest) == (2102, 3, NOW - 9000)
    before = instance.request_count
    rows = list(count.fetch(lambda *figures: told.append(figures), rests.append))
    assert {row.name for row in rows} == {"incident.updated", "ran.into", "waits"}
    assert len({row.sys_id for row in rows}) == len(rows) == 2102
    assert [row.created for row in rows] == sorted(row.created for row in rows)
    assert (instance.request_count - before, len(rests), told[-1]) == (3, 2, (2102, 2102))
    assert not any("parm1" in request.target for request in instance.requests)


def test_one_queue(connect):
    client = connect()
    count = Download(client, HOUR, "OWN")
    assert [row.name for row in count.fetch()] == ["waits"]


def test_it_stops_when_the_instance_throttles_or_slows(instance, connect, monkeypatch):
    client = connect()
    count = Download(client, HOUR)
    with monkeypatch.context() as patch:
        patch.setattr(period, "_STRAINED", 0)
        with pytest.raises(ReadError, match="for one page"):
            list(count.fetch())
    before = instance.request_count
    with pytest.raises(ReadError) as caught:
        list(count.fetch(rest=lambda _: setattr(instance.switches, "hourly_limit", 0)))
    assert (caught.value.failure.kind, instance.request_count - before) == ("throttled", 2)


@pytest.mark.parametrize("counts", ["counted", "filtered"])
def test_hidden_rows_are_not_taken_for_calm(instance, connect, counts):
    client = connect()
    instance.switches.hidden_rows["sysevent"] = "name=waits"
    instance.switches.stats_on_hidden_rows = counts
    with pytest.raises(ReadError, match=r"hides rows|does not show"):
        list(Download(client, HOUR).fetch(rest=lambda _: None))


def test_a_column_that_the_account_may_not_read_is_named(instance, connect):
    instance.switches.unreadable_fields.add("sysevent.claimed_by")
    assert Download(connect(), HOUR).missing == {"claimed_by"}


@pytest.mark.parametrize("column", ["process_on", "sys_updated_on", "processed"])
def test_a_column_that_cannot_be_compared_loses_no_event(instance, connect, column):
    instance.switches.query_range[f"sysevent.{column}"] = "dropped"
    rows = list(Download(connect(), HOUR).fetch(rest=lambda _: None))
    assert {row.name for row in rows} - {"not.due"} == {"incident.updated", "ran.into", "waits"}


def test_aggregates_that_are_refused_after_the_proof_are_done_without(instance, connect):
    client = connect()
    instance.switches.stats_refused = {"*"}
    download = Download(client, HOUR)
    assert (download.rows, download.oldest) == (2102, NOW - 9000)
