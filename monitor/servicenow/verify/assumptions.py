"""What the monitor assumes of an instance, each as the cross-check found it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from monitor.queries.query import CLAIMED
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.api.events import (
    COLUMNS,
    CREATED,
    DURATION,
    STARTED,
    TABLE,
    TIMES,
    UPDATED,
    read_event,
)
from monitor.servicenow.api.groups import term
from monitor.servicenow.api.profile import InstanceZone, Profile, hidden_column, offset_at
from monitor.servicenow.api.replies import field_acl, range_acl
from monitor.servicenow.verify.crosscheck import SETTLED
from monitor.servicenow.verify.probes import prove_none_hidden
from monitor.servicenow.verify.proofs import relearn
from monitor.util.clock import DAY, Clock, Seconds, Timestamp
from monitor.util.locale import format_duration

_COMPARED: Seconds = 3600
_CLAIMS_READ = 200
_ROWS = "Events are read through the Table API."


@dataclass(frozen=True, slots=True)
class Assumption:
    name: str  # short, for a column
    claim: str  # what is assumed, as a sentence
    verdict: Literal["held", "false", "not testable yet"]
    detail: str = ""  # if false, what is done instead; if not testable, what that would take
    mend: str = ""


def cross_check(client: Client, clock: Clock) -> list[Assumption]:
    """Learns the instance anew and adapts the client. Raises `ReadError` if it cannot be read at all."""
    now = relearn(client, clock)
    profile = client.profile
    return [
        *_about_filters(profile, now),
        *_about_aggregates(profile, now),
        _judged(
            "Finish time",
            "Finishing an event sets its sys_updated_on.",
            profile.finish_updates,
            f"An event's end is its start plus its duration. {_ROWS}",
            needs="an event that finished in a later second than it started",
        ),
        _judged(
            "Claim time",
            "Claiming an event sets its sys_updated_on.",
            _claim_updates(client, now),
            "oldest_claim is absent whenever waiting would explain it.",
            needs="events that are claimed at this moment",
        ),
        _about_clock(profile, now - clock()),
        _about_hidden_rows(client, now),
    ]


def _judged(
    name: str, claim: str, held: bool | None, instead: str, *, mend: str = "", needs: str = ""
) -> Assumption:
    if held is None:
        return Assumption(name, claim, "not testable yet", f"It needs {needs}.")
    return Assumption(name, claim, "held") if held else Assumption(name, claim, "false", instead, mend)


def _about_filters(profile: Profile, now: Timestamp) -> Iterator[Assumption]:
    yield _judged(
        "Columns",
        f"The account can read {', '.join(COLUMNS)}.",
        not profile.hidden,
        " ".join(hidden_column(name).text for name in profile.hidden),
        mend=field_acl(f"{TABLE}.{name}" for name in profile.hidden),
    )
    for name in (*TIMES, DURATION):
        if name not in profile.hidden:
            instead = (
                _ROWS if profile.without_aggregates else "late is not measured." if name == STARTED else ""
            )
            claim = f"Comparisons on {name} are honoured."
            yield _judged(
                name, claim, profile.compares(name), instead or "None is made.", mend=range_acl(TABLE)
            )
    yield _judged("Unions", "A filter can have several ^NQ parts.", profile.unions, "None is sent.")
    yield _judged(
        "Times in queries",
        "A time in a query is read as UTC.",
        profile.witnesses[0].created is not None and not profile.literal_zone,
        f"Times are sent in {_named(profile.literal_zone, now)}."
        if profile.literal_zone
        else "None is sent.",
    )


def _about_aggregates(profile: Profile, now: Timestamp) -> Iterator[Assumption]:
    unused = bool(profile.without_aggregates)
    needs = "the Aggregate API" if unused else "a finished event"
    compared = "counts and errors" if DURATION in profile.hidden else "counts, errors and durations"
    yield _judged(
        "Aggregate API",
        f"It answers, and its {compared} of finished events are those of the rows.",
        False if unused else profile.compared > 0 or None,
        f"{profile.without_aggregates} {_ROWS}",
        needs=needs,
    )
    yield _judged(
        "Backlog",
        "The Aggregate API's backlog and oldest wait are those of the rows.",
        None if unused else profile.compared_backlog > 0 or None,
        "",
        needs=needs if unused else "an event that has been due for a minute, and no ACL that hides one",
    )
    yield _judged(
        "Times in aggregates",
        "min and max give a date-time in UTC.",
        None if unused else not profile.aggregate_zone,
        f"They are converted from {_named(profile.aggregate_zone, now)}.",
        needs=needs,
    )
    claim = "Grouping by a date-time gives each second."
    yield _judged("Grouping by time", claim, profile.groups_times, "max_delay is not measured.", needs=needs)


def _claim_updates(client: Client, now: Timestamp) -> bool | None:
    """A batch is claimed at one moment, so its events cannot each have been claimed as they were created."""
    if UPDATED in client.profile.hidden:
        return None
    recent = f"^{term(CREATED, '>=', now - DAY)}" if client.profile.compares(CREATED) else ""
    page = client.rows(TABLE, CLAIMED + recent, fields=COLUMNS, limit=_CLAIMS_READ, count=False)
    claims = [row for row in map(read_event, page.rows) if row.claimed and not row.state.startswith("ready.")]
    if any((row.updated or 0) > (row.created or 0) for row in claims):
        return True
    batches = {row.state for row in claims}
    return False if len({(row.state, row.updated) for row in claims}) > 2 * len(batches) else None


def _about_clock(profile: Profile, ahead: Seconds) -> Assumption:
    claim = "The Date header is the instance's time."
    if profile.own_clock:
        mend = "Let any proxy on the way pass that header on unchanged."
        return Assumption(
            "Clock", claim, "false", "This machine's clock is used, and tested at each check.", mend
        )
    off = f"{format_duration(abs(ahead))} {'behind' if ahead > 0 else 'ahead'}"
    return Assumption(
        "Clock", claim, "held", f"This machine is {off}, which changes no measure." * (abs(ahead) >= 5)
    )


def _about_hidden_rows(client: Client, now: Timestamp) -> Assumption:
    name = "Hidden rows"
    claim = f"No ACL keeps an event of the last {format_duration(_COMPARED)} out of the counts."
    if not client.profile.compares(CREATED):
        return _judged(name, claim, None, "", needs=f"comparisons on {CREATED}")
    query = f"{term(CREATED, '>', now - SETTLED - _COMPARED)}^{term(CREATED, '<=', now - SETTLED)}"
    try:
        prove_none_hidden(client, TABLE, query, client.count(TABLE, query))
    except ReadError as error:
        if error.failure.kind != "unproven":
            raise
        return Assumption(
            name, claim, "false", f"{error.failure.text} Those go unwatched.", error.failure.mend
        )
    return Assumption(name, claim, "held")


def _named(zone: InstanceZone, now: Timestamp) -> str:
    offset = offset_at(zone, now)
    hours, minutes = divmod(abs(offset) // 60, 60)
    return f"UTC{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"
