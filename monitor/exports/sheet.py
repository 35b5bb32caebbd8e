"""What every format is opened as: a row of headings, which names the columns, and the rows under it."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeAlias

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
LEFT_OUT = "left_out"  # in a CSV that the monitor wrote, if it is not the whole of its period
_BY_HEADING = {
    heading: column
    for column, labels in _LABELS.items()
    for heading in (column.replace("_", ""), *labels.split())
}
_BY_HEADING["leftout"] = LEFT_OUT
_UNUSED = re.compile(r"|parm[12]|table|uri|instance|user.*|sys.*|.*by|テーブル|インスタンス")
_ECC_QUEUE = {"agent", "topic", "エージェント", "トピック"}  # that table also has name, queue and processed
Cells: TypeAlias = Sequence[Any]

MEGABYTE = 1_000_000
LARGEST = 2000 * MEGABYTE  # CSV and XML, which are read a piece at a time
LARGEST_WHOLE = 250 * MEGABYTE  # JSON, and a workbook once unpacked
EXPORT_AGAIN = "Export the list again; `analyze --export-link` prints the address."

CHUNK = 750  # rows that are converted together, a column at a time
TITLE_ROWS = 50
_KNOWN_LABELS = "Only column names and English or Japanese labels are known as headings."


@dataclass(frozen=True)
class Sheet:
    header: Cells  # empty if none was found
    chunks: Iterable[tuple[int, list[Cells]]]  # some rows, and the number of the first
    name: str = ""  # of a workbook's sheet
    records: bool = False  # rows are numbered as records, not as lines
    in_utc: bool = False


def places(header: Sequence[object]) -> dict[str, int]:
    """Where each known column stands in a row of headings."""
    found: dict[str, int] = {}
    for place, heading in enumerate(header):
        if column := _BY_HEADING.get(_plain(heading)):
            found.setdefault(column, place)
    if (seconds := place_of_seconds(header)) is not None:
        found["processing_duration"] = seconds
    return found


def place_of_seconds(header: Sequence[object]) -> int | None:
    """Where a timeline's CSV has its durations, which are seconds; None for any other file."""
    plain = list(map(_plain, header))
    is_timeline = {"duration", "delay"} <= set(plain) and "processingduration" not in plain
    return plain.index("duration") if is_timeline else None


def is_header(row: Sequence[object]) -> bool:
    return len(places(row)) >= 2


def why_unusable(header: Sequence[object]) -> str:
    """Why events cannot be read from under these headings; empty if they can."""
    found = places(header)
    lacking = [column for column in ("name", "processed") if column not in found]
    if "sys_created_on" not in found and "process_on" not in found:
        lacking.append("sys_created_on")
    if lacking and any(not (each in _BY_HEADING or _UNUSED.fullmatch(each)) for each in map(_plain, header)):
        return f"It has no column {' or '.join(lacking)} under a known heading. {_KNOWN_LABELS}"
    if lacking:
        return f"This is not a usable export of sysevent: it has no column {' or '.join(lacking)}."
    if not _ECC_QUEUE.isdisjoint(map(_plain, header)):
        return "This is an export of ecc_queue, not of sysevent."
    return ""


def _plain(heading: object) -> str:
    text = unicodedata.normalize("NFKC", str(heading)).casefold().strip().removeprefix("sysevent.")
    return re.sub(r"\(.*\)|[\W_]", "", text[:100])


def refusal(path: Path, cause: str, mend: str = EXPORT_AGAIN, line: int | None = None) -> InputError:
    return InputError.of(cause, mend, Place(str(path), line))


def no_header(path: Path) -> InputError:
    cause = "This is not an export of sysevent: no row has headings such as name and sys_created_on."
    return refusal(path, f"{cause} {_KNOWN_LABELS}")


def limit(path: Path, size: int, largest: int) -> None:
    if size > largest:
        cause = f"It holds {size / MEGABYTE:,.0f} MB, and the limit is {largest // MEGABYTE:,} MB."
        raise refusal(path, cause, "Export a shorter period, or fewer columns, as CSV.")


def in_chunks(rows: Iterable[Cells], first: int) -> Iterator[tuple[int, list[Cells]]]:
    rest = iter(rows)
    while chunk := list(islice(rest, CHUNK)):
        yield first, chunk
        first += len(chunk)
