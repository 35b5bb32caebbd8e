"""Reads one exported file into event rows."""

import re
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from functools import cached_property
from itertools import pairwise, product, repeat, starmap
from pathlib import Path
from typing import Any, get_args

from monitor.exports import cells
from monitor.exports.cells import Converter, DateOrder, Times, WrongDateOrderError
from monitor.exports.formats import sheets
from monitor.exports.sheet import (
    COLUMNS,
    LEFT_OUT,
    Cells,
    Sheet,
    no_header,
    place_of_seconds,
    refusal,
    why_unusable,
)
from monitor.exports.sheet import places as places_in
from monitor.model.events import CREATED, EventRow
from monitor.model.snapshot import DEFAULT_QUEUE
from monitor.util.clock import Timestamp
from monitor.util.problems import InputError

MOST_ROWS = 5_000_000
PLATFORM_LIMIT = 10_000  # by default
_LOWEST_LIMIT, _ROUND = 1000, 500  # an administrator, or a request, may set another

_COMPARED = 2000  # rows at a time
_TIMES = ("process_on", "sys_created_on", "processed", "sys_updated_on")
_OFTEN_EMPTY = {"queue", "claimed_by", "processed", "processing_duration"}
# An error quotes only what looks like a time. Anything else may be a parameter in the wrong column.
_QUOTABLE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}(\W\d\d?:[\d:]{2,5}( [A-Z]{2,4})?)?")
_REMARK = re.compile(r"#|(grand )?totals?([ :]|$)|合計", re.IGNORECASE)


@dataclass
class ExportedFile:
    path: Path
    rows: list[EventRow] = field(default_factory=list)
    # The hash of each row's sys_id, in a tenth of the room. It is shorter than `rows` if any has none.
    ids: "array[int]" = field(default_factory=lambda: array("q"))
    missing: set[str] = field(default_factory=set)  # columns
    latest: Timestamp = 0  # the last time that it records, which stands for the time of the export
    stopped: bool = False  # it says itself that the export stopped early
    local: bool = False  # its times name no zone, and its format does not settle one
    clocks_went_back: bool = False
    left_out: str = ""  # what it says that it lacks, if the monitor wrote it
    unknown_states: int = 0
    skipped_sheets: list[str] = field(default_factory=list)

    @property
    def cut_short(self) -> bool:
        return self.stopped or (len(self.rows) >= _LOWEST_LIMIT and len(self.rows) % _ROUND == 0)

    @property
    def has_holes(self) -> bool:
        """Whether it may lack events from between its first and its last."""
        return self.cut_short and not (self.is_oldest_first or _is_rising(self.rows[::-1]))

    @cached_property
    def is_oldest_first(self) -> bool:
        return _is_rising(self.rows)

    @property
    def has_repeats(self) -> bool:
        """Whether two rows have one sys_id. They have one creation time too, so small sets will often do."""
        rows, cuts = self.rows, [0]
        if self.is_oldest_first:
            cuts += (bisect_left(rows, CREATED(row), key=CREATED) for row in rows[::_COMPARED])
        return any(len(set(self.ids[first:end])) < end - first for first, end in pairwise([*cuts, len(rows)]))


def _is_rising(rows: Sequence[EventRow]) -> bool:
    times = list(map(CREATED, rows))
    return times == sorted(times)


def read_file(path: Path, zone: tzinfo, order: DateOrder | None, room: int = MOST_ROWS) -> ExportedFile:
    """Reads a file. Raises InputError if it is unusable, or has more rows than there is `room` for."""
    orders: list[DateOrder] = [order] if order else list(get_args(DateOrder))
    while True:
        reader = _Reader(ExportedFile(path), Times(zone, orders), room)
        try:
            return reader.read()
        except WrongDateOrderError:
            orders = reader.times.orders


class _Reader:
    def __init__(self, file: ExportedFile, times: Times, room: int) -> None:
        self.times = times
        self._file = file
        self._room = room
        self._converters: dict[str, Mapping[Any, Any]] = {
            "name": Converter(cells.text),
            "state": Converter(cells.state),
            "queue": Converter(cells.queue),
            "claimed_by": Converter(cells.processor),
        }

    def read(self) -> ExportedFile:
        file, refusals, usable = self._file, [], False
        for sheet in sheets(file.path):
            if why := why_unusable(sheet.header):
                file.skipped_sheets.append(sheet.name)
                refusals += [refusal(file.path, why)] if sheet.header else []
            else:
                usable = True
                self._read_sheet(sheet)
        if not usable:
            raise refusals[0] if refusals else no_header(file.path)
        if written := self.times.ambiguous_date:
            options = " or ".join(f"--date-order {order}" for order in self.times.orders)
            cause = f"The date {written} is ambiguous, and no other in the file shows which part is the day."
            raise refusal(file.path, cause, f"Give {options}.")
        if file.unknown_states > len(file.rows) / 2:  # as when Japanese labels were exported as "????"
            file.missing.add("state")
        if self.times.repeated:
            file.clocks_went_back = True
            for row in file.rows:
                _settle_repeated_hour(row, self.times.repeated)
        return file

    def _read_sheet(self, sheet: Sheet) -> None:
        file, places = self._file, places_in(sheet.header)
        if sheet.in_utc:
            self.times = Times(UTC, self.times.orders)
        self._converters |= dict.fromkeys(_TIMES, self.times)
        in_seconds = place_of_seconds(sheet.header) is not None
        self._converters["processing_duration"] = Converter(cells.seconds if in_seconds else cells.duration)
        file.missing |= set(COLUMNS) - set(places)
        for first, rows in sheet.chunks:
            try:
                self._add(rows, places, len(sheet.header))
            except (ValueError, OverflowError):
                if tidy := list(self._tidied(sheet, places, first, rows)):
                    self._add(tidy, places, len(sheet.header))
            if len(file.rows) > self._room:
                cause = f"There are more rows than the limit of {MOST_ROWS:,}."
                raise refusal(file.path, cause, "Give fewer files, or export a shorter period.")
        file.local = self.times.uses_zone and not sheet.in_utc

    def _add(self, rows: list[Cells], places: dict[str, int], width: int) -> None:
        """Adds all of the rows, or raises ValueError and adds none."""
        table = list(zip(*rows, strict=True))
        if len(table) != width:
            raise ValueError("the rows do not fit the headings")
        written = {column: table[places[column]] for column in self._converters if column in places}
        if written.get("process_on") == written.get("sys_created_on"):  # as is usual; it is copied below
            del written["process_on"]
        values = {
            column: list(map(self._converters[column].__getitem__, own)) for column, own in written.items()
        }
        if not all(values.setdefault("sys_created_on", values.get("process_on", []))):
            raise ValueError("a row has no time")
        values.setdefault("process_on", values["sys_created_on"])
        for column in ("sys_created_on", "processed", "sys_updated_on"):
            self._file.latest = max(self._file.latest, max(filter(None, values.get(column, ())), default=0))
        states = values.get("state") or [""] * len(rows)
        if not all(states):
            self._file.unknown_states += states.count("") if "state" in places else 0
            by_start = ("ready" if start is None else "processed" for start in values["processed"])
            values["state"] = [state or guess for state, guess in zip(states, by_start, strict=True)]
        unread = {"sys_id": "", "queue": DEFAULT_QUEUE}
        fields = [values.get(column) or repeat(unread.get(column)) for column in COLUMNS]
        self._file.rows += starmap(EventRow, zip(*fields, strict=False))
        if LEFT_OUT in places:
            self._file.left_out = str(table[places[LEFT_OUT]][0]).strip().lower() or self._file.left_out
        if "sys_id" in places:
            self._file.ids.fromlist(list(map(hash, filter(None, table[places["sys_id"]]))))

    def _tidied(
        self, sheet: Sheet, places: dict[str, int], number: int, rows: list[Cells]
    ) -> Iterator[Cells]:
        """The rows that are events, each as wide as the headings. Raises InputError at a damaged one."""
        width = len(sheet.header)
        needed = max(place for column, place in places.items() if column not in _OFTEN_EMPTY)
        for row in rows:
            filled = [text for cell in row if (text := str(cell).strip())]
            if filled and filled[0].startswith("Export stopped"):
                self._file.stopped = True
            elif filled and places_in(row) != places and not _is_remark(filled):
                if len(row) <= needed or any(str(cell).strip() for cell in row[width:]):
                    raise self._damaged(sheet, number, f"It has {len(row)} cells for {width} headings.")
                row = [*row, *[""] * width][:width]
                self._check(sheet, number, {column: row[place] for column, place in places.items()})
                yield row
            number += 1 + (0 if sheet.records or sheet.name else "".join(row).count("\n"))

    def _check(self, sheet: Sheet, number: int, row: dict[str, Any]) -> None:
        for column in (*_TIMES, "processing_duration"):
            try:
                self._converters[column][row.get(column, "")]
            except (ValueError, OverflowError):
                value = f"`{row[column]}`" if _QUOTABLE.fullmatch(str(row[column])) else "The value"
                kind = "a date and time like the others" if column in _TIMES else "a number of milliseconds"
                raise self._damaged(sheet, number, f"{value} in {column} is not {kind}.") from None
        column = "sys_created_on" if "sys_created_on" in row else "process_on"
        if not self.times[row[column]]:
            raise self._damaged(sheet, number, f"Its {column} is empty.")

    def _damaged(self, sheet: Sheet, number: int, cause: str) -> InputError:
        where = f"Record {number}: " if sheet.records else f"Sheet {sheet.name}: " if sheet.name else ""
        mend = "Correct or remove that row, or export the list again."
        return refusal(self._file.path, where + cause, mend, None if sheet.records else number)


def _is_remark(filled: Sequence[str]) -> bool:
    """Whether a row is a note or a total that someone added."""
    return len(filled) == 1 or bool(_REMARK.match(filled[0]))


def _settle_repeated_hour(row: EventRow, repeated: Mapping[Timestamp, Timestamp]) -> None:
    """Where clocks went back, takes the readings of a row's times that are in order and closest together."""
    times = {
        name: time for name in ("created", "processed", "updated") if (time := getattr(row, name)) is not None
    }
    if repeated.keys().isdisjoint(times.values()):
        return
    readings = product(*((time, repeated.get(time, time)) for time in times.values()))
    best = min(readings, key=lambda each: (list(each) != sorted(each), each[-1] - each[0]))
    for name, time in zip(times, best, strict=True):
        setattr(row, name, time)
    again = repeated.get(row.process_on or 0)
    if again is not None and again <= (row.processed or best[0]):
        row.process_on = again
