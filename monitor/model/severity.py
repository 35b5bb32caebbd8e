"""How urgent an alert is."""

from typing import Literal, TypeAlias

Severity: TypeAlias = Literal["info", "warning", "critical"]
RANK: dict[Severity, int] = {"info": 0, "warning": 1, "critical": 2}
