"""Addresses as people write them. No message repeats one, since it can hold a password."""

import ipaddress
import re
from typing import Annotated, TypeAlias
from urllib.parse import SplitResult, urlsplit

from monitor.config.fields import Secret, narrow, secret_check
from monitor.util.problems import FieldError

SQLITE = "sqlite:///"
_HOST = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}\.?")
_CUT_LOGIN = (
    "has a login with a special character, so it points to the wrong host",
    "In a login, write # as %23, / as %2F, ? as %3F and @ as %40. After the host, write @ as %40.",
)
_PLATFORM_DOMAINS = (".service-now.com", ".servicenowservices.com")  # which have no gateway in front
# Where the instance's own part of a path starts: a classic page, a workspace, an API or a stock portal.
_PAGE = re.compile(
    r"/([^/]*\.do|(\$|%24)[^/]*|now|x/[^/]+/[^/]+|api(?=/?$)|api/(now|global|sn_\w+|x_\w+)"
    r"|navpage|login|sp|sp_config|esc|csm|csp|kb|hrportal|mesp|swp)(/|$)",
    re.IGNORECASE,
)


def _ip(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(host: str) -> bool:
    address = _ip(host)
    return address.is_loopback if address else host.lower() == "localhost"


def check_login(url: str) -> None:
    """Refuses a URL whose login holds a bare #, / or ?, which makes the user name its host.

    An @ after the host is fine where it is not the end of such a login: in `/a@b/c` or `?to=a@example.com`.
    """
    start, *rest = re.split("(?=[/?#])", url.partition("://")[2], maxsplit=1)
    after_host = "".join(rest)
    host, colon, port = re.sub(r"\[.*\]", "localhost", start.rpartition("@")[2]).partition(":")
    is_cut = "@" in after_host and (after_host[0] == "#" or not re.fullmatch("[0-9]*", port))
    if not (_ip(host) or is_loopback(host)):  # neither is anybody's user name
        for at in re.finditer("@", after_host):
            before, after = after_host[: at.start()], after_host[at.end() :]
            in_a_parameter = re.match(r"/.*\?.*=", before) and not re.match("[^&]*/", after)
            deep_in_a_path = re.match("/.*/", before)
            ends_a_password = (colon or "@" in start or ":" in before) and not deep_in_a_path
            is_cut |= not in_a_parameter and bool("." not in host or ends_a_password)
    if is_cut:
        raise FieldError(*_CUT_LOGIN)


def split_url(text: str, example: str) -> SplitResult:
    """The parts of an http or https address with a valid host and port."""
    check_login(text)
    try:
        parts = urlsplit(text)
        host = parts.hostname or ""
        if parts.scheme in ("http", "https") and parts.port != 0 and (_HOST.fullmatch(host) or _ip(host)):
            return parts
    except ValueError:
        pass
    raise FieldError("is not a web address", f"Write it like {example}.")


def instance_url(written: str) -> str:
    """The scheme, host and any gateway path, from an instance's name, host or the address of a page."""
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
    path = "" if host.endswith(_PLATFORM_DOMAINS) else _gateway_path(parts)
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}{port}{path}"


def _gateway_path(parts: SplitResult) -> str:
    """The part of the path that comes before the instance's own pages."""
    path = re.sub("/+", "/", parts.path).rstrip("/")
    if page := _PAGE.search(path):
        return path[: page.start()]
    # A portal can have any name. Its pages are told by their parameters.
    is_portal = re.search(r"(^|&)(id|spa|sys_id|sysparm_\w+)=", parts.query)
    return path.rpartition("/")[0] if is_portal else path


def _web_address(text: str) -> str:
    check_login(text)
    try:
        parts = urlsplit(text)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not text.isprintable() or " " in text:
        raise FieldError("is not a web address", "Write one that starts with https:// and has no spaces.")
    return text


def _encrypted(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme != "https" and not is_loopback(parts.hostname or ""):
        raise FieldError("must start with https://", "Plain http would expose the client secret.")
    return url


def _proxy_address(written: str) -> str:
    url = written if "://" in written else f"http://{written}"
    parts = split_url(url, "http://proxy.example.com:3128")
    if "@" in parts.path + parts.query:  # a proxy has neither, so this is the rest of a login
        raise FieldError(*_CUT_LOGIN)
    return url


def external_url(written: str) -> str:
    parts = split_url(written.strip(), "https://monitor.example.com")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise FieldError("holds a login or a query", "Give the address alone: every notice shows it.")
    return parts.geturl().rstrip("/")


def listen_address(written: str) -> str:
    """HOST:PORT. A port alone stays on this machine; `:PORT` is every interface, as in Prometheus."""
    host, colon, port = narrow(written).lower().removeprefix("http://").rstrip("/").rpartition(":")
    host = host or ("0.0.0.0" if colon else "127.0.0.1")
    valid = ":" in host and _ip(host[1:-1]) if host[0] + host[-1] == "[]" else _HOST.fullmatch(host)
    if not (valid and re.fullmatch("[0-9]{1,5}", port) and int(port) <= 65535):
        raise FieldError("is not an address and a port", "Write 127.0.0.1:9863, :9863 or '[::1]:9863'.")
    return f"{host}:{int(port)}"


def database_url(written: str) -> str:
    """sqlite:///PATH or postgresql://..."""
    scheme, found, rest = written.partition("://")
    if found and scheme.lower() in ("postgresql", "postgres", "postgresql+psycopg"):
        # The driver reads any character in a password except @, where it takes the rest for the host.
        if re.match(r"[^:/]*:[^@]*@([^?]*|[^/]*)@", rest):
            raise FieldError(*_CUT_LOGIN)
        return f"postgresql://{rest}"
    path = rest[1:] if scheme.lower() == "sqlite" and rest.startswith("/") else written
    if path == ":memory:":
        raise FieldError("cannot be in memory, where a restart would lose alerts", "Name a file.")
    # A mistyped address must not quietly become the name of a new, empty file.
    if not path or (path == written and re.search(r"^[\w+]{2,}:|\b(host|dbname)=|:.*@", written)):
        mend = "Write a file's path, sqlite:///monitor.db or postgresql://USER:PASSWORD@HOST/NAME."
        raise FieldError("is neither SQLite nor PostgreSQL", mend)
    return SQLITE + path


WebAddress: TypeAlias = Annotated[Secret, secret_check(_web_address)]
TokenAddress: TypeAlias = Annotated[WebAddress, secret_check(_encrypted)]
ProxyAddress: TypeAlias = Annotated[Secret, secret_check(_proxy_address)]
DatabaseAddress: TypeAlias = Annotated[Secret, secret_check(database_url)]
