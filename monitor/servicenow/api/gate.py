"""Holds requests back after a refused login, so as not to lock the account, and during a Retry-After.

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
from copy import deepcopy
from dataclasses import dataclass, field, replace

from monitor.model.message import joined, message, timestamp
from monitor.model.snapshot import Failure
from monitor.servicenow.api.auth import Identity
from monitor.servicenow.api.replies import ReadError
from monitor.util.clock import Backoff, Clock, Seconds, Timestamp
from monitor.util.memory import Memory, MemoryKey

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
_COUNTS = message("Each failed login counts towards locking the account.")
_RESUME = message(
    "To resume at once, send it SIGHUP (systemctl reload sysevent-monitor), or give it a new secret."
)
_CRASHED = Failure(
    "login", message("The monitor stopped several times while logging in, so the password may be wrong.")
)


@dataclass(frozen=True)
class _Logins:
    """The attempts with one secret that have not succeeded."""

    account: str = ""
    at: Timestamp = 0  # of the latest
    attempts: int = 0
    allowed: bool = False  # an operator asked for another attempt
    failure: Failure | None = None  # None: no attempt was refused, but none was answered either
    status: int | None = None


@dataclass(frozen=True)
class _Pause:
    """A Retry-After."""

    at: Timestamp
    wait: Seconds
    failure: Failure
    status: int | None


@dataclass
class _GateState:
    salt: str = ""
    # By a hash of the secret, or replicas with an old and a new password would each see a change.
    logins: dict[str, _Logins] = field(default_factory=dict)
    pause: _Pause | None = None


_STATE = MemoryKey("client", _GateState)


class Gate:
    """Allows or holds back each request. Other clients and replicas share its state, through the memory."""

    def __init__(self, memory: Memory, clock: Clock, identity: Identity) -> None:
        self._memory = memory
        self._clock = clock
        self._identity = identity
        self._proven = False
        self._earlier: _Logins | None = None  # as they were before the attempt in flight
        self._hashes: dict[str, str] = {}
        self._lock = threading.Lock()

    def begin(self) -> None:
        """Raises if no request may be made now. If not, `accepted`, `refused` or `undecided` must follow."""
        with self._state() as state:
            now, pause = self._clock(), state.pause
            if pause and (left := _left(pause.at, pause.wait, now)):
                raise ReadError(pause.failure, pause.status, left)
            state.pause = None
            logins = self._logins(state)
            if self._proven and not logins.failure:
                return
            if not logins.allowed and _left(logins.at, self._wait(logins), now):
                raise self._held(logins, now)
            self._proven, self._earlier = False, logins
            self._write(state, replace(logins, attempts=logins.attempts + 1, allowed=False))

    def accepted(self) -> None:
        if self._proven:
            return
        with self._state() as state:
            # A login that works also resets the instance's count for the account's earlier secrets.
            account = self._identity.account
            state.logins = {key: each for key, each in state.logins.items() if each.account != account}
        self._proven, self._earlier = True, None

    def refused(self, error: ReadError) -> ReadError:
        """Records a refused login. Returns the error to raise, which says when the next attempt is."""
        with self._state() as state:
            attempts = max(self._logins(state).attempts + (self._earlier is None), 1)
            logins = self._write(
                state, _Logins(attempts=attempts, failure=error.failure, status=error.status)
            )
        self._proven, self._earlier = False, None
        return self._held(logins, logins.at)

    def undecided(self) -> None:
        """Takes back an attempt that met a network fault or a gateway, since a refusal is a prompt 401."""
        earlier, self._earlier = self._earlier, None
        if earlier is None:
            return
        with self._state() as state:
            logins, key = self._logins(state), self._fingerprint(state)
            if logins.attempts <= 1 and not logins.failure:
                state.logins.pop(key, None)
            elif logins.attempts == earlier.attempts + 1 and earlier.attempts:
                state.logins[key] = earlier
            else:  # another client has made an attempt since
                state.logins[key] = replace(logins, attempts=max(logins.attempts - 1, 1))

    def pause(self, error: ReadError, wait: Seconds) -> ReadError:
        """Honours a Retry-After. Returns the error to raise, now and until then."""
        now, wait = self._clock(), min(wait, LONGEST_PAUSE)
        text = message(
            "%(text)s It asked for no requests until %(time)s.",
            text=error.failure.text,
            time=timestamp(now + wait),
        )
        failure = replace(error.failure, kind="throttled", text=text)
        with self._state() as state:
            state.pause = _Pause(now, wait, failure, error.status)
        return ReadError(failure, error.status, wait)

    def allow_login(self) -> None:
        with self._state() as state:
            if (logins := self._logins(state)).attempts:
                state.logins[self._fingerprint(state)] = replace(logins, allowed=True)

    @contextmanager
    def _state(self) -> Iterator[_GateState]:
        with self._lock:
            state = self._memory.recall(_STATE)
            before = deepcopy(state)
            yield state
            if state != before:
                self._memory.remember(_STATE, state)

    def _logins(self, state: _GateState) -> _Logins:
        return state.logins.get(self._fingerprint(state), _Logins()) if state.logins else _Logins()

    def _write(self, state: _GateState, logins: _Logins) -> _Logins:
        logins = replace(logins, at=self._clock(), account=self._identity.account)
        state.logins[self._fingerprint(state)] = logins
        state.logins = dict(sorted(state.logins.items(), key=lambda item: item[1].at)[-_SECRETS_KEPT:])
        return logins

    def _fingerprint(self, state: _GateState) -> str:
        salt = state.salt = state.salt or os.urandom(16).hex()
        if salt not in self._hashes:
            secret = json.dumps([self._identity.account, *self._identity.secrets]).encode()
            self._hashes[salt] = hashlib.pbkdf2_hmac("sha256", secret, salt.encode(), _HASH_ROUNDS).hex()[:16]
        return self._hashes[salt]

    def _wait(self, logins: _Logins) -> Seconds:
        attempts, lockable = logins.attempts, self._identity.lockable
        if not logins.failure:
            return _LOCK_OUT if lockable and attempts >= _UNANSWERED_ATTEMPTS else 0
        if not lockable:
            return _KEY_REFUSED.after(attempts)
        return _PASSWORD_REFUSED.after(attempts) if attempts < _PASSWORD_ATTEMPTS else math.inf

    def _held(self, logins: _Logins, now: Timestamp) -> ReadError:
        failure, left = logins.failure or _CRASHED, _left(logins.at, self._wait(logins), now)
        if not self._memory.is_durable:  # a command, whose wait ends with it
            plan = [_COUNTS] if self._identity.lockable else []
        elif left == math.inf:
            plan = [message("So as not to lock the account, the daemon no longer tries by itself."), _RESUME]
        else:
            when = timestamp(now + left)
            plan = [message("The daemon tries again at its first check after %(time)s.", time=when), _RESUME]
        failure = replace(failure, mend=joined([failure.mend, *plan]))
        return ReadError(failure, logins.status, None if left == math.inf else left)


def _left(since: Timestamp, wait: Seconds, now: Timestamp) -> Seconds:
    """What remains of a wait. One that began far in the future was timed by a wrong clock, and is over."""
    if wait == 0 or (since > now + _CLOCK_SLACK and wait != math.inf):
        return 0
    return max(since + wait - now, 0)
