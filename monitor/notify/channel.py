"""What every channel offers the outbox."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from monitor.alerts.notice import Notice
from monitor.util.clock import Seconds


class DeliveryError(Exception):
    """A notice did not go. The text is stored and shown, so it holds no secret."""

    def __init__(self, text: str, *, permanent: bool = False, retry_after: Seconds | None = None) -> None:
        super().__init__(text)
        self.permanent = permanent
        self.retry_after = retry_after


@dataclass(frozen=True)
class Receipt:
    detail: str = ""  # what the receiver said, such as a record's number
    refused: Mapping[str, DeliveryError] = field(default_factory=dict)  # by recipient; the others have it
    template_error: str = ""  # why the built-in template stood in for the user's


class Channel(Protocol):
    def send(self, notice: Notice, recipients: Sequence[str]) -> Receipt:
        """Make one attempt, within a deadline, for those of the notice's recipients that still lack it.

        Raises `DeliveryError`, and nothing else, when it reached nobody.
        """


def as_preview(data: object) -> str:
    return json.dumps(data, indent=2, ensure_ascii=False)
