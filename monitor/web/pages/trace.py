"""`/trace`: why one record's event or mail was late."""

from contextlib import closing

from starlette.responses import Response

from monitor.analysis.trace import Trace
from monitor.service.trace import instance_at, read_trace
from monitor.servicenow.api.client import Client
from monitor.servicenow.period import RETENTION
from monitor.servicenow.trace import parse_record
from monitor.servicenow.verify.proofs import proven_time
from monitor.store import incidents
from monitor.web.live import NotReadError, deadline
from monitor.web.site import Visit


def show(visit: Visit) -> Response:
    choices, settings, clock = visit.choices, visit.settings, visit.runtime.clock
    chosen = {name: choices.text(name) for name in ("record", "since")}
    if not chosen["record"]:
        return visit.page(
            "trace.html", chosen=chosen | {"instance": choices.text("instance")}, trace=None, unread=None
        )
    record, given = parse_record(chosen["record"]), choices.one_of("instance", settings.instances)
    name = chosen["instance"] = (
        instance_at(record, settings.instances) or given or next(iter(settings.instances))
    )

    def ask(shared: Client) -> Trace:
        now = proven_time(shared, clock)
        with visit.database.reading() as connection:
            stored = incidents.of_instance(connection, name, now - RETENTION)
        # On a session of its own, so that a 401 from one table's access policy holds back no check.
        with closing(Client(settings.instances[name], clock)) as own:
            client, late_after = own.using(shared.profile), settings.late_after
            return read_trace(
                client,
                record,
                chosen["since"],
                now,
                late_after=late_after,
                incidents=stored,
                progress=deadline(),
            )

    try:
        found = visit.live.read(name, ("trace", record, chosen["since"]), ask)
    except NotReadError as error:
        return visit.page("trace.html", error.status, chosen=chosen, trace=None, unread=error)
    return visit.page("trace.html", chosen=chosen, trace=found, unread=None)
