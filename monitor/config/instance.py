"""How to reach one instance."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from monitor.config.fields import Secret, Section


class BasicAuth(Section):
    type: Literal["basic"] = "basic"
    username: str
    password: Secret


class OAuth(Section):
    """The grant follows from what is given: a refresh token, a user and password, or the client alone."""

    type: Literal["oauth"] = "oauth"
    client_id: str
    client_secret: Secret
    username: str | None = None
    password: Secret | None = None
    refresh_token: Secret | None = None


class ApiKey(Section):
    type: Literal["api_key"] = "api_key"
    key: Secret
    header: str = "x-sn-apikey"


class MutualTls(Section):
    """The client certificate is the whole login."""

    type: Literal["mtls"] = "mtls"


class Instance(Section):
    url: str  # scheme and host, with no closing slash
    auth: Annotated[BasicAuth | OAuth | ApiKey | MutualTls, Field(discriminator="type")]
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    proxy: Secret | None = None
