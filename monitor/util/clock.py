"""Time as the monitor passes it around: plain seconds, from a clock that the caller supplies."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeAlias

Seconds: TypeAlias = float
Timestamp: TypeAlias = float  # seconds since the Unix epoch
Clock: TypeAlias = Callable[[], Timestamp]

HOUR, DAY = 3600, 86400


def slot_of(time: Timestamp, interval: Seconds) -> Timestamp:
    """The start of the slot that holds `time`. Slots are UTC multiples of the interval, so none drifts."""
    return time // interval * interval


def rfc3339(time: Timestamp) -> str:
    return datetime.fromtimestamp(time, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def rfc3339_or_none(time: Timestamp | None) -> str | None:
    return None if time is None else rfc3339(time)


@dataclass(frozen=True)
class Backoff:
    """Waits that start at `first` and grow by `factor` up to `longest`."""

    first: Seconds
    longest: Seconds
    factor: float = 2

    def after(self, failures: int) -> Seconds:
        """The wait after that many failures in a row, counted from 1."""
        return min(self.longest, self.first * self.factor ** min(max(failures - 1, 0), 64))
