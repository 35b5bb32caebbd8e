"""`/timeline` and `/totals`: a period's events, read from the instance, by processor and by state."""

from functools import partial

from starlette.responses import Response

from monitor.analysis.timeline import TimelineReport
from monitor.service.timeline import StateTotals, fetch_timeline, fetch_totals, or_kept
from monitor.servicenow.api.client import Client
from monitor.store import alerts
from monitor.util.clock import Seconds
from monitor.util.locale import _
from monitor.web import timeline_files
from monitor.web.downloads import attachment
from monitor.web.live import NotReadError, deadline
from monitor.web.site import Visit

_USUAL: Seconds = 3600


def show(visit: Visit) -> Response:
    choices, instances = visit.choices, visit.settings.instances
    with visit.database.reading() as connection:
        alert = alerts.get(connection, choices.number("alert", 1)) if choices.text("alert") else None
    # An alert outlives its instance's place in the configuration, and so do the events that it kept.
    instance = choices.one_of("instance", dict.fromkeys([*instances, *([alert.instance] if alert else [])]))
    instance = instance or visit.status.worst_instance
    asked = TimelineReport(
        instance=instance,
        url=instances[instance].url if instance in instances else "",
        queue=choices.text("queue"),
        event=choices.text("event"),
        period=choices.period(visit.now, _USUAL),
        read_at=visit.now,
    )
    download = choices.one_of("format", timeline_files.WRITERS)
    checks = [each.check for each in visit.status.instances.values() if each.check]
    queues = sorted({queue for check in checks for queue in check.queues})
    report, unread = _find(visit, asked, queues) if asked.queue else (None, None)
    if report and download:
        return attachment(timeline_files.name_of(report, download), timeline_files.WRITERS[download](report))
    return visit.page(
        "timeline.html",
        unread.status if unread and not report else 200,
        chosen={"instance": instance, "queue": asked.queue, "event": asked.event},
        queues=queues,
        period=asked.period,
        alert=alert,
        report=report,
        unread=unread,
    )


def _find(
    visit: Visit, asked: TimelineReport, queues: list[str]
) -> tuple[TimelineReport | None, NotReadError | None]:
    """The timeline from the instance, or else what alerts kept of it; and why the instance was not read."""
    report, unread = asked, None
    try:
        report = _read(visit, asked, queues)
    except NotReadError as error:
        if error.busy:
            return None, error
        unread = error
    with visit.database.reading() as connection:
        report = or_kept(connection, report, visit.settings.timeline_limit)
    return None if unread and not report.kept else report, unread


def _read(visit: Visit, asked: TimelineReport, queues: list[str]) -> TimelineReport:
    if not asked.url:
        raise NotReadError(_("%(instance)s is no longer configured.", instance=asked.instance))
    period_at, limit = partial(visit.choices.period, default=_USUAL), visit.settings.timeline_limit

    def ask(client: Client) -> TimelineReport:
        return fetch_timeline(client, visit.runtime.clock, asked, period_at, limit, deadline(), queues)

    question = ("timeline", asked.queue, asked.event, *asked.period.params.values())
    return visit.live.read(asked.instance, question, ask)


def show_totals(visit: Visit) -> Response:
    choices = visit.choices
    instance = choices.one_of("instance", visit.settings.instances) or visit.status.worst_instance
    queue, event = choices.text("queue"), choices.text("event")
    period_at = partial(choices.period, default=86400)
    period, check = period_at(visit.now), visit.status.instances[instance].check
    queues = sorted(check.queues) if check else []

    def ask(client: Client) -> StateTotals:
        return fetch_totals(client, visit.runtime.clock, queue, event, period_at, queues)

    totals, unread = None, None
    try:
        if not visit.refusal:
            totals = visit.live.read(instance, ("totals", queue, event, *period.params.values()), ask)
    except NotReadError as error:
        unread = error
    return visit.page(
        "totals.html",
        unread.status if unread else 200,
        chosen={"instance": instance, "queue": queue, "event": event},
        queues=queues,
        period=period,
        totals=totals,
        unread=unread,
    )
