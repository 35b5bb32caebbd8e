"""The access token with which XOAUTH2 logs in to a mail server."""

import json
from urllib.parse import urlencode

from monitor.config.channels import EmailSettings, MailOAuth
from monitor.notify.channel import DeliveryError
from monitor.notify.channels.endpoint import Endpoint
from monitor.util.clock import Clock, Timestamp


class MailToken:
    def __init__(self, oauth: MailOAuth, settings: EmailSettings, clock: Clock) -> None:
        self._oauth = oauth
        self._clock = clock
        self._endpoint = Endpoint(oauth.token_url, settings, secrets=[oauth.client_secret])
        self._token = ""
        self._renew_at: Timestamp = 0

    def get(self) -> str:
        if not self._token or self._clock() >= self._renew_at:
            self._renew()
        return self._token

    def forget(self) -> None:
        self._token = ""

    def _renew(self) -> None:
        form = {
            "grant_type": "client_credentials",
            "client_id": self._oauth.client_id,
            "client_secret": self._oauth.client_secret.get_secret_value(),
            "scope": self._oauth.scope,
        }
        asked_at = self._clock()
        try:
            reply = self._endpoint.post(
                urlencode(form).encode(), {"content-type": "application/x-www-form-urlencoded"}
            )
        except DeliveryError as error:  # never permanent: it is the login that is wrong, not the notice
            raise DeliveryError(f"no token for XOAUTH2: {error}", retry_after=error.retry_after) from None
        try:
            grant = json.loads(reply.body)
            token, lifetime = grant["access_token"], float(grant.get("expires_in", 0))
        except (ValueError, TypeError, KeyError, RecursionError):
            token, lifetime = None, 0
        if not token or not isinstance(token, str):
            raise DeliveryError(
                "no token for XOAUTH2: the reply holds no access_token; check oauth.token_url"
            )
        self._token, self._renew_at = token, asked_at + lifetime * 0.9
