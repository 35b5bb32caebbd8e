"""Durations and moments as they are typed, on a command line or in a page's address."""

from datetime import UTC, datetime

from monitor.clock import Seconds, Timestamp
from monitor.problems import InputError, Problem
from monitor.units import parse_duration

_LONGEST = 3650 * 86400


def duration(text: str, option: str) -> Seconds:
    try:
        seconds = parse_duration(text)
    except ValueError as error:
        raise InputError(Problem(f"{option}: {error}.")) from None
    if seconds > _LONGEST:
        raise InputError(Problem(f"{option}: {text} is more than ten years."))
    return seconds


def moment(text: str, option: str, now: Timestamp, *, ahead: bool = False) -> Timestamp:
    """A date and time, in UTC unless it names an offset; or a duration, before now or `ahead` of it."""
    if text.strip().lower() == "now":
        return now
    try:
        parsed = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        try:
            seconds = duration(text, option)
        except InputError:
            mend = "Write a duration (2h) or a time: 2026-11-01T05:30 in UTC, or 2026-11-01T14:30+09:00."
            raise InputError(Problem(f"{option}: {text!r} is not a time.", mend)) from None
        return now + seconds if ahead else now - seconds
    time = (parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)).timestamp()
    if abs(time - now) > _LONGEST:
        raise InputError(Problem(f"{option}: {text} is more than ten years away."))
    return time
