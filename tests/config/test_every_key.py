"""A value for every key loads, and is the same from the file, the environment, .env and KEY_file."""

import json
import re
from pathlib import Path

import pytest
from pydantic import SecretStr

from monitor.config.environment import variable_for
from monitor.config.layers import SETTINGS
from monitor.config.load import load_settings
from monitor.config.settings import Settings
from monitor.notify.templates import load_templates

ROOT = Path(__file__).parent.parent.parent
URL = "https://example.com/a?b=c"
PROXY = "http://u:p@example.com:3128"
ROUTING = {"timezone": "Europe/Paris", "language": "en", "instances": ["prod"], "min_severity": "critical"}
ROUTING |= {"match": {"queue": ["mail"]}, "exclude": {"event": ["hr.*"]}}
HTTP = ROUTING | {"url": URL, "ca_file": "a.pem", "proxy": PROXY}
MAIL = {"type": "email", "host": "smtp.example.com", "from": "a@example.com"}
CLIENT = {"client_id": "c", "client_secret": "s"}
LOGIN = {"username": "u", "password": "p"}
FILES = {"ca_file": "a.pem", "cert_file": "a.pem", "key_file": "a.pem"}
WINDOW = {"name": "n", "days": ["sat"], "start": "22:00", "end": "06:00", "timezone": "Asia/Tokyo"}
EVERYTHING = {
    "instances": {
        "prod": {"url": "a", "auth": {"type": "basic"} | LOGIN, "proxy": PROXY},
        "test": {"url": "b", "auth": {"type": "oauth", "refresh_token": "r"} | CLIENT | LOGIN},
        "dev": {"url": "c", "auth": {"type": "api_key", "key": "k", "header": "x-key"}},
        "lab": {"url": "d", "auth": {"type": "mtls"}} | FILES,
    },
    "interval": "5m",
    "window": "10m",
    "late_after": "2m",
    "lookback": "2d",
    "retention": {"snapshots": "1w", "alerts": "2w", "history": "3w"},
    "timezone": "Asia/Tokyo",
    "language": "ja",
    "digest": "08:30",
    "rules": ["mine"],
    "templates": "mine",
    "database": "postgresql://u:p@example.com/d",
    "listen": ":1",
    "external_url": "https://example.com/monitor",
    "web_password": "w",
    "timeline_limit": "1,000",
    "heartbeat_url": URL,
    "heartbeat_proxy": PROXY,
    "heartbeat_ca_file": "a.pem",
    "channels": {
        "mail": MAIL | ROUTING | LOGIN | {"port": "26", "tls": "implicit", "ca_file": "a.pem"},
        "m365": MAIL
        | {"to": ["b@example.com"], "hello": "monitor.example.com", "proxy": PROXY}
        | {"oauth": CLIENT | {"token_url": URL, "scope": "x"}},
        "hook": HTTP | {"type": "webhook", "secret": "whsec_YWJj", "headers": {"x-a": "b"}, "body": "{}"},
        "chat": HTTP | {"type": "slack"},
        "room": HTTP | {"type": "teams"},
        "pager": HTTP | {"type": "pagerduty", "routing_key": "k"},
        "am": HTTP | {"type": "alertmanager", "headers": {"x-a": "b"}},
        "desk": ROUTING
        | {"type": "servicenow", "instance": "dev", "table": "problem"}
        | {"fields": {"short_description": "{{ subject }}"}, "resolved_fields": {"state": "6"}},
    },
    "maintenance": [WINDOW | {"match": {"queue": "a*"}}],
}


def walk(value=EVERYTHING, shape=SETTINGS, path=()):
    """Each value with its shape and its path, a section before its keys."""
    if isinstance(value, dict):
        shape = shape.narrowed(value)
    yield value, shape, path
    if isinstance(value, dict):
        for key, each in value.items():
            yield from walk(each, shape.entry or shape.keys[key], (*path, key))


def models(shape=SETTINGS):
    yield from shape.models
    for inner in filter(None, (*shape.keys.values(), shape.entry, shape.item)):
        yield from models(inner)


def with_secret_files(value=EVERYTHING, shape=SETTINGS, name="secret"):
    section = {}
    for key, each in value.items():
        inner = shape.entry or shape.narrowed(value).keys[key]
        if isinstance(each, dict):
            section[key] = with_secret_files(each, inner, f"{name}.{key}")
        elif inner.holds(SecretStr):
            Path(f"{name}.{key}").write_text(f"{each}\r\n")
            section[f"{key}_file"] = f"{name}.{key}"
        else:
            section[key] = each
    return section


VARIABLES = {
    variable_for(path): value if isinstance(value, str) else json.dumps(value)
    for value, _, path in walk()
    if not isinstance(value, dict)
}


@pytest.fixture
def from_file(load):
    Path("a.pem").touch()
    Path("mine").mkdir()
    settings = load(json.dumps(EVERYTHING))
    Path("monitor.yaml").unlink()
    return settings


def same(settings, other):
    return all(getattr(settings, key) == getattr(other, key) for key in Settings.model_fields)


def test_the_example_has_every_key():
    window = walk(EVERYTHING["maintenance"][0], SETTINGS.keys["maintenance"].item)
    sections = [(value, shape) for value, shape, _ in (*walk(), *window) if isinstance(value, dict)]
    given = {(model, key) for value, shape in sections for model in shape.models for key in value}
    assert {(model, f.alias or key) for model in models() for key, f in model.model_fields.items()} == given


def test_from_the_file(from_file):
    assert (from_file.external_url, from_file.timeline_limit) == ("https://example.com/monitor", 1000)
    assert load_templates(from_file).external_url == from_file.external_url


def test_from_the_environment(from_file, monkeypatch):
    for name, value in VARIABLES.items():
        monkeypatch.setenv(name, value)
    assert same(load_settings(), from_file)


def test_from_dotenv(from_file):
    Path(".env").write_text("".join(f"{name}='{value}'\n" for name, value in VARIABLES.items()))
    assert same(load_settings(), from_file)


def test_every_secret_from_a_file(from_file, load):
    assert same(load(json.dumps(with_secret_files())), from_file)


def test_every_secret_but_the_database_may_be_out_of_reach(from_file):
    Path("monitor.yaml").write_text(json.dumps(with_secret_files()))
    lost = [path for path in Path().glob("secret.*") if path.name != "secret.database"]
    for path in [*lost, Path("a.pem")]:
        path.unlink()
    settings = load_settings(need_instances=False)
    assert list(settings.instances) == list(from_file.instances)
    assert len(settings.origin.warnings) == len(lost) + json.dumps(EVERYTHING).count("a.pem")


def test_every_key_is_described_for_editors():
    bare = {key for model in models() for key, field in model.model_fields.items() if not field.description}
    assert bare == {"type", "retention"}  # the choice of section and the section say what these are


def test_the_channels_page_loads_as_it_is_written():
    page = (ROOT / "docs/channels.md").read_text("utf-8").replace("/run/secrets/", "")
    blocks = re.findall(r"(?ms)^```yaml\n(.*?)^```", page)
    for name in re.findall(r"_file: ([\w-]+)", "".join(blocks)):
        Path(name).write_text(URL if name in ("slack", "teams", "hr", "it") else "YWJj")
    text = "".join(blocks).replace("  password_file: smtp\n", "")  # the next block takes its place
    Path("monitor.yaml").write_text("channels:\n" + re.sub(r"(?m)^", "  ", text))
    settings = load_settings(need_instances=False)
    load_templates(settings)
    assert (len({channel.type for channel in settings.channels.values()}), settings.origin.warnings) == (
        7,
        (),
    )
