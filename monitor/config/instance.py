"""How to reach one instance."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import PydanticKnownError

from monitor.config.fields import HeaderSecret, Line, Secret, Section
from monitor.config.urls import ProxyAddress, instance_url
from monitor.util.problems import FieldError


class BasicAuth(Section):
    """A user's name and password."""

    type: Literal["basic"] = "basic"
    username: Line = Field(description="The account's user ID.")
    password: Secret = Field(description="The account's password.")

    @field_validator("username")
    @classmethod
    def _sendable(cls, username: str) -> str:
        if ":" in username:
            raise FieldError("holds a colon, which Basic authentication cannot send", "Give the name alone.")
        return username


class OAuth(Section):
    """The grant follows from what is given: a refresh token, a user and password, or the client alone."""

    type: Literal["oauth"] = "oauth"
    client_id: Line = Field(description="From the instance's application registry.")
    client_secret: Secret = Field(description="The client's secret.")
    username: Line | None = Field(default=None, description="For the password grant.")
    password: Secret | None = Field(
        default=None, validate_default=True, description="For the password grant."
    )
    refresh_token: Secret | None = Field(default=None, description="For the refresh grant.")

    @field_validator("password")
    @classmethod
    def _with_its_user(cls, password: SecretStr | None, info: ValidationInfo) -> SecretStr | None:
        if password is None and info.data.get("username"):
            raise PydanticKnownError("missing")
        if password is not None and info.data.get("username", "") is None:
            raise FieldError("needs a `username`", "Add it, or remove the password.")
        return password


class ApiKey(Section):
    """A REST API key."""

    type: Literal["api_key"] = "api_key"
    key: HeaderSecret = Field(description="The key's token.")
    header: Line = Field(default="x-sn-apikey", description="The header that carries it.")

    @field_validator("header")
    @classmethod
    def _header_name(cls, header: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", header):
            raise FieldError("is not the name of a header", "Write it like x-sn-apikey.")
        return header


class MutualTls(Section):
    """The client certificate is the whole login."""

    type: Literal["mtls"] = "mtls"


def _with_type(auth: Any) -> Any:
    if not isinstance(auth, dict) or "type" in auth:
        return auth
    if auth.keys() & {"client_id", "client_secret", "refresh_token"}:
        return {"type": "oauth", **auth}
    return {"type": "api_key" if auth.keys() & {"key", "header"} else "basic", **auth}


class Instance(Section):
    """A ServiceNow instance to watch."""

    # Kept as scheme, host and gateway path, with no closing slash.
    url: Annotated[str, AfterValidator(instance_url)] = Field(
        description="Its name (acme), its host, the address of any of its pages, or that of its gateway."
    )
    auth: Annotated[
        BasicAuth | OAuth | ApiKey | MutualTls, Field(discriminator="type"), BeforeValidator(_with_type)
    ] = Field(description="How to log in. Left out, `type` follows from the other keys.")
    ca_file: Path | None = Field(default=None, description="A private certificate authority, in PEM.")
    cert_file: Path | None = Field(default=None, description="A client certificate, in PEM.")
    key_file: Path | None = Field(default=None, description="Its private key, if that is a separate file.")
    proxy: ProxyAddress | None = Field(
        default=None, description="An HTTP proxy: http://USER:PASSWORD@HOST:PORT."
    )

    @model_validator(mode="before")
    @classmethod
    def _certificate_alone(cls, data: Any) -> Any:
        if isinstance(data, dict) and "cert_file" in data and not data.get("auth"):
            return {**data, "auth": MutualTls()}
        return data

    @model_validator(mode="after")
    def _has_certificate(self) -> Self:
        if self.cert_file is None and (self.key_file or isinstance(self.auth, MutualTls)):
            at = ("key_file",) if self.key_file else ("auth",)
            raise FieldError("needs a client certificate", "Add `cert_file` beside `url`.", at=at)
        return self
