import time

import pytest

from monitor.simulator import Instance, serve
from tests.support.cli import cli
from tests.support.daemon import write_config

EVENT, SECRET = "vendor.ticket.sync", "hunter2-in-a-script"
CHANGED = {"sys_updated_by": "j.smith", "sys_updated_on": "2026-11-01 03:00:00"}


@pytest.fixture
def instance(tmp_path, monkeypatch):
    instance = Instance(time.time)
    scope = instance.add("sys_scope", name="Vendor Sync", scope="x_vendor")
    for name in (EVENT, "other.event"):
        own = {"event_name": name, "sys_scope": scope} | CHANGED
        instance.add("sysevent_register", **own, table="incident", fired_by="A business rule")
        instance.add("sysevent_script_action", **own, name=f"Run {name}", active=True, script=SECRET)
    instance.add("sysevent_email_action", event_name=EVENT, name="On update", generation_type="engine")
    monkeypatch.chdir(tmp_path)
    with serve(instance) as server:
        write_config(tmp_path, server.url, timezone="Asia/Tokyo")
        yield instance


def test_it_names_what_handles_the_event_and_fetches_no_script(instance):
    result = cli("explain", EVENT, "--json")
    [registration], [action] = result.json["registry"], result.json["script_actions"]
    [row] = instance.rows("sysevent_script_action", event_name=EVENT)
    assert action.pop("link").endswith(f"/sysevent_script_action.do?sys_id={row['sys_id']}")
    assert action == {
        "name": f"Run {EVENT}",
        "active": True,
        "scope": "Vendor Sync",
        "updated_by": "j.smith",
        "updated_on": "2026-11-01T03:00:00Z",
    }
    assert [registration[key] for key in ("table", "queue", "fired_by")] == [
        "incident",
        "",
        "A business rule",
    ]
    assert (result.status, result.json["notifications"], result.json["problems"]) == (0, [], [])
    asked = {name for each in instance.requests for name in each.params["sysparm_fields"].split(",")}
    assert [name for name in asked if "script" in name or "condition" in name] == []
    assert instance.request_count == 3


def test_the_notification_engine_has_every_active_notification_on_insert_or_update(instance):
    instance.add("sysevent_email_action", name="Incident opened", generation_type="engine", active=True)
    instance.add("sysevent_email_action", name="Switched off", generation_type="engine", active=False)
    instance.add("sysevent_email_action", name="On an event", generation_type="event", active=True)
    found = cli("explain", "notification_engine.process", "--json").json
    assert [each["name"] for each in found["notifications"]] == ["Incident opened"]
    assert "inserted or updated" in found["note"]


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("notification_engine.process", "inserted or updated"),
        ("email.read", "sysevent_in_email_action_list.do"),
        ("flow.fire", "cannot move it"),
    ],
)
def test_an_event_that_many_owners_share_is_not_said_to_have_no_handler(instance, name, words):
    out = " ".join(cli("explain", name).out.split())
    assert words in out
    assert "None." not in out
    assert "Nothing has this name" not in out


def test_the_text_is_in_the_configured_zone(instance):
    assert "last changed by j.smith at 2026-11-01 12:00 JST" in cli("explain", EVENT).out


@pytest.mark.parametrize(
    "spoil",
    [
        lambda switches: switches.refused_tables.add("sysevent_script_action"),
        lambda switches: switches.missing_tables.add("sysevent_script_action"),
        lambda switches: switches.blind_tables.add("sysevent_script_action"),
        lambda switches: switches.unreadable_fields.add("sysevent_script_action.event_name"),
        lambda switches: switches.missing_fields.add("sysevent_script_action.event_name"),
        lambda switches: switches.hidden_rows.update(sysevent_script_action="active=true"),
    ],
    ids=["refused", "missing", "blind", "unreadable column", "dropped filter", "hidden rows"],
)
def test_a_table_that_cannot_be_read_is_unknown_and_gets_a_link(instance, spoil):
    spoil(instance.switches)
    result = cli("explain", EVENT, "--json")
    [problem] = result.json["problems"]
    assert f"sysevent_script_action_list.do?sysparm_query=event_name%3D{EVENT}" in problem
    assert (result.status, result.json["script_actions"], len(result.json["registry"])) == (0, None, 1)


def test_an_instance_that_fails_is_asked_once_and_gives_status_3(instance):
    instance.faults.inject("bad_gateway", times=None)
    result = cli("explain", EVENT)
    assert (result.status, instance.request_count, result.out.count("See them as yourself")) == (3, 1, 3)


def test_a_long_name_finds_the_registration_that_was_cut_at_40(instance):
    name = "x_vendor_integration.ticket.synchronisation.failed"
    instance.add("sysevent_register", event_name=name[:40], table="task")
    assert cli("explain", name, "--json").json["registry"][0]["table"] == "task"


@pytest.mark.parametrize("name", ["nothing.here", "a^ORevent_nameISNOTEMPTY", "javascript:gs.getUserName()"])
def test_a_name_that_nothing_has_stays_text(instance, name):
    result = cli("explain", name)
    assert (result.status, "Nothing has this name" in result.out) == (0, True)
