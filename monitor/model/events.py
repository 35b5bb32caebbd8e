"""Which processor ran which event, and when."""

from dataclasses import dataclass

from monitor.util.clock import Seconds, Timestamp


@dataclass(frozen=True, slots=True, kw_only=True)
class EventRow:
    """One row of `sysevent`. A column that is empty is None."""

    sys_id: str
    name: str
    state: str
    queue: str  # "default" for the queue that has no name
    claimed_by: str | None = None
    process_on: Timestamp | None = None
    created: Timestamp | None = None
    processed: Timestamp | None = None  # when processing started
    duration: Seconds | None = None
    updated: Timestamp | None = None

    @property
    def finished(self) -> bool:
        return self.state in ("processed", "error")

    @property
    def started(self) -> Timestamp | None:
        """Without a recorded start, its last change: for an unfinished event, that is the claim."""
        return self.updated if self.processed is None else self.processed


@dataclass(frozen=True, slots=True)
class Timeline:
    events: tuple[EventRow, ...]  # in order of start
    total: int  # all that ran in the period, with any that an ACL hides from the account
    truncated: bool  # there are more than the limit, and the longest-running were kept
