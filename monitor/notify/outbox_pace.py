"""When a channel may be tried. It is in the database, so a restart or another replica keeps to it."""

import random
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from monitor.store import memory, outbox
from monitor.store.database import Database
from monitor.store.leases import CLOCK_SKEW
from monitor.util.clock import Clock, Seconds, Timestamp

LONGEST_BACKOFF = 300
LONGEST_RETRY_AFTER = 3600
_LONGEST_REST = 60


def backoff(tries: int) -> Seconds:
    """From 1 s, doubling up to 5 minutes. The jitter keeps notices from returning all at once."""
    return max(1, random.uniform(0.75, 1) * min(LONGEST_BACKOFF, 2.0 ** min(tries, 16)))


@dataclass(frozen=True)
class Pace:
    channel: str
    database: Database
    clock: Clock
    notices_a_minute: int | None

    def pause(self, connection: Connection, until: Timestamp) -> None:
        """A Retry-After speaks for the receiver, so it holds back all of the channel's notices."""
        memory.remember(connection, self._scope, "pause", {"until": until})

    def is_paused(self) -> bool:
        return self.is_ahead(self._recall("pause").get("until", 0), LONGEST_RETRY_AFTER)

    def after_round(self, *, answered: bool, left_out: bool) -> None:
        """Each notice backs off by itself, but hundreds of them would still keep a failing receiver busy."""
        last = self._recall("rest")
        rest = {} if answered else last
        if left_out:
            rounds = rest.get("rounds", 0)
            rest = {"rounds": rounds + 1, "until": self.clock() + min(backoff(rounds), _LONGEST_REST)}
        if rest != last:
            with self.database.writing() as connection:
                memory.remember(connection, self._scope, "rest", rest)

    def is_resting(self) -> bool:
        return self.is_ahead(self._recall("rest").get("until", 0), _LONGEST_REST)

    def is_spent(self) -> bool:
        """Whether the last minute has had all the attempts that the channel allows itself."""
        if self.notices_a_minute is None:
            return False
        now = self.clock()
        with self.database.reading() as connection:
            made = outbox.count_attempts(connection, self.channel, now - 60, now + CLOCK_SKEW)
        return made >= self.notices_a_minute

    def is_ahead(self, time: Timestamp, longest: Seconds) -> bool:
        """A wait longer than any that we set was timed before the clock was set back, and is over."""
        return 0 < time - self.clock() <= longest + CLOCK_SKEW

    @property
    def _scope(self) -> str:
        return f"channel {self.channel}"

    def _recall(self, key: str) -> dict[str, Any]:
        with self.database.reading() as connection:
            return memory.recall(connection, self._scope, key)
