"""When a channel may be tried. The state is in the database, so restarts and other replicas keep to it."""

import random
from dataclasses import dataclass

from sqlalchemy import Connection

from monitor.store import memory, outbox
from monitor.store.database import Database
from monitor.store.leases import CLOCK_SKEW
from monitor.store.outbox import Delivery
from monitor.util.backoff import Backoff
from monitor.util.clock import Clock, Seconds, Timestamp
from monitor.util.memory import Memory, MemoryKey

LONGEST_RETRY_AFTER = 3600
_NOTICE_BACKOFF = Backoff(first=1, longest=300)
_CHANNEL_BACKOFF = Backoff(first=1, longest=60)


@dataclass(frozen=True)
class _Wait:
    until: Timestamp = 0
    rounds: int = 0  # that failed in a row


_PAUSE = MemoryKey("pause", _Wait)  # the receiver's Retry-After
_REST = MemoryKey("rest", _Wait)  # the channel's own back-off


def retry_wait(failures: int, backoff: Backoff = _NOTICE_BACKOFF) -> Seconds:
    """The back-off with jitter, which keeps notices from returning all at once."""
    return max(backoff.first, random.uniform(0.75, 1) * backoff.after(failures))


@dataclass(frozen=True)
class Throttle:
    """A channel's three limits: the receiver's Retry-After, its own back-off, and its rate."""

    channel: str
    database: Database
    clock: Clock
    notices_a_minute: int | None

    def pause(self, connection: Connection, until: Timestamp) -> None:
        """Holds back all of the channel's notices, as a Retry-After asks."""
        memory.within(connection, self._scope).remember(_PAUSE, _Wait(until))

    def is_paused(self) -> bool:
        return self._is_ahead(self._memory.recall(_PAUSE).until, LONGEST_RETRY_AFTER)

    def after_round(self, *, answered: bool, left_out: bool) -> None:
        """Backs off the whole channel if a round left notices out because so many had failed.

        Each notice backs off by itself, but hundreds of them would still keep a failing receiver busy.
        """
        if left_out:
            rounds = 1 if answered else self._memory.recall(_REST).rounds + 1
            self._memory.remember(_REST, _Wait(self.clock() + retry_wait(rounds, _CHANNEL_BACKOFF), rounds))
        elif answered:
            self._memory.remember(_REST, _Wait())

    def is_backing_off(self) -> bool:
        return self._is_ahead(self._memory.recall(_REST).until, _CHANNEL_BACKOFF.longest)

    def is_at_rate_limit(self) -> bool:
        if self.notices_a_minute is None:
            return False
        now = self.clock()
        with self.database.reading() as connection:
            made = outbox.count_attempts(connection, self.channel, now - 60, now + CLOCK_SKEW)
        return made >= self.notices_a_minute

    def is_due(self, delivery: Delivery) -> bool:
        return not delivery.tries or not self._is_ahead(delivery.due_at, _NOTICE_BACKOFF.longest)

    def _is_ahead(self, time: Timestamp, longest: Seconds) -> bool:
        """Whether a wait is still running. One longer than any we set predates a clock that was set back."""
        return 0 < time - self.clock() <= longest + CLOCK_SKEW

    @property
    def _scope(self) -> str:
        return f"channel {self.channel}"

    @property
    def _memory(self) -> Memory:
        return memory.stored(self.database, self._scope)
