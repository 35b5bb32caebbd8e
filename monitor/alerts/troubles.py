"""Which alerts are one trouble: those of one queue with one culprit."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from monitor.alerts.alert import Alert, is_about_a_queue
from monitor.rules.rule import INSTANCE_UNREADABLE
from monitor.util.clock import Timestamp


def troubles_of(alerts: Sequence[Alert]) -> list[Hashable]:
    """A key for each alert. One that blames nothing goes with the other alerts on its whole queue."""
    blamed = {
        alert.labels["queue"]: alert.blamed
        for alert in sorted(alerts, key=lambda alert: (alert.state == "firing", alert.active_at))
        if is_about_a_queue(alert) and alert.blamed and "event" not in alert.labels
    }
    return [
        (alert.labels["queue"], alert.blamed or blamed.get(alert.labels["queue"]))
        if is_about_a_queue(alert)
        else alert.fingerprint
        for alert in alerts
    ]


def assign_threads(alerts: Sequence[Alert], slot: Timestamp, is_news: Callable[[Alert], bool]) -> list[Alert]:
    """Gives the alerts of one trouble the oldest of their thread keys. An alert that is no news has none."""
    keys = [(alert.thread.key or _new_key(alert, slot)) if is_news(alert) else "" for alert in alerts]
    troubles = troubles_of(alerts)
    first: dict[Hashable, str] = {}
    merged: dict[str, str] = {}

    def root(key: str) -> str:
        return root(merged[key]) if key in merged else key

    for index in sorted(range(len(alerts)), key=lambda i: (not alerts[i].thread.key, alerts[i].started_at)):
        if key := root(keys[index]):
            oldest = root(first.setdefault(troubles[index], key))
            if oldest != key:
                merged[key] = oldest
    return [
        replace(alert, thread=replace(alert.thread, key=root(key)))
        for alert, key in zip(alerts, keys, strict=True)
    ]


def _new_key(alert: Alert, slot: Timestamp) -> str:
    # Instances that become unreadable together share a notice, and so a thread.
    shares = alert.rule == INSTANCE_UNREADABLE and not alert.told
    name = "unreadable" if shares else alert.fingerprint
    return f"sysevent-{name}-{slot if alert.thread.notified_at else alert.started_at:.0f}"
