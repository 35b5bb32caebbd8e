"""Reads the events that ran in a queue, for the timeline. Times are on the instance's clock."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from monitor.model.events import EventFigures, EventRow
from monitor.model.timeline import Timeline, by_name, places_for_claims, slice_bounds, slice_of, usage_of
from monitor.queries.query import CLAIMED, FINISHED
from monitor.servicenow.api.client import Client
from monitor.servicenow.api.events import DURATION, TABLE
from monitor.servicenow.api.groups import EventGroup, term
from monitor.servicenow.api.results import hidden_rows
from monitor.servicenow.period import (
    CLAIMED_STATES,
    FINISHED_STATES,
    OLDEST_FIRST,
    OnProgress,
    Order,
    PeriodReader,
    RowCount,
)
from monitor.util.clock import Seconds
from monitor.util.times import Period

_SAMPLE = 100  # rows of each slice, where there are no aggregates
_LOOKBACK: Seconds = 25 * 3600  # rotation gives every waiting event a new creation time each day
_LONGEST_FIRST = Order(DURATION, descending=True)
_TIMED = f"{FINISHED}^{DURATION}ISNOTEMPTY"


def read_timeline(
    client: Client,
    queue: str,
    period: Period,
    limit: int,
    progress: OnProgress = lambda *_: None,
    event: str | None = None,
) -> Timeline:
    """Reads up to `limit` events, and figures about them all if there are more. Prove the instance first.

    `progress` is told, after each page, how many events are read and will be; then the same of the slices.
    """
    reader = PeriodReader(client, period, "ran", queue, event)
    claimed, finished = reader.count(CLAIMED_STATES, FINISHED_STATES, by_name=True)
    total, by_duration = claimed.rows + finished.rows, client.profile.compares(DURATION)
    found: dict[str, EventRow] = {}

    def read(part: RowCount, terms: str, order: Order, up_to: int) -> None:
        room = up_to - len(found) if part.rows else 0
        for events in replace(reader, created_from=part.oldest).pages(terms, order, part.rows, room):
            found.update((each.sys_id, each) for each in events)
            progress(len(found), max(min(total, limit), len(found)))

    if total <= limit:
        oldest = min(claimed.oldest or period.since, finished.oldest or period.since)
        read(RowCount(total, oldest), "", OLDEST_FIRST, limit)
        # Only the Table API's count is sure to include the rows that an ACL hides.
        total = replace(reader, created_from=oldest).first("", "", 1)[1] or len(found)
    else:
        read(claimed, CLAIMED, OLDEST_FIRST, places_for_claims(limit, finished.rows))
        if by_duration:
            read(finished, _TIMED, _LONGEST_FIRST, limit)
        read(finished, f"{FINISHED}^{DURATION}ISEMPTY" if by_duration else FINISHED, OLDEST_FIRST, limit)
    if total and not found:
        raise hidden_rows(TABLE)
    events = tuple(sorted(found.values(), key=lambda each: (each.started or 0, each.sys_id)))
    timeline = Timeline(
        events, max(total, len(events)), hidden=len(events) < min(total, limit), by_duration=by_duration
    )
    if not timeline.truncated:
        return timeline
    parts = _slices(replace(reader, created_from=finished.oldest or period.since), progress)
    if not (usage := _usage([*claimed.groups, *finished.groups])):
        return _estimated(timeline, parts)
    slices = (slice_of(part.period, _usage(part.groups(["name"], terms) or ())) for part, terms in parts)
    return replace(timeline, usage=tuple(usage), slices=tuple(slices))


def longest_running(client: Client, queue: str, period: Period, count: int = 200) -> list[EventRow]:
    """Returns the finished events of the period that took longest, longest first, in one request."""
    if not client.profile.compares(DURATION):
        return []
    reader = PeriodReader(client, period, "ran", queue, created_from=period.since - _LOOKBACK)
    return reader.first(_TIMED, _LONGEST_FIRST, count, count=False)[0]


def _usage(groups: Iterable[EventGroup]) -> list[EventFigures]:
    return by_name(
        EventFigures(
            group.spelling[1],
            events=group.count,
            errors=group.count if group.state == "error" else 0,
            busy_time=group.busy_time if group.finished else 0,
            longest=group.max_duration if group.finished else 0,
        )
        for group in groups
    )


def _slices(reader: PeriodReader, progress: OnProgress) -> Iterator[tuple[PeriodReader, str]]:
    """Yields a reader of each slice, and the terms for the finished events that started in it."""
    bounds = slice_bounds(max(reader.period.since, reader.created_from or 0), reader.period.until)
    for done, part in enumerate(bounds):
        progress(done, len(bounds))
        yield replace(reader, period=part), f"{FINISHED}^{term(reader.start_column, '>=', part.since)}"


def _estimated(timeline: Timeline, parts: Iterable[tuple[PeriodReader, str]]) -> Timeline:
    """Counts each slice, and shares out what is not plotted among the names in a sample of it."""
    plotted = {event.sys_id for event in timeline.events}
    usage, slices = usage_of(timeline.events), []
    for part, terms in parts:
        # An event's id says nothing of its name or time, so this order gives a fair sample.
        events, total = part.first(terms, "ORDERBYsys_id", _SAMPLE)
        sample = [event for event in events if event.sys_id not in plotted]
        since, until = part.period.since, part.period.until
        shown = [each for each in timeline.events if each.finished and since <= (each.started or 0) < until]
        rest = usage_of(sample, scale=max((total or 0) - len(shown), 0) / max(len(sample), 1))
        usage += rest
        slices.append(slice_of(part.period, [*usage_of(shown), *rest]))
    return replace(timeline, usage=tuple(by_name(usage)), slices=tuple(slices), estimated=True)
