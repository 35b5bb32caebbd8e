"""Alerts and notices with ordinary values, for tests that care about one or two."""

import uuid

from monitor.alerts.alert import Alert
from monitor.incidents.notice import Notice
from tests.support.simulator import NOW


def alert(queue="default", **fields):
    usual = {"instance": "prod", "rule": "queue_delayed", "labels": {"queue": queue}, "severity": "warning"}
    usual |= {"state": "firing", "active_at": NOW, "fired_at": NOW, "summary": f"{queue} is late"}
    if fields.get("state") == "resolved":
        usual["resolved_at"] = NOW + 900
    return Alert(**usual | fields)


def notice(*alerts, **fields):
    reason = "resolved" if alerts[0].state == "resolved" else "firing"
    usual = {
        "id": uuid.uuid4().hex,
        "channel": "hook",
        "instance": "prod",
        "reason": reason,
        "created_at": NOW,
    }
    return Notice(alerts=alerts, **usual | fields)
