"""Describes what users' programs rely on, a line for each name: flags, JSON, metrics, routes and the like."""

import dataclasses
import inspect
import json
import time
from collections.abc import Mapping
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families
from starlette.routing import Mount

from monitor import simulator
from monitor.config.settings import Settings
from monitor.notify import samples
from monitor.notify.templates import load_templates
from monitor.web.server import create_app
from tests.manual.manual import COMMANDS, ROOT
from tests.support.cli import cli
from tests.support.daemon import write_config
from tests.support.receivers import Receiver
from tests.web.watched import watching

KEPT = Path(__file__).parent
_JSON_KINDS = {bool: "boolean", int: "number", float: "number", str: "text"}
_WITH_JSON = {
    ("check",): (),
    ("doctor",): (),
    ("timeline",): ("--queue", "default"),
    ("alerts", "list"): (),
    ("alerts", "show"): (1,),
    ("silences", "list"): (),
    ("rules", "list"): (),
    ("rules", "backtest"): (),
}


def describe(folder):
    with Receiver() as hook:
        channels = {"hook": {"type": "webhook", "url": hook.url}}
        with watching(folder, channels=channels) as watched:
            watched.clock.now = time.time() // 1
            watched.hold_up_the_queue()
            watched.check()
            config = write_config(folder, watched.instance_url, channels=channels)
            running = {*_metrics(watched), *_routes(create_app(watched.runtime, "127.0.0.1").routes)}
            running |= {*_json_output(config)}
        running |= {*_shape("webhook", hook.posts[0].json)}
    return running | {*_flags(), *_keys(), *_template_values(), *_simulator()}


def _flags():
    for words, command in COMMANDS.items():
        for parameter in command.params:
            for name in (*parameter.opts, *parameter.secondary_opts):
                yield f"command {' '.join(words)} {name if name.startswith('-') else 'ARGUMENT'}"


def _json_output(config):
    cli("silences", "add", "queue=other", "--for", "1h", "--comment", "why", "--config", config)
    cli("notify", "test", "hook", "--config", config)
    for words, arguments in _WITH_JSON.items():
        result = cli(*words, *arguments, "--json", "--config", config)
        yield from _shape(f"json {' '.join(words)} ", result.json)


def _shape(path, value):
    if isinstance(value, dict):
        for key, each in value.items():
            yield f"{path}.{key}"
            yield from _shape(f"{path}.{key}", each)
    elif isinstance(value, list):
        for each in value:
            yield from _shape(f"{path}[]", each)
    elif value is not None:
        yield f"{path} is {_JSON_KINDS[type(value)]}"


def _metrics(watched):
    for family in text_string_to_metric_families(watched.http.get("/metrics").text):
        if family.name.startswith("sysevent"):
            yield f"metric {family.name} is {family.type}"
            yield from (
                f"metric {each.name} {','.join(sorted(each.labels))}".strip() for each in family.samples
            )


def _routes(routes):
    for route in routes:
        if isinstance(route, Mount):
            yield from _routes(route.routes)
        else:
            yield from (f"route {method} {route.path}" for method in route.methods)


def _keys():
    def walk(path, part, definitions):
        part = definitions[part["$ref"].rpartition("/")[2]] if "$ref" in part else part
        for key, each in part.get("properties", {}).items():
            yield f"{path}.{key}"
            yield from walk(f"{path}.{key}", each, definitions)
        inner = (*part.get("anyOf", ()), *part.get("oneOf", ()), part.get("items"))
        for each in (*inner, part.get("additionalProperties")):
            if isinstance(each, dict):
                yield from walk(path, each, definitions)

    for name in ("config", "rules"):
        schema = json.loads((ROOT / "schemas" / f"{name}.schema.json").read_text("utf-8"))
        yield from walk(f"key {name}", schema, schema["$defs"])


def _template_values():
    def walk(path, value):
        if dataclasses.is_dataclass(value):
            for field in dataclasses.fields(value):
                yield f"{path}.{field.name}"
                yield from walk(f"{path}.{field.name}", getattr(value, field.name))
        elif isinstance(value, tuple):
            for each in value[:5]:
                yield from walk(f"{path}[]", each)
        elif isinstance(value, Mapping):
            yield from (f"{path}.{key}" for key in value)

    templates = load_templates(Settings(external_url="https://monitor.example.com"))
    yield from (f"template file {path.name}" for path in ROOT.glob("templates/notify/*"))
    for notice in samples.every_kind().values():
        yield from walk("template value ", templates.draft(notice).view)


def _simulator():
    """The names that the simulator's page shows, with their parameters."""
    page = (ROOT / "docs" / "simulator.md").read_text("utf-8")

    def shown(name):
        return not name.startswith("_") and any(f"{lead}{name}" in page for lead in "`.")

    def parameters(path, value):
        yield path
        if inspect.isfunction(value) or inspect.isclass(value):
            yield from (f"{path}({name})" for name in inspect.signature(value).parameters if name != "self")

    for name in simulator.__all__:
        offered = getattr(simulator, name)
        yield from parameters(f"simulator {name}", offered)
        if isinstance(offered, Mapping):
            yield from (f"simulator {name}[{key}]" for key in offered)
        else:
            for member in filter(shown, getattr(offered, "__dict__", ())):
                yield from parameters(f"simulator {name}.{member}", getattr(offered, member))
