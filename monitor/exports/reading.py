"""Reads several exported files, which may overlap, as one list of events."""

import gc
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from pathlib import Path
from zoneinfo import ZoneInfo

from monitor.exports.cells import DateOrder
from monitor.exports.coverage import LONGEST_KEPT, Impossible, impossible_in, spans_of
from monitor.exports.file import MOST_ROWS, ExportedFile, read_file
from monitor.model.events import CREATED, OTHER_NAMES, PART_OF_THE_PERIOD, SOME_EVENTS, EventRow
from monitor.model.message import duration, joined, message, timestamp
from monitor.util.clock import Seconds, Timestamp
from monitor.util.locale import N_, UTC_ZONE
from monitor.util.problems import InputError

_ADJOINING: Seconds = 300  # whole files that follow each other this closely leave no gap
_SAME_MOMENT: Seconds = 60
_TOO_MANY_FOR_CHANCE = 20  # times that all fall on the minute
_TOO_MANY_FOR_SCRIPTS = 3  # impossible rows; a script may have written one or two
_MISREAD = message(
    "Its times were probably changed or misread: a 12-hour clock with no AM or PM, or days and months that a "
    "spreadsheet swapped. Export it from the address that analyze --export-link prints, and do not edit it."
)
_LACKING = {
    PART_OF_THE_PERIOD: N_("%(file)s lacks part of the period that was asked for."),
    SOME_EVENTS: N_("%(file)s holds only some of its period's events, so its counts are too low."),
    OTHER_NAMES: N_("%(file)s holds the events of one name only."),
}
_WITHOUT = {
    "process_on": N_(
        "The export has no process_on, so delays count from creation and are estimates. "
        "Events that seem to have been scheduled for later are not counted as late."
    ),
    "state": N_("The export has no state, so errors and stuck claims cannot be seen."),
    "claimed_by": N_("The export has no claimed_by, so it does not show which processor ran what."),
    "processing_duration": N_("The export has no processing_duration, so a slow handler cannot be seen."),
    "queue": N_("The export has no queue, so all events are taken to be in the default queue."),
    "sys_created_on": N_("The export has no sys_created_on, so a back-dated event looks late."),
}


@dataclass(frozen=True)
class Export:
    rows: list[EventRow]  # in order of creation, each once; they keep no sys_id
    missing: frozenset[str]  # the columns that any of the files lacks
    spans: list[tuple[Timestamp, Timestamp]]  # the stretches of creation time that the files cover
    latest: Timestamp  # the last thing that the rows record, which stands for the time of the export
    with_holes: list[Path]  # files that may lack events from between their first and their last
    misread: list[Path]  # files whose times are impossible
    left_out: str  # what the files are known to lack, as a CSV of these rows would say it
    local: bool  # some times named no zone, and were read in the one given
    zoned: list[Path]  # files whose times are UTC or name their zone
    problems: list[str]  # what a reader should know; `translated` puts them in another language


def read_exports(paths: Sequence[Path], zone: ZoneInfo = UTC_ZONE, order: DateOrder | None = None) -> Export:
    """Reads files as one list, or raises InputError. `zone` is that of times which name none."""
    files: list[ExportedFile] = []
    with without_garbage_collection():
        for path in dict.fromkeys(paths):
            files.append(read_file(path, zone, order, MOST_ROWS - sum(len(file.rows) for file in files)))
    if not any(file.rows for file in files):
        cause = f"There are no events in {', '.join(map(str, paths))}."
        raise InputError.of(cause, "Export a period of the last six days, which the instance keeps.")
    # Where files overlap, the one with the most columns is used.
    files.sort(key=lambda file: (-len(file.missing), str(file.path)))
    with_holes = [file.path for file in files if file.left_out or file.has_holes]  # before rows are sorted
    impossible = {file.path: impossible_in(file.rows) for file in files}
    identified = all(len(file.ids) == len(file.rows) for file in files)
    rows = _distinct_by_id(files) if identified else _distinct_by_values(files)
    latest = max(file.latest for file in files)
    for file in files:
        if latest - file.latest > _SAME_MOMENT:
            _close_unfinished(file)
        if not file.is_oldest_first:
            file.rows.sort(key=CREATED)
    if rows is not files[0].rows:
        rows.sort(key=CREATED)
    missing = frozenset().union(*(file.missing for file in files if file.rows))
    spans = _spans(files)
    problems = [text for file in files for text in _problems_of(file, impossible[file.path])]
    problems += _gaps(spans)
    problems += (message(text) for column, text in _WITHOUT.items() if column in missing)
    return Export(
        rows=rows,
        missing=missing,
        spans=spans,
        latest=latest,
        with_holes=with_holes,
        misread=[path for path, counts in impossible.items() if sum(counts) >= _TOO_MANY_FOR_SCRIPTS],
        left_out=_left_out(files, spans),
        local=any(file.local for file in files),
        zoned=[file.path for file in files if file.rows and not file.local],
        problems=problems,
    )


@contextmanager
def without_garbage_collection() -> Iterator[None]:
    """Pauses the garbage collector, which would spend a third of the time on rows that hold no cycles."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if enabled:
            gc.enable()


def _distinct_by_id(files: list[ExportedFile]) -> list[EventRow]:
    """Keeps the later version of each row that was exported twice."""
    if len(files) == 1 and not files[0].has_repeats:
        return files[0].rows
    latest: dict[int, EventRow] = {}
    for file in files:
        for key, row in zip(file.ids, file.rows, strict=True):
            known = latest.setdefault(key, row)
            if known is not row and _progress(row) >= _progress(known):
                latest[key] = row
    return list(latest.values())


def _progress(row: EventRow) -> tuple[bool, Timestamp]:
    return row.finished or row.transferred, row.updated or 0


def _distinct_by_values(files: list[ExportedFile]) -> list[EventRow]:
    """Drops duplicates without sys_id: equal rows are different events in one file, and the same in two."""
    if len(files) == 1:
        return files[0].rows
    origin = attrgetter("queue", "name", "created")
    outcome = attrgetter("queue", "name", "created", "processed", "duration")
    started = _union([[row for row in file.rows if row.processed] for file in files], outcome)
    # A row that had not started in one file may have in another.
    places = Counter(map(origin, _union([file.rows for file in files], origin)))
    places.subtract(map(origin, started))
    waiting = []
    for row in _union([[row for row in file.rows if not row.processed] for file in files], origin):
        if places[origin(row)] > 0:
            places[origin(row)] -= 1
            waiting.append(row)
    return started + waiting


def _union(lists: list[list[EventRow]], key: "attrgetter[tuple[object, ...]]") -> list[EventRow]:
    """Rows of each key, as often as the list that has most of them."""
    found: dict[tuple[object, int], EventRow] = {}
    for rows in lists:
        seen: Counter[object] = Counter()
        for row in rows:
            seen[values := key(row)] += 1
            found[values, seen[values]] = row
    return list(found.values())


def _close_unfinished(file: ExportedFile) -> None:
    """Marks an earlier file's unfinished rows as transferred, which ends their wait when it was exported.

    Left as they are, they would seem to wait until the last file was exported.
    """
    for row in file.rows:
        if not (row.finished or row.transferred):
            row.state, row.updated = "transferred", file.latest


def _spans(files: list[ExportedFile]) -> list[tuple[Timestamp, Timestamp]]:
    spans: list[tuple[Timestamp, Timestamp]] = []
    adjoining = 1 if any(file.cut_short for file in files) else _ADJOINING
    for first, last in sorted(span for file in files if file.rows for span in spans_of(file.rows)):
        if spans and first - spans[-1][1] <= adjoining:
            spans[-1] = (spans[-1][0], max(spans[-1][1], last))
        else:
            spans.append((first, last))
    return spans


def _left_out(files: list[ExportedFile], spans: list[tuple[Timestamp, Timestamp]]) -> str:
    said = {file.left_out for file in files}
    if len(spans) > 1 or any(file.cut_short for file in files):
        said.add(PART_OF_THE_PERIOD)
    return next((each for each in (OTHER_NAMES, SOME_EVENTS, PART_OF_THE_PERIOD) if each in said), "")


def _gaps(spans: list[tuple[Timestamp, Timestamp]]) -> Iterator[str]:
    for (_first, since), (until, _last) in pairwise(spans):
        text = N_("No file covers the time from %(since)s to %(until)s. It may not have been calm.")
        yield message(text, since=timestamp(since), until=timestamp(until))


def _impossibilities(file: ExportedFile, impossible: Impossible) -> Iterator[str]:
    name = file.path.name
    if count := impossible.early:
        yield message(
            "Rows of %(file)s that start before they were created: %(count)s.", file=name, count=count
        )
    if count := impossible.late:
        text = N_("Rows of %(file)s that waited longer than an instance keeps events: %(count)s.")
        yield message(text, file=name, count=count)
    first, last = (
        next((CREATED(r) for r in rows if r.finished), 0) for rows in (file.rows, reversed(file.rows))
    )
    if (length := last - first) > LONGEST_KEPT:
        text = N_("%(file)s spans %(duration)s, and an instance keeps about seven days.")
        yield message(text, file=name, duration=duration(length))


def _problems_of(file: ExportedFile, impossible: Impossible) -> Iterator[str]:
    name, rows = file.path.name, file.rows
    if found := list(_impossibilities(file, impossible)):
        yield joined([*found, _MISREAD])
    if file.left_out in _LACKING:
        yield message(_LACKING[file.left_out], file=name)
    if file.cut_short:
        yield message(
            "%(file)s has %(rows)s rows and was probably cut short at the instance's export limit. "
            "What it does not show may not have been calm. Export it in shorter periods.",
            file=name,
            rows=len(rows),
        )
    if len(rows) >= _TOO_MANY_FOR_CHANCE and not any((row.processed or CREATED(row)) % 60 for row in rows):
        yield message("The times in %(file)s have no seconds, so a delay may be off by a minute.", file=name)
    if file.clocks_went_back:
        yield message(
            "The clocks went back during %(file)s, so times in that hour may be an hour early.", file=name
        )
    if file.unknown_states:
        yield message(
            "Rows of %(file)s with an unknown state: %(count)s. If started, they count as processed.",
            count=file.unknown_states,
            file=name,
        )
    for sheet in file.skipped_sheets:
        yield message(
            "The sheet %(sheet)s of %(file)s has no headings of sysevent, and was left out.",
            sheet=sheet,
            file=name,
        )
