"""The platform's own event alerts, as far as their columns are known."""

from dataclasses import dataclass

CONFIGURATIONS = "sysevent_alert_configuration"
INTERVAL_END = "interval_end"

# The tables of per-interval statistics that the alerts filter, each with the columns that tell rows apart.
STATISTICS = {
    "sysevent_queue_stats": ("queue",),
    "sysevent_event_stats": ("queue", "event"),
    "sysevent_handler_stats": ("queue", "event"),
}


@dataclass(frozen=True, kw_only=True)
class NativeAlert:
    sys_id: str
    category: str
    subcategory: str
    table: str
    condition: str
    active: bool
    watch_list: tuple[str, ...] = ()  # addresses
    losses: tuple[str, ...] = ()  # what could not be read or resolved
