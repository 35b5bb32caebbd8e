"""The web application."""

from starlette.applications import Starlette

from monitor.runtime import Runtime
from monitor.web.probes import probe_routes


def create_app(runtime: Runtime, host: str) -> Starlette:
    """`host` is the address that the server listens on."""
    return Starlette(routes=probe_routes(runtime))
