"""The ways that docs/deploy.md gives to back up a running daemon."""

import re
import shutil
import sqlite3
from contextlib import closing

import pytest

from monitor.incidents.incident import Incident
from monitor.store import alerts, incidents
from tests.support.cli import cli
from tests.support.daemon import Daemon, eventually, write_config
from tests.support.deploy import run
from tests.support.programs import ROOT, require
from tests.support.receivers import Mailbox
from tests.support.records import alert

pytestmark = pytest.mark.slow


def check_backup(folder, url, database, back_up):
    """`back_up` gives the restored database, on which a daemon must know the alert and not tell it again."""
    with Mailbox() as mailbox:
        settings = {"interval": "1s", "channels": {"ops": mailbox.settings()}}
        with Daemon(write_config(folder, url, database=database, **settings)) as daemon:
            mailbox.wait_for(1, timeout=30)
            eventually(lambda: not daemon.metrics()["sysevent_notices_waiting", "ops"])
            [before] = cli("alerts", "list", "--json", "--config", daemon.config).json
            restored = back_up()
        with Daemon(write_config(folder, url, database=restored, **settings)) as daemon:
            eventually(lambda: daemon.metrics()["sysevent_checks_total", "prod"] >= 2, timeout=60)
            [after] = cli("alerts", "list", "--json", "--config", daemon.config).json
    assert after["fired_at"] == before["fired_at"], "the record was lost"
    assert len(mailbox.mails) == 1


def test_vacuum_into_backs_up_sqlite(tmp_path, instance_url):
    def back_up():
        with closing(sqlite3.connect(tmp_path / "monitor.db")) as connection:
            connection.execute(f"VACUUM INTO '{tmp_path}/backup.db'")
        return "backup.db"

    check_backup(tmp_path, instance_url, "monitor.db", back_up)


def test_after_a_restore_the_manuals_statements_keep_ids_from_being_used_again(database):
    manual = (ROOT / "docs/deploy.md").read_text("utf-8")
    sqlite, postgresql = re.search(r"-- SQLite(.*);\s*-- PostgreSQL(.*?);", manual, re.DOTALL).groups()
    incident = Incident(instance="prod", rule="a", severity="warning", start=0, opened_at=0)
    with database.writing() as connection:
        for statement in (sqlite if database.is_sqlite else postgresql).split(";"):
            connection.exec_driver_sql(statement)
        assert alerts.save(connection, alert()).id == incidents.save(connection, incident).id == 100001


def test_a_plain_copy_is_no_backup(tmp_path, instance_url):
    def back_up():
        return str(shutil.copy(tmp_path / "monitor.db", tmp_path / "backup.db"))

    with pytest.raises(AssertionError, match="the record was lost"):
        check_backup(tmp_path, instance_url, "monitor.db", back_up)


def test_pg_dump_backs_up_postgresql(tmp_path, instance_url, postgres):
    live, empty, dump = postgres.new_database(), postgres.new_database(), tmp_path / "monitor.dump"

    def back_up():
        run(require("pg_dump"), "--format=custom", f"--file={dump}", live)
        run(require("pg_restore"), "--no-owner", f"--dbname={empty}", dump)
        return empty

    check_backup(tmp_path, instance_url, live, back_up)
