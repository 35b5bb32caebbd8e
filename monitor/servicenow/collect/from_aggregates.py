"""Reads the events through the Aggregate API, in a few requests whatever their number."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from math import inf

from monitor.model.measures import QueueFacts, Read, Tally, measures_from
from monitor.model.snapshot import Snapshot
from monitor.servicenow.api.events import CREATED, PROCESS_ON, STARTED, UPDATED
from monitor.servicenow.api.groups import Cohort, EventGroup, EventKey, by_key
from monitor.servicenow.collect import lateness, questions, rotation, waits
from monitor.servicenow.collect.extent import CreatedRange, OldBacklog
from monitor.servicenow.collect.reading import Reading
from monitor.servicenow.collect.waits import Claim
from monitor.servicenow.verify.proofs import prove_again
from monitor.util.clock import Seconds, Timestamp
from monitor.util.memory import MemoryKey

_OLD_BACKLOG = MemoryKey("old backlog", OldBacklog)
_WAITS = MemoryKey("waits", rotation.Waits)
_READS: dict[str, Read] = {
    "backlog": "unfinished",
    "since": "waits",
    "ended": "finished",
    "created": "created",
    "starts": "starts",
    "late": "late",
}


@dataclass(slots=True)
class Answers:
    """The answers to a check's questions. Each is None if it was not asked or not answered."""

    backlog: list[EventGroup] | None = None
    since: dict[Cohort, Timestamp] | None = None  # when each cohort's longest wait began
    ended: list[EventGroup] | None = None
    created: list[EventGroup] | None = None
    starts: list[EventGroup] | None = None
    late: Counter[EventKey] | None = None

    @property
    def finished(self) -> list[EventGroup]:
        return [group for group in self.ended or [] if group.finished]

    @property
    def groups(self) -> list[EventGroup]:
        every = (*(self.backlog or []), *(self.ended or []), *(self.created or []))
        return [group for group in every if not group.transferred]

    def empty(self, late_after: Seconds) -> list[str]:
        """Names the empty answers, which a range term that the instance mishandles could also cause."""
        names = [name for name in ("ended", "created") if getattr(self, name) == []]
        if self.backlog is not None and not any(PROCESS_ON in group.least for group in self.backlog):
            names.append("backlog")
        if self.finished and self.starts == []:
            names.append("starts")
        if self.late == Counter() and lateness.any_late(self.starts or [], late_after):
            names.append("late")
        return names

    @property
    def unknown(self) -> set[str]:
        return set(measures_from(*(read for name, read in _READS.items() if getattr(self, name) is None)))


def read(reading: Reading) -> tuple[Snapshot, list[Claim]]:
    """Reads the events. Raises if a question is refused or not honoured, since no answer is then trusted."""
    client, now, answers = reading.client, reading.now, Answers()
    unfinished = partial(questions.unfinished, client, now)
    backlog = answers.backlog = reading.ask_over("Unfinished", reading.extent.spans(now), unfinished)
    exact = backlog and reading.refine("Longest waits", partial(waits.confirmed, client, backlog, now))
    answers.ended = _read_ended(reading, backlog)
    if backlog is not None:
        answers.since = _carry_waits(reading, waits.estimates(backlog) | dict(exact or {}), answers)
    if not reading.pace.light:
        answers.created = reading.ask("Created", partial(questions.created, client, reading.window))
        _read_lateness(reading, answers)
    snapshot = _snapshot(reading, answers)
    claims = [group for group in backlog or [] if group.claimed]
    return snapshot, [Claim(g.queue, g.state, g.least.get(CREATED), g.least.get(UPDATED)) for g in claims]


def read_past(reading: Reading, spans: list[CreatedRange]) -> Snapshot:
    """Reads the events as they were at a past time. The last of the `spans` holds all that have finished."""
    client, then, since = reading.client, reading.now, spans[-1].first or 0
    backlog = [group for span in spans for group in questions.not_started_at(client, then, span)]
    exact = waits.confirmed(client, backlog, then)
    backlog += questions.running_at(client, then, since)
    answers = Answers(
        backlog, waits.estimates(backlog) | exact, questions.ended(client, reading.window, since)
    )
    # An event that rotation moved afterwards was still new then.
    answers.created = [replace(group, state="ready") for group in questions.created(client, reading.window)]
    _read_lateness(reading, answers)
    return _snapshot(reading, answers)


def _snapshot(reading: Reading, answers: Answers) -> Snapshot:
    client, now = reading.client, reading.now
    # Rows prove that the account saw them. No rows are believed only between two proofs.
    doubted = answers.empty(reading.settings.late_after)
    if doubted and not reading.halted and not reading.ask("Proof, again", partial(prove_again, client)):
        for name in doubted:
            setattr(answers, name, None)

    spelt = {group.queue: group.spelling[0] for group in sorted(answers.groups, key=lambda g: g.spelling)}
    delays = lateness.worst_delays(answers.starts or [])
    return Snapshot(
        time=now,
        window=reading.settings.window,
        events={spelt.get(queue) or queue: names for queue, names in tally(answers, now).items()},
        facts={queue: QueueFacts(max_delay=delay) for queue, delay in delays.items()},
        unknown=frozenset(answers.unknown),
    )


def _read_ended(reading: Reading, backlog: list[EventGroup] | None) -> list[EventGroup] | None:
    usual, window = reading.lookback, reading.window
    last = reading.memory.recall(_OLD_BACKLOG)
    soon_too_old = usual + 2 * reading.settings.interval
    old = last if backlog is None else last.followed_by(backlog, soon_too_old)
    since = old.widen(usual, last)
    if since == usual:
        since = max(usual, reading.extent.finished_since(window.first))
    halted = reading.halted
    ended = reading.ask("Finished", partial(questions.ended, reading.client, window, since))
    # If the scan was too much for the instance, do not go as far again unless old events move.
    if ended is not None or (not halted and reading.errors[-1].failure.kind == "cancelled"):
        reading.memory.remember(_OLD_BACKLOG, old.after(ended or [], soon_too_old))
    return ended


def _carry_waits(
    reading: Reading, since: dict[Cohort, Timestamp], answers: Answers
) -> dict[Cohort, Timestamp] | None:
    def transferred_since(time: Timestamp) -> list[EventGroup] | None:
        return reading.ask("Originals", partial(questions.transferred, reading.client, reading.now, time))

    last = reading.memory.recall(_WAITS)
    carried = rotation.carry_waits(
        since, answers.backlog or [], answers.ended, reading.now, last, transferred_since
    )
    if carried is None:
        return None
    since, waits_now = carried
    reading.memory.remember(_WAITS, waits_now)
    return since


def _read_lateness(reading: Reading, answers: Answers) -> None:
    client, window, late_after = reading.client, reading.window, reading.settings.late_after
    if answers.ended is None or STARTED in client.profile.hidden:
        return
    if not answers.finished:
        answers.starts, answers.late = [], Counter()
        return
    query = questions.finished_query(window, answers.finished)
    starts = reading.ask("Worst delay", partial(questions.starts, client, window, answers.finished))
    if starts is None:
        return
    starts = reading.refine("Worst delay", partial(lateness.confirm_starts, client, query, starts)) or starts
    answers.starts, answers.late = starts, Counter()
    may_be_late = client.profile.groups_times is False or lateness.any_late(starts, late_after)
    if may_be_late and client.profile.compares(STARTED):
        answers.late = reading.ask(
            "Late events", partial(lateness.count_late, client, query, starts, window, late_after)
        )


def tally(answers: Answers, now: Timestamp) -> dict[str, dict[str, Tally]]:
    """Adds up the answers by queue, in lower case, and then by event name."""
    backlog, finished = by_key(answers.backlog or []), by_key(answers.finished)
    created = rotation.count_created(answers.created or [], answers.ended or [])
    since, late = answers.since or {}, answers.late or Counter()
    names = {key: max(group.spelling[1] for group in same) for key, same in by_key(answers.groups).items()}
    events: dict[str, dict[str, Tally]] = {}
    for key in sorted({*names, *late}):
        unfinished, done = backlog.get(key, []), finished.get(key, [])
        claims = [group for group in unfinished if group.claimed]
        events.setdefault(key[0], {})[names.get(key, key[1])] = Tally(
            backlog=sum(group.count for group in unfinished),
            claimed=sum(group.count for group in claims),
            oldest_wait=max(now - since.get((key, False), now), 0),
            claimed_wait=max(now - since.get((key, True), now), 0),
            oldest_claim=max(now - min(map(_claimed_at, claims), default=now), 0),
            created=created[key],
            finished=sum(group.count for group in done),
            errors=sum(group.count for group in done if group.state == "error"),
            timed=sum(group.count for group in done),
            busy_time=round(sum(group.busy_time for group in done), 3),
            max_duration=max((group.max_duration for group in done), default=0),
            late=late[key],
            idle_for=min((now - group.greatest[UPDATED] for group in done), default=None),
        )
    return events


def _claimed_at(group: EventGroup) -> Timestamp:
    """Returns when the group was first claimed, or when it came due if its rows were never updated."""
    updated = group.least.get(UPDATED)
    if updated and updated > group.least.get(CREATED, 0):
        return updated
    return max(group.least.values(), default=inf)
