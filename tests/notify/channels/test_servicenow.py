from contextlib import closing

import pytest

from monitor.config.instance import Instance as InstanceSettings
from monitor.notify.channel import DeliveryError
from monitor.servicenow.api.client import Client
from monitor.simulator import Instance, serve
from monitor.simulator.wire import json_reply
from monitor.util.problems import InputError
from tests.support.notices import channel, notice, stalled
from tests.support.simulator import NOW, PASSWORD, USERNAME, ManualClock


@pytest.fixture
def instance():
    return Instance(ManualClock())


@pytest.fixture
def desk(instance):
    """Opens the channel onto the instance `itsm`, which is not the one that the alerts are about."""
    with serve(instance) as server:
        auth = {"type": "basic", "username": USERNAME, "password": PASSWORD}
        where = InstanceSettings.model_validate({"url": server.url, "auth": auth})
        with closing(Client(where, instance.clock)) as client:
            section = {"type": "servicenow", "instance": "itsm"}
            yield lambda **more: channel(section | more, client_for={"itsm": client}.__getitem__)


def send(out, sent):
    return out.send(sent, [""])


def test_one_record_with_notes_and_another_for_a_recurrence(desk, instance):
    out = desk(fields={"assignment_group": "Platform", "category": "{{ alert.queue }}"})
    detail = send(out, notice()).detail
    (record,) = instance.rows("incident")
    assert detail == f"opened {record['number']}"
    assert record["short_description"] == "[CRITICAL] prod: queue_stalled in default"
    assert (record["assignment_group"], record["category"], int(record["urgency"])) == (
        "Platform",
        "default",
        1,
    )
    for reason in ("firing", "reminder", "new_cause", "resolved"):
        assert "ignored" not in send(out, notice(reason)).detail
    reminder, cause, recovery = instance.work_notes(record["sys_id"])
    assert ("reminder" in reminder, "new cause" in cause, "Resolved after 45m" in recovery) == (
        True,
        True,
        True,
    )
    assert [row["state"] for row in instance.rows("incident")] == [record["state"]]
    send(out, notice("firing", stalled(fired_at=NOW + 9000)))
    assert instance.count("incident") == 2


def test_a_retry_after_a_lost_reply_writes_nothing_twice(desk, instance):
    for sent in (notice(), notice("resolved")):
        instance.faults.inject("reset_after_running", when=lambda request: request.method != "GET")
        with pytest.raises(DeliveryError) as raised:
            send(desk(), sent)
        assert not raised.value.permanent
        assert "already has it" in send(desk(), sent).detail
    (record,) = instance.rows("incident")
    assert len(instance.work_notes(record["sys_id"])) == 1


def test_an_insert_that_commits_after_the_retrys_search_is_not_doubled(desk, instance):
    sent = notice()
    send(desk(), sent)
    instance.faults.inject(json_reply(200, {"result": []}))
    assert "already has it" in send(desk(), sent).detail
    assert instance.count("incident") == 1


@pytest.mark.parametrize("reason", ["reminder", "new_cause", "resolved"])
def test_a_deleted_record_is_not_opened_again(desk, instance, reason):
    send(desk(), notice())
    instance.delete("incident")
    assert "deleted" in send(desk(), notice(reason)).detail
    assert instance.count("incident") == 0


def test_a_record_deleted_between_the_search_and_the_note(desk, instance):
    send(desk(), notice())
    instance.before_request.append(lambda request: request.method == "PATCH" and instance.delete("incident"))
    assert "was deleted" in send(desk(), notice("resolved")).detail


def test_an_ignored_field_is_named(desk):
    assert send(desk(fields={"u_team": "ops"}), notice()).detail.endswith("the instance ignored u_team")


def test_a_dropped_filter_never_leads_to_another_record(desk, instance):
    other = instance.add("incident", short_description="Printer")
    instance.switches.missing_fields.add("incident.correlation_id")
    with pytest.raises(DeliveryError, match="does not search incident by correlation_id") as raised:
        send(desk(), notice("resolved"))
    assert not raised.value.permanent  # a role can mend it
    assert instance.work_notes(other) == []


def test_fields_for_the_recovery(desk, instance):
    out = desk(resolved_fields={"state": "6", "close_notes": "Over after {{ alert.duration }}"})
    send(out, notice())
    send(out, notice("resolved"))
    (record,) = instance.rows("incident")
    assert (int(record["state"]), record["close_notes"]) == (6, "Over after 45m")


def test_outside_text_is_neither_html_nor_script(desk, instance):
    out, alert = (
        desk(fields={"category": "{{ alert.summary }}"}),
        stalled(summary="javascript:1 [code]<b>[/code]"),
    )
    send(out, notice("firing", alert))
    send(out, notice("resolved", alert))
    (record,) = instance.rows("incident")
    assert record["category"] == "javascript :1 [code ]<b>[/code ]"
    assert "[code]" not in instance.work_notes(record["sys_id"])[0]


def test_field_templates_are_tried_at_load_and_fall_back_later(desk, instance):
    with pytest.raises(InputError, match=r"channels\.out\.fields\.category.*subjct"):
        desk(fields={"category": "{{ subjct }}"})
    receipt = send(desk(fields={"short_description": "{{ 1 // (alert.id - 7) }}"}), notice())
    assert "short_description" in receipt.template_error
    assert "queue_stalled" in instance.rows("incident")[0]["short_description"]


def test_an_instance_that_is_not_configured_is_named(desk):
    with pytest.raises(DeliveryError, match="no instance is named prod"):
        send(desk(instance=None), notice())


def test_the_end_on_a_removed_instance_is_given_up_at_once_and_names_the_record(desk):
    with pytest.raises(DeliveryError, match="close the record whose correlation_id is sysevent-") as raised:
        send(desk(instance=None), notice("resolved"))
    assert raised.value.permanent
