"""Which events a report counts, and the share of them that should start on time."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from pydantic import ValidationError

from monitor.config.fields import narrow
from monitor.config.maintenance import MaintenanceWindow
from monitor.config.matchers import event_globs
from monitor.util.globs import matches
from monitor.util.locale import _
from monitor.util.problems import InputError

HOURS_A_WEEK = 168
_HOURS = re.compile(r"([^0-9]*)([0-9][0-9: apm]*?)\s*(?:[-~\u2013\u301c]|to)\s*([0-9][0-9: apm]*)")


@dataclass(frozen=True, kw_only=True)
class Criteria:
    events: tuple[str, ...] = ()  # globs, as is `excluded`; none means every event
    excluded: tuple[str, ...] = ()
    hours: str = ""  # as it was written
    week: frozenset[int] = frozenset(range(HOURS_A_WEEK))  # the hours that count, from Monday 00:00
    target: float | None = None

    @property
    def is_by_name(self) -> bool:
        return bool(self.events or self.excluded)

    @property
    def is_narrowed(self) -> bool:
        return self.is_by_name or bool(self.hours)

    def counts(self, event: str) -> bool:
        return matches(self.events or "*", event) and not matches(self.excluded, event)

    def is_met_by(self, on_time: float | None) -> bool | None:
        return None if self.target is None or on_time is None else round(on_time, 10) >= self.target


def read_criteria(events: Iterable[str], excluded: Iterable[str], hours: str, target: str) -> Criteria:
    """Reads the options as they were typed. An empty one was not given."""
    hours = narrow(hours)
    return Criteria(
        events=event_globs(events),
        excluded=event_globs(excluded),
        hours=hours,
        week=_week(hours) if hours else Criteria.week,
        target=_target(target) if target.strip() else None,
    )


def _week(text: str) -> frozenset[int]:
    """Reads `mon-fri 08:00-18:00`. Hours that pass midnight belong to the day on which they start."""
    found = _HOURS.fullmatch(text.lower())
    days, start, end = found.groups() if found else (text, "00:00", "00:00")
    try:
        window = MaintenanceWindow.model_validate(
            {"days": days.strip(" ,") or "daily", "start": start, "end": end}
        )
    except ValidationError:
        cause = _("%(text)s is not a span of hours.", text=repr(text))
        raise InputError.of(cause, _("Write it like mon-fri 08:00-18:00, or 08:00-18:00.")) from None
    if any(time.minute or time.second for time in (window.start, window.end)):
        cause = _("%(text)s cuts an hour, and the totals are kept by the hour.", text=repr(text))
        raise InputError.of(cause, _("Write whole hours, such as 08:00-18:00."))
    first, length = window.start.hour, (window.end.hour - window.start.hour) % 24 or 24
    return frozenset((24 * day + first + n) % HOURS_A_WEEK for day in window.days for n in range(length))


def _target(text: str) -> float:
    found = re.fullmatch(r"([0-9]{1,3}(?:[.,][0-9]{1,6})?) ?(%?)", narrow(text))
    percent = float(found[1].replace(",", ".")) if found else 0
    # Without its sign, 0.99 may mean either of two things.
    if not (found and (0 if found[2] else 1) < percent <= 100):
        cause = _("The target %(text)s is not a percentage.", text=repr(text))
        raise InputError.of(cause, _("Write it like 99%% or 99.5%%."))
    return round(percent / 100, 10)
