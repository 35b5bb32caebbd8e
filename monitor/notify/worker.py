"""Delivers one channel's notices: at least once, and in order for each recipient, alert and incident."""

import itertools
import logging
import random
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from monitor.alerts.alert import Alert
from monitor.config.channels import ChannelSettings
from monitor.incidents.composing import gathered
from monitor.incidents.notice import Destination, Notice, Reason, notice_of
from monitor.model.health import ProcessHealth
from monitor.model.message import message
from monitor.model.severity import RANK
from monitor.notify import failures
from monitor.notify.channel import Channel, DeliveryError, Receipt
from monitor.rules.rule import INSTANCE_UNREADABLE
from monitor.store import alerts, incidents, memory, outages, outbox, tables
from monitor.store.database import Database
from monitor.store.errors import StoreError
from monitor.store.leases import CLOCK_SKEW, Leases
from monitor.store.outbox import Delivery, Outcome
from monitor.util import grouped
from monitor.util.clock import Backoff, Clock, Seconds, Timestamp
from monitor.util.memory import Memory, MemoryKey

LONGEST_RETRY_AFTER = 3600
_NOTICE_BACKOFF = Backoff(first=1, longest=300)
_CHANNEL_BACKOFF = Backoff(first=1, longest=60)
log = logging.getLogger(__name__)

_EXPIRY_HOURS = 72
_FAILURES_PER_ROUND = 3  # after these the receiver is probably down, and the rest can wait a moment
_LONGEST_ROUND = 10  # then the list is read again, since it may have gained something more urgent
_LONGEST_FAILING_ROUND = 300  # a mail server that hangs takes minutes for each attempt
_STORM = 20  # fewer go as written, where what fires comes before the end of what it takes over from
_ENDS_RESENT_FOR = 900
_LONGEST_GATHERING = 120


@dataclass(frozen=True)
class _Wait:
    until: Timestamp = 0
    rounds: int = 0  # that failed in a row


_PAUSE = MemoryKey("pause", _Wait)  # the receiver's Retry-After
_REST = MemoryKey("rest", _Wait)  # the channel's own back-off


def retry_wait(failures: int, backoff: Backoff = _NOTICE_BACKOFF) -> Seconds:
    """The back-off with jitter, which keeps notices from returning all at once."""
    return max(backoff.first, random.uniform(0.75, 1) * backoff.after(failures))


@dataclass(frozen=True)
class Throttle:
    """A channel's three limits: the receiver's Retry-After, its own back-off, and its rate."""

    channel: str
    database: Database
    clock: Clock
    notices_a_minute: int | None

    def pause(self, connection: Connection, until: Timestamp) -> None:
        """Holds back all of the channel's notices, as a Retry-After asks."""
        memory.within(connection, self._scope).remember(_PAUSE, _Wait(until))

    def is_paused(self) -> bool:
        return self._is_ahead(self._memory.recall(_PAUSE).until, LONGEST_RETRY_AFTER)

    def after_round(self, *, answered: bool, left_out: bool) -> None:
        """Backs off the whole channel if a round left notices out because so many had failed.

        Each notice backs off by itself, but hundreds of them would still keep a failing receiver busy.
        """
        if left_out:
            rounds = 1 if answered else self._memory.recall(_REST).rounds + 1
            self._memory.remember(_REST, _Wait(self.clock() + retry_wait(rounds, _CHANNEL_BACKOFF), rounds))
        elif answered:
            self._memory.remember(_REST, _Wait())

    def is_backing_off(self) -> bool:
        return self._is_ahead(self._memory.recall(_REST).until, _CHANNEL_BACKOFF.longest)

    def is_at_rate_limit(self) -> bool:
        if self.notices_a_minute is None:
            return False
        now = self.clock()
        with self.database.reading() as connection:
            made = outbox.count_attempts(connection, self.channel, now - 60, now + CLOCK_SKEW)
        return made >= self.notices_a_minute

    def is_due(self, delivery: Delivery) -> bool:
        return not delivery.tries or not self._is_ahead(delivery.due_at, _NOTICE_BACKOFF.longest)

    def _is_ahead(self, time: Timestamp, longest: Seconds) -> bool:
        """Whether a wait is still running. One longer than any we set predates a clock that was set back."""
        return 0 < time - self.clock() <= longest + CLOCK_SKEW

    @property
    def _scope(self) -> str:
        return f"channel {self.channel}"

    @property
    def _memory(self) -> Memory:
        return memory.stored(self.database, self._scope)


@dataclass(frozen=True, kw_only=True)
class OutboxWorker:
    name: str
    channel: Channel | None  # None: it was removed from the configuration
    channels: Mapping[str, ChannelSettings]
    others_are_checking: Callable[[Timestamp], bool]  # in the slot of that time
    database: Database
    leases: Leases
    clock: Clock
    health: ProcessHealth
    stopping: threading.Event
    is_reloaded: Callable[[], bool]  # if so, the channel may be gone or lead elsewhere

    @property
    def _key(self) -> str:
        return f"channel {self.name}"

    @property
    def _is_for_people(self) -> bool:
        return self.name in self.channels and self.channels[self.name].for_people

    @property
    def _throttle(self) -> Throttle:
        settings = self.channels.get(self.name)
        return Throttle(self.name, self.database, self.clock, settings.notices_a_minute if settings else None)

    def deliver(self, *, skip_backoff: bool = False) -> bool:
        """Try once each notice that is due. Returns False if another replica is doing so."""
        if not self._has_failure_untold() and next(self._due(skip_backoff), None) is None:
            return True
        with self.leases.claim(self._key) as ours:
            if not ours:
                return False
            self._gather()
            self._round(skip_backoff)
            with self.database.writing() as connection:
                self.leases.verify(connection, self._key)
                failures.tell_of_losses(connection, self.name, self.channels, self.clock())
                failures.tell_of_outage(connection, self.name, self.channels, self.clock())
        return True

    def resend(self) -> DeliveryError | None:
        """Repeat what is firing, for a receiver that would otherwise forget it. No record is kept."""
        failure = None
        with self.leases.claim(self._key) as ours:
            for notice in self._to_resend() if ours and not self._throttle.is_paused() else ():
                result = self._send(notice, notice.recipients)
                if isinstance(result, DeliveryError):
                    failure = result
                    if not result.permanent:  # a refusal may be about these alerts alone
                        break
        return failure

    def _has_failure_untold(self) -> bool:
        """Whether the process stopped between a round and its reports."""
        with self.database.reading() as connection:
            return outbox.has_losses(connection, self.name) or (
                self.name in outages.told_of(connection) and not outages.failing(connection, self.name)
            )

    def _gather(self) -> None:
        """Gives people one notice about the instances that became unreadable, or recovered, together."""
        with self.database.reading() as connection:
            waiting = outbox.waiting(connection, self.name) if self._is_for_people else []
            alike = [each for each in waiting if each.rule == INSTANCE_UNREADABLE and each.fingerprints]
            numbers = sorted({each.notice for each in alike})
            if len(numbers) < 2 or any(each.tries for each in alike):
                return
            notices = [outbox.load(connection, number) for number in numbers]
        if all(each.alerts for each in notices) and len(joined := list(gathered(notices))) < len(notices):
            with self.database.writing() as connection:
                self.leases.verify(connection, self._key)
                outbox.withdraw(connection, numbers)
                outbox.enqueue(connection, joined)

    def _is_gathering(self, delivery: Delivery) -> bool:
        """Whether it should wait a moment, since another instance may be about to have the same news."""
        if not self._is_for_people or delivery.rule != INSTANCE_UNREADABLE or delivery.tries:
            return False
        is_fresh = abs(self.clock() - delivery.due_at) < _LONGEST_GATHERING
        return is_fresh and self.others_are_checking(delivery.due_at)

    def _round(self, skip_backoff: bool) -> None:
        # By recipient, and for first tries apart, so that what keeps failing holds up nothing else.
        failures: Counter[tuple[str, bool]] = Counter()
        throttle, began = self._throttle, self.clock()
        answered = left_out = False
        for due, finished in self._due(skip_backoff):
            deliveries = [
                each for each in due if failures[each.recipient, not each.tries] < _FAILURES_PER_ROUND
            ]
            if not deliveries:
                left_out = left_out or not due[0].recipient  # a full mailbox says nothing of the server
                continue
            if self.stopping.is_set() or self.is_reloaded() or throttle.is_paused():
                break
            longest = _LONGEST_ROUND if answered else _LONGEST_FAILING_ROUND
            if not skip_backoff and (throttle.is_at_rate_limit() or self.clock() - began > longest):
                break
            finished.update(self._attempt(deliveries))
            answered = answered or bool(finished)
            for each in deliveries:
                key = (each.recipient, not each.tries)
                failures[key] = 0 if each.recipient in finished else failures[key] + 1
        throttle.after_round(answered=answered, left_out=left_out)

    def _due(self, skip_backoff: bool) -> Iterator[tuple[list[Delivery], set[str]]]:
        """Yields each notice's due deliveries, and a set to which the caller adds those that it finishes."""
        throttle = self._throttle
        if throttle.is_paused() or (
            not skip_backoff and (throttle.is_backing_off() or throttle.is_at_rate_limit())
        ):
            return
        with self.database.reading() as connection:
            waiting = outbox.waiting(connection, self.name)
        # A fingerprint has one severity, so with an alert in each notice this keeps every alert's order.
        if (
            not self._is_for_people
            and len(waiting) > _STORM
            and all(len(each.fingerprints) == 1 for each in waiting)
        ):
            waiting.sort(key=lambda each: -RANK[each.severity or "critical"])
        blocked: dict[str, set[object]] = defaultdict(set)  # by recipient, what has earlier news waiting
        for _, group in itertools.groupby(waiting, key=lambda delivery: delivery.notice):
            deliveries = list(group)
            due = [
                each
                for each in deliveries
                if (skip_backoff or (throttle.is_due(each) and not self._is_gathering(each)))
                and blocked[each.recipient].isdisjoint(self._subjects(each))
            ]
            finished: set[str] = set()
            if due:
                yield due, finished
            for each in deliveries:
                if each.recipient not in finished:
                    blocked[each.recipient] |= self._subjects(each)

    def _subjects(self, delivery: Delivery) -> set[object]:
        return {*delivery.fingerprints, *(delivery.incidents if self._is_for_people else ())}

    def _attempt(self, deliveries: Sequence[Delivery]) -> set[str]:
        """Returns the recipients for whom the notice no longer waits."""
        with self.database.reading() as connection:
            notice = outbox.load(connection, deliveries[0].notice)
            stale = notice.reason == "reminder" and outbox.is_outdated(connection, deliveries[0].notice)
        recipients = [delivery.recipient for delivery in deliveries]
        results: Mapping[str, tuple[Outcome, str]]
        asked_wait = 0.0
        settings = self.channels.get(self.name)
        if not notice.alerts:
            results = dict.fromkeys(recipients, ("refused", message("its stored record is damaged")))
        elif stale:
            results = dict.fromkeys(
                recipients, ("dropped", message("its alerts resolved before it could go"))
            )
        elif notice.reason in ("digest", "usual", "eased") and settings and not settings.for_people:
            results = dict.fromkeys(recipients, ("dropped", message("the channel no longer takes digests")))
        else:
            result = self._send(notice, recipients)
            results = {each: self._outcome(notice, result, each) for each in recipients}
            if isinstance(result, DeliveryError):
                asked_wait = min(result.retry_after or 0, LONGEST_RETRY_AFTER)
        self._record(deliveries, results, asked_wait)
        self._log(notice, results)
        return {recipient for recipient, (outcome, _) in results.items() if outcome != "failed"}

    def _send(self, notice: Notice, recipients: Sequence[str]) -> Receipt | DeliveryError:
        if self.channel is None:
            return DeliveryError(message("the channel was removed from the configuration"), permanent=True)
        try:
            for part in self._fitted(notice):
                receipt = self.channel.send(part, recipients)
        except DeliveryError as error:
            return error
        except Exception as error:
            # A fault of ours must cost a delay, not the notice. Its text is not known to be free of secrets.
            return DeliveryError(message("internal error (%(error)s)", error=type(error).__name__))
        if receipt.template_error:
            self.health.count("template_errors", self.name)
            log.warning(
                "Used the built-in template: %s", receipt.template_error, extra={"channel": self.name}
            )
        return receipt

    def _outcome(
        self, notice: Notice, result: Receipt | DeliveryError, recipient: str
    ) -> tuple[Outcome, str]:
        if isinstance(result, Receipt):
            if recipient not in result.refused:
                return "sent", result.detail
            result = result.refused[recipient]
        if result.permanent:
            return "refused", result.text
        return "expired" if self._has_expired(notice) else "failed", result.text

    def _has_expired(self, notice: Notice) -> bool:
        """Whether the channel has been tried for three days. A jump of the clock does not count."""
        if self.clock() - notice.created_at < _EXPIRY_HOURS * 3600:
            return False
        with self.database.reading() as connection:
            return outbox.hours_with_attempts(connection, self.name, notice.created_at) >= _EXPIRY_HOURS

    def _fitted(self, notice: Notice) -> list[Notice]:
        """Splits a notice that was written when the channel had a type that takes more alerts."""
        size = self.channels[self.name].alerts_per_notice
        if size is None or len(notice.alerts) <= size:
            return [notice]
        return [
            replace(notice, id=f"{notice.id}-{start}", alerts=notice.alerts[start : start + size])
            for start in range(0, len(notice.alerts), size)
        ]

    def _record(
        self, deliveries: Sequence[Delivery], results: Mapping[str, tuple[Outcome, str]], asked_wait: Seconds
    ) -> None:
        """Stores the results, retrying until that works: an unrecorded notice would be sent again."""
        now = self.clock()
        retry_at = now + max(asked_wait, retry_wait(1 + min(delivery.tries for delivery in deliveries)))
        target = self.channels[self.name].target if self.name in self.channels else ""
        while True:
            try:
                with self.database.writing() as connection:
                    self.leases.verify(connection, self._key)
                    for delivery in deliveries:
                        outbox.record(
                            connection, delivery, *results[delivery.recipient], now, retry_at, target
                        )
                    if asked_wait:
                        self._throttle.pause(connection, now + asked_wait)
                return
            except StoreError as error:
                if self.health.note_database_fault(self._key, error):
                    log.error("Could not record a delivery: %s", error, extra={"channel": self.name})
                if self.stopping.wait(1):
                    raise

    def _log(self, notice: Notice, results: Mapping[str, tuple[Outcome, str]]) -> None:
        for (outcome, detail), recipients in grouped(results, results.__getitem__).items():
            if outcome != "dropped":
                self.health.count("notices_sent" if outcome == "sent" else "notices_failed", self.name)
            if outcome in ("refused", "expired"):
                self.health.count("notices_lost", self.name)
            level = {"sent": logging.INFO, "dropped": logging.INFO, "failed": logging.WARNING}.get(
                outcome, logging.ERROR
            )
            fields = {"channel": self.name, "notice": notice.id, "to": ",".join(recipients), "detail": detail}
            log.log(level, "Notice %s: %s", outcome, notice.reason, extra=fields)

    def _to_resend(self) -> Iterator[Notice]:
        destination, now = Destination(self.name), self.clock()
        with self.database.reading() as connection:
            told = incidents.told_of(connection, tables.told.c.channel == self.name)
            latest = [alert for alert in alerts.open_alerts(connection) if alert.id in told]
            latest += failures.open_outages(connection, self.name)
            if self.channels[self.name].resends_ends:
                again = {alert.fingerprint for alert in latest}
                ended = outbox.ends_sent(connection, self.name, now - _ENDS_RESENT_FOR)
                latest += [alert for alert in ended if alert.fingerprint not in again]
            undelivered = outbox.undelivered(connection)
        alike: dict[tuple[str, Reason], list[Alert]] = defaultdict(list)
        for alert in latest:
            if (destination, alert.id) not in undelivered:
                alike[alert.instance, "resolved" if alert.state == "resolved" else "reminder"].append(alert)
        for (_, reason), some in alike.items():
            yield from self._fitted(notice_of(reason, some, now, self.name))
