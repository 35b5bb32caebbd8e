"""The HTTP server: real sockets on loopback, with TLS, gzip, and every way of spoiling a reply."""

import gzip
import socket
import socketserver
import ssl
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, unquote

from monitor.simulator.instance import Instance
from monitor.simulator.wire import Reply, Request

_DRIP_PAUSE = 0.05
_ENDLESS_ROWS = b'{"sys_id":"00000000000000000000000000000000"},' * 1000


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, instance: Instance, tls: ssl.SSLContext | None, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.instance = instance
        self.tls = tls
        self.port: int = self.server_address[1]
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.stopping = threading.Event()
        self.connections: set[socket.socket] = set()

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = self.socket.accept()
        if self.tls:  # the handshake waits for the first read, in the connection's own thread
            connection = self.tls.wrap_socket(connection, server_side=True, do_handshake_on_connect=False)
        self.connections.add(connection)
        return connection, address

    def shutdown_request(self, request: Any) -> None:
        self.connections.discard(request)
        request.close()

    def drop_connections(self) -> None:
        """Close every open connection, as a load balancer does with idle ones."""
        for connection in list(self.connections):
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)


@contextmanager
def serve(instance: Instance, tls: ssl.SSLContext | None = None, *, port: int = 0) -> Iterator[Server]:
    """Serve an instance on 127.0.0.1. For mutual TLS, pass a context that asks for a certificate."""
    with Server(instance, tls, port) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.02,), name="simulator", daemon=True)
        thread.start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()
            server.drop_connections()
            thread.join()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Server

    def handle(self) -> None:
        with suppress(OSError):  # a client that leaves, or fails the handshake
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """The instance keeps the log."""

    def _answer(self) -> None:
        path, _, query = self.path.partition("?")
        self._request = Request(
            method=self.command,
            target=self.path,
            path=unquote(path),
            params=dict(parse_qsl(query, keep_blank_values=True)),
            headers={name.lower(): value for name, value in self.headers.items()},
            body=self.rfile.read(int(self.headers.get("Content-Length", 0))),
            origin=self.server.url,
            certificate=self._certificate(),
        )
        reply = self.server.instance.handle(self._request)
        if reply.manner == "whole":
            self._send_whole(reply)
        else:
            self.close_connection = True
            self._send_spoiled(reply)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = _answer  # noqa: N815 (http.server's names)

    def _certificate(self) -> tuple[str, ...]:
        found: Any = isinstance(self.connection, ssl.SSLSocket) and self.connection.getpeercert()
        if not found:
            return ()
        common = [value for part in found["subject"] for key, value in part if key == "commonName"]
        return (*common, *(value for _, value in found.get("subjectAltName", ())))

    def _send_whole(self, reply: Reply) -> None:
        body = reply.body
        wanted = "gzip" in self._request.headers.get("accept-encoding", "")
        if body and wanted and "Content-Encoding" not in reply.headers:
            reply.headers["Content-Encoding"] = "gzip"
            body = gzip.compress(body, compresslevel=6, mtime=0)
        self._write(self._head(reply) + (_chunk(body) if body else b"") + _chunk(b""))

    def _send_spoiled(self, reply: Reply) -> None:
        stopping = self.server.stopping
        match reply.manner:
            case "cut":
                self._write(self._head(reply) + _chunk(reply.body)[: len(reply.body) // 2])
            case "drip":  # never pauses for long and never ends, so only an overall deadline catches it
                self._write(self._head(reply))
                rest = iter(reply.body)
                while not stopping.wait(_DRIP_PAUSE):
                    self._write(_chunk(bytes([next(rest, ord(" "))])))
            case "drip_headers":
                self._write(self._head(reply)[:-2] + b"X-Padding: ")
                while not stopping.wait(_DRIP_PAUSE):
                    self._write(b"x")
            case "endless":
                self._write(self._head(reply) + _chunk(reply.body))
                while not stopping.is_set():
                    self._write(_chunk(_ENDLESS_ROWS))
            case "hang":
                self.rfile.read(1)  # until the client leaves or the server stops
            case "reset":
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    def _head(self, reply: Reply) -> bytes:
        lines = [
            f"HTTP/1.1 {reply.status} {self.responses.get(reply.status, ('',))[0]}",
            *(f"{name}: {value}" for name, value in reply.headers.items()),
            *(f"Set-Cookie: {cookie}" for cookie in reply.cookies),
            "Transfer-Encoding: chunked",
        ]
        return "\r\n".join([*lines, "", ""]).encode()

    def _write(self, data: bytes) -> None:
        self._request.bytes_sent += len(data)  # first, so that the log is whole once the client has its reply
        self.wfile.write(data)


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data)
