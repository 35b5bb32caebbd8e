"""Tells the other channels when one gives up on notices, keeps failing, or works again."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from operator import attrgetter

from sqlalchemy import Connection

from monitor.alerts.alert import Alert, firing_alert
from monitor.config.channels import ChannelSettings
from monitor.incidents.notice import Notice, Reason, notice_of
from monitor.incidents.routing import route
from monitor.model.message import joined, message, timestamp
from monitor.model.severity import RANK
from monitor.store import outages, outbox
from monitor.store.outages import Outage
from monitor.store.outbox import LostNotice
from monitor.util import grouped
from monitor.util.clock import Timestamp
from monitor.util.locale import N_

_TELL_AFTER = 300  # longer than a receiver's restart or deployment
_NAMED = 3
_RULE = "notice_undelivered"
_STATES = {
    "firing": N_("alert %(id)s, %(rule)s, firing"),
    "resolved": N_("alert %(id)s, %(rule)s, resolved"),
}
# By whether the channel has recipients, and whether the cause ends in a full stop of its own.
_GIVEN_UP = {
    (True, False): N_(
        "Channel %(channel)s could not deliver to %(recipients)s: %(cause)s. It concerned %(alerts)s."
    ),
    (True, True): N_(
        "Channel %(channel)s could not deliver to %(recipients)s: %(cause)s It concerned %(alerts)s."
    ),
    (False, False): N_("Channel %(channel)s could not deliver: %(cause)s. It concerned %(alerts)s."),
    (False, True): N_("Channel %(channel)s could not deliver: %(cause)s It concerned %(alerts)s."),
}
_STILL_FAILING = {
    (True, False): N_(
        "Channel %(channel)s has not been able to deliver to %(recipients)s since %(since)s: %(cause)s. "
        "The notices are kept, and it goes on trying."
    ),
    (True, True): N_(
        "Channel %(channel)s has not been able to deliver to %(recipients)s since %(since)s: %(cause)s "
        "The notices are kept, and it goes on trying."
    ),
    (False, False): N_(
        "Channel %(channel)s has not been able to deliver since %(since)s: %(cause)s. "
        "The notices are kept, and it goes on trying."
    ),
    (False, True): N_(
        "Channel %(channel)s has not been able to deliver since %(since)s: %(cause)s "
        "The notices are kept, and it goes on trying."
    ),
}


def notices_about(
    alert: Alert, reason: Reason, channels: Mapping[str, ChannelSettings], now: Timestamp
) -> list[Notice]:
    """A notice for each channel that takes an alert about the monitor itself, which has no record."""
    recipients = defaultdict(list)
    for destination in route(alert, None, channels):
        recipients[destination.channel].append(destination.recipient)
    return [notice_of(reason, [alert], now, channel, addresses) for channel, addresses in recipients.items()]


def tell_of_losses(
    connection: Connection, channel: str, channels: Mapping[str, ChannelSettings], now: Timestamp
) -> None:
    """Writes one report for each instance. A lost report is not reported in turn: that would never end."""
    lost = outbox.take_losses(connection, channel)
    taken = [loss for loss in lost if loss.notice.alerts[0].id or loss.notice.is_digest]
    others = {name: settings for name, settings in channels.items() if name != channel}
    for losses in grouped(taken, attrgetter("notice.instance")).values():
        outbox.enqueue(connection, notices_about(_loss_alert(losses, now), "report", others, now))


def tell_of_outage(
    connection: Connection, channel: str, channels: Mapping[str, ChannelSettings], now: Timestamp
) -> None:
    """Tells each other channel once that this one keeps failing, and once that this has ended."""
    told = outages.told_of(connection).get(channel, {})
    failing = outages.failing(connection, channel)
    lasting = [each for each in failing if each.due_at - each.since >= _TELL_AFTER]
    recipients = sorted({each.recipient for each in lasting})
    concerned = outages.alerts_held_up(connection, channel, recipients) if lasting else []
    concerned.sort(key=lambda each: -RANK[each[1]])
    still_told = {}
    for name in channels.keys() - {channel}:
        known, only = told.get(name), {name: channels[name]}
        if known and not any(each.recipient in known.recipients for each in failing):
            outbox.enqueue(connection, notices_about(_ended(connection, known, now), "resolved", only, now))
            known = None
        if lasting and not (known and set(recipients) <= set(known.recipients)):
            cause = outbox.last_detail(connection, lasting[0].notice, lasting[0].recipient)
            # It is about the most severe alert that the other channel would take, if there is one.
            candidates = (
                [known._replace(recipients=recipients, cause=cause)]
                if known
                else (Outage(channel, *each, lasting[0].since, recipients, cause) for each in concerned)
            )
            for outage in candidates:
                if notices := notices_about(_outage_alert(outage), "firing", only, now):
                    outbox.enqueue(connection, notices)
                    known = outage
                    break
        if known:
            still_told[name] = known
    if still_told != told:
        outages.save(connection, channel, still_told)


def open_outages(connection: Connection, told: str) -> list[Alert]:
    """The outages of other channels that the channel `told` has heard of."""
    return [_outage_alert(each[told]) for each in outages.told_of(connection).values() if told in each]


def _outage_alert(outage: Outage) -> Alert:
    summary = message(
        _STILL_FAILING[any(outage.recipients), outage.cause.endswith(".")],
        channel=outage.channel,
        recipients=_some(outage.recipients),
        since=timestamp(outage.since),
        cause=outage.cause,
    )
    labels = {"channel": outage.channel, "status": "retrying"}
    return firing_alert(outage.instance, _RULE, outage.severity, outage.since, summary, **labels)


def _ended(connection: Connection, outage: Outage, now: Timestamp) -> Alert:
    summary = message(
        N_("Channel %(channel)s delivers again, and has sent the notices that were failing.")
        if outages.has_recovered(connection, outage)
        else N_("Channel %(channel)s has stopped trying the notices that were failing."),
        channel=outage.channel,
    )
    return replace(_outage_alert(outage), state="resolved", resolved_at=now, summary=summary)


def _loss_alert(losses: Sequence[LostNotice], now: Timestamp) -> Alert:
    first = losses[0].notice
    alerts = {alert.id: alert for loss in losses for alert in loss.notice.alerts}.values()
    recipients = sorted({loss.recipient for loss in losses})
    named = [
        message(_STATES[alert.state], id=str(alert.id), rule=alert.rule)
        if alert.id
        else alert.labels["event"]
        for alert in alerts
    ]
    summary = message(
        _GIVEN_UP[any(recipients), losses[-1].detail.endswith(".")],
        channel=first.channel,
        recipients=_some(recipients),
        cause=losses[-1].detail,
        alerts=_some(named, N_("%(first)s; %(rest)s")),
    )
    # Whoever takes only critical alerts must hear that one of them did not arrive.
    severity = max((alert.severity for alert in alerts), key=RANK.__getitem__)
    return firing_alert(first.instance, _RULE, severity, now, summary, channel=first.channel)


def _some(items: Sequence[str], pattern: str = N_("%(first)s, %(rest)s")) -> str:
    named, more = joined(items[:_NAMED], pattern), len(items) - _NAMED
    return message("%(named)s and %(more)s more", named=named, more=more) if more > 0 else named
