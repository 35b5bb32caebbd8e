"""Which news the alerts of one check owe, and to whom."""

from collections import defaultdict
from collections.abc import Callable, Collection, Container, Mapping, Sequence
from dataclasses import dataclass, field, replace
from types import MappingProxyType

from monitor.alerts.alert import Alert, Destination
from monitor.alerts.notice import News, Offer
from monitor.alerts.receipts import Receipts
from monitor.alerts.routing import route
from monitor.alerts.threads import Member, Teller
from monitor.alerts.troubles import assign_threads
from monitor.config.channels import ChannelSettings
from monitor.model.message import message
from monitor.rules.rule import Rule
from monitor.util.clock import Timestamp
from monitor.util.locale import N_

# A stalled queue is always delayed too, and one message about it is enough.
HELD_BACK_BY = {"queue_delayed": "queue_stalled"}


@dataclass(frozen=True)
class Announcement:
    alert: Alert  # with what has been told of it brought up to date
    owed: Mapping[Destination, News] = field(default_factory=dict)
    ongoing_for: Collection[Destination] = ()  # who hears, with the end of its trouble, that it is still open
    is_for_digest: bool = False


def announce(
    alerts: Sequence[Alert],
    *,
    rules: Mapping[str, Rule],
    channels: Mapping[str, ChannelSettings],
    slot: Timestamp,
    why_quiet: Callable[[Alert], str],
    digest: bool = False,
    ended: Sequence[Alert] = (),
    undelivered: Container[tuple[Destination, int]] = (),
    offers: Mapping[int, Sequence[Offer]] = MappingProxyType({}),
) -> list[Announcement]:
    """One announcement for each of `alerts` and then of `ended`, the resolved alerts whose end is still owed.

    Machines hear of every alert on its own. With `digest`, people hear of each trouble as a whole.
    """
    receipts = Receipts({name: channel.target for name, channel in channels.items()}, undelivered, offers)
    threaded = {name for name, channel in channels.items() if digest and channel.for_people}

    def is_news(alert: Alert) -> bool:
        is_known = any(each.channel in threaded for each in _everyone_told(alert))
        return alert.state != "pending" and (is_known or not alert.is_held_as_usual)

    checked = [_with_end_owed(receipts.follow_renames(alert), threaded) for alert in alerts]
    members = [
        Member(_adopted(alert, threaded), rules.get(alert.rule))
        for alert in assign_threads([*checked, *ended], slot, is_news)
    ]
    for_digest = _choose_audiences(members, channels, threaded, why_quiet)
    threads = defaultdict(list)
    for member in members:
        _tell_singly(member, threaded, slot, receipts)
        if member.alert.thread.key:
            threads[member.alert.thread.key].append(member)
    for thread in threads.values():
        everyone = (each for member in thread for each in (*member.audience, *_everyone_told(member.alert)))
        if people := dict.fromkeys(each for each in everyone if each.channel in threaded):
            Teller(thread, slot, receipts).tell(people)
    return [
        Announcement(_with_joining_noted(each.alert), each.owed, each.ongoing_for, each in for_digest)
        for each in members
    ]


def _everyone_told(alert: Alert) -> tuple[Destination, ...]:
    return (*alert.told, *alert.thread.joined, *alert.thread.owed_end)


def _with_end_owed(alert: Alert, threaded: Container[str]) -> Alert:
    """No silence applies to an end: a receiver that saw the start would otherwise keep its incident open."""
    thread = replace(alert.thread, joined=tuple(e for e in alert.thread.joined if e.channel in threaded))
    if alert.state != "resolved":
        return replace(alert, thread=thread)
    owed_end = tuple(dict.fromkeys((*alert.told, *thread.joined, *thread.owed_end)))
    return replace(alert, held="", thread=replace(thread, owed_end=owed_end))


def _adopted(alert: Alert, threaded: Container[str]) -> Alert:
    """An alert that people were told of on its own, before an upgrade or with the digest off."""
    if alert.thread.notified_at is not None or not any(each.channel in threaded for each in alert.told):
        return alert
    return replace(
        alert, thread=replace(alert.thread, notified_at=alert.notified_at, causes=alert.told_causes)
    )


def _choose_audiences(
    members: Sequence[Member],
    channels: Mapping[str, ChannelSettings],
    threaded: Container[str],
    why_quiet: Callable[[Alert], str],
) -> set[Member]:
    """Sets who may hear of each firing alert, and why others may not. Returns those left for the digest."""
    firing = [each for each in members if each.alert.state == "firing" and each.rule]
    for_digest, holders = set(), {}
    for each in firing:
        alert, held = each.alert, why_quiet(each.alert)
        each.is_silenced = bool(held)
        routed = [] if held else route(alert, each.rule, channels)
        each.audience = [one for one in routed if not (alert.is_held_as_usual and one.channel in threaded)]
        if alert.usual and each.audience != routed:
            reason = N_(
                "usual: it fired on %(days)s of the last 7 days, so mail and chat get it in the digest"
            )
            held = message(reason, days=alert.usual.days)
            for_digest.add(each)
        each.alert = replace(alert, held=held)
        holders[alert.rule, alert.labels.get("queue")] = alert.told if each.is_silenced else each.audience
    for each in firing:
        holder = HELD_BACK_BY.get(each.alert.rule, "")
        hearing = holders.get((holder, each.alert.labels.get("queue")), ())
        each.covered = [one for one in each.audience if one in hearing]
        if each.covered and not each.alert.held:
            held = message("%(rule)s is firing for this queue", rule=holder)
            each.alert = replace(each.alert, held=held)
    return for_digest


def _tell_singly(member: Member, threaded: Container[str], slot: Timestamp, receipts: Receipts) -> None:
    """Tells those who hear of each alert on its own."""
    alert = member.alert
    if member.has_ended:
        for each in alert.thread.owed_end:
            if each.channel not in threaded:
                member.move(each, "told")
                member.owed[each] = "resolved"
        return
    audience = [
        each for each in member.audience if each.channel not in threaded and each not in member.covered
    ]
    if member.rule is None or not audience:
        return
    new_causes = tuple(key for key in alert.cause_keys if key not in alert.told_causes)
    since = None if alert.reset_at is not None else alert.notified_at
    is_due = since is not None and slot - since >= member.rule.repeat
    for each in audience:
        if each not in alert.told or receipts.lacks_firing(alert, each, has_news=bool(new_causes) or is_due):
            member.owed[each] = "firing"
        elif new_causes:
            member.owed[each] = "new_cause"
        elif is_due and not receipts.is_waiting(alert, each):
            member.owed[each] = "reminder"
    if member.owed or is_due:
        told = tuple(dict.fromkeys([*alert.told, *member.owed]))
        member.alert = replace(alert, told=told, told_causes=alert.told_causes + new_causes, notified_at=slot)


def _with_joining_noted(alert: Alert) -> Alert:
    if alert.held or alert.state != "firing" or not alert.thread.joined:
        return alert
    return replace(alert, held=message("mail and chat were told of this incident through another alert"))
