"""A secret address to post to, and what its answers mean for a notice."""

import base64
import json
import re
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from urllib.parse import quote, quote_plus, unquote, urlsplit

from pydantic import SecretStr

from monitor.config.channels import ConnectingSettings
from monitor.http.errors import HttpError
from monitor.http.session import Reply, Session
from monitor.model.message import joined, message
from monitor.notify import channel
from monitor.notify.channel import DeliveryError
from monitor.util.clock import Seconds

_SHORTEST_TOKEN = 6  # a shorter part of an address or header is a word such as api, not a secret


@dataclass(frozen=True)
class Endpoint:
    """Posts to one URL, on a new connection each time: one kept between notices is often dead.

    `final` is the status, or a test, of the refusals that the receiver's documentation calls final. All
    others are retried, since a deployment, a gateway or a setting that someone will mend can answer with any.
    """

    url: SecretStr
    settings: ConnectingSettings
    final: int | Callable[[Reply], bool] | None = None
    headers: Mapping[str, SecretStr] = field(default_factory=dict)
    secrets: Sequence[SecretStr] = ()  # to hide in a reply, besides the URL and the headers

    def post(
        self, body: bytes, headers: Mapping[str, str] | None = None, *, deadline: Seconds | None = None
    ) -> Reply:
        """Returns the reply if it is a success, and otherwise raises `DeliveryError`."""
        url = self.url.get_secret_value()
        configured = {name.lower(): value.get_secret_value() for name, value in self.headers.items()}
        sent = {"content-type": "application/json", **configured, **(headers or {})}
        try:
            with closing(Session(url, ca_file=self.settings.ca_file, proxy=self._proxy)) as session:
                reply = session.request(
                    "POST", url, headers=sent, body=body, deadline=deadline or channel.DEADLINE
                )
        except HttpError as error:
            raise DeliveryError(text_of(error)) from None
        if 200 <= reply.status < 300:
            return reply
        host = urlsplit(url).netloc.rpartition("@")[2]
        text = message("%(host)s answered HTTP %(status)s", host=host, status=reply.status)
        if reason := self._reason(reply):
            text = message("%(what)s: %(cause)s", what=text, cause=reason)
        is_final = self.final(reply) if callable(self.final) else reply.status == self.final
        raise DeliveryError(text, permanent=is_final, retry_after=reply.retry_after(time.time()))

    @property
    def _proxy(self) -> str | None:
        return self.settings.proxy.get_secret_value() if self.settings.proxy else None

    def _reason(self, reply: Reply) -> str:
        if 300 <= reply.status < 400:
            return message("redirects are not followed; set url to the final address")
        said = reply.body.decode(errors="replace").strip()
        if not said or said.startswith("<"):
            return ""
        secrets = [each.get_secret_value() for each in (*self.headers.values(), *self.secrets)]
        hidden = _spellings(self.url.get_secret_value(), secrets)
        hidden += _spellings(self._proxy or "", [])  # over plain HTTP, the reply may be the proxy's own
        return channel.quote(said, hidden)


def text_of(error: HttpError) -> str:
    """Its text and mend as one, which can still be translated."""
    return joined([error.text, error.mend])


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
