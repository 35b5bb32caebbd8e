"""Incidents on the pages and on the terminal."""

from dataclasses import replace

import pytest
from sqlalchemy import update

from monitor.store import alerts, incidents, retention, tables
from tests.support.cli import cli
from tests.support.daemon import write_config
from tests.support.simulator import event
from tests.web.watched import SCRIPT, SLOW, watching

pytestmark = pytest.mark.slow

SLOT, DAY = 900, 86400
CHANNELS = {"chat": {"type": "slack", "url": "http://127.0.0.1:1/"}}


@pytest.fixture
def late(tmp_path, database_url):
    with watching(tmp_path, database=database_url, channels=CHANNELS) as watched:
        watched.config = write_config(tmp_path, watched.instance_url, database=database_url)
        watched.hold_up_the_queue()
        watched.check()
        yield watched


def run(watched, *words):
    return cli("incidents", *words, "--config", watched.config)


def calm_down(watched, after=SLOT):
    for state in ("ready", "queued"):
        watched.instance.delete("sysevent", state=state)
    watched.instance.insert("sysevent", [event(state="processed", created=watched.clock() + after - 5)])
    watched.check(after)


def test_one_incident_holds_the_queues_alert_and_its_culprits_and_is_not_firing_once_clear(late):
    [found] = run(late, "list", "--json").json
    [cause] = found["causes"]
    assert (found["id"], found["queue"], found["state"], found["alerts"]) == (1, "default", "open", [1, 2])
    assert (cause["kind"], cause["event"], found["end"], found["acknowledged"]) == (
        "slow_handler",
        SLOW,
        None,
        None,
    )
    text = late.text("/incidents/1")
    assert "Queue default is 6m 40s late, with a backlog of 6." in text
    assert "about 29 events of this queue were more than 5m late. Still waiting: about 5." in text
    assert "Part of incident 1" in late.text("/alerts/2")

    calm_down(late)
    text = late.text("/")
    assert "Recovering queue_delayed in default" in text
    assert ("default Recovering" in text, "is open" in text, "Firing" in text) == (True, False, False)
    calm_down(late, 8 * SLOT)
    assert "Closed queue_delayed in default" in late.text("/")
    assert run(late, "list").out == "No incident is open.\n"
    assert run(late, "list", "--all", "--json").json[0]["end"] == "2026-11-01T12:15:00Z"


def test_the_history_has_each_notice_silence_and_acknowledgement_in_time_order(late):
    late.clock.advance(60)
    late.http.post("/incidents/1/ack", data={"by": SCRIPT, "note": "On it"})
    late.http.post("/silences", data={"queue": "default", "comment": "Known"})
    late.check(SLOT)
    history = run(late, "show", 1, "--json").json["history"]
    assert [each["kind"] for each in history][:5] == ["fired", "fired", "waiting", "acknowledged", "cleared"]
    assert "silence 1 (Known)" in [each["text"] for each in history if each["kind"] == "held"]
    text = late.text("/incidents/1").partition("History")[2]
    assert text.index("Firing, to chat.") < text.index("On it") < text.index("silence 1 (Known)")
    assert SCRIPT not in late.http.get("/incidents/1").text
    assert "Acknowledged by" in run(late, "show", 1).out


def test_a_double_tap_acknowledges_once_and_another_name_takes_over(late):
    for _ in range(2):
        assert late.http.post("/incidents/1/ack", data={"by": "Kim"}).headers["location"] == "/incidents/1"
    assert run(late, "ack", 1, "--by", "Lee", "--note", "From here").status == 0
    assert run(late, "list", "--json").json[0]["acknowledged"]["by"] == "Lee"
    assert late.text("/incidents/1").partition("History")[2].count("Acknowledged by") == 2


def test_what_cannot_be_used_is_refused_with_the_reason(late):
    reply = late.http.post("/incidents/1/ack", data={"note": "kept"})
    assert (reply.status_code, "The name is missing" in reply.text, 'value="kept"' in reply.text) == (
        400,
        True,
        True,
    )
    for number in (9, 10**12, "x"):
        assert "no such incident" in late.text(f"/incidents/{number}", 404)
    assert "There is no incident 9" in run(late, "ack", 9).err
    assert run(late, "ack", 1, "--note", "x" * 501).status == 2


def test_a_filter_finds_an_event_that_was_blamed_at_any_check(late):
    with late.runtime.database.writing() as connection:
        alerts.save(connection, replace(late.alert("queue_delayed"), culprits=frozenset({SLOW, "lesser"})))
    late.check(SLOT)
    for name in (SLOW, "LESSER"):
        assert "1 incident" in late.text(f"/incidents?event={name}")
        assert "queue_delayed" in late.text(f"/alerts?event={name}&rule=queue_delayed").partition("Apply")[2]
    assert "No incident matches" in late.text("/incidents?state=closed")
    assert f"Did you mean {SLOW}?" in late.text("/incidents?event=vendor.ticket.snyc")


@pytest.mark.parametrize(
    ("fields", "question"),
    [
        ({"queue": "defualt"}, "No check has seen a queue named “defualt”. Did you mean default?"),
        ({"cause": "vendor.tiket.sync"}, f"an event named “vendor.tiket.sync”. Did you mean {SLOW}?"),
        ({"queue": "DEF*", "event": "vendor.*"}, None),
    ],
)
def test_the_silence_form_questions_an_unknown_queue_or_event(late, fields, question):
    late.http.post("/silences", data=fields)
    assert question in late.text("/silences") if question else "has seen" not in late.text("/silences")


def test_a_damaged_incident_still_ends_and_goes_with_its_alerts(late):
    with late.runtime.database.writing() as connection:
        for table in (tables.incidents, tables.told):
            connection.execute(update(table).values(record=b"\1damaged"))
    assert "queue_delayed" in late.text("/incidents/1")
    calm_down(late)
    calm_down(late, 8 * SLOT)
    assert "Resolved, to chat." in late.text("/incidents/1")
    with late.runtime.database.writing() as connection:
        retention.prune(connection, late.runtime.setup.settings.retention, late.clock() + 500 * DAY)
        assert incidents.find(connection) == []
