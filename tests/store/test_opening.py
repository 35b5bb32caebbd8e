import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace
from datetime import UTC

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import insert, inspect, make_url, select, text

from monitor.analysis.criteria import Criteria
from monitor.analysis.rollup import Span
from monitor.model.measures import Tally
from monitor.model.snapshot import Snapshot
from monitor.store import alerts, checks, migrations, report, tables
from monitor.store.database import Database
from monitor.store.errors import StoreError
from monitor.store.opening import open_database, try_database
from monitor.util.problems import InputError
from tests.support.records import alert
from tests.support.simulator import NOW

pytestmark = pytest.mark.slow


def test_the_migrations_build_the_schema_that_the_code_uses(database):
    with database.reading() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_a_new_file_opens_while_another_process_holds_its_lock(tmp_path):
    path = tmp_path / "monitor.db"
    with closing(sqlite3.connect(path, isolation_level=None, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        release = threading.Timer(0.3, other.rollback)
        release.start()
        try:
            with closing(open_database(f"sqlite:///{path}")) as database, database.reading() as connection:
                assert connection.scalar(text("PRAGMA journal_mode")) == "wal"
        finally:
            release.join()


def test_processes_that_start_together_migrate_safely(database_url):
    script = f"""
import sys
from monitor.store.opening import open_database, try_database
print(flush=True); sys.stdin.read(); open_database({database_url!r}, verify=True)
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    starters = [subprocess.Popen([sys.executable, "-c", script], **pipes) for _ in range(4)]
    for each in starters:
        each.stdout.readline()
    for each in starters:
        each.stdin.close()
        each.stdout.close()
    assert [each.wait(60) for each in starters] == [0] * 4


def test_a_database_from_a_newer_version_is_refused(database, database_url):
    with database.writing() as connection:
        connection.execute(text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(InputError, match="newer version"):
        open_database(database_url)


def newer(path):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")


def foreign(path):
    path.unlink()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE recipes (name)")


def overwrite_the_middle(path):
    whole = path.read_bytes()
    path.write_bytes(whole[:-20_000] + b"\xff" * 12_000 + whole[-8000:])


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (newer, "newer version"),
        (foreign, "another program's"),
        (overwrite_the_middle, "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:30_000]), "damaged"),
        (lambda path: path.write_text("not a database, " * 100), "damaged"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused_and_left_untouched(tmp_path, spoil, message):
    path = tmp_path / "monitor.db"
    open_database(f"sqlite:///{path}").close()
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(InputError, match=message):
        open_database(f"sqlite:///{path}", verify=True)
    assert path.read_bytes() == before


def test_a_path_may_hold_characters_that_urls_reserve(tmp_path):
    path = tmp_path / "50% full? #1.db"
    for _ in range(2):
        open_database(f"sqlite:///{path}").close()
    assert path.exists()


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match=r"folder .*nowhere does not exist"):
        open_database(f"sqlite:///{tmp_path}/nowhere/monitor.db")


def test_a_refused_login_does_not_show_the_password(postgres):
    with pytest.raises(StoreError) as raised:
        open_database(f"postgresql://nobody:hunter2@127.0.0.1:{postgres.port}/postgres")
    assert "nobody" in str(raised.value)
    assert "hunter2" not in str(raised.value)


def test_a_transaction_that_fails_leaves_no_trace(database):
    def save_twice():
        with database.writing() as connection:
            alerts.save(connection, alert())
            alerts.save(connection, alert())  # the same alert cannot be open twice

    with pytest.raises(StoreError):
        save_twice()
    with database.reading() as connection:
        assert alerts.find(connection) == []


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII", "EUC_JP"])
@pytest.mark.parametrize("use", [open_database, try_database])
def test_postgresql_that_is_not_utf8_is_refused(postgres, encoding, use):
    url = postgres.new_database(f"ENCODING '{encoding}' LOCALE 'C' TEMPLATE template0")
    with pytest.raises(InputError, match=f"encoding is {encoding}"):
        use(url)


def test_the_clients_encoding_is_ours_to_choose(postgres, monkeypatch):
    monkeypatch.setenv("PGCLIENTENCODING", "LATIN1")
    assert "writable" in try_database(postgres.new_database())


def test_trying_a_database_leaves_nothing_behind(database_url, tmp_path):
    assert "writable" in try_database(database_url)
    assert list(tmp_path.iterdir()) == []
    with closing(Database(make_url(database_url))) as database, database.reading() as connection:
        assert inspect(connection).get_table_names() == []


def test_trying_a_database_finds_that_it_is_read_only(postgres):
    url = postgres.new_database()
    open_database(url).close()
    with pytest.raises(StoreError, match="read-only"):
        try_database(f"{url}?options=-c%20default_transaction_read_only%3Don")


def test_an_upgrade_counts_overlapping_windows_once_and_passes_over_a_damaged_snapshot(database_url):
    snapshot = Snapshot(time=0, window=900, events={"default": {"a": Tally(finished=30, late=3)}})
    slots = [NOW + 300 * number for number in range(1, 13)]
    records = {slot: checks.SNAPSHOT.pack(replace(snapshot, time=slot)) for slot in slots}
    records[slots[4]] = b"\x01damaged"
    with closing(Database(make_url(database_url))) as released, released.writing() as connection:
        migrations.upgrade(connection, "0001")
        rows = [{"instance": "prod", "slot": slot, "record": record} for slot, record in records.items()]
        connection.execute(insert(tables.snapshots), rows)
        connection.execute(insert(tables.checks), rows[-1] | {"rules": b""})
        for slot in slots:
            sample = {"instance": "prod", "slot": slot, "queue": "default", "busy_time": 450, "jobs": 2}
            connection.execute(insert(tables.queue_samples), sample | {"finished": 30, "late": 3})
    with closing(open_database(database_url)) as database, database.reading() as connection:
        hour = report.figures(connection, "prod", Span(NOW, NOW + 3600), UTC, Criteria())
        sample = connection.execute(select(tables.queue_samples).filter_by(slot=slots[0])).one()
    assert (hour.share, *hour.hours[NOW][:2]) == pytest.approx((1, 120, 12))
    assert (sample.late_ratio, sample.utilization) == (0.1, 0.25)
