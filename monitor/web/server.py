"""The HTTP server, on a thread beside the loop: the probes, which always answer, and the guarded pages."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route

from monitor.service.runtime import Runtime
from monitor.store import checks
from monitor.store.errors import StoreError
from monitor.util.problems import InputError
from monitor.web import rendering
from monitor.web.access import Guard
from monitor.web.metrics import Exporter
from monitor.web.pages import (
    alerts,
    analysis,
    changes,
    incidents,
    overview,
    report,
    rules,
    silences,
    timeline,
    trace,
)
from monitor.web.site import Site, not_found


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = f"Cannot listen on {host}:{port}: {(error.strerror or str(error)).partition(' (while')[0]}."
        raise InputError.of(cause, "Stop what is using the port, or set `listen` to another.") from None
    # Or each reply waits 40 ms: asyncio sets this only on sockets of its own making.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def serving(runtime: Runtime, listener: socket.socket) -> Iterator[None]:
    config = uvicorn.Config(
        create_app(runtime, listener.getsockname()[0]),
        log_config=None,
        access_log=False,
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="web", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(1.5)


def create_app(runtime: Runtime, host: str) -> Starlette:
    """Makes the application for a server that listens on `host`."""
    site, probes = Site(runtime), probe_routes(runtime)
    pages = [
        site.route("/", overview.show, form=overview.show, heavy=True),
        site.route("/totals", timeline.show_totals, form=timeline.show_totals),
        site.route("/incidents", incidents.show_list, form=incidents.show_list),
        site.route("/incidents/{id}", incidents.show),
        site.route("/incidents/{id}/ack", incidents.acknowledge, "POST", form=incidents.show),
        site.route("/alerts", alerts.show_list, form=alerts.show_list),
        site.route("/alerts/{id}", alerts.show),
        site.route("/alerts/{id}/reset", alerts.reset, "POST"),
        site.route("/alerts/{id}/silence", alerts.silence, "POST", form=alerts.show),
        site.route("/silences", silences.show),
        site.route("/silences", silences.add, "POST", form=silences.show),
        site.route("/silences/{id}/end", silences.end, "POST"),
        site.route("/report", report.show, form=report.show, heavy=True),
        site.route("/changes", changes.show, form=changes.show, heavy=True),
        site.route("/trace", trace.show, form=trace.show),
        site.route("/rules", rules.show),
        site.route("/timeline", timeline.show, form=timeline.show),
        site.route("/analysis.html", analysis.report),
        site.route("/analysis.csv", analysis.events),
        Route("/static/{name}", rendering.serve_static),
        site.route("/{path:path}", not_found),
    ]
    guard = Middleware(Guard, runtime=runtime, host=host, open_paths=[route.path for route in probes])
    compressed = Middleware(GZipMiddleware, compresslevel=3)
    return Starlette(routes=[*probes, Mount("", routes=pages, middleware=[compressed])], middleware=[guard])


def probe_routes(runtime: Runtime) -> list[Route]:
    registry = CollectorRegistry()
    registry.register(Exporter(runtime))
    ProcessCollector(registry=registry)

    def metrics(_: Request) -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    # Not in the thread pool, which slow pages may fill.
    async def healthz(_: Request) -> Response:
        return _verdict("" if runtime.health.is_alive else "the loop makes no progress")

    def readyz(_: Request) -> Response:
        try:
            with runtime.database.reading() as connection:
                checks.progress(connection)
        except StoreError:
            return _verdict("the database does not answer")
        return _verdict("the monitor cannot record its work; see its log" if runtime.health.fault else "")

    return [Route("/metrics", metrics), Route("/healthz", healthz), Route("/readyz", readyz)]


def _verdict(trouble: str) -> Response:
    return PlainTextResponse(f"{trouble or 'ok'}\n", status_code=503 if trouble else 200)
