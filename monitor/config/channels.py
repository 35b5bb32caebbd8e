"""Where notices go."""

import base64
import ipaddress
import re
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self, TypeAlias
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from monitor.config.fields import (
    Address,
    HeaderSecret,
    Keyword,
    Listed,
    Secret,
    Section,
    SeverityName,
    WholeNumber,
)
from monitor.problems import FieldError

_SMTP_PORTS = {"starttls": 587, "implicit": 465, "none": 25}
_OWN_HEADERS = ("content-length", "transfer-encoding", "webhook-id", "webhook-timestamp", "webhook-signature")


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _web_address(url: SecretStr) -> SecretStr:
    text = url.get_secret_value()
    try:
        parts = urlsplit(text)
        sound = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        sound = False
    if not sound or not text.isprintable() or " " in text:
        raise FieldError("is not a web address", "Write one that starts with https:// and has no spaces.")
    return url


def _sendable(headers: dict[str, SecretStr]) -> dict[str, SecretStr]:
    for name in headers:
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
            raise FieldError("holds a name that no header can have", "Write each as `Name: value`.")
        if name.lower() in _OWN_HEADERS:
            raise FieldError("is set by the monitor itself", "Remove it.", at=(name,))
    return headers


def _platform_name(name: str) -> str:
    if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
        raise FieldError(
            "is not a name on the platform", "Write the name and not the label, like assignment_group."
        )
    return name


WebAddress: TypeAlias = Annotated[Secret, AfterValidator(_web_address)]
Headers: TypeAlias = Annotated[dict[str, HeaderSecret], AfterValidator(_sendable)]
PlatformName: TypeAlias = Annotated[Keyword[str], AfterValidator(_platform_name)]


class ChannelSettings(Section):
    # People get one message however many alerts there are; machines get several that each fit.
    alerts_per_notice: ClassVar[int | None] = None
    # Whether the receiver forgets a firing alert unless it is sent again and again.
    needs_resending: ClassVar[bool] = False

    instances: Listed[str] = ()  # none named: all
    min_severity: SeverityName = "info"


class MailOAuth(Section):
    """The client credentials with which to get tokens for XOAUTH2."""

    token_url: WebAddress
    client_id: str
    client_secret: Secret
    scope: str = "https://outlook.office365.com/.default"

    @field_validator("token_url")
    @classmethod
    def _encrypted(cls, url: SecretStr) -> SecretStr:
        parts = urlsplit(url.get_secret_value())
        if parts.scheme != "https" and not _is_loopback(parts.hostname or ""):
            raise FieldError("must start with https://", "Plain http would expose the client secret.")
        return url


class EmailSettings(ChannelSettings):
    type: Literal["email"] = "email"
    host: str
    port: Annotated[WholeNumber, Field(ge=1, le=65535)] | None = None
    tls: Keyword[Literal["starttls", "implicit", "none"]] = "starttls"
    ca_file: Path | None = None
    sender: Address = Field(alias="from")
    to: Listed[Address] = ()
    username: str | None = None
    password: Secret | None = None
    oauth: MailOAuth | None = None

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or _SMTP_PORTS[self.tls]

    @field_validator("host")
    @classmethod
    def _host_alone(cls, host: str) -> str:
        host = host.strip().strip("[]")
        if not re.fullmatch(r"[\w.-]+|[0-9a-fA-F.]*(:[0-9a-fA-F.]*){2,7}", host):
            raise FieldError("is not a host name", "Write it like smtp.example.com; the port goes in `port`.")
        return host

    @model_validator(mode="after")
    def _one_safe_login(self) -> Self:
        if self.password and self.oauth:
            raise FieldError("has both `password` and `oauth`", "Keep one.")
        if self.password and not self.username:
            raise FieldError("has a password but no `username`", "Add it.")
        if self.username and not (self.password or self.oauth):
            raise FieldError(
                "has a username but no way to log in", "Add `password`, `password_file` or `oauth`."
            )
        if (self.password or self.oauth) and self.tls == "none" and not _is_loopback(self.host):
            raise FieldError("cannot be none with a login", "Use starttls or implicit.", at=("tls",))
        return self


class HttpChannelSettings(ChannelSettings):
    ca_file: Path | None = None


class WebhookSettings(HttpChannelSettings):
    alerts_per_notice = 50  # about 50 kB, where many web frameworks stop at 100

    type: Literal["webhook"] = "webhook"
    url: WebAddress
    secret: Secret | None = None
    headers: Headers = Field(default_factory=dict)
    body: str | None = None  # a template of JSON

    @field_validator("secret")
    @classmethod
    def _decodable(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret is not None:
            signing_key(secret)
        return secret


def signing_key(secret: SecretStr) -> bytes:
    """Standard Webhooks signs with the decoded bytes, and its libraries let the prefix and padding go."""
    encoded = secret.get_secret_value().removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise FieldError("must be whsec_ and base64", "Make one with: echo whsec_$(openssl rand -base64 32)")
    return key


class SlackSettings(HttpChannelSettings):
    type: Literal["slack"] = "slack"
    url: WebAddress


class TeamsSettings(HttpChannelSettings):
    type: Literal["teams"] = "teams"
    url: WebAddress


class PagerDutySettings(HttpChannelSettings):
    alerts_per_notice = 1

    type: Literal["pagerduty"] = "pagerduty"
    routing_key: Secret
    url: WebAddress = SecretStr("https://events.pagerduty.com/v2/enqueue")


class AlertmanagerSettings(HttpChannelSettings):
    alerts_per_notice = 256  # as many as Prometheus sends at once
    needs_resending = True

    type: Literal["alertmanager"] = "alertmanager"
    url: Listed[WebAddress] = Field(min_length=1)  # every replica
    headers: Headers = Field(default_factory=dict)


class ServiceNowSettings(ChannelSettings):
    alerts_per_notice = 1

    type: Literal["servicenow"] = "servicenow"
    instance: str | None = None  # None: the one that the alert is about
    table: PlatformName = "incident"
    fields: dict[PlatformName, str] = Field(default_factory=dict)  # templates, for a new record
    resolved_fields: dict[PlatformName, str] = Field(default_factory=dict)  # and for the recovery

    @field_validator("fields", "resolved_fields")
    @classmethod
    def _not_ours(cls, fields: dict[str, str]) -> dict[str, str]:
        for name in ("correlation_id", "correlation_display"):
            if name in fields:
                raise FieldError("is how the monitor finds its records again", "Remove it.", at=(name,))
        return fields


AnyChannel: TypeAlias = Annotated[
    EmailSettings
    | WebhookSettings
    | SlackSettings
    | TeamsSettings
    | PagerDutySettings
    | AlertmanagerSettings
    | ServiceNowSettings,
    Field(discriminator="type"),
]
