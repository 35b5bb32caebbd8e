"""Addresses as people write them. No message repeats one, since it can hold a password."""

import ipaddress
import re
from urllib.parse import SplitResult, urlsplit

from monitor.config.fields import narrow
from monitor.util.problems import FieldError

SQLITE = "sqlite:///"
_HOST = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?")


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = _ip(host)
    return address.is_loopback if address else host.lower() == "localhost"


def split_url(text: str, example: str) -> SplitResult:
    """The parts of an http or https address with a sound host and port."""
    try:
        parts = urlsplit(text)
        host = parts.hostname or ""
        if parts.scheme in ("http", "https") and parts.port != 0 and (_HOST.fullmatch(host) or _ip(host)):
            return parts
    except ValueError:
        pass
    raise FieldError("is not a web address", f"Write it like {example}.")


def instance_url(written: str) -> str:
    """The scheme and host, from an instance's name, its host or the address of any of its pages."""
    text = narrow(written)
    has_scheme = re.match(r"[A-Za-z]+:/", text)
    parts = split_url(text if has_scheme else f"https://{text}", "https://acme.service-now.com")
    host = (parts.hostname or "").rstrip(".")
    if "@" in parts.netloc:
        raise FieldError("holds a user name or a password", "Remove them, and give them under `auth`.")
    if parts.scheme == "http" and not is_loopback(host):
        raise FieldError("is plain http, which would expose the login", "Use https://.")
    if not has_scheme and parts.port is None and re.fullmatch(r"[\w-]+", host) and host != "localhost":
        host += ".service-now.com"
    port = "" if parts.port in (None, {"http": 80, "https": 443}[parts.scheme]) else f":{parts.port}"
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{port}"


def external_url(written: str) -> str:
    parts = split_url(written.strip(), "https://monitor.example.com")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise FieldError("holds a login or a query", "Give the address alone: every notice shows it.")
    return parts.geturl().rstrip("/")


def listen_address(written: str) -> str:
    """HOST:PORT. A port alone stays on this machine; `:PORT` is every interface, as in Prometheus."""
    host, colon, port = narrow(written).lower().removeprefix("http://").rstrip("/").rpartition(":")
    host = host or ("0.0.0.0" if colon else "127.0.0.1")
    sound = ":" in host and _ip(host[1:-1]) if host[0] + host[-1] == "[]" else _HOST.fullmatch(host)
    if not (sound and re.fullmatch("[0-9]{1,5}", port) and int(port) <= 65535):
        raise FieldError("is not an address and a port", "Write 127.0.0.1:9863, :9863 or '[::1]:9863'.")
    return f"{host}:{int(port)}"


def database_url(written: str) -> str:
    """sqlite:///PATH or postgresql://..."""
    scheme, found, rest = written.partition("://")
    if found and scheme.lower() in ("postgresql", "postgres", "postgresql+psycopg"):
        return f"postgresql://{rest}"
    path = rest[1:] if scheme.lower() == "sqlite" and rest.startswith("/") else written
    if path == ":memory:":
        raise FieldError("cannot be in memory, where a restart would lose alerts", "Name a file.")
    # A mistyped address must not quietly become the name of a new, empty file.
    if not path or (path == written and re.search(r"^[\w+]{2,}:|\b(host|dbname)=|:.*@", written)):
        mend = "Write a file's path, sqlite:///monitor.db or postgresql://USER:PASSWORD@HOST/NAME."
        raise FieldError("is neither SQLite nor PostgreSQL", mend)
    return SQLITE + path
