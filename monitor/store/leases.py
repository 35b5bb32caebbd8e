"""Leases: locks that expire, by which replicas share the work without a leader."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection, delete, or_, select, update

from monitor.store.database import Database, upsert
from monitor.store.errors import LeaseLostError, StoreError
from monitor.store.tables import leases
from monitor.util.clock import Clock

LIFETIME = 20  # seconds; a dead replica's work waits this long
RENEW_EVERY = 5
CLOCK_SKEW = 60  # between replicas; a time further ahead than this was written before a clock was set back


class Leases:
    """One process's leases. Its own threads must not ask for the same name at once."""

    def __init__(self, database: Database, clock: Clock, owner: str) -> None:
        self._database = database
        self._clock = clock
        self._owner = owner  # the same after a restart
        self._token = uuid.uuid4().hex  # never the same
        self._held: set[str] = set()

    def take_back(self) -> None:
        """Releases the leases that this owner held when it last stopped."""
        with self._database.writing() as connection:
            connection.execute(
                delete(leases).where(leases.c.owner == self._owner, leases.c.token != self._token)
            )

    def give_up(self) -> None:
        """Releases every lease, so that another replica need not wait for them to expire."""
        with self._database.writing() as connection:
            connection.execute(delete(leases).where(leases.c.token == self._token))

    @contextmanager
    def claim(self, name: str) -> Iterator[bool]:
        """Holds the lease for the block if it is free, and yields whether it was."""
        if not self._acquire(name):
            yield False
            return
        self._held.add(name)
        try:
            yield True
        finally:
            self._held.discard(name)
            # If this fails, the lease runs out by itself.
            with suppress(StoreError), self._database.writing() as connection:
                connection.execute(delete(leases).where(leases.c.name == name, leases.c.token == self._token))

    def renew(self) -> None:
        if names := list(self._held):
            with self._database.writing() as connection:
                self._extend(connection, names)

    def verify(self, connection: Connection, name: str) -> None:
        """Raises unless the lease is still ours. Call it first in a transaction, which then locks it."""
        if not self._extend(connection, [name]):
            raise LeaseLostError(name)

    def _acquire(self, name: str) -> bool:
        now = self._clock()
        free = or_(
            leases.c.expires_at <= now,
            leases.c.expires_at > now + LIFETIME + CLOCK_SKEW,
            leases.c.token == self._token,
        )
        with self._database.reading() as connection:  # spares a write while another replica is at work
            if connection.scalar(select(leases.c.name).where(leases.c.name == name, ~free)):
                return False
        lease = {"name": name, "owner": self._owner, "token": self._token}
        with self._database.writing() as connection:
            return upsert(connection, leases, {**lease, "expires_at": self._clock() + LIFETIME}, where=free)

    def _extend(self, connection: Connection, names: list[str]) -> int:
        ours = update(leases).where(leases.c.name.in_(names), leases.c.token == self._token)
        return connection.execute(ours.values(expires_at=self._clock() + LIFETIME)).rowcount
