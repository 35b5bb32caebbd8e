"""`trace`, against a simulated instance."""

import time
from urllib.parse import quote

import pytest

from monitor.servicenow.trace import parse_record
from monitor.simulator import Instance, Platform, incidents, serve
from monitor.simulator.model.traffic import SECRET
from tests.support.cli import cli
from tests.support.daemon import instance_at, write_config
from tests.support.simulator import event

pytestmark = pytest.mark.slow

HOUR, DAY = 3600, 86400
ID, NUMBER = "9d385017c611228701d22104cc95c371", "INC0012345"
FORM = f"incident.do?sys_id={ID}"


@pytest.fixture
def sn(tmp_path, monkeypatch):
    """A record of two hours ago, among another record's rows."""
    instance = Instance(time.time)
    instance.at = time.time() // 1 - 2 * HOUR
    instance.add("task", sys_id=ID, number=NUMBER, sys_class_name="incident", sys_created_on=instance.at)
    instance.add("task", number="INC0012346", sys_class_name="incident")
    instance.insert(
        "sysevent", [event(state="processed", created=time.time() - n, instance="0" * 32) for n in (9, 99)]
    )
    instance.add("sys_email", type="sent", instance="0" * 32)
    monkeypatch.chdir(tmp_path)
    with serve(instance) as server:
        write_config(tmp_path, server.url)
        instance.url = server.url
        yield instance


def add_event(sn, state="processed", **fields):
    row = event(
        "incident.assigned", state=state, **{"created": sn.at} | fields, instance=ID, table="incident"
    )
    sn.insert("sysevent", [row])


def add_mail(sn, kind="sent", after=0, took=42):
    times = {"sys_created_on": sn.at + after, "sys_updated_on": sn.at + after + took}
    sn.add("sys_email", type=kind, instance=ID, subject=SECRET, **times)


def answer(*arguments):
    result = cli("trace", *arguments or [NUMBER])
    assert result.status == 0, result.err
    return result.out.splitlines()[0]


def test_a_late_mail_is_traced_to_the_slow_handler_and_nothing_private_is_fetched(tmp_path, monkeypatch):
    instance, now = Instance(time.time), time.time()
    platform = Platform(instance, start=now - 2 * DAY, rate=0.05, tasks=True)
    platform.start(incidents.slow_handler(), at=now - DAY, lasting=HOUR)
    platform.advance(now)
    mailing = [row for row in instance.rows("sysevent", name="incident.commented") if row["processed"]]
    worst = max(mailing, key=lambda row: row["processed"] - row["sys_created_on"])
    [task] = instance.rows("task", sys_id=worst["instance"])
    monkeypatch.chdir(tmp_path)
    with serve(instance) as server:
        write_config(tmp_path, server.url)
        found = cli("trace", task["number"].lower(), "--json").json
    assert found["record"]["link"] == f"{server.url}/incident.do?sys_id={task['sys_id']}"
    assert "behind slow runs of vendor.ticket.sync, and the sender then took" in found["answer"]
    late = max(found["events"], key=lambda each: each["delay"])
    assert late["delay"] >= worst["processed"] - worst["sys_created_on"] > 300
    assert late["cause"] == {"kind": "slow_handler", "event": "vendor.ticket.sync"}
    assert len(found["events"]) == instance.count("sysevent", instance=task["sys_id"])
    assert len(found["mails"]) == instance.count("sys_email", instance=task["sys_id"]) > 0

    fetched = {
        name for each in instance.requests for name in each.params.get("sysparm_fields", "").split(",")
    }
    assert not fetched & {"subject", "body", "recipients", "parm1", "parm2", "user_id", "short_description"}
    by_record = [each for each in instance.requests if "instance=" in each.query]
    assert len(by_record) >= 14
    assert {each.shards for each in by_record if each.table == "sysevent"} <= {0, 1}
    assert all("sys_created_on" in each.query for each in by_record)
    assert [path.name for path in tmp_path.iterdir()] == ["monitor.yaml"]


def test_all_on_time(sn):
    add_event(sn, delay=8)
    add_mail(sn, after=8)
    add_mail(sn, "received")
    assert answer() == (
        "INC0012345: every event was on time, waiting at most 8s, "
        "and the sender took at most 42s for each mail."
    )
    found = cli("trace", NUMBER, "--json").json
    assert [(each["delay"], each["cause"]) for each in found["events"]] == [(8, None)]
    assert [(each["type"], each["delay"]) for each in found["mails"]] == [("sent", 42)]


@pytest.mark.parametrize(
    ("kind", "took", "words"),
    [
        ("sent", 1800, "started on time, and the sender then took 30m"),
        ("send-retry-backoff", 0, "has waited 2h"),
        ("send-failed", 5, "was refused for good"),
        ("send-ignored", 5, "was dropped as a duplicate"),
    ],
)
def test_a_mail_that_the_sender_held_up_is_not_blamed_on_the_queue(sn, kind, took, words):
    add_event(sn)
    add_mail(sn, kind, took=took)
    assert words in answer()


def test_an_event_that_waits_or_failed_or_is_not_due_is_not_called_on_time(sn):
    add_event(sn, "ready", process_on=sn.at + DAY)
    assert "none of its events is known to have been due yet" in answer()
    add_event(sn, "error")
    assert "then ended in error, and it made no mail." in answer()
    add_event(sn, "ready")
    assert "has waited 2h" in answer()


def test_a_mail_belongs_to_the_event_that_ended_with_it_and_not_to_a_long_run_beside_it(sn):
    add_event(sn, delay=600)
    sn.insert(
        "sysevent", [event("slow", state="processed", created=sn.at, delay=601, duration=99, instance=ID)]
    )
    add_mail(sn, after=601)
    assert "its event incident.assigned waited 10m" in answer()


def test_an_event_that_still_waits_is_not_hidden_by_a_mail(sn):
    add_event(sn, "ready")
    add_mail(sn, "send-ready", after=2 * HOUR - 9, took=0)
    add_mail(sn, "send-failed", after=-HOUR)
    assert "its event incident.assigned has waited 2h" in answer()


@pytest.mark.parametrize("state", ["error", "transferred"])
def test_an_event_whose_wait_is_not_known_is_not_called_on_time(sn, state):
    add_event(sn, created=sn.at - 600)
    add_event(sn, state, processed=None)
    assert "waited for a time that is not known" in answer()


def test_a_late_event_is_not_said_to_have_made_no_mail_beside_one_that_it_may_have_made(sn):
    add_event(sn, delay=600)
    add_mail(sn, after=615)
    assert "none of the record's mails could be matched to it" in answer()


def test_an_old_records_mails_are_read_for_a_month_and_the_limit_is_stated(sn):
    sn.update("task", {"sys_created_on": sn.at - 40 * DAY})
    assert "and no mail from before" in answer()
    add_mail(sn, after=-10 * DAY, took=2 * HOUR)
    assert "the sender then took 2h" in answer()


@pytest.mark.parametrize("pasted", [f"{NUMBER}.", f"#{NUMBER}", f"\u200b{NUMBER}\r\n", f"({NUMBER})"])
def test_a_number_is_read_as_it_is_pasted(pasted):
    assert parse_record(pasted).number == NUMBER


def test_an_event_that_rotation_copied_is_one_event(sn):
    add_event(sn, "transferred", sys_updated_on=sn.at + 60)
    add_event(sn, created=sn.at + 60, process_on=sn.at, delay=30)
    assert [each["delay"] for each in cli("trace", ID, "--json").json["events"]] == [90]


def test_no_event_is_told_apart_from_events_that_are_gone(sn):
    assert answer() == "INC0012345: no event was made, and no mail was made."
    assert "was not read" in answer(NUMBER, "--since", "1h")
    sn.update("task", {"sys_created_on": sn.at - 30 * DAY})
    assert "no mail was found; the instance no longer holds all events from before" in answer()
    add_mail(sn, after=-20 * DAY)
    assert "the sender took at most 42s" in answer()


@pytest.mark.parametrize("switch", ["refused_tables", "blind_tables", "missing_tables"])
def test_an_address_works_without_the_optional_tables_and_a_number_does_not(sn, switch):
    add_event(sn)
    getattr(sn.switches, switch).update({"task", "sys_email"})
    found = cli("trace", f"{sn.url}/{FORM}", "--json").json
    assert (len(found["events"]), found["mails"], len(found["problems"])) == (1, None, 1)
    assert "its mails could not be read" in found["answer"]
    refused = cli("trace", NUMBER)
    assert (refused.status, "address or sys_id" in refused.err) == (3, True)


@pytest.mark.parametrize("returns_no_rows", [False, True])
def test_a_filter_that_the_instance_does_not_honour_gives_no_answer(sn, returns_no_rows):
    add_event(sn)
    add_mail(sn)
    sn.switches.returns_no_rows = returns_no_rows
    sn.switches.missing_fields = {"sys_email.instance"}
    assert cli("trace", ID, "--json").json["mails"] is None
    sn.switches.missing_fields = {"sysevent.instance"}
    assert cli("trace", ID).status == 3
    sn.switches.missing_fields = {"task.number"}
    assert cli("trace", NUMBER).status == 3


def test_rows_that_an_acl_hides_are_not_taken_for_none(sn):
    add_event(sn)
    add_mail(sn)
    sn.switches.hidden_rows = {"sys_email": f"instance={ID}"}
    assert cli("trace", ID, "--json").json["mails"] is None
    sn.switches.hidden_rows = {"sysevent": f"instance={ID}"}
    assert cli("trace", ID).status == 3


def test_an_address_chooses_its_instance(sn, tmp_path):
    with serve(Instance()) as other:
        write_config(tmp_path, instances={"a": instance_at(other.url), "b": instance_at(sn.url)})
        assert answer(f"{sn.url}/{FORM}").startswith(NUMBER)
        assert cli("trace", NUMBER).status == 2
    cloned = cli("trace", f"https://elsewhere.example/{FORM}", "--instance", "b")
    assert "is of elsewhere.example" in cloned.err
    assert cloned.out.startswith(f"{NUMBER} on {sn.url.removeprefix('http://')}:")


@pytest.mark.parametrize(
    "arguments", [["INC9999999"], ["x^NQ"], [""], [NUMBER, "--since", "90d"], ["incident.do"]]
)
def test_bad_input_is_refused(sn, arguments):
    assert cli("trace", *arguments).status == 2


@pytest.mark.parametrize(
    "path",
    [
        FORM,
        f"{FORM}&sysparm_view=ess&sysparm_record_target=task",
        f"incident.do?sysparm_stack=x&sys_id={ID.upper()}",
        f"nav_to.do?uri={FORM}",
        f"nav_to.do?uri={quote('/' + FORM, safe='')}",
        f"now/nav/ui/classic/params/target/{quote(quote(FORM))}",
        f"now/sow/record/problem/{'1' * 32}/sub/record/incident/{ID}/params/selected-tab-index/0",
        f"api/now/table/incident/{ID}",
        f"sp?id=ticket&table=incident&sys_id={ID}",
        f"esc?sys_id={ID}&table=incident",
    ],
)
def test_every_form_of_address_names_the_record(path):
    record = parse_record(f" <https://acme.service-now.com/{path}> ")
    assert (record.table, record.sys_id, record.host) == ("incident", ID, "acme.service-now.com")
