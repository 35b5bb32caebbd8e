"""The one place that makes HTTP requests: bounded in time and size, with errors that are safe to show."""

import ipaddress
import logging
import math
import os
import socket
import ssl
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from http.cookiejar import CookieJar
from pathlib import Path
from typing import Any, ClassVar
from urllib.request import getproxies_environment

import httpx

from monitor import __version__
from monitor.http.errors import HttpError
from monitor.http.tls import tls_context, untrusted
from monitor.model.message import duration, message
from monitor.util.clock import Seconds, Timestamp

MIB = 2**20
_CONNECT_TIMEOUT: Seconds = 15
_PROMPTLY: Seconds = 5
_MOST_CONNECTIONS = 32
_SPARE_CONNECTIONS = 8  # so that a notice or a page does not cost a check under way its connection
_CLOSED = (ssl.SSLEOFError, ssl.SSLZeroReturnError)
_CHECK_ROUTE = message("Check the address, the network and any proxy.")


# These log whole URLs and headers, and a webhook's URL is a secret.
logging.getLogger("httpx").setLevel(logging.WARNING)
logging.getLogger("httpcore").setLevel(logging.WARNING)


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Mapping[str, str]  # by name in any letter case
    body: bytes
    elapsed: Seconds = 0

    @property
    def date(self) -> Timestamp | None:
        return _parse_date(self.headers.get("date", ""))

    def retry_after(self, now: Timestamp) -> Seconds | None:
        """How long the server asks us to wait. A date is measured against its own clock, if it gave that."""
        text = self.headers.get("retry-after", "")
        with suppress(ValueError):
            return max(float(text), 0) if math.isfinite(float(text)) else None
        until = _parse_date(text)
        return None if until is None else max(until - (self.date or now), 0)


def most_connections() -> int:
    """How many instances to read, or channels to send to, at one time.

    A low limit on open files lowers it, since the database and the pages need their share.
    """
    try:
        files = os.sysconf("SC_OPEN_MAX")
    except AttributeError:  # Windows
        files = -1
    return max(2, min(_MOST_CONNECTIONS, files // 8)) if files > 0 else _MOST_CONNECTIONS


class Session:
    """One connection and one cookie jar for the host of `url`, with one request in flight at a time.

    Only the sessions used most recently keep their connections, so open files do not grow with their number.
    """

    _connected: ClassVar[dict["Session", None]] = {}  # the one used longest ago first
    _connected_lock = threading.Lock()

    def __init__(
        self,
        url: str,
        *,
        ca_file: Path | None = None,
        cert_file: Path | None = None,
        key_file: Path | None = None,
        proxy: str | None = None,
    ) -> None:
        self._url = url
        self._files = (ca_file, cert_file, key_file)
        self._proxy = proxy
        self._client: httpx.Client | None = None
        self._cookies = CookieJar()
        self._cutter = _Cutter()
        self._lock = threading.RLock()

    def request(
        self,
        method: str,
        url: str,
        *,
        params: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        deadline: Seconds = 20,
        limit: int = MIB,
    ) -> Reply:
        """Give the reply, whatever its status, or raise `HttpError`. Nothing is retried or redirected.

        `deadline` covers the whole exchange, and `limit` is the most bytes of body after decompression.
        `params` replaces the query of `url`.
        """
        with self._lock:
            self._make_room()
            started = time.monotonic()
            try:
                client = self._client = self._client or self._open()
                request = client.build_request(
                    method,
                    url,
                    params=params or None,  # even an empty mapping would wipe the URL's own query
                    headers=headers,
                    content=body,
                    timeout=httpx.Timeout(deadline, connect=min(deadline, _CONNECT_TIMEOUT)),
                    extensions={"trace": self._cutter.trace},
                )
                with self._cutter.after(deadline), closing(client.send(request, stream=True)) as response:
                    content = _read(response, limit)
                if self._cutter.fired:  # a body without a length looks whole when it is cut
                    raise httpx.ReadTimeout("")
            except (httpx.HTTPError, httpx.InvalidURL, ValueError, OSError) as error:
                explained = self._explain(error, deadline, time.monotonic() - started)
                # An abandoned request still holds the server's session; certificates may have been renewed.
                if explained.kind in ("timeout", "tls"):
                    self.close()
                raise explained from None
            return Reply(response.status_code, response.headers, content, time.monotonic() - started)

    def close(self) -> None:
        """Drop the connection and the cookies. A later request starts afresh."""
        with self._lock, self._connected_lock:
            self._disconnect()
            self._cookies.clear()

    def _make_room(self) -> None:
        """Disconnects idle sessions beyond the limit. They keep their cookies, and so their logins."""
        with self._connected_lock:
            self._connected.pop(self, None)
            for other in list(self._connected):
                if len(self._connected) < most_connections() + _SPARE_CONNECTIONS:
                    break
                if other._lock.acquire(blocking=False):
                    try:
                        other._disconnect()
                    finally:
                        other._lock.release()
            self._connected[self] = None

    def _disconnect(self) -> None:
        self._connected.pop(self, None)
        if self._client:
            self._client.close()
        self._client, self._cutter = None, _Cutter()

    def _open(self) -> httpx.Client:
        address = self._proxy or proxy_from_environment(httpx.URL(self._url))
        return httpx.Client(
            verify=tls_context(*self._files),
            proxy=parse_proxy(address, self._files[0]) if address else None,
            cookies=self._cookies,
            trust_env=False,
            limits=httpx.Limits(max_connections=1),
            headers={"User-Agent": f"sysevent-monitor/{__version__}", "Accept-Encoding": "gzip"},
        )

    def _explain(self, error: Exception, deadline: Seconds, elapsed: Seconds) -> HttpError:
        if isinstance(
            error, httpx.InvalidURL | httpx.UnsupportedProtocol | httpx.LocalProtocolError | ValueError
        ):
            text = message("The address or a header holds characters that HTTP does not allow.")
            return HttpError("setup", text)
        host = httpx.URL(self._url).netloc.decode()
        cause = _root_cause(error)
        if isinstance(error, httpx.ConnectTimeout):
            return HttpError("connect", message("Connecting to %(host)s timed out.", host=host), _CHECK_ROUTE)
        if self._cutter.fired or isinstance(error, httpx.TimeoutException):
            text = message(
                "%(host)s gave no whole reply within %(duration)s.",
                host=host,
                duration=duration(deadline),
            )
            return HttpError("timeout", text)
        if isinstance(error, httpx.ProxyError):
            status = "".join(filter(str.isdigit, str(error)[:3]))
            mend = message("Check the proxy's address, its login and the hosts that it allows.")
            text = message(
                "The proxy refused to connect to %(host)s (HTTP %(status)s).", host=host, status=status
            )
            return HttpError("connect", text, mend)
        if isinstance(cause, ssl.SSLError) and not isinstance(cause, _CLOSED):
            return self._tls_error(host, cause)
        if isinstance(error, httpx.ConnectError):
            reason = f": {cause.strerror}" if isinstance(cause, OSError) and cause.strerror else ""
            text = message("Cannot connect to %(host)s%(reason)s.", host=host, reason=reason)
            return HttpError("connect", text, _CHECK_ROUTE)
        stale = self._cutter.reused and not self._cutter.answered and elapsed < _PROMPTLY
        text = message("The connection to %(host)s broke before the reply was whole.", host=host)
        return HttpError("stale" if stale else "broken", text)

    def _tls_error(self, host: str, error: ssl.SSLError) -> HttpError:
        if isinstance(error, ssl.SSLCertVerificationError):
            return untrusted(host, error, self._files[0])
        reason = (getattr(error, "reason", None) or "no reason given").replace("_", " ").lower()
        mend = ""
        if "certificate" in reason or "unknown ca" in reason:
            mend = (
                message("The server does not accept the client certificate in cert_file.")
                if self._files[1]
                else message("The server wants a client certificate. For an instance, set cert_file.")
            )
        text = message("TLS with %(host)s failed: %(reason)s.", host=host, reason=reason)
        return HttpError("tls", text, mend)


class _Cutter:
    """Shuts the socket at the deadline. httpx's own time-outs start again with every byte that arrives."""

    def __init__(self) -> None:
        self._socket: socket.socket | None = None
        self.fired = self.reused = self.answered = False

    @contextmanager
    def after(self, deadline: Seconds) -> Iterator[None]:
        self.fired, self.reused, self.answered = False, True, False
        timer = threading.Timer(deadline, self._cut)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()

    def trace(self, event: str, details: Mapping[str, Any]) -> None:
        if event.endswith(("connect_tcp.complete", "start_tls.complete")):
            self._socket, self.reused = details["return_value"].get_extra_info("socket"), False
            if self.fired:
                self._cut()
        elif event.endswith("receive_response_headers.complete"):
            self.answered = True

    def _cut(self) -> None:
        self.fired = True
        if self._socket:
            with suppress(OSError):
                # Not SSLSocket.shutdown, which drops its TLS state under the thread that is reading.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


def _read(response: httpx.Response, limit: int) -> bytes:
    """Reads and decompresses a body. httpx would expand each chunk before its size could be checked."""
    packed = response.headers.get("content-encoding", "").strip().lower() in ("gzip", "x-gzip", "deflate")
    unpacker = zlib.decompressobj(wbits=zlib.MAX_WBITS | 32)
    body, received = bytearray(), 0
    try:
        for chunk in response.stream:  # type: ignore[union-attr]  # never the async kind
            received += len(chunk)
            body += unpacker.decompress(chunk, limit + 1 - len(body)) if packed else chunk
            if max(received, len(body)) > limit:
                text = message("The reply is larger than the limit of %(limit)s MiB.", limit=limit / MIB)
                raise HttpError("body", text)
    except zlib.error:
        text = message("The reply is not the compressed data that it claims to be.")
        raise HttpError("body", text) from None
    if packed and received and not unpacker.eof:
        raise HttpError("body", message("The compressed reply is cut short."))
    return bytes(body)


def _root_cause(error: BaseException) -> BaseException:
    while not isinstance(error, OSError) and (deeper := error.__cause__ or error.__context__):
        error = deeper
    return error


def _parse_date(text: str) -> Timestamp | None:
    try:
        moment = parsedate_to_datetime(text)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def parse_proxy(address: str, ca_file: Path | None) -> httpx.Proxy:
    with suppress(httpx.InvalidURL):
        url = httpx.URL(address if "://" in address else f"http://{address}")
        # An @ after the host ends a login whose bare #, / or ? has made the user name the host.
        if url.scheme in ("http", "https") and url.host and "@" not in f"{url.raw_path!r}{url.fragment}":
            return httpx.Proxy(url, ssl_context=tls_context(ca_file) if url.scheme == "https" else None)
    mend = message(
        "Write proxy, or HTTPS_PROXY, as http://host:port or https://host:port. Percent-encode any login."
    )
    raise HttpError("setup", message("The proxy's address cannot be used."), mend)


def proxy_from_environment(url: httpx.URL) -> str | None:
    """Returns the proxy for a URL. httpx ignores an IPv4 range in NO_PROXY, and fails on an IPv6 one."""
    variables = getproxies_environment()
    exempt = variables.get("no", "").lower().replace(",", " ").split()
    if url.scheme == "http":
        exempt += ["localhost", "127.0.0.0/8", "::1"]  # clear text meant for this machine stays on it
    if any(_covers(entry, url) for entry in exempt):
        return None
    return variables.get(url.scheme) or variables.get("all")


def _covers(entry: str, url: httpx.URL) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(url.host) in ipaddress.ip_network(entry.strip("[]"), strict=False)
    name = entry.removesuffix(f":{url.port or (443 if url.scheme == 'https' else 80)}").lstrip("*.")
    return entry == "*" or url.host == name.strip("[]") or url.host.endswith(f".{name}")
