"""The Prometheus metrics, read from the store at each scrape. A figure that is not known is left out."""

import platform
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from monitor import __version__
from monitor.model.health import CounterName
from monitor.model.measures import MEASURES
from monitor.model.snapshot import DEFAULT_QUEUE
from monitor.service.runtime import Runtime, Setup
from monitor.store import alerts, checks, outbox
from monitor.store.checks import Check
from monitor.store.errors import StoreError
from monitor.store.outbox import Backlog

_Firing: TypeAlias = Mapping[tuple[str, str, str], int]  # by instance, rule and severity

_OF_A_CHECK: Mapping[str, tuple[str, Callable[[Check], float | None]]] = {
    "last_success_timestamp_seconds": ("When the last complete check ended.", lambda c: c.succeeded_at),
    "last_check_timestamp_seconds": ("When the latest check ended.", lambda c: c.checked_at),
    "check_duration_seconds": ("How long the latest check took to read.", lambda c: c.duration),
    "check_requests": ("Requests that the latest check sent.", lambda c: c.requests),
    "broken_rules": ("Rules that were broken at the latest check.", lambda c: len(c.broken_rules)),
}
_BY_INSTANCE: Mapping[CounterName, str] = {
    "checks": "Checks that this process has made.",
    "requests": "Requests that this process's checks have sent to the instance.",
    "rule_errors": "Times that this process could not judge a rule because it was broken.",
}
_BY_CHANNEL: Mapping[CounterName, str] = {
    "notices_sent": "Notices that this process has delivered.",
    "notices_failed": "Attempts by this process to deliver a notice that failed.",
    "notices_lost": "Notices that this process gave up on: refused for good, or expired.",
    "template_errors": "Notices for which the built-in template stood in for one that failed.",
}


class Exporter(Collector):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def collect(self) -> list[Metric]:
        setup, now = self._runtime.setup, self._runtime.clock()
        settings = setup.settings
        try:
            with self._runtime.database.reading() as connection:
                latest = checks.latest(connection, settings.instances.keys())
                firing = alerts.count_firing(connection)
                backlogs = outbox.backlogs(connection)
        except StoreError:
            latest, store_answers, families = {}, False, []
        else:
            store_answers, families = True, [_firing(setup, firing), *_outbox(settings.channels, backlogs)]

        fresh = {name: check for name, check in latest.items() if check.is_fresh(now, settings.interval)}
        up = _gauge(
            "sysevent_up",
            "1 if the latest check of the instance is complete and fresh.",
            ["sn_instance"],
            (([name], name in fresh and fresh[name].complete) for name in settings.instances),
        )
        families += [up, *_checks(latest), *self._process(setup, store_answers)]
        return [*_measures(fresh), *families]

    def _process(self, setup: Setup, store_answers: bool) -> Iterator[Metric]:
        health, settings = self._runtime.health, setup.settings
        for label, names, counts in (
            ("sn_instance", settings.instances, _BY_INSTANCE),
            ("channel", settings.channels, _BY_CHANNEL),
        ):
            for count, meaning in counts.items():
                family = CounterMetricFamily(f"sysevent_{count}", meaning, labels=[label])
                for name in names:
                    family.add_metric([name], health.total(count, name))
                yield family
        yield GaugeMetricFamily(
            "sysevent_store_up", "1 if this process can read and record.", store_answers and not health.fault
        )
        yield GaugeMetricFamily(
            "sysevent_config_last_reload_successful",
            "0 while this process refuses the files on disk and runs on the old ones.",
            not health.reload_error,
        )
        yield GaugeMetricFamily("sysevent_check_interval_seconds", "Time between checks.", settings.interval)
        yield _gauge(
            "sysevent_build_info",
            "Always 1; the labels give the versions.",
            ["version", "python_version"],
            [([__version__, platform.python_version()], 1)],
        )


def _gauge(
    name: str, meaning: str, labels: Sequence[str], samples: Iterable[tuple[Sequence[str], float | None]]
) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=labels)
    for values, value in samples:
        if value is not None:
            family.add_metric(values, value)
    return family


def _measures(fresh: Mapping[str, Check]) -> Iterator[Metric]:
    queues = [
        ([name, queue], values) for name, check in fresh.items() for queue, values in check.queues.items()
    ]
    wholes = [([name], check.queues[DEFAULT_QUEUE]) for name, check in fresh.items()]
    for measure in MEASURES.values():
        labels, rows = (
            (["sn_instance"], wholes) if measure.scope == "instance" else (["sn_instance", "queue"], queues)
        )
        samples = ((key, values.get(measure.name)) for key, values in rows)
        yield _gauge(measure.gauge, f"{measure.meaning}, as of the latest check.", labels, samples)


def _checks(latest: Mapping[str, Check]) -> Iterator[Metric]:
    for name, (meaning, value_of) in _OF_A_CHECK.items():
        samples = (([instance], value_of(check)) for instance, check in latest.items())
        yield _gauge(f"sysevent_{name}", meaning, ["sn_instance"], samples)


def _firing(setup: Setup, firing: _Firing) -> Metric:
    quiet: dict[tuple[str, str, str], int] = {
        (instance, rule.name, rule.severity): 0
        for instance in setup.settings.instances
        for rule in setup.rules.rules
    }
    labels = ["sn_instance", "rule", "severity"]
    return _gauge("sysevent_alerts_firing", "Alerts that are firing.", labels, {**quiet, **firing}.items())


def _outbox(channels: Iterable[str], backlogs: Mapping[str, Backlog]) -> Iterator[Metric]:
    waiting = dict.fromkeys(channels, 0) | {name: backlog.notices for name, backlog in backlogs.items()}
    yield _gauge(
        "sysevent_notices_waiting",
        "Notices in the outbox.",
        ["channel"],
        (([name], count) for name, count in waiting.items()),
    )
    yield _gauge(
        "sysevent_oldest_notice_timestamp_seconds",
        "When the oldest notice in the outbox was written.",
        ["channel"],
        (([name], backlog.oldest) for name, backlog in backlogs.items()),
    )
