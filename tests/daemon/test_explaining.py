"""An alert that blames an event says what handles it, and reading that never harms a check."""

import threading

import pytest

from monitor.model.explanation import TABLES
from tests.support.cli import cli
from tests.support.daemon import eventually
from tests.support.receivers import Mailbox
from tests.support.simulator import NOW, event
from tests.support.watch import SLOT

pytestmark = pytest.mark.slow

EVENT, DAY = "vendor.ticket.sync", 86400
RULE = {"name": "piled_up", "by": ["queue", "event"], "when": "backlog > 0"}


@pytest.fixture
def mailbox(watch):
    changed = {"event_name": EVENT, "sys_updated_by": "j.smith", "sys_updated_on": NOW - 7200}
    watch.instance.add("sysevent_script_action", **changed, name="Push tickets", active=True)
    watch.instance.add("sysevent_register", event_name=EVENT, sys_updated_on=NOW - 90 * DAY)
    watch.instance.add("sysevent_email_action", event_name="other.event", name="Other")
    with Mailbox() as mailbox:
        watch.configure([RULE], channels={"mail": mailbox.settings()})
        yield mailbox


@pytest.fixture
def patient(monkeypatch):
    """On a busy machine, a prompt answer must still count as prompt."""
    monkeypatch.setattr("monitor.daemon.explaining._WAIT", 60)


def is_explaining(request):
    return request.table in TABLES.values()


def asked(watch):
    return sum(map(is_explaining, watch.instance.requests))


def pile_up(watch, name=EVENT):
    watch.instance.insert("sysevent", [event(name, created=watch.clock() - 10)])


def test_the_first_mail_and_the_record_point_out_a_recent_change(watch, mailbox, patient):
    watch.turn()
    assert asked(watch) == 0
    pile_up(watch)
    watch.turn(SLOT)
    change = "Script action “Push tickets” was changed by j.smith 2h 15m before this alert began."
    [mail], [alert] = mailbox.mails, watch.alerts()
    assert change in mail.text
    shown = cli("alerts", "show", str(alert.id), "--config", str(watch.config)).out
    assert change in " ".join(shown.split())


def test_each_new_alert_reads_who_changed_the_handler_anew_and_once(watch, mailbox, patient):
    counts = []
    for editor in ("j.smith", "the.mender"):
        watch.instance.execute("UPDATE sysevent_script_action SET sys_updated_by = ?", [editor])
        pile_up(watch)
        watch.turn(SLOT)
        watch.turn(SLOT)
        counts.append(asked(watch))
        watch.instance.delete("sysevent", name=EVENT)
        watch.turn(SLOT)
    assert counts == [4, 8]
    editors = [each.explanation.of_kind("script_actions")[0].updated_by for each in watch.alerts()]
    assert editors == ["j.smith", "the.mender"]


def test_a_refusal_gives_links_and_holds_for_that_check_alone(watch, mailbox, patient):
    watch.instance.switches.refused_tables.update(TABLES.values())
    for name in ("one.event", "other.event"):
        pile_up(watch, name)
    watch.turn()
    watch.turn(SLOT)
    assert asked(watch) == len(TABLES)
    for alert in watch.alerts():
        link = f"sysevent_script_action_list.do?sysparm_query=event_name%3D{alert.labels['event']}"
        assert link in alert.explanation.lists["script_actions"]
    watch.instance.switches.refused_tables.clear()
    pile_up(watch)
    watch.turn(SLOT)
    assert "changed by j.smith" in mailbox.mails[-1].text


@pytest.mark.parametrize("reply", ["unauthenticated", "rate_limited", "internal_error", "malformed_json"])
def test_a_failure_spoils_no_check_and_is_tried_again_after_an_hour(watch, mailbox, patient, reply):
    watch.break_down(reply, when=is_explaining)
    pile_up(watch)
    for wait in (0, SLOT):
        watch.turn(wait)
    assert (asked(watch), list(watch.slots().values())) == (1, [True, True])
    assert mailbox.mails[0].subject.startswith("[WARNING]")
    watch.instance.faults.clear()
    watch.turn(3 * SLOT)
    assert len(watch.alerts()[0].explanation.definitions) == 2


def test_a_slow_answer_holds_up_no_mail_and_goes_with_the_next_check(watch, mailbox):
    may_answer = threading.Event()
    watch.break_down(lambda request, run: may_answer.wait(60) and run(), when=is_explaining)
    pile_up(watch)
    watch.turn()
    assert (len(mailbox.mails), watch.alerts()[0].explanation.definitions) == (1, ())
    may_answer.set()
    eventually(lambda: not any(each.name == "explaining" for each in threading.enumerate()))
    watch.turn(SLOT)
    assert len(watch.alerts()[0].explanation.definitions) == 2
