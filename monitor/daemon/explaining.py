"""Gives each alert that blames an event what the instance says of that event, read anew for each alert."""

import logging
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace

from monitor.alerts.alert import Alert
from monitor.alerts.explanation import event_of
from monitor.config.instance import Instance
from monitor.model.explanation import TABLES, Explanation
from monitor.model.message import message
from monitor.model.severity import RANK
from monitor.model.snapshot import Failure, Snapshot
from monitor.service.runtime import Runtime
from monitor.servicenow.api.client import Client
from monitor.servicenow.api.replies import REFUSALS
from monitor.servicenow.explanation import filtered_lists, read_explanation
from monitor.util.clock import Seconds
from monitor.util.memory import MemoryKey

log = logging.getLogger(__name__)

_EVENTS_A_CHECK = 2
_WAIT: Seconds = 1.5  # so that the first notice can carry it; a later answer goes with the next check
_DEADLINE: Seconds = 20
_KEPT_FOR: Seconds = 86400
_RETRY_AFTER: Seconds = 3600
_EXPLANATIONS = MemoryKey("explanations", dict[str, Explanation])
_NOT_READ = dict.fromkeys(TABLES, Failure("network", message("It has not been read yet.")))


class Explainer:
    """For one check or digest. It reads on a thread and a session of its own, which can fail alone."""

    def __init__(
        self,
        runtime: Runtime,
        name: str,
        instance: Instance,
        events: int = _EVENTS_A_CHECK,
        wait: Seconds = _WAIT,
    ) -> None:
        self._events, self._wait = events, wait
        self._clock = runtime.clock
        self._name, self._instance = name, instance
        self._health = runtime.health
        self._memory = runtime.memory(name)

    def add_to(self, alerts: Sequence[Alert], snapshot: Snapshot) -> list[Alert]:
        lacking = sorted(filter(_lacks_explanation, alerts), key=lambda alert: -RANK[alert.severity])
        if not lacking:
            return list(alerts)
        known = self._recall()
        unread = [alert for alert in lacking if self._known_to(alert, known) is None]
        if unread and snapshot.complete:
            known = self._read_briefly(list(dict.fromkeys(map(event_of, unread)))[: self._events])

        def explained(alert: Alert) -> Alert:
            explanation = self._known_to(alert, known) or self._links_alone(event_of(alert))
            return replace(alert, explanation=explanation)

        return [explained(alert) if _lacks_explanation(alert) else alert for alert in alerts]

    def _known_to(self, alert: Alert, remembered: dict[str, Explanation]) -> Explanation | None:
        """Returns what was read since the alert fired, or a failure that it is too soon to try again."""
        known = {
            event: each
            for event, each in remembered.items()
            if each.read_at >= alert.started_at or _is_worth_retrying(each)
        }
        refused = next(filter(_is_refused, known.values()), None)
        return known.get(event_of(alert)) or (refused and self._links_alone(event_of(alert), refused))

    def _read_briefly(self, events: list[str]) -> dict[str, Explanation]:
        for event in events:  # so that a read which hangs is not begun again
            self._remember(self._links_alone(event))
        thread = threading.Thread(target=self._read, args=(events,), name="explaining", daemon=True)
        with suppress(RuntimeError):  # no thread can be started
            thread.start()
            thread.join(self._wait)
        return self._recall()

    def _read(self, events: list[str]) -> None:
        # Without the instance's memory, so that a 401 from one table's access policy holds back no check.
        try:
            with closing(Client(self._instance, self._clock, deadline=_DEADLINE)) as client:
                for event in events:
                    self._remember(explanation := read_explanation(client, event, self._clock()))
                    if _is_refused(explanation) or _is_worth_retrying(explanation):
                        break
                self._health.count("requests", self._name, client.requests)
        except Exception:
            log.exception("Could not read what handles an event", extra={"instance": self._name})

    def _links_alone(self, event: str, refused: Explanation | None = None) -> Explanation:
        return Explanation(
            event=event,
            read_at=self._clock(),
            unread=refused.unread if refused else _NOT_READ,
            lists=filtered_lists(self._instance.url, event),
        )

    def _recall(self) -> dict[str, Explanation]:
        stored, now = self._memory.recall(_EXPLANATIONS), self._clock()
        return {
            event: each
            for event, each in stored.items()
            if abs(now - each.read_at) < (_RETRY_AFTER if _is_worth_retrying(each) else _KEPT_FOR)
        }

    def _remember(self, explanation: Explanation) -> None:
        self._memory.remember(_EXPLANATIONS, self._recall() | {explanation.event: explanation})


def _lacks_explanation(alert: Alert) -> bool:
    has, event = alert.explanation, event_of(alert)
    return (
        bool(event) and alert.state == "firing" and (not has or has.event != event or _is_worth_retrying(has))
    )


def _is_worth_retrying(explanation: Explanation) -> bool:
    return any(failure.kind not in REFUSALS for failure in explanation.unread.values())


def _is_refused(explanation: Explanation) -> bool:
    """Whether the account may read none of the tables, so that asking about another event is pointless."""
    return (
        not explanation.definitions
        and len(explanation.unread) == len(TABLES)
        and not _is_worth_retrying(explanation)
    )
