"""A secret address to post to, and what its answers mean for a notice."""

import base64
import json
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from urllib.parse import quote, quote_plus, unquote, urlsplit

from pydantic import SecretStr

from monitor.http import HttpError, Reply, Session
from monitor.notify.channel import DeliveryError
from monitor.notify.channels import attempt
from monitor.util.clock import Seconds

_SHORTEST_TOKEN = 6  # a shorter part of an address or header is a word such as api, not a secret


class Endpoint:
    """It connects anew each time: notices are far apart, and a connection kept so long is often dead."""

    def __init__(
        self,
        url: SecretStr,
        ca_file: Path | None,
        *,
        headers: Mapping[str, SecretStr] | None = None,
        secrets: Iterable[SecretStr] = (),
    ) -> None:
        self._url = url.get_secret_value()
        self._host = urlsplit(self._url).netloc.rpartition("@")[2]
        self._ca_file = ca_file
        self._headers = {name.lower(): value.get_secret_value() for name, value in (headers or {}).items()}
        self._secrets = _spellings(
            self._url, [*self._headers.values(), *(s.get_secret_value() for s in secrets)]
        )

    def post(
        self, body: bytes, headers: Mapping[str, str] | None = None, *, deadline: Seconds | None = None
    ) -> Reply:
        """The reply if it is a success; anything else raises `DeliveryError`."""
        sent = {"content-type": "application/json", **self._headers, **(headers or {})}
        try:
            with closing(Session(self._url, ca_file=self._ca_file)) as session:
                reply = session.request(
                    "POST", self._url, headers=sent, body=body, deadline=deadline or attempt.DEADLINE
                )
        except HttpError as error:
            raise DeliveryError(str(error)) from None
        if 200 <= reply.status < 300:
            return reply
        raise DeliveryError(
            f"{self._host} answered HTTP {reply.status}{self._reason(reply)}",
            permanent=attempt.is_permanent(reply.status),
            retry_after=reply.retry_after(time.time()),
        )

    def _reason(self, reply: Reply) -> str:
        if 300 <= reply.status < 400:
            return ": redirects are not followed; set url to the final address"
        said = reply.body.decode(errors="replace").strip()
        return f": {attempt.quote(said, self._secrets)}" if said and not said.startswith("<") else ""


def _spellings(url: str, secrets: list[str]) -> list[str]:
    """The forms in which a receiver might repeat the secrets, whole or in part."""
    parts = urlsplit(url)
    whole = [url, parts.query, *secrets]
    if parts.username:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        whole += [parts.password or parts.username, base64.b64encode(login.encode()).decode()]
    pieces = re.split(r"[/&= ]", " ".join([parts.path, parts.query, *secrets]))
    found = whole + [piece for piece in [parts.path, *pieces] if len(piece) >= _SHORTEST_TOKEN]
    found += [unquote(each) for each in found]
    in_json = [json.dumps(each)[1:-1] for each in found]
    encoded = [encode(each, errors="replace") for each in found for encode in (quote, quote_plus)]
    return [*found, *encoded, *in_json, *(each.replace("/", r"\/") for each in in_json)]
