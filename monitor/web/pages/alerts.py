"""`/alerts`: the records, filtered and paged."""

import math
from collections.abc import Iterator

from sqlalchemy import Connection
from starlette.responses import Response

from monitor.model.severity import RANK
from monitor.service.alert_details import with_current_holds
from monitor.store import history
from monitor.store.history import AlertFilter
from monitor.util.locale import _
from monitor.web.choices import did_you_mean, spelt_as
from monitor.web.site import Visit

_PAGE = 50


def show(visit: Visit) -> Response:
    choices = visit.choices
    chosen = {name: choices.text(name) for name in ("instance", "rule", "queue", "event")} | {
        "state": choices.one_of("state", ("open", "firing", "pending", "resolved")),
        "severity": choices.one_of("severity", RANK),
    }
    period = choices.period_if_any(visit.now)
    since, until = (period.since, period.until) if period else (None, None)
    wanted = AlertFilter(**chosen, since=since, until=until)
    with visit.database.reading() as connection:
        total = history.count_alerts(connection, wanted)
        pages = max(math.ceil(total / _PAGE), 1)
        page = min(choices.number("page", 1), pages)
        found = history.page_of_alerts(connection, wanted, _PAGE, (page - 1) * _PAGE)
        alerts = with_current_holds(connection, found, visit.settings, visit.now)
        hints = [] if total else list(_unknown_names(connection, wanted))
    return visit.page(
        "alerts.html",
        chosen=chosen | (period.params if period else {}),
        period=period,
        hints=hints,
        rules=[rule.name for rule in visit.setup.rules.rules],
        alerts=alerts,
        total=total,
        page=page,
        pages=pages,
    )


def _unknown_names(connection: Connection, wanted: AlertFilter) -> Iterator[str]:
    queues = history.names_in_alerts(connection, "queue")
    events = history.names_in_alerts(connection, "event")
    if wanted.queue and spelt_as(wanted.queue, queues) not in queues:
        yield _("No alert on record is about the queue “%(name)s”.", name=wanted.queue)
        yield did_you_mean(wanted.queue, queues)
    if wanted.event and spelt_as(wanted.event, events) not in events:
        yield _("No alert on record is about the event “%(name)s”, or blames it.", name=wanted.event)
        yield did_you_mean(wanted.event, events)
