"""Opens JSON or XML, from a list's export or a saved reply of the Table API, as a sheet."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO
from xml.etree import ElementTree

from monitor.exports.sheet import (
    COLUMNS,
    LARGEST_WHOLE,
    Sheet,
    in_chunks,
    is_header,
    limit,
    no_header,
    refusal,
)
from monitor.util.problems import InputError

BLOCK = 1 << 16
_LOOKED_AT = 5000  # records, to tell the columns and the kind of values; claims alone would not tell that
_RAW_TIME = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)?")


def json_sheet(path: Path, text: TextIO) -> Sheet:
    limit(path, path.stat().st_size, LARGEST_WHOLE)
    try:
        data = json.loads(text.read().lstrip("\ufeff"))
    except json.JSONDecodeError as error:
        if "Transaction cancelled" in error.doc[-1000:]:
            raise _cancelled(path) from None
        raise refusal(path, f"The JSON is damaged: {error.msg}.", line=error.lineno) from None
    except (RecursionError, ValueError):
        raise refusal(path, "The JSON is nested too deeply, or holds too long a number.") from None
    records = data.get("records", data.get("result")) if isinstance(data, dict) else data
    if isinstance(data, dict) and (data.get("error") or data.get("status") == "failure"):
        raise _failed(path) if records is None else _cancelled(path)
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise refusal(path, "This is not an export of sysevent: it holds no list of records.")
    return _sheet(path, iter(records))


def xml_sheet(path: Path, text: TextIO) -> Sheet:
    return _sheet(path, _xml_records(path, text))


def _xml_records(path: Path, text: TextIO) -> Iterator[dict[str, Any]]:
    start = text.read(BLOCK).lstrip("\ufeff \t\r\n")
    if re.search("<(!doctype|html)", start[:1000], re.IGNORECASE):
        raise refusal(
            path, "This is a web page or other document, not an export.", "Log in, and export again."
        )
    parser: Any = ElementTree.XMLPullParser(["start", "end"])
    within: list[ElementTree.Element] = []
    has_records = False
    try:
        for block in chain([start], iter(lambda: text.read(BLOCK), "")):
            parser.feed(block)
            for event, element in parser.read_events():
                if event == "start":
                    within.append(element)
                elif within.pop() is not None and len(within) == 1:
                    if element.tag in ("error", "status"):
                        raise _cancelled(path) if has_records else _failed(path)
                    if not re.fullmatch("sysevent[0-9]*|result", element.tag):
                        raise refusal(path, f"This is an export of {element.tag[:80]}, not of sysevent.")
                    has_records = True
                    yield {field.tag: field.findtext("value", field.text) for field in element}
                    within[0].remove(element)
        parser.close()
    except ElementTree.ParseError as error:
        cause = f"The XML is damaged: {str(error).partition(':')[0]}."
        raise refusal(path, cause, line=error.position[0]) from None


def _cancelled(path: Path) -> InputError:
    cause = "The instance cancelled this request, so the file is incomplete."
    return refusal(path, cause, "Ask for a shorter period; `analyze --export-link` prints an address.")


def _failed(path: Path) -> InputError:
    return refusal(path, "This is an error reply of the instance, and holds no list of records.")


def _sheet(path: Path, records: Iterator[dict[str, Any]]) -> Sheet:
    values = ({key: _value(field) for key, field in record.items()} for record in records)
    first = list(islice(values, _LOOKED_AT))
    header = list(dict.fromkeys(key for record in first for key in record)) if first else COLUMNS
    if not is_header(header):
        raise no_header(path)
    rows = ([record.get(key, "") for key in header] for record in chain(first, values))
    return Sheet(header, in_chunks(rows, 1), records=True, in_utc=_are_raw(first))


def _value(field: object) -> str:
    """Returns the raw value of a field, which the Table API may give beside its `display_value`."""
    value = field.get("value") if isinstance(field, dict) else field
    return "" if value is None else str(value)


def _are_raw(records: Sequence[dict[str, str]]) -> bool:
    """Whether these are stored values. Display values have labels for states, and the user's own times."""
    states = (record.get("state", "") for record in records)
    has_label = any(state and not (state[0].isascii() and state[0].islower()) for state in states)
    return not has_label and all(_RAW_TIME.fullmatch(each.get("sys_created_on", "")) for each in records)
