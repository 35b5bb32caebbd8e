"""Which notices the alerts of one check owe, and to whom."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType

from monitor.alerts.alert import Alert, Destination
from monitor.alerts.notice import Notice, Offer, Reason
from monitor.alerts.routing import route
from monitor.config.channels import ChannelSettings
from monitor.model.severity import RANK
from monitor.rules.rule import Rule
from monitor.util.clock import Timestamp

# A stalled queue is always delayed too, and one message about it is enough.
HELD_BACK_BY = {"queue_delayed": "queue_stalled"}
_NEWS_FIRST: tuple[Reason, ...] = ("firing", "new_cause", "reminder", "resolved", "report")


@dataclass(frozen=True)
class Announcement:
    alert: Alert  # with its `told` and `held` brought up to date
    owed: Mapping[Destination, Reason] = field(default_factory=dict)


def announce(
    alerts: Sequence[Alert],
    *,
    rules: Mapping[str, Rule],
    channels: Mapping[str, ChannelSettings],
    slot: Timestamp,
    why_quiet: Callable[[Alert], str],
    undelivered: Container[tuple[Destination, int]] = (),
    offers: Mapping[int, Sequence[Offer]] = MappingProxyType({}),
) -> list[Announcement]:
    """`undelivered` names, by alert id, who has a notice still waiting and so needs no reminder behind it."""
    targets = {name: channel.target for name, channel in channels.items()}
    alerts = [_follow_renames(alert, targets, offers.get(alert.id, ())) for alert in alerts]
    routes = {
        alert.fingerprint: route(alert, rules[alert.rule], channels)
        for alert in alerts
        if alert.state == "firing" and alert.rule in rules
    }
    holders = {
        (alert.rule, alert.labels.get("queue")): alert.told if why_quiet(alert) else routes[alert.fingerprint]
        for alert in alerts
        if alert.state == "firing" and alert.rule in HELD_BACK_BY.values() and alert.rule in rules
    }
    announcements = []
    for alert in alerts:
        if alert.state == "resolved":
            # No silence applies: a receiver that saw the start would otherwise keep its incident open.
            announcements.append(Announcement(replace(alert, held=""), dict.fromkeys(alert.told, "resolved")))
        elif alert.state == "pending" or alert.rule not in rules:
            announcements.append(Announcement(alert))
        elif held := why_quiet(alert):
            announcements.append(Announcement(replace(alert, held=held)))
        else:
            holder = HELD_BACK_BY.get(alert.rule, "")
            covered = holders.get((holder, alert.labels.get("queue")), [])
            audience = [each for each in routes[alert.fingerprint] if each not in covered]
            held = f"{holder} is firing for this queue" if audience != routes[alert.fingerprint] else ""
            leading_to = {each: targets[each.channel] for each in audience}
            offered = offers.get(alert.id, ())
            announcements.append(
                _tell(replace(alert, held=held), rules[alert.rule], leading_to, slot, undelivered, offered)
            )
    return announcements


def _follow_renames(alert: Alert, targets: Mapping[str, str], offers: Sequence[Offer]) -> Alert:
    """What a receiver was told goes with it to its channel's new name."""
    moved = {
        offer.destination: offer.destination._replace(channel=name)
        for offer in offers
        if offer.taken and offer.destination.channel not in targets
        for name, target in targets.items()
        if target == offer.target
    }
    told = tuple(dict.fromkeys(moved.get(each, each) for each in alert.told))
    return replace(alert, told=told) if moved else alert


def _tell(
    alert: Alert,
    rule: Rule,
    audience: Mapping[Destination, str],  # each with its channel's target
    slot: Timestamp,
    undelivered: Container[tuple[Destination, int]],
    offers: Sequence[Offer],
) -> Announcement:
    cause = alert.diagnosis.cause
    culprit = f"{cause.kind} {cause.event or ''}".strip() if cause else None
    new_causes = (culprit,) if culprit and culprit not in alert.told_causes else ()
    reminder_due = (
        alert.reset_at is None and alert.notified_at is not None and slot - alert.notified_at >= rule.repeat
    )

    owed: dict[Destination, Reason] = {}
    for destination, target in audience.items():
        waiting = (destination, alert.id) in undelivered
        here = [
            each.taken
            for each in offers
            if (each.target, each.destination.recipient) == (target, destination.recipient)
        ]
        leads_elsewhere = not here and any(each.destination == destination for each in offers)
        if destination not in alert.told or (leads_elsewhere and not waiting):
            owed[destination] = "firing"
        elif here and not any(here) and not waiting and (new_causes or reminder_due):
            owed[destination] = "firing"  # it refused the last, and a pager acts on nothing else
        elif new_causes:
            owed[destination] = "new_cause"
        elif reminder_due and not waiting:
            owed[destination] = "reminder"
    if not audience or not (owed or reminder_due):
        return Announcement(alert)
    told = tuple(dict.fromkeys([*alert.told, *owed]))
    return Announcement(
        replace(alert, told=told, told_causes=alert.told_causes + new_causes, notified_at=slot), owed
    )


def compose(
    announcements: Iterable[Announcement], channels: Mapping[str, ChannelSettings], now: Timestamp
) -> list[Notice]:
    """One instance's notices: for each channel one of what fires and one of what resolved.

    Recipients who are owed the same alerts share a notice. What fires comes first, so that when one alert
    takes over from another, the receiver never sees a moment of calm.
    """
    owed: dict[tuple[bool, Destination], list[tuple[Alert, Reason]]] = defaultdict(list)
    for each in sorted(announcements, key=lambda each: (-RANK[each.alert.severity], each.alert.id)):
        for destination, reason in each.owed.items():
            owed[reason == "resolved", destination].append((each.alert, reason))

    notices: dict[object, Notice] = {}
    for (_, (channel, recipient)), items in sorted(owed.items(), key=lambda entry: entry[0][0]):
        # A channel that only another replica knows gets the size that suits every kind.
        size = (channels[channel].alerts_per_notice or len(items)) if channel in channels else 1
        for start in range(0, len(items), size):
            alerts, reasons = zip(*items[start : start + size], strict=True)
            reason = min(reasons, key=_NEWS_FIRST.index)
            key = (channel, reason, tuple(alert.fingerprint for alert in alerts))
            notice = notices.get(key) or Notice(
                id=uuid.uuid4().hex,
                channel=channel,
                instance=alerts[0].instance,
                reason=reason,
                created_at=now,
                alerts=alerts,
                recipients=(),
            )
            notices[key] = replace(notice, recipients=(*notice.recipients, recipient))
    return list(notices.values())


def report(alert: Alert, channels: Mapping[str, ChannelSettings], now: Timestamp) -> list[Notice]:
    """Notices about the monitor's own trouble, for an alert that has no record."""
    reason: Reason = "resolved" if alert.state == "resolved" else "report"
    return compose([Announcement(alert, dict.fromkeys(route(alert, None, channels), reason))], channels, now)
