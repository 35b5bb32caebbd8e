"""Recurring times at which notices are held back."""

from datetime import time
from zoneinfo import ZoneInfo

from monitor.config.fields import Listed, Section


class MaintenanceWindow(Section):
    name: str = "maintenance"
    days: tuple[int, ...] = (0, 1, 2, 3, 4, 5, 6)  # on which it starts; Monday is 0
    start: time
    end: time  # not after `start`: on the next day
    timezone: ZoneInfo
    match: dict[str, Listed[str]] = {}  # globs by label, as in a silence; none: every alert
