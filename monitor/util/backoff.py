"""How long to wait before trying again."""

from dataclasses import dataclass

from monitor.util.clock import Seconds


@dataclass(frozen=True)
class Backoff:
    """Waits that start at `first` and grow by `factor` up to `longest`."""

    first: Seconds
    longest: Seconds
    factor: float = 2

    def after(self, failures: int) -> Seconds:
        """The wait after that many failures in a row, counted from 1."""
        return min(self.longest, self.first * self.factor ** min(max(failures - 1, 0), 64))
