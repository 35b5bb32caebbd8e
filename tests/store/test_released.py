"""What each release stored opens whole, and the daemon carries on from it."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from pydantic_core import to_jsonable_python
from sqlalchemy import select

from monitor import __version__
from monitor.store import checks, evidence, silences
from monitor.store.tables import notices
from tests.support.cli import cli
from tests.support.watch import PILED_UP, SLOT, watching

KEPT = Path(__file__).with_name("released")
VERSIONS = sorted(path.stem for path in KEPT.glob("*.sql"))
RULES = (PILED_UP, {"name": "ecc", "table": "ecc_queue", "by": ["agent"], "when": "count > 5"})


def shown(watch):
    def stored(connection):
        return {
            "snapshots": list(checks.history(connection, "prod", 0)),
            "check": checks.latest(connection, ["prod"]),
            "rules": checks.rule_states(connection, "prod"),
            "silences": silences.ending_after(connection, 0),
            "events": evidence.kept_for(connection, 1),
        }

    records = [cli("alerts", "show", each.id, "--json", "--config", watch.config) for each in watch.alerts()]
    return {"alerts": [each.json for each in records]} | to_jsonable_python(watch.read(stored))


def assert_holds(now, then, where=""):
    """A later version may add keys."""
    if isinstance(then, dict):
        for key, value in then.items():
            assert_holds(now[key], value, f"{where}.{key}")
    elif isinstance(then, list):
        if where.endswith((".unknown", ".absent")):  # sets
            now, then = sorted(now), sorted(then)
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
    assert __version__ in VERSIONS, "run: python -m scripts.keep_database"


def test_every_record_reads_as_it_did(upgraded):
    watch, then = upgraded
    assert_holds(shown(watch), then)


def test_a_waiting_notice_goes_under_its_id_and_the_open_alert_resolves(upgraded):
    watch, _ = upgraded
    last = select(notices.c.id).order_by(notices.c.number.desc())
    waiting = watch.read(lambda connection: connection.scalar(last))
    watch.turn(4 * SLOT)
    assert watch.heard() == [("piled_up", "firing"), ("piled_up", "resolved")]
    assert watch.hook.posts[0].headers["webhook-id"] == waiting
    assert [alert.state for alert in watch.alerts()] == ["resolved", "resolved"]
