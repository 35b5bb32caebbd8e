"""Which proxy a request goes through."""

import ipaddress
from contextlib import suppress
from pathlib import Path
from urllib.request import getproxies_environment

import httpx

from monitor.http.errors import HttpError
from monitor.http.tls import tls_context
from monitor.model.message import message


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
    """Read here because httpx ignores an IPv4 range in NO_PROXY, and fails on an IPv6 one."""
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
