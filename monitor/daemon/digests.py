"""Writes the daily digest, which spans instances."""

from datetime import date
from functools import partial

from sqlalchemy import Connection

from monitor.incidents.digest import digests_due, times_due
from monitor.service.runtime import Runtime, Setup
from monitor.store import outbox, state
from monitor.store.leases import Leases
from monitor.util.clock import Timestamp

_LEASE = "digests"


class Digests:
    def __init__(self, runtime: Runtime, leases: Leases) -> None:
        self._runtime = runtime
        self._leases = leases
        self._written: dict[str, date] = {}  # by channel; spares most calls a query

    def write_due(self) -> None:
        setup, now, database = self._runtime.setup, self._runtime.clock(), self._runtime.database
        latest = times_due(setup.settings, now)
        due = {name: time for name, time in latest.items() if self._written.get(name) != time.date()}
        if not due:
            return
        with self._leases.claim(_LEASE) as ours:
            if not ours:
                return
            with database.writing() as connection:
                self._leases.verify(connection, _LEASE)
                write_digests(connection, setup, now)
        self._written |= {name: time.date() for name, time in due.items()}


def write_digests(connection: Connection, setup: Setup, now: Timestamp) -> None:
    settings = setup.settings
    before = {channel: state.cursor(connection, channel) for channel in times_due(settings, now)}
    after, notices = digests_due(
        before, partial(state.past, connection, settings.instances), setup.rules, settings, now
    )
    outbox.enqueue(connection, notices)
    for channel, cursor in after.items():
        state.save_cursor(connection, channel, cursor)
