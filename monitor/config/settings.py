"""Every setting, with its default."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import time
from pathlib import Path
from typing import Annotated, Any, Self, TypeAlias

from pydantic import AfterValidator, Field, PrivateAttr, SecretStr, ValidationInfo, field_validator

from monitor.config import urls
from monitor.config.channels import AnyChannel, ChannelSettings, ServiceNowSettings
from monitor.config.fields import (
    Duration,
    Language,
    Listed,
    Secret,
    Section,
    TimeOrOff,
    WholeNumber,
    Zone,
    as_list,
)
from monitor.config.instance import Instance
from monitor.config.maintenance import MaintenanceWindow
from monitor.config.yaml.document import Document, KeyPath, Source
from monitor.util.locale import ENGLISH, UTC_ZONE, Locale, format_duration
from monitor.util.problems import FieldError, Problem, choose
from monitor.util.times import may_be_months

MAX_NAME = 64


def same_name(written: str, names: Iterable[str]) -> str | None:
    """The name that differs from this one at most as a variable's must: in letter case, or by _ for -."""
    return next((name for name in names if _as_variable(name) == _as_variable(written)), None)


def _as_variable(name: str) -> str:
    return "".join(c if c.isalnum() else "_" for c in unicodedata.normalize("NFKC", name).casefold())


def _name(name: str) -> str:
    if not (0 < len(name) <= MAX_NAME and name == name.strip() and "".join(name.split(" ")).isprintable()):
        raise FieldError("cannot be a name", f"Use up to {MAX_NAME} letters, digits, dashes and underscores.")
    return name


def _a_second_or_more(seconds: float) -> float:
    if seconds < 1:
        raise FieldError("must be at least 1s")
    return seconds


Name: TypeAlias = Annotated[str, AfterValidator(_name)]
Interval: TypeAlias = Annotated[Duration, AfterValidator(_a_second_or_more)]


@dataclass(frozen=True)
class Origin:
    """Where the settings were loaded from, and what could not be read."""

    document: Document = field(default=Document({}, Source("the configuration")), repr=False)
    sources: tuple[Path, ...] = ()  # every file that was read or looked for; a change calls for a reload
    warnings: tuple[str, ...] = ()
    unread: Mapping[KeyPath, Problem] = field(default_factory=dict)  # secrets and certificates not at hand


class Retention(Section):
    """How long the history is kept."""

    snapshots: Interval = Field(default=30 * 86400, description="What each check measured.")
    alerts: Interval = Field(default=400 * 86400, description="Resolved alerts.")
    history: Interval = Field(default=400 * 86400, description="Hourly roll-ups, for reports.")


class Settings(Section):
    """The configuration of sysevent-monitor."""

    instances: dict[Name, Instance] = Field(default_factory=dict, description="What to watch, by name.")
    interval: Interval = Field(default=900, description="The time between checks.")
    window: Interval = Field(
        default_factory=lambda given: max(given.get("interval", 0), 900),
        description="The time that counts and means cover. Default: the interval, or 15m if that is longer.",
    )
    late_after: Interval = Field(default=300, description="An event that starts later than this is late.")
    lookback: Interval = Field(
        default_factory=lambda given: max(given.get("window", 0), 25 * 3600),
        description="How long ago a finished event may have been created and still count. Default: 25h.",
    )
    retention: Retention = Field(default_factory=Retention)
    rules: Listed[Path] = Field(default=(), description="Rule files or folders. Default: rules.d, if any.")
    templates: Path | None = Field(
        default=None, description="A folder of templates that replace ours. Default: templates.d, if any."
    )
    database: urls.DatabaseAddress = Field(
        default=SecretStr("sqlite:///monitor.db"), description="A SQLite file, or postgresql://..."
    )
    listen: Annotated[str, AfterValidator(urls.listen_address)] = Field(
        default="127.0.0.1:9863", description="Where the metrics and pages are served."
    )
    external_url: Annotated[str, AfterValidator(urls.external_url)] | None = Field(
        default=None, description="The address at which people reach the pages, for links in notices."
    )
    web_password: Secret | None = Field(default=None, description="A password for the pages.")
    timeline_limit: WholeNumber = Field(
        default=10_000, ge=1, description="The most events that one timeline fetches."
    )
    heartbeat_url: urls.WebAddress | None = Field(default=None, description="Pinged after each stored cycle.")
    heartbeat_proxy: urls.ProxyAddress | None = Field(default=None, description="An HTTP proxy for it.")
    heartbeat_ca_file: Path | None = Field(
        default=None, description="A private certificate authority for it, in PEM."
    )
    timezone: Zone = Field(default=UTC_ZONE, description="For notices, reports and typed times.")
    language: Language = Field(default=ENGLISH, description="For notices, pages and reports: en or ja.")
    digest: TimeOrOff = Field(
        default=time(9), description="When the daily digest goes. `off` tells every warning at once."
    )
    channels: dict[Name, AnyChannel] = Field(default_factory=dict, description="Where notices go, by name.")
    maintenance: Listed[MaintenanceWindow] = Field(default=(), description="Recurring quiet times.")

    _origin: Origin = PrivateAttr(default_factory=Origin)

    @property
    def origin(self) -> Origin:
        return self._origin

    @property
    def locale(self) -> Locale:
        return Locale(self.language, self.timezone)

    def tells_incidents(self, channel: str) -> bool:
        """Whether the channel hears of incidents and gets the digest, and not of each alert by itself."""
        return self.digest is not None and channel in self.channels and self.channels[channel].for_people

    def locale_of(self, channel: str) -> Locale:
        """A channel's locale: its own, else the monitor's for people, and English and UTC for machines."""
        own = self.channels[channel]
        usual = self.locale if own.for_people else Locale()
        return Locale(own.language or usual.language, own.timezone or usual.zone)

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)

    def loaded_from(self, origin: Origin) -> Self:
        copy = self.model_copy()
        copy._origin = origin
        return copy

    @field_validator("window", "lookback")
    @classmethod
    def _leaves_no_gap(cls, seconds: float, info: ValidationInfo) -> float:
        other = "interval" if info.field_name == "window" else "window"
        if seconds < info.data.get(other, 0):
            cause = f"is shorter than `{other}`, so some events would go unseen"
            raise FieldError(cause, f"Make it at least {format_duration(info.data[other])}, or remove it.")
        return seconds

    @field_validator("retention", mode="before")
    @classmethod
    def _not_months(cls, retention: Any, info: ValidationInfo) -> Any:
        """Refuses 6m, which as minutes would erase the history, unless checks are seconds apart."""
        in_seconds = info.data.get("interval", 60) < 60
        for key, written in retention.items() if isinstance(retention, dict) else ():
            if isinstance(written, str) and may_be_months(written if in_seconds else written.upper()):
                mend = "Write days, such as 180d, or spell minutes out: 30min."
                raise FieldError("may mean months or minutes", mend, at=(key,))
        return retention

    @field_validator("rules", mode="before")
    @classmethod
    def _not_inline(cls, rules: Any) -> Any:
        if any(isinstance(each, dict) for each in as_list(rules)):
            mend = "Move the rules, with their `rules:` line, to a file in rules.d."
            raise FieldError("names files or folders here, and holds no rules itself", mend)
        return rules

    @field_validator("maintenance")
    @classmethod
    def _in_our_zone(cls, windows: tuple[MaintenanceWindow, ...], info: ValidationInfo) -> Any:
        ours = {"timezone": info.data.get("timezone", UTC_ZONE)}
        return tuple(w if "timezone" in w.model_fields_set else w.model_copy(update=ours) for w in windows)

    @field_validator("instances", "channels")
    @classmethod
    def _distinct_names(cls, named: dict[str, Any]) -> dict[str, Any]:
        seen: dict[str, str] = {}
        for name in named:
            if (first := seen.setdefault(_as_variable(name), name)) != name:
                raise FieldError(f"is too like `{first}` to be told apart", "Rename one.", at=(name,))
        return named

    @field_validator("channels")
    @classmethod
    def _of_known_instances(cls, channels: dict[str, ChannelSettings], info: ValidationInfo) -> Any:
        known = list(info.data.get("instances", ()))
        if not known:
            return channels
        return {name: _with_known_instances(name, each, known) for name, each in channels.items()}


def _with_known_instances(name: str, channel: ChannelSettings, known: list[str]) -> ChannelSettings:
    """The channel, with the instances that it names spelt as they are configured."""

    def instance(written: str, *at: str | int) -> str:
        if found := same_name(written, known):
            return found
        raise FieldError(
            f"names `{written}`, which is not an instance", choose(written, known), at=(name, *at)
        )

    names = tuple(instance(written, "instances", index) for index, written in enumerate(channel.instances))
    if isinstance(channel, ServiceNowSettings) and channel.instance:
        channel = channel.model_copy(update={"instance": instance(channel.instance, "instance")})
    return channel.model_copy(update={"instances": names})
