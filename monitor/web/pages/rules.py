"""`/rules`: what is in force, its last value and its health."""

from starlette.responses import Response

from monitor.store import alerts, checks
from monitor.web.site import Visit


def show(visit: Visit) -> Response:
    definitions = {rule.name: rule.checksum for rule in visit.setup.rules.rules}
    with visit.database.reading() as connection:
        states = {
            (instance, rule): state
            for instance in visit.settings.instances
            for rule, state in checks.rule_states(connection, instance).items()
            # An older version stored no definition.
            if state.definition in ("", definitions.get(rule))
        }
        firing = {
            (instance, rule): count for (instance, rule, _), count in alerts.count_firing(connection).items()
        }
    return visit.page("rules.html", rule_set=visit.setup.rules, states=states, firing=firing)
