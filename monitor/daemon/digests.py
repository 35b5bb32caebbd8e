"""Writes the notices that span instances: the daily digest, and the one about unreadable instances."""

from collections.abc import Sequence
from datetime import date
from functools import partial

from sqlalchemy import Connection

from monitor.alerts.composing import gathered
from monitor.alerts.digest import digests_due, times_due
from monitor.alerts.notice import Notice
from monitor.config.settings import Settings
from monitor.service.runtime import Runtime, Setup
from monitor.store import alerts, checks, outbox, state
from monitor.store.leases import Leases
from monitor.util.clock import Timestamp, slot_of

_LEASE = "digests"
_LONGEST_LULL = 120  # after the last instance joined
_LONGEST_GATHERING = 300


class Digests:
    def __init__(self, runtime: Runtime, leases: Leases) -> None:
        self._runtime = runtime
        self._leases = leases
        self._written: dict[str, date] = {}  # by channel; spares most calls a query

    def write_due(self, *, wait: bool = True) -> None:
        """Without `wait`, as at the end of a single run, no notice waits for more instances to join it."""
        setup, now, database = self._runtime.setup, self._runtime.clock(), self._runtime.database
        latest = times_due(setup.settings, now)
        due = {name: time for name, time in latest.items() if self._written.get(name) != time.date()}
        with database.reading() as connection:
            aside = outbox.set_aside_notices(connection)
            is_gathered = bool(aside) and not (wait and _may_grow(connection, aside, setup.settings, now))
        if not due and not is_gathered:
            return
        with self._leases.claim(_LEASE) as ours:
            if not ours:
                return
            with database.writing() as connection:
                self._leases.verify(connection, _LEASE)
                aside = outbox.set_aside_notices(connection) if is_gathered else []
                outbox.enqueue(connection, gathered(aside))
                outbox.remove_set_aside(connection, aside)
            with database.writing() as connection:
                self._leases.verify(connection, _LEASE)
                _write_digests(connection, setup, now)
        self._written |= {name: time.date() for name, time in due.items()}


def _write_digests(connection: Connection, setup: Setup, now: Timestamp) -> None:
    settings, find_alert = setup.settings, partial(alerts.get, connection)
    before = {channel: state.cursor(connection, channel) for channel in times_due(settings, now)}
    histories = [state.ledger(connection, name).history for name in settings.instances]
    after, notices = digests_due(before, histories, find_alert, setup.rules, settings, now)
    outbox.enqueue(connection, notices)
    for channel, cursor in after.items():
        state.save_cursor(connection, channel, cursor)


def _may_grow(connection: Connection, aside: Sequence[Notice], settings: Settings, now: Timestamp) -> bool:
    """Whether another instance may soon have the same news."""
    lull = min(_LONGEST_LULL, max(2 * settings.interval, 5))
    if not 0 <= now - aside[-1].created_at < lull or now - aside[0].created_at >= _LONGEST_GATHERING:
        return False
    others = settings.instances.keys() - {notice.instance for notice in aside}
    latest, slot = checks.latest(connection, others), slot_of(aside[0].created_at, settings.interval)
    if len(latest) < len(others) or any(check.slot < slot for check in latest.values()):
        return True
    # A check that failed comes again soon if the interval is short, and its retry can end an alert.
    can_change = settings.interval < lull or aside[-1].reason == "resolved"
    return can_change and any(check.failure for check in latest.values())
