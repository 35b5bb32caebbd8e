"""Where notices go."""

from typing import Annotated, ClassVar, Literal, TypeAlias

from pydantic import Field

from monitor.config.fields import Address, Listed, Secret, Section, SeverityName


class ChannelSettings(Section):
    # People get one message however many alerts there are; machines get several that each fit.
    alerts_per_notice: ClassVar[int | None] = None
    # Whether the receiver forgets a firing alert unless it is sent again and again.
    needs_resending: ClassVar[bool] = False

    instances: Listed[str] = ()  # none named: all
    min_severity: SeverityName = "info"


class EmailSettings(ChannelSettings):
    type: Literal["email"] = "email"
    host: str
    sender: str = Field(alias="from")
    to: Listed[Address] = ()


class WebhookSettings(ChannelSettings):
    alerts_per_notice = 100

    type: Literal["webhook"] = "webhook"
    url: Secret


AnyChannel: TypeAlias = Annotated[EmailSettings | WebhookSettings, Field(discriminator="type")]
