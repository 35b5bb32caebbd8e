"""Every setting, with its default."""

from pathlib import Path

from pydantic import SecretStr

from monitor.config.channels import AnyChannel
from monitor.config.fields import Duration, Listed, Secret, Section
from monitor.config.instance import Instance
from monitor.config.maintenance import MaintenanceWindow


class Retention(Section):
    snapshots: Duration = 30 * 86400
    alerts: Duration = 400 * 86400


class Settings(Section):
    instances: dict[str, Instance] = {}
    interval: Duration = 900
    window: Duration = 900
    late_after: Duration = 300
    lookback: Duration = 25 * 3600
    retention: Retention = Retention()
    rules: Listed[Path] = ()
    templates: Path | None = None
    database: Secret = SecretStr("sqlite:///monitor.db")
    listen: str = "127.0.0.1:9863"
    external_url: str | None = None
    web_password: Secret | None = None
    timeline_limit: int = 10_000
    heartbeat_url: Secret | None = None
    channels: dict[str, AnyChannel] = {}
    maintenance: tuple[MaintenanceWindow, ...] = ()

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)
