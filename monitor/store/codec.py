"""Records as they are stored: a version byte, then compressed JSON."""

import zlib
from collections.abc import Mapping
from dataclasses import fields
from typing import Generic, TypeVar

from pydantic import TypeAdapter

from monitor.util.memory import skip_if_damaged

T = TypeVar("T")

_VERSION = 1


class Codec(Generic[T]):
    """Packs and unpacks one kind of record.

    A field's name is its stored key, and unpacking ignores unknown keys, so a renamed field would lose data
    in silence. `keys` therefore lists the stored keys of each class in the record, and a codec cannot be made
    if one of them is no longer a field. A new field needs a default; any other change needs a new version.
    """

    def __init__(self, kind: type[T], keys: Mapping[type, str]) -> None:
        for part, names in keys.items():
            if lost := set(names.split()) - {field.name for field in fields(part)}:
                raise TypeError(f"{part.__name__} has no field for the stored keys {sorted(lost)}")
        self._adapter = TypeAdapter(kind)

    def pack(self, record: T) -> bytes:
        return bytes([_VERSION]) + zlib.compress(self._adapter.dump_json(record))

    def unpack(self, stored: bytes | None, what: str) -> T | None:
        """Returns None if there is no record or it is damaged. `what` names it in the log."""
        if stored is not None:
            with skip_if_damaged(what, stored):
                if stored[0] != _VERSION:
                    raise ValueError("unknown version")
                return self._adapter.validate_json(zlib.decompress(stored[1:]))
        return None
