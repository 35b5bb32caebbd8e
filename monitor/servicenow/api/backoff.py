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
from dataclasses import asdict, replace
from typing import Any

from monitor.model.snapshot import Failure
from monitor.servicenow.api.auth import Identity
from monitor.servicenow.api.errors import ReadError
from monitor.servicenow.api.memory import Memory, ProcessMemory
from monitor.util.clock import Clock, Seconds, Timestamp, rfc3339

# The wait after the first, second, ... attempt that is not known to have worked. The last one repeats.
_PASSWORD_REFUSED = (300, 3600, 12 * 3600, math.inf)
_KEY_REFUSED = (60, 300, 900)
_PASSWORD_UNANSWERED = (0, 0, 16 * 60)  # the process died; the usual lock-out period is 15 minutes

LONGEST_PAUSE: Seconds = 3600  # rate limits are hourly
_CLOCK_SLACK: Seconds = 300
_HASH_ROUNDS = 30_000
_SECRETS_KEPT = 8
_KEY = "client"
_CRASHED = Failure(
    "login", "The monitor stopped several times while logging in, so the password may be wrong."
)


class Backoff:
    """Its state is in the memory, which other clients and replicas share, so it is read afresh each time."""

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
                raise ReadError(Failure(**pause["failure"]), pause["status"], left)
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
            record = {"attempts": max(attempts, 1), "failure": asdict(error.failure), "status": error.status}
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
        text = f"{error.failure.text} It asked for no requests until {rfc3339(now + wait)}."
        failure = replace(error.failure, kind="throttled", text=text)
        with self._state() as state:
            state["pause"] = {"at": now, "wait": wait, "failure": asdict(failure), "status": error.status}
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
        waits: tuple[Seconds, ...]
        if "failure" in record:
            waits = _PASSWORD_REFUSED if self._identity.lockable else _KEY_REFUSED
        else:
            waits = _PASSWORD_UNANSWERED if self._identity.lockable else (0,)
        return waits[min(int(record["attempts"]), len(waits)) - 1]

    def _held(self, record: dict[str, Any], now: Timestamp) -> ReadError:
        failure = Failure(**record["failure"]) if "failure" in record else _CRASHED
        left = _left(record["at"], self._wait(record), now)
        if isinstance(self._memory, ProcessMemory):  # a command, whose wait ends with it
            plan = "Each failed login counts towards locking the account." if self._identity.lockable else ""
        elif left == math.inf:
            plan = "So as not to lock the account, the daemon tries again only on SIGHUP or a new secret."
        else:
            when = f"its first check after {rfc3339(now + left)}"
            plan = f"The daemon tries again at {when}, or at once on SIGHUP or a new secret."
        failure = replace(failure, mend=f"{failure.mend} {plan}".strip())
        return ReadError(failure, record.get("status"), None if left == math.inf else left)


def _left(since: Timestamp, wait: Seconds, now: Timestamp) -> Seconds:
    """What remains of a wait. One that began far in the future was timed by a wrong clock, and is over."""
    if wait == 0 or (since > now + _CLOCK_SLACK and wait != math.inf):
        return 0
    return max(since + wait - now, 0)
