"""The channels, a file each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from monitor.config.settings import Settings
from monitor.incidents.notice import Notice
from monitor.notify.channel import Channel, Receipt
from monitor.notify.channels.alertmanager import Alertmanager
from monitor.notify.channels.email import Email
from monitor.notify.channels.pagerduty import PagerDuty
from monitor.notify.channels.servicenow import ServiceNow
from monitor.notify.channels.slack import Slack
from monitor.notify.channels.teams import Teams
from monitor.notify.channels.webhook import Webhook
from monitor.notify.templates import Templates
from monitor.servicenow.api.client import Client
from monitor.util.clock import Clock
from monitor.util.locale import Locale, using


@dataclass(frozen=True)
class _Localised:
    """A channel that words its notices in one language and time zone."""

    channel: Channel
    locale: Locale

    def send(self, notice: Notice, recipients: Sequence[str]) -> Receipt:
        with using(self.locale):
            return self.channel.send(notice, recipients)

    def preview(self, notice: Notice) -> str:
        with using(self.locale):
            return self.channel.preview(notice)


def open_channel(
    name: str, settings: Settings, templates: Templates, clock: Clock, client_for: Callable[[str], Client]
) -> Channel:
    """The channel that `settings.channels` has under `name`. Nothing is read or contacted until it sends."""
    own, locale = settings.channels[name], settings.locale_of(name)
    match own.type:
        case "email":
            return _Localised(Email(own, templates, clock), locale)
        case "webhook":
            return _Localised(Webhook(name, own, templates), locale)
        case "slack":
            return _Localised(Slack(own, templates), locale)
        case "teams":
            return _Localised(Teams(own, templates), locale)
        case "pagerduty":
            return _Localised(PagerDuty(own, templates), locale)
        case "alertmanager":
            return _Localised(Alertmanager(own, settings.interval, settings.external_url, clock), locale)
        case "servicenow":
            return _Localised(ServiceNow(name, own.instance, own.table, templates, client_for), locale)
