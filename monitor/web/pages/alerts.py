"""`/alerts`: the records, filtered and paged."""

import math

from starlette.responses import Response

from monitor.model.severity import RANK
from monitor.store import history
from monitor.store.history import AlertFilter
from monitor.web.site import Visit

_PAGE = 50


def show(visit: Visit) -> Response:
    choices = visit.choices
    chosen = {name: choices.text(name) for name in ("instance", "rule", "queue", "event")} | {
        "state": choices.one_of("state", ("open", "firing", "pending", "resolved")),
        "severity": choices.one_of("severity", RANK),
    }
    period = choices.text("period")
    wanted = AlertFilter(**chosen, since=visit.now - choices.duration("period", 0) if period else None)
    with visit.database.reading() as connection:
        total = history.count_alerts(connection, wanted)
        pages = max(math.ceil(total / _PAGE), 1)
        page = min(choices.number("page", 1), pages)
        alerts = history.page_of_alerts(connection, wanted, _PAGE, (page - 1) * _PAGE)
    return visit.page(
        "alerts.html",
        chosen=chosen | {"period": period},
        rules=[rule.name for rule in visit.setup.rules.rules],
        alerts=alerts,
        total=total,
        page=page,
        pages=pages,
    )
