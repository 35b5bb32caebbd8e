"""Channels opened as the daemon opens them, and notices to send through them."""

import time
from dataclasses import replace

from monitor.config.settings import Settings
from monitor.incidents.notice import notice_of
from monitor.notify import samples
from monitor.notify.channels import open_channel
from monitor.notify.templates import load_templates
from tests.support.simulator import NOW

OPS = ("ops@example.com",)
EXTERNAL_URL = "https://monitor.example.com"


def stalled(**changes):
    return replace(samples.stalled("prod", NOW), **{"id": 7} | changes)


def notice(reason="firing", *alerts, at=None):
    """By default about `stalled()`. A resolved notice resolves the alerts that it is given."""
    alerts = list(alerts or [stalled()])
    if at is None:
        at = NOW if reason == "firing" else NOW + samples.LASTED
    if reason == "resolved":
        alerts = [samples.recovered(alert, at) for alert in alerts]
    return notice_of(reason, alerts, at, "out")


def channel(section, *, clock=time.time, client_for=None, **settings):
    whole = Settings.model_validate({"channels": {"out": section}, "external_url": EXTERNAL_URL} | settings)
    return open_channel("out", whole, load_templates(whole), clock, client_for)


def texts_in(data):
    """Every string in some JSON."""
    if isinstance(data, str):
        yield data
    elif isinstance(data, dict | list):
        for each in data.values() if isinstance(data, dict) else data:
            yield from texts_in(each)
