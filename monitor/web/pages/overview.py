"""`/`: is anything wrong, then each queue, its trends and its top events. It never calls an instance."""

import heapq
from collections.abc import Iterable, Sequence
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from sqlalchemy import Connection
from starlette.responses import Response

from monitor.model.snapshot import Snapshot
from monitor.store import history
from monitor.store.history import AlertFilter, SlotValues
from monitor.util.clock import Timestamp
from monitor.util.locale import _
from monitor.util.problems import did_you_mean
from monitor.util.times import Period
from monitor.web.choices import spelt_as
from monitor.web.pages.incidents import described
from monitor.web.site import Visit
from monitor.web.status import RECENT
from monitor.web.trends import thin

_MEASURES = (
    *("backlog", "oldest_wait", "longest_wait", "max_delay"),
    *("created", "finished", "errors", "busy_time", "late_ratio", "utilization", "avg_duration"),
)
_LISTED = 6
# Only snapshots know event names. These bound how many stored bytes one visit unpacks.
_TOP_EVENTS_BUDGET = 150_000
_ONE_EVENT_BUDGET = 3_000_000
RANKED_BY = ("backlog", "busy_time", "errors")
_PLACES = 5


def show(visit: Visit) -> Response:
    choices, status = visit.choices, visit.status
    instance = choices.one_of("instance", visit.settings.instances)
    shown = [each for each in status.instances.values() if instance in ("", each.name)]
    queues = sorted({queue for each in shown if each.check for queue in each.check.queues})
    queue, event = spelt_as(choices.text("queue"), queues), choices.text("event")
    homes = [each.name for each in shown if each.check and each.has_data and queue in each.check.queues]
    charted = instance or (homes[0] if len(homes) == 1 else status.worst_instance)
    period = choices.period(visit.now, 86400)
    ended = AlertFilter(instance=instance, queue=queue, event=event, state="closed", since=visit.now - RECENT)
    with visit.database.reading() as connection:
        going_on = history.page_of_incidents(
            connection, AlertFilter(), min(status.incidents.total(), _LISTED)
        )
        context = _history(connection, visit, charted, queue, event, period) | {
            "going_on": described(connection, going_on, visit),
            "ended": described(connection, history.page_of_incidents(connection, ended, _LISTED), visit),
            "ended_count": history.count_incidents(connection, ended),
        }
    if queue and queues and queue not in queues and (event or not context["checks"]):
        unknown = _("No check has seen a queue named “%(name)s”.", name=queue)
        context["unknown_name"] = [unknown, did_you_mean(queue, queues)]
    chosen = {"instance": instance, "queue": queue, "event": event}
    return visit.page(
        "overview.html", chosen=chosen, period=period, shown=shown, queues=queues, charted=charted, **context
    )


def _history(
    connection: Connection, visit: Visit, instance: str, queue: str, event: str, period: Period
) -> dict[str, Any]:
    costs = history.snapshot_costs(connection, instance, period.since, period.until)
    covered_since, unknown_name = None, None
    if event:
        slots = history.affordable(reversed(costs), costs, _ONE_EVENT_BUDGET)
        covered_since = slots[-1] if len(slots) < len(costs) else None
        samples, names = _of_event(history.snapshots_at(connection, instance, slots), queue, event)
        if samples and spelt_as(event, names) not in names:
            unknown = _("No check in this period saw an event named “%(name)s”.", name=event)
            hint = did_you_mean(event, names) or _("The event filter takes a whole name, not a pattern.")
            unknown_name = [unknown, hint]
    else:
        samples = history.queue_samples(
            connection, instance, queue or None, period.since, period.until, _MEASURES
        )
    busy = busiest_first(samples)
    ranked = history.affordable(busy, costs, _TOP_EVENTS_BUDGET)
    return {
        "trend": thin(samples, _MEASURES, period, visit.settings.interval),
        "checks": len(samples),
        "covered_since": covered_since,
        "unknown_name": unknown_name,
        "top": top_events(history.snapshots_at(connection, instance, sorted(ranked)), queue, event),
        "ranked_checks": len(ranked) if len(ranked) < len(busy) else len(samples),
    }


def _of_event(
    snapshots: Iterable[tuple[Timestamp, Snapshot]], queue: str, event: str
) -> tuple[list[SlotValues], set[str]]:
    """One event's measures at each check, and the names of all events that those checks saw."""
    samples, names, wanted = [], set[str](), event.casefold()
    for slot, snapshot in snapshots:
        homes = [named for home, named in snapshot.events.items() if queue in ("", home)]
        names.update(*homes)
        tallies = (tally for named in homes for name, tally in named.items() if name.casefold() == wanted)
        values = snapshot.values_of(tallies)
        if not values["finished"]:
            values["avg_duration"] = None  # a gap in its chart, and no drop to zero
        samples.append(SlotValues(slot, {name: values.get(name) for name in _MEASURES}))
    return samples, names


class Peak(NamedTuple):
    value: float
    slot: Timestamp
    queue: str
    event: str


def busiest_first(samples: Sequence[SlotValues]) -> list[Timestamp]:
    """Orders slots by the queue's figures, which no event exceeds, so that events' peaks come first."""
    rankings = []
    for name in RANKED_BY:
        positive = [(value, slot) for slot, values in samples if (value := values[name])]
        rankings.append([slot for _, slot in sorted(positive, reverse=True)])
    in_turn = chain.from_iterable(zip_longest(*rankings))
    return [slot for slot in dict.fromkeys(in_turn) if slot is not None]


def top_events(
    snapshots: Iterable[tuple[Timestamp, Snapshot]], queue: str, event: str
) -> dict[str, list[Peak]]:
    """By measure, each event's worst check. Windows can overlap, so a sum over checks would count twice."""
    peaks: dict[str, dict[tuple[str, str], Peak]] = {name: {} for name in RANKED_BY}
    for slot, snapshot in snapshots:
        tallies = [
            (home, name, tally)
            for home, named in snapshot.events.items()
            if queue in ("", home)
            for name, tally in named.items()
            if not event or name.casefold() == event.casefold()
        ]
        for measure in peaks.keys() - snapshot.unknown:
            figures = ((getattr(tally, measure), home, name) for home, name, tally in tallies)
            for value, home, name in heapq.nlargest(_PLACES, figures):
                known = peaks[measure].get((home, name))
                if value > (known.value if known else 0):
                    peaks[measure][home, name] = Peak(value, slot, home, name)
    return {name: heapq.nlargest(_PLACES, found.values()) for name, found in peaks.items()}
