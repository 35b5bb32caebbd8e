"""An instance: tables, accounts and switches, and the path of a request through them."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from email.utils import formatdate
from pathlib import Path

from monitor.simulator import aggregate_api, dates, failures, table_api
from monitor.simulator.accounts import Accounts
from monitor.simulator.database import Database
from monitor.simulator.faults import Faults
from monitor.simulator.sessions import Session, Sessions
from monitor.simulator.switches import Switches
from monitor.simulator.view import View
from monitor.simulator.wire import RefusalError, Reply, Request, html_reply
from monitor.util.clock import Clock

_LOGGED_REQUESTS = 5000

_USUAL_HEADERS = {
    "Server": "snow_adc",
    "Server-Timing": "sem_wait;dur=0, sesh_wait;dur=0",
    "Cache-Control": "no-cache,no-store,must-revalidate,max-age=-1",
    "Pragma": "no-store,no-cache",
    "Expires": "0",
}


class Instance(Database):
    """Rows are in memory, or in a new file at `path`. `serve()` puts the instance on a socket."""

    def __init__(
        self, clock: Clock = time.time, switches: Switches | None = None, *, path: Path | None = None
    ) -> None:
        super().__init__(clock, path)
        self.switches = switches or Switches()
        self.accounts = Accounts(self.switches)
        self.sessions = Sessions(self.switches)
        self.faults = Faults()
        self.before_request: list[Callable[[Request], None]] = []
        self.requests: list[Request] = []  # the latest 5,000
        self.request_count = 0
        self.peak_concurrent = 0
        self._running = 0
        self._by_hour: Counter[int] = Counter()
        self._counters = threading.Lock()

    def work_notes(self, sys_id: str) -> list[str]:
        """The work notes of a record, oldest first."""
        entries = self.rows("sys_journal_field", element_id=sys_id, element="work_notes")
        return [entry["value"] for entry in entries]

    def handle(self, request: Request) -> Reply:
        self._arrive(request)
        try:
            for hook in self.before_request:
                hook(request)
            if aim := self.faults.take(request):
                request.fault = aim.name
                reply = aim.fault(request, lambda: self._run(request))
            else:
                reply = self._run(request)
        finally:
            with self._counters:
                self._running -= 1
        request.status = reply.status
        headers = _USUAL_HEADERS | {"X-Transaction-ID": f"{request.number:012x}"}
        if (offset := self.switches.date_header_offset) is not None:
            headers["Date"] = formatdate(int(request.time + offset), usegmt=True)
        reply.headers = headers | reply.headers
        return reply

    def _arrive(self, request: Request) -> None:
        request.path = request.path.removeprefix(self.switches.gateway_path)
        with self._counters:
            self.request_count += 1
            request.number, request.time = self.request_count, self.clock()
            self.requests.append(request)
            del self.requests[:-_LOGGED_REQUESTS]
            self._running += 1
            self.peak_concurrent = max(self.peak_concurrent, self._running)

    def _run(self, request: Request) -> Reply:
        if len(request.origin + request.target) > self.switches.longest_url:
            return failures.url_too_long(self.switches.long_url_status)
        if not request.target.startswith(f"{self.switches.gateway_path}/"):
            return html_reply(404, "404 Not Found")
        if self._running > self.switches.semaphore_places:
            return failures.overflow(429, self.switches.overflow_body)
        if request.path == "/oauth_token.do":
            with self.lock:
                return self.accounts.grant(request)
        session, is_new = self.sessions.find(request)
        request.session = session.id
        try:
            with self.sessions.turn(session):
                if self.switches.latency:
                    time.sleep(self.switches.latency)
                with self.lock:
                    reply = self._answer(request, session)
        except RefusalError as refusal:
            reply = refusal.reply
        if is_new:
            reply.cookies = session.cookies
        if request.user:
            reply.headers["X-Is-Logged-In"] = "true"
        return reply

    def _answer(self, request: Request, session: Session) -> Reply:
        request.user = session.user = self.accounts.identify(request, session.user)
        if (limit := self.switches.hourly_limit) is not None:
            hour, past = divmod(int(request.time), dates.HOUR)
            self._by_hour[hour] += 1
            if self._by_hour[hour] > limit:
                return failures.rate_limited(limit, request.time, dates.HOUR - past)
        if not request.api:
            return failures.unknown_uri()
        if not any(kind in request.headers.get("accept", "*/*") for kind in ("json", "*/*")):
            return failures.bad_accept()
        view = View(self, self.switches, request)
        return aggregate_api.answer(view) if request.api == "stats" else table_api.answer(view)
