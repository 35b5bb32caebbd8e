"""Small typed records that are kept from one check, process or replica to the next."""

import logging
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Generic, NewType, TypeVar

from pydantic import TypeAdapter

log = logging.getLogger(__name__)

T = TypeVar("T")


@dataclass(frozen=True)
class MemoryKey(Generic[T]):
    """The name and type of a record. Called without arguments, the type gives an empty record."""

    name: str
    kind: type[T]


class Memory:
    """Keeps records as JSON, through `read` and `write`. Without `write`, it holds changes itself."""

    def __init__(
        self,
        read: Callable[[str], str | None] = lambda _: None,
        write: Callable[[str, str], object] | None = None,
    ) -> None:
        self.is_durable = write is not None
        self._changes: dict[str, str] = {}
        self._read = read
        self._write = write or self._changes.__setitem__

    def recall(self, key: MemoryKey[T]) -> T:
        """Returns a copy of the record, or an empty one if it is missing or damaged."""
        if (text := self._text(key.name)) is not None:
            with skip_if_damaged(f"record `{key.name}`", text):
                record: T = _adapter(key.kind).validate_json(text)
                return record
        return key.kind()

    def remember(self, key: MemoryKey[T], record: T) -> None:
        """Writes the record, unless it is unchanged."""
        text = _adapter(key.kind).dump_json(record, by_alias=True).decode()
        if text != self._text(key.name):
            self._write(key.name, text)

    def draft(self) -> "Memory":
        """Returns a memory that reads this one, and holds its own changes until `save_to`."""
        return Memory(self._text)

    def save_to(self, other: "Memory") -> None:
        for name, text in self._changes.items():
            other._write(name, text)

    def discard_changes(self) -> None:
        self._changes.clear()

    def _text(self, name: str) -> str | None:
        return self._changes.get(name) or self._read(name)


@contextmanager
def skip_if_damaged(what: str, stored: str | bytes) -> Iterator[None]:
    """Ends the block, and logs it, if the block cannot decode a stored record."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, zlib.error):
        _log_damage(what, hash(stored))


@lru_cache(maxsize=1024)  # once for each record, since some are read every second
def _log_damage(what: str, _contents: int) -> None:
    log.error("The stored %s is damaged, so it is not used", what)


def json_adapter(kind: Any) -> TypeAdapter[Any]:
    """Returns what reads and writes a stored record of this type."""
    # By default pydantic also caches 16,384 values, and ids that are read once would fill that for months.
    stored = NewType("stored", kind)  # type: ignore[valid-newtype]  # pydantic configures no bare dataclass
    return TypeAdapter(stored, config={"cache_strings": "keys"})


_adapter: Callable[[type], TypeAdapter[Any]] = cache(json_adapter)
