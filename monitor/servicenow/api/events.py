"""Rows of `sysevent` as the Table API gives them."""

from functools import lru_cache

from monitor.model.events import EventRow
from monitor.model.snapshot import DEFAULT_QUEUE
from monitor.servicenow.api.results import Row, number_in, time_in

TABLE = "sysevent"
CREATED = "sys_created_on"
UPDATED = "sys_updated_on"
PROCESS_ON = "process_on"
STARTED = "processed"  # despite its name, when processing began
DURATION = "processing_duration"  # in milliseconds
TIMES = (CREATED, UPDATED, PROCESS_ON, STARTED)

ESSENTIAL = ("sys_id", "state", CREATED, PROCESS_ON)  # without these, no wait can be told
COLUMNS = (*ESSENTIAL, "name", "queue", UPDATED, STARTED, DURATION)

# A few distinct values repeat over thousands of rows, so the rows share one copy of each. With `sys.intern`
# every check would add them anew to the interpreter's own table, and rebuilding that takes megabytes.
_shared = lru_cache(maxsize=1024)(str)


def read_event(row: Row) -> EventRow:
    """Converts a row. A column that the account may not read counts as empty."""
    state, queue = row.get("state", "").strip().lower(), row.get("queue", "").strip()
    # An event that has not run has a duration of 0, not an empty one.
    milliseconds = number_in(row.get(DURATION, ""), DURATION) if state in ("processed", "error") else None
    created, updated, process_on, processed = (time_in(row.get(name, ""), name) for name in TIMES)
    return EventRow(
        sys_id=row.get("sys_id", ""),
        name=_shared(row.get("name", "").strip()),
        state=_shared(state),
        queue=DEFAULT_QUEUE if queue.lower() in ("", DEFAULT_QUEUE) else _shared(queue),
        claimed_by=_shared(row.get("claimed_by", "")) or None,
        process_on=process_on,
        created=created,
        processed=processed,
        duration=None if milliseconds is None else milliseconds / 1000,
        updated=updated,
    )
