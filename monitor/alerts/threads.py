"""Tells people of the alerts of one trouble together: its start, a turn for the worse, and its end."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from monitor.alerts.alert import Alert, Destination
from monitor.alerts.notice import News
from monitor.alerts.receipts import Receipts
from monitor.alerts.usual import may_be_usual, worse_than
from monitor.causes.cause import Cause
from monitor.model.severity import RANK
from monitor.rules.rule import Rule
from monitor.util.clock import Timestamp

# How long lesser news waits for the next notice of its thread, before it gets one of its own.
_PATIENCE = 3600


@dataclass(eq=False)
class Member:
    """An alert of a thread, and the news of it that one check owes."""

    alert: Alert
    rule: Rule | None = None
    audience: Collection[Destination] = ()  # who may be told of it now
    covered: Collection[Destination] = ()  # who hears of a graver alert in its place
    is_silenced: bool = False
    owed: dict[Destination, News] = field(default_factory=dict)
    ongoing_for: list[Destination] = field(default_factory=list)  # who hears that it outlasts the others

    def is_known_to(self, person: Destination) -> bool:
        thread = self.alert.thread
        return person in (thread.owed_end if self.has_ended else (*self.alert.told, *thread.joined))

    @property
    def has_ended(self) -> bool:
        return self.alert.state == "resolved"

    def move(self, person: Destination, to: Literal["told", "joined", "owed_end"] | None) -> None:
        """Puts the person in one of the alert's three lists, or in none."""

        def having(name: str, people: tuple[Destination, ...]) -> tuple[Destination, ...]:
            if name == to:
                return tuple(dict.fromkeys((*people, person)))
            return tuple(each for each in people if each != person)

        old = self.alert.thread
        thread = replace(old, joined=having("joined", old.joined), owed_end=having("owed_end", old.owed_end))
        self.alert = replace(self.alert, told=having("told", self.alert.told), thread=thread)


class Teller:
    """Decides what each person hears of one thread at one check, and updates its members."""

    def __init__(self, members: Sequence[Member], slot: Timestamp, receipts: Receipts) -> None:
        self._members, self._slot, self._receipts = members, slot, receipts
        alerts = [each.alert for each in members]
        self._is_recent = slot - max(alert.thread.notified_at or 0 for alert in alerts) < _PATIENCE
        # A trouble that has just been told, or is critical, is expected to grow.
        self._is_growing = self._is_recent or any(alert.severity == "critical" for alert in alerts)
        self._told_causes = {cause for alert in alerts for cause in alert.thread.causes}
        self._told_events = {alert.labels.get("event", "") for alert in alerts if alert.thread.notified_at}

    def tell(self, people: Collection[Destination]) -> None:
        for person in people:
            self._tell_what_fires(person)
            self._tell_what_ended(person)
        for each in self._members:
            if not each.has_ended:
                self._remember(each, people)

    def _tell_what_fires(self, person: Destination) -> None:
        known = [each for each in self._members if each.is_known_to(person)]
        live = [each for each in self._members if person in each.audience]
        live = [each for each in live if each in known or not _is_spent(each.alert)]
        shown = [each for each in live if person not in each.covered]
        news = self._news(person, known, shown) if shown else None
        for each in live if known or news else ():
            if news and each in shown:
                each.move(person, "told")
                each.owed[person] = news
            elif not each.is_known_to(person):
                each.move(person, "joined")

    def _news(self, person: Destination, known: Sequence[Member], shown: Sequence[Member]) -> News | None:
        if not known:
            return "firing"
        is_due = any(self._is_reminder_due(each, person) for each in shown)
        causes = (cause for each in shown if not each.alert.is_calm for cause in each.alert.diagnosis.causes)
        has_new_cause = any(map(self._is_new, causes))
        told = [each.alert for each in shown if person in each.alert.told]
        if any(
            self._receipts.lacks_firing(alert, person, has_news=is_due or has_new_cause) for alert in told
        ):
            return "firing"
        heard = [each.alert for each in known if person not in each.alert.thread.joined]
        if any(self._is_worse(each, person, heard) for each in shown):
            return "worse"
        return "new_cause" if has_new_cause else "reminder" if is_due else None

    def _is_worse(self, member: Member, person: Destination, heard: Sequence[Alert]) -> bool:
        alert, rule = member.alert, member.rule
        if rule is None or (alert.is_calm and rule.digest):
            return False
        if person in alert.told:
            has_settled = may_be_usual(alert, rule) and not self._is_growing
            return has_settled and bool(worse_than(alert.thread.peaks, alert, rule))
        graver_by = RANK[alert.severity] - max((RANK[each.severity] for each in heard), default=-1)
        if graver_by > 0 or not rule.digest:
            return True
        is_repeat = any(each.fingerprint == alert.fingerprint for each in heard)
        is_waiting = person in alert.thread.joined and self._slot - alert.started_at < _PATIENCE
        return graver_by == 0 and not (is_repeat or is_waiting or self._is_recent)

    def _is_new(self, cause: Cause) -> bool:
        """Another culprit is news at once. Another kind of cause with the same culprit can wait."""
        if cause.key in self._told_causes or cause.event in self._told_events:
            return False
        is_same_culprit = any(key.partition(" ")[2] == cause.event for key in self._told_causes)
        return not (is_same_culprit and self._is_recent)

    def _is_reminder_due(self, member: Member, person: Destination) -> bool:
        alert = member.alert
        if member.rule is None or alert.reset_at is not None or alert.is_calm:
            return False
        since = alert.thread.notified_at or alert.started_at
        return self._slot - since >= member.rule.repeat and not self._receipts.is_waiting(alert, person)

    def _tell_what_ended(self, person: Destination) -> None:
        known = [each for each in self._members if each.is_known_to(person)]
        ended = [each for each in known if each.has_ended]
        firing = [each for each in known if not each.has_ended]
        is_over = all(each.alert.is_calm for each in firing)
        if ended and (is_over or self._have_waited(ended, firing)):
            for each in ended:
                each.move(person, "told")
                each.owed[person] = "resolved"
            for each in firing:
                each.move(person, None if is_over else "told")
                each.ongoing_for.append(person)
        elif all(each.alert.is_held_as_usual and not each.is_silenced for each in firing):
            for each in firing:
                # Who hears that it is back to usual has heard the end of the trouble.
                each.move(person, None if each.alert.usual and each.alert.usual.departure else "owed_end")
                each.owed[person] = "usual"

    def _have_waited(self, ended: Sequence[Member], firing: Sequence[Member]) -> bool:
        """Whether to tell of these ends while the trouble goes on. What fires again has not ended."""
        last = {each.alert.fingerprint: each.alert for each in sorted(ended, key=lambda each: each.alert.id)}
        for each in firing:
            last.pop(each.alert.fingerprint, None)
        return any(self._slot - (alert.resolved_at or 0) >= _PATIENCE for alert in last.values())

    def _remember(self, member: Member, people: Collection[Destination]) -> None:
        alert, thread = member.alert, member.alert.thread
        is_sent = any(person in member.owed for person in people)
        if is_sent or member.ongoing_for:
            thread = replace(thread, notified_at=self._slot)
            alert = replace(alert, thread=thread)
        if not any(map(member.is_known_to, people)):
            thread = replace(thread, causes=(), peaks={})
        elif member.audience and member.rule:
            if is_sent:
                thread = replace(thread, causes=tuple(dict.fromkeys([*thread.causes, *alert.cause_keys])))
            if is_sent or self._is_growing or not thread.peaks:
                thread = replace(thread, peaks=member.rule.worst_of([thread.peaks, alert.values]))
        member.alert = replace(alert, thread=thread)


def _is_spent(alert: Alert) -> bool:
    """Whether people have no more need to hear of it: it is as usual, or they were told that it is over."""
    return alert.is_calm and (alert.usual is not None or alert.thread.notified_at is not None)
