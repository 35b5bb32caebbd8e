"""The error for a request that got no whole reply."""

from typing import Literal, TypeAlias

ErrorKind: TypeAlias = Literal[
    "setup",  # a certificate file, proxy address, URL or header that cannot be used
    "connect",
    "tls",
    "timeout",
    "broken",
    "stale",  # a kept-alive connection broke at once, which usually means that the server had closed it
    "body",  # too large, or wrongly compressed
]


class HttpError(Exception):
    """No whole reply came. The text may name the host, but never a path, query, header or body."""

    def __init__(self, kind: ErrorKind, text: str, mend: str = "") -> None:
        super().__init__(f"{text} {mend}".strip())
        self.kind = kind
        self.text = text
        self.mend = mend
