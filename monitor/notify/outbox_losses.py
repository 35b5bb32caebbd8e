"""Tells the other channels of the notices that one channel gave up on."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from sqlalchemy import Connection

from monitor.alerts.alert import Alert
from monitor.alerts.announcing import report
from monitor.config.channels import ChannelSettings
from monitor.model.severity import RANK
from monitor.store import outbox
from monitor.store.outbox import Loss
from monitor.util.clock import Timestamp

_NAMED = 3


def report_losses(
    connection: Connection, channel: str, channels: Mapping[str, ChannelSettings], now: Timestamp
) -> None:
    """One report for each instance. A lost report is not reported in turn: that would never end."""
    by_instance = defaultdict(list)
    for loss in outbox.take_losses(connection, channel):
        if loss.notice.reason != "report":
            by_instance[loss.notice.instance].append(loss)
    others = {name: settings for name, settings in channels.items() if name != channel}
    for losses in by_instance.values():
        outbox.enqueue(connection, report(_describe(losses, now), others, now))


def _describe(losses: Sequence[Loss], now: Timestamp) -> Alert:
    first = losses[0].notice
    alerts = {alert.id: alert for loss in losses for alert in loss.notice.alerts}
    recipients = sorted({loss.recipient for loss in losses if loss.recipient})
    to = f" to {_some(recipients)}" if recipients else ""
    about = _some([f"alert {alert.id}, {alert.rule}, {alert.state}" for alert in alerts.values()], "; ")
    return Alert(
        instance=first.instance,
        rule="notice_undelivered",
        labels={"channel": first.channel},
        # Whoever takes only critical alerts must hear that one of them did not arrive.
        severity=max((alert.severity for alert in alerts.values()), key=RANK.__getitem__),
        state="firing",
        active_at=now,
        fired_at=now,
        summary=f"Channel {first.channel} could not deliver{to}: {losses[-1].detail.rstrip('.')}. "
        f"It concerned {about}.",
    )


def _some(items: Sequence[str], separator: str = ", ") -> str:
    more = f" and {len(items) - _NAMED} more" if len(items) > _NAMED else ""
    return separator.join(items[:_NAMED]) + more
