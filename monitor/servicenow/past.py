"""Reads the snapshots of past slots: from rows where events are few, and otherwise from aggregates."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import inf

from monitor.config.settings import Settings
from monitor.model.message import message
from monitor.model.snapshot import Snapshot
from monitor.model.tallying import sweep
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.api.events import CREATED, TABLE
from monitor.servicenow.api.groups import BY_STATE, EventGroup, ask, least_of
from monitor.servicenow.collect.extent import SCAN_EVERY, CreatedRange
from monitor.servicenow.collect.reader import MOST_REQUESTS, read_past_snapshot
from monitor.servicenow.period import (
    LEAST_REST,
    OLDEST_FIRST,
    PAGE_SIZE,
    SURELY_KEPT,
    Download,
    Order,
    PeriodReader,
)
from monitor.servicenow.verify.probes import prove_none_hidden
from monitor.util.clock import DAY, HOUR, Seconds, Timestamp
from monitor.util.times import Period

_WORTH_A_NEW_READ: Seconds = HOUR  # a shorter stretch of stored slots is cheaper to read through
_MOST_PAGES = 10  # a slot, where there are no aggregates
_REQUESTS_TO_PLAN = 2  # a stretch
_REQUESTS_TO_COUNT = 6  # before a download
_REQUESTS_A_SLOT = 6  # by aggregates, while nothing is late


@dataclass(frozen=True)
class Stretch:
    """Up to four hours of slots. Only its first request opens every shard, as only one check in it would."""

    slots: Sequence[Timestamp]  # the oldest first
    period: Period
    events: int  # created in it
    most_rows: int  # past this, downloading them costs more than the other way, or than the checks would

    @property
    def by_rows(self) -> bool:
        return self.events <= self.most_rows

    @property
    def requests(self) -> int:
        """An estimate."""
        if self.by_rows:
            return _REQUESTS_TO_COUNT + self.events // PAGE_SIZE + 1
        return 1 + _REQUESTS_A_SLOT * len(self.slots)


class PastReader:
    """Plans and reads an instance's past. Prove the instance first. Each method raises `ReadError`."""

    def __init__(self, client: Client, settings: Settings) -> None:
        self._client = client
        self._settings = settings

    def held_since(self, since: Timestamp, now: Timestamp) -> tuple[Timestamp, Timestamp]:
        """Returns from when, after `since`, the instance's record is whole, and its oldest row's time."""
        if since < now - SURELY_KEPT:
            # Creation would mislead here, since rotation copies waiting events.
            reader = PeriodReader(self._client, Period(since - DAY, now), "created")
            column = reader.start_column
            events, _ = reader.first(f"state=processed^{column}ISNOTEMPTY", Order(column), 1, count=False)
            since = max(since, min((events[0].started if events else None) or now, now - SURELY_KEPT))
        reader = PeriodReader(self._client, Period(since - SURELY_KEPT, now + 1), "created")
        events, _ = reader.first("", OLDEST_FIRST, 20, count=False)  # an ACL may remove some
        return since, (events[0].created if events else None) or inf

    def plan(self, slots: Sequence[Timestamp]) -> list[Stretch]:
        """Counts the events of each stretch of these slots, and returns the stretches, the newest first."""
        client, window = self._client, self._settings.window
        stretches: list[Stretch] = []
        for run in _runs(slots, window + _WORTH_A_NEW_READ):
            period = Period(run[0] - window, run[-1] + 1)
            query = PeriodReader(client, period, "created").query()
            events = client.count(TABLE, query)
            if events and not any(each.events for each in stretches):
                prove_none_hidden(client, TABLE, query, events)
            stretches.append(Stretch(run, period, events, self._most_rows(len(run))))
        return stretches

    def _most_rows(self, slots: int) -> int:
        if self._client.profile.aggregates:
            return slots * PAGE_SIZE
        pages = slots * MOST_REQUESTS - _REQUESTS_TO_PLAN - _REQUESTS_TO_COUNT
        # Only a page that is not full ends a download.
        return min(pages * PAGE_SIZE - 1, slots * _MOST_PAGES * PAGE_SIZE)

    def can_read(self, stretch: Stretch) -> bool:
        return stretch.by_rows or self._client.profile.aggregates

    def read(self, stretch: Stretch) -> Iterator[Snapshot]:
        """Yields the snapshots, the newest first; none if rotation has since dropped some of their events."""
        if stretch.by_rows:
            download = Download(self._client, stretch.period)
            if download.rows < stretch.events:
                return
            if download.rows <= stretch.most_rows + PAGE_SIZE:  # an earlier backlog counts too
                window, late_after = self._settings.window, self._settings.late_after
                rows, missing = download.fetch(), download.missing
                yield from reversed(
                    [*sweep(rows, stretch.slots, window, late_after=late_after, missing=missing)]
                )
                return
        if self._client.profile.aggregates:
            yield from self._by_aggregates(stretch)

    def _by_aggregates(self, stretch: Stretch) -> Iterator[Snapshot]:
        """Rests after each slot as long as it took, and stops once the instance grows slow."""
        client, slow_before = self._client, self._client.slow_replies
        query = PeriodReader(client, stretch.period, "active").query()
        groups = ask(client, query, BY_STATE, least=(CREATED,), greatest=(CREATED,))
        if sum(group.count for group in groups) < stretch.events:
            return
        spans = _spans(groups, stretch.period.since)
        for slot in reversed(stretch.slots):
            began = time.monotonic()
            snapshot = read_past_snapshot(client, self._settings, slot, spans)
            took = time.monotonic() - began
            yield snapshot
            if client.slow_replies - slow_before > 1:
                text = message("The instance was slow to answer, so reading stopped.")
                raise ReadError.of("cancelled", text, message("Try again when it is less busy."))
            time.sleep(max(took, LEAST_REST))


def _spans(groups: Sequence[EventGroup], since: Timestamp) -> list[CreatedRange]:
    """Returns the creation times to search. Old events that never finished get a range of their own."""
    recent = min(least_of([group for group in groups if not group.unfinished], CREATED, since), since)
    old = [group for group in groups if group.least.get(CREATED, recent) < recent]
    if not old:
        return [CreatedRange(recent)]
    last = min(max(group.greatest[CREATED] for group in old), recent - 1)
    return [CreatedRange(least_of(old, CREATED, recent), last), CreatedRange(recent)]


def _runs(slots: Sequence[Timestamp], longest_gap: Seconds) -> list[list[Timestamp]]:
    """Splits rising slots into runs, the newest run first."""
    runs: list[list[Timestamp]] = []
    for slot in reversed(slots):
        if not runs or runs[-1][-1] - slot > longest_gap or runs[-1][0] - slot >= SCAN_EVERY:
            runs.append([])
        runs[-1].append(slot)
    return [run[::-1] for run in runs]
