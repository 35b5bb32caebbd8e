"""Recurring times at which notices are held back."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, WithJsonSchema

from monitor.config.fields import Line, Section, TimeOfDay, Zone, as_list, narrow
from monitor.config.matchers import MatcherField
from monitor.util.locale import UTC_ZONE
from monitor.util.problems import FieldError

_WEEK = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WEEK_IN_JAPANESE = ("月曜日", "火曜日", "水曜日", "木曜日", "金曜日", "土曜日", "日曜日")
_SPANS = {"weekday": "mon-fri", "weekend": "sat-sun", "daily": "mon-sun"}
_DAYS_MEND = "Write names, such as [sat, sun] or mon-fri."


def _day(word: str) -> int:
    for day, (english, japanese) in enumerate(zip(_WEEK, _WEEK_IN_JAPANESE, strict=True)):
        if (len(word) > 1 and f"{english}s".startswith(word)) or (word and japanese.startswith(word)):
            return day
    # Numbers are refused too: some count from Sunday and some from Monday.
    raise FieldError("holds something that is not a day of the week", _DAYS_MEND)


def _span(written: Any) -> list[Any]:
    if not isinstance(written, str):
        return [written]
    text = narrow(written).lower()
    ends = re.split(r"\s*(?:[-:~\u2013\u301c]|\.\.| to )\s*", _SPANS.get(text.rstrip("s"), text), maxsplit=1)
    first, last = _day(ends[0]), _day(ends[-1])
    return [(first + step) % 7 for step in range((last - first) % 7 + 1)]


def _days(value: Any) -> Any:
    days = [day for item in as_list(value) for day in _span(item)]
    if not days or not all(day in range(7) for day in days):
        raise FieldError("needs days of the week", _DAYS_MEND)
    return sorted(set(days))


_TEXTS = WithJsonSchema({"type": "array", "items": {"type": "string"}})


class MaintenanceWindow(Section):
    """A recurring time at which notices are held back."""

    name: Line = Field(default="maintenance", description="Shown beside each notice that it holds back.")
    days: Annotated[tuple[int, ...], BeforeValidator(_days), _TEXTS] = Field(
        default_factory=lambda: tuple(range(7)),  # Monday is 0
        description="The days on which it starts, such as [sat, sun] or mon-fri. Default: every day.",
    )
    start: TimeOfDay = Field(description="Such as 22:00.")
    end: TimeOfDay = Field(
        description="Such as 06:00 or 24:00. If it is not after `start`, it is on the next day."
    )
    timezone: Zone = Field(default=UTC_ZONE, description="Such as Asia/Tokyo. Default: the monitor's.")
    match: MatcherField = Field(
        default_factory=dict, description="Globs by label, as in a silence. Default: every alert."
    )
