"""Turns cells into values. Each converter is a dictionary that fills itself, since most cells repeat."""

import re
import unicodedata
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Any, Literal, TypeAlias, TypeVar

from monitor.model.events import CLAIMED_PREFIXES
from monitor.model.snapshot import DEFAULT_QUEUE
from monitor.util.clock import Seconds, Timestamp

T = TypeVar("T")
DateOrder: TypeAlias = Literal["dmy", "mdy", "ymd"]

_MOST_REMEMBERED = 5000
_EMPTY = ("", "-", "null", "none", "n/a", "nan", "(empty)", "(空)")
_STATES = {
    **{state: state for state in ("ready", "encore-ready", "processed", "error", "transferred")},
    "準備完了": "ready",
    "処理済み": "processed",
    "処理済": "processed",
    "エラー": "error",
    "転送済み": "transferred",
    "転送済": "transferred",
}
_GROUPED = re.compile(r"-?[1-9][0-9]{0,2}([,. '\u2019])(?:[0-9]{2,3}\1)*[0-9]{3}(?:(?!\1)[.,][0-9]+)?")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE_AND_TIME = re.compile(
    r"(?P<date>.+?)(?:,? +(?:at )?|t|(?<=日))(?P<before>午前|午後)? ?"
    r"(?P<hour>[0-9]{1,2})[:.時](?P<minute>[0-9]{1,2})(?:[:.分](?P<second>[0-9]{1,2})(?:[.,][0-9]+|秒)?|分)?"
    r" ?(?P<after>[ap]\.?m\.?|午前|午後)? ?(?P<utc>z|utc|gmt)?(?P<offset>[+-][0-9]{2}(?::?[0-9]{2})?)?"
)
_SECONDS = {f":{second:02}": second for second in range(60)}
_SPREADSHEET_EPOCH = datetime(1899, 12, 30)  # noqa: DTZ001 (a workbook's times have no zone)
_SERIALS = (30_000, 3_000_000)  # days since then: 1982, and a little past the last date there is
_FIRST_YEAR = 2005  # no instance is older, which settles many two-digit years


class Converter(dict[Any, T]):
    """Looking a cell up converts it, or raises ValueError."""

    def __init__(self, convert: Callable[[str], T]) -> None:
        self._convert = convert

    def __missing__(self, cell: Any) -> T:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        value = self[cell] = self._convert("" if cell is None else str(cell).strip())
        return value


def text(cell: str) -> str:
    """Returns a cell without the apostrophe that keeps a spreadsheet from taking it for a formula."""
    return cell[1:] if cell.startswith(("'=", "'+", "'-", "'@")) else cell


def processor(cell: str) -> str | None:
    return None if cell.casefold() in _EMPTY else text(cell)


def queue(cell: str) -> str:
    return DEFAULT_QUEUE if cell.casefold() in (*_EMPTY, DEFAULT_QUEUE) else text(cell)


def state(cell: str) -> str:
    """The stored value for a state or its label; empty for one that is not known."""
    lower = unicodedata.normalize("NFKC", cell).casefold()
    return lower if lower.startswith(CLAIMED_PREFIXES) else _STATES.get(lower, "")


def duration(cell: str) -> Seconds | None:
    """Converts milliseconds. They are whole, so three digits after a point or a comma are a group."""
    plain = unicodedata.normalize("NFKC", cell).casefold().removesuffix("ms").strip()
    if plain in _EMPTY:
        return None
    if grouped := _GROUPED.fullmatch(plain):
        plain = plain.replace(grouped[1], "")
    milliseconds = float(plain.replace(",", "."))
    if not abs(milliseconds) < 2**31:
        raise ValueError(cell)
    return max(milliseconds, 0) / 1000


def seconds(cell: str) -> Seconds | None:
    return duration(cell and str(round(float(cell.replace(",", ".")) * 1000)))


class WrongDateOrderError(Exception):
    """A date showed that the earlier ones were misread. `Times.orders` holds those still possible."""


class Times(dict[Any, Timestamp | None]):
    """Converts date-times, to the second. It reads dates in the first of `orders` that all of them fit."""

    def __init__(self, zone: tzinfo, orders: list[DateOrder]) -> None:
        self.orders = orders
        self.uses_zone = False
        self.repeated: dict[Timestamp, Timestamp] = {}  # the other reading of a time that clocks pass twice
        self._zone = zone
        self._minutes: dict[str, Timestamp] = {}
        self._doubtful: dict[str, dict[DateOrder, date]] = {}
        self._date = lru_cache(_MOST_REMEMBERED)(self._read_date)

    @property
    def ambiguous_date(self) -> str | None:
        """A date that the orders still possible read differently."""
        for written, readings in self._doubtful.items():
            if len({readings[order] for order in self.orders}) > 1:
                return written
        return None

    def __missing__(self, cell: Any) -> Timestamp | None:
        if len(self) > _MOST_REMEMBERED:
            self.clear()
        try:
            time: Timestamp | None = self._minutes[cell[:-3]] + _SECONDS[cell[-3:]]
        except (KeyError, TypeError):
            time = self._read(cell)
        self[cell] = time
        return time

    def _read(self, cell: Any) -> Timestamp | None:
        if isinstance(cell, date):
            moment = cell if isinstance(cell, datetime) else datetime.combine(cell, datetime.min.time())
            return self._timestamp(moment + timedelta(seconds=0.5))
        plain = " ".join(unicodedata.normalize("NFKC", str(cell)).casefold().lstrip("'").split())
        if plain in _EMPTY:
            return None
        found = _DATE_AND_TIME.fullmatch(plain[:80])
        if not found:
            days = float(plain.replace(",", "."))
            if not _SERIALS[0] < days < _SERIALS[1]:
                raise ValueError(cell)
            return self._read(_SPREADSHEET_EPOCH + timedelta(days))
        hour, minute, second = (int(found[part] or 0) for part in ("hour", "minute", "second"))
        if half := found["before"] or found["after"]:
            hour = hour % 12 + (12 if half[0] == "p" or half == "午後" else 0)
        offset = found["offset"] or ("Z" if found["utc"] else "")
        clock = f"{hour:02}:{minute:02}:{second:02}{offset}"
        time = self._timestamp(datetime.fromisoformat(f"{self._date(found['date'])}T{clock}"))
        if found.end("second") == len(plain) and cell[-3:] in _SECONDS and time not in self.repeated:
            self._minutes[cell[:-3]] = time - second
        return time

    def _timestamp(self, moment: datetime) -> Timestamp:
        moment = moment.replace(microsecond=0)
        if moment.tzinfo:
            return moment.timestamp()
        self.uses_zone = True
        moment = moment.replace(tzinfo=self._zone)
        time = moment.timestamp()
        if self._zone is not UTC and (again := moment.replace(fold=1).timestamp()) > time:
            self.repeated[time] = again
        return time

    def _read_date(self, written: str) -> date:
        numbers = re.findall("[0-9]+", written)
        month = next((number for number, name in enumerate(_MONTHS, 1) if name in written), None)
        if month and len(numbers) == 2:
            day, year = reversed(numbers) if len(numbers[0]) == 4 else numbers
            return _date(year, str(month), day)
        if len(numbers) == 1:
            return date.fromisoformat(numbers[0])
        first, second, third = numbers
        if len(first) == 4:
            return _date(first, second, third)
        if "." in written and len(third) == 4 and len(self.orders) > 1 and int(second) <= 12:
            return _date(third, second, first)  # whoever writes points puts the day first
        parts = {"dmy": (third, second, first), "mdy": (third, first, second), "ymd": (first, second, third)}
        readings = {}
        for order in self.orders:
            try:
                readings[order] = _date(*parts[order])
            except ValueError:
                continue
        if not readings:
            raise ValueError(written)
        used, self.orders = self.orders[0], list(readings)
        if any(each[used] != each[self.orders[0]] for each in self._doubtful.values()):
            raise WrongDateOrderError
        self._doubtful[written] = readings
        return readings[self.orders[0]]


def _date(year: str, month: str, day: str) -> date:
    if len(year) == 4:
        return date(int(year), int(month), int(day))
    if len(year) != 2 or len(day) > 2 or 2000 + int(year) < _FIRST_YEAR:
        raise ValueError(year)
    return date(2000 + int(year), int(month), int(day))
