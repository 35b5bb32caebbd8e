"""Reads durations and times as people type them: in a file, on a command line or in a page's address."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import datetime

from monitor.util.clock import Seconds, Timestamp, rfc3339
from monitor.util.locale import Locale, _, current, format_duration, using
from monitor.util.problems import InputError

_SPELLINGS = {
    0.001: "ms millisecond milliseconds ミリ秒",
    1: "s sec secs second seconds 秒",
    60: "m min mins minute minutes 分",
    3600: "h hr hrs hour hours 時間",
    86400: "d day days 日 日間",
    604800: "w week weeks 週 週間",
}
DURATION_UNITS = {word: size for size, words in _SPELLINGS.items() for word in words.split()}
_PART = r"([0-9]+(?:\.[0-9]+)?)\s*([^\W\d_]+)\s*"
_MONTHS = re.compile(r"[0-9.]+\s*M(?![^\W\d_])(?!\s*[0-9.]+\s*[sS])")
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
        """The period as a page's query parameters."""
        if self.rolling:
            with using(Locale()):
                short = format_duration(self.length)
            exact = parse_duration(short) == round(self.length)
            return {"period": short.replace(" ", "") if exact else f"{round(self.length)}s"}
        return {"since": rfc3339(self.since), "until": rfc3339(self.until)}


def parse_duration(text: str) -> Seconds:
    """Read `90s`, `1h30m` or `5 minutes`. A bare number other than 0 is refused: it has no unit."""
    plain = unicodedata.normalize("NFKC", text).strip().lower()
    if plain == "0":
        return 0
    parts = re.findall(_PART, plain) if re.fullmatch(f"(?:{_PART}){{1,6}}", plain) else []
    if not parts or any(unit not in DURATION_UNITS for _number, unit in parts):
        raise ValueError(f"{text!r} is not a duration; write a number and a unit, such as 90s, 15m or 1h30m")
    return sum(float(number) * DURATION_UNITS[unit] for number, unit in parts)


def may_be_months(text: str) -> bool:
    """Whether it starts with a number and M, as `6M` and `1M 15d` do. In `1H30M` or `1M30S` it is minutes."""
    return _MONTHS.match(unicodedata.normalize("NFKC", text).strip()) is not None


def duration(text: str, option: str) -> Seconds:
    _refuse_months(text, option)
    try:
        seconds = parse_duration(text)
    except ValueError:
        cause = _("%(option)s: %(text)s is not a duration.", option=option, text=repr(text))
        raise InputError.of(cause, _("Write a number and a unit, such as 90s, 15m or 1h30m.")) from None
    if seconds > _LONGEST:
        raise InputError.of(_("%(option)s: %(text)s is more than ten years.", option=option, text=text))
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
            raise InputError.of(cause, mend) from None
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
            mend = _("Name the offset, as in %(example)s.", example=parsed.isoformat(timespec="minutes"))
            raise InputError.of(cause, mend)
    time = parsed.timestamp()
    if abs(time - now) > _LONGEST:
        raise InputError.of(_("%(option)s: %(text)s is more than ten years away.", option=option, text=text))
    return time


def _refuse_months(text: str, option: str) -> None:
    if may_be_months(text):
        mend = _("Write days, such as 30d, or minutes, such as 30m.")
        cause = _("%(option)s: %(text)s may mean months or minutes.", option=option, text=text)
        raise InputError.of(cause, mend)


def _spelt_out(text: str) -> str:
    if found := _DATE_AND_OFFSET.fullmatch(text):  # Python would take the offset for the time of day
        return f"{found[1]}T00:00{found[2]}"
    if found := _LOST_PLUS.fullmatch(text):  # in a page's address, + stands for a space
        return f"{found[1]}+{found[2]}"
    return text
