"""How much to ask of an instance that has lately cancelled a query or throttled the account."""

from dataclasses import asdict, dataclass, replace

from monitor.servicenow.api.groups import DAY
from monitor.servicenow.api.memory import Memory
from monitor.util.clock import Timestamp

_MOST_LIGHT_CHECKS = 8


@dataclass(frozen=True, slots=True)
class Pace:
    light_checks: int = 0  # how many are still to come
    last_spell: int = 0  # how many there were last time; 0 once a full check has passed
    cancelled_at: Timestamp | None = None  # when the whole backlog was last too much for one query
    chronic: bool = False  # and it was so the time before

    @classmethod
    def recall(cls, memory: Memory) -> "Pace":
        known = memory.recall("pace")
        return cls(**{name: known.get(name, default) for name, default in asdict(cls()).items()})

    def remember(self, memory: Memory) -> None:
        memory.remember("pace", asdict(self))

    @property
    def light(self) -> bool:
        return self.light_checks > 0

    def by_day(self, now: Timestamp) -> bool:
        if self.cancelled_at is None:
            return False
        return self.light or (self.chronic and 0 <= now - self.cancelled_at < DAY)

    def after_strain(self) -> "Pace":
        """Each spell of light checks is twice the last, until a full check passes."""
        if self.light:
            return self
        spell = min(max(2 * self.last_spell, 1), _MOST_LIGHT_CHECKS)
        return replace(self, light_checks=spell, last_spell=spell)

    def after_success(self) -> "Pace":
        if self.light:
            return replace(self, light_checks=self.light_checks - 1)
        return replace(self, last_spell=0)

    def after_backlog(self, now: Timestamp, *, cancelled: bool) -> "Pace":
        """Notes how asking for the whole backlog at once went."""
        chronic = cancelled and self.cancelled_at is not None
        return replace(self, cancelled_at=now if cancelled else None, chronic=chronic)
