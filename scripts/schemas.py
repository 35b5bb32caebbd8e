"""Writes the JSON Schemas with which editors complete configuration and rule files.

Run: python scripts/schemas.py
"""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from monitor.config.fields import Listed, Section
from monitor.config.settings import Settings
from monitor.rules.schema import RuleEntry
from monitor.util.locale import format_duration

FOLDER = Path(__file__).parent.parent / "schemas"
Schema = dict[str, Any]


class RuleFile(Section):
    rules: Listed[RuleEntry] = ()


def schemas() -> dict[str, str]:
    """The text of each, by file name."""
    config = _schema(Settings, "sysevent-monitor configuration")
    for section in config["$defs"].values():
        section.pop("required", None)  # any key may come from the environment instead
    del config["$defs"]["MaintenanceWindow"]["properties"]["timezone"]["default"]  # it is the monitor's
    config["$defs"]["Instance"]["type"].append("string")  # its url alone
    both = {"config.schema.json": config, "rules.schema.json": _schema(RuleFile, "sysevent-monitor rules")}
    return {name: json.dumps(schema, indent=2) + "\n" for name, schema in both.items()}


def _schema(model: type[BaseModel], title: str) -> Schema:
    schema = model.model_json_schema()
    sections = {name: _as_written(section) for name, section in schema.pop("$defs").items()}
    draft = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": draft, "title": title, **_as_written(schema), "$defs": sections}


def _as_written(node: Schema) -> Schema:
    """Pydantic describes the values that a model holds, and a file may spell them in more ways."""
    node = {key: value for key, value in node.items() if key not in ("title", "discriminator", "format")}
    if node.get("default") in (None, "**********", [], {}) or isinstance(node.get("default"), dict):
        node.pop("default", None)
    elif type(node["default"]) in (int, float) and '{"const": 0}' in json.dumps(node):
        node["default"] = format_duration(node["default"])
    if members := node.pop("oneOf", None) or node.get("anyOf"):
        node["anyOf"] = [_as_written(member) for member in members]
    if node.get("type") == "object":
        return _section(node)
    if node.get("type") == "array":
        return _list(node)
    if node.get("type") == "string" and not node.keys() & {"enum", "const", "pattern"}:
        node["type"] = ["string", "number", "boolean", "null"]  # 12345 is read as text, and null as absent
    return node


def _section(node: Schema) -> Schema:
    node["type"] = ["object", "null"]
    if isinstance(node.get("additionalProperties"), dict):
        node["additionalProperties"] = _as_written(node["additionalProperties"])
    keys = {}
    for key, value in node.get("properties", {}).items():
        keys[key] = _as_written(value)
        if _is_secret(value):
            keys[f"{key}_file"] = {"type": "string", "description": f"A file that holds `{key}`."}
    return {**node, "properties": keys} if keys else node


def _list(node: Schema) -> Schema:
    item = _as_written(node.pop("items"))
    notes = {key: node.pop(key) for key in ("description", "default") if key in node}
    return {**notes, "anyOf": [{**node, "type": ["array", "null"], "items": item}, item]}


def _is_secret(node: Schema) -> bool:
    inner = [*node.get("anyOf", ()), *([node["items"]] if "items" in node else ())]
    return node.get("format") == "password" or any(map(_is_secret, inner))


if __name__ == "__main__":
    for name, text in schemas().items():
        (FOLDER / name).write_text(text, encoding="utf-8")
        print(f"Wrote schemas/{name}")
