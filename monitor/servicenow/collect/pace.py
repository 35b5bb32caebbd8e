"""How much to ask of an instance that has lately shown strain."""

from dataclasses import dataclass, replace

from monitor.servicenow.api.groups import DAY
from monitor.util.backoff import Backoff
from monitor.util.clock import Timestamp
from monitor.util.memory import MemoryKey

_LIGHT_CHECKS = Backoff(first=1, longest=8)


@dataclass(frozen=True, slots=True)
class Pace:
    light_checks: int = 0  # how many are still to come
    strains: int = 0  # the full checks in a row that met strain
    cancelled_at: Timestamp | None = None  # when a question about unfinished events was last too much
    busy: bool = False  # the last check had few requests to spare
    garbled: bool = False  # the last check got a reply that made no sense

    @property
    def light(self) -> bool:
        return self.light_checks > 0

    def by_day(self, now: Timestamp) -> bool:
        return self.cancelled_at is not None and 0 <= now - self.cancelled_at < DAY

    def after_strain(self) -> "Pace":
        """Each run of light checks is twice the last, until a full check passes."""
        if self.light:
            return self
        return replace(
            self, light_checks=int(_LIGHT_CHECKS.after(self.strains + 1)), strains=self.strains + 1
        )

    def after_success(self) -> "Pace":
        return replace(self, light_checks=self.light_checks - 1) if self.light else replace(self, strains=0)


PACE = MemoryKey("pace", Pace)
