"""Alertmanager's webhook payload or the user's own, signed as Standard Webhooks lays down."""

import base64
import hmac
import json
import time
from collections.abc import Mapping, Sequence
from typing import Any

from monitor.config.channels import WebhookSettings, signing_key
from monitor.incidents.notice import Notice
from monitor.notify.channel import Channel, Receipt, as_preview
from monitor.notify.channels.alertmanager import annotations, ended_at, generator_url
from monitor.notify.channels.endpoint import Endpoint
from monitor.notify.templates import Templates
from monitor.util.clock import rfc3339

_GONE = 410  # Standard Webhooks retries every other failure
_NEVER = "0001-01-01T00:00:00Z"


class Webhook(Channel):
    def __init__(self, name: str, settings: WebhookSettings, templates: Templates) -> None:
        self._name = name
        self._templates = templates
        self._templated = settings.body is not None
        self._secret = settings.secret
        self._endpoint = Endpoint(settings.url, settings, headers=settings.headers, final=_GONE)

    def send(self, notice: Notice, recipients: Sequence[str]) -> Receipt:
        draft = self._templates.draft(notice, for_people=False) if self._templated else None
        body = ((draft and draft.body(self._name)) or json.dumps(self._payload(notice))).encode()
        # The receiver compares this with its own clock, so it is the real time whatever clock the daemon has.
        headers = {"webhook-id": notice.id, "webhook-timestamp": str(int(time.time()))}
        if self._secret:
            key = signing_key(self._secret.get_secret_value())
            signed = f"{notice.id}.{headers['webhook-timestamp']}.".encode() + body
            signature = base64.b64encode(hmac.digest(key, signed, "sha256")).decode()
            headers["webhook-signature"] = f"v1,{signature}"
        reply = self._endpoint.post(body, headers)
        return Receipt(f"HTTP {reply.status}", template_error=draft.error if draft else "")

    def preview(self, notice: Notice) -> str:
        own = self._templates.draft(notice, for_people=False).body(self._name)
        return own or as_preview(self._payload(notice))

    def _payload(self, notice: Notice) -> dict[str, Any]:
        external_url = self._templates.external_url
        alerts: list[dict[str, Any]] = [
            {
                "status": "resolved" if alert.state == "resolved" else "firing",
                "labels": alert.all_labels,
                "annotations": annotations(alert, notice),
                "startsAt": rfc3339(alert.started_at),
                "endsAt": rfc3339(ended_at(alert, notice.created_at))
                if alert.state == "resolved"
                else _NEVER,
                "generatorURL": generator_url(alert, external_url),
                "fingerprint": alert.fingerprint,
            }
            for alert in notice.alerts
        ]
        return {
            "version": "4",
            "groupKey": f"{{}}:{{sn_instance={json.dumps(notice.instance)}}}",
            "truncatedAlerts": 0,
            "status": alerts[0]["status"],
            "receiver": self._name,
            "groupLabels": {"sn_instance": notice.instance},
            "commonLabels": _common([alert["labels"] for alert in alerts]),
            "commonAnnotations": _common([alert["annotations"] for alert in alerts]),
            "externalURL": external_url or "",
            "alerts": alerts,
        }


def _common(maps: Sequence[Mapping[str, str]]) -> dict[str, str]:
    return {key: value for key, value in maps[0].items() if all(other.get(key) == value for other in maps)}
