"""One check of one instance: what is asked, in which order, and what a failure leaves unknown."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any, TypeVar

from monitor.config.settings import Settings
from monitor.model.claims import classify_claims
from monitor.model.snapshot import (
    Failure,
    QueueFacts,
    Snapshot,
    TableAnswer,
    TableQuestion,
    Tally,
    failed_snapshot,
)
from monitor.servicenow.api.client import Client
from monitor.servicenow.api.errors import UNREACHABLE, ReadError
from monitor.servicenow.api.groups import PROCESS_ON, STARTED, EventGroup, Key
from monitor.servicenow.api.memory import Memory
from monitor.servicenow.collect import lateness, optional, questions, rotation, tables, waits
from monitor.servicenow.collect.job_history import JobHistory
from monitor.servicenow.collect.jobs import count_jobs
from monitor.servicenow.collect.lookback import OldBacklog
from monitor.servicenow.collect.pace import Pace
from monitor.servicenow.collect.tallies import Answers, spell_queues, tally
from monitor.servicenow.verify import proofs
from monitor.util.clock import Clock, Timestamp

T = TypeVar("T")

MOST_REQUESTS = 12
MOST_REQUESTS_AT_FIRST = 30

_STRAIN = ("throttled", "cancelled")
_HALTING = (*UNREACHABLE, "cancelled")
_LACKING = ("missing", "forbidden", "unproven")
_JOB_MEASURES = ("jobs", "jobs_failing", "jobs_missing")
_UPGRADE_BELIEVED = 3600
_LIGHTENED = (
    "The instance lately cancelled a query or throttled the account, so this check asked less: "
    "created, late, max_delay and table rules were left out."
)


def read_snapshot(
    client: Client, memory: Memory, settings: Settings, clock: Clock, questions: Sequence[TableQuestion] = ()
) -> Snapshot:
    """Never raises `ReadError`: what could not be read, or not be trusted, is unknown in the snapshot."""
    return _Check(client, memory, settings, clock).run(questions)


class _Check:
    def __init__(self, client: Client, memory: Memory, settings: Settings, clock: Clock) -> None:
        self._client = client
        self._memory = memory
        self._settings = settings
        self._clock = clock
        self._first_request = client.requests
        self._budget = MOST_REQUESTS if memory.recall("proof") else MOST_REQUESTS_AT_FIRST
        self._pace = Pace.recall(memory)
        self._light = self._pace.light
        self._now: Timestamp = 0
        self._answers = Answers()
        self._failure: Failure | None = None
        self._halt: Failure | None = None  # why nothing more is asked
        self._learned: dict[str, dict[str, Any]] = {}  # for the memory, unless the check proves false
        self._unknown: set[str] = set()
        self._absent: set[str] = set()
        self._problems = [_LIGHTENED] if self._light else []

    @property
    def _requests(self) -> int:
        return self._client.requests - self._first_request

    def run(self, table_questions: Sequence[TableQuestion]) -> Snapshot:
        try:
            self._now = proofs.prove(self._client, self._memory, self._clock)
            self._read_events()
        except ReadError as error:
            self._halt = error.failure
            answered = self._requests and error.failure.kind != "network"
            time = (self._client.instance_time if answered else None) or self._clock()
            snapshot = failed_snapshot(self._now or time, self._settings.window, error.failure)
        else:
            snapshot = classify_claims(self._complete(table_questions))
            for key, value in self._learned.items():
                if value != self._memory.recall(key):
                    self._memory.remember(key, value)
        self._set_pace()
        return replace(snapshot, requests=self._requests)

    def _read_events(self) -> None:
        """Raises if the instance turns out not to honour a filter, since then no answer can be trusted."""
        client, answers, now = self._client, self._answers, self._now
        window = questions.Window.ending(now, self._settings.window)
        answers.backlog = self._required(self._read_backlog)
        if answers.backlog is not None:
            answers.since = self._required(partial(waits.waiting_since, client, answers.backlog, now))
        answers.ended = self._required(partial(self._read_ended, window))
        if answers.backlog is not None and answers.since is not None:
            answers.since = self._carry_waits(answers.since, answers.backlog)
        if not self._light:
            answers.created = self._required(partial(questions.created, client, window))
            self._read_lateness(window)
        self._doubt_empty_answers()
        if any(STARTED in group.by and PROCESS_ON in group.least for group in answers.starts or []):
            proofs.want_witness_with(self._memory, (STARTED, PROCESS_ON))

    def _carry_waits(
        self, since: dict[Key, Timestamp], backlog: list[EventGroup]
    ) -> dict[Key, Timestamp] | None:
        def transferred_since(time: Timestamp) -> list[EventGroup] | None:
            return self._required(partial(questions.transferred, self._client, self._now, time))

        carried = rotation.carry_waits(
            since, backlog, self._answers.ended, self._now, self._memory.recall("waits"), transferred_since
        )
        if carried is None:
            return None
        since, self._learned["waits"] = carried
        return since

    def _read_backlog(self) -> list[EventGroup]:
        if self._pace.by_day(self._now):
            return questions.unfinished_by_day(self._client, self._now)
        try:
            backlog = questions.unfinished(self._client, self._now)
        except ReadError as error:
            if error.failure.kind == "cancelled":
                self._pace = self._pace.after_backlog(self._now, cancelled=True)
            raise
        self._pace = self._pace.after_backlog(self._now, cancelled=False)
        return backlog

    def _read_ended(self, window: questions.Window) -> list[EventGroup]:
        usual = min(self._now - round(self._settings.lookback), window.first)
        last = OldBacklog.recalled(self._memory.recall("old backlog"))
        soon_too_old = usual + 2 * self._settings.interval
        backlog = self._answers.backlog
        old = last if backlog is None else last.followed_by(backlog, soon_too_old)
        try:
            ended = questions.ended(self._client, window, old.widen(usual, last))
        except ReadError as error:
            if error.failure.kind == "cancelled":  # do not scan as far again unless old events move
                self._learned["old backlog"] = asdict(old.after([], soon_too_old))
            raise
        self._learned["old backlog"] = asdict(old.after(ended, soon_too_old))
        return ended

    def _read_lateness(self, window: questions.Window) -> None:
        answers, finished = self._answers, self._answers.finished
        if not finished:
            if answers.ended is not None:
                answers.starts, answers.late = [], Counter()
            return
        answers.starts = self._required(partial(questions.starts, self._client, window, finished))
        if answers.starts is None:
            return
        if lateness.any_late(answers.starts, self._settings.late_after):
            query = questions.finished_query(window, finished)
            count = partial(
                lateness.count_late, self._client, query, answers.starts, self._settings.late_after
            )
            answers.late = self._required(count)
        else:
            answers.late = Counter()

    def _doubt_empty_answers(self) -> None:
        """Rows prove that the account saw them. No rows are believed only between two proofs."""
        doubted = self._answers.empty(self._settings.late_after)
        if doubted and not self._halt:
            again = self._required(partial(proofs.prove_again, self._client, self._memory))
            for name in () if again else doubted:
                setattr(self._answers, name, None)

    def _required(self, read: Callable[[], T]) -> T | None:
        if self._halt:
            return None
        try:
            return read()
        except ReadError as error:
            if error.failure.kind == "unproven":
                raise
            self._failure = self._failure or error.failure
            self._halt = error.failure if error.failure.kind in _HALTING else None
            return None

    def _complete(self, table_questions: Sequence[TableQuestion]) -> Snapshot:
        events = tally(self._answers, self._now)
        behind = {queue for queue, names in events.items() if any(map(_is_behind, names.values()))}
        facts, nodes = self._read_jobs(set(events), behind)
        troubled = behind or any(each.jobs_failing or each.jobs_missing for each in facts.values())
        upgrading = bool(troubled) and self._read_upgrading()
        for queue, delay in lateness.worst_delays(self._answers.starts or []).items():
            facts[queue] = replace(facts.get(queue, QueueFacts()), max_delay=delay)
        spelt = self._learned["spellings"] = spell_queues(
            self._answers.groups, facts, self._memory.recall("spellings")
        )
        table_answers = self._read_tables(table_questions)
        return Snapshot(
            time=self._now,
            window=self._settings.window,
            events={spelt.get(queue, queue): names for queue, names in events.items()},
            facts={spelt.get(queue, queue): each for queue, each in facts.items()},
            nodes=nodes,
            upgrading=upgrading,
            tables=table_answers,
            unknown=frozenset(self._answers.unknown | self._unknown),
            absent=frozenset(self._absent - self._unknown),
            failure=self._failure,
            problems=tuple(self._problems),
        )

    def _read_jobs(self, queues: set[str], behind: set[str]) -> tuple[dict[str, QueueFacts], int]:
        client = self._client
        if self._light and self._requests + 3 > MOST_REQUESTS:
            self._unknown.update((*_JOB_MEASURES, "nodes"))
            self._problems.append("Jobs and nodes were left out too.")
            return {}, 0
        last = self._memory.recall("jobs")
        last_short = last.get("short", {})
        read_jobs = partial(optional.read_jobs, client, last.get("known by script", 0))
        jobs = self._optional(optional.JOBS, read_jobs, *_JOB_MEASURES)
        nodes = self._optional(optional.NODES, partial(optional.count_nodes, client), "nodes")
        if jobs is None:
            return {}, nodes or 0
        in_use = any(job.of_framework for job in jobs) or "registry" in last_short.values()
        read_registry = partial(optional.read_registry, client, in_use=in_use)
        registry = self._optional(optional.REGISTRY, read_registry, "jobs_missing")
        self._absent.discard("jobs_missing")  # each queue's facts say so for themselves
        if "nodes" in self._unknown:
            self._unknown.add("jobs_missing")
        history = JobHistory(last, self._memory)
        facts, short = count_jobs(
            jobs,
            registry,
            nodes=nodes,
            queues=queues,
            behind=behind,
            last_short=last_short,
            now=self._now,
            history=history,
        )
        if "jobs_missing" not in self._unknown:
            by_script = sum(job.known_by_script_alone for job in jobs)
            self._learned["jobs"] = {"short": short, "known by script": by_script, **history.stored()}
        return facts, nodes or 0

    def _read_upgrading(self) -> bool:
        """It only names a cause, so it is never the one request too many: the last answer then stands."""
        if self._requests == self._budget:
            seen_at = self._memory.recall("upgrade").get("at")
            return seen_at is not None and self._now - seen_at < _UPGRADE_BELIEVED
        running = self._optional(optional.UPGRADES, partial(optional.is_upgrading, self._client, self._now))
        if running is not None:
            self._learned["upgrade"] = {"at": self._now} if running else {}
        return bool(running)

    def _optional(self, table: str, read: Callable[[], T], *measures: str) -> T | None:
        """A table that the account lacks makes its measures absent. Refused twice, it is asked less often."""
        lacking = self._learned.setdefault("lacking", self._memory.recall("lacking"))
        pause = min(4 * self._settings.interval, 3600)
        if table not in lacking or not 0 < lacking[table]["until"] - self._clock() <= pause:
            if self._halt:
                self._unknown.update(measures)
                return None
            try:
                answer = read()
            except ReadError as error:
                if error.failure.kind not in _LACKING:
                    self._unknown.update(measures)
                    self._halt = error.failure if error.failure.kind in _HALTING else None
                    if measures or self._halt:  # rules go unjudged, which must not last in silence
                        self._failure = self._failure or error.failure
                    else:
                        self._problems.append(f"{table} could not be read this time. {error.failure}")
                    return None
                until = self._clock() + pause if table in lacking else 0
                lacking[table] = {"until": until, "why": str(error.failure)}
            else:
                lacking.pop(table, None)
                return answer
        self._absent.update(measures)
        self._problems.append(f"Without {table}, {optional.WITHOUT[table]}. {lacking[table]['why']}")
        return None

    def _read_tables(self, table_questions: Sequence[TableQuestion]) -> tuple[TableAnswer, ...]:
        if self._halt or self._light:
            return ()
        answers = tables.answer(self._client, self._memory, table_questions, self._now)
        # A rule's own query being cancelled is that rule's trouble; throttling is everyone's.
        self._halt = next((a.failure for a in answers if a.failure and a.failure.kind == "throttled"), None)
        empty = {each.question.table for each in answers if each.table_empty}
        self._problems += [str(tables.looks_empty(table)) for table in sorted(empty)]
        return answers

    def _set_pace(self) -> None:
        if self._halt and self._halt.kind in _STRAIN:
            self._pace = self._pace.after_strain()
        elif not self._halt:
            self._pace = self._pace.after_success()
        if self._pace != Pace.recall(self._memory):
            self._pace.remember(self._memory)


def _is_behind(tally: Tally) -> bool:
    return max(tally.oldest_wait, tally.oldest_claim) > waits.NOTICEABLE or tally.late > 0
