"""Templates of JSON, in which no value can end the string that it stands in."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Any, NoReturn

import jinja2

from monitor.rules import templating
from monitor.rules.templating import TemplateError

_MEND = 'Put text in quotes, as in "{{ subject }}", and write anything else as {{ value | tojson }}.'


class _Json(str):
    """What `tojson` made, which needs no escaping."""


def compile_json(source: str) -> jinja2.Template:
    templates = templating.environment(jinja2.DictLoader({"body": source}))
    templates.finalize = _escaped
    templates.filters["tojson"] = lambda value, indent=None: _Json(json.dumps(_plain(value)))
    return templating.load(templates, "body")


def render(template: jinja2.Template, context: Mapping[str, Any]) -> str:
    text = templating.render(template, context)
    try:
        json.loads(text, parse_constant=_refuse)
    except (ValueError, RecursionError) as error:
        raise TemplateError(f"the result is not JSON: {error}", _MEND) from None
    return text


def _escaped(value: Any) -> str:
    return value if isinstance(value, _Json) else json.dumps(str(value))[1:-1]


def _plain(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in dataclasses.fields(value)}
    match value:
        case None | str() | int():
            return value
        case float():
            return float(value) if math.isfinite(value) else None
        case Mapping():
            return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value]


def _refuse(constant: str) -> NoReturn:
    raise ValueError(f"{constant} is no number")
