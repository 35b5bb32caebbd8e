"""What every page shares: a visit, its reply, and what it shows when something fails."""

import asyncio
import logging
import time
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias
from urllib.parse import parse_qsl, urlencode

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from monitor.service.runtime import Runtime
from monitor.store.errors import StoreError
from monitor.util import times
from monitor.util.clock import Timestamp
from monitor.util.locale import _, using
from monitor.util.problems import InputError
from monitor.web.access import prefix_of
from monitor.web.choices import Choices
from monitor.web.live import LiveReads
from monitor.web.rendering import render
from monitor.web.status import Status, read_status

log = logging.getLogger(__name__)

_LARGEST_FORM = 16_384
_PAGES_AT_ONCE = 8  # which leaves threads and database connections for the probes and the checks


class NotFoundError(Exception):
    """A 404, whose text is shown."""


class Refusal(NamedTuple):
    """A form that could not be used, for the page that shows it again."""

    typed: Mapping[str, str]
    times: Mapping[str, Timestamp]  # those of `since` and `until` that could be read
    lines: list[str]  # why


PageView: TypeAlias = Callable[["Visit"], Response]


class Visit:
    """One request, with one setup and one time throughout."""

    def __init__(self, runtime: Runtime, live: LiveReads, request: Request, given: Mapping[str, str]) -> None:
        self.runtime = runtime
        self.live = live
        self.database = runtime.database
        self.setup = runtime.setup
        self.settings = self.setup.settings
        self.now = runtime.clock()
        self.choices = Choices(given)
        self.refusal: Refusal | None = None
        self._given = given
        self._request = request

    @property
    def record_id(self) -> int:
        """The number in the path, or 0, which no record has, if it holds anything else."""
        text = self._request.path_params["id"]
        return int(text) if text.isdecimal() and len(text) < 11 else 0

    @cached_property
    def status(self) -> Status:
        with self.database.reading() as connection:
            return read_status(connection, self.settings, self.runtime.health, self.now)

    def url(self, path: str, **params: object) -> str:
        query = urlencode(
            {name: value for name, value in params.items() if value}, safe=":", errors="replace"
        )
        return f"{prefix_of(self.settings)}{path}{'?' if query else ''}{query}"

    def refuse(self, lines: list[str]) -> None:
        """Sets the visit up to show its form again: nothing is chosen, and the fields hold what was typed."""
        readable = {}
        for name in ("since", "until"):
            with suppress(InputError):
                readable[name] = times.moment(self.choices.text(name), name, self.now)
        self.refusal, self.choices = Refusal(self._given, readable, lines), Choices({})

    def page(self, template: str, code: int = 200, /, **context: Any) -> Response:
        return self._reply(template, 400 if self.refusal else code, status=self.status, **context)

    def error(self, code: int, title: str, *lines: str) -> Response:
        """An error page, which works without the database."""
        return self._reply("error.html", code, status=None, title=title, lines=lines)

    def go_to(self, path: str) -> Response:
        return RedirectResponse(self.url(path), status_code=303)

    def _reply(self, template: str, code: int, **context: Any) -> Response:
        return HTMLResponse(
            render(
                template, url=self.url, now=self.now, settings=self.settings, refusal=self.refusal, **context
            ),
            code,
        )


class Site:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._live = LiveReads(runtime, time.monotonic)
        self._places = asyncio.Semaphore(_PAGES_AT_ONCE)
        self._one_at_a_time = asyncio.Lock()

    def route(
        self,
        path: str,
        page: PageView,
        method: str = "GET",
        *,
        form: PageView | None = None,
        heavy: bool = False,
    ) -> Route:
        """`form` is the page that holds the form, which is shown again if its values are refused.

        A `heavy` page reads much history. Those are made one at a time: side by side they would be no
        quicker, since Python runs one thread at a time, and would multiply the memory.
        """

        async def endpoint(request: Request) -> Response:
            given = await _form(request) if method == "POST" else request.query_params
            visit = Visit(self._runtime, self._live, request, given or {})
            with using(visit.settings.locale):  # the thread inherits it
                if given is None:
                    limit = _("The limit is %(size)s bytes.", size=f"{_LARGEST_FORM:,}")
                    return visit.error(413, _("That form is too large"), limit)
                async with self._one_at_a_time if heavy else nullcontext(), self._places:
                    return await run_in_threadpool(_answer, page, form, visit)

        return Route(path, endpoint, methods=[method])


def not_found(_visit: Visit) -> Response:
    raise NotFoundError(_("There is no page at this address."))


async def _form(request: Request) -> dict[str, str] | None:
    """None if it is too large, or never arrives whole."""
    body = b""
    try:
        async for part in request.stream():
            if len(body := body + part) > _LARGEST_FORM:
                return None
    except ClientDisconnect:
        return None
    return dict(parse_qsl(body.decode(errors="replace")))


def _answer(page: PageView, form: PageView | None, visit: Visit) -> Response:
    try:
        return page(visit)
    except NotFoundError as error:
        return visit.error(404, _("Not found"), str(error))
    except InputError as error:
        lines = [line for problem in error.problems for line in (problem.cause, problem.mend) if line]
        if form:
            visit.refuse(lines)
            return _answer(form, None, visit)
        return visit.error(400, _("That cannot be used"), *lines)
    except StoreError as error:
        meaning = _("Nothing is known of the instances until it does, and new alerts may go unrecorded.")
        return visit.error(
            503, _("The monitor's database does not answer"), meaning, _("It said: %(error)s.", error=error)
        )
    except Exception as error:
        log.exception("A page failed")
        return visit.error(
            500,
            _("This page failed"),
            _("The monitor's log has the cause (%(error)s).", error=type(error).__name__),
        )
