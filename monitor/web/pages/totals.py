"""`/totals`: the events of a period by state, in one request to the instance."""

from starlette.responses import Response

from monitor.servicenow.api.client import Client
from monitor.servicenow.rows import totals_by_state
from monitor.util.clock import Timestamp
from monitor.util.times import Period
from monitor.web.live import NotReadError
from monitor.web.site import Visit


def show(visit: Visit) -> Response:
    choices = visit.choices
    instance = choices.one_of("instance", visit.settings.instances) or visit.status.worst_instance
    queue, event, period = choices.text("queue"), choices.text("event"), choices.period(visit.now, 86400)

    def ask(client: Client) -> tuple[Period, Timestamp, dict[str, int]]:
        return (
            period,
            visit.now,
            totals_by_state(client, period.since, period.until, queue or None, event or None),
        )

    check = visit.status.instances[instance].check
    context = {
        "chosen": {"instance": instance, "queue": queue, "event": event},
        "queues": sorted(check.queues) if check else [],
    }
    try:
        period, read_at, totals = visit.live.read(
            instance, ("totals", queue, event, *period.params.values()), ask
        )
    except NotReadError as error:
        return visit.page("totals.html", error.status, period=period, unread=error, **context)
    return visit.page("totals.html", period=period, unread=None, totals=totals, read_at=read_at, **context)
