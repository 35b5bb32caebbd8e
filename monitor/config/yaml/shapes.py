"""What a model expects at one place in a file, and data respelt to suit it."""

import types
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from monitor.config.yaml.document import KeyPath, fold


@dataclass(frozen=True)
class Shape:
    """The types that a value may have, with unions and annotations taken apart."""

    kinds: tuple[Any, ...] = ()

    @classmethod
    def of(cls, *annotations: Any) -> "Shape":
        return cls(tuple(kind for annotation in annotations for kind in _kinds(annotation)))

    @property
    def models(self) -> tuple[type[BaseModel], ...]:
        return tuple(kind for kind in self.kinds if isinstance(kind, type) and issubclass(kind, BaseModel))

    @property
    def keys(self) -> Mapping[str, "Shape"]:
        """A section's keys, as a file spells them."""
        return _keys(self.models)

    @property
    def entry(self) -> "Shape | None":
        """The values of a section whose keys are names of the user's choosing."""
        found = [get_args(kind)[1] for kind in self.kinds if get_origin(kind) in (dict, Mapping)]
        return Shape.of(*found) if found else None

    @property
    def item(self) -> "Shape | None":
        lists = (tuple, list, set, frozenset, Sequence)
        found = [get_args(kind)[0] for kind in self.kinds if get_origin(kind) in lists]
        return Shape.of(*found) if found else None

    @property
    def words(self) -> list[str]:
        literals = (get_args(kind) for kind in self.kinds if get_origin(kind) is Literal)
        return [word for words in literals for word in words if isinstance(word, str)]

    def holds(self, kind: type) -> bool:
        """Whether it is of this type, or a list of such."""
        return kind in self.kinds or (self.item is not None and self.item.holds(kind))

    def key(self, written: str) -> str | None:
        """The key that this is a spelling of."""
        return _spellings(self.models).get(fold(written))

    def word(self, written: str) -> str:
        return next((word for word in self.words if fold(word) == fold(written)), written)

    def narrowed(self, section: Mapping[str, Any]) -> "Shape":
        """Of several models, the one that the section's `type` names."""
        tag = next((value for key, value in section.items() if fold(key) == "type"), None)
        for model in self.models if isinstance(tag, str) else ():
            tags = _keys((model,)).get("type", Shape())
            if tags.word(str(tag)) in tags.words:
                return Shape((model,))
        return self


def _kinds(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _kinds(get_args(annotation)[0])
    if get_origin(annotation) in (Union, types.UnionType):
        return [kind for member in get_args(annotation) for kind in _kinds(member)]
    return [annotation]


@cache
def _keys(models: tuple[type[BaseModel], ...]) -> dict[str, Shape]:
    annotations: dict[str, list[Any]] = {}
    for model in models:
        for name, info in model.model_fields.items():
            annotations.setdefault(info.alias or name, []).append(info.annotation)
    return {key: Shape.of(*found) for key, found in annotations.items()}


@cache
def _spellings(models: tuple[type[BaseModel], ...]) -> dict[str, str]:
    return {fold(key): key for key in _keys(models)}


@dataclass
class Respeller:
    """Gives known keys and keywords the model's spelling, and leaves out keys that have no value."""

    sections: dict[KeyPath, Shape] = field(default_factory=dict)
    doubled: list[tuple[KeyPath, str]] = field(default_factory=list)  # the second spelling, and the first

    def respell(self, value: Any, shape: Shape, path: KeyPath = ()) -> Any:
        if isinstance(value, list):
            item = shape.item or Shape()
            return [self.respell(each, item, (*path, index)) for index, each in enumerate(value)]
        if isinstance(value, str):
            return shape.word(value)
        if value is None:
            return self._section({}, shape, path) if shape.models else None
        if not isinstance(value, dict):
            return value
        if shape.models:
            return self._section(value, shape.narrowed(value), path)
        if shape.entry:
            return {name: self.respell(each, shape.entry, (*path, name)) for name, each in value.items()}
        return self.respell(value, shape.item, path) if shape.item else value

    def _section(self, section: dict[str, Any], shape: Shape, path: KeyPath) -> dict[str, Any]:
        self.sections[path] = shape
        result: dict[str, Any] = {}
        spelt: dict[str, str] = {}
        for written, value in section.items():
            key = shape.key(written)
            if key is None:
                result[written] = value
            elif key in spelt:
                self.doubled.append(((*path, written), spelt[key]))
            else:
                spelt[key] = written
                if value is not None:
                    result[key] = self.respell(value, shape.keys[key], (*path, key))
        return result
