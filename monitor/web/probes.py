"""The routes for machines. None of them calls an instance."""

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from monitor.service.runtime import Runtime
from monitor.store import checks
from monitor.store.errors import StoreError
from monitor.web.metrics import Exporter


def probe_routes(runtime: Runtime) -> list[Route]:
    exporter, process = Exporter(runtime), CollectorRegistry()
    ProcessCollector(registry=process)

    def metrics(_: Request) -> Response:
        return Response(exporter.scrape() + generate_latest(process), media_type=CONTENT_TYPE_PLAIN_0_0_4)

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
