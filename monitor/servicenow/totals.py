"""Counts the events that were created in a period, by state, and lists their names."""

import math

from monitor.model.events import CLAIMED_PREFIXES
from monitor.queries.query import CLAIMED, bounded, equals, in_queue, literal
from monitor.servicenow.api.client import Client
from monitor.servicenow.api.events import CREATED, TABLE, read_event
from monitor.servicenow.verify.probes import prove, prove_none_hidden
from monitor.util.clock import Timestamp

_FINAL = ("processed", "error", "transferred")
_SAMPLE = 1000


def totals_by_state(
    client: Client, since: Timestamp, until: Timestamp, queue: str | None = None, event: str | None = None
) -> dict[str, int]:
    """How many of the events created in the period are now in each state. Prove the instance first."""
    query = bounded(
        _created(since, until),
        "" if queue is None else in_queue(queue),
        "" if event is None else equals("name", event),
    )
    prove(client, TABLE, query, ["state"], until)  # counts cannot show that a term was dropped
    totals = dict.fromkeys(("ready", "claimed", *_FINAL), 0)
    if client.profile.without_aggregates:
        # Final states first, so that an event that finishes meanwhile is not counted twice.
        for state, terms in (*((state, f"state={state}") for state in _FINAL), ("claimed", CLAIMED)):
            totals[state] = client.count(TABLE, f"{query}^{terms}")
        totals["ready"] = max(client.count(TABLE, query) - sum(totals.values()), 0)
    else:
        for group in client.stats(TABLE, query, group_by=["state"]):
            totals[_kind_of(group.by["state"].lower())] += group.count
        prove_none_hidden(client, TABLE, query, sum(totals.values()))
    return totals


def names_created(client: Client, since: Timestamp, until: Timestamp) -> set[tuple[str, str]]:
    """The queue and name of the period's events, or of a sample if they cannot be grouped."""
    query, fields = _created(since, until), ["queue", "name"]
    if client.profile.without_aggregates:
        rows = client.rows(TABLE, query, fields=fields, limit=_SAMPLE, count=False).rows
    else:
        rows = [group.by for group in client.stats(TABLE, query, group_by=fields)]
    return {(event.queue, event.name) for event in map(read_event, rows)}


def _created(since: Timestamp, until: Timestamp) -> str:
    return f"{CREATED}>={literal(since)}^{CREATED}<{literal(math.ceil(until))}"


def _kind_of(state: str) -> str:
    return "claimed" if state.startswith(CLAIMED_PREFIXES) else state if state in _FINAL else "ready"
