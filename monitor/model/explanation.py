"""What stands behind an event's name on an instance: its registration, script actions and notifications."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from monitor.model.snapshot import Failure
from monitor.util.clock import Seconds, Timestamp
from monitor.util.locale import N_

DefinitionKind: TypeAlias = Literal["registry", "script_actions", "notifications"]

TABLES: Mapping[DefinitionKind, str] = {
    "registry": "sysevent_register",
    "script_actions": "sysevent_script_action",
    "notifications": "sysevent_email_action",
}
# The platform runs many owners' work under each of these, so no record names them.
NOTIFICATION_ENGINE, INBOUND_MAIL, FLOWS = "notification_engine.process", "email.read", "flow.fire"
SHARED_EVENTS = {
    NOTIFICATION_ENGINE: N_(
        "Every notification that is sent when a record is inserted or updated runs under this event."
    ),
    INBOUND_MAIL: N_("Every inbound email action runs under this event."),
    FLOWS: N_("Flows run under this event, and the event registry cannot move it to another queue."),
}
_SHORTLY: Seconds = 3 * 86400  # a change made on Friday may first meet traffic on Monday


@dataclass(frozen=True, kw_only=True)
class Definition:
    """One record that registers or handles an event. What the account may not read is None."""

    kind: DefinitionKind
    name: str | None
    active: bool | None = None
    table: str | None = None
    queue: str | None = None
    fired_by: str | None = None
    scope: str | None = None
    updated_by: str | None = None
    updated_on: Timestamp | None = None
    link: str


@dataclass(frozen=True, kw_only=True)
class Explanation:
    event: str
    read_at: Timestamp
    definitions: tuple[Definition, ...] = ()  # of each kind, the latest change first
    unread: Mapping[DefinitionKind, Failure] = field(default_factory=dict)  # what was not read whole, and why
    lists: Mapping[str, str] = field(default_factory=dict)  # filtered lists, by kind, and of other tables

    def of_kind(self, kind: DefinitionKind) -> list[Definition]:
        return [each for each in self.definitions if each.kind == kind]

    def changed_before(self, time: Timestamp) -> Definition | None:
        """The last record that was changed in the three days before a time."""
        recent = [each for each in self.definitions if 0 <= time - (each.updated_on or 0) <= _SHORTLY]
        return max(recent, key=lambda each: each.updated_on or 0, default=None)
