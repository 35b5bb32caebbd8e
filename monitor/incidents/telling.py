"""Goes through each recipient of each incident or single alert, and records what they are told."""

from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

from monitor.alerts.alert import Alert
from monitor.config.settings import Settings
from monitor.incidents.figures import LATE_RULES
from monitor.incidents.grouping import members
from monitor.incidents.incident import Incident, gravity
from monitor.incidents.news import Heard, News, Situation, Told, news_for
from monitor.incidents.notice import Destination, Offer
from monitor.incidents.routing import route
from monitor.model.message import joined, message
from monitor.rules.rule import Rule
from monitor.util.clock import Timestamp

ToldByAlert: TypeAlias = Mapping[int, Mapping[Destination, Told]]

# A stalled queue is always delayed too, and one message about it is enough.
HELD_BACK_BY = {"queue_delayed": "queue_stalled"}


class Owed(NamedTuple):
    destination: Destination
    news: News
    incident: Incident
    alerts: Sequence[Alert]  # those that the notice is about


@dataclass(frozen=True)
class Receipts:
    """What became of the earlier notices about the open alerts."""

    targets: Mapping[str, str]  # by channel, where it leads now
    undelivered: Container[tuple[Destination, int]]  # with the alert's id
    offers: Mapping[int, Sequence[Offer]]  # by the alert's id

    def is_waiting(self, alert: Alert, destination: Destination) -> bool:
        return (destination, alert.id) in self.undelivered

    def lacks_firing(self, alert: Alert, destination: Destination, *, has_news: bool) -> bool:
        """Whether a receiver that was sent the firing needs it again.

        It does at once if its channel now leads elsewhere. If it refused the firing, it gets that in place
        of other news, since a pager acts on nothing else.
        """
        if self.is_waiting(alert, destination):
            return False
        offers = self.offers.get(alert.id, ())
        receiver = (self.targets[destination.channel], destination.recipient)
        if here := [each.taken for each in offers if (each.target, each.destination.recipient) == receiver]:
            return has_news and not any(here)
        return any(each.destination == destination for each in offers)

    def renamed(self, alert_id: int, destination: Destination) -> Destination:
        """Returns the destination under its channel's new name, if it has one."""
        offers = () if destination.channel in self.targets else self.offers.get(alert_id, ())
        targets = {each.target for each in offers if each.taken and each.destination == destination}
        names = (name for name, target in self.targets.items() if target in targets)
        return destination._replace(channel=next(names, destination.channel))


@dataclass(kw_only=True)
class Teller:
    """Decides the news of one check. `tell` adds to `owed`, and changes `alerts` and `told`."""

    alerts: dict[int, Alert]
    told: dict[int, dict[Destination, Told]]
    rules: Mapping[str, Rule]
    settings: Settings
    receipts: Receipts
    why_quiet: Callable[[Alert], str]
    slot: Timestamp
    owed: list[Owed] = field(default_factory=list)

    def tell(self, incident: Incident) -> Incident:
        """Tells people of the incident as a whole, and machines of each alert. Returns it up to date."""
        alerts = members(incident, self.alerts)
        audiences = self._audiences(alerts)
        if _has_grown(incident, alerts, self.slot):
            incident = replace(incident, lapsed=incident.acknowledged)
        people: dict[Destination, None] = {}
        for alert in alerts:
            for each in dict.fromkeys([*audiences[alert.id], *self.told.get(alert.id, ())]):
                if self.settings.tells_incidents(each.channel):
                    people[each] = None
                else:
                    self._tell_of_alert(each, incident, alert, each in audiences[alert.id])
        for person in people:
            taken = [alert for alert in alerts if person in audiences[alert.id] and alert.is_matching]
            if self._tell_of_incident(person, incident, alerts, taken) == "worse":
                incident = replace(incident, lapsed=incident.acknowledged)
        self.alerts |= {
            each.id: replace(each, held=self._why_held(each, audiences[each.id])) for each in alerts
        }
        for alert in (each for each in alerts if each.is_matching and not self.why_quiet(each)):
            is_usual = alert.is_held_as_usual
            incident = (
                replace(incident, usual_at=self.slot) if is_usual else replace(incident, news_at=self.slot)
            )
        return incident

    def _is_for_digest(self, alert: Alert, to: Destination) -> bool:
        return alert.is_held_as_usual and self.settings.tells_incidents(to.channel)

    def _routed(self, alert: Alert) -> list[Destination]:
        is_news = alert.state == "firing" and alert.rule in self.rules and not self.why_quiet(alert)
        return route(alert, self.rules[alert.rule], self.settings.channels) if is_news else []

    def _audiences(self, alerts: Iterable[Alert]) -> dict[int, list[Destination]]:
        """Returns who may be told of each alert now."""
        audiences, hearing = {}, dict[str, Iterable[Destination]]()
        for alert in sorted(alerts, key=lambda alert: alert.rule in HELD_BACK_BY):
            covered = hearing.get(HELD_BACK_BY.get(alert.rule, ""), ())
            own = [
                to for to in self._routed(alert) if to not in covered and not self._is_for_digest(alert, to)
            ]
            audiences[alert.id] = own
            if alert.state == "firing":
                hearing[alert.rule] = self.told.get(alert.id, ()) if self.why_quiet(alert) else own
        return audiences

    def _tell_of_alert(self, to: Destination, incident: Incident, alert: Alert, is_taken: bool) -> None:
        heard = [Heard(alert, Told(at=told.at, causes=told.causes)) for _, told in self._heard(to, [alert])]
        now = Situation(
            alerts=[alert] if is_taken else [],
            is_over=alert.state == "resolved",
            is_acknowledged=incident.stops_reminders,
        )
        if news := self._news(to, heard, now):
            self._record(Owed(to, news, incident, [alert]), heard)

    def _tell_of_incident(
        self, person: Destination, incident: Incident, alerts: Sequence[Alert], taken: Sequence[Alert]
    ) -> str | None:
        heard, matching = self._heard(person, alerts), [each for each in alerts if each.is_matching]
        now = Situation(
            alerts=taken,
            is_over=incident.is_over,
            is_usual=bool(matching) and all(each.is_held_as_usual for each in matching),
            is_recovering=incident.state == "recovering",
            may_update=bool(matching) and not all(self.why_quiet(alert) for alert, _ in heard),
            is_acknowledged=incident.stops_reminders,
        )
        if news := self._news(person, heard, now):
            about = [alert for alert, _ in heard] if now.is_over else taken or matching
            self._record(Owed(person, news, incident, about), heard)
            return news.reason
        for alert, told in heard:
            # A trouble fills only part of its first window, so its counts double with nothing getting worse.
            if self.slot - alert.active_at <= self.settings.interval and alert.rule not in LATE_RULES:
                self.told[alert.id][person] = replace(told, peaks=alert.at_peak)
        return None

    def _heard(self, to: Destination, alerts: Iterable[Alert]) -> list[Heard]:
        return [Heard(each, told) for each in alerts if (told := self.told.get(each.id, {}).get(to))]

    def _news(self, to: Destination, heard: Sequence[Heard], now: Situation) -> News | None:
        news = news_for(heard, now, self.rules, self.slot)
        known = [alert for alert, _ in heard if alert in now.alerts]
        if any(self.receipts.lacks_firing(alert, to, has_news=bool(news)) for alert in known):
            return News("firing", message("The earlier notice did not reach this receiver."))
        return news

    def _record(self, owed: Owed, heard: Sequence[Heard]) -> None:
        """Replaces what the recipient was told. No silence holds back an end, so they are then owed one."""
        to, reason = owed.destination, owed.news.reason
        if reason != "reminder" or not any(self.receipts.is_waiting(alert, to) for alert in owed.alerts):
            self.owed.append(owed)
        causes = frozenset(key for alert in owed.alerts for key in alert.cause_keys)
        causes = causes.union(*(told.causes for _, told in heard))
        for alert in (*owed.alerts, *(alert for alert, _ in heard)):
            own = self.told.setdefault(alert.id, {})
            own.pop(to, None)
            if alert.state == "firing" and reason != "resolved":
                own[to] = Told(at=self.slot, causes=causes, peaks=alert.at_peak, is_usual=reason == "usual")

    def _why_held(self, alert: Alert, audience: Sequence[Destination]) -> str:
        if not (routed := self._routed(alert)):
            return self.why_quiet(alert) if alert.state == "firing" else ""
        if alert.usual and any(self._is_for_digest(alert, each) for each in routed):
            return joined([message("usual: mail and chat get it in the digest."), alert.usual.text])
        if audience != routed:
            return message("%(rule)s is firing for this queue", rule=HELD_BACK_BY[alert.rule])
        if alert.is_matching and any(each not in self.told.get(alert.id, ()) for each in audience):
            return message("mail and chat were told of this incident through another alert")
        return ""


def _has_grown(incident: Incident, alerts: Sequence[Alert], slot: Timestamp) -> bool:
    """Whether it came back at this check, or gained an alert that is graver than its others."""
    firing = [each for each in alerts if each.state == "firing"]
    earlier = [gravity(each) for each in firing if each.fired_at != slot]
    return incident.opened_at == slot or (bool(firing) and gravity(firing[0]) not in earlier)
