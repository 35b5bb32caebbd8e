from datetime import time

import pytest
from pydantic import TypeAdapter, ValidationError

from monitor.config.channels import AnyChannel
from monitor.config.instance import Instance
from monitor.config.maintenance import MaintenanceWindow
from monitor.config.settings import Settings
from monitor.config.urls import WebAddress, database_url, instance_url, listen_address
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
        (instance_url, "acme.service-now.com/our_portal", ACME),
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


@pytest.mark.parametrize("base", ["https://sn.example.com", "https://gw.example.com:8443/api/Snow-gw"])
@pytest.mark.parametrize(
    "page",
    [
        *("", "/", "/nav_to.do?uri=%2Fincident.do", "/now/nav/ui/classic/params/target/sysevent_list.do"),
        *("/sp", "/esc?id=ec_home", "/our_portal?id=index", "/api/now/table/sysevent", "/api/now", "/api"),
        *("/$pa_dashboard.do", "/login.do", "//navpage.do#a", "/x/acme/desk/home", "/now/sow/home"),
    ],
)
def test_a_gateway_path_is_kept_and_a_page_is_dropped(base, page):
    assert instance_url(base + page) == base


@pytest.mark.parametrize(
    "login",
    [
        *("admin:2024#Winter", "admin:2024/Winter", "admin:2024?Winter", "admin:#Winter", "admin:x#Winter"),
        *("svc.mon:2024#Winter", "svc.mon:2024/Winter", "me@corp.example:20#Winter", "admin:p@ss/Winter"),
        *("tok/en/Winter", "admin:12/ab/Winter", "admin:1?a=Winter"),
        *("admin:1/a?b=Winter", "admin:p@s.s/Winter", "corp.example/admin:Winter", "svc.mon:1?a/Winter"),
    ],
)
@pytest.mark.parametrize(
    ("key", "host"),
    [("heartbeat_url", "hooks"), *((key, "hooks.example.com") for key in ("external_url", "url", "proxy"))],
)
def test_a_login_that_changes_the_host_is_refused(key, host, login):
    given = {key: f"https://{login}@{host}/t"}
    instance = {"url": "acme", "auth": {"key": "k"}}
    with pytest.raises(ValidationError, match="wrong host") as raised:
        Instance(**instance | given) if key in Instance.model_fields else Settings(**given)
    assert "Winter" not in str(raised.value)


@pytest.mark.parametrize(
    "url",
    [
        "https://admin:2024%23Winter@hooks.example.com/t",
        "https://acme.webhook.office.com/webhookb2/1-a@2-b/IncomingWebhook/3/4",
        "https://hooks.example.com:8443/mail/ops@example.com",
        "https://hooks.example.com/ops@example.com",
        "http://relay:8080/send?to=ops@example.com",
        "http://127.0.0.1:8080/ops@example.com",
        "http://[::1]:8080/ops@example.com",
    ],
)
def test_an_at_sign_that_changes_nothing_is_kept(url):
    assert TypeAdapter(WebAddress).validate_python(url).get_secret_value() == url


def test_an_at_sign_in_a_database_password():
    assert database_url("postgresql://me@corp:a#/b@db/x?user=me@corp")
    with pytest.raises(FieldError, match="wrong host"):
        database_url("postgresql://me:p@ss@db/x")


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


def test_a_window_s_zone_is_the_monitor_s_unless_it_names_one():
    settings = Settings(timezone="Europe/Paris", maintenance=[{"start": "1am", "end": "2am"}, WINDOW])
    assert [window.timezone.key for window in settings.maintenance] == ["Europe/Paris", "Asia/Tokyo"]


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
