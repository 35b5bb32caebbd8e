"""When not to ask: after a refused login, so as not to lock the account, and during a Retry-After.

Five failed logins in a row lock an account, on some instances for good. So an attempt with credentials that
this process has not seen work is written down before it is made, and struck out when its outcome is known.
"""

import hashlib
import json
import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from monitor.model.message import joined, message, timestamp
from monitor.model.snapshot import Failure
from monitor.servicenow.api.auth import Identity
from monitor.servicenow.api.errors import ReadError
from monitor.servicenow.api.memory import Memory, ProcessMemory
from monitor.util.backoff import Backoff
from monitor.util.clock import Clock, Seconds, Timestamp

# With a check every 15 minutes, the four attempts that cannot lock an account come at 0, 15m, 2h and 8h.
_PASSWORD_ATTEMPTS = 4
_PASSWORD_REFUSED = Backoff(first=300, longest=5.9 * 3600, factor=20)
_KEY_REFUSED = Backoff(first=60, longest=900, factor=5)
_UNANSWERED_ATTEMPTS = 3  # of a process that dies each time
_LOCK_OUT: Seconds = 16 * 60  # the usual period is 15 minutes

LONGEST_PAUSE: Seconds = 3600  # rate limits are hourly
_CLOCK_SLACK: Seconds = 300
_HASH_ROUNDS = 30_000
_SECRETS_KEPT = 8
_KEY = "client"
_COUNTS = message("Each failed login counts towards locking the account.")
_RESUME = message(
    "To resume at once, send it SIGHUP (systemctl reload sysevent-monitor), or give it a new secret."
)
_CRASHED = Failure(
    "login", message("The monitor stopped several times while logging in, so the password may be wrong.")
)


class Gate:
    """Allows or holds back each request. Other clients and replicas share its state, through the memory."""

    def __init__(self, memory: Memory, clock: Clock, identity: Identity) -> None:
        self._memory = memory
        self._clock = clock
        self._identity = identity
        self._proven = False
        self._earlier: dict[str, Any] | None = None  # the login's record before the attempt in flight
        self._hashes: dict[str, str] = {}
        self._lock = threading.Lock()

    def begin(self) -> None:
        """Raise if no request may be made now. Otherwise `accepted`, `refused` or `undecided` must follow."""
        with self._state() as state:
            now = self._clock()
            pause = state.get("pause")
            if pause and (left := _left(pause["at"], pause["wait"], now)):
                raise ReadError(Failure.from_json(pause["failure"]), pause["status"], left)
            state.pop("pause", None)
            record = self._record(state)
            if self._proven and "failure" not in record:
                return
            if record and not record.get("allowed") and _left(record["at"], self._wait(record), now):
                raise self._held(record, now)
            self._proven, self._earlier = False, record
            self._write(state, record | {"attempts": record.get("attempts", 0) + 1, "allowed": False})

    def accepted(self) -> None:
        if self._proven:
            return
        with self._state() as state:
            # A login that works also resets the instance's count for the account's earlier secrets.
            logins = state.get("logins", {}).items()
            state["logins"] = {key: r for key, r in logins if r["account"] != self._identity.account}
        self._proven, self._earlier = True, None

    def refused(self, error: ReadError) -> ReadError:
        """The error to raise in its place, which says when the next attempt is."""
        with self._state() as state:
            attempts = self._record(state).get("attempts", 0) + (self._earlier is None)
            record = {
                "attempts": max(attempts, 1),
                "failure": error.failure.to_json(),
                "status": error.status,
            }
            record = self._write(state, record)
        self._proven, self._earlier = False, None
        return self._held(record, record["at"])

    def undecided(self) -> None:
        """The attempt met a network fault or a gateway. A refusal is a prompt 401, so this was not one."""
        earlier, self._earlier = self._earlier, None
        if earlier is None:
            return
        with self._state() as state:
            record = self._record(state)
            if record.get("attempts", 0) <= 1 and "failure" not in record:
                state.get("logins", {}).pop(self._fingerprint(state), None)
            elif record["attempts"] == earlier.get("attempts", 0) + 1 and earlier:
                state["logins"][self._fingerprint(state)] = earlier
            else:  # another client has made an attempt since
                record["attempts"] = max(record["attempts"] - 1, 1)

    def pause(self, error: ReadError, wait: Seconds) -> ReadError:
        """Honour a Retry-After. Gives the error to raise, now and until then."""
        now, wait = self._clock(), min(wait, LONGEST_PAUSE)
        text = message(
            "%(text)s It asked for no requests until %(time)s.",
            text=error.failure.text,
            time=timestamp(now + wait),
        )
        failure = replace(error.failure, kind="throttled", text=text)
        with self._state() as state:
            state["pause"] = {"at": now, "wait": wait, "failure": failure.to_json(), "status": error.status}
        return ReadError(failure, error.status, wait)

    def allow_login(self) -> None:
        with self._state() as state:
            if record := self._record(state):
                record["allowed"] = True

    @contextmanager
    def _state(self) -> Iterator[dict[str, Any]]:
        with self._lock:
            state = self._memory.recall(_KEY)
            before = json.dumps(state)
            yield state
            if json.dumps(state) != before:
                self._memory.remember(_KEY, state)

    def _record(self, state: dict[str, Any]) -> dict[str, Any]:
        """One for each secret, or replicas with an old and a new password would each see a change."""
        logins: dict[str, dict[str, Any]] = state.get("logins", {})
        return logins.get(self._fingerprint(state), {}) if logins else {}

    def _write(self, state: dict[str, Any], record: dict[str, Any]) -> dict[str, Any]:
        record = record | {"at": self._clock(), "account": self._identity.account}
        logins = state.get("logins", {}) | {self._fingerprint(state): record}
        state["logins"] = dict(sorted(logins.items(), key=lambda item: item[1]["at"])[-_SECRETS_KEPT:])
        return record

    def _fingerprint(self, state: dict[str, Any]) -> str:
        salt = state.setdefault("salt", os.urandom(16).hex())
        if salt not in self._hashes:
            secret = json.dumps([self._identity.account, *self._identity.secrets]).encode()
            self._hashes[salt] = hashlib.pbkdf2_hmac("sha256", secret, salt.encode(), _HASH_ROUNDS).hex()[:16]
        return self._hashes[salt]

    def _wait(self, record: dict[str, Any]) -> Seconds:
        attempts, lockable = record["attempts"], self._identity.lockable
        if "failure" not in record:
            return _LOCK_OUT if lockable and attempts >= _UNANSWERED_ATTEMPTS else 0
        if not lockable:
            return _KEY_REFUSED.after(attempts)
        return _PASSWORD_REFUSED.after(attempts) if attempts < _PASSWORD_ATTEMPTS else math.inf

    def _held(self, record: dict[str, Any], now: Timestamp) -> ReadError:
        failure = Failure.from_json(record["failure"]) if "failure" in record else _CRASHED
        left = _left(record["at"], self._wait(record), now)
        if isinstance(self._memory, ProcessMemory):  # a command, whose wait ends with it
            plan = [_COUNTS] if self._identity.lockable else []
        elif left == math.inf:
            plan = [message("So as not to lock the account, the daemon no longer tries by itself."), _RESUME]
        else:
            when = timestamp(now + left)
            plan = [message("The daemon tries again at its first check after %(time)s.", time=when), _RESUME]
        failure = replace(failure, mend=joined([failure.mend, *plan]))
        return ReadError(failure, record.get("status"), None if left == math.inf else left)


def _left(since: Timestamp, wait: Seconds, now: Timestamp) -> Seconds:
    """What remains of a wait. One that began far in the future was timed by a wrong clock, and is over."""
    if wait == 0 or (since > now + _CLOCK_SLACK and wait != math.inf):
        return 0
    return max(since + wait - now, 0)
