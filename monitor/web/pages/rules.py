"""`/rules`: what is in force, its last value and its health."""

from starlette.responses import Response

from monitor.store import alerts, checks
from monitor.web.site import Visit


def show(visit: Visit) -> Response:
    with visit.database.reading() as connection:
        states = {name: checks.rule_states(connection, name) for name in visit.settings.instances}
        firing = {
            (instance, rule): count for (instance, rule, _), count in alerts.count_firing(connection).items()
        }
    return visit.page("rules.html", rule_set=visit.setup.rules, states=states, firing=firing)
