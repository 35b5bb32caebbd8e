"""PagerDuty's Events API v2, an event for each alert."""

import json
from collections.abc import Sequence
from typing import Any

from monitor.config.channels import PagerDutySettings
from monitor.incidents.notice import Notice
from monitor.model.message import message
from monitor.notify.channel import Channel, Receipt, as_preview, record_key
from monitor.notify.channels.endpoint import Endpoint
from monitor.notify.templates import NoticeTexts, Templates
from monitor.notify.view import clip
from monitor.util.clock import rfc3339

_INVALID = 400  # the one status that PagerDuty says not to retry
_SUMMARY_LENGTH = 1024
_DETAILS_LENGTH = 20_000  # an event may have 512 kB, and JSON can spend twelve bytes on a character


class PagerDuty(Channel):
    def __init__(self, settings: PagerDutySettings, templates: Templates) -> None:
        self._routing_key = settings.routing_key
        self._templates = templates
        self._endpoint = Endpoint(settings.url, settings, secrets=[settings.routing_key], final=_INVALID)

    def send(self, notice: Notice, recipients: Sequence[str]) -> Receipt:
        if notice.reason == "reminder":  # a trigger would page again for an incident that someone has closed
            return Receipt(message("not sent: PagerDuty does its own reminding"))
        draft = self._templates.draft(notice, for_people=False)
        event = _event(notice, draft) | {"routing_key": self._routing_key.get_secret_value()}
        self._endpoint.post(json.dumps(event).encode())
        return Receipt(f"{event['event_action']} {event['dedup_key']}", template_error=draft.error)

    def preview(self, notice: Notice) -> str:
        return as_preview(_event(notice, self._templates.draft(notice, for_people=False)))


def _event(notice: Notice, draft: NoticeTexts) -> dict[str, Any]:
    (alert,) = draft.view.alerts
    key = record_key(notice.alerts[0], notice)
    if alert.resolved:
        return {"event_action": "resolve", "dedup_key": key}
    details = {
        "description": clip(f"{draft.intro}\n\n{draft.about(alert)}".strip(), _DETAILS_LENGTH),
        "labels": dict(alert.labels),
    }
    payload = {
        "summary": clip(f"{draft.subject}. {alert.summary}".strip(), _SUMMARY_LENGTH),
        "source": notice.instance,
        "severity": alert.severity,
        "timestamp": rfc3339(notice.alerts[0].started_at),
        "component": alert.queue,
        "class": alert.rule,
        "custom_details": details,
    }
    return {
        "event_action": "trigger",
        "dedup_key": key,
        "payload": {name: value for name, value in payload.items() if value},
        "client": "sysevent-monitor",
        "links": [{"href": link.url, "text": link.title} for link in alert.links],
    }
