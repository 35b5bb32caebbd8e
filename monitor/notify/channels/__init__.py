"""The channels, a file each. Only those that the configuration uses are imported."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from monitor.alerts.notice import Notice
from monitor.config.settings import Settings
from monitor.notify.channel import Channel, Receipt
from monitor.notify.templates import Templates
from monitor.util.clock import Clock
from monitor.util.locale import Locale, using

if TYPE_CHECKING:
    from monitor.servicenow.api.client import Client


class PreviewableChannel(Channel, Protocol):
    def preview(self, notice: Notice) -> str:
        """What `send` would say, without any secret."""


@dataclass(frozen=True)
class _Localised:
    """A channel that words its notices in one language and time zone."""

    channel: PreviewableChannel
    locale: Locale

    def send(self, notice: Notice, recipients: Sequence[str]) -> Receipt:
        with using(self.locale):
            return self.channel.send(notice, recipients)

    def preview(self, notice: Notice) -> str:
        with using(self.locale):
            return self.channel.preview(notice)


def open_channel(
    name: str, settings: Settings, templates: Templates, clock: Clock, client_for: Callable[[str], "Client"]
) -> PreviewableChannel:
    """The channel that `settings.channels` has under `name`. Nothing is read or contacted until it sends."""
    return _Localised(_of_its_type(name, settings, templates, clock, client_for), settings.locale_of(name))


def _of_its_type(
    name: str, settings: Settings, templates: Templates, clock: Clock, client_for: Callable[[str], "Client"]
) -> PreviewableChannel:
    own = settings.channels[name]
    match own.type:
        case "email":
            from monitor.notify.channels.email import Email

            return Email(own, templates, clock)
        case "webhook":
            from monitor.notify.channels.webhook import Webhook

            return Webhook(name, own, templates)
        case "slack":
            from monitor.notify.channels.slack import Slack

            return Slack(own, templates)
        case "teams":
            from monitor.notify.channels.teams import Teams

            return Teams(own, templates)
        case "pagerduty":
            from monitor.notify.channels.pagerduty import PagerDuty

            return PagerDuty(own, templates)
        case "alertmanager":
            from monitor.notify.channels.alertmanager import Alertmanager

            return Alertmanager(own, settings.interval, settings.external_url, clock)
        case "servicenow":
            from monitor.notify.channels.servicenow import ServiceNow

            return ServiceNow(name, own, templates, client_for)
