"""Named pieces of work, each on its own thread: none waits for another, and none overlaps itself."""

import logging
import threading
import time
from collections.abc import Callable

from monitor.model.health import ProcessHealth
from monitor.store.errors import LeaseLostError, StoreError
from monitor.util.clock import Seconds

log = logging.getLogger(__name__)

_REST_AFTER_STORE_FAULT = 1
_REST_AFTER_BUG = 30
_PATIENCE = 3600  # every request has a deadline, so a task that takes this long will never end
_REFUSAL_MEMORY = 5  # while no thread can start, the loop meets that more often than this


class Tasks:
    def __init__(self, health: ProcessHealth, stopping: threading.Event) -> None:
        self._health = health
        self._stopping = stopping
        self._lock = threading.Lock()
        self._running: dict[str, tuple[threading.Thread, float]] = {}  # with the time to give up on it
        self._starved_until = 0.0

    def start(self, name: str, work: Callable[[], object], patience: Seconds = _PATIENCE) -> bool:
        """Does nothing, and returns False, while the last one of that name is still running.

        Work that returns False was left to another replica, which says nothing of an earlier fault.
        """
        with self._lock:
            if name in self._running or self._stopping.is_set():
                return False
            # A daemon thread, since a request that hangs must not hold up the exit.
            thread = threading.Thread(target=self._run, args=(name, work), name=name, daemon=True)
            try:
                thread.start()
            except RuntimeError:
                self._starved_until = time.monotonic() + _REFUSAL_MEMORY
                return False
            self._running[name] = (thread, time.monotonic() + patience)
        return True

    def is_running(self, name: str) -> bool:
        return name in self._running

    def trouble(self) -> str:
        """What only a restart will mend, or nothing."""
        now = time.monotonic()
        if now < self._starved_until:
            return "The system lets the monitor start no more threads"
        with self._lock:
            stuck = [name for name, (_, limit) in self._running.items() if now > limit]
        return f"A task does not end ({stuck[0]})" if stuck else ""

    def wait(self, timeout: float | None = None) -> bool:
        """For all to end, those that they start too. Says whether they did."""
        deadline = None if timeout is None else time.monotonic() + timeout
        while True:
            with self._lock:
                thread, _ = next(iter(self._running.values()), (None, 0))
            if thread is None:
                return True
            thread.join(None if deadline is None else max(0, deadline - time.monotonic()))
            if thread.is_alive():
                return False

    def _run(self, name: str, work: Callable[[], object]) -> None:
        rest = 0
        try:
            done = work() is not False
        except LeaseLostError:
            log.warning("Another replica took over", extra={"task": name})
        except StoreError as error:
            rest = _REST_AFTER_STORE_FAULT
            if self._health.note_fault(name, f"The database failed: {error}"):
                log.error("The database failed: %s", error, extra={"task": name})
        except Exception as error:
            rest = _REST_AFTER_BUG
            self._health.note_fault(name, f"An internal error ({type(error).__name__}) in {name}")
            log.exception("Internal error", extra={"task": name})
        else:
            if done and self._health.clear_fault(name):
                log.info("Recovered", extra={"task": name})
        finally:
            self._stopping.wait(rest)  # keeps the name taken, so that a failure cannot spin
            with self._lock:
                del self._running[name]
