"""Tells a file's format and opens it as sheets. CSV is read here."""

import csv
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TextIO

import charset_normalizer

from monitor.exports.records import BLOCK, json_sheet, xml_sheet
from monitor.exports.sheet import (
    CHUNK,
    LARGEST,
    MEGABYTE,
    TITLE_ROWS,
    Cells,
    Sheet,
    is_header,
    limit,
    no_header,
    places,
    refusal,
)
from monitor.exports.workbook import is_packed_file, workbook_sheets

_ENCODINGS = ["ascii", "utf_8", "cp932", "cp1252", "utf_16", "utf_16_le", "utf_16_be"]
_SAMPLE = 16 * MEGABYTE  # holds the whole of an export of 10,000 rows
_XML_START = re.compile(r"<(\?xml|!|html|unload|xml|response)", re.IGNORECASE)
_JSON_START = re.compile(r'\{\s*["}]|\[\s*[]{[]')  # a CSV's title may begin with a bracket too
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_PACKED = (b"\x1f\x8b", b"BZh9", b"\xfd7zX", b"7z\xbc\xaf", b"Rar!", b"\x28\xb5\x2f\xfd")  # gzip to Zstandard
_SEPARATORS = ",;\t|"
_LONGEST_CELL = 20 * MEGABYTE  # a parameter can be long; a quote that is never closed takes the whole file


def sheets(path: Path) -> Iterator[Sheet]:
    """Opens a file as sheets. Raises InputError, then or during the read, if it is damaged or too large."""
    try:
        if path.exists() and not path.is_file():
            raise refusal(path, "This is not a file.", "Name the exported files themselves.")
        limit(path, path.stat().st_size, LARGEST)
        with path.open("rb") as file:
            mark = file.read(4)
        if mark.startswith(_PACKED) or is_packed_file(path):
            raise refusal(path, "This is a packed file.", "Unpack it, and give the files that it holds.")
        if mark in _WORKBOOKS:
            yield from workbook_sheets(path)
            return
        with path.open(encoding=_encoding(path), errors="replace") as text:
            start = text.read(BLOCK).lstrip("\ufeff \t\r\n")
            text.seek(0)
            if not start:
                raise refusal(path, "The file is empty.")
            read = xml_sheet if _XML_START.match(start) else json_sheet if _JSON_START.match(start) else _csv
            yield read(path, text)
    except OSError as error:
        raise refusal(path, f"Cannot read it: {error.strerror or error}.", "") from None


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
    for above in range(1, TITLE_ROWS + 1):
        line = text.readline(BLOCK).rstrip("\r\n")
        splits = {
            each: next(csv.reader([line], delimiter=each, skipinitialspace=True)) for each in _SEPARATORS
        }
        separator = max(splits, key=lambda each: len(places(splits[each])))
        if is_header(splits[separator]):
            return Sheet(splits[separator], _csv_chunks(path, text, separator, above))
    raise no_header(path)


def _csv_chunks(path: Path, text: TextIO, separator: str, above: int) -> Iterator[tuple[int, list[Cells]]]:
    csv.field_size_limit(_LONGEST_CELL)
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True, strict=True)
    while True:
        first = above + reader.line_num + 1
        try:
            rows: list[Cells] = list(islice(reader, CHUNK))
        except csv.Error as error:
            raise refusal(path, f"The file is damaged: {error}.", line=above + reader.line_num) from None
        if not rows:
            return
        yield first, rows
