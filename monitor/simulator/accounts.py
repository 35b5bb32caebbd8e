"""Who may log in, and how: Basic with lock-out, OAuth, API keys and client certificates."""

import base64
import secrets
from collections import Counter
from dataclasses import dataclass
from urllib.parse import parse_qsl

from monitor.simulator import failures
from monitor.simulator.switches import Switches
from monitor.simulator.wire import RefusalError, Reply, Request, json_reply
from monitor.util.clock import Timestamp

USERNAME, PASSWORD = "monitor", "simulated-password"
CLIENT_ID, CLIENT_SECRET = "monitor-client", "simulated-client-secret"
API_KEY = "simulated-api-key"

_FAILURES_TO_LOCK = 5
_REFRESH_LIFETIME = 8_640_000


@dataclass(frozen=True)
class _Token:
    text: str
    client: str
    user: str
    expires_at: Timestamp


class Accounts:
    """The four dictionaries are the credentials in force: change them to rotate or revoke one."""

    def __init__(self, switches: Switches) -> None:
        self.passwords = {USERNAME: PASSWORD}
        self.clients = {CLIENT_ID: CLIENT_SECRET}
        self.api_keys = {API_KEY: USERNAME}
        self.certificates = {USERNAME: USERNAME}  # a common or alternative name, and its user
        self.failed_logins = 0
        self.lock_outs = 0
        self.tokens_issued = 0
        self._switches = switches
        self._failures: Counter[str] = Counter()
        self._locked_at: dict[str, Timestamp] = {}
        self._access: list[_Token] = []
        self._refresh: list[_Token] = []

    def is_locked(self, user: str, now: Timestamp) -> bool:
        return user in self._locked_at and now < self._locked_at[user] + self._switches.lock_out

    def revoke_tokens(self, *, refresh_too: bool = False) -> None:
        self._access = []
        if refresh_too:
            self._refresh = []

    def identify(self, request: Request, session_user: str | None) -> str:
        """The user behind a request. Its session speaks for it only when it brings no credentials."""
        scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
        mfa = False
        if scheme.lower() == "basic":
            name, password = _basic(credentials)
            user = name if self._log_in(name, password, request.time) else None
            mfa = self._switches.mfa_required
            if mfa or not self._switches.basic_allowed:
                user = None
        elif scheme.lower() == "bearer":
            token = _find(self._access, credentials, request.time)
            if token and not self._switches.oauth_scope_allowed:
                raise RefusalError(failures.missing_scope())
            user = token.user if token else None
        elif "x-sn-apikey" in request.headers:
            user = self.api_keys.get(request.headers["x-sn-apikey"])
        else:
            mapped = (self.certificates[name] for name in request.certificate if name in self.certificates)
            user = next(mapped, session_user)
        if user is None or self.is_locked(user, request.time):
            self.failed_logins += 1
            raise RefusalError(failures.not_authenticated(mfa=mfa))
        return user

    def grant(self, request: Request) -> Reply:
        """Answer `POST /oauth_token.do`. Every cause of failure gets the same reply."""
        is_form = request.headers.get("content-type", "").startswith("application/x-www-form-urlencoded")
        form = dict(parse_qsl(request.body.decode(errors="replace"))) if is_form else {}
        client, secret = _basic(request.headers.get("authorization", "").removeprefix("Basic "))
        client, secret = form.get("client_id", client), form.get("client_secret", secret)
        grant, now = form.get("grant_type"), request.time
        user = None
        if request.method == "POST" and self.clients.get(client) == secret and grant in self._switches.grants:
            user = self._grantee(form, client, now)
        if user is None or self.is_locked(user, now):
            self.failed_logins += 1
            return failures.token_refused()
        request.user = user
        lifetime = self._switches.token_lifetime
        access = _current(self._access, client, user, now)
        if access is None:
            access = _issue(self._access, client, user, now + lifetime)
            self.tokens_issued += 1
        left = access.expires_at - now if self._switches.early_expires_in == "remaining" else lifetime
        body = {"access_token": access.text, "scope": "useraccount", "token_type": "Bearer"}
        if grant == "password" or (
            grant == "refresh_token" and self._switches.refresh_reply_has_refresh_token
        ):
            refresh = _current(self._refresh, client, user, now)
            body["refresh_token"] = (
                refresh or _issue(self._refresh, client, user, now + _REFRESH_LIFETIME)
            ).text
        return json_reply(200, body | {"expires_in": max(round(left) - 1, 0)})

    def _grantee(self, form: dict[str, str], client: str, now: Timestamp) -> str | None:
        if form["grant_type"] == "password":
            name = form.get("username", "")
            return name if self._log_in(name, form.get("password", ""), now) else None
        if form["grant_type"] == "refresh_token":
            token = _find(self._refresh, form.get("refresh_token", ""), now)
            return token.user if token and token.client == client else None
        return USERNAME  # the application's own user

    def _log_in(self, user: str, password: str, now: Timestamp) -> bool:
        if user not in self.passwords or self.is_locked(user, now):
            return False
        if self.passwords[user] == password:
            del self._failures[user]
            return True
        self._failures[user] += 1
        if self._failures[user] >= _FAILURES_TO_LOCK:
            del self._failures[user]
            self._locked_at[user] = now
            self.lock_outs += 1
        return False


def _basic(credentials: str) -> tuple[str, str]:
    try:
        name, _, password = base64.b64decode(credentials).decode().partition(":")
    except ValueError:
        return "", ""
    return name, password


def _find(tokens: list[_Token], text: str, now: Timestamp) -> _Token | None:
    return next((token for token in tokens if token.text == text and now < token.expires_at), None)


def _current(tokens: list[_Token], client: str, user: str, now: Timestamp) -> _Token | None:
    """Asking again before a token expires gives the same token."""
    tokens[:] = [token for token in tokens if now < token.expires_at]
    return next((token for token in tokens if (token.client, token.user) == (client, user)), None)


def _issue(tokens: list[_Token], client: str, user: str, expires_at: Timestamp) -> _Token:
    tokens.append(_Token(secrets.token_urlsafe(48), client, user, expires_at))
    return tokens[-1]
