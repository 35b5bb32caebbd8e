"""The state of one read of an instance: its failures so far, and how much it may ask."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TypeVar

from monitor.config.settings import Settings
from monitor.model.message import joined, message
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.collect.extent import CreatedRange, Extent
from monitor.servicenow.collect.questions import Window
from monitor.util.clock import DAY, Backoff, Seconds, Timestamp
from monitor.util.memory import Memory, MemoryKey

_LIGHT_CHECKS = Backoff(first=1, longest=8)
T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Pace:
    """How much the next checks may ask, given the strain that earlier ones met."""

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
        """Starts a run of light checks. Each run is twice as long as the last, until a full check passes."""
        if self.light:
            return self
        strains = self.strains + 1
        return replace(self, light_checks=int(_LIGHT_CHECKS.after(strains)), strains=strains)

    def after_success(self) -> "Pace":
        return replace(self, light_checks=self.light_checks - 1) if self.light else replace(self, strains=0)


PACE = MemoryKey("pace", Pace)


@dataclass
class Reading:
    client: Client
    memory: Memory  # a draft, which is saved unless the answers prove false
    settings: Settings
    pace: Pace
    first_request: int
    on_answer: Callable[[str, Seconds], object] | None = None
    now: Timestamp = 0  # on the instance's clock
    extent: Extent = field(default_factory=Extent)
    errors: list[ReadError] = field(default_factory=list)  # the first is what fails the check
    problems: list[str] = field(default_factory=list)

    @property
    def requests(self) -> int:
        return self.client.requests - self.first_request

    @property
    def halted(self) -> bool:
        """Whether the instance is to be asked nothing more."""
        return any(error.halts for error in self.errors)

    @property
    def window(self) -> Window:
        return Window.ending(self.now, self.settings.window)

    @property
    def lookback(self) -> Timestamp:
        return min(self.now - round(self.settings.lookback), self.window.first)

    def start_over(self) -> None:
        """Forgets the failures and findings so far, before the events are read in another way."""
        self.errors, self.problems = [], []
        self.memory.discard_changes()

    def ask(self, name: str, question: Callable[[], T]) -> T | None:
        """Asks a question, and returns None if it failed or the read has halted.

        Raises `ReadError` if the instance has to be read in another way.
        """
        if self.halted:
            return None
        began, before = time.monotonic(), self.requests
        try:
            answer = question()
        except ReadError as error:
            if error.is_refusal or (error.is_garbled and self.pace.garbled):
                raise
            self.errors.append(error)
            return None
        if self.on_answer and self.requests > before:
            self.on_answer(name, time.monotonic() - began)
        return answer

    def refine(self, name: str, question: Callable[[], T]) -> T | None:
        """Asks a question that only corrects an estimate. Only strain fails the check here."""

        def or_estimate() -> T | None:
            try:
                return question()
            except ReadError as error:
                if error.halts:
                    raise
                text = message("%(measure)s could not be confirmed, so the estimate stands.", measure=name)
                self.problems.append(joined([text, error.failure.whole]))
                return None

        return self.ask(name, or_estimate)

    def ask_over(
        self, name: str, spans: list[CreatedRange], question: Callable[[CreatedRange], list[T]]
    ) -> list[T] | None:
        """Asks about each range, a day at a time if the instance lately failed on a whole range."""
        if self.pace.by_day(self.now):
            spans = [day for span in spans for day in span.by_day(self.now)]
        failed = len(self.errors)
        answer = self.ask(name, lambda: [each for span in spans for each in question(span)])
        if any(error.is_strain and error.failure.kind != "throttled" for error in self.errors[failed:]):
            self.pace = replace(self.pace, cancelled_at=self.now)
        return answer
