"""The file, the .env files and the environment, merged by pydantic-settings."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import SecretStr
from pydantic_settings import BaseSettings, InitSettingsSource, PydanticBaseSettingsSource

from monitor.config.instance import Instance
from monitor.config.settings import Settings, same_name
from monitor.config.yaml.document import Document, KeyPath, Source, dotted, fold
from monitor.config.yaml.shapes import Shape, shape_of
from monitor.util.problems import InputError, Problem

SETTINGS = shape_of(Settings)


@dataclass(frozen=True)
class SecretFile:
    """KEY_file in the place of KEY, so that either overrides the other. Only the one that wins is read."""

    path: Any


@dataclass(frozen=True, kw_only=True)
class Merged(Document):
    """Places each problem in the file or variable that it comes from."""

    layers: Sequence[Document] = field(repr=False)  # the last wins

    def problem(self, path: KeyPath, cause: str, mend: str = "", **where: Any) -> Problem:
        return self._origin(path).problem(path, cause, mend, **where)

    def comment_after(self, path: KeyPath) -> str:
        return self._origin(path).comment_after(path)

    def _origin(self, path: KeyPath) -> Document:
        """A value comes from the last layer that has it; a section or a missing key from the first."""
        _, value = follow(self.data, path)
        layers = self.layers if isinstance(value, dict) else self.layers[::-1]
        return max(layers, key=lambda layer: follow(layer.data, path)[0], default=Document({}, self.source))


def follow(data: Any, path: KeyPath) -> tuple[int, Any]:
    """How many of the path's keys the data has, and the value at the last of them."""
    depth = 0
    while depth < len(path) and isinstance(data, dict) and path[depth] in data:
        data, depth = data[path[depth]], depth + 1
    return depth, data


def secret_key(written: str, shape: Shape) -> str | None:
    """The secret whose KEY_file this is."""
    if shape.key(written) or not fold(written).endswith("file"):
        return None
    key = shape.key(fold(written).removesuffix("file"))
    return key if key and shape.keys[key].holds(SecretStr) else None


class Layers:
    """Collects documents from the weakest to the strongest, and spells their keys alike."""

    def __init__(self) -> None:
        self._documents: list[Document] = []
        self._names: dict[KeyPath, dict[str, None]] = {}
        self._given: dict[KeyPath, tuple[Document, KeyPath]] = {}

    def names(self, *path: str) -> list[str]:
        """The names that the layers so far give to instances, channels or the like."""
        return list(self._names.get(path, ()))

    def add(self, documents: Sequence[Document]) -> None:
        """The documents of one place may add to each other, but not give one key twice."""
        self._given = {}
        for document in documents:
            if not isinstance(document.data, dict):
                cause = "The configuration must be `key: value` lines."
                raise InputError(document.problem((), cause, "Start with `instances:`."))
            self._documents.append(replace(document, data=self._respell(document.data, SETTINGS, document)))

    def merged(self) -> Merged:
        layers = tuple(self._documents)

        class Overlay(BaseSettings, extra="allow", case_sensitive=True):
            @classmethod
            def settings_customise_sources(
                cls, settings_cls: type[BaseSettings], *_: Any, **__: Any
            ) -> tuple[PydanticBaseSettingsSource, ...]:
                # Its other sources would read a password as JSON, expand its $ and pass over misspelt names.
                return tuple(InitSettingsSource(settings_cls, layer.data) for layer in reversed(layers))

        return Merged(Overlay().model_extra or {}, Source("the configuration", secret=True), layers=layers)

    def _respell(
        self, value: Any, shape: Shape, origin: Document, path: KeyPath = (), at: KeyPath = ()
    ) -> Any:
        """`path` is as the model spells it, and `at` as the document does."""
        if isinstance(value, str) and Instance in shape.kinds:
            value = {"url": value}
        if value is None and shape.models:
            value = {}
        if not (isinstance(value, dict) and shape.is_section):
            self._refuse_twice(origin, path, at)
            return value
        section = {}
        for written, each in value.items():
            key, inner, is_file = self._key(written, shape, path, is_variable=origin.root is None)
            if each is not None or key not in shape.keys:
                given = SecretFile(each) if is_file else each
                section[key] = self._respell(given, inner, origin, (*path, key), (*at, written))
        return section

    def _key(
        self, written: str, shape: Shape, path: KeyPath, *, is_variable: bool
    ) -> tuple[str, Shape, bool]:
        """The key or name that was meant, what it holds, and whether it was written as KEY_file."""
        if shape.entry is None:
            secret = secret_key(written, shape)
            key = secret or shape.key(written) or written
            return key, shape.keys.get(key, Shape()), secret is not None
        is_header = shape.entry.holds(SecretStr)
        is_file = is_header and written.lower().endswith("_file")
        name = written[: -len("_file")] if is_file else written
        names = self._names.setdefault(path, {})
        if is_variable:  # whose name can hold no dash
            name = same_name(name, names) or (name.replace("_", "-") if is_header else name)
        names[name] = None
        return name, shape.entry, is_file

    def _refuse_twice(self, origin: Document, path: KeyPath, at: KeyPath) -> None:
        first, first_at = self._given.setdefault(path, (origin, at))
        if first is not origin or first_at != at:
            cause = f"`{dotted(path)}` is given twice, here and at {first.problem(first_at, '').place}."
            mend = "Keep one." + (" A secret and its KEY_file count as one." if first_at != at else "")
            raise InputError(origin.problem(at, cause, mend, on_key=True))
