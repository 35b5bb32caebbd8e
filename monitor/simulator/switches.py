"""The ways in which one instance differs from another. Any of them can change while it is serving."""

from dataclasses import dataclass, field
from typing import Literal

from monitor.simulator import dates
from monitor.util.clock import Seconds


@dataclass(slots=True)
class Switches:
    """Defaults are the likeliest behaviour. Zones are IANA names; fields are written `table.field`."""

    # Time
    literal_zone: str = "UTC"
    min_max_zone: str = "UTC"
    min_max_format: str = dates.FORM  # as for strftime
    user_zone: str = "UTC"  # of display values, gs.dateGenerate and gs.beginningOfToday
    date_header_offset: Seconds | None = 0  # a proxy may supply its own Date; None sends none

    # Queries that the platform cannot follow
    returns_no_rows: bool = False  # the property glide.invalid_query.returns_no_rows
    invalid_or_term: Literal["dropped", "matches_all"] = "dropped"
    emptied_part: Literal["matches_all", "ignored"] = "matches_all"  # an ^NQ part with no valid term left
    unions: Literal["honoured", "first_part", "no_rows"] = "honoured"  # ^NQ on sysevent, which is rotated

    # Which changes to an event set its sys_updated_on. `Platform` follows these.
    claim_sets_updated: bool = True
    finish_sets_updated: bool = True
    rotation_sets_updated: bool = True

    # What stands in front of the instance
    gateway_path: str = ""  # such as "/snow-gw"; nothing else is served
    longest_url: int = 8218
    long_url_status: int = 414

    # The Aggregate API
    time_groups: Literal["second", "local_second", "day", "midnight", "labelled_day"] = "second"
    refused_groups: set[str] = field(default_factory=set)  # fields that are fine in a filter
    grouped_zero: Literal["no_groups", "zero_group"] = "no_groups"
    empty_aggregate: Literal["blank", "absent"] = "blank"
    unknown_aggregate_field: Literal["silent", "400"] = "silent"  # in group_by or a list of aggregates

    # What the account may see. A table set may hold "*", and a field may be "table.*".
    missing_tables: set[str] = field(default_factory=set)
    refused_tables: set[str] = field(default_factory=set)
    stats_refused: set[str] = field(default_factory=set)
    read_only_tables: set[str] = field(default_factory=set)
    blind_tables: set[str] = field(default_factory=set)  # answered with 200, as if they were empty
    missing_fields: set[str] = field(default_factory=set)
    unreadable_fields: set[str] = field(default_factory=set)
    query_range: dict[str, Literal["dropped", "empty", "403"]] = field(default_factory=dict)
    hidden_rows: dict[str, str] = field(default_factory=dict)  # by table, a query for what a row ACL hides
    stats_on_hidden_rows: Literal["counted", "filtered", "403"] = "counted"

    # Load
    latency: Seconds = 0  # real time
    quota_rows: int | None = None  # a query that examines more is cancelled
    cancellation: Literal["error_beside_result", "broken_json", "500"] = "error_beside_result"
    hourly_limit: int | None = None
    semaphore_places: int = 54  # four threads and a queue of fifty
    overflow_body: Literal["empty", "html", "json"] = "empty"  # of a 202 and of a semaphore's 429
    session_idle: Seconds = 300

    # Logging in
    basic_allowed: bool = True
    mfa_required: bool = False
    lock_out: Seconds = 900  # math.inf never unlocks
    grants: set[str] = field(default_factory=lambda: {"client_credentials", "password", "refresh_token"})
    token_lifetime: Seconds = 1800
    early_expires_in: Literal["remaining", "full"] = "remaining"
    refresh_reply_has_refresh_token: bool = True
    oauth_scope_allowed: bool = True


def has_table(tables: set[str], table: str) -> bool:
    return table in tables or "*" in tables


def has_field(fields: set[str], table: str, name: str) -> bool:
    return f"{table}.{name}" in fields or f"{table}.*" in fields
