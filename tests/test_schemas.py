import json
import re
import runpy
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

from monitor.config.instance import ApiKey, BasicAuth, Instance, OAuth
from monitor.config.maintenance import MaintenanceWindow
from monitor.config.settings import Settings

ROOT = Path(__file__).parent.parent
SCHEMAS = runpy.run_path(str(ROOT / "scripts/schemas.py"))["schemas"]()
parse = YAML(typ="safe", pure=True).load


def faults(kind, data):
    schema = json.loads(SCHEMAS[f"{kind}.schema.json"])
    return [error.message for error in Draft202012Validator(schema).iter_errors(data)]


@pytest.mark.parametrize("name", SCHEMAS)
def test_the_published_schema_is_current(name):
    assert (ROOT / "schemas" / name).read_text("utf-8") == SCHEMAS[name], "run: python scripts/schemas.py"
    Draft202012Validator.check_schema(json.loads(SCHEMAS[name]))


def test_shipped_files_fit():
    rules = [path for path in (ROOT / "rules").rglob("*.yaml") if not path.stem.endswith("_test")]
    assert rules
    for path in [*rules, ROOT / "templates/my-rules.yaml"]:
        assert faults("rules", parse(path.read_text("utf-8"))) == [], path
    assert faults("config", parse((ROOT / "templates/monitor.yaml").read_text("utf-8"))) == []


def test_documented_examples_fit():
    seen = set()
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]:
        for block in re.findall(r"(?ms)^```yaml\n(.*?)^```", page.read_text("utf-8")):
            keys = set(re.findall(r"(?m)^(\w+):", block))
            if keys and keys <= Settings.model_fields.keys():
                kind = "rules" if keys == {"rules"} and "name:" in block else "config"
                assert faults(kind, parse(block)) == [], f"{page}:\n{block}"
                seen.add(kind)
    assert seen == {"config", "rules"}


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        ("config", "intervall: 5m"),
        ("config", "interval: 15"),
        ("config", "listen_file: x"),
        ("config", "instances: {prod: {auth: {type: basic, pasword: x}}}"),
        ("config", "channels: {ops: {type: pigeon}}"),
        ("rules", "rules: [{when: backlog > 1}]"),
        ("rules", "rules: [{name: a, severity: dire}]"),
    ],
)
def test_mistakes_do_not_fit(kind, text):
    assert faults(kind, parse(text))


@pytest.mark.parametrize("model", [Settings, Instance, BasicAuth, OAuth, ApiKey, MaintenanceWindow])
def test_the_reference_names_every_key(model):
    page = (ROOT / "docs/configuration.md").read_text("utf-8")
    assert [key for key in model.model_fields if f"`{key}`" not in page] == []
