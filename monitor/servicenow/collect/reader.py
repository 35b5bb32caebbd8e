"""Reads one snapshot: proves access, then reads the events, the jobs and the tables that rules ask about."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from monitor.config.settings import Settings
from monitor.model.measures import MEASURES, measures_from
from monitor.model.message import message
from monitor.model.snapshot import DEFAULT_QUEUE, Snapshot, TableAnswer, TableQuestion, failed_snapshot
from monitor.model.tallying import classify_claims
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.api.events import CREATED
from monitor.servicenow.api.groups import queue_key
from monitor.servicenow.api.profile import PROFILE, losses
from monitor.servicenow.collect import from_aggregates, from_rows, questions, tables
from monitor.servicenow.collect.extent import CreatedRange, Extent
from monitor.servicenow.collect.optional import OptionalTables
from monitor.servicenow.collect.reading import PACE, Pace, Reading
from monitor.servicenow.collect.waits import Claim, ages_may_be_waits
from monitor.servicenow.verify import proofs
from monitor.util.clock import Clock, Seconds, Timestamp
from monitor.util.locale import N_
from monitor.util.memory import Memory, MemoryKey

MOST_REQUESTS = 12
MOST_REQUESTS_AT_FIRST = 30
MOST_REQUESTS_FOR_ROWS = 40

_CALM_REQUESTS = 9  # so that there is room for the cross-check
_CROSS_CHECK_WAITS: Seconds = 6 * 3600  # at most, for a calm check
_DISTRUST_LASTS: Seconds = 3600
_MOST_SPELLINGS = 1000
_SPELLINGS = MemoryKey("spellings", dict[str, str])
_EXTENT = MemoryKey("extent", Extent)
_LIGHTENED = N_(
    "The instance lately failed on a query, was slow or throttled the account, so this check asked less: "
    "created, late, max_delay and table rules may be left out."
)
_CLAIMS_UNDATED = N_(
    "Claiming an event seems not to set its sys_updated_on, so oldest_claim is not measured."
)
_COUNTED = N_(
    "There were too many events to read as rows, so the commonest were counted and sampled. "
    "Their figures by name, their mean duration and how many were late are estimates."
)
_TOO_MANY = N_(
    "There were too many events to measure these through the Table API: %(measures)s. "
    "Let the account use the Aggregate API."
)


def read_snapshot(
    client: Client,
    memory: Memory,
    settings: Settings,
    clock: Clock,
    questions: Sequence[TableQuestion] = (),
    *,
    on_answer: Callable[[str, Seconds], object] | None = None,
) -> Snapshot:
    """Reads an instance. What could not be read or trusted is unknown in the snapshot, and nothing is raised.

    `on_answer` is called with the name of each question about events, and how long it took.
    """
    if (stored := memory.recall(PROFILE)).witnesses:
        client.profile = stored
    reading = Reading(client, memory.draft(), settings, memory.recall(PACE), client.requests, on_answer)
    slow_before = client.slow_replies
    try:
        snapshot = _read(reading, clock, questions, is_first=not stored.witnesses)
    except ReadError as error:
        reading.errors.append(error)
        answered = reading.requests and error.failure.kind != "network"
        time = reading.now or (client.instance_time if answered else None) or clock()
        snapshot = failed_snapshot(time, settings.window, error.failure)
    else:
        reading.memory.save_to(memory)
    memory.remember(PROFILE, client.profile)
    memory.remember(PACE, _next_pace(reading, is_slow=client.slow_replies - slow_before > 1))
    return replace(snapshot, requests=reading.requests)


def read_past_snapshot(
    client: Client, settings: Settings, time: Timestamp, spans: list[CreatedRange]
) -> Snapshot:
    """Reads a past time by aggregates, among the events created in the `spans`. Raises `ReadError`."""
    reading = Reading(client, Memory(), settings, Pace(), client.requests, now=time)
    snapshot = from_aggregates.read_past(reading, spans)
    if reading.errors:
        raise reading.errors[0]
    spelt = _spellings(snapshot.events, {})
    snapshot = replace(_respelt(snapshot, queue_key), absent=frozenset(measures_from("jobs", "nodes")))
    snapshot = _with_losses(reading, snapshot, [])
    return classify_claims(_respelt(snapshot, lambda queue: spelt.get(queue, queue)))


def _read(reading: Reading, clock: Clock, questions: Sequence[TableQuestion], *, is_first: bool) -> Snapshot:
    client, pace = reading.client, reading.pace
    if pace.garbled:
        reading.now = proofs.relearn(client, clock)
    else:
        grace = _CROSS_CHECK_WAITS if pace.light or pace.busy else 0
        reading.now = proofs.proven_time(client, clock, grace=grace)
    snapshot, claims = _read_events_or_fall_back(reading, clock)
    written = list(snapshot.events)
    snapshot = _with_losses(reading, _respelt(snapshot, queue_key), claims)

    usual = MOST_REQUESTS_AT_FIRST if is_first and not pace.light else MOST_REQUESTS
    budget = usual if snapshot.method == "aggregates" else MOST_REQUESTS_FOR_ROWS
    snapshot = OptionalTables(reading, clock, budget).add_to(snapshot)
    spelt = _spellings([*snapshot.facts, *written], reading.memory.recall(_SPELLINGS))
    reading.memory.remember(_SPELLINGS, spelt)
    failure = reading.errors[0].failure if reading.errors else None
    answers = _read_tables(reading, questions)
    problems = (*([message(_LIGHTENED)] if pace.light else []), *reading.problems)
    snapshot = replace(snapshot, tables=answers, failure=failure, problems=problems)
    return classify_claims(_respelt(snapshot, lambda queue: spelt.get(queue, queue)))


def _read_events_or_fall_back(reading: Reading, clock: Clock) -> tuple[Snapshot, list[Claim]]:
    """Reads the events. After a refusal it probes the instance again, and at last falls back to rows."""
    client = reading.client
    try:
        return _read_events(reading)
    except ReadError as error:
        before = client.profile
        reading.now = proofs.relearn(client, clock)
        cause = error
    if client.profile != before:
        try:
            return _read_events(reading)
        except ReadError as error:
            cause = error
    if client.profile.without_aggregates:
        raise cause
    client.profile = replace(client.profile, without_aggregates=cause.failure.text, lasts=_DISTRUST_LASTS)
    return _read_events(reading)


def _read_events(reading: Reading) -> tuple[Snapshot, list[Claim]]:
    reading.start_over()
    if reading.client.profile.compares(CREATED):
        _find_extent(reading)
    else:
        reading.extent = Extent()
    return from_aggregates.read(reading) if reading.client.profile.aggregates else from_rows.read(reading)


def _find_extent(reading: Reading) -> None:
    """Scans the whole table if a scan is due. A light check scans only if there has never been one."""
    client, now = reading.client, reading.now
    extent = reading.extent = reading.memory.recall(_EXTENT)
    if extent.is_due(now) and (extent.scanned_at is None or not reading.pace.light):
        scan = (
            partial(questions.scan, client)
            if client.profile.aggregates
            else partial(from_rows.scan, client, now)
        )
        if (found := reading.ask_over("Whole table", [CreatedRange()], scan)) is not None:
            reading.extent = extent.after_scan(found, now, reading.lookback)
            reading.memory.remember(_EXTENT, reading.extent)


def _with_losses(reading: Reading, snapshot: Snapshot, claims: list[Claim]) -> Snapshot:
    """Marks as absent the measures that this instance cannot give, and records why."""
    lost = losses(reading.client.profile)
    absent = {name for loss in lost for name in loss.measures}
    reading.problems += [loss.text for loss in lost]
    if snapshot.method == "counts":
        reading.problems.append(message(_COUNTED))
    if not (reading.errors or reading.pace.light) and (too_many := snapshot.unknown - absent):
        reading.problems.insert(0, message(_TOO_MANY, measures=", ".join(sorted(too_many))))
    if "name" in reading.client.profile.hidden:
        snapshot = replace(snapshot, by_queue_only=frozenset(MEASURES))
    snapshot = replace(snapshot, absent=snapshot.absent | absent, unknown=snapshot.unknown - absent)
    if ages_may_be_waits(claims, snapshot):
        reading.problems.append(message(_CLAIMS_UNDATED))
        snapshot = replace(snapshot, absent=snapshot.absent | {"oldest_claim"})
    return snapshot


def _spellings(queues: Iterable[str], earlier: Mapping[str, str]) -> dict[str, str]:
    """Adds new queues to the known spellings. The first spelling stays, since it labels alerts."""
    new = {
        key: queue for queue in queues if (key := queue_key(queue)) != DEFAULT_QUEUE and key not in earlier
    }
    return dict([*earlier.items(), *new.items()][-_MOST_SPELLINGS:])


def _respelt(snapshot: Snapshot, spell: Callable[[str], str]) -> Snapshot:
    events = {spell(queue): names for queue, names in snapshot.events.items()}
    facts = {spell(queue): each for queue, each in snapshot.facts.items()}
    return replace(snapshot, events=events, facts=facts)


def _read_tables(reading: Reading, questions: Sequence[TableQuestion]) -> tuple[TableAnswer, ...]:
    if reading.halted or reading.pace.light:
        return ()
    answers = tables.answer(reading.client, reading.memory, questions, reading.now)
    # A rule's own query being cancelled is that rule's trouble; throttling is everyone's.
    reading.errors += [ReadError(a.failure) for a in answers if a.failure and a.failure.kind == "throttled"]
    empty = {each.question.table for each in answers if each.table_empty}
    reading.problems += [tables.looks_empty(table).whole for table in sorted(empty)]
    return answers


def _next_pace(reading: Reading, *, is_slow: bool) -> Pace:
    """Sets the pace of the next check. A network failure counts as strain only once access was proven."""
    pace, errors = reading.pace, reading.errors
    if any(e.is_strain and (reading.now or e.failure.kind in ("throttled", "cancelled")) for e in errors):
        pace = pace.after_strain()
    elif not reading.halted:
        pace = pace.after_strain() if is_slow and not pace.light else pace.after_success()
    return replace(pace, busy=reading.requests > _CALM_REQUESTS, garbled=any(e.is_garbled for e in errors))
