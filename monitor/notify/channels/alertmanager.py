"""Alertmanager's API v2, and an alert in its terms, which the webhook uses too."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from pydantic import SecretStr

from monitor.alerts.alert import Alert
from monitor.alerts.wording import worded
from monitor.causes.cause import causes_as_json
from monitor.config.channels import AlertmanagerSettings
from monitor.incidents.notice import Notice
from monitor.model.measures import format_value, title_of
from monitor.model.message import message
from monitor.notify import channel
from monitor.notify.channel import Channel, DeliveryError, Receipt, as_preview, listed
from monitor.notify.channels.endpoint import Endpoint
from monitor.notify.view import page_url
from monitor.util.clock import Clock, Seconds, Timestamp, rfc3339
from monitor.util.locale import _, format_duration

_PATH = "/api/v2/alerts"
_INVALID = 400  # its answer to alerts that are not valid


@dataclass(frozen=True)
class Alertmanager(Channel):
    settings: AlertmanagerSettings
    interval: Seconds
    external_url: str | None
    clock: Clock

    def send(self, notice: Notice, recipients: Sequence[str]) -> Receipt:
        """Posts to every replica. One that takes it is enough, since resending updates the others."""
        now = self.clock()
        body = json.dumps([self._alert(alert, notice, now) for alert in notice.alerts]).encode()
        urls, failures = self.settings.url, []
        for url in urls:
            replica = Endpoint(_api(url), self.settings, headers=self.settings.headers, final=_INVALID)
            try:
                replica.post(body, deadline=channel.DEADLINE / len(urls))
            except DeliveryError as error:
                failures.append(error)
        taken = len(urls) - len(failures)
        if not taken:
            raise DeliveryError(
                listed([error.text for error in failures]),
                permanent=all(error.permanent for error in failures),
                retry_after=max(error.retry_after or 0 for error in failures) or None,
            )
        detail = message("taken by %(taken)s of %(replicas)s", taken=taken, replicas=len(urls))
        return Receipt(listed([detail, *(error.text for error in failures)]))

    def preview(self, notice: Notice) -> str:
        return as_preview([self._alert(alert, notice, self.clock()) for alert in notice.alerts])

    def _alert(self, alert: Alert, notice: Notice, now: Timestamp) -> dict[str, Any]:
        # As in Prometheus: a few missed sends must not read as a recovery.
        valid_for = 4 * max(self.interval, 60)
        start = alert.started_at
        end = ended_at(alert, now) if alert.state == "resolved" else max(start, now) + valid_for
        return {
            "labels": {_label_name(name): value for name, value in alert.all_labels.items()},
            "annotations": annotations(alert, notice),
            "startsAt": rfc3339(start),
            "endsAt": rfc3339(end),
            "generatorURL": generator_url(alert, self.external_url),
        }


def _api(url: SecretStr) -> SecretStr:
    parts = urlsplit(url.get_secret_value())
    return SecretStr(parts._replace(path=parts.path.rstrip("/").removesuffix(_PATH) + _PATH).geturl())


def _label_name(name: str) -> str:
    """A table rule may group by `assigned_to.name`, which older Alertmanagers refuse."""
    return re.sub(r"[^A-Za-z0-9_]|^(?=[0-9])", "_", name)


def ended_at(alert: Alert, now: Timestamp) -> Timestamp:
    """The time of the end: never in the future, which would mean firing, nor before the start."""
    return max(alert.started_at, now if alert.resolved_at is None else min(alert.resolved_at, now))


def generator_url(alert: Alert, external_url: str | None) -> str:
    return page_url(alert, external_url) or alert.link


def annotations(alert: Alert, notice: Notice) -> dict[str, str]:
    alert = worded(alert)
    resolved = alert.state == "resolved"
    cause, causes = alert.diagnosis.cause, alert.diagnosis.causes
    found = {
        "summary": alert.summary,
        "description": "; ".join(_figure(alert, name) for name in alert.watches),
        "condition": alert.condition,
        "cause": cause.text if cause else "",
        "cause_kind": cause.kind if cause else "",
        "cause_event": cause.event if cause else "",
        "causes": json.dumps(causes_as_json(causes)["causes"], ensure_ascii=False) if causes else "",
        "mend": cause.mend if cause else "",
        "fix": cause.fix if cause else "",
        "remark": alert.diagnosis.remark,
        "outlook": "" if resolved else alert.diagnosis.outlook,
        "duration": format_duration(ended_at(alert, notice.created_at) - alert.started_at)
        if resolved
        else "",
        "resolution": alert.resolution,
        "link": alert.link,
        "runbook_url": alert.runbook_url,
        "alert_id": str(alert.id or ""),
        "test": _("This is a test of sysevent-monitor.") if notice.reason == "test" else "",
    }
    return {name: value for name, value in found.items() if value}


def _figure(alert: Alert, name: str) -> str:
    title, value = title_of(name), format_value(name, alert.values.get(name))
    if alert.state != "resolved":
        return f"{title}: {value}"
    peak = format_value(name, alert.at_peak.get(name))
    return _("%(title)s: %(value)s (peak %(peak)s)", title=title, value=value, peak=peak)
