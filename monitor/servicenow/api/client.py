"""Requests to one instance. A call gives a whole, well-formed answer or raises `ReadError`."""

import json
import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlencode

from monitor.config.instance import Instance
from monitor.http import MIB, HttpError, Reply, Session
from monitor.queries.query import fields_of, secret_columns
from monitor.servicenow.api import replies, results
from monitor.servicenow.api.auth import Login
from monitor.servicenow.api.backoff import Backoff
from monitor.servicenow.api.errors import ReadError
from monitor.servicenow.api.memory import Memory
from monitor.servicenow.api.replies import Target
from monitor.servicenow.api.results import Aggregate, Function, Group, Page, Row
from monitor.util.clock import Clock, Seconds, Timestamp

__all__ = ["Client", "Group", "Page", "ReadError", "Row"]

DEADLINE: Seconds = 70  # the platform cancels a query at 60 s, and its reply says more than a time-out would
LARGEST_REPLY = 16 * MIB
_RAW_VALUES = {"sysparm_display_value": "false", "sysparm_exclude_reference_link": "true"}


class Client:
    """Safe to share between threads: it keeps one request in flight, on one session of the instance."""

    def __init__(
        self, instance: Instance, clock: Clock, memory: Memory, *, deadline: Seconds = DEADLINE
    ) -> None:
        self.url = instance.url
        self.requests = 0  # those sent, with retries and token requests
        self.instance_time: Timestamp | None = None  # the Date of the latest reply
        self._clock = clock
        self._deadline = deadline
        self._session = Session(
            instance.url,
            ca_file=instance.ca_file,
            cert_file=instance.cert_file,
            key_file=instance.key_file,
            proxy=instance.proxy.get_secret_value() if instance.proxy else None,
        )
        self._login = Login(instance, clock, self._post_form)
        self._backoff = Backoff(memory, clock, self._login.identity)
        self._latest: Reply | None = None
        self._lock = threading.Lock()

    def stats(
        self,
        table: str,
        query: str,
        *,
        group_by: Sequence[str] = (),
        min_fields: Sequence[str] = (),
        max_fields: Sequence[str] = (),
        avg_fields: Sequence[str] = (),
        sum_fields: Sequence[str] = (),
    ) -> list[Group]:
        """The groups that have rows: without `group_by`, one or none."""
        asked: dict[Function, Sequence[str]]
        asked = {"min": min_fields, "max": max_fields, "avg": avg_fields, "sum": sum_fields}
        wanted = [(function, name) for function, names in asked.items() for name in names]
        _refuse_secrets(table, [*group_by, *(name for _, name in wanted)])
        lists = {"group_by": group_by} | {f"{function}_fields": names for function, names in asked.items()}
        params = {"sysparm_query": query, "sysparm_count": "true", "sysparm_display_value": "false"}
        params |= {f"sysparm_{key}": ",".join(names) for key, names in lists.items() if names}
        used = dict.fromkeys([*fields_of(query), *group_by, *(name for _, name in wanted)])
        result, _ = self._ask("GET", Target("Aggregate", table, fields=tuple(used)), params)
        groups = results.read_groups(result, table, group_by, wanted)
        if groups:
            self._confirm_empty(
                table, query, [a for a in wanted if all(a not in g.aggregates for g in groups)]
            )
        return groups

    def count(self, table: str, query: str) -> int:
        return sum(group.count for group in self.stats(table, query))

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
            "sysparm_query": query,
            "sysparm_fields": ",".join(fields),
            "sysparm_limit": str(limit),
            "sysparm_offset": str(offset),
            "sysparm_no_count": str(not count).lower(),
            "sysparm_suppress_pagination_header": "true",
        }
        result, headers = self._ask("GET", Target("Table", table, fields=fields_of(query)), params)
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
        self._backoff.allow_login()

    def close(self) -> None:
        self._session.close()

    def _confirm_empty(self, table: str, query: str, absent: Sequence[Aggregate]) -> None:
        """An aggregate is left out both when no row has a value and when there is no such field."""
        if not absent:
            return
        names = list(dict.fromkeys(name for _, name in absent))
        for row in self.rows(table, query, fields=["sys_id", *names], limit=1, count=False).rows:
            for function, name in absent:
                if name not in row:
                    raise results.no_such_field(table, name)
                if row[name]:
                    raise ReadError.of("bad_reply", f"The instance left {function}({name}) of {table} out.")

    def _write(self, method: str, table: str, record: str, fields: Mapping[str, object]) -> Row:
        body = json.dumps(dict(fields)).encode()
        result, _ = self._ask(method, Target("Table", table, writing=True), _RAW_VALUES, record, body)
        row = results.read_row(result, table)
        if not row.get("sys_id"):
            mend = f"Grant the account's role a read ACL on {table}."
            raise ReadError.of(
                "bad_reply", f"The instance did not show the {table} record that it wrote.", mend
            )
        return row

    def _ask(
        self,
        method: str,
        target: Target,
        params: Mapping[str, str],
        record: str = "",
        body: bytes | None = None,
    ) -> tuple[Any, Mapping[str, str]]:
        if not re.fullmatch(r"\w+", target.table, re.ASCII):
            raise ReadError.of(
                "missing", f"{target.table!r} is not a table's name.", "Use the name, not the label."
            )
        path = f"/api/now/{'stats' if target.api == 'Aggregate' else 'table'}/{target.table}{record}"
        with self._lock:
            self._backoff.begin()
            try:
                reply = self._send_logged_in(method, path, params, body)
                result = replies.result_of(reply, target, self._login.secrets)
            except ReadError as error:
                raise self._settle(error) from None
            finally:
                self._latest = None
            self._backoff.accepted()
            return result, reply.headers

    def _settle(self, error: ReadError) -> ReadError:
        """Record what a failure means for later requests."""
        if error.failure.kind == "login":
            self._session.close()  # its cookie must not pass for a login
            return self._backoff.refused(error)
        reply = self._latest
        if reply and reply.headers.get("x-is-logged-in") == "true":
            self._backoff.accepted()
        else:
            self._backoff.undecided()
        if error.status == 202:  # the session's own queue is full
            self._session.close()
        if reply and (wait := reply.retry_after(self._clock())):
            return self._backoff.pause(error, wait)
        return error

    def _send_logged_in(self, method: str, path: str, params: Mapping[str, str], body: bytes | None) -> Reply:
        def send() -> Reply:
            headers = self._login.headers() | ({"Content-Type": "application/json"} if body else {})
            return self._send(method, path, params, headers, body, repeatable=method == "GET")

        reply = send()
        if reply.status == 401 and self._login.drop_token():  # nothing ran, so even a write can be repeated
            reply = send()
        if reply.status == 401:
            raise self._login.refusal(reply)
        return reply

    def _post_form(self, form: dict[str, str]) -> Reply:
        headers = {"Content-Type": "application/x-www-form-urlencoded"}
        body = urlencode(form, errors="surrogateescape").encode()
        return self._send("POST", "/oauth_token.do", {}, headers, body, repeatable="password" not in form)

    def _send(
        self,
        method: str,
        path: str,
        params: Mapping[str, str],
        headers: dict[str, str],
        body: bytes | None,
        *,
        repeatable: bool,
    ) -> Reply:
        self.requests += 1
        self._latest = None
        try:
            self._latest = self._session.request(
                method,
                self.url + path,
                params=params,
                headers=headers | {"Accept": "application/json"},
                body=body,
                deadline=self._deadline,
                limit=LARGEST_REPLY,
            )
        except HttpError as error:
            if error.kind == "stale" and repeatable:
                return self._send(method, path, params, headers, body, repeatable=False)
            raise ReadError.of(
                "bad_reply" if error.kind == "body" else "network", error.text, error.mend
            ) from None
        self.instance_time = self._latest.date
        return self._latest


def _refuse_secrets(table: str, fields: Sequence[str]) -> None:
    if secret := secret_columns(table, fields):
        text = f"{table}.{secret[0]} can hold secrets or personal data, so it is never fetched."
        raise ReadError.of("forbidden", text, "Use it in the filter only.")
