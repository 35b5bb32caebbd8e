"""`/timeline`: which processor ran which event. It reads the instance once a queue is chosen."""

import time
from collections.abc import Callable
from dataclasses import replace

from starlette.responses import Response

from monitor.analysis.timeline import Report
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.rows import proven_time, read_timeline
from monitor.store import alerts, history
from monitor.util.clock import Seconds
from monitor.util.units import format_duration
from monitor.web.live import NotReadError
from monitor.web.site import Visit

_USUAL: Seconds = 3600
_PATIENCE: Seconds = 120  # for all the requests of one read


def show(visit: Visit) -> Response:
    choices, instances = visit.choices, visit.settings.instances
    with visit.database.reading() as connection:
        alert = alerts.get(connection, choices.number("alert", 1)) if choices.text("alert") else None
    # An alert outlives its instance's place in the configuration, and so do the events that it kept.
    instance = choices.one_of("instance", dict.fromkeys([*instances, *([alert.instance] if alert else [])]))
    instance = instance or visit.status.worst_instance
    asked = Report(
        instance=instance,
        url=instances[instance].url if instance in instances else "",
        queue=choices.text("queue"),
        event=choices.text("event"),
        period=choices.period(visit.now, _USUAL),
        read_at=visit.now,
    )
    report, unread = _find(visit, asked) if asked.queue else (None, None)
    checks = [each.check for each in visit.status.instances.values() if each.check]
    return visit.page(
        "timeline.html",
        unread.status if unread and not report else 200,
        chosen={"instance": instance, "queue": asked.queue, "event": asked.event},
        queues=sorted({queue for check in checks for queue in check.queues}),
        period=asked.period,
        alert=alert,
        report=report,
        unread=unread,
    )


def _find(visit: Visit, asked: Report) -> tuple[Report | None, NotReadError | None]:
    try:
        report = _read(visit, asked)
    except NotReadError as error:
        report = asked if error.busy else _or_kept(visit, asked)
        return report if report.kept else None, error
    return _or_kept(visit, report), None


def _or_kept(visit: Visit, report: Report) -> Report:
    where = (report.instance, report.queue, report.period.since, report.period.until)
    with visit.database.reading() as connection:
        return report.or_kept(history.kept_events(connection, *where, visit.settings.timeline_limit))


def _read(visit: Visit, asked: Report) -> Report:
    if not asked.url:
        raise NotReadError(f"{asked.instance} is no longer configured.")
    limit = visit.settings.timeline_limit

    def ask(client: Client) -> Report:
        now = proven_time(client, visit.runtime.clock)
        period = visit.choices.period(now, _USUAL)
        found = read_timeline(
            client, asked.queue, period.since, period.until, limit, _deadline(), asked.event or None
        )
        return replace(asked, period=period, read_at=now, timeline=found)

    return visit.live.read(
        asked.instance, ("timeline", asked.queue, asked.event, *asked.period.params.values()), ask
    )


def _deadline() -> Callable[[int, int], None]:
    """The checks share the session, so a slow instance must not be held for long."""
    began = time.monotonic()

    def give_up_if_late(read: int, wanted: int) -> None:
        if read < wanted and time.monotonic() - began > _PATIENCE:
            text = f"The instance gave only {read:,} of {wanted:,} events in {format_duration(_PATIENCE)}."
            raise ReadError.of("cancelled", text, "Choose a shorter period.")

    return give_up_if_late
