"""Measures the zones in which an instance reads and writes times, on rows whose times in UTC are known."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from zoneinfo import available_timezones

from monitor.servicenow.api.client import Client
from monitor.servicenow.api.events import CREATED, TABLE
from monitor.servicenow.api.groups import term
from monitor.servicenow.api.profile import InstanceZone, Witness, offset_at
from monitor.servicenow.api.results import time_in
from monitor.util.clock import DAY, Timestamp

_OFFSETS = range(-12 * 3600, 14 * 3600 + 1, 900)  # of every zone in use
_KEPT = 8 * DAY  # no event that matters is older


def literal_zone(client: Client, witness: Witness) -> InstanceZone | None:
    """None if no offset finds the witness by its creation time."""
    plain = client.using(replace(client.profile, literal_zone=0))
    created = witness.created or 0

    def found(row: Witness, offset: int) -> bool:
        return plain.count(TABLE, replace(row, created=(row.created or 0) + offset).where()) == 1

    def is_at_least(offset: int) -> bool:
        bounds = term(CREATED, ">=", created - DAY), term(CREATED, "<=", created + offset)
        return plain.count(TABLE, Witness(witness.sys_id).where(*bounds)) > 0

    offset = _OFFSETS[bisect_left(_OFFSETS, True, hi=len(_OFFSETS) - 1, key=is_at_least)]
    if not found(witness, offset):
        return None
    nearby = (offset, offset + 3600, offset - 3600)
    return _zone(client, created, offset, lambda old: next((o for o in nearby if found(old, o)), None))


def aggregate_zone(client: Client, witness: Witness) -> InstanceZone | None:
    """None if the Aggregate API does not find the witness, or no zone explains the time that it gives."""
    plain = client.using(replace(client.profile, aggregate_zone=0))

    def measured(row: Witness) -> int | None:
        groups = plain.aggregate(TABLE, row.where(), (), [("min", CREATED)])
        offset = int((groups[0].time("min", CREATED) or 0) - (row.created or 0)) if groups else None
        return offset if offset is not None and offset in _OFFSETS else None

    offset = measured(witness)
    return None if offset is None else _zone(client, witness.created or 0, offset, measured)


def _zone(
    client: Client, time: Timestamp, offset: int, measure: Callable[[Witness], int | None]
) -> InstanceZone:
    """The offset, or, if the week's oldest event has another, a zone that has both.

    Such a zone knows when the clocks were changed.
    """
    if not offset and not (client.profile.literal_zone or client.profile.aggregate_zone):
        return 0
    query = f"{term(CREATED, '>=', time - _KEPT)}^ORDERBY{CREATED}"
    for row in client.rows(TABLE, query, fields=["sys_id", CREATED], limit=1, count=False).rows:
        then = time_in(row.get(CREATED, ""), CREATED) or time
        earlier = measure(Witness(row["sys_id"], then))
        if earlier not in (None, offset):
            zones = sorted(available_timezones())
            both = (
                zone for zone in zones if (offset_at(zone, then), offset_at(zone, time)) == (earlier, offset)
            )
            return next(both, offset)
    return offset
