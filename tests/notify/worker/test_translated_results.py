"""The monitor's own words about a delivery follow the reader's language. A server's stay as they are."""

import json

import pytest
from sqlalchemy import update

from monitor.alerts.wording import worded
from monitor.model.message import message, translated
from monitor.notify import failures
from monitor.service.details import read_log
from monitor.store import outbox, tables
from monitor.util.locale import Locale, using
from tests.support.catalogue import marked_catalogue  # noqa: F401
from tests.support.office import ended
from tests.support.receivers import Answer
from tests.support.records import alert

pytestmark = pytest.mark.usefixtures("marked_catalogue")

LIKE_A_MESSAGE = '{"source": "the login", "parts": {}}'


def logged(office, record, language="ja"):
    with using(Locale(language)), office.database.reading() as connection:
        return read_log(connection, [record])[0].detail


def reported(office, channel="mail", language="ja"):
    with using(Locale(language)), office.database.reading() as connection:
        [delivery] = outbox.waiting(connection, channel)
        return worded(outbox.load(connection, delivery.notice).alerts[0]).summary


def record_result(office, outcome, detail):
    office.owe(record := office.save(alert()))
    with office.database.writing() as connection:
        outbox.record(connection, outbox.waiting(connection, "hook")[0], outcome, detail, office.clock())
    return record


def test_a_refusal_is_translated_in_the_history_and_the_report(office):
    office.owe(record := office.save(alert()))
    office.hook.usual = Answer(410, b'{"error": "100% gone"}')
    office.deliver()
    marked = ' answered HTTP 410»: {"error": "100% gone"}»'
    assert logged(office, record).endswith(marked)
    assert marked in reported(office)
    with office.database.reading() as connection:
        [attempt] = outbox.attempts_of(connection, [record.id])
    assert json.loads(json.dumps(attempt.detail)).endswith(' answered HTTP 410: {"error": "100% gone"}')


def test_the_cause_of_an_outage_is_translated_after_it_was_stored(office):
    office.owe(office.save(alert()))
    office.hook.usual = Answer(503)
    office.deliver()
    office.deliver(after=301)
    with using(Locale("ja")), office.database.reading() as connection:
        [outage] = failures.open_outages(connection, "mail")
        assert " answered HTTP 503»" in translated(outage.summary)


def test_the_workers_own_outcome_is_translated(office):
    record = office.save(alert())
    office.owe(record, reason="reminder")
    office.save(ended(record))
    office.deliver()
    assert logged(office, record) == "«its alerts resolved before it could go»"
    assert logged(office, record, "en") == "its alerts resolved before it could go"


def test_a_cause_that_is_a_sentence_is_translated_and_has_one_full_stop(office):
    record_result(office, "refused", message("The compressed reply is cut short."))
    office.deliver()
    assert "«The compressed reply is cut short.»" in reported(office)
    assert "is cut short. It concerned" in reported(office, language="en")


def test_the_refusal_of_very_many_recipients_can_be_stored_and_reported(office):
    addresses = tuple(f"gone{number}@example.com" for number in range(120))
    office.mailbox.refused = dict.fromkeys(addresses, "550 5.1.1 Unknown")
    office.owe(office.save(alert()), channel="mail", recipients=addresses)
    office.deliver("mail")
    assert "refused «the recipient gone119@example.com»: 550 5.1.1 Unknown»" in reported(office, "hook")


@pytest.mark.parametrize("said", ["{", '{"plain": "x"}', LIKE_A_MESSAGE])
def test_a_receivers_text_that_starts_with_a_brace_stays_plain(office, said):
    assert logged(office, record_result(office, "sent", said)) == said


@pytest.mark.parametrize("stored", ["the login", '{"ok": true}', "{INC1} already has it"])
def test_a_row_of_an_older_version_stays_as_it_is(office, stored):
    record = record_result(office, "sent", "")
    with office.database.writing() as connection:
        connection.execute(update(tables.attempts).values(detail=stored))
    assert logged(office, record) == stored
