"""Who may see the pages and make changes, and under which path they are served."""

import base64
import hashlib
import hmac
from collections.abc import Collection
from urllib.parse import unquote, urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monitor.config.settings import Settings
from monitor.config.urls import is_loopback
from monitor.service.runtime import Runtime

_HEADERS = {
    # Plotly writes style elements and attributes as it draws. It needs neither inline scripts nor eval.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # under no-referrer, browsers blank the Origin of our own forms
    "Cache-Control": "no-store",
}


def prefix_of(settings: Settings) -> str:
    return urlsplit(settings.external_url or "").path


class Guard:
    def __init__(self, app: ASGIApp, runtime: Runtime, host: str, open_paths: Collection[str]) -> None:
        self._app = app
        self._runtime = runtime
        self._on_loopback = is_loopback(host)
        self._open_paths = open_paths

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        settings = self._runtime.setup.settings
        if scope["path"] not in self._open_paths:
            scope = {**scope, "path": _within(scope["path"], unquote(prefix_of(settings)))}
        if scope["path"] in self._open_paths:
            await self._app(scope, receive, send)
            return

        async def send_guarded(event: Message) -> None:
            if event["type"] == "http.response.start":
                headers = MutableHeaders(scope=event)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(event)

        refusal = self._refusal(scope["method"], Headers(scope=scope), settings)
        await (refusal or self._app)(scope, receive, send_guarded)

    def _refusal(self, method: str, headers: Headers, settings: Settings) -> Response | None:
        password = settings.web_password
        if password is None and not self._on_loopback:
            return _refuse(403, "The pages are off, since this address is not loopback. Set `web_password`.")
        if self._on_loopback and not _is_our_name(headers.get("host", ""), settings):
            return _refuse(403, "The pages are not served under this host name. Set `external_url` to it.")
        if _is_cross_site(method, headers, settings):
            return _refuse(403, "Another site made this request, so it was refused.")
        if password is not None and not _knows(headers, password.get_secret_value()):
            refusal = _refuse(401, "Log in with any user name and the `web_password`.")
            refusal.headers["WWW-Authenticate"] = 'Basic realm="sysevent-monitor", charset="UTF-8"'
            return refusal
        return None


def _is_our_name(host: str, settings: Settings) -> bool:
    """Anyone can point a name of theirs at loopback, and their scripts could then read the pages.

    On any other address there is a password, which a browser keeps for one name alone.
    """
    name, _ = _address(f"//{host}")
    return is_loopback(name) or bool(settings.external_url and name == _address(settings.external_url)[0])


def _within(path: str, prefix: str) -> str:
    """Returns the path below the prefix, which an ingress may have passed on or stripped."""
    if prefix and f"{path}/".startswith(f"{prefix}/"):
        path = path.removeprefix(prefix)
    return path.rstrip("/") or "/"


def _address(url: str) -> tuple[str, int | None]:
    """The host and any port that is not a default; no host if it cannot be read."""
    try:
        parts = urlsplit(url)
        return (parts.hostname or "").rstrip("."), None if parts.port in (80, 443) else parts.port
    except ValueError:
        return "", None


def _is_cross_site(method: str, headers: Headers, settings: Settings) -> bool:
    """Whether another site made a browser send this. A script such as curl sends none of these headers."""
    foreign = headers.get("sec-fetch-site", "none") not in ("same-origin", "none")
    if method in ("GET", "HEAD"):
        # A link in a notice is welcome. A hidden image that makes us read the instance is not.
        return foreign and headers.get("sec-fetch-dest", "document") != "document"
    if foreign or headers.get("sec-fetch-site") == "same-origin":
        return foreign
    source = headers.get("origin", headers.get("referer"))  # all that is sent over plain http
    ours = [f"//{headers.get('host')}", *filter(None, [settings.external_url])]
    return source is not None and _address(source) not in map(_address, ours)


def _knows(headers: Headers, password: str) -> bool:
    scheme, _, encoded = headers.get("authorization", "").partition(" ")
    try:
        _, _, given = base64.b64decode(encoded).partition(b":")
    except ValueError:
        return False
    # Hashes, so that the time taken does not give away the length either.
    hashes = [hashlib.sha256(each).digest() for each in (given, password.encode(errors="surrogateescape"))]
    return hmac.compare_digest(*hashes) and scheme.lower() == "basic"


def _refuse(status: int, text: str) -> Response:
    return PlainTextResponse(f"{text}\n", status_code=status)
