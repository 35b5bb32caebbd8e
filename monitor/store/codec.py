"""Records as they are stored: a version byte, then compressed JSON."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import fields
from typing import Generic, TypeVar

from pydantic import TypeAdapter

from monitor.model import message
from monitor.util.memory import json_adapter, skip_if_damaged

T = TypeVar("T")

_VERSION = 1
_PACKED = ('{"source": ', '{"plain": ')  # how a text begins that `pack_text` has changed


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
        self._adapter: TypeAdapter[T] = json_adapter(kind)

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


def pack_text(text: str) -> str:
    """Writes a text for a column, so that it can still be translated."""
    if isinstance(text, message.Message):
        return json.dumps(message.pack(text), ensure_ascii=False)
    # What a receiver said must not pass for a message.
    return json.dumps({"plain": text}, ensure_ascii=False) if text.startswith("{") else text


def unpack_text(stored: str, what: str) -> str:
    """Returns nothing if it is damaged. `what` names it in the log."""
    if not stored.startswith(_PACKED):  # older versions stored plain text, whatever it began with
        return stored
    with skip_if_damaged(what, stored):
        packed = json.loads(stored)
        text: str = packed.get("plain") or message.unpack(packed)
        return text
    return ""
