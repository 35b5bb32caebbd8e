"""The ways of logging in: which headers prove who we are, and what to say when they are refused."""

import base64
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from pydantic import SecretStr

from monitor.config.instance import ApiKey, BasicAuth, Instance, OAuth
from monitor.http.session import Reply
from monitor.model.message import message
from monitor.model.snapshot import Failure
from monitor.servicenow.api import replies
from monitor.servicenow.api.replies import ReadError
from monitor.util.clock import Clock, Seconds, Timestamp

_RENEW_EARLY: Seconds = 30
_USUAL_LIFETIME: Seconds = 1800
_GRANT_MENDS = {
    "client_credentials": message(
        "Check client_id and client_secret, that the application has an OAuth Application User, and that "
        "the property glide.oauth.inbound.client.credential.grant_type.enabled is true."
    ),
    "password": message(
        "Check client_id, client_secret, username and password, that the account is not locked out, and "
        "that the property glide.oauth.inbound.ropc.grant_type.disabled is false."
    ),
    "refresh_token": message(
        "Check client_id and client_secret, and issue a new refresh_token: they expire."
    ),
}


@dataclass(frozen=True)
class Identity:
    account: str
    secrets: tuple[str, ...]
    lockable: bool  # only a user's password counts towards a lock-out


class Login:
    """Makes the headers that log in. `post_form` sends a form to the instance's token endpoint."""

    def __init__(
        self, instance: Instance, clock: Clock, post_form: Callable[[dict[str, str]], Reply]
    ) -> None:
        self._auth = auth = instance.auth
        self._clock = clock
        self._post_form = post_form
        self._token = ""
        self._renew_at: Timestamp = 0
        self._refresh_token = _reveal(auth.refresh_token) if isinstance(auth, OAuth) else ""
        identity = _identify(instance)
        self.identity = replace(identity, account=f"{identity.account} at {instance.url}")

    @property
    def secrets(self) -> tuple[str, ...]:
        """Everything that must not be repeated, should a server echo it."""
        return (*self.identity.secrets, self._token, self._refresh_token)

    def headers(self) -> dict[str, str]:
        auth = self._auth
        if isinstance(auth, BasicAuth):
            return {"Authorization": f"Basic {_basic(auth)}"}
        if isinstance(auth, ApiKey):
            return {auth.header: _reveal(auth.key).strip()}
        if isinstance(auth, OAuth):
            if not self._token or self._clock() >= self._renew_at:
                self._fetch_token(auth)
            return {"Authorization": f"Bearer {self._token}"}
        return {}

    def drop_token(self) -> bool:
        """Forgets the access token. Returns whether there was one, so that asking again may help."""
        token, self._token = self._token, ""
        return bool(token)

    def refusal(self, reply: Reply) -> ReadError:
        what, mend = (
            message("the client certificate"),
            message("Register its CA on the instance, and map it to an active user."),
        )
        if isinstance(self._auth, BasicAuth):
            what = message("the password of %(username)s", username=self._auth.username)
            mend = message(
                "Check username and password, that the account is active and not locked out, and that "
                "it is 'Web service access only' or has the role snc_basic_auth_api_access."
            )
        elif isinstance(self._auth, ApiKey):
            what = message("the API key")
            mend = message(
                "Check that it has not expired, and has access policies for the Table and Aggregate APIs."
            )
        elif isinstance(self._auth, OAuth):
            what = message("a new OAuth token")
            mend = message(
                "Check that its user is active, and that no REST API access policy excludes OAuth."
            )
        if "x-mfa_token" in reply.headers:
            mend = message(
                "The account must give an MFA code: mark it 'Web service access only', or use OAuth."
            )
        return ReadError(
            Failure("login", message("The instance refused %(what)s (HTTP 401).", what=what), mend),
            reply.status,
        )

    def _fetch_token(self, auth: OAuth) -> None:
        client = {"client_id": auth.client_id, "client_secret": _reveal(auth.client_secret)}
        for grant in self._grants(auth):
            reply = self._post_form(client | grant)
            body = replies.parse(reply)
            refused = reply.status == 401 or (
                reply.status in (200, 400) and isinstance(body.get("error"), str)
            )
            if not refused:
                self._keep(reply, body)
                return
        name = grant["grant_type"]
        text = message(
            "The instance refused the OAuth login (%(name)s grant, HTTP %(status)s).",
            name=name,
            status=reply.status,
        )
        raise ReadError(Failure("login", text, _GRANT_MENDS[name]), reply.status)

    def _grants(self, auth: OAuth) -> list[dict[str, str]]:
        """The grants to try, in order. A refresh token spares the password."""
        grants = []
        if self._refresh_token:
            grants.append({"grant_type": "refresh_token", "refresh_token": self._refresh_token})
        if auth.username and auth.password:
            grants.append(
                {"grant_type": "password", "username": auth.username, "password": _reveal(auth.password)}
            )
        elif not auth.refresh_token:
            grants.append({"grant_type": "client_credentials"})
        return grants

    def _keep(self, reply: Reply, body: Mapping[str, object]) -> None:
        token, refresh_token = body.get("access_token"), body.get("refresh_token")
        if reply.status != 200 or not isinstance(token, str) or not re.fullmatch(r"[!-~]+", token):
            raise ReadError(replies.explain(reply, {}, replies.Target("OAuth"), ()), reply.status)
        lifetime = _USUAL_LIFETIME
        with suppress(ValueError):
            lifetime = float(str(body.get("expires_in")))
        # Asked early, the platform returns the same token with what is left of its life: use that up.
        self._renew_at = self._clock() + lifetime - (_RENEW_EARLY if lifetime > 2 * _RENEW_EARLY else 0)
        self._token = token
        if refresh_token and isinstance(refresh_token, str):
            self._refresh_token = refresh_token


def _identify(instance: Instance) -> Identity:
    auth = instance.auth
    if isinstance(auth, BasicAuth):
        return Identity(auth.username, (_basic(auth), _reveal(auth.password)), lockable=True)
    if isinstance(auth, OAuth):
        secrets = tuple(map(_reveal, (auth.client_secret, auth.password, auth.refresh_token)))
        return Identity(auth.username or auth.client_id, (*secrets, auth.client_id), bool(auth.password))
    if isinstance(auth, ApiKey):
        return Identity(auth.header, (_reveal(auth.key),), lockable=False)
    certificate = ""
    with suppress(OSError):  # the first request reports a file that cannot be read
        certificate = instance.cert_file.read_text("latin-1") if instance.cert_file else ""
    return Identity("certificate", (certificate,), lockable=False)


def _basic(auth: BasicAuth) -> str:
    pair = f"{auth.username}:{_reveal(auth.password)}"
    return base64.b64encode(pair.encode(errors="surrogateescape")).decode()


def _reveal(secret: SecretStr | None) -> str:
    return secret.get_secret_value() if secret else ""
