"""Texts are stored in English with their figures, and worded for each reader."""

from dataclasses import replace
from zoneinfo import ZoneInfo

import pytest

from monitor.alerts.export import alert_as_json
from monitor.alerts.lifecycle import RULE_REMOVED, retire
from monitor.alerts.wording import worded
from monitor.config.settings import Settings
from monitor.incidents.step import first_step
from monitor.model.measures import Tally
from monitor.model.message import message, timestamp
from monitor.model.snapshot import Failure, Snapshot, failed_snapshot
from monitor.store.alerts import ALERT
from monitor.util.locale import Locale, using
from tests.support.catalogue import marked_catalogue  # noqa: F401
from tests.support.records import alert
from tests.support.rules import rules_from

pytestmark = pytest.mark.usefixtures("marked_catalogue")

JAPANESE = Locale("ja", ZoneInfo("Asia/Tokyo"))
FLOODED = Snapshot(
    time=900, window=900, events={"default": {"100%s": Tally(backlog=5000, oldest_wait=360, idle_for=1)}}
)


def stored(rules, snapshot, name):
    found = first_step("prod", snapshot, rules, Settings()).alerts
    return ALERT.unpack(ALERT.pack(next(each for each in found if each.rule == name)), "alert")


def in_japanese(record):
    with using(JAPANESE):
        return worded(record)


def test_a_stored_alert_is_worded_for_its_reader_and_stays_english_for_machines(tmp_path):
    with using(JAPANESE):  # as when a report judges past checks
        record = stored(rules_from(tmp_path), FLOODED, "queue_delayed")
        assert "«" not in str(alert_as_json(record)["cause"])
    shown = in_japanese(record)
    assert shown.summary == "«Queue default is delayed: the oldest event has waited «6m» (backlog 5,000)»"
    assert (
        shown.diagnosis.cause.text == "««100%s floods the queue: it is 5,000 of the 5,000 events.» "
        "«There is no calm history to compare that with.»»"
    )
    assert shown.diagnosis.outlook == "«The backlog has not changed in «15m».»"
    assert in_japanese(retire(record, 1800, RULE_REMOVED)).resolution == "«the rule was removed»"
    assert worded(record) == record


def test_the_monitors_own_alerts_and_plain_summaries_are_worded_too(tmp_path):
    rules = rules_from(tmp_path, "name: mine, when: backlog > 5")
    blind = stored(rules, failed_snapshot(900, 900, Failure("network", "Refused.")), "instance_unreadable")
    assert in_japanese(blind).summary == "«Cannot read prod: Refused.»"
    assert in_japanese(stored(rules, FLOODED, "mine")).summary == "«mine in default: «Backlog» 5,000»"


def test_an_older_record_keeps_its_text():
    old = alert(summary="As it was", held="silence 3")
    assert in_japanese(old) == old


def test_a_translation_that_cannot_be_rendered_gives_way_to_the_english(tmp_path):
    record = stored(rules_from(tmp_path), FLOODED, "queue_delayed")
    broken = replace(record.latest, template="{% if %}")
    assert in_japanese(replace(record, latest=broken)).summary == record.summary


def test_a_time_in_a_message_is_stored_in_utc_and_read_in_the_readers_zone():
    record = ALERT.unpack(ALERT.pack(alert(held=message("until %(time)s", time=timestamp(0)))), "alert")
    assert record.held == "until 1970-01-01 00:00 UTC"
    assert in_japanese(record).held == "«until 1970-01-01 09:00 JST»"
