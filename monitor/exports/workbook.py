"""Opens a workbook as sheets, in memory that is bounded by its unpacked size."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from python_calamine import CalamineError, CalamineWorkbook

from monitor.exports.sheet import LARGEST_WHOLE, TITLE_ROWS, Sheet, in_chunks, is_header, limit, refusal

_PARTS = {"[Content_Types].xml", "mimetype"}  # Excel's and OpenDocument's; any other ZIP is a packed file
_LONGEST_SHARED = 500  # bytes of XML; no column that is read holds as much
_SHARED = re.compile(rb"<((?:\w+:)?)si(?:\s[^>]*)?(?<!/)>(?:.*?</\1si>|.*)", re.DOTALL)
_FILLED_CELL = re.compile(rb'c r="([A-Z]{1,3})(\d{1,7})"[^<>]*(?<!/)>')
_CELL_SIZE = 32  # bytes that the reader takes for each cell up to the last row and column, filled or not


def is_packed_file(path: Path) -> bool:
    """Whether it is a ZIP file that is not a workbook."""
    try:
        with zipfile.ZipFile(path) as packed:
            return _PARTS.isdisjoint(packed.namelist())
    except zipfile.BadZipFile:
        return False


def workbook_sheets(path: Path) -> Iterator[Sheet]:
    try:
        with _bounded(path) as file, CalamineWorkbook.from_filelike(file) as book:
            for name in book.sheet_names:
                rows = book.get_sheet_by_name(name).to_python(skip_empty_area=False)
                at = next((n for n, row in enumerate(rows[:TITLE_ROWS]) if is_header(row)), None)
                if at is not None:
                    yield Sheet(rows[at], in_chunks(rows[at + 1 :], at + 2), name)
                elif rows:
                    yield Sheet((), (), name)
    except (CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError):
        raise refusal(path, "This is not a workbook, or it is damaged or has a password.") from None


def _bounded(path: Path) -> BinaryIO:
    """Opens the workbook without its long shared texts, which the reader would copy for each cell."""
    if not zipfile.is_zipfile(path):
        return path.open("rb")
    copy = io.BytesIO()
    with zipfile.ZipFile(path) as packed, zipfile.ZipFile(copy, "w") as shortened:
        limit(path, sum(part.file_size for part in packed.infolist()), LARGEST_WHOLE)
        for name in dict.fromkeys(packed.namelist()):
            xml = packed.read(name)
            if "sharedstrings" in name.lower():
                xml = _SHARED.sub(_shortened, xml)
            elif _extent(xml) * _CELL_SIZE > LARGEST_WHOLE:
                cause = "A sheet has too many cells, or a filled one far from the others."
                raise refusal(path, cause, "Save the events as CSV.")
            shortened.writestr(name, xml)
    copy.seek(0)
    return copy


def _shortened(text: re.Match[bytes]) -> bytes:
    return text[0] if len(text[0]) <= _LONGEST_SHARED else b"<si><t>...</t></si>"


def _extent(xml: bytes) -> int:
    """Returns the number of cells up to a sheet's last filled row and column."""
    columns, rows = set(), 0
    for cell in _FILLED_CELL.finditer(xml):
        columns.add(cell[1])
        rows = max(rows, int(cell[2]))
    numbers = (sum((letter - 64) * 26**place for place, letter in enumerate(each[::-1])) for each in columns)
    return rows * max(numbers, default=0)
