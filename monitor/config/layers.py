"""Settings from several places laid over each other, each value still knowing where it was written."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import SecretStr
from pydantic_settings import BaseSettings, InitSettingsSource, PydanticBaseSettingsSource

from monitor.config.instance import Instance
from monitor.config.settings import Settings, same_name
from monitor.config.yaml.document import Document, KeyPath, Source, Spot, fold
from monitor.config.yaml.shapes import Shape
from monitor.util.problems import Problem

SETTINGS = Shape.of(Settings)


@dataclass(frozen=True)
class SecretFile:
    """KEY_file in the place of KEY, so that either overrides the other. Only the one that wins is read."""

    path: Any


@dataclass(frozen=True)
class Layer:
    """A YAML document or one variable, with its keys spelt as the models spell them."""

    data: dict[str, Any] = field(repr=False)
    origin: Document = field(repr=False)
    written: dict[KeyPath, KeyPath]  # each key's path, and the same as the origin spells it

    def depth(self, path: KeyPath) -> int:
        """How much of the path it has."""
        return next((n for n in range(len(path), 0, -1) if path[:n] in self.written), 0)


@dataclass(frozen=True)
class Merged(Document):
    layers: Sequence[Layer] = ()  # the last wins

    def problem(
        self, path: KeyPath, cause: str, mend: str = "", *, offset: int = 0, on_key: bool = False
    ) -> Problem:
        if not self.layers:
            return Problem(cause, mend)
        # A value is the last layer's doing; a section, or a key that it lacks, the first's.
        setters = [layer for layer in self.layers if path in layer.written]
        is_value = setters and not isinstance(value_at(self.data, path), dict)
        layer = setters[-1] if is_value else max(self.layers, key=lambda layer: layer.depth(path))
        depth = layer.depth(path)
        written = (*layer.written.get(path[:depth], ()), *path[depth:])
        return layer.origin.problem(written, cause, mend, offset=offset, on_key=on_key)

    def spot(self, path: KeyPath) -> Spot | None:
        layer = next((layer for layer in reversed(self.layers) if path in layer.written), None)
        return layer.origin.spot(layer.written[path]) if layer else None


def value_at(data: Any, path: KeyPath) -> Any:
    for step in path:
        data = data.get(step) if isinstance(data, dict) else None
    return data


def merge(layers: Sequence[Layer]) -> Merged:
    class Overlay(BaseSettings, extra="allow", case_sensitive=True):
        @classmethod
        def settings_customise_sources(
            cls, settings_cls: type[BaseSettings], *_: Any, **__: Any
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            # The stock sources would read a password as JSON, expand its $ and pass over misspelt names.
            return tuple(InitSettingsSource(settings_cls, layer.data) for layer in reversed(layers))

    return Merged(Overlay().model_extra or {}, Source("the configuration", secret=True), layers=layers)


def secret_key(written: str, shape: Shape) -> str | None:
    """The secret whose KEY_file this is."""
    if shape.key(written) or not fold(written).endswith("file"):
        return None
    key = shape.key(fold(written).removesuffix("file"))
    return key if key and shape.keys[key].holds(SecretStr) else None


class Stack:
    """Collects layers, from the weakest to the strongest."""

    def __init__(self) -> None:
        self.layers: list[Layer] = []
        self.problems: list[Problem] = []
        self._names: dict[KeyPath, dict[str, None]] = {}
        self._setters: dict[tuple[str, KeyPath], tuple[Document, KeyPath]] = {}

    def names(self, *path: str) -> list[str]:
        """The names that the layers so far give to instances, channels or the like."""
        return list(self._names.get(path, ()))

    def add(self, document: Document, rank: str) -> None:
        """Documents of one rank, such as those of one file, may add to each other but not disagree."""
        if not isinstance(document.data, dict):
            self.problems.append(
                document.problem(
                    (), "The configuration must be `key: value` lines.", "Start with `instances:`."
                )
            )
            return
        layer = Layer({}, document, {})
        layer.data.update(self._respell(document.data, SETTINGS, layer, rank, (), ()))
        self.layers.append(layer)

    def _respell(self, value: Any, shape: Shape, layer: Layer, rank: str, path: KeyPath, at: KeyPath) -> Any:
        if isinstance(value, str) and Instance in shape.kinds:
            value = {"url": value}
        if value is None and shape.models:
            value = {}
        if not (isinstance(value, dict) and (shape.models or shape.entry)):
            self._claim(layer.origin, rank, path, at)
            return value
        section = {}
        for written, each in value.items():
            key, inner, is_file = self._key(written, shape, path, loosely=layer.origin.root is None)
            if each is None and key in shape.keys:
                continue
            layer.written[*path, key] = (*at, written)
            each = SecretFile(each) if is_file else each
            section[key] = self._respell(each, inner, layer, rank, (*path, key), (*at, written))
        return section

    def _key(self, written: str, shape: Shape, path: KeyPath, *, loosely: bool) -> tuple[str, Shape, bool]:
        if shape.entry is None:
            secret = secret_key(written, shape)
            key = secret or shape.key(written) or written
            return key, shape.keys.get(key, Shape()), secret is not None
        is_header = shape.entry.holds(SecretStr)
        is_file = is_header and written.lower().endswith("_file")
        name = written[: -len("_file")] if is_file else written
        names = self._names.setdefault(path, {})
        if loosely:  # a variable's name can hold no dash
            name = same_name(name, names) or (name.replace("_", "-") if is_header else name)
        names[name] = None
        return name, shape.entry, is_file

    def _claim(self, origin: Document, rank: str, path: KeyPath, at: KeyPath) -> None:
        first, first_at = self._setters.setdefault((rank, path), (origin, at))
        if first is not origin or first_at != at:
            earlier = first.problem(first_at, "", on_key=True).place
            cause = f"`{'.'.join(map(str, path))}` is given twice, here and at {earlier}."
            mend = "Keep one." + (" A secret and its KEY_file count as one." if first_at != at else "")
            self.problems.append(origin.problem(at, cause, mend, on_key=True))
