"""HTTP sessions. Each runs one request at a time, and drops those that crowd in behind it."""

import re
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from monitor.simulator import failures
from monitor.simulator.switches import Switches
from monitor.simulator.wire import RefusalError, Request
from monitor.util.clock import Timestamp

_MOST_WAITING = 10


@dataclass
class Session:
    id: str
    used_at: Timestamp
    user: str | None = None
    requests: int = 0  # running or waiting
    turn: threading.Lock = field(default_factory=threading.Lock)

    @property
    def cookies(self) -> list[str]:
        values = {"JSESSIONID": self.id, "BIGipServerpool_simulated": "1"}
        if self.user:
            values |= {"glide_user_route": f"glide.{self.id.lower()}", "glide_session_store": self.id[::-1]}
        return [f"{name}={value}; Path=/; HttpOnly; Secure" for name, value in values.items()]


class Sessions:
    def __init__(self, switches: Switches) -> None:
        self.opened = 0
        self.peak_requests = 0  # the most that any one session had running or waiting
        self._switches = switches
        self._live: dict[str, Session] = {}
        self._lock = threading.Lock()

    def find(self, request: Request) -> tuple[Session, bool]:
        """The session that the request's cookie names, or else a new one; and whether it is new."""
        cookie = re.search(r"\bJSESSIONID=(\w+)", request.headers.get("cookie", ""))
        idle_since = request.time - self._switches.session_idle
        with self._lock:
            self._live = {key: s for key, s in self._live.items() if s.requests or s.used_at > idle_since}
            if cookie and (session := self._live.get(cookie[1])):
                session.used_at = request.time
                return session, False
            session = Session(secrets.token_hex(16).upper(), request.time)
            self._live[session.id] = session
            self.opened += 1
            return session, True

    @contextmanager
    def turn(self, session: Session) -> Iterator[None]:
        with self._lock:
            if session.requests > _MOST_WAITING:
                raise RefusalError(failures.overflow(202, self._switches.overflow_body))
            session.requests += 1
            self.peak_requests = max(self.peak_requests, session.requests)
        try:
            with session.turn:
                yield
        finally:
            with self._lock:
                session.requests -= 1
