"""Records as they are stored: a version byte, then compressed JSON."""

import zlib
from typing import Generic, TypeVar

from pydantic import TypeAdapter

from monitor.store.errors import StoreError

T = TypeVar("T")

_VERSION = 1


class Codec(Generic[T]):
    """A field that has a default can be added to a record freely; any other change needs a new version."""

    def __init__(self, kind: type[T]) -> None:
        self._adapter = TypeAdapter(kind)

    def pack(self, record: T) -> bytes:
        return bytes([_VERSION]) + zlib.compress(self._adapter.dump_json(record))

    def unpack(self, stored: bytes) -> T:
        if stored[:1] != bytes([_VERSION]):
            raise StoreError("a record is in a format that this version does not know")
        try:
            return self._adapter.validate_json(zlib.decompress(stored[1:]))
        except (zlib.error, ValueError) as error:
            raise StoreError("a record is damaged") from error
