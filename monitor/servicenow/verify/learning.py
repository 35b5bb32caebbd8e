"""Finds out how an instance can be read: which columns, conditions, zones and API to rely on.

It starts from the newest finished rows, since only the Table API's raw values are documented.
"""

from collections.abc import Sequence
from dataclasses import replace

from monitor.model.events import EventRow
from monitor.model.message import message
from monitor.queries.query import FINISHED
from monitor.servicenow.api.client import Client, ReadError, Row
from monitor.servicenow.api.events import COLUMNS, CREATED, DURATION, ESSENTIAL, TABLE, TIMES, read_event
from monitor.servicenow.api.groups import term
from monitor.servicenow.api.profile import Profile, Witness
from monitor.servicenow.api.replies import REFUSALS, field_acl, ignoring
from monitor.servicenow.api.results import time_in
from monitor.servicenow.verify import crosscheck, zones
from monitor.servicenow.verify.probes import ANY_TIME, Probe, holds, open_mend
from monitor.util.clock import DAY, HOUR, Seconds, Timestamp

RANGED = (*TIMES, DURATION)

_THROUGH_ROWS = "It is not being tested."


def learn(client: Client, now: Timestamp) -> Profile:
    """Raises if the instance cannot be read at all. `now` is on our clock. Four requests, if all is usual."""
    last = client.profile
    rows = sample(client, now + last.skew, crosscheck.SAMPLE)
    read_at = client.instance_time or now
    hidden = tuple(name for name in COLUMNS if not any(name in row for row in rows))
    _require_essentials(hidden)
    events = list(map(read_event, rows))
    hoped = replace(
        Profile(literal_zone=last.literal_zone, aggregate_zone=last.aggregate_zone, skew=last.skew),
        hidden=hidden,
        witnesses=witnesses(rows),
        finish_updates=crosscheck.finish_updates(events),
    )
    try:
        profile = hoped if is_proven(client.using(hoped)) else None
    except ReadError as error:
        if not error.is_garbled:
            raise
        profile = None
    if profile is None:
        found = _diagnose(client.using(replace(hoped, without_aggregates=_THROUGH_ROWS)))
        profile = replace(found, without_aggregates="")
    profile = _try_aggregates(client.using(profile), events, read_at, proven=profile is hoped)
    return replace(profile, learned_at=now, lasts=_lifetime(profile))


def sample(client: Client, about: Timestamp, size: int) -> list[Row]:
    """The newest finished events, or whichever the account can find. `about` only narrows the search."""
    recent = [
        f"{FINISHED}^{term(CREATED, '>=', about - age)}^ORDERBYDESC{CREATED}" for age in (HOUR, DAY + HOUR)
    ]
    found: dict[str, Row] = {}
    for query in (*recent, FINISHED, ""):
        try:
            rows = client.rows(TABLE, query, fields=COLUMNS, limit=size, count=False).rows
        except ReadError as error:
            if not query or error.failure.kind != "forbidden":  # else a column in the filter may be the cause
                raise
            continue
        found |= {row.get("sys_id", ""): row for row in rows}
        if len(found) > 1:
            break
    if not found:
        raise _blind()
    return list(found.values())


def witnesses(rows: Sequence[Row]) -> tuple[Witness, ...]:
    """One or two, created in different seconds if possible. The first is the newest with the most values."""
    every = [
        Witness(row["sys_id"], created, tuple(name for name in RANGED if not row.get(name)))
        for row in rows
        if row.get("sys_id") and (created := time_in(row.get(CREATED, ""), CREATED)) is not None
    ]
    if not every:
        raise _blind()
    first, *others = sorted(every, key=lambda each: (-len(each.empty), each.created or 0), reverse=True)
    return first, *sorted(others, key=lambda each: each.created == first.created)[:1]


def is_proven(client: Client, columns: Sequence[str] = COLUMNS[1:]) -> bool:
    """Whether the conditions that the client's profile relies on are honoured. One request, as a rule."""
    profile = client.profile
    probes = [
        _range_probe(name, profile.witnesses[0]) if name in RANGED else Probe.of_column(name)
        for name in columns
        if profile.compares(name)
    ]
    with ignoring(*REFUSALS):
        return holds(client, TABLE, profile.witnesses, probes)
    return False


def _range_probe(name: str, witness: Witness) -> Probe:
    value = "1" if name == DURATION else ANY_TIME
    return Probe(name, f"{name}>={value}", f"{name}<{value}", (name,) if name in witness.empty else ())


def _diagnose(client: Client) -> Profile:
    """Asks a failed proof's parts one at a time, through the Table API, and leaves out those that fail."""
    client = client.using(_with_literal_zone(client))
    if is_proven(client):
        return client.profile
    client = client.using(replace(client.profile, unions=is_proven(client, ())))
    failed = [name for name in COLUMNS[1:] if client.profile.compares(name) and not is_proven(client, [name])]
    hidden = (*client.profile.hidden, *(name for name in failed if name not in RANGED))
    _require_essentials(hidden)
    unranged = (*client.profile.unranged, *(name for name in failed if name in RANGED))
    return replace(client.profile, hidden=hidden, unranged=unranged)


def _with_literal_zone(client: Client) -> Profile:
    profile, witness = client.profile, client.profile.witnesses[0]
    if client.count(TABLE, witness.where()) == 1:
        return profile
    with ignoring(*REFUSALS):
        if (zone := zones.literal_zone(client, witness)) is not None:
            return replace(profile, literal_zone=zone)
    unnamed = tuple(replace(each, created=None) for each in profile.witnesses)
    if client.count(TABLE, unnamed[0].where()) != 1:
        text = message(
            "The instance did not honour a filter on %(table)s whose answer is known.", table=TABLE
        )
        raise ReadError.of("unproven", text, open_mend(TABLE))
    return replace(profile, literal_zone=0, unranged=TIMES, witnesses=unnamed)


def _try_aggregates(client: Client, newest: list[EventRow], read_at: Timestamp, *, proven: bool) -> Profile:
    profile = client.profile
    if why := _why_rows_are_needed(profile):
        return replace(profile, without_aggregates=why)
    try:
        if not proven:
            zone = zones.aggregate_zone(client, profile.witnesses[0])
            client = client.using(replace(profile, aggregate_zone=zone or 0))
            if zone is None or not is_proven(client):
                raise ReadError.of(
                    "unproven", message("The Aggregate API does not find what the Table API finds.")
                )
        return crosscheck.compare(client, newest, read_at)
    except ReadError as error:
        if error.is_refusal or error.is_garbled:
            return replace(client.profile, without_aggregates=error.failure.whole)
        raise


def _why_rows_are_needed(profile: Profile) -> str:
    for name in TIMES[:3]:
        if not profile.compares(name):
            return message(
                "The account cannot compare %(table)s.%(name)s with a time.", table=TABLE, name=name
            )
    if profile.finish_updates is False:
        return message("On this instance, finishing an event does not set its sys_updated_on.")
    return ""


def _lifetime(profile: Profile) -> Seconds:
    """Shorter while an ACL may be mended, or an assumption is still to be tested."""
    if set(profile.witnesses[0].empty) - set(profile.hidden):  # it proves little about those columns
        return HOUR
    lacks = profile.hidden or profile.unranged or profile.without_aggregates
    return 4 * HOUR if lacks or None in (profile.groups_times, profile.finish_updates) else DAY


def _require_essentials(hidden: Sequence[str]) -> None:
    if lacking := [f"{TABLE}.{name}" for name in hidden if name in ESSENTIAL]:
        mend = field_acl(lacking)
        raise ReadError.of(
            "missing", message("The instance hides or lacks %(columns)s.", columns=", ".join(lacking)), mend
        )


def _blind() -> ReadError:
    text = message(
        "The account sees no rows in %(table)s, where even an idle instance has some.", table=TABLE
    )
    return ReadError.of("unproven", text, open_mend(TABLE))
