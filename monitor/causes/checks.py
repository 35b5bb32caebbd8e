"""Follows an instance's queues from one check to the next."""

from collections.abc import Mapping

from monitor.causes.attribution import Attribution, causes_of
from monitor.causes.baseline import Hour, baseline_of, is_behind
from monitor.causes.shortfall import Shortfall, followed
from monitor.causes.window import window_of
from monitor.model.snapshot import Snapshot
from monitor.util.clock import Seconds, Timestamp


class CauseFinder:
    """Finds the causes in one snapshot. `shortfalls` is what the next check starts from."""

    def __init__(
        self,
        shortfalls: Mapping[str, Shortfall],
        hours: Mapping[str, Mapping[Timestamp, Hour]],
        snapshot: Snapshot,
        previous: Snapshot | None,
    ) -> None:
        self._hours, self._snapshot, self._previous = hours, snapshot, previous
        self._earlier = {queue: each for queue, each in shortfalls.items() if each.goes_on_in(snapshot)}
        self._attributions: dict[str, Attribution] = {}
        self._is_measured = snapshot.unknown.isdisjoint({"backlog", "oldest_wait", "finished", "jobs"})
        self.shortfalls = {} if self._is_measured else self._earlier
        for queue in snapshot.events if self._is_measured else ():
            if is_behind(snapshot, queue):
                self.shortfalls[queue] = self._follow(queue)

    def attribution(self, queue: str) -> Attribution:
        """Returns the causes for a queue, which need not be behind: a user's rule can fire sooner."""
        if queue not in self._attributions:
            self._follow(queue)
        return self._attributions[queue]

    def _follow(self, queue: str) -> Shortfall:
        snapshot, shortfall = self._snapshot, self._earlier.get(queue)
        baseline = baseline_of(self._hours.get(queue, {}), began(shortfall, snapshot), snapshot.time)
        window = window_of(snapshot, queue, baseline)
        if self._is_measured or shortfall is None:
            shortfall = followed(shortfall, window, self._waited(queue))
        self._attributions[queue] = causes_of(shortfall, window)
        return shortfall

    def _waited(self, queue: str) -> Seconds | None:
        """Returns the queue's longest wait at the previous check, if that is where this window begins."""
        snapshot, previous = self._snapshot, self._previous
        if previous is None or abs(snapshot.time - snapshot.window - previous.time) > snapshot.window / 10:
            return None
        return previous.queue_values(queue)["longest_wait"]


def began(shortfall: Shortfall | None, snapshot: Snapshot) -> Timestamp:
    """Returns when the trouble in a snapshot began, or would have."""
    return (
        shortfall.began if shortfall and shortfall.goes_on_in(snapshot) else snapshot.time - snapshot.window
    )
