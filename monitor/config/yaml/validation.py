"""Checking a document against a model, with every problem placed in its file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, SecretStr, ValidationError
from pydantic_core import ErrorDetails

from monitor.config.yaml.document import Document, KeyPath, fold
from monitor.config.yaml.shapes import Respeller, Shape
from monitor.config.yaml.wording import describe
from monitor.util.problems import FieldError, InputError, Problem, choose, nearest

M = TypeVar("M", bound=BaseModel)

MAX_PROBLEMS = 200
_PREDICATE = r"(is|must|may|needs|has|holds|names|cannot|does) "
_KEY_AND_VALUE = "Write `key: value`, with the space. Between { and }, quote a value that holds a comma."


def validate(model: type[M], document: Document, path: KeyPath = ()) -> M:
    """The part of the document at `path`, as a model. Raises InputError with every problem at once."""
    respeller = Respeller()
    data = respeller.respell(_part(document.data, path), Shape.of(model))
    problems = list(_doubled_keys(respeller, document, path))
    try:
        result = model.model_validate(data)
    except ValidationError as error:
        errors = [each for each in error.errors() if each["type"] != "default_factory_not_called"]
        problems += _Report(document, path, data, respeller.sections).problems(errors[:MAX_PROBLEMS])
        problems.sort(key=lambda problem: (problem.place and problem.place.line) or 0)
        if len(errors) > MAX_PROBLEMS:
            problems.append(Problem(f"Only the first {MAX_PROBLEMS} problems are shown."))
    if problems:
        raise InputError(*dict.fromkeys(problems))
    return result


def _doubled_keys(respeller: Respeller, document: Document, path: KeyPath) -> Iterator[Problem]:
    """Keys that differ only in spelling."""
    for second, first in respeller.doubled:
        place = document.problem((*path, *second[:-1], first), "", on_key=True).place
        cause = f"`{second[-1]}` is the same key as `{first}` on line {place and place.line}."
        yield document.problem((*path, *second), cause, "Keep one.", on_key=True)


def _part(data: Any, path: KeyPath) -> Any:
    for step in path:
        if isinstance(step, int):
            data = data[step] if isinstance(data, list) else data
        else:
            data = data[step] if step in data else {fold(key): data[key] for key in data}.get(fold(step))
    return data


@dataclass
class _Report:
    document: Document
    base: KeyPath
    data: Any
    sections: dict[KeyPath, Shape]

    def problems(self, errors: list[ErrorDetails]) -> Iterator[Problem]:
        placed = [(self._path(error), error) for error in errors]
        unknown = [path for path, error in placed if error["type"] == "extra_forbidden"]
        misspelt = {(*path[:-1], nearest(str(path[-1]), self._keys(path))) for path in unknown}
        for path, error in placed:
            if error["type"] == "extra_forbidden":
                yield self._unknown(path, error["input"])
            elif error["type"] == "union_tag_not_found" and isinstance(error["input"], dict):
                yield self._missing((*path, "type"))
            elif error["type"] == "missing":
                if path not in misspelt:
                    yield self._missing(path)
            elif not (error["type"] == "too_short" and error["input"]):  # it is short of its refused items
                yield self._wrong(path, error)

    def _path(self, error: ErrorDetails) -> KeyPath:
        """Pydantic's location, without the names that it adds for the members of a union."""
        path: list[str | int] = []
        data, tagged = self.data, False
        for number, step in enumerate(error["loc"], 1):
            last = number == len(error["loc"])
            if isinstance(data, dict) and step == data.get("type") and not (tagged or last):
                tagged = True
            elif (isinstance(data, dict) and step in data) or (
                isinstance(data, list) and isinstance(step, int) and step < len(data)
            ):
                path.append(step)
                data, tagged = data[step], False  # type: ignore[index]
            elif last and isinstance(step, str) and isinstance(data, dict) and step.isidentifier():
                path.append(step)
        return tuple(path)

    def _keys(self, path: KeyPath) -> list[str]:
        return list(self.sections.get(path[:-1], Shape()).keys)

    def _owners(self, path: KeyPath) -> list[str]:
        """The sections beside an unknown key that have such a key."""
        beside = self.sections.get(path[:-1], Shape()).keys
        return [f"`{name}`" for name, shape in beside.items() if (shape.item or shape).key(str(path[-1]))]

    def _unknown(self, path: KeyPath, value: Any) -> Problem:
        key, keys = str(path[-1]), self._keys(path)
        cause, mend = f"Unknown key `{key}`{self._within(path[:-1])}.", choose(key, keys)
        plain = re.fullmatch(r"[\w .-]+", key)
        if owners := self._owners(path):
            mend = f"It belongs under {' or '.join(owners)}: indent it below that key."
        elif not plain or (value is None and not nearest(key, keys)):
            mend = _KEY_AND_VALUE
            if self.document.source.secret:  # it may be the rest of a password
                cause = f"A word{self._within(path[:-1])} is neither a known key nor a value."
        return self.document.problem((*self.base, *path), cause, mend, on_key=True)

    def _missing(self, path: KeyPath) -> Problem:
        key = str(path[-1])
        shape = self.sections.get(path[:-1], Shape()).keys.get(key, Shape())
        if shape.words:
            mend = choose("", shape.words)
        elif shape.models:
            mend = f"Add it, with keys from: {', '.join(shape.keys)}."
        elif shape.holds(SecretStr):
            mend = f"Add it (in quotes if it starts with #) or `{key}_file`, or set its variable."
        else:
            mend = "Give it a value."
        cause = f"`{key}` is missing or empty{self._within(path[:-1])}."
        return self.document.problem((*self.base, *path), cause, mend, on_key=True)

    def _wrong(self, path: KeyPath, error: ErrorDetails) -> Problem:
        if isinstance(raised := error.get("ctx", {}).get("error"), FieldError):
            path = (*path, *raised.at)
        elif error["type"] == "union_tag_invalid":
            path = (*path, "type")
        if self.document.source.secret and error["input"] is None and path[:-1] not in self.sections:
            cause = f"A word{self._within(path[:-1])} has no value."  # it may be the rest of a token
            return self.document.problem((*self.base, *path), cause, _KEY_AND_VALUE, on_key=True)
        cause, mend = describe(error)
        if error["type"] == "union_tag_not_found":
            cause, mend = describe({**error, "type": "model_type"})
        name = self._name(path)
        if name:
            cause = f"`{name}`{' ' if re.match(_PREDICATE, cause) else ': '}{cause}"
        else:
            cause = f"It {cause}" if re.match(_PREDICATE, cause) else cause[:1].upper() + cause[1:]
        cause += "" if cause.endswith((".", "?")) else "."
        return self.document.problem((*self.base, *path), cause, mend, on_key=error["loc"][-1:] == ("[key]",))

    def _name(self, path: KeyPath) -> str:
        return ".".join(step for step in (*self.base, *path) if isinstance(step, str))

    def _within(self, path: KeyPath) -> str:
        return f" in `{name}`" if (name := self._name(path)) else ""
