"""Where notices go."""

import base64
import hashlib
import re
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self, TypeAlias
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from monitor.config.fields import (
    Address,
    HeaderSecret,
    Keyword,
    Language,
    Line,
    Listed,
    Secret,
    Section,
    SeverityName,
    WholeNumber,
    Zone,
    narrow,
    secret_check,
)
from monitor.config.matchers import MatcherField
from monitor.config.urls import ProxyAddress, TokenAddress, WebAddress, is_loopback
from monitor.util.problems import FieldError, InputError

_SMTP_PORTS = {"starttls": 587, "implicit": 465, "none": 25}
_OWN_HEADERS = ("content-length", "transfer-encoding", "webhook-id", "webhook-timestamp", "webhook-signature")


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


Headers: TypeAlias = Annotated[
    dict[str, HeaderSecret],
    AfterValidator(_sendable),
    Field(description="Sent with each request. NAME_file takes a value from a file."),
]
PlatformName: TypeAlias = Annotated[Keyword[str], AfterValidator(_platform_name)]


class ChannelSettings(Section):
    # Mail and chat: alerts are told by incident, and usual warnings wait for the digest.
    for_people: ClassVar[bool] = False
    # People get one message however many alerts there are; machines get several that each fit.
    alerts_per_notice: ClassVar[int | None] = None
    # Whether the receiver forgets a firing alert unless it is sent again and again.
    needs_resending: ClassVar[bool] = False
    notices_a_minute: ClassVar[int | None] = None

    type: str
    instances: Listed[str] = Field(default=(), description="Only these instances. Default: all.")
    min_severity: SeverityName = Field(default="info", description="Only alerts of this severity or above.")
    match: MatcherField = Field(
        default_factory=dict, description="Only these alerts: globs by label. `event` also matches a culprit."
    )
    exclude: MatcherField = Field(
        default_factory=dict, description="Not these alerts, written as `match` is."
    )
    timezone: Zone | None = Field(default=None, description="Default: the monitor's for people, else UTC.")
    language: Language | None = Field(default=None, description="Default: the monitor's for people, else en.")

    @property
    def target(self) -> str:
        """A hash that identifies the receiver. It stays the same when the channel is renamed."""
        try:
            receiver = self._receiver()
        except InputError:  # a secret cannot be read, so this process only replays or previews
            receiver = None
        return hashlib.sha256(repr((self.type, receiver)).encode()).hexdigest()[:12]

    @property
    def resends_ends(self) -> bool:
        return False

    def _receiver(self) -> object:
        """The settings that identify the receiver. Mail has none: each recipient is one."""
        return None


class ConnectingSettings(ChannelSettings):
    """A channel that makes connections of its own, and not through an instance's settings."""

    ca_file: Path | None = Field(default=None, description="A private certificate authority, in PEM.")
    proxy: ProxyAddress | None = Field(
        default=None, description="An HTTP proxy: http://USER:PASSWORD@HOST:PORT. For mail, only for `oauth`."
    )


class MailOAuth(Section):
    """The client credentials with which to get tokens for XOAUTH2."""

    token_url: TokenAddress = Field(description="The identity provider's token endpoint.")
    client_id: Line = Field(description="The application's ID.")
    client_secret: Secret = Field(description="The application's secret.")
    scope: Line = Field(default="https://outlook.office365.com/.default", description="What to ask for.")


class EmailSettings(ConnectingSettings):
    """Mail, through an SMTP server."""

    for_people = True

    type: Literal["email"] = "email"
    host: str = Field(description="The server's name or address, without a port.")
    port: Annotated[WholeNumber, Field(ge=1, le=65535)] | None = Field(
        default=None, description="Default: 587 for starttls, 465 for implicit and 25 for none."
    )
    tls: Keyword[Literal["starttls", "implicit", "none"]] = Field(
        default_factory=lambda given: "implicit" if given.get("port") == 465 else "starttls",
        description="How the connection is encrypted. Default: starttls, or implicit on port 465.",
    )
    hello: str | None = Field(default=None, description="The name to greet it with. Default: this host's.")
    sender: Address = Field(alias="from", description="The sender's address.")
    to: Listed[Address] = Field(default=(), description="Who gets every notice, beside a rule's watch list.")
    username: Line | None = Field(default=None, description="For the login. With `oauth`, default: `from`.")
    password: Secret | None = Field(default=None, description="For the login.")
    oauth: MailOAuth | None = Field(default=None, description="XOAUTH2, in place of a password.")

    @property
    def address(self) -> tuple[str, int]:
        return self.host, self.port or _SMTP_PORTS[self.tls]

    @field_validator("host")
    @classmethod
    def _host_alone(cls, host: str) -> str:
        host = narrow(host).strip("[]")
        if not re.fullmatch(r"[\w.-]+|[0-9a-fA-F.]*(:[0-9a-fA-F.]*){2,7}", host):
            raise FieldError("is not a host name", "Write it like smtp.example.com; the port goes in `port`.")
        return host

    @field_validator("hello")
    @classmethod
    def _domain_or_literal(cls, hello: str | None) -> str | None:
        name = hello and narrow(hello)
        if name and not re.fullmatch(r"[\w.-]+|\[[\w.:]+\]", name, re.ASCII):
            raise FieldError("is not a host name", "Write it like monitor.example.com.")
        return name

    @model_validator(mode="after")
    def _proxy_only_for_tokens(self) -> Self:
        if self.proxy and not self.oauth:
            mend = "Remove it, and name a mail relay that this machine can reach in `host`."
            raise FieldError("is only for the tokens of `oauth`, not for mail itself", mend, at=("proxy",))
        return self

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
        if (self.password or self.oauth) and self.tls == "none" and not is_loopback(self.host):
            raise FieldError("cannot be none with a login", "Use starttls or implicit.", at=("tls",))
        return self


def _without_login(url: SecretStr) -> str:
    parts = urlsplit(url.get_secret_value())
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()


def signing_key(secret: str) -> bytes:
    """Decodes the secret. As in Standard Webhooks' libraries, the prefix and padding are optional."""
    encoded = secret.removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise FieldError("must be whsec_ and base64", "Make one with: echo whsec_$(openssl rand -base64 32)")
    return key


def _decodable(secret: str) -> str:
    signing_key(secret)
    return secret


class WebhookSettings(ConnectingSettings):
    """A POST of JSON to any address."""

    alerts_per_notice = 50  # about 50 kB, where many web frameworks stop at 100

    type: Literal["webhook"] = "webhook"
    url: WebAddress = Field(description="Where to post.")
    secret: Annotated[Secret, secret_check(_decodable)] | None = Field(
        default=None, description="Signs each request: whsec_ and base64."
    )
    headers: Headers = Field(default_factory=dict)
    body: str | None = Field(default=None, description="A template of JSON. Default: Alertmanager's.")

    def _receiver(self) -> object:
        return _without_login(self.url)


class SlackSettings(ConnectingSettings):
    """A message in a Slack channel."""

    for_people = True

    type: Literal["slack"] = "slack"
    url: WebAddress = Field(description="An incoming webhook's address.")

    def _receiver(self) -> object:
        return _without_login(self.url)


class TeamsSettings(ConnectingSettings):
    """A card in a Microsoft Teams channel."""

    for_people = True

    type: Literal["teams"] = "teams"
    url: WebAddress = Field(description="The address of a workflow that posts the card it is sent.")

    def _receiver(self) -> object:
        return _without_login(self.url)


class PagerDutySettings(ConnectingSettings):
    """An event for each alert, through Events API v2."""

    alerts_per_notice = 1
    notices_a_minute = 120  # what PagerDuty takes for one routing key

    type: Literal["pagerduty"] = "pagerduty"
    routing_key: Secret = Field(description="The service's integration key.")
    url: WebAddress = Field(
        default=SecretStr("https://events.pagerduty.com/v2/enqueue"), description="For another region."
    )

    def _receiver(self) -> object:
        return _without_login(self.url), self.routing_key.get_secret_value()


class AlertmanagerSettings(ConnectingSettings):
    """Alerts for Prometheus's Alertmanager to route."""

    alerts_per_notice = 256  # as many as Prometheus sends at once
    needs_resending = True

    type: Literal["alertmanager"] = "alertmanager"
    url: Listed[WebAddress] = Field(min_length=1, description="Every replica, not a load balancer.")
    headers: Headers = Field(default_factory=dict)

    @property
    def resends_ends(self) -> bool:
        """Whether resolved alerts are repeated too, for a replica that missed the notice."""
        return len(self.url) > 1

    def _receiver(self) -> object:
        return sorted(map(_without_login, self.url))


class ServiceNowSettings(ChannelSettings):
    """A record on an instance for each alert."""

    alerts_per_notice = 1
    notices_a_minute = 60  # each is a search and a write on the instance

    type: Literal["servicenow"] = "servicenow"
    instance: str | None = Field(default=None, description="Default: the one that the alert is about.")
    table: PlatformName = Field(default="incident", description="A table that extends task.")
    fields: dict[PlatformName, str] = Field(default_factory=dict, description="Templates, for a new record.")
    resolved_fields: dict[PlatformName, str] = Field(
        default_factory=dict, description="Templates, for the fields to set when the alert resolves."
    )

    @field_validator("fields", "resolved_fields")
    @classmethod
    def _not_ours(cls, fields: dict[str, str]) -> dict[str, str]:
        for name in ("correlation_id", "correlation_display", "sys_id"):
            if name in fields:
                raise FieldError("is how the monitor finds its records again", "Remove it.", at=(name,))
        return fields

    def _receiver(self) -> object:
        return self.instance, self.table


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
