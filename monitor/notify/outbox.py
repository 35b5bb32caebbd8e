"""Delivers one channel's notices: at least once, and in order for each recipient and alert."""

import itertools
import logging
import random
import threading
import uuid
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from monitor.alerts.alert import Alert, Destination
from monitor.alerts.notice import Notice
from monitor.clock import Clock, Seconds, Timestamp
from monitor.config.channels import ChannelSettings
from monitor.notify.channel import Channel, DeliveryError, Receipt
from monitor.notify.outbox_losses import report_losses
from monitor.store import alerts, memory, outbox
from monitor.store.database import Database
from monitor.store.errors import StoreError
from monitor.store.leases import CLOCK_SKEW, Leases
from monitor.store.outbox import Delivery, Outcome
from monitor.vitals import Vitals

log = logging.getLogger(__name__)

LONGEST_BACKOFF = 300
LONGEST_RETRY_AFTER = 3600
EXPIRY = 3 * 86400
_FAILURES_PER_ROUND = 3  # after these the receiver is probably down, and the rest can wait a moment


def backoff(tries: int) -> Seconds:
    """From 1 s, doubling up to 5 minutes. The jitter keeps notices from returning all at once."""
    return max(1, random.uniform(0.75, 1) * min(LONGEST_BACKOFF, 2.0 ** min(tries, 16)))


@dataclass(frozen=True, kw_only=True)
class Courier:
    name: str
    channel: Channel | None  # None: it was removed from the configuration
    channels: Mapping[str, ChannelSettings]
    database: Database
    leases: Leases
    clock: Clock
    vitals: Vitals
    stopping: threading.Event

    @property
    def _key(self) -> str:
        return f"channel {self.name}"

    def deliver(self, *, skip_backoff: bool = False) -> bool:
        """Try once each notice that is due. Returns False if another replica is doing so."""
        with self.database.reading() as connection:
            has_losses = outbox.has_losses(connection, self.name)
        if not has_losses and next(self._due(skip_backoff), None) is None:
            return True
        with self.leases.claim(self._key) as ours:
            if not ours:
                return False
            self._round(skip_backoff)
            with self.database.writing() as connection:
                self.leases.verify(connection, self._key)
                report_losses(connection, self.name, self.channels, self.clock())
        return True

    def resend(self) -> DeliveryError | None:
        """Repeat what is firing, for a receiver that would otherwise forget it. No record is kept."""
        failure = None
        with self.leases.claim(self._key) as ours:
            for notice in self._still_firing() if ours and not self._is_paused() else ():
                result = self._send(notice, notice.recipients)
                if isinstance(result, DeliveryError):
                    failure = result
                    if not result.permanent:  # a refusal may be about these alerts alone
                        break
        return failure

    def _round(self, skip_backoff: bool) -> None:
        # By recipient, and for first tries apart, so that what keeps failing holds up nothing else.
        failures: Counter[tuple[str, bool]] = Counter()
        for due, finished in self._due(skip_backoff):
            deliveries = [
                each for each in due if failures[each.recipient, not each.tries] < _FAILURES_PER_ROUND
            ]
            if not deliveries:
                continue
            if self.stopping.is_set() or self._is_paused():
                return
            finished.update(self._attempt(deliveries))
            for each in deliveries:
                key = (each.recipient, not each.tries)
                failures[key] = 0 if each.recipient in finished else failures[key] + 1

    def _due(self, skip_backoff: bool) -> Iterator[tuple[list[Delivery], set[str]]]:
        """Notice by notice. The caller adds to the set the recipients that it is done with."""
        if self._is_paused():
            return
        with self.database.reading() as connection:
            waiting = outbox.waiting(connection, self.name)
        blocked: dict[str, set[str]] = defaultdict(set)  # by recipient, the alerts with earlier news waiting
        for _, group in itertools.groupby(waiting, key=lambda delivery: delivery.notice):
            deliveries = list(group)
            due = [
                each
                for each in deliveries
                if (skip_backoff or not each.tries or not self._is_ahead(each.due_at, LONGEST_BACKOFF))
                and blocked[each.recipient].isdisjoint(each.fingerprints)
            ]
            finished: set[str] = set()
            if due:
                yield due, finished
            for each in deliveries:
                if each.recipient not in finished:
                    blocked[each.recipient] |= each.fingerprints

    def _attempt(self, deliveries: Sequence[Delivery]) -> set[str]:
        """Returns the recipients for whom the notice no longer waits."""
        with self.database.reading() as connection:
            notice = outbox.load(connection, deliveries[0].notice)
            stale = notice.reason == "reminder" and outbox.is_outdated(connection, deliveries[0].notice)
        recipients = [delivery.recipient for delivery in deliveries]
        results: Mapping[str, tuple[Outcome, str]]
        asked_wait = 0.0
        if stale:
            results = dict.fromkeys(recipients, ("dropped", "its alerts resolved before it could go"))
        else:
            result = self._send(notice, recipients)
            results = {each: _outcome(result, each, self.clock() - notice.created_at) for each in recipients}
            if isinstance(result, DeliveryError):
                asked_wait = min(result.retry_after or 0, LONGEST_RETRY_AFTER)
        self._record(deliveries, results, asked_wait)
        self._log(notice, results)
        return {recipient for recipient, (outcome, _) in results.items() if outcome != "failed"}

    def _send(self, notice: Notice, recipients: Sequence[str]) -> Receipt | DeliveryError:
        if self.channel is None:
            return DeliveryError("the channel was removed from the configuration", permanent=True)
        try:
            receipt = self.channel.send(notice, recipients)
        except DeliveryError as error:
            return error
        except Exception as error:
            # A fault of ours must cost a delay, not the notice. Its text is not known to be free of secrets.
            return DeliveryError(f"internal error ({type(error).__name__})")
        if receipt.template_error:
            self.vitals.count("template_errors", self.name)
            log.warning(
                "Used the built-in template: %s", receipt.template_error, extra={"channel": self.name}
            )
        return receipt

    def _record(
        self, deliveries: Sequence[Delivery], results: Mapping[str, tuple[Outcome, str]], asked_wait: Seconds
    ) -> None:
        """Insists, since a notice that went unrecorded would go again and again."""
        now = self.clock()
        retry_at = now + max(asked_wait, backoff(min(delivery.tries for delivery in deliveries)))
        while True:
            try:
                with self.database.writing() as connection:
                    self.leases.verify(connection, self._key)
                    for delivery in deliveries:
                        outbox.record(connection, delivery, *results[delivery.recipient], now, retry_at)
                    if asked_wait:
                        memory.remember(connection, self._key, "pause", {"until": now + asked_wait})
                return
            except StoreError as error:
                if self.vitals.note_fault(self._key, f"The database failed: {error}"):
                    log.error("Could not record a delivery: %s", error, extra={"channel": self.name})
                if self.stopping.wait(1):
                    raise

    def _log(self, notice: Notice, results: Mapping[str, tuple[Outcome, str]]) -> None:
        by_result = defaultdict(list)
        for recipient, result in results.items():
            by_result[result].append(recipient)
        for (outcome, detail), recipients in by_result.items():
            if outcome != "dropped":
                self.vitals.count("notices_sent" if outcome == "sent" else "notices_failed", self.name)
            if outcome in ("refused", "expired"):
                self.vitals.count("notices_lost", self.name)
            level = {"sent": logging.INFO, "dropped": logging.INFO, "failed": logging.WARNING}.get(
                outcome, logging.ERROR
            )
            fields = {"channel": self.name, "notice": notice.id, "to": ",".join(recipients), "detail": detail}
            log.log(level, "Notice %s: %s", outcome, notice.reason, extra=fields)

    def _is_paused(self) -> bool:
        """A Retry-After speaks for the receiver, so it holds back all of the channel's notices."""
        with self.database.reading() as connection:
            until: Timestamp = memory.recall(connection, self._key, "pause").get("until", 0)
        return self._is_ahead(until, LONGEST_RETRY_AFTER)

    def _is_ahead(self, time: Timestamp, longest: Seconds) -> bool:
        """A wait longer than any that we set was timed before the clock was set back, and is over."""
        return 0 < time - self.clock() <= longest + CLOCK_SKEW

    def _still_firing(self) -> Iterator[Notice]:
        destination = Destination(self.name)
        with self.database.reading() as connection:
            open_alerts, undelivered = alerts.open_alerts(connection), outbox.undelivered(connection)
        by_instance: dict[str, list[Alert]] = defaultdict(list)
        for alert in open_alerts:
            if destination in alert.told and (destination, alert.id) not in undelivered:
                by_instance[alert.instance].append(alert)
        for instance, firing in by_instance.items():
            size = self.channels[self.name].alerts_per_notice or len(firing)
            for start in range(0, len(firing), size):
                yield Notice(
                    id=uuid.uuid4().hex,
                    channel=self.name,
                    instance=instance,
                    reason="reminder",
                    created_at=self.clock(),
                    alerts=tuple(firing[start : start + size]),
                )


def _outcome(result: Receipt | DeliveryError, recipient: str, age: Seconds) -> tuple[Outcome, str]:
    if isinstance(result, Receipt):
        if recipient not in result.refused:
            return "sent", result.detail
        result = result.refused[recipient]
    return "refused" if result.permanent else "expired" if age >= EXPIRY else "failed", str(result)
