"""Requests and replies, apart from the socket that carries them."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from monitor.util.clock import Timestamp

JSON = "application/json;charset=UTF-8"

# How the server puts a reply on the wire.
Manner: TypeAlias = Literal["whole", "drip", "drip_headers", "endless", "cut", "reset", "close", "hang"]


@dataclass
class Request:
    """One request, and its entry in the log."""

    method: str
    target: str  # the path and the query string, as sent
    path: str
    params: dict[str, str]
    headers: dict[str, str]  # names in lower case
    body: bytes = b""
    origin: str = ""  # the instance's own address
    certificate: tuple[str, ...] = ()  # the names in the client's certificate

    number: int = 0
    time: Timestamp = 0
    user: str | None = None
    session: str | None = None
    fault: str | None = None
    status: int = 0
    bytes_sent: int = 0  # status line, headers and body, after gzip and before TLS
    rows_examined: int = 0
    shards: int = 0

    @property
    def api(self) -> str:
        """`table`, `stats`, or empty for any other path."""
        return self._route()[0]

    @property
    def table(self) -> str:
        return self._route()[1]

    @property
    def record(self) -> str:
        return self._route()[2]

    @property
    def query(self) -> str:
        return self.params.get("sysparm_query", "")

    def flag(self, name: str) -> bool:
        return self.params.get(name, "").lower() == "true"

    def names(self, name: str) -> list[str]:
        return [item.strip() for item in self.params.get(name, "").split(",") if item.strip()]

    def _route(self) -> tuple[str, str, str]:
        steps = self.path.strip("/").split("/")
        if steps[2:3] in (["v1"], ["v2"]):
            del steps[2]
        match steps:
            case ["api", "now", "table" | "stats" as api, table]:
                return api, table, ""
            case ["api", "now", "table", table, record]:
                return "table", table, record
        return "", "", ""


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=lambda: {"Content-Type": JSON})
    cookies: list[str] = field(default_factory=list)
    manner: Manner = "whole"


class RefusalError(Exception):
    """Ends a request with the reply that it carries."""

    def __init__(self, reply: Reply) -> None:
        super().__init__(reply.status)
        self.reply = reply


def json_reply(status: int, body: Any, headers: dict[str, str] | None = None) -> Reply:
    text = json.dumps(body, separators=(",", ":"), ensure_ascii=False)
    return Reply(status, text.encode(errors="replace"), {"Content-Type": JSON, **(headers or {})})


def html_reply(status: int, title: str, headers: dict[str, str] | None = None) -> Reply:
    page = f"<html><head><title>{title}</title></head><body><h1>{title}</h1></body></html>"
    return Reply(status, page.encode(), {"Content-Type": "text/html", **(headers or {})})


def envelope(message: str, detail: str | None = None) -> dict[str, Any]:
    return {"error": {"message": message, "detail": detail}, "status": "failure"}


def failure(
    status: int, message: str, detail: str | None = None, headers: dict[str, str] | None = None
) -> Reply:
    return json_reply(status, envelope(message, detail), headers)
