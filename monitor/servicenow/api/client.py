"""Requests to one instance. A call gives a whole, well-formed answer or raises `ReadError`."""

import json
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import takewhile
from typing import TypeVar
from urllib.parse import quote

from monitor.config.instance import Instance
from monitor.model.message import message
from monitor.queries.grammar import encoded_length
from monitor.queries.query import fields_of, secret_columns
from monitor.servicenow.api import results
from monitor.servicenow.api.connection import Connection
from monitor.servicenow.api.events import TABLE
from monitor.servicenow.api.profile import Profile
from monitor.servicenow.api.replies import ReadError, Target, table_acl
from monitor.servicenow.api.results import Aggregate, Group, Page, Row
from monitor.util.clock import Clock, Seconds, Timestamp
from monitor.util.memory import Memory

__all__ = ["Client", "Group", "Page", "ReadError", "Row"]

T = TypeVar("T")
Answer = TypeVar("Answer")

DEADLINE: Seconds = 70  # the platform cancels a query at 60 s, and its reply says more than a time-out would
MOST_ROWS = 10_000  # in one reply: the platform's own default
_FIRST_ROWS = 100
_BESIDE_QUERY = 400  # the most that a path and the other parameters add to a URL
_RAW_VALUES = {"sysparm_display_value": "false", "sysparm_exclude_reference_link": "true"}


class Client:
    """A REST client that threads can share. Its times are in UTC, once `profile` is known."""

    def __init__(
        self, instance: Instance, clock: Clock, memory: Memory | None = None, *, deadline: Seconds = DEADLINE
    ) -> None:
        self.url = instance.url
        self.profile = Profile()
        self._clock = clock
        self._connection = Connection(instance, clock, memory or Memory(), deadline)

    @property
    def requests(self) -> int:
        return self._connection.requests

    @property
    def slow_replies(self) -> int:
        return self._connection.slow_replies

    @property
    def instance_time(self) -> Timestamp | None:
        """The instance's time at its latest reply."""
        return self._clock() // 1 if self.profile.own_clock else self._connection.date

    def using(self, profile: Profile) -> "Client":
        """A client on the same connection, to try a profile on while other threads keep theirs."""
        other = copy(self)
        other.profile = profile
        return other

    def stats(
        self, table: str, query: str, by: Sequence[str] = (), wanted: Sequence[Aggregate] = ()
    ) -> list[Group]:
        """Returns the groups that have rows: without `by`, one or none.

        Where the Aggregate API is refused or not trusted, it uses the Table API: for a plain count of any
        size, or for anything else on up to `MOST_ROWS` rows.
        """
        if table == TABLE and self.profile.without_aggregates:
            return self._stats_from_rows(table, query, by, wanted)
        try:
            return self.aggregate(table, query, by, wanted)
        except ReadError as error:
            if error.status not in (400, 403) or not error.is_refusal:
                raise
            try:
                return self._stats_from_rows(table, query, by, wanted)
            except ReadError as second:
                raise (error if second.is_refusal else second) from None

    def aggregate(
        self, table: str, query: str, by: Sequence[str], wanted: Sequence[Aggregate]
    ) -> list[Group]:
        """`stats` from the Aggregate API alone."""
        _refuse_secrets(table, [*by, *(name for _, name in wanted)])
        profile = self.profile
        lists = {"group_by": list(by)}
        for function, name in wanted:
            lists.setdefault(f"{function}_fields", []).append(name)
        params = {"sysparm_query": profile.local_query(query), "sysparm_count": "true"}
        params |= {"sysparm_display_value": "false"}
        params |= {f"sysparm_{key}": ",".join(names) for key, names in lists.items() if names}
        used = dict.fromkeys([*fields_of(query), *by, *(name for _, name in wanted)])
        result, _ = self._connection.ask("GET", Target("Aggregate", table, fields=tuple(used)), params)
        groups = results.read_groups(result, table, by, wanted)
        if groups:
            absent = [each for each in wanted if all(each not in group.aggregates for group in groups)]
            self._confirm_empty(table, query, absent)
        now = self.instance_time or self._clock()

        def in_utc(group: Group) -> Group:
            texts = group.aggregates.items()
            times = {key: profile.utc_aggregate(results.plain_time(text), now) for key, text in texts}
            return replace(group, aggregates=times)

        return list(map(in_utc, groups))

    def count(self, table: str, query: str) -> int:
        return sum(group.count for group in self.stats(table, query))

    def in_batches(
        self, items: Sequence[T], query_of: Callable[[Sequence[T]], str], ask: Callable[[Sequence[T]], Answer]
    ) -> list[Answer]:
        """Asks about as many items at a time as fit in a URL, and about fewer if that is refused."""
        answers = []
        while items:
            longest = self._connection.longest_url
            lengths = (encoded_length(query_of(items[:size])) for size in range(2, len(items) + 1))
            room = longest - len(self.url) - _BESIDE_QUERY
            size = 1 + sum(1 for _ in takewhile(room.__ge__, lengths))
            try:
                answers.append(ask(items[:size]))
            except ReadError:
                if size == 1 or self._connection.longest_url == longest:
                    raise
            else:
                items = items[size:]
        return answers

    def rows(
        self,
        table: str,
        query: str,
        *,
        fields: Sequence[str],
        limit: int,
        offset: int = 0,
        count: bool = True,
    ) -> Page:
        """One page. With `count` off, the instance is spared counting all that match."""
        if not fields or limit < 1:
            raise ValueError("name the fields and a limit: the platform's default is every column")
        _refuse_secrets(table, fields)
        params = _RAW_VALUES | {
            "sysparm_query": self.profile.local_query(query),
            "sysparm_fields": ",".join(fields),
            "sysparm_limit": str(limit),
            "sysparm_offset": str(offset),
            "sysparm_no_count": str(not count).lower(),
            "sysparm_suppress_pagination_header": "true",
        }
        result, headers = self._connection.ask("GET", Target("Table", table, fields=fields_of(query)), params)
        total = results.count_in(headers.get("x-total-count")) if count else None
        return Page(results.read_rows(result, table, limit), total)

    def create(self, table: str, fields: Mapping[str, object]) -> Row:
        """The new record. After a `network` or `bad_reply` failure it may exist all the same."""
        return self._write("POST", table, "", fields)

    def update(self, table: str, sys_id: str, fields: Mapping[str, object]) -> Row:
        """The record as it now is: the platform ignores a field that it may not write."""
        return self._write("PATCH", table, f"/{quote(sys_id, safe='')}", fields)

    def allow_login(self) -> None:
        """Let the next request try a refused login, without waiting out its back-off."""
        self._connection.allow_login()

    def close(self) -> None:
        self._connection.close()

    def _stats_from_rows(
        self, table: str, query: str, by: Sequence[str], wanted: Sequence[Aggregate]
    ) -> list[Group]:
        """Aggregates rows from the Table API. It counts them first, so that too many are not fetched."""
        fields = list(dict.fromkeys(["sys_id", *by, *(name for _, name in wanted)]))
        page = self.rows(table, query, fields=fields, limit=_FIRST_ROWS if by or wanted else 1)
        if page.total is None:
            raise results.uncounted(table)
        if not (by or wanted):
            return [Group({}, page.total)] if page.total else []
        if page.total > MOST_ROWS:
            text = message(
                "Without the Aggregate API, %(total)s rows of %(table)s are too many to sum up.",
                total=page.total,
                table=table,
            )
            mend = message("Ask about at most %(most_rows)s, or allow that API.", most_rows=MOST_ROWS)
            raise ReadError.of("forbidden", text, mend)
        if page.total > _FIRST_ROWS:
            page = self.rows(table, query, fields=fields, limit=MOST_ROWS)
        if len(page.rows) < 0.95 * (page.total or 0):  # a few may have changed between the count and the read
            raise results.hidden_rows(table)
        results.require_fields(table, page.rows, fields)
        return results.group_rows(page.rows, by, wanted)

    def _confirm_empty(self, table: str, query: str, absent: Sequence[Aggregate]) -> None:
        """Raises unless missing aggregates have no values: an unknown field is left out in the same way."""
        if not absent:
            return
        names = list(dict.fromkeys(name for _, name in absent))
        for row in self.rows(table, query, fields=["sys_id", *names], limit=1, count=False).rows:
            for function, name in absent:
                if name not in row:
                    raise results.no_such_field(table, name)
                if row[name]:
                    text = message(
                        "The instance left %(function)s(%(name)s) of %(table)s out.",
                        function=function,
                        name=name,
                        table=table,
                    )
                    raise ReadError.of("bad_reply", text)

    def _write(self, method: str, table: str, record: str, fields: Mapping[str, object]) -> Row:
        body = json.dumps(dict(fields)).encode()
        target = Target("Table", table, writing=True)
        result, _ = self._connection.ask(method, target, _RAW_VALUES, record, body)
        row = results.read_row(result, table)
        if not row.get("sys_id"):
            mend = table_acl(table)
            text = message("The instance did not show the %(table)s record that it wrote.", table=table)
            raise ReadError.of("bad_reply", text, mend)
        return row


def _refuse_secrets(table: str, fields: Sequence[str]) -> None:
    if secret := secret_columns(table, fields):
        text = message(
            "%(table)s.%(field)s can hold secrets or personal data, so it is never fetched.",
            table=table,
            field=secret[0],
        )
        raise ReadError.of("forbidden", text, message("Use it in the filter only."))
