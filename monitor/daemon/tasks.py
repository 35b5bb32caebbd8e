"""Runs named tasks, each on a thread of its own and never twice at once."""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Container
from typing import NamedTuple

from monitor.http.session import most_connections
from monitor.model.health import ProcessHealth
from monitor.model.message import message
from monitor.store.errors import LeaseLostError, StoreError
from monitor.util.clock import Seconds

log = logging.getLogger(__name__)

_RETRY_AFTER = 1  # when the database failed, or another replica has the work
_RETRY_AFTER_BUG = 30
_TIME_LIMIT = 3600  # every request has a deadline, so a task that takes this long will never end
_NO_THREADS_FOR = 5  # while no thread can start, the loop meets that more often than this


class _Task(NamedTuple):
    work: Callable[[], object]
    time_limit: Seconds


class Tasks:
    def __init__(self, health: ProcessHealth, stopping: threading.Event) -> None:
        self._health = health
        self._stopping = stopping
        self._changed = threading.Condition()
        # By pool and then by name. A task that is running has the time at which it counts as stuck.
        self._waiting: dict[str, dict[str, _Task]] = defaultdict(dict)
        self._running: dict[str, dict[str, float]] = defaultdict(dict)
        self._retry_at: dict[str, float] = {}
        self._no_threads_until = 0.0

    def start(
        self, name: str, work: Callable[[], object], time_limit: Seconds = _TIME_LIMIT, *, pool: str = ""
    ) -> bool:
        """Starts the work, unless a task of that name is busy. Says whether it did.

        Each task of a pool needs a connection, so only so many run at once and the rest wait their turn.
        Work that returns False was left to another replica, which says nothing of an earlier fault.
        """
        with self._changed:
            if self.is_busy(name) or self._stopping.is_set():
                return False
            self._waiting[pool][name] = _Task(work, time_limit)
            self._start_waiting(pool)
        return True

    def is_busy(self, name: str) -> bool:
        """Whether the task is running, waiting its turn, or waiting after a failure."""
        with self._changed:
            pools: list[Container[str]] = [*self._running.values(), *self._waiting.values()]
            return any(name in pool for pool in pools) or time.monotonic() < self._retry_at.get(name, 0)

    def allow_retries(self) -> None:
        """Ends every wait after a failure."""
        with self._changed:
            self._retry_at.clear()

    def trouble(self) -> str:
        """Describes a fault that only a restart will mend, if there is one."""
        now = time.monotonic()
        if now < self._no_threads_until:
            return message("The system lets the monitor start no more threads")
        with self._changed:
            stuck = [name for pool in self._running.values() for name, limit in pool.items() if now > limit]
        return message("A task does not end (%(task)s)", task=stuck[0]) if stuck else ""

    def wait(self, timeout: float | None = None) -> bool:
        """Waits for every task to end, those that they start too. Says whether they did."""
        with self._changed:
            return self._changed.wait_for(lambda: not any(self._running.values()), timeout)

    def _start_waiting(self, pool: str) -> None:
        waiting, running = self._waiting[pool], self._running[pool]
        while waiting and not self._stopping.is_set() and (not pool or len(running) < most_connections()):
            name = next(iter(waiting))
            work, time_limit = waiting.pop(name)
            try:
                # A daemon thread, since a request that hangs must not hold up the exit.
                threading.Thread(target=self._run, args=(pool, name, work), name=name, daemon=True).start()
            except RuntimeError:
                self._no_threads_until = time.monotonic() + _NO_THREADS_FOR
            else:
                running[name] = time.monotonic() + time_limit

    def _run(self, pool: str, name: str, work: Callable[[], object]) -> None:
        pause: Seconds = _RETRY_AFTER_BUG
        try:
            pause = self._attempt(name, work)
        finally:
            with self._changed:
                del self._running[pool][name]
                self._retry_at[name] = time.monotonic() + pause
                self._start_waiting(pool)
                self._changed.notify_all()

    def _attempt(self, name: str, work: Callable[[], object]) -> Seconds:
        """Does the work, and returns how long to wait before it may start again."""
        try:
            if work() is False:
                return _RETRY_AFTER
        except LeaseLostError:
            log.warning("Another replica took over", extra={"task": name})
        except StoreError as error:
            if self._health.note_database_fault(name, error):
                log.error("The database failed: %s", error, extra={"task": name})
            return _RETRY_AFTER
        except Exception as error:
            fault = message(
                "An internal error (%(error)s) in %(task)s", error=type(error).__name__, task=name
            )
            self._health.note_fault(name, fault)
            log.exception("Internal error", extra={"task": name})
            return _RETRY_AFTER_BUG
        else:
            if self._health.clear_fault(name):
                log.info("Recovered", extra={"task": name})
        return 0
