"""`/totals`: the events of a period by state, counted on the instance."""

from functools import partial

from starlette.responses import Response

from monitor.service.timeline import Totals, fetch_totals
from monitor.servicenow.api.client import Client
from monitor.web.live import NotReadError
from monitor.web.site import Visit


def show(visit: Visit) -> Response:
    choices = visit.choices
    instance = choices.one_of("instance", visit.settings.instances) or visit.status.worst_instance
    queue, event, period_at = (
        choices.text("queue"),
        choices.text("event"),
        partial(choices.period, default=86400),
    )
    period, check = period_at(visit.now), visit.status.instances[instance].check
    queues = sorted(check.queues) if check else []

    def ask(client: Client) -> Totals:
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
