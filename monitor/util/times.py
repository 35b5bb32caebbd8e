"""Durations and moments as they are typed, on a command line or in a page's address."""

import re
from dataclasses import dataclass
from datetime import datetime

from monitor.util.clock import Seconds, Timestamp, rfc3339
from monitor.util.locale import Locale, _, current, using
from monitor.util.problems import InputError, Problem
from monitor.util.units import format_duration, may_be_months, parse_duration

_LONGEST = 3650 * 86400
_OFFSET = r"[0-9]{2}(?::?[0-9]{2})?"
_DATE_AND_OFFSET = re.compile(rf"([0-9]{{4}}-?[0-9]{{2}}-?[0-9]{{2}}) *([+-]{_OFFSET}|Z)")
_LOST_PLUS = re.compile(rf"([0-9-]+[T ][0-9]{{2}}:[0-9:.]+) +({_OFFSET})")


@dataclass(frozen=True)
class Period:
    since: Timestamp
    until: Timestamp
    rolling: bool = False  # it ends now, whenever that is

    @property
    def length(self) -> Seconds:
        return self.until - self.since

    @property
    def params(self) -> dict[str, str]:
        """As an address holds it."""
        if self.rolling:
            with using(Locale()):
                short = format_duration(self.length)
            exact = parse_duration(short) == round(self.length)
            return {"period": short.replace(" ", "") if exact else f"{round(self.length)}s"}
        return {"since": rfc3339(self.since), "until": rfc3339(self.until)}


def duration(text: str, option: str) -> Seconds:
    _refuse_months(text, option)
    try:
        seconds = parse_duration(text)
    except ValueError:
        cause = _("%(option)s: %(text)s is not a duration.", option=option, text=repr(text))
        raise InputError(Problem(cause, _("Write a number and a unit, such as 90s, 15m or 1h30m."))) from None
    if seconds > _LONGEST:
        raise InputError(Problem(_("%(option)s: %(text)s is more than ten years.", option=option, text=text)))
    return seconds


def moment(text: str, option: str, now: Timestamp, *, ahead: bool = False) -> Timestamp:
    """Reads a date and time, or a duration before now or `ahead` of it.

    A time that names no offset is in the current locale's zone.
    """
    if text.strip().lower() == "now":
        return now
    _refuse_months(text, option)
    zone = current().zone
    try:
        parsed = datetime.fromisoformat(_spelt_out(text.strip().upper()))
    except ValueError:
        try:
            seconds = duration(text, option)
        except InputError:
            mend = _(
                "Write a duration (2h) or a time: 2026-11-01T05:30 in %(zone)s, or 2026-11-01T14:30+09:00.",
                zone=zone,
            )
            cause = _("%(option)s: %(text)s is not a time.", option=option, text=repr(text))
            raise InputError(Problem(cause, mend)) from None
        return now + seconds if ahead else now - seconds
    if parsed.tzinfo is None:
        parsed = parsed.replace(tzinfo=zone)
        if parsed.utcoffset() != parsed.replace(fold=1).utcoffset():
            cause = _(
                "%(option)s: %(text)s is skipped or repeated when the clocks change in %(zone)s.",
                option=option,
                text=text,
                zone=zone,
            )
            raise InputError(
                Problem(
                    cause,
                    _("Name the offset, as in %(example)s.", example=parsed.isoformat(timespec="minutes")),
                )
            )
    time = parsed.timestamp()
    if abs(time - now) > _LONGEST:
        raise InputError(
            Problem(_("%(option)s: %(text)s is more than ten years away.", option=option, text=text))
        )
    return time


def _refuse_months(text: str, option: str) -> None:
    if may_be_months(text):
        mend = _("Write days, such as 30d, or minutes, such as 30m.")
        raise InputError(
            Problem(_("%(option)s: %(text)s may mean months or minutes.", option=option, text=text), mend)
        )


def _spelt_out(text: str) -> str:
    if found := _DATE_AND_OFFSET.fullmatch(text):  # Python would take the offset for the time of day
        return f"{found[1]}T00:00{found[2]}"
    if found := _LOST_PLUS.fullmatch(text):  # in a page's address, + stands for a space
        return f"{found[1]}+{found[2]}"
    return text
