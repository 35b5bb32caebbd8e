"""Reads the events through the Aggregate API, in a few requests whatever their number."""

from collections import Counter
from functools import partial

from monitor.model.measures import QueueFacts
from monitor.model.snapshot import Snapshot
from monitor.servicenow.api.events import CREATED, STARTED, UPDATED
from monitor.servicenow.api.groups import EventGroup, Line
from monitor.servicenow.collect import lateness, questions, rotation, waits
from monitor.servicenow.collect.attempt import Attempt
from monitor.servicenow.collect.claim_times import Claim
from monitor.servicenow.collect.lookback import OldBacklog
from monitor.servicenow.collect.tallies import Answers, tally
from monitor.servicenow.verify.proofs import prove_again
from monitor.util.clock import Timestamp
from monitor.util.memory import MemoryKey

_OLD_BACKLOG = MemoryKey("old backlog", OldBacklog)
_WAITS = MemoryKey("waits", rotation.Waits)


def read(attempt: Attempt) -> tuple[Snapshot, list[Claim]]:
    """Raises if a question is refused or not honoured, since then no answer can be trusted."""
    client, now, answers = attempt.client, attempt.now, Answers()
    unfinished = partial(questions.unfinished, client, now)
    backlog = answers.backlog = attempt.ask_over("Unfinished", attempt.extent.spans(now), unfinished)
    exact = backlog and attempt.refine("Longest waits", partial(waits.confirmed, client, backlog, now))
    answers.ended = _read_ended(attempt, backlog)
    if backlog is not None:
        answers.since = _carry_waits(attempt, waits.estimates(backlog) | dict(exact or {}), answers)
    if not attempt.pace.light:
        answers.created = attempt.ask("Created", partial(questions.created, client, attempt.window))
        _read_lateness(attempt, answers)
    # Rows prove that the account saw them. No rows are believed only between two proofs.
    doubted = answers.empty(attempt.settings.late_after)
    if doubted and not attempt.halted and not attempt.ask("Proof, again", partial(prove_again, client)):
        for name in doubted:
            setattr(answers, name, None)

    spelt = answers.queues
    delays = lateness.worst_delays(answers.starts or [])
    snapshot = Snapshot(
        time=now,
        window=attempt.settings.window,
        events={spelt.get(queue) or queue: names for queue, names in tally(answers, now).items()},
        facts={queue: QueueFacts(max_delay=delay) for queue, delay in delays.items()},
        unknown=frozenset(answers.unknown),
    )
    claims = [group for group in backlog or [] if group.claimed]
    return snapshot, [Claim(g.queue, g.state, g.least.get(CREATED), g.least.get(UPDATED)) for g in claims]


def _read_ended(attempt: Attempt, backlog: list[EventGroup] | None) -> list[EventGroup] | None:
    usual, window = attempt.lookback, attempt.window
    last = attempt.memory.recall(_OLD_BACKLOG)
    soon_too_old = usual + 2 * attempt.settings.interval
    old = last if backlog is None else last.followed_by(backlog, soon_too_old)
    since = old.widen(usual, last)
    if since == usual:
        since = max(usual, attempt.extent.finished_since(window.first))
    halted = attempt.halted
    ended = attempt.ask("Finished", partial(questions.ended, attempt.client, window, since))
    # If the scan was too much for the instance, do not go as far again unless old events move.
    if ended is not None or (not halted and attempt.errors[-1].failure.kind == "cancelled"):
        attempt.memory.remember(_OLD_BACKLOG, old.after(ended or [], soon_too_old))
    return ended


def _carry_waits(
    attempt: Attempt, since: dict[Line, Timestamp], answers: Answers
) -> dict[Line, Timestamp] | None:
    def transferred_since(time: Timestamp) -> list[EventGroup] | None:
        return attempt.ask("Originals", partial(questions.transferred, attempt.client, attempt.now, time))

    last = attempt.memory.recall(_WAITS)
    carried = rotation.carry_waits(
        since, answers.backlog or [], answers.ended, attempt.now, last, transferred_since
    )
    if carried is None:
        return None
    since, waits_now = carried
    attempt.memory.remember(_WAITS, waits_now)
    return since


def _read_lateness(attempt: Attempt, answers: Answers) -> None:
    client, window, late_after = attempt.client, attempt.window, attempt.settings.late_after
    if answers.ended is None or STARTED in client.profile.hidden:
        return
    if not answers.finished:
        answers.starts, answers.late = [], Counter()
        return
    query = questions.finished_query(window, answers.finished)
    starts = attempt.ask("Worst delay", partial(questions.starts, client, window, answers.finished))
    if starts is None:
        return
    starts = attempt.refine("Worst delay", partial(lateness.confirm_starts, client, query, starts)) or starts
    answers.starts, answers.late = starts, Counter()
    may_be_late = client.profile.groups_times is False or lateness.any_late(starts, late_after)
    if may_be_late and client.profile.compares(STARTED):
        answers.late = attempt.ask(
            "Late events", partial(lateness.count_late, client, query, starts, window, late_after)
        )
