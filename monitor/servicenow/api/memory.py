"""What is known of one instance from one check, process or replica to the next."""

import json
from collections.abc import Mapping
from typing import Any, Protocol


class Memory(Protocol):
    def recall(self, key: str) -> dict[str, Any]:
        """What was last remembered under the key, by anyone; empty if nothing was."""

    def remember(self, key: str, value: Mapping[str, Any]) -> None:
        """Replace it with JSON data, which is durable when this returns."""


class ProcessMemory:
    """A memory that ends with the process, for commands that store nothing."""

    def __init__(self) -> None:
        self._values: dict[str, str] = {}

    def recall(self, key: str) -> dict[str, Any]:
        return dict(json.loads(self._values.get(key, "{}")))

    def remember(self, key: str, value: Mapping[str, Any]) -> None:
        self._values[key] = json.dumps(dict(value))
