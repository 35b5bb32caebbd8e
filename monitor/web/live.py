"""The pages' reads of an instance: one at a time, few, and none while it is under strain."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar, cast

from monitor.model.message import translated
from monitor.service.runtime import Runtime
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.collect.reading import PACE
from monitor.store import checks
from monitor.util.clock import Clock, Seconds
from monitor.util.locale import _, format_duration

T = TypeVar("T")

READS_A_MINUTE = 10
REUSED_FOR: Seconds = 30
REST: Seconds = 60  # after the instance throttled or cancelled one of these reads
_PATIENCE: Seconds = 120  # for all the requests of one read
_STRAIN = ("throttled", "cancelled")


class NotReadError(Exception):
    """Why a page has no answer. `held`: the monitor chose not to ask. `busy`: another read is under way."""

    def __init__(self, text: str, *, held: bool = True, busy: bool = False) -> None:
        super().__init__(text)
        self.busy = busy
        self.held = held

    @property
    def status(self) -> int:
        return 429 if self.held else 502


class _Answer(NamedTuple):
    question: Hashable
    at: float
    value: object
    failure: str = ""


class LiveReads:
    """Limits the pages' reads of each instance. `clock` tells real time, whatever the daemon's does."""

    def __init__(self, runtime: Runtime, clock: Clock) -> None:
        self._runtime = runtime
        self._clock = clock
        self._changed = threading.Condition()
        self._reading: dict[str, Hashable] = {}  # by instance, the question
        self._begun: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=READS_A_MINUTE))
        self._resting_until: dict[str, float] = {}
        self._latest: _Answer | None = None  # only one, since a full timeline takes megabytes

    def read(self, instance: str, question: Hashable, ask: Callable[[Client], T]) -> T:
        """Runs `ask`, or gives its result again if the latest read, just now, had the same `question`."""
        client = self._runtime.client(instance)
        key = (client, question)  # a reload makes new clients
        with self._changed:  # a second click shares the answer to the first
            self._changed.wait_for(lambda: self._reading.get(instance) != key, _PATIENCE)
        answer = self._latest
        if answer is None or answer.question != key or self._clock() - answer.at > REUSED_FOR:
            self._spare_if_strained(instance)
            with self._turn(instance, key):
                answer = self._latest = self._ask(instance, key, lambda: ask(client))
        if answer.failure:
            raise NotReadError(translated(answer.failure), held=False)
        return cast(T, answer.value)

    def _ask(self, instance: str, question: Hashable, ask: Callable[[], object]) -> _Answer:
        try:
            value = ask()
        except ReadError as error:
            if error.failure.kind in _STRAIN:
                self._resting_until[instance] = self._clock() + REST
            return _Answer(question, self._clock(), None, error.failure.whole)
        return _Answer(question, self._clock(), value)

    def _spare_if_strained(self, instance: str) -> None:
        with self._runtime.database.reading() as connection:
            check = checks.latest(connection, [instance]).get(instance)
        failed = check is not None and check.failure is not None and check.failure.kind in _STRAIN
        if failed or self._runtime.memory(instance).recall(PACE).light:
            raise NotReadError(
                _(
                    "%(instance)s has lately throttled the monitor or cancelled a query. "
                    "The pages ask nothing of it until the checks are back to normal.",
                    instance=instance,
                )
            )

    @contextmanager
    def _turn(self, instance: str, question: Hashable) -> Iterator[None]:
        with self._changed:
            now, begun = self._clock(), self._begun[instance]
            if instance in self._reading:
                raise NotReadError(
                    _("Another read of %(instance)s is under way.", instance=instance), busy=True
                )
            if (left := self._resting_until.get(instance, now) - now) > 0:
                raise _later(_("%(instance)s throttled or cancelled the last read.", instance=instance), left)
            if len(begun) == READS_A_MINUTE and (left := begun[0] + 60 - now) > 0:
                text = _(
                    "The pages read %(instance)s %(times)s times a minute at most.",
                    instance=instance,
                    times=READS_A_MINUTE,
                )
                raise _later(text, left)
            begun.append(now)
            self._reading[instance] = question
        try:
            yield
        finally:
            with self._changed:
                del self._reading[instance]
                self._changed.notify_all()


def deadline() -> Callable[[int, int], None]:
    """A progress callback that ends a slow read, since the checks share its session."""
    began = time.monotonic()

    def give_up_if_late(done: int, wanted: int) -> None:
        if done < wanted and time.monotonic() - began > _PATIENCE:
            text = _(
                "The instance did not give the whole period in %(time)s.", time=format_duration(_PATIENCE)
            )
            raise ReadError.of("cancelled", text, _("Choose a shorter period."))

    return give_up_if_late


def _later(why: str, wait: Seconds) -> NotReadError:
    advice = _("Try again in %(time)s.", time=format_duration(wait // 1 + 1))
    return NotReadError(f"{why} {advice}")
