"""What was found out about one instance: where it differs from what is assumed, and what that costs."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from typing import NamedTuple, TypeAlias
from zoneinfo import ZoneInfo

from monitor.model.measures import measures_from, measures_needing
from monitor.model.message import Text, message
from monitor.queries.grammar import parse_time
from monitor.queries.query import equals, literal
from monitor.servicenow.api.events import CREATED, STARTED, TABLE
from monitor.util.clock import Seconds, Timestamp
from monitor.util.locale import N_
from monitor.util.memory import MemoryKey

InstanceZone: TypeAlias = int | str  # seconds east of UTC, or an IANA name where that changed within the week

# A whole value. One that is quoted is an argument of a script, which has its own zone.
_LITERAL = re.compile(r"(?:(?<=[=<>@,])|(?<=BETWEEN)|(?<=IN))\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?=[\^@,]|$)")
_CLOCK_SLACK: Seconds = 120

_HIDDEN = N_("The account cannot read %(column)s, so these are not measured: %(measures)s.")
_WITHOUT = {
    "name": N_("The account cannot read %(column)s, so nothing is measured for single event names."),
    "queue": N_("The account cannot read %(column)s, so all events are counted as the default queue's."),
}
_NOT_COMPARED = N_("The account cannot compare %(column)s with a time, so late is not measured.")
_NOT_GROUPED = N_(
    "The instance does not group events by the second of their start, so max_delay is not measured."
)
_THROUGH_ROWS = N_("Events are read through the Table API. %(why)s")


@dataclass(frozen=True, slots=True)
class Witness:
    """A known row, on which conditions can be tested. Without a `sys_id` it is the whole table."""

    sys_id: str = ""
    created: Timestamp | None = None  # None if a filter cannot name it
    empty: tuple[str, ...] = ()  # the columns in which it has no value

    def where(self, *terms: str) -> str:
        """The query that selects it, by equality (which needs no query_range) and in one shard."""
        created = "" if self.created is None else f"{CREATED}={literal(self.created)}"
        return "^".join(filter(None, [self.sys_id and equals("sys_id", self.sys_id), created, *terms]))


@dataclass(frozen=True, slots=True, kw_only=True)
class Profile:
    """The defaults are what the monitor assumes. None stands for what could not be tested yet.

    Two profiles are equal if they make the monitor read in the same way.
    """

    literal_zone: InstanceZone = 0  # in which it reads the times in a query
    aggregate_zone: InstanceZone = 0  # in which it writes `min` and `max`
    hidden: tuple[str, ...] = ()  # the columns of sysevent that the account cannot use
    unranged: tuple[str, ...] = ()  # those on which it does not honour comparisons and sorting
    unions: bool = True  # whether it honours ^NQ on sysevent
    without_aggregates: Text = ""  # why the Aggregate API is not used for sysevent
    groups_times: bool | None = None  # whether grouping by a date-time gives each second, in UTC
    finish_updates: bool | None = None  # whether finishing an event sets its sys_updated_on

    own_clock: bool = field(default=False, compare=False)  # the Date header is missing or wrong
    skew: Seconds = field(default=0, compare=False)  # of the Date header from our clock, as last proven
    compared: int = field(default=0, compare=False)  # the finished events on which both APIs agreed
    compared_backlog: int = field(default=0, compare=False)  # and the unfinished ones
    witnesses: tuple[Witness, ...] = field(default=(), compare=False)
    learned_at: Timestamp = field(default=0, compare=False)  # on our clock
    lasts: Seconds = field(default=0, compare=False)

    @property
    def aggregates(self) -> bool:
        return not self.without_aggregates

    def compares(self, column: str) -> bool:
        return column not in self.hidden and column not in self.unranged

    def local_query(self, query: str) -> str:
        """A query written in UTC, as the instance must be given it."""
        if not self.literal_zone:
            return query
        return _LITERAL.sub(lambda found: _to_local(found[0], self.literal_zone), query)

    def utc_aggregate(self, text: str, now: Timestamp) -> str:
        """A `min` or `max` in UTC. In the hour that a clock repeats, it is the later time that has passed."""
        if not self.aggregate_zone:
            return text
        try:
            local = datetime.fromtimestamp(parse_time(text), UTC).replace(tzinfo=_tz(self.aggregate_zone))
            first, second = (local.replace(fold=fold).timestamp() for fold in (0, 1))
        except (ValueError, OverflowError):  # not a date-time
            return text
        return literal(second if second <= now + _CLOCK_SLACK else first)


PROFILE = MemoryKey("profile", Profile)


class Loss(NamedTuple):
    text: str
    measures: Collection[str] = ()  # those that are absent


def losses(profile: Profile) -> list[Loss]:
    """What the monitor cannot measure on an instance, or reads in another way."""
    found = [hidden_column(name) for name in profile.hidden]
    if profile.without_aggregates:
        return [Loss(message(_THROUGH_ROWS, why=profile.without_aggregates)), *found]
    if STARTED in profile.unranged:
        found.append(Loss(message(_NOT_COMPARED, column=f"{TABLE}.{STARTED}"), measures_from("late")))
    if profile.groups_times is False:
        found.append(Loss(message(_NOT_GROUPED), {*measures_from("starts")} - {*measures_from("late")}))
    return found


def hidden_column(name: str) -> Loss:
    column = f"{TABLE}.{name}"
    if name in _WITHOUT:
        return Loss(message(_WITHOUT[name], column=column))
    measures = measures_needing(name)
    return Loss(message(_HIDDEN, column=column, measures=", ".join(measures)), measures)


def offset_at(zone: InstanceZone, time: Timestamp) -> int:
    return int((datetime.fromtimestamp(time, _tz(zone)).utcoffset() or timedelta()).total_seconds())


def _to_local(text: str, zone: InstanceZone) -> str:
    try:
        time = parse_time(text)
        return literal(time + offset_at(zone, time))
    except (ValueError, OverflowError):  # no such day, or the end of time
        return text


def _tz(zone: InstanceZone) -> tzinfo:
    return ZoneInfo(zone) if isinstance(zone, str) else timezone(timedelta(seconds=zone))
