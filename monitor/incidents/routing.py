"""Who is to hear of an alert."""

from collections.abc import Mapping

from monitor.alerts.alert import Alert
from monitor.config.channels import ChannelSettings, EmailSettings
from monitor.incidents.notice import Destination
from monitor.incidents.silences import events_of, fits
from monitor.model.severity import RANK
from monitor.rules.rule import Rule


def route(alert: Alert, rule: Rule | None, channels: Mapping[str, ChannelSettings]) -> list[Destination]:
    """The destinations of an alert. Without a rule, they are all the channels that take it."""
    serving = {name: channel for name, channel in channels.items() if _serves(channel, alert.instance)}
    able = [
        name
        for name, channel in serving.items()
        if RANK[alert.severity] >= RANK[channel.min_severity]
        and (rule is None or rule.notify is None or name in rule.notify)
    ]
    chosen = [name for name in able if _takes(serving[name], alert)]
    chosen = chosen or [name for name in able if not serving[name].match]
    destinations = [
        Destination(name, recipient) for name in chosen for recipient in _recipients(serving[name])
    ]

    # A watch list asks for the alert by name, so the channel's own filters do not apply.
    mailer = next((name for name in [*chosen, *serving] if isinstance(serving[name], EmailSettings)), None)
    if rule and mailer:
        for address in rule.watch_list:
            if all(address.lower() != known.recipient.lower() for known in destinations):
                destinations.append(Destination(mailer, address))
    return destinations


def _takes(channel: ChannelSettings, alert: Alert) -> bool:
    """Applies `match` and `exclude`. One culprit is enough to match, and it takes all to exclude."""
    if not (channel.match or channel.exclude):
        return True
    events, own = events_of(alert), alert.labels.get("event")
    blamed = {"cause": events, "event": [own, *filter(None, events)] if own else events}
    is_excluded = channel.exclude and fits(channel.exclude, alert, blamed, all)
    return fits(channel.match, alert, blamed, any) and not is_excluded


def _serves(channel: ChannelSettings, instance: str) -> bool:
    return not channel.instances or instance in channel.instances


def _recipients(channel: ChannelSettings) -> list[str]:
    return list(dict.fromkeys(channel.to)) if isinstance(channel, EmailSettings) else [""]
