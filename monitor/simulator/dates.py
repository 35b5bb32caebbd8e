"""Date-times in queries and replies: literals, relative units and the `gs` functions."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from monitor.util.clock import Timestamp

FORM = "%Y-%m-%d %H:%M:%S"
MINUTE, HOUR, DAY = 60, 3600, 86400
_LONG_UNITS = {"month": 30 * DAY, "quarter": 91 * DAY, "year": 365 * DAY}

# Any other unit matches no rows. The two operators disagree on which units exist.
RELATIVE_UNITS = {"minute": MINUTE, "hour": HOUR, "dayofweek": DAY, **_LONG_UNITS}
DIFFERENCE_UNITS = {"hour": HOUR, "day": DAY, "week": 7 * DAY, **_LONG_UNITS}

_END_OF_TIME = 253_402_300_800  # the year 10000
_LITERAL = re.compile(r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?")
_CALL = re.compile(r"javascript:\s*gs\.(\w+)\(([^()]*)\);?")
_AGO = re.compile(r"(minute|hour|day|month)sAgo(Start|End)?")
_EDGE = re.compile(r"(beginning|end)Of(?:(Today|Yesterday|Tomorrow)|(Last|Current)(\d*)(Minute|Hour|Day)s?)")
_UNITS = {"minute": MINUTE, "hour": HOUR, "day": DAY, "month": 30 * DAY}


def write(time: Timestamp, zone: str = "UTC", form: str = FORM) -> str:
    moment = datetime.fromtimestamp(int(time), ZoneInfo(zone))
    return moment.isoformat(" ")[:19] if form == FORM else moment.strftime(form)


def read(text: str, zone: str = "UTC") -> int | None:
    if _LITERAL.fullmatch(text):
        with suppress(ValueError, OverflowError):
            return int(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).timestamp())
    return None


def evaluate(script: str, now: int, user_zone: str) -> int | None:
    """The time that `javascript:gs.NAME(...)` gives; None for a script that the platform would not run."""
    call = _CALL.fullmatch(script)
    if not call:
        return None
    arguments = [argument.strip(" '\"") for argument in call[2].split(",") if argument.strip()]
    try:
        time = _call(call[1], arguments, now, user_zone)
    except (ValueError, OverflowError, OSError):
        return None
    return time if time is not None and abs(time) < _END_OF_TIME else None


def _call(name: str, arguments: list[str], now: int, zone: str) -> int | None:
    if name == "nowNoTZ":
        return now
    if name == "nowDateTime":  # the user's wall clock, which the query then takes for UTC
        return read(write(now, zone))
    if name == "dateGenerate":
        day, time = arguments
        return read(f"{day} {time.replace('start', '00:00:00').replace('end', '23:59:59')}", zone)
    if ago := _AGO.fullmatch(name):
        (amount,) = arguments
        then = now - int(amount) * _UNITS[ago[1]]
        return _snap(then, ago[1], zone, end=ago[2] == "End") if ago[2] else then
    if edge := _EDGE.fullmatch(name):
        return _edge(edge, now, zone)
    return None


def _edge(name: re.Match[str], now: int, zone: str) -> int:
    side, day, which, amount, unit = name.groups()
    end = side == "end"
    if day:
        return _snap(now + {"Yesterday": -DAY, "Today": 0, "Tomorrow": DAY}[day], "day", zone, end=end)
    unit = unit.lower()
    back = 0 if which == "Current" or (end and amount) else int(amount or 1)
    return _snap(now - back * _UNITS[unit], unit, zone, end=end)


def _snap(time: int, unit: str, zone: str, *, end: bool) -> int:
    """The first or last second of the minute, hour, day or month that holds `time`."""
    start = datetime.fromtimestamp(time, ZoneInfo(zone)).replace(second=0)
    if unit != "minute":
        start = start.replace(minute=0)
    if unit in ("day", "month"):
        start = start.replace(hour=0)
    if unit == "month":
        start = start.replace(day=1)
        following = (start + timedelta(days=32)).replace(day=1)
    else:
        following = start + timedelta(seconds=_UNITS[unit])
    return int(following.timestamp()) - 1 if end else int(start.timestamp())
