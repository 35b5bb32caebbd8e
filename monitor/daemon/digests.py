"""Writes the daily digest, which spans instances."""

from collections.abc import Mapping, Sequence
from datetime import date, datetime
from functools import partial

from sqlalchemy import Connection

from monitor.daemon.explaining import Explainer
from monitor.incidents.changes import ChangeNews, news_of, untold
from monitor.incidents.digest import digests_due, times_due
from monitor.service.runtime import Runtime, Setup
from monitor.store import checks, outbox, state
from monitor.store.changes import find_lasting
from monitor.store.leases import Leases
from monitor.util.clock import Seconds, Timestamp

_LEASE = "digests"
_EXPLAINED = 5  # of an instance's changes, the largest
_WAIT: Seconds = 8  # for their handlers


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
            changes = self._changes(setup, due, now)
            with database.writing() as connection:
                self._leases.verify(connection, _LEASE)
                write_digests(connection, setup, now, changes)
        self._written |= {name: time.date() for name, time in due.items()}

    def _changes(self, setup: Setup, due: Mapping[str, datetime], now: Timestamp) -> list[ChangeNews]:
        """Finds the changes that some channel is owed, and reads who last edited their handlers."""
        database, settings, explained = self._runtime.database, setup.settings, list[ChangeNews]()
        with database.reading() as connection:
            cursors = {name: state.cursor(connection, name) for name in due}
        owed = [each for name, each in cursors.items() if each.day and each.is_behind(due[name].date())]
        for name, instance in settings.instances.items() if owed else ():
            with database.reading() as connection:
                found = news_of(name, find_lasting(connection, name, now, settings.timezone), now)
                latest = checks.snapshot_before(connection, name, now + settings.interval)
            news = [each for each in found if any(untold([each], cursor.changes, now)[0] for cursor in owed)]
            alerts = [each.alert for each in news]
            if latest:
                alerts = Explainer(self._runtime, name, instance, _EXPLAINED, _WAIT).add_to(alerts, latest)
            explained += (each._replace(alert=alert) for each, alert in zip(news, alerts, strict=True))
        return explained


def write_digests(
    connection: Connection, setup: Setup, now: Timestamp, changes: Sequence[ChangeNews] = ()
) -> None:
    settings = setup.settings
    before = {channel: state.cursor(connection, channel) for channel in times_due(settings, now)}
    past = partial(state.past, connection, settings.instances)
    after, notices = digests_due(before, past, setup.rules, settings, now, changes)
    outbox.enqueue(connection, notices)
    for channel, cursor in after.items():
        state.save_cursor(connection, channel, cursor)
