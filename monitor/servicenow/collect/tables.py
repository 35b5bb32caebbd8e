"""Answers the questions of table rules."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from monitor.model.message import duration, message
from monitor.model.snapshot import Failure, TableAnswer, TableGroup, TableQuestion
from monitor.queries.grammar import parse_time
from monitor.queries.lint import flaws
from monitor.queries.native_alerts import INTERVAL_END, STATISTICS
from monitor.queries.query import bounded, literal
from monitor.servicenow.api.client import Client, Group, ReadError
from monitor.servicenow.api.replies import UNREACHABLE, range_acl
from monitor.servicenow.api.results import Aggregate, Function, number_in
from monitor.servicenow.verify.probes import open_mend, prove, prove_none_hidden
from monitor.util import grouped
from monitor.util.clock import Backoff, Seconds, Timestamp
from monitor.util.memory import Memory, MemoryKey

_PROOF_LASTS: Seconds = 3600
_STATISTICS_LAST: Seconds = 3600  # for a rule that sets no period on them itself
_NEXT_TRY = Backoff(first=1, longest=8)  # in checks, after each cancellation in a row
_FUNCTIONS: tuple[Function, ...] = ("min", "max", "avg", "sum")


@dataclass(frozen=True)
class _Proof:
    at: Timestamp
    rows: bool  # whether any matched


@dataclass(frozen=True)
class _Rest:
    """For how long to leave out a question that the instance keeps cancelling."""

    times: int
    checks: int  # that are still to leave it out
    failure: Failure


@dataclass(frozen=True)
class _Asked:
    """What earlier checks found, by a hash of the question."""

    proofs: dict[str, _Proof] = field(default_factory=dict)
    rests: dict[str, _Rest] = field(default_factory=dict)


_ASKED = MemoryKey("tables", _Asked)


def answer(
    client: Client, memory: Memory, questions: Iterable[TableQuestion], now: Timestamp
) -> tuple[TableAnswer, ...]:
    """Answers each distinct question, as of `now` on the instance's clock. Never raises `ReadError`.

    Once the instance is in trouble, the remaining questions get that failure without being asked.
    """
    alike = grouped(
        dict.fromkeys(questions), lambda each: replace(each, query=bounded(each.query), figures=())
    )
    if not alike:
        return ()
    asker = _Asker(client, memory.recall(_ASKED), now)
    answers = [each for same in alike.values() for each in asker.answer(same)]
    memory.remember(_ASKED, _Asked(asker.proofs, asker.rests))
    return tuple(answers)


def looks_empty(table: str) -> Failure:
    text = message(
        "The account sees no rows at all in %(table)s, so rules on it count 0: it is empty, or hidden.",
        table=table,
    )
    return Failure("unproven", text, open_mend(table))


class _Asker:
    def __init__(self, client: Client, earlier: _Asked, now: Timestamp) -> None:
        self._client = client
        self._now = now
        self._trouble: Failure | None = None
        self._cancellations = 0
        self._fresh: dict[tuple[str, Seconds], bool] = {}
        self._earlier_rests = earlier.rests
        self.rests: dict[str, _Rest] = {}
        self.proofs = {key: each for key, each in earlier.proofs.items() if abs(now - each.at) < _PROOF_LASTS}

    def answer(self, same: Sequence[TableQuestion]) -> list[TableAnswer]:
        """Answers, with one request, questions that differ only in their figures."""
        merged = replace(same[0], figures=tuple(sorted({figure for each in same for figure in each.figures})))
        try:
            groups, table_empty = self._ask_sparingly(merged)
        except ReadError as error:
            if len(same) > 1 and error.failure.kind in ("missing", "forbidden"):
                # One rule's misspelt figure must not break the others.
                return [each for question in same for each in self.answer([question])]
            return [TableAnswer(question, failure=error.failure) for question in same]
        if table_empty:
            return [TableAnswer(question, table_empty=True) for question in same]
        return [_worked_out(question, groups, self._now) for question in same]

    def _ask_sparingly(self, question: TableQuestion) -> tuple[list[Group], bool]:
        key = hashlib.sha256(repr(question).encode()).hexdigest()[:16]
        rest = self._earlier_rests.get(key)
        if rest and (rest.checks or self._trouble):
            self.rests[key] = replace(rest, checks=max(rest.checks - 1, 0))
            raise ReadError(rest.failure)
        if self._trouble:
            raise ReadError(self._trouble)
        try:
            return self._ask(question, key)
        except ReadError as error:
            failure = error.failure
            if failure.kind == "cancelled":
                self._cancellations += 1
                mend = message("Narrow the rule's query, or give it a shorter within.")
                failure = replace(failure, mend=mend)
                times = rest.times + 1 if rest else 1
                self.rests[key] = _Rest(times, int(_NEXT_TRY.after(times)) - 1, failure)
            # One cancellation may be that rule's fault. A second points to the instance.
            if failure.kind in UNREACHABLE or self._cancellations > 1:
                self._trouble = error.failure
            raise ReadError(failure) from None

    def _ask(self, question: TableQuestion, key: str) -> tuple[list[Group], bool]:
        """Returns the groups, and whether the whole table looks empty."""
        if found := flaws(question.query):
            text = message("The query cannot be used: %(cause)s.", cause=found[0].cause)
            raise ReadError.of("unproven", text, found[0].mend)
        if question.table in STATISTICS:
            self._require_fresh(question)
        since = None if question.within is None else (self._now - question.within) // 1
        query = bounded(question.query, "" if since is None else f"{question.time_field}>={literal(since)}")
        wanted = _aggregates(question)
        used = [*question.by, *(name for _, name in wanted)]

        earlier = self.proofs.pop(key, None)  # put back only if all goes well
        proven = earlier is not None or prove(self._client, question.table, query, used, self._now)
        groups = self._client.stats(question.table, query, question.by, wanted)
        at = earlier.at if earlier else self._now
        # Rows that appear or vanish fire or resolve an alert, and a new ACL would look just the same.
        if (earlier.rows != bool(groups)) if earlier else (groups and not proven):
            proven, at = prove(self._client, question.table, query, used, self._now), self._now
        if since is not None:
            _require_within(question, groups, since)
        if not groups and (earlier is None or earlier.rows):
            prove_none_hidden(self._client, question.table, query, 0)
        if proven:
            self.proofs[key] = _Proof(at, bool(groups))
        return groups, not (groups or proven)

    def _require_fresh(self, question: TableQuestion) -> None:
        """Raises if the platform has stopped writing statistics, since no match would then look healthy."""
        period = (question.time_field == INTERVAL_END and question.within) or _STATISTICS_LAST
        table, since = question.table, (self._now - period) // 1
        if (table, period) not in self._fresh:
            query = f"{INTERVAL_END}>={literal(since)}"
            groups = self._client.stats(table, query, wanted=[("max", INTERVAL_END)])
            self._fresh[table, period] = any((g.time("max", INTERVAL_END) or 0) >= since for g in groups)
        if not self._fresh[table, period]:
            text = message(
                "The statistics in %(table)s are not updating: no interval ended in the last %(duration)s.",
                table=table,
                duration=duration(period),
            )
            mend = message(
                "Check that the instance still collects them and that the account may read them and "
                "compare %(interval_end)s. If their interval is longer than that, widen the rule's within.",
                interval_end=INTERVAL_END,
            )
            raise ReadError.of("unproven", text, mend)


def _aggregates(question: TableQuestion) -> list[Aggregate]:
    wanted: list[Aggregate] = []
    for function in _FUNCTIONS:
        wanted += [(function, each[4:-1]) for each in question.figures if each.startswith(f"{function}(")]
    if "oldest" in question.figures or question.within is not None:
        wanted.append(("min", question.time_field))
    return list(dict.fromkeys(wanted))


def _require_within(question: TableQuestion, groups: Sequence[Group], since: Timestamp) -> None:
    times = [group.time("min", question.time_field) for group in groups]
    if any(time is None or time < since for time in times):
        name = f"{question.table}.{question.time_field}"
        text = message("The instance counted rows outside the period set on %(name)s.", name=name)
        raise ReadError.of("unproven", text, range_acl(question.table))


def _worked_out(question: TableQuestion, groups: Sequence[Group], now: Timestamp) -> TableAnswer:
    by_values = grouped(groups, lambda group: tuple(group.by[name] for name in question.by))
    try:
        worked_out = tuple(
            TableGroup(values, {figure: _figure(figure, question, parts, now) for figure in question.figures})
            for values, parts in sorted(by_values.items())
        )
    except ReadError as error:
        mend = message(
            "min, max, avg and sum need a field of numbers, and oldest a time_field of dates and times."
        )
        return TableAnswer(question, failure=replace(error.failure, mend=mend))
    return TableAnswer(question, worked_out)


def _figure(figure: str, question: TableQuestion, parts: Sequence[Group], now: Timestamp) -> float | None:
    """Computes a figure. A group has two `parts` if a `by` field is NULL in some rows and blank in others."""
    if figure == "count":
        return sum(part.count for part in parts)
    if figure == "oldest":
        times = [time for part in parts if (time := part.time("min", question.time_field)) is not None]
        return max(now - min(times), 0) if times else None
    function = next(function for function in _FUNCTIONS if figure.startswith(function))
    texts = [(part.aggregates.get((function, figure[4:-1]), ""), part.count) for part in parts]
    values = [(value, count) for text, count in texts if (value := _amount(text, figure)) is not None]
    if not values:
        return None
    if function == "avg" and len(values) > 1:
        return sum(value * count for value, count in values) / sum(count for _, count in values)
    numbers = [value for value, _ in values]
    return min(numbers) if function == "min" else max(numbers) if function == "max" else sum(numbers)


def _amount(text: str, figure: str) -> float | None:
    """Parses a number, or a duration, which the platform stores as a time after 1970-01-01."""
    try:
        return parse_time(text)
    except ValueError:
        return number_in(text, figure)
