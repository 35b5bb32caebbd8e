"""The HTTP server, on a thread beside the loop."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from monitor.service.runtime import Runtime
from monitor.util.problems import InputError, Problem
from monitor.web.app import create_app


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = f"Cannot listen on {host}:{port}: {(error.strerror or str(error)).partition(' (while')[0]}."
        raise InputError(Problem(cause, "Stop what is using the port, or set `listen` to another.")) from None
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
