from datetime import time

import pytest
from pydantic import TypeAdapter, ValidationError

from monitor.config.channels import AnyChannel
from monitor.config.instance import Instance
from monitor.config.maintenance import MaintenanceWindow
from monitor.config.settings import Settings
from monitor.config.urls import database_url, instance_url, listen_address
from monitor.util.problems import FieldError

ACME = "https://acme.service-now.com"
HOOK = "https://hooks.example/a"
WINDOW = {"start": "22:00", "end": "24:00", "timezone": "asia/tokyo"}


@pytest.mark.parametrize(
    ("read", "written", "meant"),
    [
        (instance_url, " ＡＣＭＥ ", ACME),
        (instance_url, "acme.", ACME),
        (instance_url, "acme.service-now.com/", ACME),
        (instance_url, "HTTPS://Acme.service-now.com:443/nav_to.do?uri=a@b#x", ACME),
        (instance_url, "http://[::1]:8080/", "http://[::1]:8080"),
        (listen_address, "9863", "127.0.0.1:9863"),
        (listen_address, ":9863", "0.0.0.0:9863"),
        (listen_address, "[::1]:0", "[::1]:0"),
        (database_url, "data/m.db", "sqlite:///data/m.db"),
        (database_url, "sqlite:////var/m.db", "sqlite:////var/m.db"),
        (database_url, "postgres://u:p@h/d", "postgresql://u:p@h/d"),
    ],
)
def test_addresses(read, written, meant):
    assert read(written) == meant


@pytest.mark.parametrize(
    ("read", "written"),
    [
        *((instance_url, text) for text in ("http://acme.example", "u:p@acme", "ftp://acme", "a b", "a:b")),
        *((listen_address, text) for text in ("localhost", "::1:9863", ":70000", "")),
        *(
            (database_url, text)
            for text in ("sqlite://m.db", "postgresql:/h/d", ":memory:", "host=h dbname=d")
        ),
    ],
)
def test_wrong_addresses(read, written):
    with pytest.raises(FieldError):
        read(written)


@pytest.mark.parametrize(
    ("keys", "kind"),
    [
        ({"auth": {"username": "u", "password": "p"}}, "basic"),
        ({"auth": {"client_id": "c", "client_secret": "s", "username": "u", "password": "p"}}, "oauth"),
        ({"auth": {"key": "k\n"}}, "api_key"),
        ({"cert_file": "c.pem"}, "mtls"),
    ],
)
def test_the_login_s_type_is_inferred(keys, kind):
    assert Instance(url="acme", **keys).auth.type == kind


@pytest.mark.parametrize("auth", [{"type": "mtls"}, {"key": "a\nb"}, {"key": "鍵"}])
def test_a_login_that_cannot_work(auth):
    with pytest.raises(ValidationError):
        Instance(url="acme", auth=auth)


@pytest.mark.parametrize(
    ("written", "days"),
    [
        (["Sat", "sunday"], (5, 6)),
        ("mon-fri", (0, 1, 2, 3, 4)),
        ("fri-mon", (0, 4, 5, 6)),
        ("土、日", (5, 6)),
    ],
)
def test_maintenance_windows(written, days):
    window = MaintenanceWindow(days=written, **WINDOW)
    assert (window.days, window.start, window.end, window.timezone.key) == (
        days,
        time(22),
        time(0),
        "Asia/Tokyo",
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"days": "1"}, "not a day"),
        ({"start": "22"}, "not a time"),
        ({"start": "24:00"}, "cannot be 24:00"),
        ({"timezone": "Tokio"}, "Did you mean `Asia/Tokyo`"),
        ({"timezone": "JST"}, "Write it like"),
    ],
)
def test_wrong_maintenance_windows(keys, message):
    with pytest.raises(ValidationError, match=message):
        MaintenanceWindow(**WINDOW | keys)


def test_settings_made_in_code_ignore_the_environment(monkeypatch):
    monkeypatch.setenv("SYSEVENT_LISTEN", ":1")
    settings = Settings(interval=1800.0)
    assert (settings.window, settings.address) == (1800, ("127.0.0.1", 9863))


@pytest.mark.parametrize(
    ("keys", "stored"),
    [
        ({"type": "email", "host": "smtp.example", "from": "m@example.com"}, "f314774428f8"),
        ({"type": "webhook", "url": HOOK}, "c44dfb76f908"),
        ({"type": "slack", "url": HOOK}, "d74c4317918b"),
        ({"type": "teams", "url": HOOK}, "bc0866a02075"),
        ({"type": "pagerduty", "url": HOOK, "routing_key": "k"}, "ed3d603672ee"),
        ({"type": "alertmanager", "url": HOOK}, "128964539cfe"),
        ({"type": "servicenow"}, "cacf2485357a"),
    ],
)
def test_a_channel_keeps_the_target_that_databases_hold(keys, stored):
    """With another digest, an upgrade would announce every open alert again."""
    assert TypeAdapter(AnyChannel).validate_python(keys).target == stored
