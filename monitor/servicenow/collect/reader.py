"""One check of one instance: the proof, the events in the way that it allows, then jobs and table rules."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from monitor.config.settings import Settings
from monitor.model.measure import classify_claims
from monitor.model.measures import MEASURES
from monitor.model.message import message
from monitor.model.snapshot import DEFAULT_QUEUE, Snapshot, TableAnswer, TableQuestion, failed_snapshot
from monitor.servicenow.api.client import Client, ReadError
from monitor.servicenow.api.events import CREATED
from monitor.servicenow.api.groups import queue_key
from monitor.servicenow.api.profile import PROFILE
from monitor.servicenow.collect import from_aggregates, from_rows, questions, tables
from monitor.servicenow.collect.attempt import PACE, Attempt, Pace
from monitor.servicenow.collect.extent import Extent, Span
from monitor.servicenow.collect.optional import Surroundings
from monitor.servicenow.collect.waits import Claim, ages_may_be_waits
from monitor.servicenow.verify import proofs
from monitor.servicenow.verify.losses import losses
from monitor.util.clock import Clock, Seconds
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
    "There were too many events to read as rows, so some were only counted, and some measures are absent."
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
    """Never raises `ReadError`: what could not be read, or not be trusted, is unknown in the snapshot.

    `on_answer` is told the name of each question about events, and how long it took.
    """
    if (stored := memory.recall(PROFILE)).witnesses:
        client.profile = stored
    attempt = Attempt(client, memory.draft(), settings, memory.recall(PACE), client.requests, on_answer)
    slow_before = client.slow_replies
    try:
        snapshot = _read(attempt, clock, questions, is_first=not stored.witnesses)
    except ReadError as error:
        attempt.errors.append(error)
        answered = attempt.requests and error.failure.kind != "network"
        time = attempt.now or (client.instance_time if answered else None) or clock()
        snapshot = failed_snapshot(time, settings.window, error.failure)
    else:
        attempt.memory.save_to(memory)
    memory.remember(PROFILE, client.profile)
    memory.remember(PACE, _next_pace(attempt, is_slow=client.slow_replies - slow_before > 1))
    return replace(snapshot, requests=attempt.requests)


def _read(attempt: Attempt, clock: Clock, questions: Sequence[TableQuestion], *, is_first: bool) -> Snapshot:
    client, pace = attempt.client, attempt.pace
    if pace.garbled:
        attempt.now = proofs.relearn(client, clock)
    else:
        grace = _CROSS_CHECK_WAITS if pace.light or pace.busy else 0
        attempt.now = proofs.proven_time(client, clock, grace=grace)
    snapshot, claims = _read_events_somehow(attempt, clock)
    written = list(snapshot.events)
    snapshot = _with_losses(attempt, _respelt(snapshot, queue_key), claims)

    usual = MOST_REQUESTS_AT_FIRST if is_first and not pace.light else MOST_REQUESTS
    budget = usual if snapshot.method == "aggregates" else MOST_REQUESTS_FOR_ROWS
    snapshot = Surroundings(attempt, clock, budget).add_to(snapshot)
    spelt = _spellings([*snapshot.facts, *written], attempt.memory.recall(_SPELLINGS))
    attempt.memory.remember(_SPELLINGS, spelt)
    failure = attempt.errors[0].failure if attempt.errors else None
    answers = _read_tables(attempt, questions)
    problems = (*([message(_LIGHTENED)] if pace.light else []), *attempt.problems)
    snapshot = replace(snapshot, tables=answers, failure=failure, problems=problems)
    return classify_claims(_respelt(snapshot, lambda queue: spelt.get(queue, queue)))


def _read_events_somehow(attempt: Attempt, clock: Clock) -> tuple[Snapshot, list[Claim]]:
    """After a refusal, learns the instance anew. If that explains nothing, reads rows instead."""
    client = attempt.client
    try:
        return _read_events(attempt)
    except ReadError as error:
        before = client.profile
        attempt.now = proofs.relearn(client, clock)
        cause = error
    if client.profile != before:
        try:
            return _read_events(attempt)
        except ReadError as error:
            cause = error
    if client.profile.without_aggregates:
        raise cause
    client.profile = replace(client.profile, without_aggregates=cause.failure.text, lasts=_DISTRUST_LASTS)
    return _read_events(attempt)


def _read_events(attempt: Attempt) -> tuple[Snapshot, list[Claim]]:
    attempt.start_over()
    if attempt.client.profile.compares(CREATED):
        _find_extent(attempt)
    else:
        attempt.extent = Extent()
    return from_aggregates.read(attempt) if attempt.client.profile.aggregates else from_rows.read(attempt)


def _find_extent(attempt: Attempt) -> None:
    """Scans the whole table if that is due. A light check does so only if it never has been."""
    client, now = attempt.client, attempt.now
    extent = attempt.extent = attempt.memory.recall(_EXTENT)
    if extent.is_due(now) and (extent.scanned_at is None or not attempt.pace.light):
        scan = (
            partial(questions.scan, client)
            if client.profile.aggregates
            else partial(from_rows.scan, client, now)
        )
        if (found := attempt.ask_over("Whole table", [Span()], scan)) is not None:
            attempt.extent = extent.after_scan(found, now, attempt.lookback)
            attempt.memory.remember(_EXTENT, attempt.extent)


def _with_losses(attempt: Attempt, snapshot: Snapshot, claims: list[Claim]) -> Snapshot:
    """Makes absent what this instance does not let the monitor measure, and says so."""
    lost = losses(attempt.client.profile)
    absent = {name for loss in lost for name in loss.measures}
    attempt.problems += [loss.text for loss in lost]
    if snapshot.method == "counts":
        attempt.problems.append(message(_COUNTED))
    if "name" in attempt.client.profile.hidden:
        snapshot = replace(snapshot, by_queue_only=frozenset(MEASURES))
    snapshot = replace(snapshot, absent=snapshot.absent | absent, unknown=snapshot.unknown - absent)
    if ages_may_be_waits(claims, snapshot):
        attempt.problems.append(message(_CLAIMS_UNDATED))
        snapshot = replace(snapshot, absent=snapshot.absent | {"oldest_claim"})
    return snapshot


def _spellings(queues: Iterable[str], earlier: Mapping[str, str]) -> dict[str, str]:
    """How each queue is written. The first spelling stays, since it labels alerts."""
    new = {
        key: queue for queue in queues if (key := queue_key(queue)) != DEFAULT_QUEUE and key not in earlier
    }
    return dict([*earlier.items(), *new.items()][-_MOST_SPELLINGS:])


def _respelt(snapshot: Snapshot, spell: Callable[[str], str]) -> Snapshot:
    events = {spell(queue): names for queue, names in snapshot.events.items()}
    return replace(
        snapshot, events=events, facts={spell(queue): each for queue, each in snapshot.facts.items()}
    )


def _read_tables(attempt: Attempt, questions: Sequence[TableQuestion]) -> tuple[TableAnswer, ...]:
    if attempt.halted or attempt.pace.light:
        return ()
    answers = tables.answer(attempt.client, attempt.memory, questions, attempt.now)
    # A rule's own query being cancelled is that rule's trouble; throttling is everyone's.
    attempt.errors += [ReadError(a.failure) for a in answers if a.failure and a.failure.kind == "throttled"]
    empty = {each.question.table for each in answers if each.table_empty}
    attempt.problems += [tables.looks_empty(table).whole for table in sorted(empty)]
    return answers


def _next_pace(attempt: Attempt, *, is_slow: bool) -> Pace:
    """A failure to get through counts as strain only after the proof, which asks next to nothing."""
    pace, errors = attempt.pace, attempt.errors
    if any(e.is_strain and (attempt.now or e.failure.kind in ("throttled", "cancelled")) for e in errors):
        pace = pace.after_strain()
    elif not attempt.halted:
        pace = pace.after_strain() if is_slow and not pace.light else pace.after_success()
    return replace(pace, busy=attempt.requests > _CALM_REQUESTS, garbled=any(e.is_garbled for e in errors))
