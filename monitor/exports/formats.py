"""Opens a file of any of the four formats as sheets: a row of headings, and the rows under it."""

import csv
import json
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO, TypeAlias
from xml.etree import ElementTree

import charset_normalizer
from python_calamine import CalamineError, CalamineWorkbook

from monitor.util.problems import InputError, Place

# In the order of `EventRow`'s fields. No other column is ever looked at.
_LABELS = {
    "sys_id": "sysid",
    "name": "eventname 名前 イベント名",
    "state": "status ステータス 状態 状況",
    "queue": "キュー",
    "claimed_by": "要求元",
    "process_on": "処理日時",
    "sys_created_on": "created createdon 作成日時 作成日 作成",
    "processed": "処理済み 処理済",
    "processing_duration": "処理期間 処理時間",
    "sys_updated_on": "updated updatedon 更新日時 更新日 更新",
}
COLUMNS = tuple(_LABELS)
_BY_HEADING = {
    heading: column
    for column, labels in _LABELS.items()
    for heading in (column.replace("_", ""), *labels.split())
}
_ECC_QUEUE = {"agent", "topic", "エージェント", "トピック"}  # that table also has name, queue and processed
Cells: TypeAlias = Sequence[Any]

MEGABYTE = 1_000_000
LARGEST = 2000 * MEGABYTE  # CSV and XML, which are read a piece at a time
LARGEST_WHOLE = 250 * MEGABYTE  # JSON, and a workbook once unpacked
EXPORT_AGAIN = "Export the list again; `analyze --export-link` prints the address."

_ENCODINGS = ["ascii", "utf_8", "cp932", "cp1252", "utf_16", "utf_16_le", "utf_16_be"]
_SAMPLE = 16 * MEGABYTE  # holds the whole of an export of 10,000 rows
_XML_START = re.compile(r"<(\?xml|!|html|unload|xml|response)", re.IGNORECASE)
_JSON_START = re.compile(r'\{\s*["}]|\[\s*[]{[]')  # a CSV's title may begin with a bracket too
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_BLOCK = 1 << 16
_CHUNK = 250  # rows that are converted together, a column at a time
_TITLE_ROWS = 50
_SEPARATORS = ",;\t|"
_NO_HEADER = "This is not an export of sysevent: no row has headings such as name and sys_created_on."


def places(header: Sequence[object]) -> dict[str, int]:
    """Where each known column stands in a row of headings."""
    found: dict[str, int] = {}
    for place, heading in enumerate(header):
        if column := _BY_HEADING.get(_plain(heading)):
            found.setdefault(column, place)
    return found


def is_header(row: Sequence[object]) -> bool:
    return len(places(row)) >= 2


def why_unusable(header: Sequence[object]) -> str:
    """Why events cannot be read from under these headings; empty if they can."""
    found = places(header)
    lacking = [column for column in ("name", "processed") if column not in found]
    if "sys_created_on" not in found and "process_on" not in found:
        lacking.append("sys_created_on")
    if lacking:
        return f"This is not a usable export of sysevent: it has no column {' or '.join(lacking)}."
    if not _ECC_QUEUE.isdisjoint(map(_plain, header)):
        return "This is an export of ecc_queue, not of sysevent."
    return ""


def _plain(heading: object) -> str:
    text = unicodedata.normalize("NFKC", str(heading)).casefold().strip().removeprefix("sysevent.")
    return re.sub(r"\(.*\)|[\W_]", "", text[:100])


@dataclass(frozen=True)
class Sheet:
    header: Cells  # empty if none was found
    chunks: Iterable[tuple[int, list[Cells]]]  # some rows, and the number of the first
    name: str = ""  # of a workbook's sheet
    records: bool = False  # rows are numbered as records, not as lines
    in_utc: bool = False


def sheets(path: Path) -> Iterator[Sheet]:
    """Opens a file as sheets. Raises InputError, then or during the read, if it is damaged or too large."""
    try:
        if path.exists() and not path.is_file():
            raise refusal(path, "This is not a file.", "Name the exported files themselves.")
        _limit(path, path.stat().st_size, LARGEST)
        with path.open("rb") as file:
            is_workbook = file.read(4) in _WORKBOOKS
        if is_workbook:
            yield from _workbook(path)
            return
        with path.open(encoding=_encoding(path), errors="replace", newline="") as text:
            start = text.read(_BLOCK).lstrip("\ufeff \t\r\n")
            text.seek(0)
            if not start:
                raise refusal(path, "The file is empty.")
            read = _xml if _XML_START.match(start) else _json if _JSON_START.match(start) else _csv
            yield read(path, text)
    except OSError as error:
        raise refusal(path, f"Cannot read it: {error.strerror or error}.", "") from None


def refusal(path: Path, cause: str, mend: str = EXPORT_AGAIN, line: int | None = None) -> InputError:
    return InputError.of(cause, mend, Place(str(path), line))


def no_header(path: Path) -> InputError:
    return refusal(path, _NO_HEADER)


def _limit(path: Path, size: int, largest: int) -> None:
    if size > largest:
        cause = f"It holds {size / MEGABYTE:,.0f} MB, and the limit is {largest // MEGABYTE:,} MB."
        raise refusal(path, cause, "Export a shorter period, or fewer columns, as CSV.")


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        sample = file.read(_SAMPLE)
        while not sample[-2:].isascii() and (more := file.read(2)):  # so that it ends on a whole character
            sample += more
    best = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=10).best()
    if best is None:
        raise refusal(path, "This is not CSV, XLSX, XML or JSON in a known encoding.")
    return "utf-8-sig" if best.encoding in ("ascii", "utf_8") else best.encoding


def _csv(path: Path, text: TextIO) -> Sheet:
    for above in range(1, _TITLE_ROWS + 1):
        line = text.readline(_BLOCK).rstrip("\r\n")
        splits = {
            each: next(csv.reader([line], delimiter=each, skipinitialspace=True)) for each in _SEPARATORS
        }
        separator = max(splits, key=lambda each: len(places(splits[each])))
        if is_header(splits[separator]):
            return Sheet(splits[separator], _csv_chunks(path, text, separator, above))
    raise no_header(path)


def _csv_chunks(path: Path, text: TextIO, separator: str, above: int) -> Iterator[tuple[int, list[Cells]]]:
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        first = above + reader.line_num + 1
        try:
            rows: list[Cells] = list(islice(reader, _CHUNK))
        except csv.Error as error:
            raise refusal(path, f"The file is damaged: {error}.", line=above + reader.line_num) from None
        if not rows:
            return
        yield first, rows


def _workbook(path: Path) -> Iterator[Sheet]:
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as packed:
                _limit(path, sum(part.file_size for part in packed.infolist()), LARGEST_WHOLE)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            for name in book.sheet_names:
                rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
                at = next((n for n, row in enumerate(rows[:_TITLE_ROWS]) if is_header(row)), None)
                if at is not None:
                    yield Sheet(rows[at], _chunks(rows[at + 1 :], at + 2), name)
                elif rows:
                    yield Sheet((), (), name)
    except (CalamineError, zipfile.BadZipFile):
        raise refusal(path, "This is not a workbook, or it is damaged or has a password.") from None


def _json(path: Path, text: TextIO) -> Sheet:
    _limit(path, path.stat().st_size, LARGEST_WHOLE)
    try:
        data = json.loads(text.read().lstrip("\ufeff"))
    except json.JSONDecodeError as error:
        raise refusal(path, f"The JSON is damaged: {error.msg}.", line=error.lineno) from None
    except (RecursionError, ValueError):
        raise refusal(path, "The JSON is nested too deeply, or holds too long a number.") from None
    records = data.get("records", data.get("result")) if isinstance(data, dict) else data
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise refusal(path, "This is not an export of sysevent: it holds no list of records.")
    # An instance can be set to export display values: labels for states, and the user's own times.
    shown = any(str(record.get("state")).istitle() for record in records[:1] if record.get("state"))
    return _records(path, iter(records), in_utc=not shown)


def _xml(path: Path, text: TextIO) -> Sheet:
    return _records(path, _xml_records(path, text), in_utc=True)


def _xml_records(path: Path, text: TextIO) -> Iterator[dict[str, Any]]:
    start = text.read(_BLOCK).lstrip("\ufeff \t\r\n")
    if re.search("<(!doctype|html)", start[:1000], re.IGNORECASE):
        raise refusal(
            path, "This is a web page or other document, not an export.", "Log in, and export again."
        )
    parser: Any = ElementTree.XMLPullParser(["start", "end"])
    within: list[ElementTree.Element] = []
    try:
        for block in chain([start], iter(lambda: text.read(_BLOCK), "")):
            parser.feed(block)
            for event, element in parser.read_events():
                if event == "start":
                    within.append(element)
                elif within.pop() is not None and len(within) == 1:
                    if not re.fullmatch("sysevent[0-9]*", element.tag):
                        raise refusal(path, f"This is an export of {element.tag[:80]}, not of sysevent.")
                    yield {field.tag: field.text for field in element}
                    within[0].remove(element)
        parser.close()
    except ElementTree.ParseError as error:
        cause = f"The XML is damaged: {str(error).partition(':')[0]}."
        raise refusal(path, cause, line=error.position[0]) from None


def _records(path: Path, records: Iterator[dict[str, Any]], *, in_utc: bool) -> Sheet:
    first = list(islice(records, _CHUNK))
    header = list(dict.fromkeys(key for record in first for key in record)) if first else COLUMNS
    if not is_header(header):
        raise no_header(path)
    rows = ([_value(record.get(key)) for key in header] for record in chain(first, records))
    return Sheet(header, _chunks(rows, 1), records=True, in_utc=in_utc)


def _value(field: object) -> str:
    """Returns the raw value of a field, which the Table API may give beside its `display_value`."""
    value = field.get("value") if isinstance(field, dict) else field
    return "" if value is None else str(value)


def _chunks(rows: Iterable[Cells], first: int) -> Iterator[tuple[int, list[Cells]]]:
    rest = iter(rows)
    while chunk := list(islice(rest, _CHUNK)):
        yield first, chunk
        first += len(chunk)
