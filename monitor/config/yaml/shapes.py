"""What a model expects at one place in a file, and data respelt to suit it."""

import types
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from monitor.config.yaml.document import KeyPath, fold
from monitor.util.problems import FieldError


@dataclass(frozen=True)
class Shape:
    """The types that a value may have, with unions and annotations taken apart."""

    kinds: tuple[Any, ...] = ()

    @classmethod
    def of(cls, *annotations: Any) -> "Shape":
        return cls(tuple(kind for annotation in annotations for kind in _kinds(annotation)))

    @cached_property
    def models(self) -> tuple[type[BaseModel], ...]:
        return tuple(kind for kind in self.kinds if isinstance(kind, type) and issubclass(kind, BaseModel))

    @cached_property
    def keys(self) -> Mapping[str, "Shape"]:
        """A section's keys, as a file spells them."""
        annotations: dict[str, list[Any]] = {}
        for model in self.models:
            for name, info in model.model_fields.items():
                annotations.setdefault(info.alias or name, []).append(info.annotation)
        return {key: Shape.of(*found) for key, found in annotations.items()}

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {fold(key): key for key in self.keys}

    @property
    def entry(self) -> "Shape | None":
        """The values of a section whose keys are names of the user's choosing."""
        found = [get_args(kind)[1] for kind in self.kinds if get_origin(kind) in (dict, Mapping)]
        return Shape.of(*found) if found else None

    @property
    def is_section(self) -> bool:
        return bool(self.models or self.entry)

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
        return self._spellings.get(fold(written))

    def word(self, written: str) -> str:
        return next((word for word in self.words if fold(word) == fold(written)), written)

    def narrowed(self, section: Mapping[str, Any]) -> "Shape":
        """Of several models, the one that the section's `type` names."""
        tag = next((value for key, value in section.items() if fold(key) == "type"), None)
        for model in self.models if isinstance(tag, str) else ():
            tags = shape_of(model).keys.get("type", Shape())
            if tags.word(str(tag)) in tags.words:
                return shape_of(model)
        return self

    def respell(self, value: Any, path: KeyPath = ()) -> Any:
        """The data with known keys and keywords spelt as the model has them, and without empty keys."""
        if isinstance(value, list):
            return [(self.item or Shape()).respell(each, (*path, n)) for n, each in enumerate(value)]
        if isinstance(value, str):
            return self.word(value)
        if self.models and isinstance(value, dict | None):
            return self.narrowed(value or {})._respell_section(value or {}, path)
        if isinstance(value, dict) and (entry := self.entry):
            return {name: entry.respell(each, (*path, name)) for name, each in value.items()}
        return self.item.respell(value, path) if isinstance(value, dict) and self.item else value

    def _respell_section(self, section: dict[str, Any], path: KeyPath) -> dict[str, Any]:
        result: dict[str, Any] = {}
        spellings: dict[str, str] = {}
        for written, value in section.items():
            key = self.key(written)
            if key is None:
                result[written] = value
            elif spellings.setdefault(key, written) != written:
                cause = f"`{written}` is the same key as `{spellings[key]}`."
                raise FieldError(cause, "Keep one.", at=(*path, written))
            elif value is not None:
                result[key] = self.keys[key].respell(value, (*path, key))
        return result


def _kinds(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _kinds(get_args(annotation)[0])
    if get_origin(annotation) in (Union, types.UnionType):
        return [kind for member in get_args(annotation) for kind in _kinds(member)]
    return [annotation]


@cache
def shape_of(model: type[BaseModel]) -> Shape:
    return Shape((model,))
