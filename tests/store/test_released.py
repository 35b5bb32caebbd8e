"""What each release stored opens whole, and the daemon carries on from it."""

import json
import re
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import pytest
from pydantic_core import to_jsonable_python
from sqlalchemy import select

from monitor import __version__
from monitor.model.measures import MEASURES
from monitor.store import alerts, checks, outbox, silences, tables
from monitor.store.codec import Codec
from monitor.util.clock import rfc3339
from tests.support.cli import cli
from tests.support.watch import PILED_UP, SLOT, watching

KEPT = Path(__file__).with_name("released")
VERSIONS = sorted(path.stem for path in KEPT.glob("*.sql"))
# Those that 0.2.0 did not have. A migration may mark them absent in what it stored.
NEW_MEASURES = MEASURES.keys() - re.findall(r"\w+", (KEPT / "0.2.0.sql").read_text("utf-8"))
RULES = (PILED_UP, {"name": "ecc", "table": "ecc_queue", "by": ["agent"], "when": "count > 5"})


def shown(watch):
    def stored(connection):
        return {
            "snapshots": list(checks.history(connection, "prod", 0)),
            "check": checks.latest(connection, ["prod"]),
            "rules": checks.rule_states(connection, "prod"),
            "silences": silences.ending_after(connection, 0),
            "events": alerts.events_of(connection, 1),
        }

    records = [cli("alerts", "show", each.id, "--json", "--config", watch.config) for each in watch.alerts()]
    return {"alerts": [each.json for each in records]} | to_jsonable_python(watch.read(stored))


def as_json(record):
    return json.loads(zlib.decompress(record[1:]))


def assert_holds(now, then, where=""):
    """A later version may add keys."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value, f"{where}.{key}")
    elif isinstance(then, list):
        if where.endswith((".unknown", ".absent", ".grounds")):  # sets
            now, then = sorted(set(now) - NEW_MEASURES), sorted(set(then) - NEW_MEASURES)
        for index, pair in enumerate(zip(now, then, strict=True)):
            assert_holds(*pair, f"{where}.{index}")
    else:
        assert now == then, where


@pytest.fixture(params=VERSIONS)
def upgraded(request, tmp_path):
    with closing(sqlite3.connect(tmp_path / "monitor.db")) as connection:
        connection.executescript((KEPT / f"{request.param}.sql").read_text("utf-8"))
    with watching(tmp_path) as watch:
        watch.configure(RULES)
        yield watch, json.loads((KEPT / f"{request.param}.json").read_text("utf-8"))


def test_this_version_has_kept_its_database():
    assert __version__ in VERSIONS, "run: python -m scripts.keep_release"


def test_every_record_reads_as_it_did(upgraded):
    watch, then = upgraded
    assert_holds(shown(watch), then)


@pytest.mark.parametrize(
    ("column", "codec"),
    [
        (tables.alerts.c.record, alerts.ALERT),
        (tables.checks.c.record, checks.CHECK),
        (tables.checks.c.rules, checks.RULE_STATES),
        (tables.evidence.c.record, alerts.EVENTS),
        (tables.notices.c.record, outbox.NOTICE),
        (tables.snapshots.c.record, checks.SNAPSHOT),
    ],
    ids=["alerts", "checks", "rule states", "evidence", "notices", "snapshots"],
)
def test_every_stored_key_survives_reading_and_writing(upgraded, column, codec):
    watch, _ = upgraded
    records = watch.read(lambda connection: connection.scalars(select(column)).all())
    assert records
    for stored in records:
        assert_holds(as_json(codec.pack(codec.unpack(stored, "record"))), as_json(stored))


def test_a_measure_that_the_release_did_not_count_is_not_zero_in_its_snapshots(upgraded):
    watch, then = upgraded
    stored = [snapshot for _, snapshot in then["snapshots"]]
    tallies = [tally for each in stored for names in each["events"].values() for tally in names.values()]
    counted = {name for each in (*tallies, *stored[0]["facts"].values()) for name in each}
    for _, snapshot in watch.read(lambda connection: list(checks.history(connection, "prod", 0))):
        known = {name for name, value in snapshot.queue_values("default").items() if value is not None}
        assert {name for name in known if not MEASURES[name].value} <= counted


def test_a_codec_refuses_a_record_that_lost_a_stored_key():
    with pytest.raises(TypeError, match="told"):
        Codec(checks.RuleState, {checks.RuleState: "health told"})


def test_a_waiting_notice_goes_under_its_id_and_the_open_alert_resolves(upgraded):
    watch, _ = upgraded
    last = select(tables.notices.c.id).order_by(tables.notices.c.number.desc())
    waiting = watch.read(lambda connection: connection.scalar(last))
    watch.turn(4 * SLOT)
    assert watch.heard() == [("piled_up", "firing"), ("piled_up", "resolved")]
    assert watch.hook.posts[0].headers["webhook-id"] == waiting
    assert [alert.state for alert in watch.alerts()] == ["resolved", "resolved"]


def test_the_upgrade_fills_the_new_columns_and_the_roll_ups(upgraded):
    watch, _ = upgraded
    snapshots = dict(watch.read(lambda connection: list(checks.history(connection, "prod", 0))))
    for row in watch.read(lambda connection: connection.execute(select(tables.queue_samples)).all()):
        values = snapshots[row.slot].queue_values(row.queue)
        assert (row.late_ratio, row.utilization) == pytest.approx(
            (values["late_ratio"], values["utilization"])
        )
        assert row.longest_wait == (row.oldest_wait and max(row.oldest_wait, row.oldest_claim))
    causes = watch.read(lambda connection: connection.scalars(select(tables.alerts.c.cause)).all())
    assert sorted(causes, key=str) == sorted(
        (a.last_cause and a.last_cause.event for a in watch.alerts()), key=str
    )

    seconds = watch.read(lambda connection: connection.scalars(select(tables.queue_rollups.c.seconds)).all())
    assert min(seconds) > 0, "every hour can serve as a baseline"

    period = ("--since", rfc3339(min(snapshots) - SLOT), "--until", rfc3339(max(snapshots)))
    [instance] = cli("report", *period, "--json", "--config", watch.config).json["instances"]
    finished = [snapshot.queue_values("default")["finished"] for snapshot in snapshots.values()]
    assert instance["queues"]["default"]["finished"] == sum(filter(None, finished)) > 0
