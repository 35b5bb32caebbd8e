"""Stands in for the days that a soak is too short for, by editing the database while no daemon runs."""

import time
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import date

from monitor.config.load import load_settings
from monitor.incidents.occurrences import History, Occurrence
from monitor.store import state
from monitor.store.opening import open_database
from monitor.store.state import Ledger
from monitor.util.clock import DAY
from tests.support.records import alert

_LONG_AGO = date(2000, 1, 1)


@contextmanager
def _writing(config):
    url = load_settings(config, need_instances=False).database.get_secret_value()
    with closing(open_database(url)) as database, database.writing() as connection:
        yield connection


def make_usual(config, instances, queue):
    """Gives the queue three days of delays worse than any to come, and has the digest name each incident."""
    (config.parent / "templates.d").mkdir()
    (config.parent / "templates.d/digest_entry.txt.j2").write_text("{{ entry.alert.summary }}")
    past = [
        Occurrence(
            start=start,
            end=start + DAY / 2,
            lasted=DAY,
            peaks={"oldest_wait": DAY},
            culprits=frozenset({"", "no_processor"}),
        )
        for start in (time.time() - ago * DAY for ago in (3, 2, 1))
    ]
    with _writing(config) as connection:
        for instance in instances:
            history = History({alert(queue, instance=instance, rule=queue).fingerprint: past})
            state.save_ledger(connection, instance, Ledger(history, learned=""))


def make_digest_due(config):
    with _writing(config) as connection:
        if (cursor := state.cursor(connection, "mail")).day:
            state.save_cursor(connection, "mail", replace(cursor, day=_LONG_AGO))


def is_digest_due(config):
    with _writing(config) as connection:
        return state.cursor(connection, "mail").day == _LONG_AGO
