"""`/changes`: which events changed since a time. It never calls an instance."""

from starlette.responses import Response

from monitor.config.matchers import event_globs
from monitor.store.changes import BASELINE, find_changes
from monitor.util.clock import DAY
from monitor.web.site import Visit


def show(visit: Visit) -> Response:
    choices, settings = visit.choices, visit.settings
    chosen = {"instance": choices.one_of("instance", settings.instances)}
    chosen |= {"event": choices.listed("event"), "baseline": choices.text("baseline")}
    period, baseline = choices.period(visit.now, DAY), choices.duration("baseline", BASELINE)
    names, events = (
        [chosen["instance"]] if chosen["instance"] else settings.instances,
        event_globs([chosen["event"]]),
    )
    with visit.database.reading() as connection:
        found = [
            find_changes(connection, name, period, baseline, events, settings.timezone) for name in names
        ]
    return visit.page("changes.html", chosen=chosen, period=period, baseline=baseline, found=found)
