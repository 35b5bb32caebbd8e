"""Checking a document against a model, with every problem placed in its file.

No message repeats a value, since it could be a secret.
"""

import re
from collections.abc import Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, SecretStr, ValidationError
from pydantic_core import ErrorDetails

from monitor.config.yaml.document import Document, KeyPath, dotted
from monitor.config.yaml.shapes import Shape, shape_of
from monitor.util.problems import FieldError, InputError, Problem, choose, nearest

M = TypeVar("M", bound=BaseModel)

MAX_PROBLEMS = 200
_KEY_AND_VALUE = "Write `key: value`, with the space. Between { and }, quote a value that holds a comma."
_SECTION = ("must be a section of `key: value` lines", "Indent its keys below it, a space after each colon.")
_TYPES = {
    "model_type": _SECTION,
    "model_attributes_type": _SECTION,
    "dict_type": _SECTION,
    "string_type": ("must be text, not a list or a section", "Quote a value that starts with [ or {."),
    "bool_parsing": ("must be true or false", ""),
    "path_type": ("must be the path of a file or folder", ""),
}


def validate(model: type[M], document: Document) -> M:
    """The document as a model. Raises InputError with every problem at once."""
    return validate_part(model, document.data, document, ())


def validate_part(model: type[M], data: Any, document: Document, at: KeyPath) -> M:
    """The same for the data that stands at `at` in the document."""
    shape = shape_of(model)
    try:
        return model.model_validate(shape.respell(data))
    except FieldError as error:
        problems = [document.problem((*at, *error.at), error.cause, error.mend, on_key=True)]
    except ValidationError as error:
        problems = list(_problems(error.errors()[:MAX_PROBLEMS], shape, document, at))
    raise InputError(*sorted(dict.fromkeys(problems), key=lambda each: (each.place and each.place.line) or 0))


def _problems(errors: list[ErrorDetails], shape: Shape, document: Document, at: KeyPath) -> Iterator[Problem]:
    located = [(*_locate(error, shape, at), error) for error in errors]
    unknown = [(path, section) for path, section, error in located if error["type"] == "extra_forbidden"]
    misspelt = {(*path[:-1], nearest(str(path[-1]), section.keys)) for path, section in unknown}
    for path, section, error in located:
        kind, given = error["type"], error["input"]
        is_misspelt = kind == "missing" and path in misspelt
        if is_misspelt or kind == "default_factory_not_called" or (kind == "too_short" and given):
            continue  # it follows from another error
        key, within = str(path[-1]) if path else "", f" in `{dotted(path[:-1])}`" if path[1:] else ""
        # A comma or a missing space makes a key of the rest of a password.
        is_stray = not re.fullmatch(r"[\w .-]+", key) or (given is None and not nearest(key, section.keys))
        on_key = kind in ("extra_forbidden", "missing") or error["loc"][-1:] == ("[key]",)
        if document.source.secret and is_stray and (kind == "extra_forbidden" or given is None):
            cause, mend = f"A word{within} is not a known key with a value.", _KEY_AND_VALUE
        elif kind == "extra_forbidden":
            cause, mend = (
                f"Unknown key `{key}`{within}.",
                _KEY_AND_VALUE if is_stray else _meant(key, section),
            )
        elif kind in ("missing", "union_tag_not_found") and isinstance(given, dict | None):
            cause, mend = f"`{key}` is missing or empty{within}.", _how_to_give(key, section)
        else:
            cause, mend = _describe(error, section.keys.get(key, Shape()))
            cause = f"{f'`{dotted(path)}`' if dotted(path) else 'It'} {cause}."
        yield document.problem(path, cause, mend, on_key=on_key)


def _locate(error: ErrorDetails, shape: Shape, path: KeyPath) -> tuple[KeyPath, Shape]:
    """The error's path without the names of union members, and the section that holds its last key."""
    section = shape
    for step in error["loc"]:
        if isinstance(step, int):
            path, shape = (*path, step), shape.item or shape
        elif len(shape.models) > 1:
            shape = shape.narrowed({"type": step})
        elif step != "[key]" and shape.is_section:
            path, section, shape = (*path, step), shape, shape.entry or shape.keys.get(step, Shape())
    if error["type"].startswith("union_tag") and isinstance(error["input"], dict):
        return (*path, "type"), shape
    raised = error.get("ctx", {}).get("error")
    return (*path, *(raised.at if isinstance(raised, FieldError) else ())), section


def _meant(key: str, section: Shape) -> str:
    owners = [f"`{name}`" for name, shape in section.keys.items() if (shape.item or shape).key(key)]
    return (
        f"It belongs under {' or '.join(owners)}: indent it there." if owners else choose(key, section.keys)
    )


def _how_to_give(key: str, section: Shape) -> str:
    shape = section.keys.get(key, Shape())
    if shape.holds(SecretStr):
        return f"Add it (in quotes if it starts with #) or `{key}_file`, or set its variable."
    if shape.models:
        return f"Add it, with keys from: {', '.join(shape.keys)}."
    return choose("", shape.words) or "Give it a value."


def _describe(error: ErrorDetails, shape: Shape) -> tuple[str, str]:
    """The cause, to follow the key's name, and the mend."""
    kind, given, context = error["type"], error["input"], error.get("ctx", {})
    if isinstance(raised := context.get("error"), FieldError):
        return raised.cause, raised.mend
    if given in (None, ""):
        return "is empty", "Give it a value, or remove it. Quote a value that starts with #."
    if kind in ("literal_error", "union_tag_invalid"):
        return "is not one of the choices", choose(str(context.get("tag", given)), shape.words)
    return _TYPES.get(kind, (re.sub(r"^\w+ should", "must", error["msg"]).partition(" after valid")[0], ""))
