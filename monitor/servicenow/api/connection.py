"""The HTTP session with one instance: logging in, one request at a time, and what a failure means."""

import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from monitor.config.instance import Instance
from monitor.http.errors import HttpError
from monitor.http.session import MIB, Reply, Session
from monitor.model.message import message
from monitor.model.snapshot import Failure, FailureKind
from monitor.servicenow.api import replies
from monitor.servicenow.api.auth import Login
from monitor.servicenow.api.gate import Gate
from monitor.servicenow.api.replies import ReadError, Target
from monitor.util.clock import Clock, Seconds, Timestamp
from monitor.util.memory import Memory, MemoryKey

LARGEST_REPLY = 16 * MIB
SLOW: Seconds = 30  # half of what the platform allows a query

_URL_LIMITS = (8000, 4000, 2000, 1000)  # each a little under one that front ends commonly set
_URL_LIMIT_LASTS: Seconds = 7 * 86400


@dataclass(frozen=True)
class _UrlLimit:
    longest: int = _URL_LIMITS[0]
    at: Timestamp = 0  # when a longer URL was last refused


_URL_LIMIT = MemoryKey("url limit", _UrlLimit)


class Connection:
    """A logged-in session that threads can share."""

    def __init__(self, instance: Instance, clock: Clock, memory: Memory, deadline: Seconds) -> None:
        self.url = instance.url
        self.requests = 0  # those sent, with retries and token requests
        self.slow_replies = 0
        self.date: Timestamp | None = None  # the Date header of the latest reply
        self._clock = clock
        self._memory = memory
        self._deadline = deadline
        self._session = Session(
            instance.url,
            ca_file=instance.ca_file,
            cert_file=instance.cert_file,
            key_file=instance.key_file,
            proxy=instance.proxy.get_secret_value() if instance.proxy else None,
        )
        self._login = Login(instance, clock, self._post_form)
        self._gate = Gate(memory, clock, self._login.identity)
        self._latest: Reply | None = None
        self._lock = threading.Lock()

    @property
    def longest_url(self) -> int:
        limit = self._memory.recall(_URL_LIMIT)
        return limit.longest if abs(self._clock() - limit.at) < _URL_LIMIT_LASTS else _URL_LIMITS[0]

    def allow_login(self) -> None:
        self._gate.allow_login()

    def close(self) -> None:
        self._session.close()

    def ask(
        self,
        method: str,
        target: Target,
        params: Mapping[str, str],
        record: str = "",
        body: bytes | None = None,
    ) -> tuple[Any, Mapping[str, str]]:
        if not re.fullmatch(r"\w+", target.table, re.ASCII):
            text = message("%(table)s is not a table's name.", table=repr(target.table))
            raise ReadError.of("missing", text, message("Use the name, not the label."))
        path = f"/api/now/{'stats' if target.api == 'Aggregate' else 'table'}/{target.table}{record}"
        with self._lock:
            self._gate.begin()
            try:
                reply = self._send_logged_in(method, path, params, body)
                result = replies.result_of(reply, target, self._login.secrets)
            except ReadError as error:
                raise self._settle(error) from None
            finally:
                self._latest = None
            self._gate.accepted()
            return result, reply.headers

    def _settle(self, error: ReadError) -> ReadError:
        """Record what a failure means for later requests."""
        if error.failure.kind == "login":
            self._session.close()  # its cookie must not pass for a login
            return self._gate.refused(error)
        reply = self._latest
        if reply and reply.headers.get("x-is-logged-in") == "true":
            self._gate.accepted()
        else:
            self._gate.undecided()
        if error.status == 202:  # the session's own queue is full
            self._session.close()
        if reply and (wait := reply.retry_after(self._clock())):
            return self._gate.pause(error, wait)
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
        self._latest, began = None, self._clock()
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
            was_sent = error.kind not in ("setup", "connect", "tls")
            kind: FailureKind = "bad_reply" if error.kind == "body" else "network"
            failure = Failure(kind, error.text, error.mend, costly=was_sent)
            raise ReadError(failure, cut_off=True) from None
        self.slow_replies += self._clock() - began >= SLOW
        self._note_url_limit(len(f"{self.url}{path}?{urlencode(params, errors='replace')}"), self._latest)
        self.date = self._latest.date
        return self._latest

    def _note_url_limit(self, length: int, reply: Reply) -> None:
        """Remembers that a URL was too long. A front end may say so with any 4xx, but not in JSON."""
        may_be_length = reply.status in (400, 403, 404, 413, 431) and length > _URL_LIMITS[2]
        if reply.status == 414 or (may_be_length and not replies.parse(reply)):
            longest = next((limit for limit in _URL_LIMITS if limit < length), _URL_LIMITS[-1])
            self._memory.remember(_URL_LIMIT, _UrlLimit(min(longest, self.longest_url), self._clock()))
