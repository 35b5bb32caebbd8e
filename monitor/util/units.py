"""Durations and counts as people write and read them."""

import re
import unicodedata

from monitor.util.clock import Seconds
from monitor.util.locale import N_, _

_SPELLINGS = {
    0.001: "ms millisecond milliseconds ミリ秒",
    1: "s sec secs second seconds 秒",
    60: "m min mins minute minutes 分",
    3600: "h hr hrs hour hours 時間",
    86400: "d day days 日 日間",
    604800: "w week weeks 週 週間",
}
DURATION_UNITS = {word: size for size, words in _SPELLINGS.items() for word in words.split()}
_AMOUNTS = (N_("%(amount)sd"), N_("%(amount)sh"), N_("%(amount)sm"), N_("%(amount)ss"))
_PART = r"([0-9]+(?:\.[0-9]+)?)\s*([^\W\d_]+)\s*"
_MONTHS = re.compile(r"[0-9.]+\s*M(?![^\W\d_])(?!\s*[0-9.]+\s*[sS])")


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


def format_duration(seconds: Seconds) -> str:
    """The two largest units, in a form that `parse_duration` reads: `250ms`, `4.2s`, `13m 20s`, `2d 3h`."""
    if 0 < seconds < 1:
        return _("%(amount)sms", amount=f"{seconds * 1000:.0f}")
    if seconds < 10:
        return _("%(amount)ss", amount=f"{round(seconds, 1):g}")
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = list(zip((days, hours, minutes, rest), _AMOUNTS, strict=True))
    first = next(index for index, (amount, _unit) in enumerate(parts) if amount)
    larger, *smaller = (_(unit, amount=amount) for amount, unit in parts[first : first + 2] if amount)
    return _("%(larger)s %(smaller)s", larger=larger, smaller=smaller[0]) if smaller else larger


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
