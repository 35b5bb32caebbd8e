"""What this process knows of its own health. Everything that replicas share is in the store."""

import threading
import time
from collections import Counter
from typing import Literal, TypeAlias

from monitor.model.message import message

CounterName: TypeAlias = Literal[
    "checks", "requests", "rule_errors", "notices_sent", "notices_failed", "notices_lost", "template_errors"
]

LOOP_PATIENCE = 60  # seconds without a turn of the loop
_FAULT_MEMORY = 45  # a fault that lasts recurs sooner than this


class ProcessHealth:
    """Counters, faults and liveness. Its times are monotonic, whatever the daemon's clock does."""

    def __init__(self) -> None:
        self.reload_error = ""
        self._lock = threading.Lock()
        self._counts: Counter[tuple[CounterName, str]] = Counter()
        self._faults: dict[str, tuple[float, str]] = {}
        self._progress_at = time.monotonic()

    def count(self, what: CounterName, whose: str, amount: int = 1) -> None:
        with self._lock:
            self._counts[what, whose] += amount

    def total(self, what: CounterName, whose: str) -> int:
        return self._counts[what, whose]

    def note_progress(self) -> None:
        self._progress_at = time.monotonic()

    @property
    def is_alive(self) -> bool:
        return time.monotonic() - self._progress_at < LOOP_PATIENCE

    def note_fault(self, task: str, text: str) -> bool:
        """Records that a task is failing. Returns False if that fault was already known."""
        with self._lock:
            _, known = self._faults.get(task, (0, None))
            self._faults[task] = (time.monotonic(), text)
        return text != known

    def note_database_fault(self, task: str, error: Exception) -> bool:
        return self.note_fault(task, message("The database failed: %(error)s", error=str(error)))

    def clear_fault(self, task: str) -> bool:
        """Records that a task works. Returns whether it had a fault."""
        with self._lock:
            return self._faults.pop(task, None) is not None

    @property
    def fault(self) -> str:
        """What keeps the daemon from recording its work, such as a full disk; or nothing."""
        with self._lock:
            at, text = max(self._faults.values(), default=(0, ""))
        return text if time.monotonic() - at < _FAULT_MEMORY else ""
